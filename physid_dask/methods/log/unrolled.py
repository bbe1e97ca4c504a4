"""What the iris codes of a log share: the face unrolled about its pith, lying either way."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from physid_dask.methods.base import Stages
from physid_dask.methods.bitcode import BitCodeComparer
from physid_dask.methods.log.base import LogMethod
from physid_dask.methods.log.filters import MID_GREY
from physid_dask.samples.sample import Sample

if TYPE_CHECKING:
    from physid_dask.methods.log.face import Face

SIDE = 512
"""The columns of the unrolled face, and its rows at most."""


class UnrolledMethod(BitCodeComparer, LogMethod):
    seconds_a_template = 0.05
    orientation: Literal["horizontal", "vertical"] = "horizontal"
    """How the unrolled rings lie: IRIS_H, or IRIS_V, whose shifts run along the radius."""
    shifts: int = Field(21, ge=0, le=SIDE // 2)
    """Try every circular shift from -shifts to shifts bits; for horizontal rings, 0.7 degrees each."""

    @model_validator(mode="after")
    def _check_search(self) -> Self:
        if self.orientation == "vertical" and self.alignment == "full-circle":
            raise ValueError(
                "alignment full-circle needs orientation horizontal: a vertical shift is no turn"
            )
        if self.orientation == "vertical" and self.shifts > self.radii // 2:
            raise ValueError(f"vertical shifts may be at most {self.radii // 2}, half the height")
        return self

    @property
    def radii(self) -> int:
        """The samples from the pith to the farthest bark."""
        return SIDE

    @property
    def widest_shift(self) -> int:
        return SIDE // 2 if self.alignment == "full-circle" else self.shifts

    @property
    def rotation_units(self) -> str:
        return "degrees" if self.orientation == "horizontal" else "pixels along the radius"

    def rotations(self, shapes: Mapping[str, tuple[int, ...]]) -> np.ndarray:
        return np.arange(-self.widest_shift, self.widest_shift + 1) * (
            360 / SIDE if self.orientation == "horizontal" else 1.0
        )

    @abstractmethod
    def encode(self, texture: np.ndarray, valid: np.ndarray) -> Mapping[str, np.ndarray]:
        """The template arrays of what `unrolled` returns."""

    def unrolled(self, face: Face, turn: float, enhancement: str) -> tuple[np.ndarray, np.ndarray]:
        """The uint8 texture that is coded, and where it is on the log."""
        import cv2

        from physid_dask.methods.iris.unroll import unroll
        from physid_dask.methods.log.alignment import border
        from physid_dask.methods.log.enhancement import levels
        from physid_dask.methods.log.grids import place

        grey, mask, pith, start = face.grey, face.mask, face.pith, 180 - turn
        if enhancement in ("enh1", "enh2"):  # they need the rings round, and at a known scale
            placed = place(mask, pith, turn, "square")
            grey = placed.picture(grey, enhancement) / np.float32(255)
            mask, pith, start = placed.mask, placed.pith, 180
        radius = np.linalg.norm(border(mask) - pith, axis=1).max()
        polar, valid = unroll(grey, mask, pith, outer=radius, start=start, shape=(SIDE, SIDE))
        polar[~valid] = MID_GREY  # or the crop's edge would be smeared outwards
        texture = cv2.resize(
            levels(polar, enhancement == "clahe"), (SIDE, self.radii), interpolation=cv2.INTER_AREA
        )
        valid = valid[(SIDE // self.radii) // 2 :: SIDE // self.radii]
        return (texture, valid) if self.orientation == "horizontal" else (texture.T.copy(), valid.T.copy())

    def describe(self, face: Face, turn: float) -> Mapping[str, np.ndarray]:
        return self.encode(*self.unrolled(face, turn, self.enhancement))

    def bits(self, texture: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """The code as a picture like the texture: black, white, and grey where there is no bit."""
        template = self.encode(texture, valid)
        code, mask = (np.unpackbits(template[name], axis=1) for name in ("code", "mask"))
        return np.where(mask, code, 0.5)

    def drawn(self, face: Face, turn: float) -> Stages:
        from physid_dask.methods.pictures import marked

        plain, valid = self.unrolled(face, turn, "none")
        yield f"Unrolled from {(180 - turn) % 360:.0f}°", marked(plain, [valid])
        texture, valid = self.unrolled(face, turn, self.enhancement)
        if self.enhancement != "none":
            yield self.enhancement.upper(), texture
        yield "Code", _as_large(self.bits(texture, valid), texture)

    def aligned(self, probe: Sample, reference: Sample, rotation: float) -> Stages:
        from physid_dask.methods.pictures import overlaid

        ours, theirs = (
            self.unrolled(face, self.turn(face), self.enhancement)
            for face in map(self.face, (probe, reference))
        )
        shift = round(rotation * (SIDE / 360 if self.orientation == "horizontal" else 1))
        ours = np.roll(ours[0], shift, axis=1), np.roll(ours[1], shift, axis=1)
        yield "Probe red, reference cyan", overlaid(ours[0], theirs[0])
        left, right = self.bits(*ours), self.bits(*theirs)
        differing = np.where((left == 0.5) | (right == 0.5), 0.5, left != right)
        yield "Bits that differ, in white", _as_large(differing, theirs[0])


def _as_large(bits: np.ndarray, texture: np.ndarray) -> np.ndarray:
    from physid_dask.methods.pictures import enlarged

    return enlarged(bits, np.maximum(bits.shape, texture.shape).tolist())
