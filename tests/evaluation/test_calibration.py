import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

import physid_dask as pid

scores = st.lists(st.integers(0, 6), min_size=1, max_size=25).map(np.array)


def with_nan(*sides):
    return [np.append(side, np.nan) for side in sides]


def balanced(genuine, impostor):
    sizes = [len(genuine), len(impostor)]
    return (
        np.concatenate([genuine, impostor]),
        np.repeat([1, 0], sizes),
        np.repeat(1 / np.array(sizes), sizes),
    )


@given(scores, scores)
def test_min_cllr_agrees_with_isotonic_regression(genuine, impostor):
    distance, is_genuine, weight = balanced(genuine, impostor)
    chance = IsotonicRegression(increasing=False).fit_transform(distance, is_genuine, sample_weight=weight)
    expected = -weight @ np.log2(np.where(is_genuine, chance, 1 - chance)) / 2
    assert pid.metrics.min_cllr(*with_nan(genuine, impostor)) == pytest.approx(expected, abs=1e-9)


@given(scores, scores)
def test_calibration_agrees_with_logistic_regression(genuine, impostor):
    distance, is_genuine, weight = balanced(genuine, impostor)
    target = np.where(is_genuine, 1 - 1 / (len(genuine) + 2), 1 / (len(impostor) + 2))
    line = pid.metrics.calibrate(*with_nan(genuine, impostor))
    if np.ptp(distance) == 0:
        assert line == (0, 0)
        return
    model = LogisticRegression(C=1e12, tol=1e-10, max_iter=1000).fit(
        np.tile(distance, 2)[:, None],
        np.repeat([1, 0], len(distance)),
        np.concatenate([weight * target, weight * (1 - target)]),
    )
    assert line(distance) == pytest.approx(model.decision_function(distance[:, None]), abs=1e-4)
    expected = weight @ np.log2(1 + np.exp(np.where(is_genuine, -1, 1) * line(distance))) / 2
    assert pid.metrics.cllr(*with_nan(genuine, impostor), line) == pytest.approx(expected)


def test_normal_scores_in_dask_blocks_get_their_true_likelihood_ratio():
    random = np.random.default_rng(0)
    genuine, impostor = random.normal(1000, 1, 20_000), da.from_array(random.normal(1002, 1, (300, 300)), 100)
    line = pid.metrics.calibrate(genuine, impostor)
    assert (line(1001), line.slope) == pytest.approx((0, -2), abs=0.04)
    assert 0 < pid.metrics.cllr(genuine, impostor, line) - pid.metrics.min_cllr(genuine, impostor) < 0.005


def test_without_pairs_there_is_no_cost():
    assert pid.metrics.cllr([], [1]) is pid.metrics.min_cllr([np.nan], [1]) is None
    with pytest.raises(pid.InputError, match="both genuine and impostor"):
        pid.metrics.calibrate([], [1])
