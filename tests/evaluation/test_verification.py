import dask.array as da
import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, matthews_corrcoef, precision_score, roc_auc_score, roc_curve

import physid_dask as pid
from physid_dask.evaluation.counts import Counter, count, thresholds_from
from physid_dask.evaluation.histogram import MOST_BINS, Histogram
from physid_dask.evaluation.identification import open_set_limit
from physid_dask.kernels.devices import to_device


@st.composite
def score_sets(draw):
    """With ties, NaN, a single genuine pair and perfect separation among them."""
    random = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    gap, digits, holes = (
        draw(st.sampled_from([-1, 0, 1, 20])),
        draw(st.sampled_from([0, 1, 9])),
        draw(st.sampled_from([0, 0.2, 1])),
    )
    sets = [
        random.normal(shift, size=draw(st.sampled_from(sizes))).round(digits)
        for shift, sizes in ((0, [1, 2, 50]), (gap, [1, 99, 100, 2500]))
    ]
    for scores in sets:
        scores[random.random(len(scores)) < holes * random.random()] = np.nan
    return sets


@given(score_sets())
def test_rates_equal_brute_force_and_scikit_learn(sets):
    found, (eer, at_fmr) = pid.metrics.verification(*sets), reference.rates(*sets)
    assert found.eer == pytest.approx(eer, abs=1e-12)
    assert found.summary()["fnmr_at_fmr"] == pytest.approx(at_fmr)

    truth, similarity = np.repeat([1, 0], list(map(len, sets))), -np.nan_to_num(np.concatenate(sets), nan=1e9)
    fmr, tmr, _ = roc_curve(truth, similarity, drop_intermediate=False)
    assert found.eer == pytest.approx(np.interp(0, fmr + tmr - 1, fmr), abs=1e-12)
    assert found.auc == pytest.approx(roc_auc_score(truth, similarity))
    assert found.zero_fmr == pytest.approx(1 - tmr[fmr == 0].max())
    assert found.zero_fnmr == pytest.approx(fmr[tmr == 1].min())
    if found.threshold is not None:
        assert found.threshold in sets[0]
        assert found.false_matches == np.sum(sets[1] <= found.threshold)
        assert found.false_non_matches == np.sum(~(sets[0] <= found.threshold))


@given(score_sets())
def test_further_operating_points(sets):
    found = pid.metrics.verification(*sets)
    truth, scores = np.repeat([1, 0], list(map(len, sets))), np.nan_to_num(np.concatenate(sets), nan=1e9)
    fmr, tmr, _ = roc_curve(truth, -scores, drop_intermediate=False)
    if len(sets[0]) >= 10:
        assert found.fmr_at_fnmr(0.1) == pytest.approx(fmr[tmr >= 0.9 - 1e-12].min())
    if (threshold := found.threshold_at_fmr(0.01)) is not None:
        assert np.mean(~(sets[0] <= threshold)) == pytest.approx(found.fnmr_at_fmr(0.01))
    weights = np.linspace(0, 1, 2001)[:, None]  # the hull's EER is the worst of the best weighted errors
    assert found.convex_hull_eer == pytest.approx(
        (weights * fmr + (1 - weights) * (1 - tmr)).min(axis=1).max(), abs=1e-3
    )
    if found.threshold is not None and (scores > found.threshold).any():
        at = found.thresholds == found.threshold
        points, accepted = found.operating_points(), scores <= found.threshold
        for name, peer in (
            ("matthews", matthews_corrcoef),
            ("precision", precision_score),
            ("f_measure", f1_score),
        ):
            assert points[name][at].item() == pytest.approx(peer(truth, accepted))


@given(score_sets())
def test_dask_blocks_give_the_same_summary(sets):
    blocked = pid.metrics.verification(*(da.from_array(scores, chunks=333) for scores in sets))
    assert blocked.summary() == pid.metrics.verification(*sets).summary()


@given(score_sets())
def test_counting_on_a_device(device, sets):
    genuine, impostor = (scores.astype(np.float32) for scores in sets)
    thresholds, skip = thresholds_from(genuine), np.arange(len(impostor)) % 3 == 1
    counter = Counter(to_device(thresholds, device))
    counter.add(to_device(impostor, device), to_device(skip, device))
    counter.add(to_device(impostor[:0], device))
    found, kept = counter.counts(), impostor[~skip]
    assert (found.total, found.scored) == (len(kept), np.isfinite(kept).sum())
    assert found.below.tolist() == [np.sum(kept < threshold) for threshold in thresholds]
    assert found.up_to.tolist() == [np.sum(kept <= threshold) for threshold in thresholds]


@pytest.mark.parametrize("value", [0.0, 0.3, np.nan])
def test_equal_scores_are_chance(value):
    assert pid.metrics.verification([value] * 3, [value] * 500).eer == 0.5


def test_separated_scores_have_no_errors_at_the_highest_genuine_score():
    found = pid.metrics.verification([0.1, 0.3], np.linspace(0.4, 1, 100))
    assert (found.eer, found.threshold, found.fnmr_at_fmr(0.01), found.fnmr_at_fmr(0.001)) == (
        0,
        0.3,
        0,
        None,
    )
    assert (found.auc, found.overlap) == (1, 0)


def test_unscored_pairs_are_rejections_and_can_be_left_out():
    found = pid.metrics.verification([0.1, 0.1, 0.1, np.nan], np.linspace(0.4, 1, 100))
    assert (found.eer, found.scored_only.eer, found.summary()["unscored_genuine"]) == (0.25, 0, 1)


def test_a_target_rate_is_read_as_the_decimal_that_was_written():
    assert pid.metrics.verification([28.5], np.arange(100)).fnmr_at_fmr(0.29) == 0


def test_rates_that_cannot_be_had_are_none():
    for sets in (([], [1, 2]), ([1, 2], [])):
        summary = pid.metrics.verification(*sets).summary()
        assert [summary[name] for name in ("eer", "threshold", "auc", "d_prime")] == [None] * 4


def test_float64_scores_are_not_rounded_into_ties():
    assert pid.metrics.verification([1.0], [1 + 1e-12]).eer == 0


def test_d_prime_and_overlap_of_normal_scores():
    genuine, impostor = 1e4 + np.random.default_rng(0).normal([[0], [2]], 1, (2, 100_000))
    found = pid.metrics.verification(genuine, impostor)
    assert found.d_prime == pytest.approx(
        (impostor.mean() - genuine.mean()) / np.sqrt((genuine.var() + impostor.var()) / 2)
    )
    assert found.overlap == pytest.approx(0.3173, abs=0.01)


@given(st.integers(0, 2**32 - 1), st.sampled_from([1e-9, 1, 1e9]), st.sampled_from([0, -3, 1000]))
def test_histograms_add_up_to_that_of_the_whole(seed, scale, offset):
    random = np.random.default_rng(seed)
    scores = np.sort(scale * (offset + random.normal(size=300))).astype(np.float32)
    whole = Histogram.of_sorted(scores)
    parts = np.split(scores, np.sort(random.integers(0, 300, 5)))
    total = sum((Histogram.of_sorted(parts[index]) for index in random.permutation(6)), Histogram())
    assert len(whole.counts) <= MOST_BINS
    np.testing.assert_array_equal(total.edges, whole.edges)
    np.testing.assert_array_equal(total.counts, np.histogram(scores.astype(float), whole.edges)[0])
    assert count(scores, scores[:0]).moments.mean == pytest.approx(scores.astype(float).mean())


def test_the_open_set_limit_holds_its_rate():
    random = np.random.default_rng(0)
    passed = [random.random() < open_set_limit(random.random(99), 0.05)[0] for _ in range(8000)]
    assert np.mean(passed) == pytest.approx(0.05, abs=0.008)
    assert open_set_limit(np.array([3.0, 2, np.nan, 5]), 0.01) == (2, 0.25)


def test_masked_dask_scores_are_left_out():
    hidden = da.ma.masked_equal(da.from_array(np.array([[1.0, -9], [2, 3]]), 1), -9)
    found = pid.metrics.verification(hidden - 5, hidden)
    assert (found.eer, found.genuine, found.impostor) == (0, 3, 3)


@pytest.mark.parametrize("outlier", [999, np.finfo(float).max])
@pytest.mark.filterwarnings("ignore:overflow")
def test_a_far_outlier_leaves_the_rates_but_no_overlap(outlier):
    genuine, impostor = np.random.default_rng(0).normal([[0], [2]], size=(2, 20_000))
    found = pid.metrics.verification(genuine, np.append(impostor, outlier))
    assert (found.eer, found.overlap) == (pytest.approx(0.159, abs=0.01), None)
