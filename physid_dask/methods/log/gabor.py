"""Masek's iris code for log ends, after Schraml, Hofbauer, Petutschnigg and Uhl."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from physid_dask.methods.iris.codes import band_signals, log_gabor_code
from physid_dask.methods.log.unrolled import SIDE, UnrolledMethod


class LogGabor(UnrolledMethod):
    """Log ends unrolled about the pith and coded like an iris (1-D log-Gabor bits)."""

    name = "log-gabor"
    version = 3
    earlier_versions = (1, 2)

    rows: int = Field(64, ge=1, le=SIDE)
    """Bands of the unrolled face, counted inwards from the bark. Each gives 1,024 bits."""
    row_height: int = Field(8, ge=1, le=SIDE)
    """Pixels in each band, out of 512 from the pith to the farthest bark."""

    @model_validator(mode="after")
    def _check_bands(self) -> Self:
        if self.rows * self.row_height > SIDE:
            raise ValueError(f"rows x row_height is {self.rows * self.row_height}, but may be at most {SIDE}")
        return self

    def encode(self, texture: np.ndarray, valid: np.ndarray) -> Mapping[str, np.ndarray]:
        used = np.s_[-self.rows * self.row_height :]
        return log_gabor_code(*band_signals(texture[used], valid[used], self.row_height))
