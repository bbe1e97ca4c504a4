import numpy as np
import pytest

from physid_dask.kernels.fourier import fft2, ifft2


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_transforms_are_numpys(dtype):
    real, imaginary = np.random.default_rng(0).normal(size=(2, 12, 10))
    image = (real + 1j * imaginary if dtype.startswith("complex") else real).astype(dtype)
    np.testing.assert_allclose(fft2(image), np.fft.fft2(image), atol=1e-4)
    np.testing.assert_allclose(ifft2(np.fft.fft2(image)), image, atol=1e-5)
