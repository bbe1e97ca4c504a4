"""Methods for features that were computed elsewhere."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, model_validator

from physid_dask.errors import InputError
from physid_dask.kernels import differences
from physid_dask.kernels.correlation import circle_steps, circular_cosine
from physid_dask.kernels.devices import Array
from physid_dask.methods.base import ArrayMethod, Templates
from physid_dask.methods.bitcode import BitCodeComparer

MOST_BITS = 2**24
"""In a code. Up to here float32 holds every count, so a score is a correctly rounded quotient."""
LARGEST_VALUE = np.float64(1e15)
"""In a vector. Beyond it, squares could overflow float32."""
LOOKED_AT = 2**18
"""Values from the start of an array, in which a mistake of form would show."""


def unmasked(values: Any) -> np.ndarray:
    if np.ma.is_masked(values):
        raise InputError("templates cannot be masked arrays, whose hidden values would count; fill them")
    return np.asarray(values)


def _first_rows(array: Any) -> np.ndarray:
    """Flattened. Of a Dask array there are none, since it must stay lazy."""
    size = math.prod(array.shape[1:])
    if hasattr(array, "dask"):
        return np.empty((0, size), array.dtype)
    return np.asarray(array[: max(2, LOOKED_AT // size)]).reshape(-1, size)


class Codes(BitCodeComparer, ArrayMethod):
    """Packed bit codes from a file, compared by Hamming distance over circular shifts."""

    name = "codes"

    file: str
    """A .npy or .zarr of uint8, sample x row x byte, most significant bit first."""
    mask: str | None = None
    """A file of the same shape, in which 1 marks a valid bit."""

    def check(self, arrays: Mapping[str, Any]) -> None:
        for array in arrays.values():
            if array.dtype != np.uint8 or array.ndim not in (2, 3):
                raise InputError(
                    f"codes and masks are uint8 of shape (sample, row, byte), not {array.dtype} of shape "
                    f"{array.shape}; numpy.packbits(bits, axis=-1) packs them"
                )
        shape = arrays["file"].shape
        if arrays.get("mask", arrays["file"]).shape != shape:
            raise InputError(f"the mask has shape {arrays['mask'].shape} but the codes have {shape}")
        if not 0 < 8 * np.prod(shape[1:]) <= MOST_BITS:
            raise InputError(f"a code has from 8 to {MOST_BITS:,} bits, not {8 * np.prod(shape[1:]):,}")
        for name, rows in zip(arrays, map(_first_rows, arrays.values()), strict=True):
            if rows.size >= 128 and rows.max() == 1 and rows.mean() > 0.25:
                raise InputError(
                    f"every byte of the {'mask' if name == 'mask' else 'codes'} is 0 or 1, "
                    "as in unpacked bits; numpy.packbits(bits, axis=-1) packs them"
                )

    def convert(self, rows: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        names = {"file": "code", "mask": "mask"}
        return {
            names[option]: array.reshape(len(array), -1, array.shape[-1]) for option, array in rows.items()
        }


class Vectors(ArrayMethod):
    """Feature vectors from a file, compared by L1, L2 or cosine distance."""

    name = "vectors"
    symmetric = True
    gpu = True
    block_size = 512
    compare_options = ("metric",)

    file: str
    """A .npy or .zarr of numbers, sample x feature. uint8 stays exact; the rest becomes float32."""
    metric: Literal["l1", "l2", "cosine", "circular"] = "l2"
    """circular takes sample x ring x angle, and gives the cosine distance at every turn."""
    quantise: Annotated[
        tuple[float, float] | None,
        BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value),
    ] = None
    """LOW,HIGH: round this range to 256 levels, for the much faster integer L1."""

    dimensions: ClassVar = {"vector": ("feature",), "polar": ("ring", "angle")}

    @model_validator(mode="after")
    def _check_quantise(self) -> Self:
        if self.quantise and (self.metric != "l1" or self.quantise[0] >= self.quantise[1]):
            raise ValueError("quantise=LOW,HIGH needs metric=l1, and LOW under HIGH")
        return self

    def check(self, arrays: Mapping[str, Any]) -> None:
        array = arrays["file"]
        axes = ("sample", "ring", "angle") if self.metric == "circular" else ("sample", "feature")
        if array.dtype.kind not in "buif" or array.ndim != len(axes) or 0 in array.shape[1:]:
            raise InputError(
                f"metric {self.metric} takes real numbers of shape ({', '.join(axes)}), "
                f"not {array.dtype} of shape {array.shape}"
            )
        if array.dtype.itemsize > 2 and not self.quantise:
            self._check_precision(_first_rows(array))

    def _check_precision(self, rows: np.ndarray) -> None:
        rows = rows[self.failures({"file": rows}) == ""].astype(np.float64) if len(rows) else rows
        if len(rows) < 2 or not (spread := np.ptp(rows, axis=0).max()):
            return
        lost = np.ptp(rows - rows.astype(np.float32), axis=0).max()
        if lost > spread / 100 or (self.metric == "l2" and spread < 1 / LARGEST_VALUE):
            raise InputError(
                f"the vectors differ by only {spread:.2g}, which float32 cannot resolve in values up to "
                f"{np.abs(rows).max():.2g}; subtract their mean, and scale them to about 1"
            )

    def convert(self, rows: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        values = rows["file"]
        if self.quantise:
            low, high = self.quantise
            levels = np.rint(
                (np.where(np.isfinite(values), values, low) - np.float64(low)) * (255 / (high - low))
            )
            if levels.size and not 0 <= levels.min() <= levels.max() <= 255:
                raise InputError(f"the vectors have values outside quantise={low:g},{high:g}")
            values = levels.astype(np.uint8)
        elif values.dtype != np.uint8:
            with np.errstate(over="ignore"):
                values = values.astype(np.float32, copy=False)
        return {"vector" if values.ndim == 2 else "polar": values}

    def failures(self, rows: Mapping[str, np.ndarray]) -> np.ndarray:
        values = rows["file"].reshape(len(rows["file"]), -1)
        usable = (
            (np.abs(values) <= LARGEST_VALUE).all(axis=1)
            if values.dtype.kind == "f"
            else np.ones(len(values), bool)
        )
        return np.where(usable, "", f"the vector holds NaN, or a value beyond {LARGEST_VALUE:g}")

    def rotations(self, shapes: Mapping[str, tuple[int, ...]]) -> np.ndarray:
        if self.metric != "circular":
            return np.zeros(1)
        angles = shapes["polar"][-1]
        return circle_steps(angles) * (360 / angles)

    def compare(self, probes: Templates, references: Templates) -> Array:
        if self.metric == "circular":
            return circular_cosine(probes["polar"], references["polar"])
        distance = {"l1": differences.l1, "l2": differences.l2, "cosine": differences.cosine}[self.metric]
        scores = distance(probes["vector"], references["vector"])
        return scores * ((self.quantise[1] - self.quantise[0]) / 255) if self.quantise else scores
