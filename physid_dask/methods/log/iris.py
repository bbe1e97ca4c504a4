"""Four iris codes for log ends, after Schraml, Hofbauer, Petutschnigg and Uhl."""

import re
from collections.abc import Mapping
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import field_validator, model_validator

from physid_dask.errors import SampleError
from physid_dask.kernels.devices import Array, module_of
from physid_dask.kernels.turns import Best, best_turn
from physid_dask.methods.base import Templates
from physid_dask.methods.iris.codes import band_signals, log_gabor_code
from physid_dask.methods.log.unrolled import SIDE, UnrolledMethod

USUAL_BANDS = {64: (10, 5), SIDE: (64, 8)}
"""For a texture of so many rows."""
SCORES_AT_ONCE = 2**24


class LogIris(UnrolledMethod):
    """Log ends unrolled about the pith, with a choice of four iris codes (lg, qsw, ko, cr)."""

    name = "log-iris"
    version = 2
    earlier_versions = (1,)
    dimensions: ClassVar = {**UnrolledMethod.dimensions, "slopes": ("roll", "direction", "byte")}

    coder: Literal["lg", "qsw", "ko", "cr"] = "lg"
    """Masek's log-Gabor phase, Ma's wavelet extrema, Ko's cumulative sums, or Rathgeb's intensity paths."""
    height: int = SIDE
    """Samples from the pith to the farthest bark: 64 or 512."""
    bands: str = "auto"
    """For lg and qsw, the rows and their height, as in 50x10. auto is 64x8, or 10x5 in 64 pixels."""

    @model_validator(mode="after")
    def _check_bands(self) -> Self:
        rows, row_height = self._bands
        if rows * row_height > self._texture_rows:
            raise ValueError(f"bands {self.bands} cover {rows * row_height} rows of {self._texture_rows}")
        return self

    @field_validator("bands")
    @classmethod
    def _check_spelling(cls, bands: str) -> str:
        if not re.fullmatch(r"auto|[1-9][0-9]{0,2}x[1-9][0-9]{0,2}", bands.lower()):
            raise ValueError("write auto, or the rows and their height, as in 50x10")
        return bands.lower()

    @field_validator("height")
    @classmethod
    def _check_height(cls, height: int) -> int:
        if height not in USUAL_BANDS:
            raise ValueError("height must be 64 or 512")
        return height

    @property
    def compare_options(self) -> tuple[str, ...]:  # type: ignore[override]
        return () if self.coder == "ko" else ("shifts",)

    @property
    def radii(self) -> int:
        return self.height

    @property
    def _texture_rows(self) -> int:
        return self.height if self.orientation == "horizontal" else SIDE

    @property
    def _bands(self) -> tuple[int, ...]:
        return (
            USUAL_BANDS[self._texture_rows]
            if self.bands == "auto"
            else tuple(map(int, self.bands.split("x")))
        )

    def encode(self, texture: np.ndarray, valid: np.ndarray) -> Mapping[str, np.ndarray]:
        if self.coder == "ko":
            from physid_dask.methods.iris.ko import ko_codes

            slopes = ko_codes(texture, self.widest_shift)
            # A blank never counts against a pair, so such a code would match every log.
            if np.unpackbits(slopes[self.widest_shift // 2]).mean() < 0.05:
                raise SampleError("over nine tenths of the ko code are blank")
            return {"slopes": slopes}
        if self.coder == "cr":
            from physid_dask.methods.iris.cr import cr_code

            return cr_code(texture, valid)
        rows, row_height = self._bands
        signals = band_signals(texture[-rows * row_height :], valid[-rows * row_height :], row_height)
        if self.coder == "lg":
            return log_gabor_code(*signals)
        from physid_dask.methods.iris.qsw import qsw_code

        return qsw_code(*signals)

    def bits(self, texture: np.ndarray, valid: np.ndarray) -> np.ndarray:
        if self.coder != "ko":
            return super().bits(texture, valid)
        from physid_dask.methods.iris.ko import ko_picture

        return ko_picture(texture)

    def compare(self, probes: Templates, references: Templates) -> Array:
        if self.coder != "ko":
            return super().compare(probes, references)
        from physid_dask.methods.iris.ko import koc

        return koc(probes["slopes"], references["slopes"])

    def best(self, probes: Templates, references: Templates, rotations: np.ndarray) -> Best:
        if self.coder != "ko":
            return super().best(probes, references, rotations)
        ours = probes["slopes"]
        step = max(1, SCORES_AT_ONCE // (len(rotations) * len(references["slopes"])))
        parts = (
            best_turn(self.compare({"slopes": ours[top : top + step]}, references), rotations)
            for top in range(0, len(ours), step)
        )
        return Best(*map(module_of(ours).concatenate, zip(*parts, strict=True)))
