"""Whole experiments on tiny photos, whose pixels spell out a feature vector and the photo's number."""

import csv
import json
import subprocess
import sys
import threading
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pytest
import xarray as xr
from sklearn.metrics import average_precision_score, confusion_matrix, f1_score
from typer.testing import CliRunner

import physid_dask as pid
from physid_dask.cli import app
from physid_dask.engine.launch import connect
from physid_dask.engine.profile import load_profile
from physid_dask.engine.progress import Progress
from physid_dask.learning import multiclass, openset, training
from physid_dask.learning.protocols import TEST, TRAIN, UNKNOWN
from physid_dask.learning.search import search
from physid_dask.methods.texture.base import TextureFeature

TEXTURES = Path(__file__).parents[4] / "shared/data/textures/manifest.csv"
LEARNT, STOP_AFTER = [], [np.inf]


class Spelled(TextureFeature):
    clahe: bool = False
    patch_size: int = 128

    @property
    def learns(self):
        return True

    def describe(self, patch):
        return {
            "vector": patch[0, :16].astype(np.float32),
            "photo": np.array(256 * int(patch[1, 0]) + int(patch[1, 1])),
        }

    def learn(self, patches):
        if len(LEARNT) >= STOP_AFTER[0]:
            raise pid.JobError("stopped")
        LEARNT.append(frozenset(patches["photo"].tolist()))
        return {"mean": patches["vector"].mean(axis=0)}

    def encode(self, patches, learnt):
        return patches["vector"] - learnt["mean"]


class Twin(Spelled):
    pass


def write(folder, products=5, packages=3, modalities="A", sensors="s", photos=2, own=1.0, kind=30.0):
    """Vectors spread by `kind` between products, by `own` between packages, and by 2 between patches."""
    folder.mkdir(exist_ok=True)
    rows = []
    for subject, package, modality, sensor, photo in product(
        range(products), range(packages), modalities, sensors, range(photos)
    ):
        keys = [(kind, [subject]), (own, [subject, package]), (2, [len(rows), 0, 0])]
        vectors = 128 + sum(
            size * np.random.default_rng([ord(modality), len(key), *key]).normal(size=(1 + (size == 2), 16))
            for size, key in keys
        )
        picture = np.zeros((16, 2, 128), np.uint8)
        picture[0, :, :16], picture[1, :, :2] = vectors.clip(0, 255), divmod(len(rows), 256)
        cv2.imwrite(str(folder / f"{len(rows)}.png"), picture.reshape(16, -1))
        rows.append(
            {"path": f"{len(rows)}.png", "subject": f"0{subject}", "instance": package, "shot": photo}
            | {"manufacturer": f"<m{subject // 2}>", "modality": modality, "sensor": sensor}
        )
    return rows


def listed(folder, rows):
    with open(folder / "manifest.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return folder / "manifest.csv"


@pytest.fixture
def crossval(tmp_path):
    def run(rows, **settings):
        LEARNT[:], STOP_AFTER[0] = [], settings.pop("stop_after", np.inf)
        usual = {"features": Spelled, "cluster": "threads", "report": False, "out": tmp_path / "out.zarr"}
        return pid.crossval(listed(tmp_path, rows), progress=False, **usual | settings)

    return run


def numbers(ids):
    return frozenset(int(name.removesuffix(".png")) for name in ids.values)


def test_package_counts_its_stored_probabilities_and_learns_once_from_training_photos(tmp_path, crossval):
    rows = write(tmp_path, modalities="ABC", sensors="st", photos=1)
    result = crossval(rows, protocol="package", classifiers="rbf,w-svm", target="00", report=True)
    found = result.open()
    splits, scores = found["splits"].to_dataset(), found["scores/Spelled"]
    trained = [numbers(splits.sample[role == TRAIN]) for role in splits.role.values]
    assert sorted(LEARNT, key=sorted) == sorted(trained, key=sorted)
    assert result.computed == {"templates": 90, "folds": 2 * 3 * 2 * 3}

    metrics = xr.open_zarr(result.store, group="crossval/package/metrics", consolidated=False).load()
    assert metrics.f_measure.dims == (
        "target",
        "modality",
        "feature",
        "classifier",
        "sensor",
        "test_sensor",
        "fold",
    )
    patches = found["samples"].to_dataset().isel(sample=scores.patch_sample.values)
    outcomes = scores["rbf"].to_dataset().load()
    for at in range(0, 18, 5):
        split, outcome = splits.isel(split=at), outcomes.isel(split=at)
        roles, accepted = (
            split.role.values[scores.patch_sample.values],
            (outcome.probability >= outcome.threshold).values,
        )
        assert np.array_equal(outcome.probability.notnull(), np.isin(roles, (TEST, UNKNOWN)))
        assert (roles[outcome.inner_probability.notnull().values] == TRAIN).all()
        cell = metrics.sel({name: split[name].item() for name in ("target", "modality", "sensor", "fold")})
        cell, tested = (
            cell.sel(feature="Spelled", classifier="rbf", test_sensor="t"),
            (roles > TRAIN) & (patches.sensor.values == "t"),
        )
        assert cell.f_measure == pytest.approx(
            f1_score(patches.subject.values[tested] == "00", accepted[tested])
        )
        assert cell.error_unknown == pytest.approx(accepted[tested & (roles == UNKNOWN)].mean())
    own = metrics.f_measure.sel(classifier="rbf").where(metrics.sensor == metrics.test_sensor)
    assert result.f_measure == pytest.approx(own.mean().item())
    assert (
        metrics.errors.sum()
        == (metrics.genuine_rejected + metrics.known_accepted + metrics.unknown_accepted).sum()
    )
    assert result.f_measure > 0.85
    assert result.fusion["vote"]["f_measure"] >= result.f_measure
    assert result.fusion["probability"]["cross_sensor"]["tpr"] == 1
    page = Path(result.report).read_text()
    assert "&lt;m0&gt;" in page
    assert "errors by manufacturer" in page


def test_closed_equals_scikit_learn_on_its_stored_scores(tmp_path, crossval):
    rows = write(tmp_path, 4, own=20, kind=14)
    result = crossval(rows[:-4], protocol="closed")  # the last product has one package, and only trains
    found, rates = result.open(), result.methods["Spelled"]
    scores = found["scores/Spelled/rbf"].score.max("split").dropna("sample").values
    truth = np.repeat(range(3), 6)
    assert found["splits"].sizes["split"] == 9
    assert 0.3 < result.accuracy == (scores.argmax(axis=1) == truth).mean() < 1
    assert rates["map"] == pytest.approx(average_precision_score(np.eye(3)[truth], scores[:, :3]))
    expected = confusion_matrix(truth, scores.argmax(axis=1), labels=range(4))
    assert np.array_equal(found["metrics"].confusion.squeeze(), expected)


@pytest.mark.parametrize("protocol", ["split", pytest.param("closed", marks=pytest.mark.extended), "package"])
def test_shuffled_labels_give_chance(tmp_path, crossval, protocol):
    """A package's photos are far more alike than a product's, so any leak would be learnt by heart."""
    rows = write(tmp_path, 4, 10, own=25, kind=25)
    for row in rows:
        row["instance"] = 10 * int(row["subject"]) + row["instance"]
    shuffled = np.random.default_rng(0).permutation(40)
    for row in rows:
        row["subject"], row["half"] = divmod(shuffled[row["instance"]], 10)
    rows = [row | {"manufacturer": ""} for row in rows]
    sides = {"train": "half=0,1,2,3,4"} if protocol == "split" else {}
    chance = 0.5 if protocol == "package" else 0.25
    assert crossval(rows, protocol=protocol, **sides).accuracy == pytest.approx(chance, abs=0.2 - chance / 4)
    if protocol == "package":  # which shows that there was something to leak
        assert crossval(rows, protocol="class").accuracy > 0.8


@pytest.mark.parametrize("protocol", ["closed", "package"])
def test_no_inner_fold_parts_a_package(tmp_path, crossval, monkeypatch, protocol):
    """Both leave some product a single package to train on, whose photos would validate each other."""
    rows, parted = write(tmp_path, 5, 3 if protocol == "package" else 2), []

    def vectors(feature, learnt, examples, chosen, plain=training._vectors):
        local.packages = examples.packages[chosen]
        return plain(feature, learnt, examples, chosen)

    def watched_search(pairs, labels, folds, *rest):
        parted.extend(np.intersect1d(*(local.packages[side] for side in fold)).size for fold in folds)
        return search(pairs, labels, folds, *rest)

    local = threading.local()
    monkeypatch.setattr(training, "_vectors", vectors)
    monkeypatch.setattr(openset if protocol == "package" else multiclass, "search", watched_search)
    crossval(rows, protocol=protocol, **{"target": "00"} if protocol == "package" else {})
    assert set(parted) == {0}


def test_a_dry_run_counts_the_work_and_writes_nothing(tmp_path, crossval):
    rows, store = write(tmp_path, 3), tmp_path / "out.zarr"
    settings = {"features": "histogram", "protocol": "class", "classifiers": "rbf,linear"}
    command = ["crossval", str(listed(tmp_path, rows)), "--out", str(store), "--dry-run"]
    command += ["--features", "histogram", "--protocol", "class", "--classifier", "rbf,linear"]
    cost = json.loads(CliRunner().invoke(app, [*command, "--json"], catch_exceptions=False).stdout)
    assert not store.exists()
    computed = crossval(rows, **settings).computed
    assert computed == {"templates": cost["methods"]["histogram"]["templates"], "folds": cost["folds"]}
    assert "Folds:  0 to compute" in CliRunner().invoke(app, command).stdout
    (job := tmp_path / "job.toml").write_text('protocol = "class"\nfeatures = "histogram"')
    assert pid.estimate(job, data=command[1], out=store, classifiers="rbf,linear")["folds"] == 0


def test_work_is_resumed_reused_kept_and_repaired(tmp_path, crossval):
    rows, settings = write(tmp_path, 3), {"protocol": "closed"}
    with pytest.raises(pid.JobError, match="stopped"):
        crossval(rows, stop_after=3, **settings)
    assert pid.status(tmp_path / "out.zarr")["state"] == "failed"
    first = crossval(rows, **settings)
    assert first.computed["templates"] == 0 < first.computed["folds"] <= 6
    assert crossval(rows[::-1], **settings).computed == {"templates": 0, "folds": 0}

    assert crossval(rows, features=Twin, **settings).computed == {"templates": 18, "folds": 9}
    Path(first.store, "crossval/closed/scores/Spelled/rbf/score/c/2/0/0").write_bytes(b"damaged")
    assert len(pid.check(first.store)["damaged"]) == 1
    again = crossval(rows, classifiers="linear", **settings)
    assert again.computed == {"templates": 0, "folds": 10}
    assert again.methods["Spelled"]["classifiers"]["rbf"] == first.methods["Spelled"]["classifiers"]["rbf"]
    assert again.open()["metrics"].feature.values.tolist() == ["Spelled", "Twin"]
    assert not pid.check(first.store)["damaged"]


def test_run_and_crossval_share_a_store(tmp_path, crossval):
    rows = write(tmp_path, 3)
    first = crossval(rows, train="instance=0,1")
    with pytest.raises(pid.InputError, match="holds cross-validations"):
        pid.identify(first.store, [tmp_path / "0.png"])
    np.save(tmp_path / "vectors.npy", np.eye(18))
    options = {"file": tmp_path / "vectors.npy"}
    usual = {"out": first.store, "cluster": "threads", "progress": False, "intervals": False, "report": False}
    pid.run(tmp_path / "manifest.csv", method="vectors", options=options, **usual)
    second = crossval(rows[:12], test="instance=0", name="fewer", report=True)
    assert second.computed["templates"] == 0
    tree = pid.open(first.store)
    assert tree["vectors/scores"].best.shape == (18, 18) == 2 * (tree["samples"].sizes["sample"],)
    assert list(pid.status(first.store)["experiments"]) == ["split", "fewer"]
    assert not pid.check(first.store)["damaged"]
    assert all(part in Path(second.report).read_text() for part in ("EER", "Cross-validation: fewer"))
    with pytest.raises(pid.InputError, match="on other samples"):
        crossval([row | {"id": f"new{row['path']}"} for row in rows], train="instance=0,1")


def test_a_failed_photo_is_an_error_and_a_copy_is_not_tested(tmp_path, crossval):
    rows = write(tmp_path, 3)
    (tmp_path / "4.png").write_bytes(b"no photo")
    (tmp_path / "5.png").write_bytes((tmp_path / "0.png").read_bytes())
    result = crossval(rows, train="instance=0,1", per_instance=3)
    assert (result.accuracy, result.duplicates) == (4 / 5, [["0.png", "5.png"]])
    assert result.methods["Spelled"]["failed_samples"] == 1
    assert result.open()["scores/Spelled"].sizes["patch"] == 8 * 3 + 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"protocol": "package", "instance": "shot"}, "needs 3 packages.*00 has 2"),
        ({"protocol": "package", "label": "shot"}, "needs 3 products, but has only 0, 1"),
        ({"protocol": "closed", "label": "colour"}, "no column 'colour'"),
        ({"protocol": "split"}, "needs --train or --test"),
        ({"train": "shot=0"}, "share the packages 00 / 0"),
        ({"train": "instance=0", "classifiers": "w-svm"}, "w-svm is for the protocols class and package"),
        ({"target": "7"}, "--target 7 is no subject"),
        ({"name": "Features"}, "keeps its templates"),
        ({"features": "colour"}, "unknown feature 'colour'"),
    ],
)
def test_refusals_leave_no_store(tmp_path, crossval, settings, message):
    with pytest.raises(pid.InputError, match=message):
        crossval(write(tmp_path, 3), **settings)
    assert not (tmp_path / "out.zarr").exists()


@pytest.mark.extended
def test_workers_give_what_threads_give(tmp_path, crossval):
    rows, settings = write(tmp_path), {"protocol": "class", "features": "histogram"}
    profile = load_profile("local").model_copy(update={"workers": 1})
    with connect(profile, "cpu") as client:
        remote = crossval(rows, client=client, cluster=None, out=tmp_path / "remote.zarr", **settings)
    assert remote.methods == crossval(rows, **settings).methods


@pytest.mark.extended
@pytest.mark.skipif(not TEXTURES.exists(), reason="../shared/data/textures is absent")
def test_the_command_on_real_textures(tmp_path):
    command = f"-m physid_dask crossval {TEXTURES} --features lbp --protocol split --cluster threads --json"
    ran = subprocess.run(
        [sys.executable, *command.split(), "--out", tmp_path / "out.zarr"], capture_output=True
    )
    found = json.loads(ran.stdout)
    assert found["accuracy"] == found["methods"]["lbp"]["accuracy"] > 0.95
    assert found["methods"]["lbp"]["tested"] == 410


def test_empty_files_are_failures_and_no_copies(tmp_path, crossval):
    rows = write(tmp_path, 3)
    for row in rows[4:6] + rows[10:11]:
        (tmp_path / row["path"]).write_bytes(b"")
    assert crossval(rows, train="instance=0,1").accuracy == pytest.approx(3 / 6)


class Gained(Spelled):
    annotations = ("gain",)


def test_folds_follow_a_features_annotations(tmp_path, crossval):
    rows = write(tmp_path, 3)
    results = [
        crossval([row | {"gain": gain} for row in rows], features=Gained, train="instance=0,1")
        for gain in (1, 1, 2)
    ]
    assert [result.computed["folds"] for result in results] == [1, 0, 1]


def test_the_fusion_names_the_stored_features_that_it_takes_in(tmp_path, crossval, monkeypatch):
    rows, notes = write(tmp_path, modalities="AB", photos=1), []
    monkeypatch.setattr(Progress, "note", lambda _, line: notes.append(line))
    for feature in (Spelled, Twin):
        crossval(rows, features=feature, protocol="package", classifiers="rbf", target="00")
    assert [note.rpartition(": ")[2] for note in notes if "fusion" in note] == ["Spelled with rbf."]
