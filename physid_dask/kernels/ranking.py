"""Ranking references for each probe, a block at a time and in any order of blocks."""

from typing import Any, NamedTuple

from physid_dask.kernels.devices import Array, on_gpu


class Candidates(NamedTuple):
    """For each probe, the best subjects so far, each by its best reference: (probe, place).

    Sorted by score, then by `reference`. An empty place holds infinity and -1.
    """

    score: Array
    reference: Array
    subject: Array


def rank_block(
    scores: Array,
    mate_score: Array,
    probes: Array,
    probe_subjects: Array,
    references: Array,
    reference_subjects: Array,
    first_subject: int,
    seen: Array,
    rivals: Array,
    candidates: Candidates,
) -> None:
    """Update `seen`, `rivals` and `candidates`, in place, with float32 `scores` (probe, reference).

    A rival is another subject with a reference at or below the probe's float32 `mate_score`. `seen`
    (probe, uint32 word) holds a bit for each, counted from `first_subject`, so that it adds to `rivals`
    once. Samples and subjects are int32 numbers; a probe skips the reference with its own number.
    `scores` is C-contiguous or the transpose of such an array.
    """
    _backend(scores).rank_block(
        scores,
        mate_score,
        probes,
        probe_subjects,
        references,
        reference_subjects,
        first_subject,
        seen,
        rivals,
        *candidates,
    )


def merge_candidates(into: Candidates, other: Candidates) -> None:
    """Update `into` with `other`, both in memory."""
    if (into.reference < 0).all():  # the usual case, which spares the client numba
        for target, column in zip(into, other, strict=True):
            target[...] = column
    else:
        _backend(into.score).merge(*into, *other)


def _backend(array: Array) -> Any:
    if on_gpu(array):
        from physid_dask.kernels.gpu import ranking

        return ranking
    from physid_dask.kernels import ranking_cpu

    return ranking_cpu
