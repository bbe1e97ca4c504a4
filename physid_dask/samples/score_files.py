"""Telling which kind of score file a path holds, and reading it."""

import numpy as np

from physid_dask import files
from physid_dask.errors import InputError
from physid_dask.samples import score_arrays, score_text
from physid_dask.samples.score_bob_csv import read_bob_csv
from physid_dask.samples.scores import Scores
from physid_dask.samples.table import misleading_subject


def read_scores(source: str, impostor: str | None = None, mask: str | None = None) -> Scores:
    for path in filter(None, (source, impostor, mask)):
        if files.exists(f"{path}/zarr.json"):
            raise InputError(f"{path} is a store, whose rates `physid status` shows")
        files.existing_file(path)
    is_array = score_arrays.is_array(source)
    if mask and (impostor or not is_array):
        raise InputError("--mask goes with one matrix, in OpenBR's format or .npy")
    if impostor == source:
        raise InputError(f"{source} is given as both the genuine and the impostor scores")
    if impostor:
        return Scores.of_lists(_read_list(source), _read_list(impostor))
    if is_array:
        return score_arrays.read_matrix(source, mask)
    scores = read_bob_csv(source) or score_text.read_labelled(source)
    if fault := misleading_subject(scores.labels):
        raise InputError(f"{source}: {fault[1]}")
    return scores


def _read_list(source: str) -> np.ndarray:
    return score_arrays.read_list(source) if score_arrays.is_array(source) else score_text.read_list(source)
