"""What the papers' texture methods share: pre-alignment, enhancement and the record of the pose."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from physid_dask.methods.base import Stages
from physid_dask.methods.log.located import LocatedMethod
from physid_dask.samples.sample import Sample

if TYPE_CHECKING:
    from physid_dask.methods.log.face import Face


class LogMethod(LocatedMethod):
    """A method that describes a log end's face once it is turned to a standard position."""

    alignment: Literal["cm", "max", "max-sector", "none", "full-circle"] = "cm"
    """What is turned to the pith's left: centre of mass, farthest bark or sector; or nothing, and
    then full-circle searches every turn."""
    enhancement: Literal["clahe", "enh1", "enh2", "none"] = "clahe"
    """Local equalisation, a filter tuned to each block's rings, the same guided by the pith, or none."""

    @abstractmethod
    def describe(self, face: Face, turn: float) -> Mapping[str, np.ndarray]:
        """The template arrays of the face turned anticlockwise by `turn` degrees."""

    @abstractmethod
    def drawn(self, face: Face, turn: float) -> Stages:
        """The steps of `describe`."""

    def turn(self, face: Face) -> float:
        from physid_dask.methods.log.alignment import pre_alignment

        return pre_alignment(face.mask, face.pith, self.alignment)

    def extract(self, sample: Sample) -> Mapping[str, Any]:
        face = self.textured_face(sample)
        turn = self.turn(face)
        return {**self.describe(face, turn), **self.location(sample), "alignment": np.float32(turn)}

    def stages(self, sample: Sample) -> Stages:
        yield from super().stages(sample)
        face = self.face(sample)
        yield from self.drawn(face, self.turn(face))
