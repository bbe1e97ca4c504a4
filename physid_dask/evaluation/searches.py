"""Identification beyond the CMC. Ties lose, and a pair without a score never comes first."""

from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

import numpy as np

from physid_dask.evaluation.blocks import Block, are_impostors
from physid_dask.evaluation.pairs import GenuinePairs, Labels
from physid_dask.evaluation.tally import Ranker, Standing, Yardsticks


def count_rivals(mate_scores: np.ndarray, labels: Labels, blocks: Iterable[Block]) -> np.ndarray:
    """Along samples: the count of rival subjects, then the two best ones. It needs whole rows of blocks."""
    yardsticks = Yardsticks(labels, [], mate_scores[None], 2)
    rivals = np.zeros((3, len(labels.subject)), np.int32)
    for _, row in groupby(blocks, lambda block: block.probes[0]):
        ranker = None
        for block in row:
            if ranker is None:
                standing = Standing.empty(len(block.probes), yardsticks)
                ranker = Ranker(standing, range(labels.subject[-1] + 1), yardsticks)
            ranker.add(block)
        rivals[:, block.probes] = np.concatenate([standing.rivals, standing.candidates.subject.T])
    return rivals


class Ranking(NamedTuple):
    """Along samples."""

    ranks: np.ndarray
    leaders: np.ndarray
    """(sample, 2): the two best subjects among all references."""

    def sole_rivals(self, labels: Labels) -> np.ndarray:
        second = self.ranks == 2
        return np.asarray(self.leaders[second].sum(axis=1) - labels.subject[second])  # the other is the mate


def rival_scores(block: Block, labels: Labels) -> np.ndarray:
    return np.where(are_impostors(block, labels, None), block.scores, np.float32(np.nan))


def best_impostors(labels: Labels, blocks: Iterable[Block]) -> np.ndarray:
    """Each probe's lowest score against other subjects, or NaN."""
    best = np.full(len(labels.subject), np.nan, np.float32)
    for block in blocks:
        best[block.probes] = np.fmin(best[block.probes], np.fmin.reduce(rival_scores(block, labels), axis=1))
    return best


def count_ahead(pairs: GenuinePairs, labels: Labels, blocks: Iterable[Block]) -> np.ndarray:
    """For each genuine pair, in order of probe: the probe's impostor scores at or below it."""
    ahead = np.zeros(len(pairs.score), np.int64)
    starts = np.searchsorted(pairs.probe, np.arange(len(labels.subject) + 1)).tolist()
    for block in blocks:
        for probe, row in zip(block.probes.tolist(), np.sort(rival_scores(block, labels)), strict=True):
            mates = slice(starts[probe], starts[probe + 1])
            ahead[mates] += row.searchsorted(pairs.score[mates], "right")
    return ahead


def average_precisions(pairs: GenuinePairs, ahead: np.ndarray) -> np.ndarray:
    """Of each probe that has a mate. A mate without a score is never retrieved."""
    order = np.lexsort((pairs.score, pairs.probe))
    _, first, probe, mates = np.unique(pairs.probe[order], True, True, True)
    place = np.arange(len(order)) - first[probe] + 1
    precision = np.where(pairs.score[order] < np.inf, place / (place + ahead[order]), 0)
    return np.asarray(np.bincount(probe, precision) / mates)


class Draws(NamedTuple):
    """Random galleries of one reference for each subject, with one probe for each. All are (draw, sample)."""

    enrolled: np.ndarray
    is_probe: np.ndarray
    mate_score: np.ndarray

    @staticmethod
    def random(pairs: GenuinePairs, labels: Labels, draws: int, seed: int) -> "Draws":
        """Every genuine pair of a subject is as likely. A subject without one is enrolled all the same."""
        random, shape = np.random.default_rng(seed), (draws, len(labels.subject))
        found = Draws(np.zeros(shape, bool), np.zeros(shape, bool), np.full(shape, np.nan, np.float32))
        mated = labels.subject[pairs.probe]
        others = np.flatnonzero(labels.is_reference & ~np.isin(labels.subject, mated))

        def one_of_each(subjects: np.ndarray) -> np.ndarray:
            _, first, choices = np.unique(subjects, return_index=True, return_counts=True)
            return np.asarray(first + random.integers(choices, size=(draws, len(first))))

        rows, chosen = np.arange(draws)[:, None], one_of_each(mated)
        found.enrolled[rows, pairs.reference[chosen]] = True
        found.enrolled[rows, others[one_of_each(labels.subject[others])]] = True
        found.is_probe[rows, pairs.probe[chosen]] = True
        found.mate_score[rows, pairs.probe[chosen]] = pairs.score[chosen]
        return found

    def count_rivals(self, labels: Labels, blocks: Iterable[Block]) -> np.ndarray:
        rivals = np.zeros(self.enrolled.shape, np.int32)
        for block in blocks:
            scores = rival_scores(block, labels)
            # Most probes have no rival in most draws. NaN is no probe, or a mate without a score.
            beaten = np.fmin.reduce(scores, axis=1) <= self.mate_score[:, block.probes]
            for draw, rows in enumerate(beaten):
                probes = block.probes[rows]
                enrolled = scores[rows].compress(self.enrolled[draw, block.references], axis=1)
                rivals[draw, probes] += (enrolled <= self.mate_score[draw, probes, None]).sum(axis=1)
        return rivals


def rank1_by_gallery_size(probe_ranks: np.ndarray, subjects: int, sizes: np.ndarray) -> np.ndarray:
    """The mean rank-1 rate over every gallery of each size that holds the mate.

    A probe with r rivals among m other subjects wins if none is among the n - 1 drawn, which has the
    chance C(m - r, n - 1) / C(m, n - 1).
    """
    mated, others = probe_ranks[~np.isnan(probe_ranks)], subjects - 1
    probes = np.bincount(mated[mated < np.inf].astype(int) - 1, minlength=subjects)
    left = others - np.arange(others)
    wins = [probes[0] + probes[1:] @ np.cumprod(np.maximum(1 - (size - 1) / left, 0)) for size in sizes]
    return np.array(wins) / (len(mated) or np.nan)
