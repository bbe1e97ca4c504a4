import csv
import importlib.util
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import physid_dask as pid
from physid_dask.synthetic.fish import write_fish

pytestmark = [
    pytest.mark.extended,
    pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="the torch extra is not installed"),
]
SMALL = {"steps": 250, "side": 48, "channels": 8, "progress": False}


def rows_of(manifest):
    return list(csv.DictReader(Path(manifest).read_text().splitlines()))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("eyes")
    write_fish(folder, 16, photos=2, followed=0, masks=True)
    return folder, pid.segment(folder / "annotated.csv", out=folder / "net", cluster="threads", **SMALL)


def test_each_half_is_segmented_by_a_network_that_never_saw_it(trained):
    from physid_dask import files
    from physid_dask.learning.segnet import load

    folder, found = trained
    assert found["compared"] == 32
    assert found["f_measure"] > 0.8
    rows = rows_of(found["manifest"])
    subject_of = {files.content_digest(str(folder / "net" / row["path"])): row["subject"] for row in rows}
    first, second = (
        {subject_of[content] for content in load(Path(path).read_bytes()).facts["seen"]}
        for path in found["weights"]
    )
    assert (len(first), len(second), first & second) == (8, 8, set())
    for row in rows:
        made, given = (
            np.asarray(Image.open(folder / "net" / row[name])) > 0 for name in ("mask", "given_mask")
        )
        overlap = 2 * (made & given).sum() / (made.sum() + given.sum())
        assert float(row["mask_f_measure"]) == pytest.approx(overlap, abs=1e-4)


def test_a_method_takes_the_masks_and_a_second_run_keeps_the_weights(trained):
    folder, found = trained
    result = pid.run(found["manifest"], method="fish-iris", out=folder / "run.zarr", cluster="threads")
    assert result.methods["fish-iris"]["rank1"] > 0.7
    written = [Path(path).stat().st_mtime_ns for path in found["weights"]]
    assert pid.segment(folder / "annotated.csv", out=folder / "net", cluster="threads", **SMALL) == found
    assert [Path(path).stat().st_mtime_ns for path in found["weights"]] == written


def test_stored_weights_segment_on_workers_and_are_not_judged_on_their_own_photos(trained, tmp_path):
    from distributed import Client

    folder, found = trained
    (tmp_path / "broken.jpg").write_bytes(b"no photo")
    rows = rows_of(folder / "annotated.csv")
    lines = [f"{folder / row['path']},{row['subject']},{folder / row['mask']}" for row in rows]
    (tmp_path / "new.csv").write_text("\n".join(["path,subject,mask", *lines, "broken.jpg,x,"]))
    with Client(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as client:
        again = pid.segment(
            tmp_path / "new.csv", out=tmp_path / "out", weights=found["weights"][0], client=client
        )
    assert (again["compared"], list(again["failures"])) == (16, ["broken.jpg"])
    both = zip(rows_of(again["manifest"]), rows_of(found["manifest"]), strict=False)
    assert all(new["mask_f_measure"] in ("", old["mask_f_measure"]) for new, old in both)


def test_bad_input_is_named_and_nothing_is_overwritten(trained, tmp_path):
    folder, _ = trained
    for data, settings, message in [
        ("manifest.csv", {}, "masks of at least 2 subjects"),
        ("annotated.csv", {"side": 50}, "multiple of 16"),
        ("annotated.csv", {"weights": folder / "manifest.csv"}, "does not hold weights"),
        ("annotated.csv", {"out": folder}, "holds something else"),
    ]:
        with pytest.raises(pid.InputError, match=message):
            pid.segment(folder / data, **{"out": tmp_path / "out"} | settings)
    assert not list(tmp_path.iterdir())
