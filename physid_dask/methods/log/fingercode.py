"""FingerCode for log ends, after Schraml, Hofbauer, Petutschnigg and Uhl."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from physid_dask.errors import SampleError
from physid_dask.kernels.devices import Array, module_of
from physid_dask.methods.base import Stages, Templates
from physid_dask.methods.log.base import LogMethod
from physid_dask.methods.log.cells import cells_of
from physid_dask.methods.log.filters import BLOCK, ORIENTATIONS
from physid_dask.methods.log.spread import LeastSpread, spread_of
from physid_dask.samples.sample import Sample

if TYPE_CHECKING:
    from physid_dask.methods.log.face import Face
    from physid_dask.methods.log.grids import Placement

MOST_TURNS = 45
"""The most stored rotations on each side of the pre-aligned one."""
SHAPE_WEIGHTS = {"l1": 60.0, "l2": 80.0, "emd": 2.5, "2d": 45.0}
"""The spread of each distance over that of F, on real photos."""


class LogFingerCode(LeastSpread, LogMethod):
    """Log ends by the strength of their rings in each block and direction (Gabor FingerCode)."""

    name = "log-fingercode"
    version = 3
    earlier_versions = (1, 2)
    symmetric = True
    gpu = True
    block_size = 64
    compare_options = ("matcher", "distance", "shape_weight", "least_spread")
    dimensions: ClassVar = {
        "features": ("stored_rotation", "cell", "filter"),
        "valid": ("stored_rotation", "cell"),
    }

    grid: Literal["square", "circular"] = "square"
    """Blocks over the outline's box, or sectors of rings about the pith."""
    block: int = BLOCK
    """A cell's side in pixels: 8, 16 or 32."""
    filters: Literal["pre-alignment", "variances", "identification", "slices"] = "pre-alignment"
    """Which paper's bank of Gabor filters."""
    max_rotation: float = Field(8, ge=0, le=90)
    """Store the face turned by up to this many degrees each way. Pairs may differ by twice as much."""
    rotation_step: float = Field(2, ge=0.1, le=90)
    """Degrees between stored rotations."""
    matcher: Literal["ap", "ap-s", "f", "ap-f"] = "ap"
    """The ring pattern (MS_AP), with a penalty for shape (MS_AP&S), shape alone (MS_F), or their sum."""
    distance: Literal["l1", "l2", "emd", "2d"] = "l1"
    """Between ring patterns: mean absolute, root mean square, earth mover's, or L1 to adjacent cells too."""
    shape_weight: float | None = Field(None, ge=0, le=1e6)
    """The factor on F in matcher ap-f. By default, a constant of the distance that evens out the two."""

    @model_validator(mode="after")
    def _check_steps(self) -> Self:
        if self.block not in (8, 16, 32):
            raise ValueError("block must be 8, 16 or 32")
        if self.alignment == "full-circle":
            if not math.isclose(self._steps(90) * self.rotation_step, 90):
                raise ValueError("with alignment full-circle, rotation_step must divide 90")
        elif not math.isclose(self._steps(self.max_rotation) * self.rotation_step, self.max_rotation):
            raise ValueError("max_rotation must be a whole multiple of rotation_step")
        elif self._steps(self.max_rotation) > MOST_TURNS:
            raise ValueError(f"max_rotation may be at most {MOST_TURNS} times rotation_step")
        return self

    def _steps(self, degrees: float) -> int:
        return round(degrees / self.rotation_step)

    def stored_steps(self) -> np.ndarray:
        """The stored rotations, in steps from the pre-aligned one."""
        if self.alignment != "full-circle":
            return np.arange(-self._steps(self.max_rotation), self._steps(self.max_rotation) + 1)
        # Quarter turns are free, so these need only differ by every amount up to 45 degrees, as the
        # marks of a sparse ruler do: a few neighbours, and then strides of that many.
        half = self._steps(90) // 2
        stride = math.isqrt(half) + 1
        return np.r_[:stride, 2 * stride - 1 : half + stride : stride]

    def rotations(self, shapes: Mapping[str, tuple[int, ...]]) -> np.ndarray:
        reach = 2 * self._steps(90 if self.alignment == "full-circle" else self.max_rotation)
        return np.arange(-reach, reach + 1, dtype=float) * self.rotation_step

    def _placed(self, face: Face, turn: float) -> Placement:
        from physid_dask.methods.log.grids import place

        return place(face.mask, face.pith, turn, self.grid, self.block)

    def deviations(self, face: Face, turn: float) -> tuple[np.ndarray, np.ndarray]:
        """The features before quantisation, in grey levels, and which cells lie wholly on the log."""
        placements = [self._placed(face, turn + step * self.rotation_step) for step in self.stored_steps()]
        valid = np.stack([placed.valid for placed in placements])
        if valid.mean(axis=1).max() < 0.1:
            raise SampleError("the log's outline covers under a tenth of the grid")
        features = [placed.deviations(face.grey, self.enhancement, self.filters) for placed in placements]
        return np.stack(features), valid

    def describe(self, face: Face, turn: float) -> Mapping[str, np.ndarray]:
        from physid_dask.methods.log.grids import quantised

        deviations, valid = self.deviations(face, turn)
        features, fullest = quantised(deviations), valid.sum(axis=1).argmax()
        return {"features": features, "valid": valid, "spread": spread_of(features[fullest], valid[fullest])}

    def compare(self, probes: Templates, references: Templates) -> Array:
        scores = self._distances(probes, references)
        return scores if self.matcher == "f" else self.scaled(scores, probes, references)

    def _distances(self, probes: Templates, references: Templates) -> Array:
        from physid_dask.kernels.l1 import masked_l1_over_rotations
        from physid_dask.methods.log.matchers import Matcher

        weight = SHAPE_WEIGHTS[self.distance] if self.shape_weight is None else self.shape_weight
        match = Matcher(self.matcher, self.distance, weight, self.grid, self.block)
        ours, theirs = ((match.prepared(side["features"]), side["valid"]) for side in (probes, references))
        search = partial(masked_l1_over_rotations, steps=self.stored_steps(), distance=match)
        if self.alignment != "full-circle":
            return search(*ours, *theirs)
        xp, quarter = module_of(ours[0]), self._steps(90)
        scores = xp.full((4 * quarter + 1, len(ours[0]), len(theirs[0])), xp.nan, xp.float32)
        for middle in range(2 * quarter, 6 * quarter, quarter):
            ours = ours if middle == 2 * quarter else match.quarter_turned(*ours)
            near = search(*ours, *theirs)
            entries = (middle + xp.arange(len(near)) - len(near) // 2) % (4 * quarter)
            scores[entries] = xp.fmin(scores[entries], near)
        scores[-1] = scores[0]  # a half turn stands at both ends
        return scores

    def drawn(self, face: Face, turn: float) -> Stages:
        from physid_dask.methods.pictures import marked

        placed, cells = self._placed(face, turn), cells_of(self.grid, self.block)
        yield f"Turned by {turn:.0f}°", marked(placed.picture(face.grey, "none"), points=placed.pith)
        if self.enhancement != "none":
            yield self.enhancement.upper(), placed.picture(face.grey, self.enhancement)
        features = placed.deviations(face.grey, self.enhancement, self.filters)
        strengths = features.reshape(len(features), -1, ORIENTATIONS).sum(axis=1)
        # Each primary colour stands for a third of the orientations.
        hues = np.subtract.outer(np.arange(ORIENTATIONS) / ORIENTATIONS, np.arange(3) / 3)
        colours = strengths**2 @ (1 + np.cos(2 * np.pi * hues)) ** 2
        colours = np.sqrt(colours / (np.percentile(colours, 98) or 1))
        yield "Features: strength, and direction as hue", colours[cells] * (cells >= 0)[..., None]

    def aligned(self, probe: Sample, reference: Sample, rotation: float) -> Stages:
        from physid_dask.methods.pictures import overlaid, stretched

        faces = self.face(probe), self.face(reference)
        ours, theirs = (
            self._placed(face, self.turn(face) + extra)
            for face, extra in zip(faces, (rotation, 0), strict=True)
        )
        sides = (ours, faces[0].grey), (theirs, faces[1].grey)
        yield (
            "Probe red, reference cyan",
            overlaid(*(on.picture(grey, self.enhancement) for on, grey in sides)),
        )
        if (both := ours.valid & theirs.valid).any():
            left, right = (on.deviations(grey, self.enhancement, self.filters) for on, grey in sides)
            differences = np.append(np.where(both, np.abs(left - right).mean(axis=1), np.nan), np.nan)
            yield "Difference in each shared cell", stretched(differences)[cells_of(self.grid, self.block)]
