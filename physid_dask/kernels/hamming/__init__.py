"""Hamming distance between packed codes (sample x row x byte) over circular shifts.

Entry `shifts + s` compares the probe, each row rolled by `s` towards its later bits, with the
reference. The distance is the share of valid bits that differ, NaN where under a tenth are valid.
"""

from typing import Any

from physid_dask.kernels.devices import Array, module_of, on_gpu
from physid_dask.kernels.turns import Best


def hamming(
    probes: Array, references: Array, shifts: int, probe_mask: Array = None, reference_mask: Array = None
) -> Array:
    """Distances as float32 (shift, probe, reference)."""
    return _backend(probes).every_shift(*_operands(probes, references, probe_mask, reference_mask), shifts)


def best_hamming(
    probes: Array, references: Array, shifts: int, probe_mask: Array = None, reference_mask: Array = None
) -> Best:
    """The minimum of `hamming` over shifts, without holding them all."""
    return _backend(probes).best_shift(*_operands(probes, references, probe_mask, reference_mask), shifts)


def _backend(array: Array) -> Any:
    if on_gpu(array):
        from physid_dask.kernels.gpu import hamming as hamming_gpu

        return hamming_gpu
    from physid_dask.kernels.hamming import cpu

    return cpu


def _operands(probes: Array, references: Array, probe_mask: Array, reference_mask: Array) -> list[Array]:
    """The four arrays made contiguous, with either both masks or neither."""
    xp = module_of(probes)
    arrays = [probes, references, probe_mask, reference_mask]
    if probe_mask is not None or reference_mask is not None:
        for side in (0, 1):
            if arrays[side + 2] is None:
                arrays[side + 2] = xp.full_like(arrays[side], 255)
            if arrays[side + 2].shape != arrays[side].shape:
                raise ValueError("a mask must have the shape of its codes")
    if probes.ndim != 3 or probes.shape[1:] != references.shape[1:]:
        raise ValueError(f"codes of shapes {probes.shape} and {references.shape} cannot be compared")
    return [None if array is None else xp.ascontiguousarray(array, xp.uint8) for array in arrays]
