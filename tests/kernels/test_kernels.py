"""Every kernel against its plain reference, on each device."""

import numpy as np
import pytest
import reference
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from physid_dask.kernels import differences
from physid_dask.kernels.correlation import circular_cosine
from physid_dask.kernels.devices import to_device, to_host
from physid_dask.kernels.hamming import best_hamming, hamming
from physid_dask.kernels.l1 import masked_l1_over_rotations
from physid_dask.kernels.ranking import Candidates, merge_candidates, rank_block
from physid_dask.kernels.turns import best_turn, opposites

seeds = st.integers(0, 2**32 - 1)


def moved(device, *values):
    return [to_device(value, device) if isinstance(value, np.ndarray) else value for value in values]


def assert_best(found, scores, rotations):
    lowest, first, last = reference.best_turn(scores, rotations)
    scored = ~np.isnan(lowest)
    np.testing.assert_array_equal(to_host(found.score), lowest)
    np.testing.assert_array_equal(to_host(found.first)[scored], first[scored])
    np.testing.assert_array_equal(to_host(found.last)[scored], last[scored])


@given(
    seeds,
    st.integers(1, 20),
    st.integers(1, 300),
    st.integers(1, 5),
    st.integers(1, 40),
    st.integers(0, 9),
    st.integers(0, 2),
)
@example(0, 300, 9, 1, 1, 4, 2)
@example(1, 3, 70, 20, 64, 16, 2)
@example(2, 3, 5, 128, 64, 21, 0)
@example(3, 270, 520, 2, 20, 2, 0)
@example(4, 2, 3, 257, 65, 1, 2)
def test_hamming(device, seed, probes, references, rows, width, shifts, masks):
    random = np.random.default_rng(seed)
    codes = [random.integers(0, 256, (count, rows, width), np.uint8) for count in (probes, references)]
    valid = [
        np.packbits(random.random((len(side), rows, 8 * width)) < random.random((len(side), 1, 1)), axis=-1)
        for side in codes[:masks]
    ]
    expected = reference.hamming(*codes, shifts, *valid)
    arguments = moved(device, *codes, shifts, *valid)
    np.testing.assert_array_equal(to_host(hamming(*arguments)), expected)
    assert_best(best_hamming(*arguments), expected, np.arange(-shifts, shifts + 1))


@given(seeds, st.integers(1, 4), st.integers(1, 2))
def test_hamming_where_two_rows_share_a_mask(device, seed, bands, sharing_sides):
    random = np.random.default_rng(seed)
    codes = random.integers(0, 256, (2, 9, 2 * bands, 5), np.uint8)
    masks = np.packbits(random.random((2, 9, 2 * bands, 40)) < random.random((2, 9, 1, 1)), axis=-1)
    masks[:sharing_sides, :, 1::2] = masks[:sharing_sides, :, ::2]
    found = hamming(*moved(device, *codes, 3, *masks))
    np.testing.assert_array_equal(to_host(found), reference.hamming(*codes, 3, *masks))


@pytest.mark.parametrize("byte", [0x00, 0xFF, 0x55, 0x0F])
def test_hamming_sums_do_not_overflow_on_opposite_codes(device, byte):
    code = np.full((1, 300, 128), byte, np.uint8)
    scores = hamming(*moved(device, code, np.concatenate([code, ~code])), 0)
    assert to_host(scores).tolist() == [[[0.0, 1.0]]]


def test_exactly_a_tenth_of_the_bits_is_enough(device):
    code = np.zeros((2, 1, 10), np.uint8)
    mask = np.packbits(np.arange(80) < np.array([8, 7])[:, None, None], axis=-1)
    scores = hamming(*moved(device, code, ~code[:1], 0, mask))
    np.testing.assert_array_equal(to_host(scores).ravel(), [1, np.nan])


@given(seeds, st.integers(1, 20), st.integers(1, 300), st.integers(1, 700))
@example(0, 5, 9, 70_001)
@example(1, 270, 600, 33)
def test_vector_distances(device, seed, probes, references, features):
    random = np.random.default_rng(seed)
    floats = [random.normal(size=(count, features)).astype(np.float32) for count in (probes, references)]
    for name, metric in (("l1", "cityblock"), ("l2", "euclidean"), ("cosine", "cosine")):
        found = to_host(getattr(differences, name)(*moved(device, *floats)))
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, cdist(*floats, metric), rtol=1e-5, atol=1e-6)
    levels = [random.integers(0, 256, side.shape, np.uint8) for side in floats]
    np.testing.assert_array_equal(
        to_host(differences.l1(*moved(device, *levels))), cdist(*levels, "cityblock")
    )


def test_near_neighbours_far_from_the_origin_keep_their_distance(device):
    vectors = (1000 + 0.01 * np.random.default_rng(0).normal(size=(6, 64))).astype(np.float32)
    found = to_host(differences.l2(*moved(device, vectors, vectors)))
    np.testing.assert_allclose(found, cdist(vectors, vectors), rtol=1e-5, atol=1e-7)


def test_cosine_against_zeros_is_no_score(device):
    vectors = np.array([[0, 0], [3, 4]], np.float32)
    found = to_host(differences.cosine(*moved(device, vectors, vectors)))
    np.testing.assert_allclose(found, [[np.nan, np.nan], [np.nan, 0]], atol=1e-7)


@given(seeds, st.integers(1, 4), st.integers(1, 30), st.integers(1, 9))
def test_masked_l1_over_rotations(device, seed, stored, cells, depth):
    random = np.random.default_rng(seed)
    arrays = []
    for count in (3, 5):
        valid = random.random((count, stored, cells)) < random.random((count, 1, 1))
        arrays += [random.integers(0, 256, (*valid.shape, depth), np.uint8) * valid[..., None], valid]
    found = masked_l1_over_rotations(*moved(device, *arrays))
    np.testing.assert_array_equal(to_host(found), reference.masked_l1_over_rotations(*arrays))


@given(seeds, st.integers(1, 6), st.sampled_from([2, 7, 16, 30]))
def test_circular_cosine(device, seed, rings, angles):
    random = np.random.default_rng(seed)
    maps = [random.normal(size=(count, rings, angles)).astype(np.float32) for count in (3, 5)]
    found = to_host(circular_cosine(*moved(device, *maps)))
    np.testing.assert_allclose(found, reference.circular_cosine(*maps), atol=2e-6)


@given(seeds, st.integers(0, 4))
def test_best_turn_with_ties_and_holes(device, seed, half):
    scores = np.random.default_rng(seed).choice(np.float32([0, 1, 2, np.nan]), (2 * half + 1, 9, 11))
    rotations = np.arange(-half, half + 1) * 1.5
    assert_best(best_turn(to_device(scores, device), rotations), scores, rotations)


def test_opposites_go_round_the_circle():
    assert opposites(np.array([0.0, 90, 180, 270])).tolist() == [0, 3, 2, 1]
    assert opposites(np.array([-180.0, 0, 180])).tolist() == [2, 1, 0]
    assert opposites(np.array([0.0, 5])).tolist() == [0, -1]


def no_candidates(rows, places):
    return [np.full((rows, places), np.inf, np.float32), *np.full((2, rows, places), -1, np.int32)]


@given(seeds, st.integers(1, 40), st.integers(2, 400), st.integers(0, 10), st.booleans())
@example(0, 300, 3000, 10, True)
@example(0, 300, 3000, 10, False)
def test_ranking_in_two_blocks(device, seed, rows, columns, places, transposed):
    random = np.random.default_rng(seed)
    scores = random.integers(0, 50, (rows, columns)).astype(np.float32)
    scores[random.random(scores.shape) < 0.1] = np.nan
    subject_of = random.integers(7, 7 + columns, rows + columns, np.int32)
    probes, references = (
        random.permutation(rows + columns)[:count].astype(np.int32) for count in scores.shape
    )
    mate = random.choice(np.float32([-1, 0, 3, 40, np.nan]), rows)
    labels = (mate, probes, subject_of[probes])
    rivals, top = reference.ranking(scores, *labels, references, subject_of[references], places)

    seen, counts = moved(device, np.zeros((rows, columns // 32 + 1), np.uint32), np.zeros(rows, np.int32))
    together, apart = Candidates(*moved(device, *no_candidates(rows, places))), []
    for part in np.array_split(np.arange(columns), 2):
        block = (
            to_device(scores[:, part].T.copy(), device).T
            if transposed
            else to_device(scores[:, part].copy(), device)
        )
        arguments = [
            block,
            *moved(device, *labels, references[part], subject_of[references[part]]),
            7,
            seen,
            counts,
        ]
        apart.append(Candidates(*moved(device, *no_candidates(rows, places))))
        rank_block(*arguments, together)
        rank_block(*arguments, apart[-1])
    merged, other = (Candidates(*map(to_host, part)) for part in apart)
    merge_candidates(merged, other)

    assert to_host(counts).tolist() == rivals
    for found in (together, merged):
        pairs = zip(to_host(found.score), to_host(found.reference), strict=True)
        assert [list(zip(*pair, strict=True)) for pair in pairs] == top
