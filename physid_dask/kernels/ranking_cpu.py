"""The loops behind `ranking`."""

import numpy as np

from physid_dask.kernels.target import helper, kernel
from physid_dask.kernels.transposing import transposed

SPAN = 32
"""Scores tested at once. Few of them matter to a probe, so most spans end with that test."""


@helper
def _offer(
    score: float,
    reference: int,
    subject: int,
    row: int,
    scores: np.ndarray,
    references: np.ndarray,
    subjects: np.ndarray,
) -> None:
    """Let a reference displace its own subject's entry, or else the last, if it is better."""
    place = scores.shape[1] - 1
    for held in range(place):
        if subjects[row, held] == subject:
            place = held
    if not (
        score < scores[row, place] or (score == scores[row, place] and reference < references[row, place])
    ):
        return
    while place and (
        score < scores[row, place - 1]
        or (score == scores[row, place - 1] and reference < references[row, place - 1])
    ):
        scores[row, place] = scores[row, place - 1]
        references[row, place] = references[row, place - 1]
        subjects[row, place] = subjects[row, place - 1]
        place -= 1
    scores[row, place], references[row, place], subjects[row, place] = score, reference, subject


@kernel
def _rank(
    scores: np.ndarray,
    mate_score: np.ndarray,
    probes: np.ndarray,
    probe_subjects: np.ndarray,
    references: np.ndarray,
    reference_subjects: np.ndarray,
    first_subject: int,
    seen: np.ndarray,
    rivals: np.ndarray,
    top_scores: np.ndarray,
    top_references: np.ndarray,
    top_subjects: np.ndarray,
) -> None:
    places, width = top_scores.shape[1], scores.shape[1]
    for row in range(len(scores)):
        mate, own, found = mate_score[row], probe_subjects[row], 0
        worst = top_scores[row, places - 1] if places else np.float32(-np.inf)
        for low in range(0, width, SPAN):
            if low + SPAN <= width:
                limit, hits = np.fmax(mate, worst), np.int32(0)
                for lane in range(SPAN):
                    hits = np.int32(hits + (scores[row, np.uint64(low + lane)] <= limit))
                if not hits:
                    continue
            for column in range(np.uint64(low), np.uint64(min(low + SPAN, width))):
                score, subject = scores[row, column], reference_subjects[column]
                local = np.uint32(subject - first_subject)
                before = seen[row, local >> 5]
                after = before | np.uint32((score <= mate) & (subject != own)) << (local & 31)
                seen[row, local >> 5] = after
                found += after != before
                if score <= worst and places and references[column] != probes[row]:
                    _offer(score, references[column], subject, row, top_scores, top_references, top_subjects)
                    worst = top_scores[row, places - 1]
        rivals[row] += found


def rank_block(scores: np.ndarray, *rest: object) -> None:
    if not scores.flags.c_contiguous:
        scores = transposed(scores.T)
    _rank(np.require(scores, requirements=["C", "W"]), *rest)


@kernel
def merge(
    scores: np.ndarray,
    references: np.ndarray,
    subjects: np.ndarray,
    other_scores: np.ndarray,
    other_references: np.ndarray,
    other_subjects: np.ndarray,
) -> None:
    for row in range(len(scores)):
        for place in range(scores.shape[1]):
            score = other_scores[row, place]
            if score > scores[row, -1]:
                break
            _offer(
                score,
                other_references[row, place],
                other_subjects[row, place],
                row,
                scores,
                references,
                subjects,
            )
