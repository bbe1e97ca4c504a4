import cv2
import numpy as np
import pytest

from physid_dask.kernels.gabor import FilterBank, gabor_kernels
from physid_dask.methods.log.filters import ASPECT, ORIENTATIONS, SCALES


def plain_deviations(image, kernels, block):
    rows, columns = (side // block for side in image.shape)
    wrapped = np.pad(image.astype(float), 16, "wrap")
    responses = np.stack([cv2.filter2D(wrapped, -1, kernel)[16:-16, 16:-16] for kernel in kernels], axis=-1)
    return (
        responses[: rows * block, : columns * block].reshape(rows, block, columns, block, -1).std(axis=(1, 3))
    )


def test_the_papers_bank_equals_filter2d():
    image = np.random.default_rng(0).integers(0, 256, (512, 512), np.uint8)
    kernels = gabor_kernels(SCALES, ORIENTATIONS, ASPECT)
    found = FilterBank(kernels, image.shape).block_deviations(image, 16)
    assert (found.shape, found.dtype) == ((32, 32, 48), np.float32)
    np.testing.assert_allclose(found, plain_deviations(image, kernels, 16), atol=1e-3)


@pytest.mark.parametrize(("shape", "block"), [((37, 50), 8), ((16, 16), 16), ((64, 21), 5)])
def test_any_shape_and_an_odd_number_of_lopsided_kernels(shape, block):
    rng = np.random.default_rng(1)
    image, kernels = rng.random(shape), [rng.normal(size=(side, side)) for side in (3, 9, 5)]
    found = FilterBank(kernels, shape).block_deviations(image, block)
    np.testing.assert_allclose(found, plain_deviations(image, kernels, block), atol=1e-4)


def test_a_flat_image_has_no_deviation():
    bank = FilterBank(gabor_kernels([(4, 2)], 4, 0.7), (32, 32))
    assert not bank.block_deviations(np.full((32, 32), 200, np.uint8), 16).any()
    with pytest.raises(ValueError, match="shape"):
        bank.block_deviations(np.zeros((32, 33)), 16)


def test_kernels_are_opencvs_with_zero_mean_and_unit_norm():
    for index, kernel in enumerate(gabor_kernels([(4.5, 3)], 8, 0.7)):
        theirs = cv2.getGaborKernel(kernel.shape, 3, index * np.pi / 8, 4.5, 0.7, psi=0)
        np.testing.assert_allclose(kernel, theirs / np.linalg.norm(theirs), atol=1e-4)
        assert kernel.sum() == pytest.approx(0, abs=1e-6)
