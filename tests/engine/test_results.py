"""Whole jobs against pair-by-pair references."""

import numpy as np
import pytest
import reference
import xarray as xr
from galleries import CodeGallery, assert_same_results, assert_summary, plain
from scipy.spatial.distance import cdist

import physid_dask as pid

GALLERY = CodeGallery.make()
STEP = 360 / 24


def test_scores_open_in_plain_xarray(tmp_path, device):
    result = GALLERY.run(tmp_path, device=device)
    scores, expected = plain(result.store, "codes/scores"), GALLERY.scores()
    assert result.computed == {"templates": 45, "pairs": 45 * 44 // 2}
    assert scores.score.dims == ("rotation", "probe", "reference")
    assert scores.score.dtype == np.float32
    assert np.isnan(expected).any()
    np.testing.assert_array_equal(scores.score, expected)
    np.testing.assert_array_equal(scores.best, GALLERY.best())
    assert scores.rotation.values.tolist() == [-2 * STEP, -STEP, 0, STEP, 2 * STEP]
    assert scores.probe_subject.sel(probe="007") == GALLERY.subjects[7]
    assert scores.reference_session.values.tolist() == GALLERY.sessions.tolist()

    lowest, first, last = reference.best_turn(expected, scores.rotation.values)
    turn, apart = scores.best_rotation.values, ~np.eye(45, dtype=bool)
    assert (first != last)[~np.isnan(lowest)].any()
    np.testing.assert_array_equal(np.abs(turn), np.where(np.isnan(lowest), np.nan, np.abs(first - 2) * STEP))
    np.testing.assert_array_equal(
        np.take_along_axis(expected, (np.nan_to_num(turn) / STEP + 2).astype(int)[None], 0)[0], lowest
    )
    np.testing.assert_array_equal(turn[apart], -turn.T[apart])
    assert set(xr.open_datatree(result.store, engine="zarr", consolidated=False).children) == {
        "samples",
        "codes",
    }


def test_rotation_is_the_turn_that_brings_the_probe_onto_the_reference(tmp_path):
    turned = np.packbits(np.roll(np.unpackbits(GALLERY.codes[0], axis=-1), 2, axis=-1), axis=-1)
    result = GALLERY[:2].changed("codes", 1, turned).changed("masks", slice(None), 255).run(tmp_path)
    assert plain(result.store, "codes/scores").best_rotation.sel(probe="000", reference="001") == 2 * STEP


@pytest.mark.parametrize("keep", ["best", "none"])
@pytest.mark.parametrize(
    ("probes", "references", "exclude"),
    [
        (None, None, None),
        ([2], [1], None),
        ([1, 2], [2, 3], None),
        (None, None, "session"),
        ([1, 2], None, "session"),
    ],
)
def test_rates_and_ranks(tmp_path, device, keep, probes, references, exclude):
    chosen = {"probes": probes and {"session": probes}, "references": references and {"session": references}}
    result = GALLERY.run(tmp_path, keep=keep, by="session", exclude=exclude, device=device, **chosen)
    summary, best = result.methods["codes"], GALLERY.best()

    def expect(probe_sessions, reference_sessions):
        sides = (
            np.flatnonzero(np.isin(GALLERY.sessions, side or [1, 2, 3]))
            for side in (probe_sessions, reference_sessions)
        )
        return reference.evaluation(
            best, GALLERY.subjects, *sides, exclude=GALLERY.sessions if exclude else None
        )

    expected, ranks = expect(probes, references)
    assert_summary(summary, expected)
    metrics = plain(result.store, "codes/metrics")
    found = dict(zip(metrics.probe.values, metrics.probe_rank.values, strict=True))
    assert {name: rank for name, rank in found.items() if not np.isnan(rank)} == {
        GALLERY.ids[i]: rank for i, rank in ranks.items()
    }
    np.testing.assert_allclose(
        metrics.cmc, [np.mean(np.array(list(ranks.values())) <= k) for k in metrics["rank"].values]
    )
    assert metrics.impostor_histogram.sum() == summary["impostor"] - summary["unscored_impostor"]
    assert len(summary["by"]) == len(probes or "123") * len(references or "123")
    for part in summary["by"]:
        assert_summary(part, expect([part["probe"]], [part["reference"]])[0])


@pytest.mark.parametrize("subjects", [2, 20, 200])
def test_keeping_nothing_gives_the_same_metrics(tmp_path, device, subjects):
    gallery = CodeGallery.make(70, seed=subjects).changed(
        "subjects", slice(None), [f"s{i * 7 % subjects}" for i in range(70)]
    )
    kept, unkept = (
        gallery.run(tmp_path / "kept"),
        gallery.run(tmp_path / "unkept", keep="none", device=device),
    )
    assert unkept.methods == kept.methods
    assert unkept.computed == kept.computed
    xr.testing.assert_equal(plain(unkept.store, "codes/metrics"), plain(kept.store, "codes/metrics"))
    assert not plain(unkept.store, "codes/scores").data_vars
    assert gallery.run(tmp_path / "unkept", keep="none").computed == {"templates": 0, "pairs": 0}


def test_candidates_and_worst_genuine_pairs(tmp_path):
    metrics, best = plain(GALLERY.run(tmp_path, top=3).store, "codes/metrics"), GALLERY.best()
    np.fill_diagonal(best, np.nan)
    by_subject = np.array(
        [np.fmin.reduce(best[:, GALLERY.subjects == name], axis=1) for name in set(GALLERY.subjects)]
    )
    np.testing.assert_array_equal(metrics.candidate_score, np.sort(by_subject.T)[:, :3])
    np.testing.assert_array_equal(
        np.where(
            metrics.candidate_index < 0, np.nan, np.take_along_axis(best, metrics.candidate_index.values, 1)
        ),
        metrics.candidate_score,
    )
    genuine = best[np.triu(GALLERY.subjects[:, None] == GALLERY.subjects, 1)]
    np.testing.assert_array_equal(metrics.worst_genuine_score, -np.sort(-genuine)[:20])
    np.testing.assert_array_equal(
        best[metrics.worst_genuine_probe, metrics.worst_genuine_reference], metrics.worst_genuine_score
    )


def test_neither_row_order_nor_block_size_nor_device_matters(tmp_path, device):
    shuffled = GALLERY[np.random.default_rng(1).permutation(45)].run(
        tmp_path / "a", method="codes", device=device
    )
    assert_same_results(shuffled.store, GALLERY.run(tmp_path / "b").store)


@pytest.mark.parametrize("keep", ["best", "none"])
def test_scores_that_were_not_kept_are_computed_on_demand(tmp_path, keep):
    chosen = {"method": "codes", "probes": "session=1,2"}
    lazy = GALLERY.run(tmp_path / "a", keep=keep, **chosen).open()["codes/scores"].dataset
    stored = plain(GALLERY.run(tmp_path / "b", **chosen).store, "codes/scores")
    for selection in ({}, {"probe": 3}, {"probe": [5, 1], "reference": slice(2, 30, 3), "rotation": -1}):
        xr.testing.assert_equal(lazy.isel(selection).compute(), stored.isel(selection))


def test_one_sample_of_each_subject_still_stores_scores(tmp_path):
    result = GALLERY.changed("subjects", slice(None), GALLERY.ids).run(tmp_path, report=True, intervals=True)
    assert_summary(result.methods["codes"], {"eer": None, "rank1": None, "genuine": 0, "impostor": 990})
    np.testing.assert_array_equal(plain(result.store, "codes/scores").best, GALLERY.best())


def test_a_single_sample(tmp_path):
    result = GALLERY[:1].run(tmp_path, report=True, intervals=True)
    assert_summary(result.methods["codes"], {"eer": None, "genuine": 0, "impostor": 0})


def test_too_many_genuine_pairs_are_refused(tmp_path):
    gallery = GALLERY[np.zeros(15_000, int)].changed("ids", slice(None), np.arange(15_000))
    with pytest.raises(pid.InputError, match="225,000,000 comparisons are genuine"):
        gallery.run(tmp_path, method="codes", keep="none")


def test_identical_samples_are_reported(tmp_path):
    gallery = GALLERY.changed("codes", 9, GALLERY.codes[2]).changed("masks", 9, GALLERY.masks[2])
    assert gallery.run(tmp_path).duplicates == [["002", "009"]]


def run_vectors(folder, vectors, device="cpu", **options):
    manifest, _ = GALLERY.write(folder)
    np.save(folder / "vectors.npy", vectors)
    options["file"] = folder / "vectors.npy"
    return pid.run(
        manifest, method="vectors", options=options, out=folder / "run.zarr", report=False, device=device
    )


@pytest.mark.parametrize(
    ("metric", "scipy_name"), [("l1", "cityblock"), ("l2", "euclidean"), ("cosine", "cosine")]
)
def test_vectors_with_a_failed_row(tmp_path, device, metric, scipy_name):
    vectors = np.random.default_rng(0).normal(size=(45, 13))
    vectors[4, 2] = np.nan
    result = run_vectors(tmp_path, vectors, device, metric=metric)
    best = plain(result.store, "vectors/scores").best.values
    np.testing.assert_allclose(best, cdist(vectors, vectors, scipy_name), rtol=1e-5, atol=1e-6)
    np.testing.assert_array_equal(best, best.T)
    assert_summary(
        result.methods["vectors"], reference.evaluation(best, GALLERY.subjects)[0] | {"failed_samples": 1}
    )
    assert "NaN" in plain(result.store, "vectors/templates").failure.sel(sample="004").item()


def test_vectors_are_quantised_only_when_asked(tmp_path):
    vectors = np.random.default_rng(0).random((45, 30))
    result = run_vectors(tmp_path, vectors, metric="l1", quantise="0,1")
    levels = np.rint(vectors * 255)
    np.testing.assert_allclose(
        plain(result.store, "vectors/scores").best, cdist(levels, levels, "cityblock") / 255, rtol=1e-6
    )
    with pytest.raises(pid.InputError, match="outside quantise"):
        run_vectors(tmp_path, vectors, metric="l1", quantise="0,0.5")


def test_polar_maps_over_the_whole_circle(tmp_path, device):
    maps = np.random.default_rng(0).normal(size=(45, 3, 12)).astype(np.float32)
    scores = plain(run_vectors(tmp_path, maps, device, metric="circular").store, "vectors/scores")
    assert scores.rotation.values.tolist() == list(range(-180, 181, 30))
    np.testing.assert_allclose(scores.score, reference.circular_cosine(maps, maps), atol=2e-6)
