"""What analyses take from blocks of scores. The results of separate batches of blocks add up."""

from collections.abc import Iterable, Iterator

import numpy as np

from physid_dask.evaluation.counts import Counter, Counts
from physid_dask.evaluation.pairs import EVERY, GenuinePairs, Labels, Subset
from physid_dask.evaluation.tally import Block

ALL_PAIRS = Subset(EVERY, EVERY)


def genuine_in(block: Block, labels: Labels) -> GenuinePairs:
    """Scores may have a leading axis, such as rotation, which comes last in the result."""
    same = labels.same_subject(block.probes, block.references, block.scores)
    rows, columns = np.divmod(np.flatnonzero(same), same.shape[1])
    probe, reference = block.probes[rows], block.references[columns]
    exclusion = labels.exclusion[probe]
    counted = (probe != reference) & ((exclusion < 0) | (exclusion != labels.exclusion[reference]))
    return GenuinePairs(probe[counted], reference[counted], block.scores[..., rows, columns].T[counted])


def in_order(parts: Iterable[GenuinePairs]) -> GenuinePairs:
    """By probe and reference, so that nothing depends on the order in which blocks arrived."""
    found = list(parts) or [GenuinePairs.join([])]
    pairs = GenuinePairs(*map(np.concatenate, zip(*found, strict=True)))
    return pairs.take(np.lexsort((pairs.reference, pairs.probe)))


def no_rivals(block: Block, labels: Labels) -> np.ndarray:
    """The cells that are genuine or excluded."""
    cells = labels.same_subject(block.probes, block.references, block.scores)
    if (excluded := labels.excluded(block.probes, block.references, block.scores)) is not None:
        cells |= excluded
    return np.asarray(cells)


def no_impostors(block: Block, labels: Labels) -> np.ndarray:
    """The cells that are genuine, excluded, or the second direction of a symmetric pair."""
    cells = no_rivals(block, labels)
    if labels.symmetric and not block.mirrored:
        probes = np.where(labels.in_both_roles(block.probes), block.probes, -1)
        references = np.where(labels.in_both_roles(block.references), block.references, len(labels.subject))
        cells |= probes[:, None] > references
    return cells


def scored_impostors(blocks: Iterable[Block], labels: Labels) -> Iterator[np.ndarray]:
    return (block.scores[~no_impostors(block, labels) & (block.scores < np.inf)] for block in blocks)


def count_impostors(thresholds: np.ndarray, labels: Labels, blocks: Iterable[Block]) -> Counts:
    counter = Counter(thresholds)
    for block in blocks:
        counter.add(block.scores, no_impostors(block, labels))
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
            impostor = ~no_impostors(block, labels)
            # Sums of bytes into 16 bits are several times faster than sums of booleans.
            narrow = np.uint16 if max(impostor.shape) < 2**16 else np.int64
            masks = [impostor, *((block.scores <= threshold) & impostor for threshold in thresholds)]
            for row, mask in zip(counts, masks, strict=True):
                for axis, samples in ((1, block.probes), (0, block.references)):
                    sums = mask.view(np.uint8).sum(axis, dtype=narrow)
                    np.add.at(row, labels.subject[samples], sums.astype(np.int64))
            yield block

    return counts, collect_genuine(labels, counting())
