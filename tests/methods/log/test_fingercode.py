import itertools

import cv2
import numpy as np
import pytest
from scipy.optimize import linprog

from physid_dask.kernels.gabor import gabor_kernels
from physid_dask.kernels.l1 import masked_l2
from physid_dask.methods.log.cells import cells_of, quarter_turn, touching
from physid_dask.methods.log.filters import ASPECT, BANKS, ORIENTATIONS, QUANTUM
from physid_dask.methods.log.fingercode import LogFingerCode
from physid_dask.methods.log.grids import place
from physid_dask.methods.log.matchers import earth_carried
from physid_dask.synthetic.logs import render_view


@pytest.fixture(scope="module")
def face():
    view = render_view(0, size=400)
    return np.where(view.mask, view.rgb[..., 1] / np.float32(255), np.float32(0.5)), view.mask, view.pith


def random_block(seed, count, stored=1, cells=256):
    random = np.random.default_rng(seed)
    valid = random.random((count, stored, cells)) < random.uniform(0.5, 0.9, (count, 1, 1))
    valid[..., :20], valid[..., -20:] = True, False
    return {
        "features": random.integers(0, 256, (*valid.shape, 48), np.uint8) * valid[..., None],
        "valid": valid,
    }


def test_circular_features_are_filter2d_in_each_sector(face):
    grey, mask, pith = face
    placed, cells = place(mask, pith, 20, "circular"), cells_of("circular")
    assert placed.pith == pytest.approx((199.5, 199.5))
    sizes = np.bincount(cells[cells >= 0])
    assert (len(sizes), sizes.min() > 190, sizes.max() < 310) == (448, True, True)
    assert placed.valid.tolist() == [placed.mask[cells == cell].all() for cell in range(448)]
    found, kernels = placed.deviations(grey), gabor_kernels(BANKS["pre-alignment"], ORIENTATIONS, ASPECT)
    for index in 0, 13, 47:
        wrapped = np.pad(placed.picture(grey).astype(float), 16, "wrap")
        response = cv2.filter2D(wrapped, -1, kernels[index])[16:-16, 16:-16]
        wanted = [response[cells == cell].std() for cell in range(448)]
        np.testing.assert_allclose(found[:, index], wanted * placed.valid, atol=2e-3)


def test_the_circle_reaches_the_bark_beyond_the_centre_of_mass():
    mask = np.ones((201, 301), bool)
    assert place(mask, (50, 100), 0, "circular").pose @ (300.5, 100, 1) == pytest.approx(
        (399.5, 199.5), abs=0.01
    )
    assert place(mask, (50, 100), 90, "square").pose @ (300.5, 100, 1) == pytest.approx((255.5, -0.5))


@pytest.mark.parametrize("grid", ["square", "circular"])
def test_a_quarter_turn_only_reorders_the_features(face, grid):
    grey, mask, pith = face
    for block in 8, 16, 32:
        cells = cells_of(grid, block)
        assert np.array_equal(np.append(quarter_turn(grid, block), -1)[cells], np.rot90(cells))
    before, after = (place(mask, pith, turn, grid).deviations(grey, "none") for turn in (10, 100))
    reordered = np.roll(before[quarter_turn(grid, 16)].reshape(-1, 6, 8), 4, axis=2)
    np.testing.assert_allclose(reordered.reshape(after.shape), after, atol=0.1)


def test_square_cells_touch_their_eight_neighbours():
    y, x = np.divmod(np.arange(256), 16)
    near = (abs(y[:, None] - y) <= 1) & (abs(x[:, None] - x) <= 1)
    assert np.array_equal(touching("square", 32), np.nonzero(near))


def plain_score(matcher, distance, a, a_valid, b, b_valid):
    both, alone = a_valid & b_valid, a_valid ^ b_valid
    shape = alone.sum() / min(a_valid.sum(), b_valid.sum())
    if distance == "emd":
        a, b = (
            side.reshape(-1, 6, 8).cumsum(axis=1).reshape(-1, 48) / side.sum(axis=1, keepdims=True).clip(1)
            for side in (a, b)
        )
    a, b = (side * (48 if distance == "emd" else float(QUANTUM)) for side in (a, b))
    pattern = np.sqrt(((a - b)[both] ** 2).mean()) if distance == "l2" else abs(a - b)[both].mean()
    if distance == "2d":
        i, j = touching("square", 32)
        pattern = abs(a[i] - b[j])[a_valid[i] & b_valid[j]].mean()
    penalty = np.concatenate([a[a_valid], b[b_valid]]).mean()
    with_shape = (pattern * both.sum() + (abs(a - b)[alone] + penalty).sum() / 48) / (both | alone).sum()
    return {"ap": pattern, "ap-s": with_shape, "f": shape, "ap-f": pattern + 7 * shape}[matcher]


@pytest.mark.parametrize("distance", ["l1", "l2", "emd", "2d"])
@pytest.mark.parametrize("matcher", ["ap", "ap-s", "f", "ap-f"])
def test_matchers_and_distances_are_their_formulas(matcher, distance):
    method = LogFingerCode(block=32, max_rotation=2, matcher=matcher, distance=distance, shape_weight=7)
    probes, references = random_block(0, 2, 3), random_block(1, 3, 3)
    wanted = np.full((5, 2, 3), np.inf)
    for p, r, i, j in np.ndindex(2, 3, 3, 3):
        sides = (
            array[at] for block, at in ((probes, (p, i)), (references, (r, j))) for array in block.values()
        )
        wanted[i - j + 2, p, r] = min(wanted[i - j + 2, p, r], plain_score(matcher, distance, *sides))
    found = method.compare(probes, references)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, wanted, rtol=3e-3 if distance == "emd" else 1e-6)
    assert np.array_equal(method.compare(references, probes), found[::-1].transpose(0, 2, 1))
    alone = ({name: array[1:2] for name, array in block.items()} for block in (probes, references))
    assert np.array_equal(method.compare(*alone), found[:, 1:2, 1:2])


@pytest.mark.parametrize("distance", ["l1", "l2", "emd", "2d"])
def test_faces_that_barely_overlap_have_no_score(distance):
    block = random_block(0, 3)
    block["valid"][0, :, 100:] = block["valid"][1, :, :110] = block["valid"][2] = False
    block["features"] *= block["valid"][..., None]
    scores = LogFingerCode(block=32, max_rotation=0, matcher="ap-s", distance=distance).compare(block, block)
    assert np.array_equal(np.isnan(scores[0]), np.diag([1, 1, 0]) == 0)


def test_l2_is_exact_for_the_largest_features():
    zeros, valid = np.zeros((1, 1024, 48), np.uint8), np.ones((1, 1024), bool)
    one = zeros.copy()
    one[0, 5, 5] = 1
    assert masked_l2(zeros, valid, one, valid) == np.sqrt(np.float32(1 / zeros.size))


def test_emd_is_the_cheapest_transport_along_the_spokes():
    features = np.random.default_rng(0).integers(0, 256, (2, 48), np.uint8)
    wave, spoke = np.divmod(np.arange(48), 8)
    cost = np.where(spoke[:, None] == spoke, abs(wave[:, None] - wave), 12 - wave[:, None] - wave)
    totals = np.vstack([np.kron(np.eye(48), np.ones(48)), np.tile(np.eye(48), 48)])
    cheapest = linprog(cost.ravel(), A_eq=totals, b_eq=(features / features.sum(axis=1)[:, None]).ravel()).fun
    assert abs(np.subtract(*earth_carried(features).astype(int))).sum() / 255 == pytest.approx(
        cheapest, abs=0.03
    )


def test_few_stored_rotations_give_every_turn():
    for quarter in *range(1, 100), 900:
        steps = LogFingerCode(alignment="full-circle", rotation_step=90 / quarter).stored_steps()
        assert len(np.unique(np.subtract.outer(steps, steps) % quarter)) == quarter
        assert len(steps) <= 2 * np.sqrt(quarter / 2) + 1


@pytest.mark.parametrize(("step", "distance"), [(90, "l1"), (45, "2d"), (10, "emd"), (9, "l2")])
def test_the_full_circle_is_every_stored_pair_at_every_quarter(step, distance):
    method = LogFingerCode(block=32, alignment="full-circle", rotation_step=step, distance=distance)
    single = LogFingerCode(block=32, max_rotation=0, distance=distance)
    stored, rotations = method.stored_steps() * step, method.rotations({})
    block = random_block(2, 2, len(stored))
    wanted = np.full(len(rotations), np.inf, np.float32)
    for quarters, i, j in itertools.product(range(4), *[range(len(stored))] * 2):
        probe = {
            name: np.rot90(array[0, i].reshape(16, 16, -1), quarters).reshape(array[:1, :1].shape)
            for name, array in block.items()
        }
        probe["features"] = np.roll(probe["features"].reshape(-1, 8), 4 * quarters, axis=1).reshape(
            1, 1, -1, 48
        )
        score = single.compare(probe, {name: array[1:, j : j + 1] for name, array in block.items()}).item()
        at = (rotations - (90 * quarters + stored[i] - stored[j])) % 360 == 0
        wanted[at] = np.minimum(wanted[at], score)
    found = method.compare(block, block)
    assert (rotations[0], rotations[-1]) == (-180, 180)
    assert np.array_equal(found[:, 0, 1], wanted)
    assert np.array_equal(found, found[::-1].transpose(0, 2, 1))
