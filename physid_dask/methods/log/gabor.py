"""Masek's iris code for log ends, after Schraml, Hofbauer, Petutschnigg and Uhl."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field, model_validator

from physid_dask.methods.bitcode import BitCodeComparer
from physid_dask.methods.iris.codes import band_signals, log_gabor_code
from physid_dask.methods.log.base import LogMethod

if TYPE_CHECKING:
    from physid_dask.methods.log.face import Face

SIDE = 512
"""The rows, and the columns, of the unrolled face."""


class LogGabor(BitCodeComparer, LogMethod):
    """Log ends unrolled about the pith and coded like an iris (1-D log-Gabor bits)."""

    name = "log-gabor"

    rows: int = Field(64, ge=1, le=SIDE)
    """Bands of the unrolled face, counted inwards from the bark. Each gives 1,024 bits."""
    row_height: int = Field(8, ge=1, le=SIDE)
    """Pixels in each band, out of 512 from the pith to the farthest bark."""
    shifts: int = Field(21, ge=0, le=SIDE // 2)
    """Try every circular shift from -shifts to shifts bits, of 0.7 degrees each."""

    @model_validator(mode="after")
    def _check_bands(self) -> Self:
        if self.rows * self.row_height > SIDE:
            raise ValueError(f"rows x row_height is {self.rows * self.row_height}, but may be at most {SIDE}")
        return self

    def describe(self, face: Face, turn: float) -> Mapping[str, np.ndarray]:
        from physid_dask.methods.iris.unroll import unroll
        from physid_dask.methods.log.face import enhance

        radius = np.linalg.norm(face.hull - face.pith, axis=1).max()
        texture, valid = unroll(
            face.grey, face.mask, face.pith, outer=radius, start=180 - turn, shape=(SIDE, SIDE)
        )
        used = np.s_[-self.rows * self.row_height :]
        return log_gabor_code(*band_signals(enhance(texture)[used], valid[used], self.row_height))
