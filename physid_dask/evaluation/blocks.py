"""What analyses take from blocks of scores. The results of separate batches of blocks add up."""

import functools
import operator
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from physid_dask.evaluation.counts import Counter, Counts
from physid_dask.evaluation.pairs import EVERY, GenuinePairs, Labels, Subset
from physid_dask.kernels.devices import Array, module_of, to_host

ALL_PAIRS = Subset(EVERY, EVERY)


class Block(NamedTuple):
    """Best scores (probe, reference) with the numbers of their samples."""

    scores: Array
    probes: np.ndarray
    references: np.ndarray
    mirrored: bool = False
    """It also stands for its transpose, which will not be counted apart."""

    def transposed(self) -> "Block":
        return Block(self.scores.T, self.references, self.probes, self.mirrored)

    def part(self, labels: Labels, subset: Subset) -> "Block":
        scores, sides = self.scores, [self.probes, self.references]
        for axis, group in enumerate(subset):
            if group != EVERY:
                kept = np.flatnonzero(labels.within(sides[axis], group))
                scores, sides[axis] = scores.take(module_of(scores).asarray(kept), axis), sides[axis][kept]
        return Block(scores, sides[0], sides[1], self.mirrored)


def genuine_in(block: Block, labels: Labels) -> GenuinePairs:
    """Scores may have a leading axis, such as rotation, which comes last in the result."""
    same = labels.same_subject(block.probes, block.references, block.scores)
    cells = divmod(same.ravel().nonzero()[0], same.shape[1])
    probe, reference = block.probes[to_host(cells[0])], block.references[to_host(cells[1])]
    exclusion = labels.exclusion[probe]
    counted = (probe != reference) & ((exclusion < 0) | (exclusion != labels.exclusion[reference]))
    return GenuinePairs(probe, reference, to_host(block.scores[..., cells[0], cells[1]]).T).take(counted)


def in_order(parts: Iterable[GenuinePairs]) -> GenuinePairs:
    """By probe and reference, so that nothing depends on the order in which blocks arrived."""
    found = list(parts) or [GenuinePairs.join([])]
    pairs = GenuinePairs(*map(np.concatenate, zip(*found, strict=True)))
    return pairs.take(np.lexsort((pairs.reference, pairs.probe)))


def not_impostors(block: Block, labels: Labels, subset: Subset | None = ALL_PAIRS) -> Array:
    """The cells that are genuine, excluded, or a pair's second direction in `subset`; None for none."""
    xp, reasons = module_of(block.scores), []
    if (excluded := labels.excluded(block.probes, block.references, block.scores)) is not None:
        reasons.append(excluded)
    if labels.share_a_subject(block.probes, block.references):
        reasons.append(labels.same_subject(block.probes, block.references, block.scores))
    if subset and labels.counts_once(subset) and not block.mirrored:
        beyond = len(labels.subject)
        probes = np.where(labels.in_both_roles(block.probes), block.probes, -1)
        references = np.where(labels.in_both_roles(block.references), block.references, beyond)
        if probes.max(initial=-1) > references.min(initial=beyond):
            reasons.append(xp.asarray(probes)[:, None] > xp.asarray(references))
    return functools.reduce(operator.or_, reasons) if reasons else None


def are_impostors(block: Block, labels: Labels, subset: Subset | None = ALL_PAIRS) -> np.ndarray:
    """The other cells. Without a subset, both directions of a pair are among them."""
    others = not_impostors(block, labels, subset)
    return np.ones(block.scores.shape[-2:], bool) if others is None else ~others


def scored_impostors(blocks: Iterable[Block], labels: Labels) -> Iterator[np.ndarray]:
    return (block.scores[are_impostors(block, labels) & (block.scores < np.inf)] for block in blocks)


def count_impostors(thresholds: np.ndarray, labels: Labels, blocks: Iterable[Block]) -> Counts:
    counter = Counter(thresholds)
    for block in blocks:
        counter.add(block.scores, not_impostors(block, labels))
    return counter.counts()


def collect_genuine(labels: Labels, blocks: Iterable[Block]) -> list[GenuinePairs]:
    parts = []
    for block in blocks:
        parts.append(pairs := genuine_in(block, labels))
        if block.mirrored:
            parts.append(GenuinePairs(pairs.reference, pairs.probe, pairs.score))
    return [in_order(parts)] if parts else []


def count_by_subject(
    thresholds: np.ndarray, labels: Labels, blocks: Iterable[Block]
) -> tuple[np.ndarray, list[GenuinePairs]]:
    """Each subject's impostor pairs (row 0) and those accepted at each threshold; and the genuine pairs."""
    counts = np.zeros((1 + len(thresholds), labels.subject[-1] + 1), np.int64)

    def counting() -> Iterator[Block]:
        for block in blocks:
            impostor = are_impostors(block, labels)
            # Sums of bytes into 16 bits are several times faster than sums of booleans.
            narrow = np.uint16 if max(impostor.shape) < 2**16 else np.int64
            masks = [impostor, *((block.scores <= threshold) & impostor for threshold in thresholds)]
            for row, mask in zip(counts, masks, strict=True):
                for axis, samples in ((1, block.probes), (0, block.references)):
                    sums = mask.view(np.uint8).sum(axis, dtype=narrow)
                    np.add.at(row, labels.subject[samples], sums.astype(np.int64))
            yield block

    return counts, collect_genuine(labels, counting())
