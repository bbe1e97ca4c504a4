"""What the log methods share: annotations, pre-alignment, and the record of both in each template."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from physid_dask.methods.base import Method
from physid_dask.samples.sample import Sample

if TYPE_CHECKING:
    from physid_dask.methods.log.face import Face


class LogMethod(Method):
    """A method that describes a log end's face once it is turned to a standard position."""

    annotations = ("pith_x", "pith_y", "mask")

    alignment: Literal["cm", "none"] = "cm"
    """How the face is turned first: cm puts its centre of mass to the left of the pith."""

    @abstractmethod
    def describe(self, face: Face, turn: float) -> Mapping[str, np.ndarray]:
        """The template arrays of the face turned anticlockwise by `turn` degrees."""

    def extract(self, sample: Sample) -> Mapping[str, Any]:
        from physid_dask.methods.log.face import locate_face

        face = sample.shared(locate_face)
        turn = face.alignment(self.alignment)
        x, y = face.pith_in_photo
        pose = {"pith_x": np.float32(x), "pith_y": np.float32(y), "alignment": np.float32(turn)}
        return {**self.describe(face, turn), **pose}
