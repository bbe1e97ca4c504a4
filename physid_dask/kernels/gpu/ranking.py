"""The kernel behind `ranking`."""

import cupy
import numpy as np

from physid_dask.kernels.devices import Array
from physid_dask.kernels.gpu.launch import WARP, kernel, pieces

ROWS = 16
"""Probes in a block: enough that transposed scores are read 64 bytes at a time."""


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
    top_scores: Array,
    top_references: Array,
    top_subjects: Array,
) -> None:
    if not scores.size:
        return
    transposed = scores.flags.f_contiguous
    labels = probes, probe_subjects, references, reference_subjects
    # The kernel sees bare addresses, so an array of any other type or layout goes through a copy.
    updated = seen, rivals, top_scores, top_references, top_subjects
    plain = list(map(cupy.ascontiguousarray, updated, (np.uint32, np.int32, np.float32, np.int32, np.int32)))
    kernel("ranking.cu", "rank", ROWS=ROWS, PLACES=top_scores.shape[1])(
        (pieces(len(scores), ROWS),),
        ROWS * WARP,
        cupy.ascontiguousarray(scores.T if transposed else scores, np.float32),
        *scores.shape,
        transposed,
        cupy.ascontiguousarray(mate_score, np.float32),
        *(cupy.ascontiguousarray(label, np.int32) for label in labels),
        int(first_subject),
        seen.shape[1],
        *plain,
    )
    for array, result in zip(updated, plain, strict=True):
        if result is not array:
            array[...] = result
