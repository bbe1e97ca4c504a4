"""The frozen store of format 1 must open, whole, in every release. Never regenerate it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import reference
from galleries import plain

import physid_dask as pid
from physid_dask.methods.registry import earlier_score_keys, find_class

FROZEN = Path(__file__).parents[2] / "storage/format-1.zarr"
IDS = ["a1", "a2", "b1", "b2", "007", "ü"]
CODES = np.array(
    [[0xF0, 0x0F], [0xE0, 0x1F], [0xAA, 0x33], [0xAB, 0x33], [0x00, 0xFF], [0x12, 0x34]], np.uint8
)[:, None]
MASKS = np.array([[0xFF, 0xFF]] * 4 + [[0xFF, 0x0F], [0x00, 0x01]], np.uint8)[:, None]


@pytest.mark.parametrize("opener", [plain, lambda store, group: pid.open(store)[group].to_dataset()])
def test_its_values(opener):
    samples, templates, scores, metrics = (
        opener(FROZEN, group) for group in ("samples", "codes/templates", "codes/scores", "codes/metrics")
    )
    assert samples.id.values.tolist() == scores.probe.values.tolist() == IDS
    assert samples.subject.values.tolist() == ["a", "a", "b", "b", "007", "ü"]
    assert scores.reference_session.values.tolist() == [1, 2, 1, 2, 1, 1]
    np.testing.assert_array_equal(templates.code, CODES)
    np.testing.assert_array_equal(scores.score, reference.hamming(CODES, CODES, 1, MASKS, MASKS))
    assert scores.best.sel(probe="b1", reference="b2") == 1 / 16
    assert scores.best_rotation.sel(probe="a1", reference="a2") == -22.5
    assert (metrics.eer, metrics.rank1) == (0, 1)
    np.testing.assert_array_equal(metrics.probe_rank, [1, 1, 1, 1, np.nan, np.nan])


def test_it_is_whole_and_can_be_reported_on(tmp_path):
    assert pid.check(FROZEN)["damaged"] == []
    assert pid.status(FROZEN)["methods"]["codes"]["unscored_impostor"] == 5
    assert pid.open(FROZEN)["codes/analyses/map"].data_vars
    assert "codes" in Path(pid.write_report(FROZEN, tmp_path / "report.html")).read_text()


def test_it_grows_without_recomputing(tmp_path):
    store = shutil.copytree(FROZEN, tmp_path / "run.zarr")
    rows = zip([*IDS, "new"], ["a", "a", "b", "b", "007", "ü", "a"], strict=True)
    (tmp_path / "manifest.csv").write_text(
        "id,subject\n" + "".join(f"{row[0]},{row[1]}\n" for row in rows), "utf-8"
    )
    options = {"file": tmp_path / "codes.npy", "mask": tmp_path / "masks.npy", "shifts": 1}
    np.save(options["file"], np.concatenate([CODES, ~CODES[:1]]))
    np.save(options["mask"], np.concatenate([MASKS, MASKS[:1]]))
    assert pid.run(tmp_path / "manifest.csv", method="codes", options=options, out=store).computed == {
        "templates": 1,
        "pairs": 6,
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "needs a newer physid-dask"), ({"metadata": {"../x": ""}}, "outside itself")],
)
def test_a_record_that_cannot_be_trusted_is_refused(tmp_path, change, message):
    root = json.loads((FROZEN / "zarr.json").read_text())
    root["attributes"]["physid"] |= change
    (tmp_path / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(pid.InputError, match=message):
        pid.open(tmp_path)


@pytest.mark.parametrize(
    ("name", "options", "key"),
    [
        ("log", {"keypoints": 3000}, "32fafa83ffe1dd031104e4e841176f0d"),
        (
            "log-fingercode",
            {"alignment": "cm", "max_rotation": 8.0, "rotation_step": 2.0},
            "e735567265c0eeaeed5ac34971cc46fd",
        ),
        (
            "log-gabor",
            {"alignment": "cm", "shifts": 21, "rows": 64, "row_height": 8},
            "a5bb3c69ca28368e932248e2b855fffb",
        ),
    ],
)
def test_log_templates_of_the_first_release_can_still_be_scored(name, options, key):
    """The options and keys are from a store that version 0.1.0 wrote."""
    assert key in earlier_score_keys(find_class(name)(**options), options)
