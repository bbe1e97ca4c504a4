"""Delimited text, as spreadsheets save it, to named columns."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import IO

import numpy as np

from physid_dask import files
from physid_dask.errors import InputError

TEXT = np.dtypes.StringDType()

_DELIMITERS = ",;\t|"
TOP_LINES = 50
"""The header is among these."""
# Few enough that the rows are freed before the garbage collector has to look at them.
_ROWS_AT_ONCE = 512
_MAX_NAME_BYTES = 200
_SPOILT = re.compile(r"#(N/A|NV|(REF|VALUE|DIV/0|NUM|NULL)!|NAME\?)|\d[.,]\d+E\+\d\d")
"""What a spreadsheet leaves of a failed formula, and of a long number."""
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Table:
    source: str
    header_line: int
    lines: np.ndarray
    """The line of the file on which each row ends."""
    columns: dict[str, np.ndarray]
    """Text without surrounding spaces."""
    decimal_comma: bool

    def error(self, row: int, problem: str) -> InputError:
        return line_error(self.source, self.lines[row], problem)

    def header_error(self, problem: str) -> InputError:
        return line_error(self.source, self.header_line, problem)


def column_name(heading: str) -> str:
    name = re.sub(r"[\s\-/\\]+", "_", heading.strip().lower())
    # `sample` is the dimension along which the columns are stored.
    return "sample_column" if name == "sample" else name


def distinct(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A column's values in order, and each cell's index among them. Never sort TEXT in another way.

    NumPy's default sort of it crashes on some orders. Asking for first places makes it take the stable one.
    """
    values, _, numbers = np.unique(column, return_index=True, return_inverse=True)
    return values, numbers


def as_numbers(cells: list[str], decimal_comma: bool = False) -> np.ndarray | None:
    """The cells as int64, else as float64 with NaN for the empty ones; None if any is no number."""
    # Python would also take "nan", "inf", "1_000" and the digits of other scripts.
    characters = "".join(cells)
    if decimal_comma and "," in characters and "." not in characters:
        return as_numbers([cell.replace(",", ".") for cell in cells])
    if re.search(r"[^0-9+\-.eE]", characters):
        return None
    try:
        return np.fromiter(map(int, cells), np.int64, len(cells))
    except (ValueError, OverflowError):
        pass
    if any(len(cell) > 15 and cell.lstrip("+-").isdigit() for cell in cells):
        return None  # serial numbers, which float64 would round into one another
    try:
        numbers = np.array([float(cell or "nan") for cell in cells])
    except ValueError:
        return None
    return None if np.isinf(numbers).any() else numbers


def read_table(source: str, expected: Collection[str], max_rows: int) -> Table:
    """Read the table whose header is the line near the top with the most `expected` names."""
    with open_text(source) as text:
        if next(islice(text, max_rows + 1, None), None):
            raise InputError(f"{source}: more than the limit of {max_rows:,} rows")
        text.seek(0)
        titles, delimiter = find_header(list(islice(text, TOP_LINES)), expected)
        text.seek(0)
        blocks = row_blocks(source, text, titles, delimiter)
        _, [header] = next(blocks, (None, [[]]))
        names = _names(source, titles + 1, header)
        lines, cells = _cells(source, blocks, header, len(names))
    columns = {
        name or f"unnamed_{position}": column
        for position, (name, column) in enumerate(zip(names, cells, strict=True), 1)
        if name or (column != "").any()
    }
    measures = (column for name, column in columns.items() if name not in ("id", "subject"))
    decimal_comma = delimiter == ";" or (delimiter != "," and any(map(_has_decimal_comma, measures)))
    return Table(source, titles + 1, lines, columns, decimal_comma)


def _has_decimal_comma(column: np.ndarray) -> bool:
    """Whether it holds only numbers, and one has a comma that cannot be marking thousands."""
    with_comma = column[np.strings.find(column, ",") >= 0].tolist()
    return not all(map(_THOUSANDS.fullmatch, with_comma)) and as_numbers(column.tolist(), True) is not None


def line_error(source: str, line: int, problem: str) -> InputError:
    return InputError(f"{source}, line {line}: {problem}")


@contextmanager
def open_text(source: str) -> Iterator[IO[str]]:
    try:
        with io.TextIOWrapper(files.open_binary(source), "utf-8-sig") as text:
            yield text
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20].decode(errors="replace")
        raise InputError(f'{source} is not UTF-8 text, near {near!r}. Save it as "CSV UTF-8"') from None


def misleading_subject(subjects: Iterable[str]) -> tuple[str, str] | None:
    """The first name that would silently merge several subjects or split one, and what is wrong with it."""
    first_spelling: dict[str, str] = {}
    for name in dict.fromkeys(subjects):
        if _SPOILT.fullmatch(name):
            return name, f"a spreadsheet has spoilt the subject {name!r}. Enter it again, as text"
        visible = name if name.isascii() else _as_seen(name)
        if (first := first_spelling.setdefault(visible, name)) != name:
            return name, f"the subjects {name!a} and {first!a} look the same but differ. Retype one"
    return None


def _as_seen(name: str) -> str:
    return re.sub(r"\s", " ", re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFC", name)))


def find_header(top: list[str], expected: Collection[str]) -> tuple[int, str]:
    """The number of lines above the header, and the delimiter."""

    def likeness(candidate: tuple[int, str]) -> tuple[int, int]:
        start, delimiter = candidate
        try:
            cells = next(csv.reader(top[start:], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            return 0, 0
        known = len({column_name(cell) for cell in cells}.intersection(expected))
        # With no known name the fullest line serves, to tell the user which columns were seen.
        return known, 0 if known else sum(map(bool, cells))

    candidates = [(start, delimiter) for start in range(len(top)) for delimiter in _DELIMITERS]
    return max(candidates, key=likeness, default=(0, ","))


def row_blocks(
    source: str, text: Iterator[str], skipped: int, delimiter: str
) -> Iterator[tuple[np.ndarray, list[list[str]]]]:
    """Line numbers and rows, below the `skipped` lines: the header alone, then a block at a time."""
    # Unless strict, an unclosed quote swallows the rows after it.
    reader = csv.reader(islice(text, skipped, None), delimiter=delimiter, skipinitialspace=True, strict=True)
    size, line = 1, 0
    try:
        while True:
            lines, rows = [], []
            for row in islice(reader, size):
                lines.append(line := reader.line_num)
                rows.append(row)
            if not rows:
                return
            yield np.array(lines) + skipped, rows
            size = _ROWS_AT_ONCE
    except csv.Error as error:
        raise line_error(source, skipped + line + 1, f"check the quotation marks ({error})") from None


def _names(source: str, line: int, header: list[str]) -> list[str]:
    """The columns' names up to the last that has one."""
    names = [column_name(heading) for heading in header]
    while names and not names[-1]:
        names.pop()
    if not names:
        raise InputError(f"{source}: the file is empty")
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise line_error(source, line, f"two columns are named {name!r}")
        seen.add(name)
        reserved = name == "zarr.json" or name.startswith((".", "__"))
        if reserved or not name.isprintable() or len(name.encode()) > _MAX_NAME_BYTES:
            raise line_error(
                source, line, f"{name!r} cannot name an array in a zarr store. Rename the column"
            )
    return names


def _cells(
    source: str, blocks: Iterator[tuple[np.ndarray, list[list[str]]]], header: list[str], width: int
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The line numbers and the columns of the rows that hold data."""
    line_blocks, cell_blocks = [np.empty(0, int)], [np.empty((0, width), TEXT)]
    for lines, rows in blocks:
        if header in rows:  # Joining files repeats it.
            rows = [[] if row == header else row for row in rows]
        lengths = {width, *map(len, rows)}
        if len(lengths) > 1:
            widest = max(lengths)
            rows = [row + [""] * (widest - len(row)) for row in rows]
        cells = np.strings.strip(np.array(rows, TEXT))
        filled = cells != ""
        for row, column in np.argwhere(filled[:, width:])[:1]:
            problem = f"{cells[row, width + column]!r} lies beyond the header's {width} columns"
            raise line_error(
                source, lines[row], f"{problem}. Name its column, or quote a value that was split"
            )
        used = filled.any(axis=1)
        line_blocks.append(lines[used])
        cell_blocks.append(cells if used.all() else cells[used])
    columns = [np.concatenate([cells[:, column] for cells in cell_blocks]) for column in range(width)]
    return np.concatenate(line_blocks), columns
