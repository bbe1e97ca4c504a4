"""The metrics stage: the genuine pairs first, then every other pair counted against them."""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from physid_dask.digest import digest
from physid_dask.engine.cover import Cover
from physid_dask.engine.regions import collect_genuine, tally_regions
from physid_dask.engine.runner import Runner
from physid_dask.errors import DamagedError
from physid_dask.evaluation.counts import Counts, Moments, count, thresholds_from
from physid_dask.evaluation.histogram import Histogram
from physid_dask.evaluation.identification import ranks
from physid_dask.evaluation.pairs import GenuinePairs, Labels, Subset
from physid_dask.evaluation.tally import Standing, Tallied, Yardsticks
from physid_dask.evaluation.verification import Verification
from physid_dask.kernels.ranking import Candidates
from physid_dask.store.workspace import Workspace, load_arrays, save_arrays

CHECKPOINT_SECONDS = 5.0
WORST_PAIRS = 20


@dataclass(frozen=True)
class Reduced:
    """Arrays along samples are indexed by number."""

    labels: Labels
    verifications: dict[Subset, Verification]
    ranks: dict[int, np.ndarray]
    """In each gallery."""
    candidates: Candidates
    worst_genuine: GenuinePairs


class RunningTotal:
    """The sum of the finished regions. It is the record that lets a long pass resume."""

    def __init__(self, cover: Cover, yardsticks: Yardsticks, path: str) -> None:
        self._stripes, self._path = cover.stripes, path
        self.done = np.zeros(len(cover.regions), bool)
        self.counts = [count(thresholds[:0], thresholds) for thresholds in yardsticks.thresholds]
        self.standing = Standing.empty(sum(map(len, cover.stripes)), yardsticks)
        self._starts = np.cumsum([0, *map(len, cover.stripes)])
        self._consistent, self._next_save = True, time.monotonic() + CHECKPOINT_SECONDS
        with suppress(DamagedError):
            self._restore(load_arrays(path))

    def add(self, regions: list[int], tallied: Tallied) -> None:
        self._consistent = False  # Ctrl-C can strike between any two lines
        self.counts = [total + part for total, part in zip(self.counts, tallied.counts, strict=True)]
        for stripe, standing in tallied.standings.items():
            rows = slice(*self._starts[stripe : stripe + 2])
            rivals, candidates = self.standing
            Standing(rivals[:, rows], Candidates(*(column[rows] for column in candidates))).absorb(standing)
        self.done[regions] = True
        self._consistent = True
        if time.monotonic() > self._next_save:
            self.save()

    def save(self) -> None:
        if not self._consistent:
            return
        start = time.monotonic()
        arrays: dict[str, Any] = {
            "done": self.done,
            "rivals": self.standing.rivals,
            **self.standing.candidates._asdict(),
        }
        for index, counts in enumerate(self.counts):
            histogram = counts.histogram
            arrays[f"counts{index}"] = np.stack([counts.below, counts.up_to])
            arrays[f"moments{index}"] = np.array(counts.moments)
            arrays[f"rest{index}"] = np.concatenate(
                [[counts.total, histogram.exponent, histogram.start], histogram.counts]
            )
        save_arrays(self._path, arrays)
        self._next_save = time.monotonic() + max(CHECKPOINT_SECONDS, 100 * (time.monotonic() - start))

    def _restore(self, arrays: dict[str, np.ndarray]) -> None:
        self.done = arrays["done"]
        self.standing = Standing(arrays["rivals"], Candidates(*(arrays[name] for name in Candidates._fields)))
        for index in range(len(self.counts)):
            (below, up_to), rest = arrays[f"counts{index}"], arrays[f"rest{index}"]
            total, exponent, start = rest[:3].tolist()
            size, mean, squares = arrays[f"moments{index}"].tolist()
            self.counts[index] = Counts(
                below, up_to, total, Histogram(exponent, start, rest[3:]), Moments(int(size), mean, squares)
            )

    def by_number(self, samples: int, yardsticks: Yardsticks) -> Standing:
        numbers, whole = np.concatenate(self._stripes), Standing.empty(samples, yardsticks)
        whole.rivals[:, numbers] = self.standing.rivals
        for target, column in zip(whole.candidates, self.standing.candidates, strict=True):
            target[numbers] = column
        return whole


def reduce_scores(
    name: str, key: str, cover: Cover, labels: Labels, top: int, workspace: Workspace, runner: Runner
) -> tuple[Reduced, int]:
    """The metrics of one method, and the number of pairs that this call went through."""
    pairs = _genuine_pairs(name, key, cover, labels, workspace, runner)
    genuine = [labels.counted(pairs, subset) for subset in labels.subsets()]
    mates = [labels.mates(pairs, gallery) for gallery in labels.galleries()]
    yardsticks = Yardsticks(
        labels, [thresholds_from(part.score) for part in genuine], np.stack([best for best, _ in mates]), top
    )
    # Float kernels may round differently on another device, and counts hold only for their own thresholds.
    key = digest(key, cover.key, yardsticks.mate_scores, *yardsticks.thresholds)
    path = workspace.scratch(key)
    save_arrays(
        path,
        asdict(labels)
        | {
            "thresholds": np.concatenate(yardsticks.thresholds),
            "mate_scores": yardsticks.mate_scores,
            "top": top,
        }
        | {"threshold_ends": np.cumsum(list(map(len, yardsticks.thresholds)))},
    )

    total = RunningTotal(cover, yardsticks, workspace.scratch(digest(key, "total")))
    todo = np.flatnonzero(~total.done).tolist()
    index_of, sizes = (
        {id(cover.regions[index]): index for index in todo},
        [cover.sizes[index] for index in todo],
    )
    runner.begin(f"metrics of {name}", sum(sizes), "pairs")
    task, regions = partial(tally_regions, path, cover.device), [cover.regions[index] for index in todo]
    try:
        for batch, tallied in runner.map(task, regions, sizes, seconds=cover.seconds):
            total.add([index_of[id(region)] for region in batch], tallied)
    finally:
        with suppress(OSError):
            total.save()

    standing = total.by_number(len(labels.subject), yardsticks)
    verifications = {
        subset: Verification(thresholds, count(part.score, thresholds), impostors)
        for subset, part, thresholds, impostors in zip(
            labels.subsets(), genuine, yardsticks.thresholds, total.counts, strict=True
        )
    }
    probe_ranks = {
        gallery: ranks(rivals, *mate)
        for gallery, rivals, mate in zip(labels.galleries(), standing.rivals, mates, strict=True)
    }
    return Reduced(labels, verifications, probe_ranks, standing.candidates, _worst(genuine[0])), sum(sizes)


def _worst(pairs: GenuinePairs) -> GenuinePairs:
    scored = pairs.take(pairs.score < np.inf)
    if len(scored.score) > WORST_PAIRS:
        scored = scored.take(scored.score >= np.partition(scored.score, -WORST_PAIRS)[-WORST_PAIRS])
    return scored.take(np.lexsort((scored.reference, scored.probe, -scored.score))[:WORST_PAIRS])


def _genuine_pairs(
    name: str, key: str, cover: Cover, labels: Labels, workspace: Workspace, runner: Runner
) -> GenuinePairs:
    result, shared = (workspace.scratch(digest(key, part)) for part in ("genuine", "labels"))
    with suppress(DamagedError):
        return GenuinePairs(**load_arrays(result))
    save_arrays(shared, asdict(labels))
    regions = [cover.regions[index] for index in cover.with_genuine]
    runner.begin(f"genuine pairs of {name}", len(regions), "blocks")
    batches = runner.map(
        partial(collect_genuine, shared, cover.device), regions, [1] * len(regions), seconds=cover.seconds
    )
    pairs = GenuinePairs.join([part for _, part in batches])
    save_arrays(result, pairs._asdict())
    return pairs
