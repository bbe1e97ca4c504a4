"""Running again computes only what changed, and ends where a fresh run would."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import reference
from galleries import CodeGallery, assert_same_results, assert_summary, plain
from own_methods import Centred, Excess, Numbers, Whitened, write_samples
from scipy.spatial.distance import cdist

import physid_dask as pid
from physid_dask.engine.progress import Progress
from physid_dask.methods.arrays import Vectors
from physid_dask.methods.keypoints import Keypoints
from physid_dask.synthetic.logs import write_logs

GALLERY = CodeGallery.make()
FIRST = GALLERY[:30]
QUIET = {"report": False, "progress": False, "intervals": False}
SHUFFLE = np.random.default_rng(0).permutation(45)


@pytest.fixture(scope="module")
def first_store(tmp_path_factory):
    return FIRST.run(tmp_path_factory.mktemp("first")).store


@pytest.fixture
def folder(first_store, tmp_path):
    shutil.copytree(first_store, tmp_path / "run.zarr")
    return tmp_path


@pytest.mark.parametrize(
    ("gallery", "settings", "templates", "pairs"),
    [
        pytest.param(FIRST, {}, 0, 0, id="nothing"),
        pytest.param(FIRST[::-1], {}, 0, 0, id="order"),
        pytest.param(GALLERY[SHUFFLE], {}, 15, 990 - 435, id="growth"),
        pytest.param(FIRST[:27], {}, 0, 0, id="removal at the end"),
        pytest.param(FIRST[np.arange(30) % 7 != 2], {}, 0, 0, id="removal"),
        pytest.param(FIRST.changed("subjects", 3, "new"), {}, 0, 0, id="relabelling"),
        pytest.param(FIRST.changed("ids", slice(None), "x" + FIRST.ids), {}, 0, 0, id="renaming"),
        pytest.param(FIRST.changed("codes", 11, 7), {}, 1, 29, id="content"),
        pytest.param(GALLERY[5:35].changed("masks", 9, 254), {}, 6, 435 - 276, id="all at once"),
        pytest.param(FIRST, {"options": {"shifts": 3}}, 0, 435, id="option"),
        pytest.param(FIRST, {"by": "session"}, 0, 0, id="by"),
        pytest.param(FIRST, {"keep": "best"}, 0, 0, id="keep less"),
        pytest.param(FIRST, {"probes": "session=1"}, 0, 0, id="fewer probes"),
    ],
)
def test_a_change(folder, gallery, settings, templates, pairs):
    result = gallery.run(folder, **settings)
    assert result.computed == {"templates": templates, "pairs": pairs}
    fresh = gallery.run(folder / "fresh", **settings).store
    assert_same_results(result.store, fresh)
    listings = [
        {path.relative_to(store) for path in Path(store).rglob("*")} for store in (result.store, fresh)
    ]
    assert listings[0] == listings[1]


@pytest.mark.parametrize("seed", range(6))
def test_any_sequence_of_samples_roles_and_keeps_gives_the_right_scores(tmp_path, seed):
    random, expected = np.random.default_rng(seed), GALLERY.scores()
    rows = np.arange(24)
    for step in range(6):
        rows = np.concatenate(
            [
                rows[random.random(len(rows)) > random.choice([0, 0, 0.1])],
                24 + 3 * step + np.arange(random.choice([0, 3])),
            ]
        )
        selections = [None, "session=1", "session=1,2", "session=2,3"]
        roles = dict(
            zip(
                ("probes", "references"),
                random.choice(selections, 2) if step % 2 == seed % 2 else (None, None),
                strict=True,
            )
        )
        result = GALLERY[rows].run(tmp_path, keep=random.choice(["rotations", "rotations", "best"]), **roles)
        scores = plain(result.store, "codes/scores")
        cells = np.ix_(
            range(5), *([int(name) for name in scores[axis].values] for axis in ("probe", "reference"))
        )
        np.testing.assert_array_equal(scores.best, np.fmin.reduce(expected[cells]))
        np.testing.assert_array_equal(scores.get("score", expected[cells]), expected[cells])


FRACTIONS = GALLERY.codes.reshape(45, -1) / 256
ARRAYS = {
    "plain": ("codes", {"file": GALLERY.codes}),
    "masked": ("codes", {"file": GALLERY.codes, "mask": GALLERY.masks}),
    "narrow": ("codes", {"file": GALLERY.codes[:, :, :2]}),
    "floats": ("vectors", {"file": FRACTIONS}),
    "bytes": ("vectors", {"file": GALLERY.codes.reshape(45, -1)}),
    "short": ("vectors", {"file": FRACTIONS[:, :4]}),
    "polar": ("vectors", {"file": FRACTIONS.reshape(45, 1, 6), "metric": "circular"}),
}


def run_arrays(folder, kind):
    (manifest, _), (method, options) = GALLERY.write(folder), ARRAYS[kind]
    for name in options.keys() - {"metric"}:
        np.save(folder / f"{name}.npy", options[name])
        options = options | {name: folder / f"{name}.npy"}
    return pid.run(manifest, method=method, options=options, out=folder / "run.zarr", **QUIET).store


@pytest.mark.parametrize(
    "kinds", [("masked", "plain", "masked", "narrow"), ("bytes", "floats", "short", "polar", "bytes")]
)
def test_arrays_of_another_type_shape_or_mask_take_nothing_from_the_stored_ones(tmp_path, kinds):
    for step, kind in enumerate(kinds):
        stores = run_arrays(tmp_path, kind), run_arrays(tmp_path / str(step), kind)
        assert_same_results(*stores, method=ARRAYS[kind][0])


def test_arrays_that_an_earlier_release_stored_in_the_wrong_type_are_not_reused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Vectors, "convert", lambda _, rows: {"vector": rows["file"].astype(np.uint8)})
        run_arrays(tmp_path, "floats")
    with pytest.raises(pid.InputError, match="are wrong: a release before"):
        run_arrays(tmp_path, "floats")


def test_the_plan_tells_of_the_scores_that_fewer_probes_leave_out(folder, monkeypatch):
    monkeypatch.setattr(Progress, "note", lambda _, line: notes.append(line))
    for expected in (1, 0):
        notes = []
        FIRST.run(folder, probes="session=1")
        told = f"{(FIRST.sessions != 1).sum()} samples are no longer probes"
        assert sum(told in line for line in notes) == expected


def test_widening_the_references_to_all_samples(tmp_path):
    FIRST.run(tmp_path, references="session=1")
    assert_same_results(FIRST.run(tmp_path).store, FIRST.run(tmp_path / "fresh").store)


def test_a_tree_opened_before_a_change_refuses_to_read(folder):
    scores = pid.open(folder / "run.zarr")["codes/scores"]
    FIRST.run(folder)
    assert scores.best.where(scores.probe != scores.reference).idxmin("reference").values[0] in FIRST.ids
    assert scores.probe_subject.where(scores.probe_session == 1, drop=True).size == np.sum(
        FIRST.sessions == 1
    )
    FIRST[1:].run(folder)
    with pytest.raises(pid.JobError, match="open it again"):
        scores.best.sel(probe="001", reference="002").compute()


def test_growth_appends_and_leaves_whole_chunks_alone(folder):
    chunk = folder / "run.zarr/codes/scores/best/c/0/1"
    before = chunk.stat()
    store = GALLERY[SHUFFLE].run(folder).store
    assert plain(store, "samples").id.values.tolist() == [*FIRST.ids, *GALLERY.ids[SHUFFLE[SHUFFLE >= 30]]]
    assert (chunk.stat().st_ino, chunk.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_growth_with_separate_probes_and_references(tmp_path):
    roles = {"probes": "session=1,2", "references": "session=2,3"}
    before, after, fresh = (
        FIRST.run(tmp_path, **roles),
        GALLERY.run(tmp_path, **roles),
        GALLERY.run(tmp_path / "fresh", **roles),
    )
    assert before.computed["pairs"] + after.computed["pairs"] == fresh.computed["pairs"]
    assert_same_results(after.store, fresh.store)


def test_auto_keeps_best_beyond_its_limit_unless_rotations_were_asked_for(folder, monkeypatch):
    monkeypatch.setattr("physid_dask.engine.scores.AUTO_ROTATION_BYTES", 4 * 5 * 40**2)
    shutil.copytree(folder / "run.zarr", folder / "asked/run.zarr")
    FIRST.run(folder / "asked", keep="rotations")
    assert GALLERY.run(folder).computed["pairs"] == 990 - 435
    assert "score" not in plain(folder / "run.zarr", "codes/scores")
    assert "score" in plain(GALLERY.run(folder / "asked").store, "codes/scores")


def test_other_samples_do_not_replace_a_store(folder):
    with pytest.raises(pid.InputError, match="30 other samples"):
        GALLERY[30:].run(folder)
    assert pid.status(folder / "run.zarr")["state"] == "finished"


def run(manifest, method=Numbers, **settings):
    return pid.run(
        manifest,
        method=method,
        out=manifest.parent / "run.zarr",
        cluster="threads",
        report=False,
        progress=False,
        **settings,
    )


@pytest.fixture
def parsed(tmp_path, monkeypatch):
    """The files parsed since the last call."""
    log = tmp_path / "parsed.log"
    monkeypatch.setenv("PARSE_LOG", str(log))

    def take():
        names = log.read_text().split() if log.exists() else []
        log.unlink(missing_ok=True)
        return sorted(names)

    return take


def test_only_changed_files_and_annotations_are_extracted_again(tmp_path, parsed):
    manifest, vectors = write_samples(tmp_path)
    run(manifest)
    assert len(parsed()) == 20
    (tmp_path / "3.txt").write_text("1 2 3 4")
    manifest.write_text(manifest.read_text().replace("12.txt,s6,test,0", "12.txt,s6,test,0.5"))
    result = run(manifest)
    assert (parsed(), result.computed) == (["12.txt", "3.txt"], {"templates": 2, "pairs": 37})
    vectors = vectors + 0.5 * (np.arange(20) == 12)[:, None]
    vectors[3] = [1, 2, 3, 4]
    np.testing.assert_array_equal(
        plain(result.store, "Numbers/scores").best, cdist(vectors, vectors, "cityblock")
    )
    assert run(manifest, options={"power": 2}).computed == {"templates": 0, "pairs": 190}
    assert run(manifest, options={"power": 2, "scale": 2}).computed == {"templates": 20, "pairs": 190}


def test_methods_of_a_job_share_their_work(tmp_path, parsed):
    run(write_samples(tmp_path)[0], [Numbers, Excess])
    assert len(parsed()) == 20 + 1  # each method tries the first sample alone, to learn its shapes


def test_an_asymmetric_method_counts_both_directions(tmp_path):
    manifest, vectors = write_samples(tmp_path)
    best = np.maximum(vectors[:, None] - vectors, 0).sum(axis=2)
    for keep in ("none", "best"):
        result = run(manifest, Excess, keep=keep)
        assert result.computed["pairs"] == 380
        assert_summary(
            result.methods["Excess"], reference.evaluation(best, np.arange(20) // 2, symmetric=False)[0]
        )
    np.testing.assert_array_equal(plain(result.store, "Excess/scores").best, best)


def test_a_false_claim_of_symmetry_is_refused(tmp_path):
    class Claiming(Excess):
        symmetric = True

    with pytest.raises(pid.InputError, match="says that it is symmetric"):
        run(write_samples(tmp_path)[0], Claiming)


def test_a_class_without_a_source_file_is_keyed_on_its_members(tmp_path):
    manifest, computed = write_samples(tmp_path, 4)[0], []
    cell = """
class Typed(Numbers):
    GAIN: ClassVar[int] = {}
    @staticmethod
    def gather(values): return values.{}(axis=2)
    def compare(self, a, b): return self.GAIN * self.gather(abs(a["values"][:, None] - b["values"]))
"""
    for edit in [(1, "sum"), (1, "sum"), (1, "max"), (2, "max")]:
        exec(cell.format(*edit), names := {"__name__": "__main__", "Numbers": Numbers, "ClassVar": ClassVar})
        computed.append(run(manifest, names["Typed"]).computed["pairs"])
    assert computed == [6, 0, 6, 6]


def test_failed_samples_are_listed_and_rejected(tmp_path):
    manifest, vectors = write_samples(tmp_path, extra={0: "", 9: "one two"})
    result = run(manifest)
    failures = plain(result.store, "Numbers/templates").failure.values
    assert (failures[0], failures[9][:10], np.count_nonzero(failures != "")) == (
        "the file is empty",
        "ValueError",
        2,
    )
    vectors = np.where(np.isin(np.arange(20), [0, 9])[:, None], np.nan, vectors)
    expected = reference.evaluation(cdist(vectors, vectors, "cityblock"), np.arange(20) // 2)[0]
    assert_summary(result.methods["Numbers"], expected | {"failed_samples": 2, "unscored_genuine": 2})


def test_templates_of_changing_shape_are_refused(tmp_path):
    with pytest.raises(pid.InputError, match=r"same types and shapes.*5\.txt"):
        run(write_samples(tmp_path, extra={5: "1 2"})[0])


def test_a_fit_is_frozen_until_its_training_samples_change(tmp_path):
    manifest, vectors = write_samples(tmp_path, 16)
    with pytest.raises(pid.InputError, match="--train"):
        run(manifest, Whitened)
    result = run(manifest, Whitened, train="split=train")
    assert plain(result.store, "Whitened/scores").probe_split.values.tolist() == ["test"] * 10
    np.testing.assert_allclose(plain(result.store, "Whitened/fit").spread, vectors[:6].std(axis=0), rtol=1e-6)
    write_samples(tmp_path, 20)
    assert run(manifest, Whitened, train="split=train").computed == {"templates": 4, "pairs": 91 - 45}
    (tmp_path / "1.txt").write_text("9 9 9 9")
    assert run(manifest, Whitened, train="split=train").computed == {"templates": 20, "pairs": 91}


def test_training_samples_are_prepared_once_for_every_fit_and_template(tmp_path, monkeypatch):
    manifest, vectors = write_samples(tmp_path, 16)
    monkeypatch.setenv("PARSE_LOG", str(tmp_path / "parsed"))
    result = run(manifest, Centred, train="split=train", options={"scale": [1, 2]})
    parsed = (tmp_path / "parsed").read_text().split()
    assert [parsed.count(f"{index}.txt") for index in range(6)] == [1] * 6
    np.testing.assert_allclose(plain(result.store, "Centred@scale=2.0/fit")["mean"], vectors[:6].mean(axis=0))
    assert "fit" not in run(manifest, Centred).open()["Centred"].children


def test_pairs_that_a_method_was_fitted_on_are_counted(tmp_path):
    manifest, _ = write_samples(tmp_path, 16)
    usual = run(manifest, Whitened, train="split=train", references="split=train")
    assert "training_pairs" not in usual.methods["Whitened"]
    every = run(manifest, Whitened, train="split=train", probes="offset=0", references="offset=0")
    assert every.methods["Whitened"]["training_pairs"] == 15


def test_a_method_that_a_job_does_not_name_is_neither_lost_nor_left_stale(tmp_path):
    manifest, _ = write_samples(tmp_path, 16)
    run(manifest, Excess)
    write_samples(tmp_path, 20)
    assert set(run(manifest).open().children) == {"samples", "Excess", "Numbers"}
    manifest.write_text(manifest.read_text().replace("s1,", "s0,"))
    with pytest.raises(pid.InputError, match="--drop Excess"):
        run(manifest)
    run(manifest, drop="Excess")
    assert not (tmp_path / "run.zarr/Excess").exists()


def test_a_changed_file_is_noticed_for_a_stored_method_even_by_a_new_one(tmp_path):
    run(write_samples(tmp_path, 8)[0], Excess)
    with pytest.raises(pid.InputError, match="--drop Excess"):
        run(write_samples(tmp_path, 8, {3: "1 2 3 4"})[0])


def scaled_by(factor):
    class Scaled(Numbers):
        def extract(self, sample):
            return {"values": factor * super().extract(sample)["values"]}

    return Scaled


class Namesake(Numbers):
    name = "mine"


class OtherNamesake(Numbers):
    name = "mine"


def test_classes_that_share_their_name_and_source_share_no_results(tmp_path):
    manifest = write_samples(tmp_path, 4)[0]
    classes = scaled_by(2), scaled_by(2), scaled_by(3), Namesake, Namesake, OtherNamesake
    assert [run(manifest, cls).computed["templates"] for cls in classes] == [4, 0, 4, 4, 0, 4]


def test_a_factorys_class_has_one_key_in_every_process():
    code = (
        "import sys, test_reuse; from physid_dask.engine.templates import template_key;"
        "print(template_key(test_reuse.scaled_by([set('abcdefgh'), sys.stdout, object()])()))"
    )
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    keys = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": paths, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(keys) == 1


def test_what_a_factorys_class_stored_under_its_earlier_key_is_still_searched(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("physid_dask.methods.registry.origin_of", lambda _: [])
        store = run(write_samples(tmp_path, 4)[0], scaled_by(2)).store
    assert pid.identify(store, tmp_path / "0.txt", method=scaled_by(2))["outdated"]


def test_a_sweep_shares_templates_and_comes_back_as_dimensions(tmp_path, parsed):
    manifest, vectors = write_samples(tmp_path)
    result = run(manifest, options={"power": [1, 2], "scale": "1,3"})
    assert result.computed == {"templates": 40, "pairs": 4 * 190}
    tree = result.open()
    assert tree["Numbers/metrics"].eer.dims == ("power", "scale")
    assert (
        tree["Numbers/metrics"].eer.sel(power=2, scale=1)
        == result.methods["Numbers@power=2@scale=1.0"]["eer"]
    )
    np.testing.assert_array_equal(
        tree["Numbers/scores"].best.sel(power=2, scale=3), cdist(3 * vectors, 3 * vectors, "sqeuclidean")
    )
    parsed()
    assert run(manifest, options={"power": [2, 3], "scale": [1, 3]}).computed == {
        "templates": 0,
        "pairs": 2 * 190,
    }
    assert parsed() == []
    assert not list((tmp_path / "run.zarr").glob("*power=1*"))


def test_a_sweep_over_shifts_joins_the_rotations(tmp_path):
    scores = GALLERY.run(tmp_path, options={"shifts": [0, 2]}).open()["codes/scores"]
    np.testing.assert_array_equal(scores.best.sel(shifts=0), GALLERY.best(0))
    np.testing.assert_array_equal(scores.score.sel(shifts=2), GALLERY.scores(2))
    assert scores.score.sel(shifts=0, rotation=15).isnull().all()


def test_what_an_earlier_version_stored_is_searched_until_its_job_replaces_it(tmp_path, monkeypatch):
    manifest, notes = write_logs(tmp_path, 2, 2, size=256), []
    run = partial(pid.run, manifest, method="keypoints", out=tmp_path / "run.zarr", keep="best", report=False)
    search = partial(pid.identify, tmp_path / "run.zarr", tmp_path / "log001_1.jpg")
    with monkeypatch.context() as released:
        released.setattr(Keypoints, "version", Keypoints.earlier_versions[0])
        released.setattr(Keypoints, "earlier_versions", ())
        scores, before = run().open()["keypoints/scores"].score.values, search()
    assert search() == before | {"outdated": True}
    np.testing.assert_array_equal(pid.open(tmp_path / "run.zarr")["keypoints/scores"].score, scores)

    monkeypatch.setattr(Progress, "note", lambda _, line: notes.append(line))
    assert run(progress=False).computed["templates"] == 4
    assert search() == before
    run(options={"Keypoints": 500}, progress=False)
    assert [note.rpartition("a change in its ")[2] for note in notes] == ["version or source.", "keypoints."]
    monkeypatch.setattr(Keypoints, "version", 99)  # which does not name this one as earlier
    with pytest.raises(pid.InputError, match="has changed"):
        search()
