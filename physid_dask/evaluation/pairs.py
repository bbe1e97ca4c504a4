"""Which pairs count, and as what.

Samples are numbered in order of subject and id, so that nothing here depends on the order of rows.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from physid_dask.kernels.devices import Array, module_of

EVERY = -1
"""The group that holds all samples."""


class Subset(NamedTuple):
    """The pairs from one group of probes to one group of references."""

    probe_group: int
    reference_group: int


class GenuinePairs(NamedTuple):
    """Every score between a probe and another sample of its subject, in both directions where both exist."""

    probe: np.ndarray
    reference: np.ndarray
    score: np.ndarray

    def take(self, chosen: np.ndarray) -> "GenuinePairs":
        return GenuinePairs(*(column[chosen] for column in self))

    @staticmethod
    def join(parts: "list[GenuinePairs]") -> "GenuinePairs":
        none = GenuinePairs(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32))
        return GenuinePairs(*map(np.concatenate, zip(none, *parts, strict=True)))


@dataclass(frozen=True)
class Labels:
    """What the metrics know of each sample, by its number."""

    subject: np.ndarray
    is_probe: np.ndarray
    is_reference: np.ndarray
    group: np.ndarray
    """Its value in the `by` column, as a number; EVERY without one."""
    exclusion: np.ndarray
    """A pair whose samples have the same number here, other than -1, counts nowhere."""
    symmetric: bool

    def groups(self, role: np.ndarray) -> list[int]:
        """The groups with a sample in that role."""
        return [int(group) for group in np.unique(self.group[role]) if group != EVERY]

    def subsets(self) -> list[Subset]:
        """All pairs first, then each pair of groups."""
        pairs = product(self.groups(self.is_probe), self.groups(self.is_reference))
        return [Subset(EVERY, EVERY), *(Subset(*pair) for pair in pairs)]

    def galleries(self) -> list[int]:
        """The sets of references that probes are ranked in: all of them first, then each group."""
        return [EVERY, *self.groups(self.is_reference)]

    def same_subject_cells(self) -> int:
        """In the whole matrix of probes and references."""
        probes, references = (np.bincount(self.subject, role) for role in (self.is_probe, self.is_reference))
        return int(probes @ references)

    def within(self, samples: np.ndarray, group: int) -> np.ndarray:
        return np.ones(samples.shape, bool) if group == EVERY else self.group[samples] == group

    def in_both_roles(self, samples: np.ndarray) -> np.ndarray:
        return self.is_probe[samples] & self.is_reference[samples]

    def counts_once(self, subset: Subset) -> bool:
        """Whether a pair of samples that are both probe and reference would otherwise count twice."""
        return self.symmetric and subset.probe_group == subset.reference_group

    def counted(self, pairs: GenuinePairs, subset: Subset) -> GenuinePairs:
        """The genuine pairs of a subset, each once."""
        chosen = self.within(pairs.probe, subset.probe_group) & self.within(
            pairs.reference, subset.reference_group
        )
        if self.counts_once(subset):
            twice = self.in_both_roles(pairs.probe) & self.in_both_roles(pairs.reference)
            chosen &= ~(twice & (pairs.probe > pairs.reference))
        return pairs.take(chosen)

    def mates(self, pairs: GenuinePairs, gallery: int) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's best score against its own subject in a gallery, and whether it has a mate there."""
        chosen = self.within(pairs.reference, gallery)
        best = np.full(len(self.subject), np.nan, np.float32)
        np.fmin.at(best, pairs.probe[chosen], pairs.score[chosen])
        return best, np.bincount(pairs.probe[chosen], minlength=len(best)) > 0

    def share_a_subject(self, probes: np.ndarray, references: np.ndarray) -> bool:
        return bool(np.isin(self.subject[probes], self.subject[references]).any())

    def excluded(self, probes: np.ndarray, references: np.ndarray, like: Array) -> Array:
        """Which cells of a block count nowhere; None if there are none."""
        down, across = self.exclusion[probes], self.exclusion[references]
        if down.max(initial=-1) < 0 or not np.isin(down[down >= 0], across).any():
            return None
        xp = module_of(like)
        return xp.asarray(np.where(down < 0, -2, down))[:, None] == xp.asarray(across)

    def same_subject(self, probes: np.ndarray, references: np.ndarray, like: Array) -> Array:
        """Which cells of a block are no impostor pairs, on the device that holds `like`."""
        xp = module_of(like)
        return xp.asarray(self.subject[probes])[:, None] == xp.asarray(self.subject[references])
