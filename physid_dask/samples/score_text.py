"""Score files in text: bob's columns, labelled matrices and plain lists."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from physid_dask import files
from physid_dask.errors import InputError
from physid_dask.samples.score_cells import Blame, as_scores, is_score, numbered, probe_numbers
from physid_dask.samples.scores import Scores
from physid_dask.samples.table import SAVE_AS_UTF8, line_error, row_blocks

SPACES = " "
_TOP_LINES = 50
BYTES_AT_ONCE = 1 << 20
_NO_DATA = r'^([\s,;|"]*$|"?#)'
_HEADING = r"(score|similarit(y|ies)|distance)s?\W*$"
_ID_OR_COMMENT = r'^"?#[^\s#].*\d"?$'
_NOT_SUBJECTS = ("total", "totals", "grand total", "sum", "mean", "average")
_FRACTION = r"-?\d*\.\d+([eE][-+]?\d+)?"
_LABELS = {"1": True, "+1": True, "-1": False, "0": False}


def read_labelled(source: str) -> Scores:
    """A file that itself tells genuine pairs from impostors."""
    top = top_lines(source)
    delimiter, width = _layout(top, least=2)
    if (header := _matrix_header(top, delimiter, width)) is not None:
        return _read_matrix(source, header, delimiter)
    if width > 2:
        _check_one_score_a_line(source, top, delimiter)
    if width == 1:
        raise InputError(
            f"{source} has one value on each line. Give two files: the genuine scores, then the impostors'"
        )
    if width not in (2, 4, 5):
        raise InputError(
            f"{source} has {width} columns. Expected are bob's 2, 4 or 5 columns, a header with "
            "probe_subject_id, bio_ref_subject_id and score, or a matrix with labelled rows and columns"
        )
    return _read_bob_columns(source, delimiter, width)


def read_list(source: str) -> np.ndarray:
    """The last value of each line."""
    delimiter, width = _layout(top := top_lines(source), least=1)
    if width > 2 and _matrix_header(top, delimiter, width) is not None:
        raise InputError(f"{source} is a labelled matrix, not a list of scores: give it alone")
    _check_one_score_a_line(source, top, delimiter)
    return _read_fields(source, delimiter, width, ())[0]


def _check_one_score_a_line(source: str, top: list[str], delimiter: str) -> None:
    """A row of scores must not pass for ids and one score."""
    rows = [_fields(line, delimiter) for line in top if not re.match(_NO_DATA, line)]
    if sum(bool(row[1:] and re.fullmatch(_FRACTION, row[-2])) for row in rows) > len(rows) / 2:
        raise InputError(
            f"{source} has several scores on a line. A list has one; a matrix needs labels in its "
            "first row and column, or saving as .npy"
        )


@contextmanager
def _opened(source: str) -> Iterator[IO[str]]:
    try:
        with io.TextIOWrapper(files.open_binary(source), "utf-8-sig") as text:
            yield text
    except UnicodeDecodeError:
        with io.TextIOWrapper(files.open_binary(source), "utf-8", "replace") as text:
            line = next(number for number, content in enumerate(text, 1) if "\ufffd" in content)
        raise line_error(source, line, SAVE_AS_UTF8) from None


def top_lines(source: str) -> list[str]:
    with _opened(source) as text:
        top = list(islice(text, _TOP_LINES))
    if "\0" in "".join(top):
        raise InputError(f"{source}: {SAVE_AS_UTF8}")
    if all(re.match(_NO_DATA, line) for line in top):
        raise InputError(f"{source}: there is no score in its first {_TOP_LINES} lines")
    return top


def _fields(line: str, delimiter: str) -> list[str]:
    return [field.strip(' "') for field in line.strip().rstrip(delimiter).split(delimiter.strip(" ") or None)]


def _layout(top: list[str], least: int) -> tuple[str, int]:
    """The delimiter under which most lines end in a score, and the usual number of fields."""
    lines = [line for line in top if not re.match(_NO_DATA, line)]

    def widths(delimiter: str) -> list[int]:
        # A list's "0,5" must not pass for two fields, nor "1, 0.5" for fields set apart by spaces.
        rows = [_fields(line, delimiter) for line in lines if delimiter != SPACES or ", " not in line]
        fewest = least if delimiter == SPACES else 2
        return [len(row) for row in rows if len(row) >= fewest and is_score(row[-1])]

    delimiter = max((";", "\t", SPACES, ",", "|"), key=lambda candidate: len(widths(candidate)))
    if not widths(delimiter):
        delimiter = next((mark for mark in ";\t,|" if mark in lines[-1].strip().rstrip(mark)), SPACES)
    return delimiter, Counter(widths(delimiter) or [len(_fields(lines[-1], delimiter))]).most_common(1)[0][0]


def _matrix_header(top: list[str], delimiter: str, width: int) -> int | None:
    """The index of the line that labels a matrix's columns, if the lines below it are a matrix's rows."""
    rows = [(index, _fields(line, delimiter)) for index, line in enumerate(top) if line.strip()]
    rows = [(index, row) for index, row in rows if len(row) >= max(width - 1, 2) and any(row)]
    if width < 3 or len(rows) < 2 or re.search(_HEADING, rows[0][1][-1], re.IGNORECASE):
        return None
    (index, header), body = rows[0], [row for _, row in rows[1:]]
    if header[0] and is_score(header[0]) and len(header) == width:
        return None
    numbers = sum(all(map(is_score, row[1:])) for row in body)
    # bob's columns may be all numbers too, and then only a header sets a matrix apart.
    labelled = len(header) < width or not is_score(header[-1]) or width > 5
    labelled |= {row[0] for row in body} <= set(header[1:])
    return index if not header[0] or (labelled and 2 * numbers >= len(body)) else None


def numbered_rows(source: str, titles: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The header and the rows below it, with their line numbers."""
    with _opened(source) as text:
        for lines, rows in row_blocks(source, islice(text, titles, None), titles, delimiter):
            yield from ((line, row) for line, row in zip(lines.tolist(), rows, strict=True) if row)


def _read_matrix(source: str, titles: int, delimiter: str) -> Scores:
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
    for label in sorted(set(references).symmetric_difference(probes)):
        if label.lower() in _NOT_SUBJECTS:
            raise InputError(f"{source}: the row or column {label!r} holds no scores of pairs. Remove it")
    own, subject = np.split(np.unique(probes + references, return_inverse=True)[1], [len(probes)])
    probe = np.arange(len(probes))[:, None]
    return Scores(
        "labelled matrix",
        np.array(values),
        own[:, None] == subject,
        None,
        probe,
        subject,
        probes + references,
    )


def _cell_error(source: str, line: int, index: int, problem: str) -> InputError:
    return line_error(source, line, f"in column {index + 2}, {problem}")


def _read_bob_columns(source: str, delimiter: str, width: int) -> Scores:
    """`label score`, or `claimed_id [model] real_id probe score`."""
    values, columns, blame = _read_fields(source, delimiter, width, (0,) if width == 2 else (0, -3, -2))
    # With another delimiter, a heading or 0 as a label, it is not bob's file and may hold distances.
    first = next(line for line in top_lines(source) if not re.match(_NO_DATA, line))
    similarity = True if delimiter in " \t" and is_score(_fields(first, delimiter)[-1]) else None
    if width == 2:
        [label], labels = numbered(*columns)
        labels = [re.sub(r"\.0*(e\+0+)?$", "", text) for text in labels]  # as numpy.savetxt writes them
        for index in np.flatnonzero(np.array([text not in _LABELS for text in labels])[label])[:1]:
            raise blame(index, f"the label {labels[label[index]]!r} is not 1 (genuine) or -1 (impostor)")
        if "0" in labels and "-1" in labels:
            raise blame(int(np.argmax(label == labels.index("0"))), "the label 0 stands beside 1 and -1")
        genuine = np.array([_LABELS[text] for text in labels])[label]
        return Scores("2 columns", values, genuine, None if "0" in labels else similarity)
    (subject, own), labels = numbered(*columns[:2])
    [name], _ = numbered(columns[2])
    return Scores(
        f"{width} columns", values, own == subject, similarity, probe_numbers(name, own), subject, labels
    )


def _read_fields(
    source: str, delimiter: str, width: int, wanted: tuple[int, ...]
) -> tuple[np.ndarray, list[pa.ChunkedArray], Blame]:
    """The scores that end the lines, and the `wanted` fields before them."""
    numbers, scores, labels, start = [], [], [], 1
    with _opened(source) as text:
        while block := text.readlines(BYTES_AT_ONCE):
            lines = pc.utf8_rtrim(pc.utf8_trim_whitespace(pa.array(block)), delimiter)
            kept = ~np.asarray(pc.match_substring_regex(lines, f"(?i){_NO_DATA}|^[^0-9]*{_HEADING}"))
            for index in np.flatnonzero(~kept).tolist():
                if (
                    re.match(_ID_OR_COMMENT, block[index])
                    and len(_fields(block[index], delimiter)) == width > 3
                ):
                    advice = "Put a space after # in a comment, and start no id with #"
                    raise line_error(source, start + index, f"a comment or a pair? {advice}")
            numbers.append(start + np.flatnonzero(kept))
            start, lines, blame = (
                start + len(block),
                lines.filter(kept),
                partial(_row_error, source, numbers[-1]),
            )
            split = (
                pc.utf8_split_whitespace(lines) if delimiter == SPACES else pc.split_pattern(lines, delimiter)
            )
            widths = np.asarray(pc.list_value_length(split))
            for index in np.flatnonzero(widths != width)[:1]:
                problem = f"{widths[index]} values where most lines have {width}"
                raise blame(index, f"{problem}. Mend the line, or begin it with '# ' to skip it")
            fields = [pc.utf8_trim(pc.list_element(split, field % width), ' "') for field in (*wanted, -1)]
            scores.append(as_scores(fields.pop(), delimiter, blame))
            labels.append([field.dictionary_encode() for field in fields])
    if not sum(map(len, scores)):
        raise InputError(f"{source}: there is no score below the header")
    columns = [pa.chunked_array(chunks) for chunks in zip(*labels, strict=True)]
    return np.concatenate(scores), columns, partial(_row_error, source, np.concatenate(numbers))


def _row_error(source: str, lines: np.ndarray, index: int, problem: str) -> InputError:
    return line_error(source, lines[index], problem)
