import os
import platform
import subprocess
import sys

import numpy as np
import pytest

from physid_dask.kernels.matching import COEFFICIENTS, NO_KEY, STRONG, SUBPIXELS, match
from physid_dask.kernels.matching import seeds as seeding
from physid_dask.kernels.matching.points import ARRAYS, filed
from physid_dask.kernels.matching.seeds import SEEDS, find_seeds

KEYPOINTS = 600


def view(surface, turn, noise, seed):
    """A template of random keypoints, turned anticlockwise, and the rounded coefficients behind its codes."""
    rng = np.random.default_rng(surface)
    places = rng.uniform(-100, 100, (KEYPOINTS, 2)) @ (1, 1j) * np.exp(-1j * np.radians(turn))
    angles = (rng.integers(0, 360, KEYPOINTS) - turn + 180) % 360 - 180
    keys = rng.choice([0, 1, 2, 700, NO_KEY - 1, NO_KEY], (KEYPOINTS, 2))
    values = rng.standard_normal((KEYPOINTS, COEFFICIENTS))
    values += noise * np.random.default_rng([surface, seed, 1]).standard_normal(values.shape)
    strong = np.abs(values).argsort().argsort() >= COEFFICIENTS - STRONG
    pose = SUBPIXELS * places.real, SUBPIXELS * places.imag, angles, 0 * angles, angles * 0 + 1
    template = {
        "pose": np.column_stack(pose).astype(np.int16),
        "code": np.packbits(np.hstack([values > 0, strong]), axis=1),
        "keys": keys.astype(np.uint16),
        "found": np.int32(KEYPOINTS - 10 * seed),
    }
    return template, np.sign(values) * (1 + 2 * strong)


VIEWS = [view(0, 0, 0, 0), view(0, 40, 1, 1), view(0, -115, 3, 2), view(1, 0, 0, 3), view(2, 0, 0, 4)]


def block(*indices):
    return {name: np.stack([VIEWS[index][0][name] for index in indices]) for name in ARRAYS}


def plain_seeds(first, second):
    """The evidence of the best seeds, by comparing every keypoint with every other."""
    (one, mine), (other, theirs) = VIEWS[first], VIEWS[second]
    keys = one["keys"][:, None, :, None]
    shared = ((keys == other["keys"][None, :, None]) & (keys < NO_KEY)).any(axis=(2, 3))
    differ = (
        ((mine > 0)[:, None] != (theirs > 0)).reshape(KEYPOINTS, KEYPOINTS, 2, 64).any(axis=2).sum(axis=2)
    )
    likeness = mine @ theirs.T / (mine[0] @ mine[0])
    kept = shared & (differ <= seeding.MOST_DIFFERENT_SIGNS) & (likeness >= seeding.LEAST_LIKENESS)
    a, b = np.nonzero(kept[: one["found"], : other["found"]])
    here, there = (
        pose[:, :2] @ (1, 1j) / SUBPIXELS * np.exp(-1j * np.radians(pose[:, 2], dtype=float))
        for pose in (one["pose"][a], other["pose"][b])
    )
    centred = (seeding.CENTRED - np.abs(here - there) ** 2 / (2 * seeding.CENTRE_ERROR**2)).clip(0)
    evidence = seeding.PER_LIKENESS * (likeness[a, b] - seeding.LEAST_LIKENESS) + centred
    return np.sort([*evidence, *np.zeros(SEEDS)])[::-1][:SEEDS]


def test_seeds_are_those_of_a_plain_search():
    probes, references = (0, 3), (1, 2, 4)
    seeds = find_seeds(filed(block(*probes)), filed(block(*references)), False).reshape(-1, SEEDS)
    expected = np.array([plain_seeds(probe, reference) for probe in probes for reference in references])
    assert 2 * SEEDS < np.count_nonzero(expected) < expected.size
    assert (seeds >> 32) / 256 == pytest.approx(expected, abs=0.005)


def test_growth_finds_the_turn_of_a_surface_and_nothing_between_others():
    evidence, turns = match(block(0), block(1, 2, 3, 4))
    assert evidence[0, :2].max(axis=1).min() > 100
    assert turns[0, [0, 1], evidence[0, :2].argmax(axis=1)] == pytest.approx([40, -115], abs=0.5)
    assert evidence[0, 2:].max() < 12


def test_a_pair_is_matched_alike_in_any_block_and_either_way_round():
    evidence, turns = match(block(0, 1, 2, 3, 4, 1), block(0, 1, 2, 3, 4, 1))
    for p, probe in enumerate((0, 1, 2, 3, 4, 1)):
        alone = match(block(probe), block(1, 4, 3, 2, 1, 0))
        assert np.array_equal(alone[0][0, ::-1], evidence[p])
        assert np.array_equal(alone[1][0, ::-1], turns[p])


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
@pytest.mark.extended
def test_seeds_without_wide_vectors():
    target = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": ""}
    command = [sys.executable, "-m", "pytest", "-q", f"{__file__}::test_seeds_are_those_of_a_plain_search"]
    subprocess.run(command, env=os.environ | target, check=True)
