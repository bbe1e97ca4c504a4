import numpy as np
from scipy.ndimage import gaussian_filter

from physid_dask.methods.log.histograms import smoothed


def test_smoothing_is_scipys():
    counts = np.random.default_rng(0).integers(0, 100, (9, 60, 12))
    expected = gaussian_filter(counts, (0.5, 0.7, 0.6), output=float, mode=("nearest", "wrap", "reflect"))
    np.testing.assert_allclose(smoothed(counts, [(0.5, "edge"), (0.7, "wrap"), (0.6, "symmetric")]), expected)
