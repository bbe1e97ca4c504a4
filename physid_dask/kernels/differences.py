"""Distances between feature vectors (sample x feature), as (probe, reference)."""

from typing import Any

from physid_dask.kernels.devices import Array, module_of, on_gpu


def l1(probes: Array, references: Array) -> Array:
    """The sum of absolute differences: exact int64 between uint8 vectors, float32 otherwise."""
    dtype = "uint8" if probes.dtype == references.dtype == "uint8" else "float32"
    return _backend(probes).absolute_sums(*_operands(probes, references, dtype))


def l2(probes: Array, references: Array) -> Array:
    return _backend(probes).square_sums(*_operands(probes, references, "float32"), root=True)


def squared_l2(probes: Array, references: Array) -> Array:
    return _backend(probes).square_sums(*_operands(probes, references, "float32"))


def cosine(probes: Array, references: Array) -> Array:
    """One minus the cosine; NaN against a vector of zeros.

    Taken as half the squared distance between unit vectors, which keeps its precision near zero.
    """
    return squared_l2(unit_length(probes), unit_length(references)) / 2


def unit_length(vectors: Array) -> Array:
    """Each sample's values, of any shape, scaled to length one as float32; NaN where all are zero."""
    xp = module_of(vectors)
    wide = vectors.astype(xp.float64)
    length = xp.sqrt((wide * wide).sum(axis=tuple(range(1, wide.ndim)), keepdims=True))
    return (wide / xp.where(length > 0, length, xp.nan)).astype(xp.float32)


def _backend(array: Array) -> Any:
    if on_gpu(array):
        from physid_dask.kernels.gpu import differences

        return differences
    from physid_dask.kernels import differences_cpu

    return differences_cpu


def _operands(probes: Array, references: Array, dtype: str) -> list[Array]:
    if probes.ndim != 2 or probes.shape[1:] != references.shape[1:]:
        raise ValueError(f"vectors of shapes {probes.shape} and {references.shape} cannot be compared")
    return [module_of(side).ascontiguousarray(side, dtype) for side in (probes, references)]
