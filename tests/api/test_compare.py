import dask.array as da
import numpy as np
import pytest
import reference
import xarray as xr
import zarr
from galleries import CodeGallery
from scipy.spatial.distance import cdist

import physid_dask as pid

GALLERY = CodeGallery.make()


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("physid_dask.api.comparing.BLOCK_BYTES", {"cpu": 6000, "gpu": 6000})


@pytest.mark.parametrize(
    "wrap", [np.asarray, lambda array: da.from_array(array, (7, 1, 2)), zarr.array, xr.DataArray]
)
def test_hamming_is_lazy_and_exact(device, wrap):
    probes, references = GALLERY[:20], GALLERY[10:]
    masks = {"probe_mask": wrap(probes.masks), "reference_mask": wrap(references.masks)}
    scores = pid.compare(
        wrap(probes.codes), wrap(references.codes), metric="hamming", shifts=2, device=device, **masks
    )
    assert scores.dims == ("rotation", "probe", "reference")
    assert scores.data.npartitions > 1
    assert scores.rotation.values.tolist() == [-30, -15, 0, 15, 30]
    np.testing.assert_array_equal(scores, GALLERY.scores()[:, :20, 10:])


def test_codes_of_one_row_against_each_other():
    scores = pid.compare(GALLERY.codes[:, 0], metric="hamming", shifts=30)
    np.testing.assert_array_equal(scores, reference.hamming(GALLERY.codes[:, :1], GALLERY.codes[:, :1], 30))


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float64])
@pytest.mark.parametrize(
    ("metric", "scipy_name"), [("l1", "cityblock"), ("l2", "euclidean"), ("cosine", "cosine")]
)
def test_vectors(device, dtype, metric, scipy_name):
    probes, references = np.split(np.random.default_rng(0).integers(0, 256, (90, 11)).astype(dtype), [50])
    scores = pid.compare(probes, references, metric=metric, device=device)
    assert (scores.dims, scores.dtype) == (("probe", "reference"), np.float32)
    np.testing.assert_allclose(scores, cdist(probes, references, scipy_name), rtol=1e-5)


def test_no_probes_give_no_scores():
    assert pid.compare(np.zeros((0, 3)), np.ones((4, 3)), metric="l2").values.shape == (0, 4)


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ((np.zeros((2, 3)), np.zeros((2, 4))), {"metric": "l1"}, "do not fit"),
        ((np.zeros((2, 3), bool),), {"metric": "hamming"}, "packbits"),
        ((GALLERY.codes,), {"metric": "hamming", "shifts": -1}, "shifts"),
        ((GALLERY.codes,), {"metric": "hamming", "probe_mask": GALLERY.masks[:3]}, "mask has shape"),
        ((np.zeros((2, 3)),), {"metric": "l1", "shifts": 2}, "go with metric hamming"),
        ((np.zeros((2, 3)),), {"metric": "l3"}, "'l3'"),
    ],
)
def test_bad_input_is_refused_at_once(arrays, options, message):
    with pytest.raises(pid.InputError, match=message):
        pid.compare(*arrays, **options)


BITS = np.random.default_rng(0).integers(0, 2, (4, 64), np.uint8)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (BITS, {"metric": "hamming"}, "every byte of the codes is 0 or 1"),
        (BITS * 7, {"metric": "hamming", "probe_mask": np.ones_like(BITS)}, "of the mask is 0 or 1"),
        (BITS + 1e8, {"metric": "l1"}, "float32 cannot resolve"),
        (BITS * 1e-25, {"metric": "l2"}, "float32 cannot resolve"),
        (np.ma.masked_equal(BITS, 0), {"metric": "l1"}, "masked arrays"),
        (da.ones((4, 2))[da.arange(4) > 1], {"metric": "l1"}, "compute_chunk_sizes"),
    ],
)
def test_arrays_that_would_give_wrong_scores_are_refused(values, options, message):
    with pytest.raises(pid.InputError, match=message):
        pid.compare(values, **options)


def test_a_reference_mask_counts_without_references():
    found = pid.compare(GALLERY.codes, metric="hamming", reference_mask=GALLERY.masks)
    expected = reference.hamming(
        GALLERY.codes, GALLERY.codes, 0, np.full_like(GALLERY.masks, 255), GALLERY.masks
    )
    np.testing.assert_array_equal(found, expected)
