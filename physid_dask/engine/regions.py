"""The tasks that reduce best scores, whether read from the store or computed and never kept.

Every region pairs a stripe of probes with all the references of some subjects. That makes counts of
rival subjects add up across regions.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import product
from typing import Any

import numpy as np

from physid_dask.engine.rows import TemplateRows
from physid_dask.engine.scorer import Scorer
from physid_dask.engine.tiles import BEST
from physid_dask.evaluation import blocks
from physid_dask.evaluation.blocks import Block
from physid_dask.evaluation.pairs import GenuinePairs, Labels
from physid_dask.evaluation.tally import Tallied, Tally, Yardsticks
from physid_dask.kernels.devices import Device, own_stream, synchronise
from physid_dask.store.chunks import ChunkSet
from physid_dask.store.workspace import load_arrays

GENUINE_SIDE = {"cpu": 64, "gpu": 2048}
"""Genuine pairs lie in a thin band, which small blocks cover with little waste."""


@dataclass(frozen=True)
class StoredRegion:
    """A whole row of stored chunks."""

    stripe: int
    probes: np.ndarray
    chunks: list[tuple[ChunkSet, np.ndarray]]
    """Each with its references."""
    mirrored: bool

    def _block(self, column: int) -> Block:
        chunks, references = self.chunks[column]
        scores = chunks.read(BEST)[: len(self.probes), : len(references)]
        return Block(
            np.ascontiguousarray(scores), self.probes, references, self.mirrored and column != self.stripe
        )

    def genuine_blocks(self, labels: Labels) -> Iterator[Block]:
        for column in range(self.stripe if self.mirrored else 0, len(self.chunks)):
            if labels.share_a_subject(self.probes, self.chunks[column][1]):
                yield self._block(column)

    def add_to(self, tally: Tally, labels: Labels) -> None:
        ranker = tally.ranker(self.stripe, len(self.probes), range(labels.subject[-1] + 1))
        for column in range(len(self.chunks)):
            block = self._block(column)
            ranker.add(block)
            if not (self.mirrored and column < self.stripe):
                tally.count(block)


@dataclass(frozen=True)
class SortedStripe:
    """Whole subjects, in order."""

    index: int
    numbers: np.ndarray
    templates: TemplateRows

    def subjects(self, labels: Labels) -> range:
        return range(labels.subject[self.numbers[0]], labels.subject[self.numbers[-1]] + 1)


@dataclass(frozen=True)
class ComputedRegion:
    scorer: Scorer
    probes: SortedStripe
    references: SortedStripe
    mirrored: bool
    """It stands for its transpose too."""
    sample_bytes: int

    def _blocks(self, side: int, sharing: Labels | None = None) -> Iterator[tuple[int, int, Block]]:
        device, on_diagonal = self.scorer.device, self.mirrored and self.probes.index == self.references.index
        left_side, right_side = (stripe.templates.load(device) for stripe in (self.probes, self.references))
        for top, left in product(
            range(0, len(self.probes.numbers), side), range(0, len(self.references.numbers), side)
        ):
            rows, columns = slice(top, top + side), slice(left, left + side)
            probes, references = self.probes.numbers[rows], self.references.numbers[columns]
            if (on_diagonal and left < top) or (sharing and not sharing.share_a_subject(probes, references)):
                continue
            scores = self.scorer.best(left_side.take(rows), right_side.take(columns)).score
            yield (
                top,
                left,
                Block(scores, probes, references, self.mirrored and not (on_diagonal and left == top)),
            )
        synchronise(device)  # before the templates can leave the cache

    def genuine_blocks(self, labels: Labels) -> Iterator[Block]:
        side = min(GENUINE_SIDE[self.scorer.device], self.scorer.side(self.sample_bytes))
        return (block for *_, block in self._blocks(side, labels))

    def add_to(self, tally: Tally, labels: Labels) -> None:
        forward = backward = tally.ranker(
            self.probes.index, len(self.probes.numbers), self.references.subjects(labels)
        )
        if self.mirrored and self.probes.index != self.references.index:
            backward = tally.ranker(
                self.references.index, len(self.references.numbers), self.probes.subjects(labels)
            )
        for top, left, block in self._blocks(self.scorer.side(self.sample_bytes)):
            forward.add(block, top)
            if block.mirrored:
                backward.add(block.transposed(), left)
            tally.count(block)


Region = StoredRegion | ComputedRegion


@functools.lru_cache(maxsize=2)
def shared_arrays(path: str) -> tuple[Labels, dict[str, np.ndarray]]:
    """What all tasks of a pass need. It travels through the store, once for each worker."""
    arrays = load_arrays(path)
    columns: dict[str, Any] = {field.name: arrays[field.name] for field in fields(Labels)}
    columns["symmetric"] = bool(columns["symmetric"])
    return Labels(**columns), arrays


@functools.lru_cache(maxsize=1)
def _yardsticks(path: str) -> Yardsticks:
    labels, arrays = shared_arrays(path)
    thresholds = np.split(arrays["thresholds"], arrays["threshold_ends"][:-1])
    return Yardsticks(labels, thresholds, arrays["mate_scores"], int(arrays["top"]))


def collect_genuine(path: str, device: Device, regions: list[Region]) -> GenuinePairs:
    labels, _ = shared_arrays(path)
    with own_stream(device):
        found = (block for region in regions for block in region.genuine_blocks(labels))
        return GenuinePairs.join(blocks.collect_genuine(labels, found))


def tally_regions(path: str, device: Device, regions: list[Region]) -> Tallied:
    yardsticks = _yardsticks(path)
    with own_stream(device):
        tally = Tally(yardsticks, device)
        for region in regions:
            region.add_to(tally, yardsticks.labels)
        return tally.finish()


def sort_templates(batch: list[tuple[TemplateRows, list[ChunkSet]]]) -> None:
    """Copy templates into stripes of whole subjects, several at once since their rows may lie anywhere."""
    for rows, targets in batch:
        arrays, start = rows.read(), 0
        for target in targets:
            target.write({name: array[start : start + target.size[0]] for name, array in arrays.items()})
            start += target.size[0]
