"""A matrix of scores in text, with labels in its first row and column."""

from functools import partial

import numpy as np
import pyarrow as pa

from physid_dask.errors import InputError
from physid_dask.samples.score_cells import as_scores, lookalikes
from physid_dask.samples.score_layout import SUMMARIES, numbered_rows
from physid_dask.samples.scores import Scores
from physid_dask.samples.table import line_error


def read_matrix(source: str, titles: int, delimiter: str) -> Scores:
    """Labels are subjects: a pair is genuine where its row and its column have the same one."""
    rows = numbered_rows(source, titles, delimiter)
    header_line, header = next(rows)
    labels = [label.strip() for label in header]
    while not labels[-1]:
        labels.pop()
    width, probes, values = 0, [], []
    for line, row in rows:
        if row == header or not "".join(row).strip():
            continue
        # R leaves out the corner cell.
        width = width or len(labels) + bool(labels[0] and "".join(row[len(labels) :]).strip())
        if len(row) < width or "".join(row[width:]).strip():
            raise line_error(source, line, f"{len(row) - 1} scores for the {width - 1} labelled columns")
        if not row[0].strip():
            raise line_error(source, line, "the row has no label")
        probes.append(row[0].strip())
        values.append(as_scores(pa.array(row[1:width]), delimiter, partial(_cell_error, source, line)))
    references = labels[1 - width :]
    if "" in references:
        raise line_error(source, header_line, f"column {references.index('') + 2} has no label")
    if set(references).isdisjoint(probes):
        raise InputError(
            f"{source}: no row ({probes[0]!r}, ...) has the label of a column ({references[0]!r}, ...), "
            "so no pair is genuine. Label the rows and columns of a matrix by subject"
        )
    _check_labels(source, set(probes), set(references))
    names = probes + references
    own, subject = np.split(np.unique(names, return_inverse=True)[1], [len(probes)])
    probe = np.arange(len(probes))[:, None]
    return Scores("labelled matrix", np.array(values), own[:, None] == subject, None, probe, subject, names)


def _check_labels(source: str, probes: set[str], references: set[str]) -> None:
    unmated = sorted(probes ^ references)
    for label in unmated:
        if label.lower() in SUMMARIES:
            raise InputError(f"{source}: the row or column {label!r} holds no scores of pairs. Remove it")
    for group in lookalikes(unmated):
        if probes.intersection(group) and references.intersection(group):
            spellings = " and ".join(map(ascii, group))
            raise InputError(f"{source}: rows and columns spell a subject differently, as {spellings}")


def _cell_error(source: str, line: int, index: int, problem: str) -> InputError:
    return line_error(source, line, f"in column {index + 2}, {problem}")
