import cv2
import numpy as np
import pytest
from real_data import real_data
from scipy.linalg import fractional_matrix_power
from scipy.spatial.distance import cdist, pdist

import physid_dask as pid
from physid_dask.methods.texture import moments
from physid_dask.methods.texture.default import Default
from physid_dask.synthetic.packaging import render_package

MATERIALS = [(product, modality) for product in (0, 2, 4) for modality in ("CB", "BT")]


def photo(product, modality, package, size):
    return cv2.cvtColor(render_package(product, package, modality, size=size), cv2.COLOR_RGB2GRAY)


def block_of(patches):
    described = [Default().describe(np.ascontiguousarray(patch)) for patch in patches]
    return {name: np.stack([arrays[name] for arrays in described]) for name in described[0]}


@pytest.fixture(scope="module")
def gallery():
    block = block_of(photo(*material, 0, 192) for material in MATERIALS)
    return block, Default().learn(block)


@pytest.mark.parametrize(("zoom", "degrees"), [(1, 0), (1, 37), (0.5, 0), (0.6, 110), (1.5, 200)])
def test_another_package_is_found_at_any_zoom_and_angle(gallery, zoom, degrees):
    def seen(material):
        whole = cv2.resize(photo(*material, 1, 400), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        pose = cv2.getRotationMatrix2D((len(whole) / 2,) * 2, degrees, 1)
        pose[:, 2] += 70 - len(whole) / 2
        return cv2.warpAffine(whole, pose, (140, 140), flags=cv2.INTER_CUBIC) // 4 * 3 + 20

    probes = Default().encode(block_of(map(seen, MATERIALS)), gallery[1])
    assert cdist(probes, Default().encode(*gallery)).argmin(axis=1).tolist() == list(range(len(MATERIALS)))


def test_moments_are_the_root_of_the_mirrored_matrix():
    patch = photo(0, "CB", 0, 64)
    wanted = []
    for level in moments.pyramid(patch):
        values = moments.descriptors(level)[0].reshape(-1, 9, 8).astype(float)
        mirrored = values[:, [0, 1, 8, 7, 6, 5, 4, 3, 2]][..., [0, 7, 6, 5, 4, 3, 2, 1]]
        rows = np.pad(np.vstack([values, mirrored]).reshape(-1, 72), [(0, 0), (0, 1)], constant_values=1)
        wanted.append(fractional_matrix_power(rows.T @ rows / len(rows) + 1e-3 * np.eye(73), 0.25).ravel())
    np.testing.assert_allclose(pdist(moments.level_moments(patch)[0]), pdist(wanted), rtol=1e-3)


def test_the_axes_are_those_of_an_exact_svd(gallery):
    block, learnt = gallery
    changes = np.diff(block["moments"].astype(float), axis=1).reshape(42, -1)
    _, sizes, axes = np.linalg.svd(changes, full_matrices=False)
    usual = 3 * np.square(changes).sum() / changes.shape[1]
    wanted = axes.T * (1 - np.sqrt(usual / (usual + sizes**2))) @ axes
    np.testing.assert_allclose(learnt["axes"].T * learnt["shrinks"] @ learnt["axes"], wanted, atol=2e-3)


def test_vectors_approximate_the_sum_of_kernels_between_levels(gallery):
    block, learnt = gallery
    rows = block["moments"].reshape(48, -1).astype(float)
    rows = (rows - rows @ learnt["axes"].T * learnt["shrinks"] @ learnt["axes"]) / learnt["spread"]
    rows = np.column_stack([rows, 0.3 * block["contrast"].ravel()])
    octaves = np.exp(-cdist(rows, rows, "sqeuclidean")).reshape(24, 2, 24, 2).sum(axis=(1, 3))
    views = Default().augment(block, learnt).reshape(24, -1)
    np.testing.assert_allclose(
        views @ views.T, octaves / np.sqrt(np.outer(*[octaves.diagonal()] * 2)), atol=0.07
    )


@pytest.mark.extended
def test_accuracy_on_real_materials(tmp_path):
    manifest = real_data("textures") / "manifest.csv"

    def accuracy(**selection):
        settings = {"cluster": "threads", "report": False, "progress": False, "options": {"patches": 1}}
        return pid.crossval(
            manifest, protocol="split", out=tmp_path / "run.zarr", **settings, **selection
        ).accuracy

    assert accuracy() >= 0.995
    assert accuracy(train="scale=1,2,3", test="scale=7,8,9") >= 0.9
    assert accuracy(train="scale=7,8,9", test="scale=1,2,3") >= 0.85
