"""Reducing blocks of scores to counts and ranks. It runs on whichever device holds the scores."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from physid_dask.evaluation.blocks import Block, not_impostors
from physid_dask.evaluation.counts import Counter, Counts
from physid_dask.evaluation.pairs import EVERY, Labels, Subset
from physid_dask.kernels.devices import Array, Device, module_for, module_of, to_device, to_host
from physid_dask.kernels.ranking import Candidates, merge_candidates, rank_block


@dataclass(frozen=True)
class Yardsticks:
    """What the genuine pairs tell the pass over all the others."""

    labels: Labels
    thresholds: list[np.ndarray]
    """For each of the labels' subsets."""
    mate_scores: np.ndarray
    """(gallery, sample)"""
    top: int

    @functools.cached_property
    def subsets(self) -> list[Subset]:
        return self.labels.subsets()

    @functools.cached_property
    def galleries(self) -> list[int]:
        return self.labels.galleries()


class Standing(NamedTuple):
    """For some probes: their rival subjects in each gallery (gallery, probe), and their candidates."""

    rivals: Array
    candidates: Candidates

    @staticmethod
    def empty(probes: int, yardsticks: Yardsticks, device: Device = "cpu") -> "Standing":
        xp, shape = module_for(device), (probes, yardsticks.top)
        return Standing(
            xp.zeros((len(yardsticks.galleries), probes), np.int32),
            Candidates(
                xp.full(shape, np.inf, np.float32), xp.full(shape, -1, np.int32), xp.full(shape, -1, np.int32)
            ),
        )

    def absorb(self, other: "Standing") -> None:
        """Add the standing of the same probes against other subjects."""
        self.rivals[...] += other.rivals
        merge_candidates(self.candidates, other.candidates)


class Ranker:
    """Ranks probes against all the references of a range of subjects, given in blocks of any order."""

    def __init__(self, standing: Standing, subjects: range, yardsticks: Yardsticks) -> None:
        self._xp = module_of(standing.rivals)
        self._standing, self._first_subject, self._yardsticks = standing, subjects.start, yardsticks
        self._seen = self._xp.zeros((*standing.rivals.shape, len(subjects) // 32 + 1), np.uint32)

    def add(self, block: Block, start: int = 0) -> None:
        """Rank a block whose probes begin at `start` among the standing's."""
        labels, rows = self._yardsticks.labels, slice(start, start + len(block.probes))
        if (excluded := labels.excluded(block.probes, block.references, block.scores)) is not None:
            block = block._replace(
                scores=self._xp.ascontiguousarray(self._xp.where(excluded, np.float32(np.nan), block.scores))
            )
        for index, gallery in enumerate(self._yardsticks.galleries):
            scores, probes, references, _ = block.part(labels, Subset(EVERY, gallery))
            if not scores.size:
                continue
            candidates = [column[rows] for column in self._standing.candidates]
            if gallery != EVERY:
                candidates = [self._xp.empty((len(probes), 0), column.dtype) for column in candidates]
            mates = self._yardsticks.mate_scores[index, probes]
            arrays = (mates, probes, labels.subject[probes], references, labels.subject[references])
            rank_block(
                scores,
                *map(self._xp.asarray, arrays),
                self._first_subject,  # type: ignore[call-arg]
                self._seen[index, rows],
                self._standing.rivals[index, rows],
                Candidates(*candidates),
            )


class Tallied(NamedTuple):
    """A finished `Tally`, in memory: impostor counts by subset, and standings by stripe of probes."""

    counts: list[Counts]
    standings: dict[int, Standing]


class Tally:
    def __init__(self, yardsticks: Yardsticks, device: Device) -> None:
        self._yardsticks, self._device = yardsticks, device
        self._counters = [Counter(to_device(thresholds, device)) for thresholds in yardsticks.thresholds]
        self._standings: dict[int, Standing] = {}

    def ranker(self, stripe: int, probes: int, subjects: range) -> Ranker:
        """A ranker for one stripe of probes. No two for the same stripe may share a subject."""
        if stripe not in self._standings:
            self._standings[stripe] = Standing.empty(probes, self._yardsticks, self._device)
        return Ranker(self._standings[stripe], subjects, self._yardsticks)

    def count(self, block: Block) -> None:
        """Count a block's impostor pairs in every subset."""
        labels = self._yardsticks.labels
        for subset, counter in zip(self._yardsticks.subsets, self._counters, strict=True):
            part = block.part(labels, subset)
            counter.add(part.scores, not_impostors(part, labels, subset))
            if block.mirrored and subset.probe_group != subset.reference_group:
                part = block.transposed().part(labels, subset)
                counter.add(part.scores, not_impostors(part, labels, subset))

    def finish(self) -> Tallied:
        standings = {
            stripe: Standing(to_host(rivals), Candidates(*map(to_host, candidates)))
            for stripe, (rivals, candidates) in self._standings.items()
        }
        return Tallied([counter.counts() for counter in self._counters], standings)
