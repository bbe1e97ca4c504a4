import numpy as np

from physid_dask.methods.iris.unroll import unroll

Y, X = np.indices((101, 121), np.float32)
EVERYWHERE = np.ones(X.shape, bool)


def test_columns_run_anticlockwise_from_the_start_and_rows_outwards():
    where = {"inner": 10, "outer": 30, "start": 90, "shape": (2, 4)}
    xs, ys = (unroll(image, EVERYWHERE, (60, 50), **where)[0] for image in (X, Y))
    np.testing.assert_allclose(xs - 60, [[0, -10, 0, 10], [0, -20, 0, 20]], atol=1e-3)
    np.testing.assert_allclose(ys - 50, [[-10, 0, 10, 0], [-20, 0, 20, 0]], atol=1e-3)


def test_each_column_may_have_its_own_radii():
    xs, _ = unroll(X, EVERYWHERE, (60, 50), inner=[2, 4], outer=[10, 40], start=0, shape=(2, 2))
    np.testing.assert_allclose(xs - 60, [[2, -4], [6, -22]], atol=1e-3)


def test_what_lies_outside_the_mask_or_the_image_is_invalid():
    _, valid = unroll(X, X < 75, (60, 20), outer=60, start=0, shape=(6, 4))
    assert valid.sum(axis=0).tolist() == [2, 3, 6, 6]
