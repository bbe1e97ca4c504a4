"""The GPU kernels against the CPU's, at shapes that cross their tiles, batches and number widths."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from physid_dask.kernels import differences
from physid_dask.kernels.devices import to_device, to_host
from physid_dask.kernels.hamming import best_hamming, hamming
from physid_dask.kernels.ranking import Candidates, rank_block

pytestmark = [pytest.mark.parametrize("device", ["gpu"], indirect=True), pytest.mark.usefixtures("device")]


def moved(*values):
    return [to_device(value, "gpu") if isinstance(value, np.ndarray) else value for value in values]


def assert_same(found, expected):
    for left, right in zip(found, expected, strict=True):
        np.testing.assert_array_equal(to_host(left), right, strict=True)


def random_bytes(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def hamming_arguments(probes, references, rows, width, shifts, masked):
    random = np.random.default_rng(0)
    codes = [random_bytes(count, rows, width) for count in (probes, references)]
    masks = [
        np.packbits(random.random((len(side), rows, 8 * width)) < random.random((len(side), 1, 1)), axis=-1)
        for side in (codes if masked else [])
    ]
    return [*codes, shifts, *masks]


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    "shape",
    [
        (131, 259, 20, 64, 16),
        (1501, 2309, 3, 13, 3),
        (2999, 2051, 1, 2, 0),
        (37, 70, 1, 1, 40),
        (9, 11, 129, 67, 2),
    ],
    ids=["iris", "bands", "unshifted", "ties", "wide"],
)
def test_hamming(shape, masked):
    arguments = hamming_arguments(*shape, masked)
    assert_same([hamming(*moved(*arguments))], [hamming(*arguments)])
    assert_same(best_hamming(*moved(*arguments)), best_hamming(*arguments))


@pytest.mark.parametrize("width", [8191, 8192])
def test_hamming_counts_at_the_edge_of_sixteen_bits(width):
    full = np.full((1, 1, width), 255, np.uint8)
    codes = np.concatenate([full, ~full])
    for arguments in ([full, codes, 1], [full, codes, 1, full]):
        assert_same(best_hamming(*moved(*arguments)), best_hamming(*arguments))


@pytest.mark.parametrize("masked", [False, True])
def test_hamming_in_batches_of_probes(monkeypatch, masked):
    monkeypatch.setattr("physid_dask.kernels.gpu.hamming.SCRATCH_BYTES", 1)
    arguments = hamming_arguments(301, 65, 2, 9, 5, masked)
    assert_same([hamming(*moved(*arguments))], [hamming(*arguments)])
    assert_same(best_hamming(*moved(*arguments)), best_hamming(*arguments))


@pytest.mark.parametrize("shape", [(289, 287, 49_153), (3001, 3203, 48), (1, 1, 1)], ids=str)
def test_l1_of_bytes(shape):
    vectors = [random_bytes(count, shape[2]) for count in shape[:2]]
    assert_same([differences.l1(*moved(*vectors))], [differences.l1(*vectors)])


def test_l1_past_thirty_two_bits():
    zeros = np.zeros((1, 17_000_000), np.uint8)
    assert differences.l1(*moved(zeros, ~zeros)).item() == 255 * zeros.size


def test_l1_of_vectors_at_an_odd_address():
    flat = random_bytes(1 + 5 * 32)
    on_host, on_gpu = (array[1:].reshape(5, 32) for array in (flat, *moved(flat)))
    assert_same([differences.l1(on_gpu, on_gpu)], [differences.l1(on_host, on_host)])


def test_l2_at_every_scale_of_nearness():
    random = np.random.default_rng(0)
    scales = np.logspace(-7, 0, 99)[:, None]
    vectors = (random.normal(size=513) + scales * random.normal(size=(99, 513))).astype(np.float32)
    found = to_host(differences.l2(*moved(vectors, vectors)))
    np.testing.assert_allclose(found, cdist(vectors, vectors), rtol=1e-6)


@pytest.mark.parametrize("distance", [differences.l1, differences.l2])
def test_vectors_that_are_not_finite(distance):
    vectors = np.float32([[1, 2], [np.nan, 0], [np.inf, 0], [-np.inf, 1], [0, 0]])
    assert_same([distance(*moved(vectors, vectors))], [distance(vectors, vectors)])


@pytest.mark.parametrize("counts", [(0, 3), (3, 0)], ids=str)
def test_empty_blocks(counts):
    codes = moved(*(random_bytes(count, 2, 4) for count in counts))
    assert best_hamming(*codes, 1).score.shape == counts
    for distance in (differences.l1, differences.l2):
        assert distance(*(side[:, 0] for side in codes)).shape == counts


@pytest.mark.parametrize("places", [0, 10, 32, 75])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("by_subject", [False, True])
def test_ranking(places, order, by_subject):
    random = np.random.default_rng(places)
    rows, columns = 203, 2111
    subjects = random.integers(5, 1005, 2 * columns, np.int32)
    if by_subject:
        subjects.sort()
    probes = random.permutation(2 * columns)[:rows].astype(np.int32)
    labels = random.choice(np.float32([-1, 2, 150, np.nan]), rows), probes, subjects[probes]
    values = np.float32([*range(300), np.nan, np.inf])
    on_host = [
        np.zeros((rows, 32), np.uint32),
        np.zeros(rows, np.int32),
        np.full((rows, places), np.inf, np.float32),
        *np.full((2, rows, places), -1, np.int32),
    ]
    on_gpu = moved(*on_host)
    on_gpu[0] = moved(np.zeros((rows, 40), np.uint32))[0][:, :32]  # a view must be updated in place too
    for references in np.arange(2 * columns, dtype=np.int32).reshape(2, -1)[::-1]:
        scores = np.asarray(random.choice(values, (rows, columns)), order=order)
        arguments = scores, *labels, references, subjects[references], 5
        rank_block(*arguments, *on_host[:2], Candidates(*on_host[2:]))
        rank_block(*moved(*arguments), *on_gpu[:2], Candidates(*on_gpu[2:]))
    assert_same(on_gpu, on_host)


def test_threads_with_streams_of_their_own():
    import cupy

    def score(arguments):
        with cupy.cuda.Stream(non_blocking=True):
            return [to_host(array) for array in best_hamming(*moved(*arguments))]

    blocks = [hamming_arguments(200 + index, 300, 4, 32, 8, index % 2) for index in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for found, arguments in zip(pool.map(score, blocks), blocks, strict=True):
            assert_same(found, best_hamming(*arguments))
