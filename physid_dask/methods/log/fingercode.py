"""FingerCode for log ends, after Schraml, Hofbauer, Petutschnigg and Uhl."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from physid_dask.kernels.devices import Array
from physid_dask.methods.base import Templates
from physid_dask.methods.log.base import LogMethod

if TYPE_CHECKING:
    from physid_dask.kernels.gabor import FilterBank
    from physid_dask.methods.log.face import Face

SIDE = 512
BLOCK = 16
SCALES = ((2, 1), (3.5, 2), (4.5, 3), (5.5, 3), (6.5, 3), (7.5, 3))
"""The wavelength and sigma of each filter, in pixels."""
ORIENTATIONS = 8
ASPECT = 0.7
QUANTUM = np.float32(1.5)
"""The deviation, in grey levels, of one uint8 step. Under one feature in 10,000 is clipped."""
MOST_TURNS = 45
"""The most stored rotations on each side of the pre-aligned one."""


class LogFingerCode(LogMethod):
    """Log ends by the strength of their rings in each block and direction (Gabor FingerCode)."""

    name = "log-fingercode"
    symmetric = True
    gpu = True
    block_size = 64
    dimensions: ClassVar = {
        "features": ("stored_rotation", "cell", "filter"),
        "valid": ("stored_rotation", "cell"),
    }

    max_rotation: float = Field(8, ge=0, le=90)
    """Store the face turned by up to this many degrees each way. Pairs may differ by twice as much."""
    rotation_step: float = Field(2, ge=0.1, le=90)
    """Degrees between stored rotations."""

    @model_validator(mode="after")
    def _check_steps(self) -> Self:
        if not math.isclose(self._turns * self.rotation_step, self.max_rotation):
            raise ValueError("max_rotation must be a whole multiple of rotation_step")
        if self._turns > MOST_TURNS:
            raise ValueError(f"max_rotation may be at most {MOST_TURNS} times rotation_step")
        return self

    @property
    def _turns(self) -> int:
        return round(self.max_rotation / self.rotation_step)

    def rotations(self, shapes: Mapping[str, tuple[int, ...]]) -> np.ndarray:
        return np.arange(-2 * self._turns, 2 * self._turns + 1, dtype=float) * self.rotation_step

    def deviations(self, face: Face, turn: float) -> tuple[np.ndarray, np.ndarray]:
        """The features before quantisation, in grey levels, and which cells lie wholly on the log."""
        from physid_dask.methods.log.face import enhance

        features, valid = [], []
        for step in range(-self._turns, self._turns + 1):
            grey, mask = face.turned(turn + step * self.rotation_step, SIDE)
            cells = mask.reshape(SIDE // BLOCK, BLOCK, -1, BLOCK).all(axis=(1, 3)).ravel()
            deviations = _bank().block_deviations(enhance(grey), BLOCK)
            features.append(deviations.reshape(len(cells), -1) * cells[:, None])
            valid.append(cells)
        return np.stack(features), np.stack(valid)

    def describe(self, face: Face, turn: float) -> Mapping[str, np.ndarray]:
        features, valid = self.deviations(face, turn)
        return {"features": np.rint(features / QUANTUM).clip(0, 255).astype(np.uint8), "valid": valid}

    def compare(self, probes: Templates, references: Templates) -> Array:
        from physid_dask.kernels.l1 import masked_l1_over_rotations

        steps = masked_l1_over_rotations(
            probes["features"], probes["valid"], references["features"], references["valid"]
        )
        return steps * QUANTUM


@functools.cache
def _bank() -> FilterBank:
    from physid_dask.kernels.gabor import FilterBank, gabor_kernels

    return FilterBank(gabor_kernels(SCALES, ORIENTATIONS, ASPECT), (SIDE, SIDE))
