"""Columns of text, held by Arrow, as scores and as numbered labels."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from physid_dask.errors import InputError

NO_SCORE = ("", "NA", "N/A", "#N/A", "n/a", "None", "null", "NULL")
"""Besides NaN."""
Blame = Callable[[int, str], InputError]
"""The error for a problem with the cell at an index."""


def is_score(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return cell in NO_SCORE
    return True


def as_scores(cells: pa.Array, delimiter: str, blame: Blame) -> np.ndarray:
    try:
        return _floats(cells)
    except pa.ArrowInvalid:
        given, cells = cells, pc.utf8_trim_whitespace(cells)
    cells = pc.if_else(pc.is_in(cells, pa.array(NO_SCORE)), "nan", cells)
    if delimiter == ";" and not pc.any(pc.match_substring(cells, ".")).as_py():
        cells = pc.replace_substring(cells, ",", ".")
    try:
        return _floats(cells)
    except pa.ArrowInvalid:
        index = _first_not_a_number(cells)
    cell = given[index].as_py()
    advice = ". Write it with a decimal point and no comma" if "," in cell and is_score(cell) else ""
    raise blame(index, f"{cell[:60]!r} is not a score{advice}")


def _floats(cells: pa.Array) -> np.ndarray:
    return _to_numpy(cells.cast(pa.float64()))


def _to_numpy(numbers: pa.Array) -> np.ndarray:
    """Arrow's own conversion imports pandas, which takes as long as parsing a million lines."""
    return np.from_dlpack(numbers.combine_chunks() if isinstance(numbers, pa.ChunkedArray) else numbers)


def _first_not_a_number(cells: pa.Array) -> int:
    """By bisection, since Arrow does not say where a cast failed."""
    start, stop = 0, len(cells)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            _floats(cells[start:middle])
            start = middle
        except pa.ArrowInvalid:
            stop = middle
    return start


def numbered(*columns: pa.ChunkedArray) -> tuple[list[np.ndarray], list[str]]:
    """Dictionary-encoded columns as indices into one list of labels, surrounding spaces aside."""
    chunks = [chunk for column in columns for chunk in column.chunks if len(chunk)]
    labels = pc.utf8_trim_whitespace(pa.concat_arrays([chunk.dictionary for chunk in chunks]))
    labels = labels.dictionary_encode()
    # Fresh memory costs more than the copying, so take no more than the labels need.
    renumbering = _to_numpy(labels.indices).astype(np.int16 if len(labels.dictionary) < 2**15 else np.int32)
    numbers, row, entry = np.empty(sum(map(len, chunks)), renumbering.dtype), 0, 0
    for chunk in chunks:
        renumbering[entry:].take(_to_numpy(chunk.indices), out=numbers[row : row + len(chunk)], mode="clip")
        row, entry = row + len(chunk), entry + len(chunk.dictionary)
    return np.split(numbers, len(columns)), labels.dictionary.to_pylist()


def lookalikes(labels: Sequence[str]) -> list[list[str]]:
    """Groups of labels that differ only in case, width, a closing full stop or a number's zeros."""
    groups: dict[str, list[str]] = {}
    for label in dict.fromkeys(labels):
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        number = re.fullmatch(r"0*(\d+)(\.0+)?", plain)
        groups.setdefault(number[1] if number else plain, []).append(label)
    return [group for group in groups.values() if len(group) > 1]


def probe_numbers(name: np.ndarray, subject: np.ndarray) -> np.ndarray:
    """A probe is known by its name and its subject: some files name each subject's probes 1, 2, 3."""
    subject_of = np.empty(name.max() + 1, subject.dtype)
    subject_of[name] = subject
    if (subject_of[name] == subject).all():
        return name
    return np.unique(name * (subject.max() + np.int64(1)) + subject, return_inverse=True)[1]
