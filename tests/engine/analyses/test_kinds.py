"""Each kind of analysis against a plain calculation on the whole matrix."""

import itertools
import math

import numpy as np
import pytest
import reference
import xarray as xr
from galleries import SPECIAL
from pytest import approx  # noqa: PT013

import physid_dask as pid
from physid_dask.engine.analyses import confidence
from physid_dask.engine.analyses.matrix import StoredScores
from physid_dask.engine.analyses.requests import KINDS
from physid_dask.engine.profile import Profile
from physid_dask.engine.progress import Progress
from physid_dask.engine.runner import Runner
from physid_dask.evaluation.intervals import pivots
from physid_dask.store.record import read_record


def eer(genuine, impostor):
    return reference.rates(genuine, impostor)[0] if len(genuine) and len(impostor) else np.nan


def rank1(ranks):
    return np.mean(np.array(list(ranks.values())) == 1) if ranks else np.nan


def assert_rates(found, genuine, impostor, ranks):
    assert (found.genuine, found.impostor, found.probes) == (len(genuine), len(impostor), len(ranks))
    assert float(found.rank1) == approx(rank1(ranks), nan_ok=True)
    assert float(found.eer) == approx(eer(genuine, impostor), nan_ok=True)
    if np.isfinite(genuine).any():
        assert float(found.genuine_mean) == approx(np.nanmean(genuine))
        assert float(found.impostor_mean) == approx(np.nanmean(impostor))
        assert float(found.overlapping) == approx(np.mean(~(genuine < np.nanmin(impostor))))


def test_the_cases_are_hard(case):
    genuine, impostor = case.scores()
    assert np.isnan(genuine).any()
    assert np.isin(genuine, impostor).any()
    assert 0.05 < eer(genuine, impostor) < 0.45


@pytest.mark.parametrize("bins", [[], [0, 2, 3]])
def test_subsets_by_a_column(case, bins):
    name = "depth" if bins else "session"
    column, found = case.columns[name], pid.analyse(case.store, "subsets", by=name, bins=bins)
    members = {"0 to 2": column < 2, "2 to 3": (column == 2) | (column == 3)} if bins else {}
    assert found.eer.size >= 4
    for down, across in itertools.product(found.by_probe.values, found.by_reference.values):
        pairs = case.among(*(members.get(side, column == side) for side in (down, across)))
        assert_rates(found.sel(by_probe=down, by_reference=across), *case.scores(pairs), case.ranks(pairs))


@pytest.mark.parametrize(("name", "step"), [("depth", 1), ("day", 3)])
def test_subsets_by_a_difference(case, name, step):
    values = np.where(case.columns[name].astype(str) == "", np.nan, case.columns["depth"] * step)
    apart, found = np.abs(values[:, None] - values), pid.analyse(case.store, "subsets", difference=name)
    assert found.difference.values.tolist() == sorted(set(apart[case.directed & case.same & (apart >= 0)]))
    for difference in found.difference.values:
        pairs = case.directed & (~case.same | (apart == difference))
        assert_rates(found.sel(difference=difference), *case.scores(pairs), case.ranks(pairs))


def test_probes_and_references_narrow_an_analysis(case):
    session, depth = case.columns["session"], case.columns["depth"]
    options = {
        "probes": "session=2",
        "references": {"depth": [0, 1, 2]},
        "difference": "depth",
        "bins": "0,9",
    }
    pairs = case.among(session == 2, depth < 3)
    found = pid.analyse(case.store, "subsets", **options).sel(difference="0 to 9")
    assert_rates(found, *case.scores(pairs), case.ranks(pairs))


def test_cdf(case):
    found, session = pid.analyse(case.store, "cdf", by="session", points=65), case.columns["session"]
    parts = [*case.scores(), case.scores(case.among(session == 2, session == 3))[0]]
    curves = [found.genuine, found.impostor, found.genuine_subset.sel(subset="2 against 3")]
    for curve, scores in zip(curves, parts, strict=True):
        assert curve.values == approx((scores <= found.distance.values[:, None]).mean(axis=1))
        assert curve.values[-1] == approx(np.isfinite(scores).mean())


@pytest.mark.parametrize("fmr", [None, 0.1])
def test_threshold_from_one_subset_on_another(case, fmr):
    found = pid.analyse(case.store, "threshold", development="depth=0,1,2", fmr=fmr, points=5)
    first = case.columns["depth"] < 3
    development, evaluation = (case.scores(case.among(side, side)) for side in (first, ~first))
    point = pid.metrics.hter(development, evaluation, fmr)
    assert {name: found[name].item() for name in point._fields} == point._asdict()
    curve = pid.metrics.epc(development, evaluation, [0, 0.25, 0.5, 0.75, 1])
    assert found.epc_hter.values.tolist() == [point.hter for point in curve]


def test_threshold_holds_subjects_out_by_default(case):
    assert pid.analyse(case.store, "threshold").shared_subjects == 0


def test_calibration(case):
    found, scores = pid.analyse(case.store, "calibration", folds=1), case.scores()
    line = pid.metrics.calibrate(*scores)
    expected = [
        *line,
        pid.metrics.cllr(*scores, line),
        pid.metrics.min_cllr(*scores),
        pid.metrics.cllr(*scores),
    ]
    assert [found[name] for name in ("offset", "slope", "cllr", "min_cllr", "raw_cllr")] == approx(expected)
    assert "in-sample" in found.title
    assert found.unscored_genuine == np.isnan(scores[0]).sum()


def test_calibration_is_judged_on_other_subjects(case, monkeypatch):
    def alternate(scores, *_):
        return scores.labels.subject % 2

    monkeypatch.setattr("physid_dask.engine.analyses.decisions.subject_folds", alternate)
    odd = np.unique(case.columns["subject"], return_inverse=True)[1] % 2 == 1
    halves = [case.scores(case.among(side, side)) for side in (odd, ~odd)]
    lines = [pid.metrics.calibrate(*half) for half in halves[::-1]]
    ratios = [
        np.concatenate([line(half[kind]) for line, half in zip(lines, halves, strict=True)])
        for kind in (0, 1)
    ]
    expected = (np.nanmean(np.log2(1 + np.exp(-ratios[0]))) + np.nanmean(np.log2(1 + np.exp(ratios[1])))) / 2
    assert float(pid.analyse(case.store, "calibration").cllr) == approx(expected)


def test_random_galleries_approach_their_exact_mean(case):
    subjects, best, mated = case.columns["subject"], case.best, case.directed & case.same
    chances = []
    for own in set(subjects[mated.any(axis=1)]):
        wins = []
        for probe, mate in np.argwhere(mated & (subjects == own)[:, None]):
            harmless, win = ~(case.directed[probe] & (best[probe] <= best[probe, mate])), 1.0
            for other in set(subjects[case.references]) - {own}:
                weights = mated.sum(axis=0) * (subjects == other)
                win *= np.average(
                    harmless, weights=weights if weights.any() else case.references & (subjects == other)
                )
            wins.append(win * np.isfinite(best[probe, mate]))
        chances.append(np.mean(wins))
    found = pid.analyse(case.store, "draws", draws=1500)
    assert found.probes == len(chances)
    assert float(found.rank1) == approx(np.mean(chances), abs=4 * float(found.rank1_std) / math.sqrt(1500))
    assert (np.diff(found.cmc) >= 0).all()


def test_mean_average_precision(case):
    precisions = []
    for probe in np.flatnonzero((case.directed & case.same).any(axis=1)):
        row = case.directed[probe]
        listed = sorted(zip(np.fmin(case.best[probe, row], np.inf), case.same[probe, row], strict=True))
        hits = np.array([is_mate and score < np.inf for score, is_mate in listed])
        precisions.append(
            (np.cumsum(hits) / np.arange(1, len(hits) + 1))[hits].sum() / case.same[probe, row].sum()
        )
    found = pid.analyse(case.store, "map")
    assert (float(found["map"]), found.probes) == (approx(np.mean(precisions)), len(precisions))


@pytest.mark.parametrize(("rank", "strangers"), [(1, "all"), (3, "unenrolled")])
def test_open_set(case, rank, strangers):
    subjects = case.columns["subject"]
    enrolled = sorted(set(subjects[case.references]))[2:]
    options = {"rank": rank, "strangers": strangers, "references": {"subject": enrolled}, "fpir": 0.25}
    found, pairs = (
        pid.analyse(case.store, "open_set", **options),
        case.among(True, np.isin(subjects, enrolled)),
    )
    own, other = (
        np.fmin.reduce(np.where(pairs & kind, case.best, np.nan), 1) for kind in (case.same, ~case.same)
    )
    other = other[case.probes & ((strangers == "all") | ~np.isin(subjects, enrolled))]
    mates = np.array([own[probe] if place <= rank else np.nan for probe, place in case.ranks(pairs).items()])
    fpir, hit_rate = ((side <= found.threshold.values[:, None]).mean(axis=1) for side in (other, mates))
    assert found.threshold.values.tolist() == sorted(set(mates[np.isfinite(mates)]))
    assert (found.fpir.values, found.fnir.values) == (approx(fpir), approx(1 - hit_rate))
    expected = 1 - hit_rate[fpir <= 0.25].max(initial=0) if len(other) >= 4 else np.nan
    assert found.fnir_at_fpir.item() == approx(expected, nan_ok=True)


@pytest.mark.parametrize("kind", ["open_set", "gallery_size"])
def test_stored_ranks_and_candidates_equal_a_pass_over_the_scores(case, kind, monkeypatch):
    from_metrics = pid.analyse(case.store, kind)
    monkeypatch.setattr(StoredScores, "covers_all_pairs", False)
    xr.testing.assert_identical(pid.analyse(case.store, kind), from_metrics)


def test_gallery_size_is_the_mean_over_every_gallery(case):
    subjects, found = case.columns["subject"], pid.analyse(case.store, "gallery_size")
    enrolled, ranks = set(subjects[case.references]), case.ranks(case.directed)
    assert found.rank1.sel(gallery_size=len(enrolled)) == approx(rank1(ranks))
    for size in (2, 4):
        wins = []
        for probe in ranks:
            scores = dict.fromkeys(enrolled, np.inf) | case.by_subject(probe, case.directed)
            mate = scores.pop(subjects[probe])
            wins += [mate < min(others) for others in itertools.combinations(scores.values(), size - 1)]
        assert found.rank1.sel(gallery_size=size) == approx(np.mean(wins))


def test_rotation_range(case):
    found = pid.analyse(case.store, "rotation_range")
    assert found.range.values.tolist() == [0, 15, 30]
    expected = [eer(*case.scores(best=np.fmin.reduce(case.score[2 - step : 3 + step]))) for step in range(3)]
    assert found.eer.values == approx(expected)
    assert pid.analyse(case.store, "rotation_range", ranges="20").eer.values == approx(expected[1:2])


def test_rotations_found(case):
    found, turns = pid.analyse(case.store, "rotations"), case.scores(best=case.turn)[0]
    assert found.pairs.values.tolist() == [np.sum(turns == turn) for turn in (-30, -15, 0, 15, 30)]
    sizes = np.sort(np.abs(turns[np.isfinite(turns)]))
    assert found["median"] == sizes[(len(sizes) - 1) // 2]


def test_nothing_depends_on_the_order_of_rows_or_the_block_size(run_job, two_methods, tmp_path):
    large = [type("Large", (cls,), {"name": cls.name, "block_size": 64}) for cls in two_methods["method"]]
    first, _ = run_job(tmp_path / "a", **two_methods)
    second, _ = run_job(tmp_path / "b", np.arange(45)[::-1], **two_methods | {"method": large})
    assert first.methods["codes"]["intervals"] == second.methods["codes"]["intervals"]
    for kind in sorted(KINDS.keys() - SPECIAL):
        options = {"paired": {"against": "second"}, "subsets": {"by": "day"}}.get(kind, {})
        xr.testing.assert_allclose(
            *(pid.analyse(one.store, kind, "codes", **options) for one in (first, second))
        )


def test_paired_test_reports_both_methods(run_job, two_methods, tmp_path):
    result, _ = run_job(tmp_path, **two_methods)
    found = pid.analyse(result.store, "paired", against="second")
    for rate in ("eer", "rank1"):
        row = found.sel(rate=rate)
        assert [row.value, row.against] == approx(
            [result.methods[name][rate] for name in ("codes", "second")]
        )
        assert row.low < row.difference < row.high
        assert (row.p_value < 0.05) == (row.low > 0 or row.high < 0)
    assert np.isnan(found.p_value.sel(rate="fnmr_at_fmr_0.001"))


def test_intervals_rest_on_the_right_counts(case, monkeypatch):
    seen = []
    monkeypatch.setattr(confidence, "intervals", seen.append)
    with Runner(Profile(kind="threads"), None, "cpu", [], Progress()) as runner:
        confidence.stored_intervals(StoredScores(case.store, read_record(case.store), "codes", runner))
    (evidence,), ranks = seen, case.ranks(case.directed)
    names, subject = np.unique(case.columns["subject"], return_inverse=True)
    rates, impostor = evidence.verification, case.once(case.directed) & ~case.same
    limits = pivots(rates.thresholds, rates.impostor_counts, rates.eer)
    for found, pairs in zip(
        evidence.impostors, [impostor, *(impostor & (case.best <= t) for t in limits)], strict=True
    ):
        assert found.tolist() == np.bincount(subject, pairs.sum(axis=0) + pairs.sum(axis=1)).tolist()
    assert (rates.eer, evidence.identified.mean()) == approx((eer(*case.scores()), rank1(ranks)))
    rivals = []
    for probe in (probe for probe, rank in ranks.items() if rank == 2):
        scores = case.by_subject(probe, case.directed) | {names[subject[probe]]: np.inf}
        rivals.append(min(scores, key=scores.get))
    assert sorted(names[evidence.sole_rivals]) == sorted(rivals)
