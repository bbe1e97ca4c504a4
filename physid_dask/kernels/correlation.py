"""Correlation of polar maps (sample x ring x angle) at every turn of the circle."""

import numpy as np

from physid_dask.kernels.devices import Array, module_of, on_gpu
from physid_dask.kernels.differences import unit_length


def circle_steps(angles: int) -> np.ndarray:
    """The turns that `circular_cosine` tries, in angular bins. A half turn stands at both ends."""
    return np.arange(-(angles // 2), angles // 2 + 1)


def circular_cosine(probes: Array, references: Array) -> Array:
    """Cosine distance with the probe rolled by each of `circle_steps`, as (rotation, probe, reference).

    One matrix product for each angular frequency and one inverse transform give all the turns.
    """
    xp = module_of(probes)
    if on_gpu(probes):
        fft = xp.fft
    else:
        from scipy import fft  # type: ignore[no-redef]
    angles = probes.shape[2]
    left, right = (fft.rfft(unit_length(side), axis=2) for side in (probes, references))
    products = xp.ascontiguousarray(left.conj().transpose(2, 0, 1)) @ xp.ascontiguousarray(
        right.transpose(2, 1, 0)
    )
    cosines = fft.irfft(products, angles, axis=0)[xp.asarray(circle_steps(angles) % angles)]
    return xp.maximum(1 - cosines, 0).astype(xp.float32, copy=False)
