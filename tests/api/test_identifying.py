"""Samples with annotations. The command's test covers ranks and the threshold."""

import numpy as np
import pytest
from galleries import CodeGallery, SmallBlocks
from own_methods import Numbers, write_samples

import physid_dask as pid


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Its store's samples all have the offset 0. `shifted.txt` is the first of them, less 100.5."""
    folder = tmp_path_factory.mktemp("gallery")
    manifest, vectors = write_samples(folder, 8)
    quick = {"cluster": "threads", "report": False, "intervals": False, "progress": False}
    pid.run(manifest, method=Numbers, out=folder / "run.zarr", **quick)
    (folder / "new").mkdir()
    (folder / "new/shifted.txt").write_text(" ".join(map(str, vectors[0] - 100.5)))
    return folder


def identify(folder, *samples, **settings):
    return pid.identify(folder / "run.zarr", *samples, method=Numbers, **settings)["results"]


def test_annotations_reach_the_method_and_their_lack_is_told(folder):
    given, bare = identify(folder, [folder / "new/shifted.txt"] * 2, annotations=[{"offset": "100.5"}, {}])
    assert (given["subject"], given["candidates"][0]["score"], given["unannotated"]) == ("s0", 0, [])
    assert (bare["subject"], bare["unannotated"]) == (None, ["offset"])


def test_a_manifest_needs_no_subjects(folder):
    (folder / "new.csv").write_text("ID;Path;Offset\nfirst;new\\shifted.txt;100,5\nsecond;3.txt;\n")
    first, second = identify(folder, data=folder / "new.csv")
    assert (first["sample"], first["subject"], first["candidates"][0]["score"]) == ("first", "s0", 0)
    assert (second["sample"], second["subject"], second["unannotated"]) == ("second", "s1", ["offset"])
    (folder / "new.csv").write_text("path\n3.txt\ngone.txt\n")
    with pytest.raises(pid.InputError, match=r"line 3.*gone\.txt is not a file"):
        identify(folder, data=folder / "new.csv")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"annotations": {"pith_x": 1}}, "reads no annotation 'pith_x'"),
        ({"mask": "mask.png"}, "reads no annotation 'mask'"),
        ({"annotations": [{}, {}]}, "one for each"),
        ({"data": "new.csv"}, "give none beside it"),
    ],
)
def test_annotations_that_would_go_unused_are_refused(folder, settings, message):
    with pytest.raises(pid.InputError, match=message):
        identify(folder, folder / "3.txt", **settings)


def test_codes_without_the_mask_that_the_store_has_are_told_so(tmp_path):
    gallery = CodeGallery.make()
    store = gallery.run(tmp_path, method="codes").store
    found = (pid.identify(store, gallery.codes[0], mask=mask) for mask in (None, gallery.masks[0]))
    assert [one["results"][0]["unannotated"] for one in found] == [["mask"], []]


@pytest.mark.parametrize("keep", ["best", "none"])
def test_the_threshold_is_that_of_all_pairs_whatever_the_job_excluded(tmp_path, keep):
    gallery = CodeGallery.make()
    best = np.where(gallery.subjects[:, None] == gallery.subjects, np.nan, gallery.best())
    store = gallery.run(tmp_path, exclude="session", keep=keep).store
    found = pid.identify(store, gallery.codes[0], method=SmallBlocks, fpir=0.5)
    assert found["threshold"] == np.sort(np.fmin.reduce(best, axis=1))[22]
