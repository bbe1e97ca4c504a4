"""FingerCode's distances and matchers, between blocks of (sample, cell, filter) features."""

from dataclasses import dataclass

import numpy as np

from physid_dask.kernels import l1
from physid_dask.kernels.devices import Array, module_of
from physid_dask.methods.log.cells import quarter_turn, touching
from physid_dask.methods.log.filters import ORIENTATIONS, QUANTUM

CELLS_AT_ONCE = 2048
"""Converted together, so that they stay in cache."""


@dataclass(frozen=True)
class Matcher:
    """A `kernels.l1.Distance`, on features that have been through `prepared`."""

    matcher: str
    distance: str
    shape_weight: float
    grid: str
    block: int

    def prepared(self, features: Array) -> Array:
        return earth_carried(features) if self.distance == "emd" and self.matcher != "f" else features

    def quarter_turned(self, features: Array, valid: Array) -> tuple[Array, Array]:
        """The template of the face turned anticlockwise by 90 degrees, which only reorders it."""
        xp = module_of(features)
        source = xp.asarray(quarter_turn(self.grid, self.block))
        # A wavelength's eight orientations are one word, and the turn swaps its halves.
        words = features.take(source, axis=-2).view(xp.uint64)
        return (words << 32 | words >> 32).view(xp.uint8), valid[..., source]

    def __call__(self, probes: Array, probe_valid: Array, references: Array, reference_valid: Array) -> Array:
        sides = probes, probe_valid, references, reference_valid
        if self.matcher == "f":
            return mask_mismatch(probe_valid, reference_valid)
        if self.distance == "2d":
            pattern = l1.masked_l1_between(touching(self.grid, self.block), *sides)
        else:
            pattern = l1.masked_l2(*sides) if self.distance == "l2" else l1.masked_l1(*sides)
        if self.matcher == "ap-s":
            pattern = with_penalty(pattern, *sides)
        pattern *= probes.shape[2] / 255 if self.distance == "emd" else QUANTUM
        if self.matcher == "ap-f":
            pattern += self.shape_weight * mask_mismatch(probe_valid, reference_valid)
        return pattern


def mask_mismatch(probe_valid: Array, reference_valid: Array) -> Array:
    """F: the cells that only one face has, over those of the smaller face."""
    xp = module_of(probe_valid)
    ours, theirs = probe_valid.sum(axis=1)[:, None], reference_valid.sum(axis=1)
    alone = ours + theirs - 2 * l1.shared_cells(probe_valid, reference_valid)
    smaller = xp.minimum(ours, theirs)
    return (alone / xp.where(smaller > 0, smaller, xp.nan)).astype(xp.float32)


def with_penalty(
    pattern: Array, probes: Array, probe_valid: Array, references: Array, reference_valid: Array
) -> Array:
    """MS_AP&S from MS_AP: a feature that only one face has costs its value plus both faces' mean."""
    xp = module_of(probes)
    depth = probes.shape[2]
    both = xp.maximum(probe_valid.sum(axis=1)[:, None] + reference_valid.sum(axis=1), 1)
    ours, theirs = (side.reshape(len(side), -1).sum(axis=1, dtype=xp.uint32) for side in (probes, references))
    penalty = (ours[:, None] + theirs) / (both * depth)
    shared = l1.shared_cells(probe_valid, reference_valid)
    unmatched = l1.unmatched_sums(probes, probe_valid, references, reference_valid) / depth
    return ((pattern * shared + unmatched + penalty * (both - 2 * shared)) / (both - shared)).astype(
        xp.float32
    )


def earth_carried(features: Array) -> Array:
    """In 255ths of each cell's total, what lies at each filter or at a shorter wave of its orientation.

    In the frequency plane the filters lie on spokes that meet beyond the longest wave. Along such a tree,
    the earth mover's distance is the L1 distance between these shares.
    """
    xp = module_of(features)
    depth = features.shape[-1]
    spokes = np.kron(np.tri(depth // ORIENTATIONS).T, np.eye(ORIENTATIONS))
    carry, ones = xp.asarray(255 * spokes, xp.float32), xp.ones((depth, 1), xp.float32)
    cells = features.reshape(-1, depth)
    shares = xp.empty_like(cells)
    step = CELLS_AT_ONCE if xp is np else 512 * CELLS_AT_ONCE
    for start in range(0, len(cells), step):
        part = cells[start : start + step].astype(xp.float32)
        carried = part @ carry
        carried /= xp.maximum(part @ ones, 1)
        shares[start : start + step] = xp.rint(carried, out=carried)
    return shares.reshape(features.shape)
