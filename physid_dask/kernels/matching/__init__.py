"""Matching two blocks of keypoint templates, without comparing every keypoint with every other.

Keypoints of both blocks are sorted by their hash keys, and only those that share a key are compared.
Each pair of templates keeps its few best matches as seeds. A promising seed is then grown: it predicts
where its neighbours lie in the other template, each one found sharpens the prediction, and the search
ends once the misses outweigh the finds.

Sharing the sort is what makes a block fast, but a pair's seeds and their growth depend on that pair
alone. The two templates take their roles by a checksum, so swapping them only reverses the turn.
"""

from collections.abc import Mapping

import numpy as np

from physid_dask.kernels.matching.growth import TWIST, weigh
from physid_dask.kernels.matching.points import (
    ARRAYS,
    COEFFICIENTS,
    KEYED,
    LEVEL_STEP,
    NO_KEY,
    STRONG,
    SUBPIXELS,
    filed,
)
from physid_dask.kernels.matching.seeds import find_seeds

__all__ = ["COEFFICIENTS", "KEYED", "LEVEL_STEP", "NO_KEY", "STRONG", "SUBPIXELS", "TWIST", "match"]


def match(
    probes: Mapping[str, np.ndarray], references: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The evidence for each seed and its anticlockwise turn in degrees, as (probe, reference, seed).

    Both are 0 where a pair has fewer seeds.
    """
    mirrored = all(np.array_equal(probes[name], references[name]) for name in ARRAYS)
    left = filed(probes)
    right = left if mirrored else filed(references)
    evidence, turns = weigh(left, right, find_seeds(left, right, mirrored), mirrored)
    if mirrored:
        below = np.tril_indices(len(evidence), -1)
        evidence[below], turns[below] = evidence[below[::-1]], -turns[below[::-1]]
    return evidence, turns
