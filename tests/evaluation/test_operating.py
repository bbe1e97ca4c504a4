import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import physid_dask as pid

scores = st.lists(st.sampled_from([np.nan, 0, 1, 2, 3, 4, 5]), min_size=2, max_size=20).map(np.array)
sets = st.tuples(scores, scores)


def errors(pair, threshold):
    return np.mean(pair[1] <= threshold), np.mean(~(pair[0] <= threshold))


@given(sets, sets, st.sampled_from([0, 0.25, 0.5, 1]))
def test_epc_takes_the_best_of_every_threshold(development, evaluation, weight):
    def cost(threshold):
        fmr, fnmr = errors(development, threshold)
        return round(weight * fmr + (1 - weight) * fnmr, 12), round(fmr + fnmr, 12)

    (point,) = pid.metrics.epc(development, evaluation, [weight])
    assert point.threshold == min([-np.inf, *range(6)], key=cost)
    assert (point.fmr, point.fnmr) == pytest.approx(errors(evaluation, point.threshold))
    assert point.hter == (point.fmr + point.fnmr) / 2


@given(sets, sets)
def test_hter_uses_the_development_threshold(development, evaluation):
    threshold = pid.metrics.verification(*development).threshold
    expected = errors(evaluation, -np.inf if threshold is None else threshold)
    assert pid.metrics.hter(development, evaluation).hter == pytest.approx(np.mean(expected))
    allowed = [score for score in development[0] if score >= 0 and errors(development, score)[0] <= 0.5]
    assert pid.metrics.hter(development, evaluation, 0.5).threshold == max(allowed, default=-np.inf)


def test_sets_that_are_too_small_are_refused():
    with pytest.raises(pid.InputError, match="evaluation set has no genuine pair"):
        pid.metrics.hter(([1], [2]), ([], [2]))
    with pytest.raises(pid.InputError, match="cannot set an FMR"):
        pid.metrics.hter(([1], [2]), ([1], [2]), 0.01)
