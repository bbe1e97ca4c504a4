import numpy as np
import pytest
import reference
from galleries import assert_summary, plain
from sklearn.linear_model import LogisticRegression

import physid_dask as pid
from physid_dask.evaluation.fusion import Fusion, deal_folds, floating_search
from physid_dask.evaluation.logistic import RIDGE, fit_logistic
from physid_dask.methods.arrays import Vectors

SUBJECTS = np.arange(60) // 3
SAME, APART = SUBJECTS[:, None] == SUBJECTS, ~np.eye(60, dtype=bool)


class First(Vectors):
    block_size = 16


class Second(Vectors):
    block_size = 24


class Noise(Vectors):
    pass


def run(folder, order=slice(None), methods=(First, Second), **settings):
    folder.mkdir(exist_ok=True)
    random, options = np.random.default_rng(0), {}
    for method, scale, signal in ((First, 1, 1), (Second, 50, 1), (Noise, 1, 0)):
        vectors = scale * (signal * random.normal(size=(20, 6))[SUBJECTS] + 0.6 * random.normal(size=(60, 6)))
        np.save(folder / f"{method.name}.npy", vectors[order])
        if method in methods:
            options[f"{method.name}.file"] = folder / f"{method.name}.npy"
    (folder / "manifest.csv").write_text(
        "id,subject\n" + "".join(f"{i:02},s{SUBJECTS[i]:02}\n" for i in np.arange(60)[order])
    )
    settings |= {"out": folder / "run.zarr", "cluster": "threads", "report": False, "progress": False}
    return pid.run(folder / "manifest.csv", method=list(methods), options=options, **settings)


def matrices(result):
    return [
        plain(result.store, f"{name}/scores").best.values.astype(float)
        for name in ("First", "Second", "fused")
    ]


def fitted_on(i, j):
    """Which samples may be used for a pair."""
    folds, allowed = deal_folds([f"s{subject:02}" for subject in range(20)], Fusion())
    fold = folds[SUBJECTS]
    usable = allowed[fold[i], fold[j]][fold]
    assert not np.isin(SUBJECTS[usable], SUBJECTS[[i, j]]).any()
    assert usable.sum() == 36
    return usable


PAIRS = [(0, 1), (0, 59), (17, 40), (33, 34), (50, 3)]


def test_z_scores_are_fitted_on_other_subjects(tmp_path):
    result = run(tmp_path, fusion={})
    *members, fused = matrices(result)
    for i, j in PAIRS:
        impostors = np.outer(fitted_on(i, j), fitted_on(i, j)) & ~SAME
        assert fused[i, j] == pytest.approx(
            np.mean([(m[i, j] - m[impostors].mean()) / m[impostors].std() for m in members]), abs=1e-5
        )
    np.testing.assert_array_equal(fused, fused.T)
    assert_summary(result.methods["fused"], reference.evaluation(fused, SUBJECTS)[0] | {"in_sample": False})
    assert result.methods["fused"]["eer"] < min(result.methods[name]["eer"] for name in ("First", "Second"))


def test_the_in_sample_variant_is_marked(tmp_path):
    result = run(
        tmp_path,
        fusion={
            "normalise": "min-max",
            "rule": "weighted",
            "methods": ["First", "Second"],
            "weights": [3, 1],
            "in_sample": True,
        },
    )
    *members, fused = matrices(result)
    first, second = ((m - m[APART].min()) / np.ptp(m[APART]) for m in members)
    np.testing.assert_allclose(fused, 0.75 * first + 0.25 * second, atol=1e-6)
    assert result.methods["fused"]["in_sample"] is True


@pytest.mark.parametrize("normalise", ["z-norm", "t-norm"])
def test_cohort_norms(tmp_path, normalise):
    result = run(tmp_path, fusion={"normalise": normalise, "methods": ["First"]})
    first, _, fused = matrices(result)
    for i, j in PAIRS:
        cohort = first[i, fitted_on(i, j)] if normalise == "t-norm" else first[fitted_on(i, j), j]
        assert fused[i, j] == pytest.approx((first[i, j] - cohort.mean()) / cohort.std(), abs=1e-5)
    assert_summary(result.methods["fused"], reference.evaluation(fused, SUBJECTS, symmetric=False)[0])


@pytest.mark.parametrize("settings", [{"select": "sffs"}, {"rule": "logistic"}, {"rule": "weighted"}])
def test_a_useless_method_gets_little_weight(tmp_path, settings):
    result = run(tmp_path, methods=(First, Second, Noise), fusion=settings)
    weights = result.methods["fused"]["weights"]
    assert abs(weights["Noise"]) < weights["First"]
    assert result.methods["fused"]["eer"] < result.methods["First"]["eer"]


def test_fusing_computes_no_score_and_follows_its_members(tmp_path):
    run(tmp_path, order=slice(45))
    assert run(tmp_path, order=slice(45), fusion={"rule": "logistic"}).computed["pairs"] == 0
    grown, fresh = (
        run(tmp_path),
        run(tmp_path / "fresh", order=slice(None, None, -1), fusion={"rule": "logistic"}),
    )
    np.testing.assert_array_equal(matrices(grown)[2], matrices(fresh)[2][::-1, ::-1])
    assert run(tmp_path).methods == grown.methods
    assert grown.open()["fused/scores"].best.shape == (60, 60)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fusion": {"methods": ["Third"]}}, "First, Second"),
        ({"fusion": {"name": "first"}}, "taken"),
        ({"fusion": {"weights": [1]}}, "weights"),
        ({"fusion": {}, "keep": "none"}, "--keep best"),
        ({"fusion": {}, "order": slice(9)}, "4 subjects"),
    ],
)
def test_impossible_fusions_stop_before_any_work(tmp_path, settings, message):
    with pytest.raises(pid.InputError, match=message):
        run(tmp_path, **settings)
    assert not (tmp_path / "run.zarr").exists()


def test_a_fusion_is_not_left_behind_by_a_member_with_other_arrays(tmp_path):
    store = run(tmp_path, fusion={}).store
    np.save(tmp_path / "First.npy", np.load(tmp_path / "First.npy")[::-1])
    with pytest.raises(pid.InputError, match="Name its members too"):
        pid.run(tmp_path / "manifest.csv", method=First, options={"file": tmp_path / "First.npy"}, out=store)


def test_floating_search_drops_an_early_choice():
    costs = {(0,): 5, (0, 1): 4, (0, 2): 4.5, (1, 2): 1, (0, 1, 2): 3}
    assert floating_search(4, lambda subset: (costs.get(tuple(subset), 9),)) == [1, 2]


def test_logistic_regression_equals_scikit_learn():
    random = np.random.default_rng(0)
    genuine = random.random(3000) < 0.1
    scores = random.normal(size=(3000, 2)) * [1, 30] - np.outer(genuine, [1, 20])
    peer = LogisticRegression(C=1 / (RIDGE * 3000), class_weight="balanced", tol=1e-9).fit(scores, genuine)
    np.testing.assert_allclose(fit_logistic(scores, genuine), [*peer.coef_[0], *peer.intercept_], rtol=5e-3)
