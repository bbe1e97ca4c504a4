"""How a score file in text is laid out, told from its first lines."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

from physid_dask.errors import InputError
from physid_dask.samples.score_cells import is_score
from physid_dask.samples.table import TOP_LINES, open_text, row_blocks

SPACES = " "
NO_DATA = r'^([\s,;|"]*$|"?#|"?sep=."?\s*$)'
"""An empty row, a comment, or Excel's note of the delimiter."""
SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")
"""Labels of the rows that people add below a table."""
_HEADING = re.compile(r"(score|similarit(y|ies)|distance)s?\W*$", re.IGNORECASE)
_FRACTION = r"-?\d*\.\d+([eE][-+]?\d+)?"


def top_lines(source: str) -> list[str]:
    with open_text(source) as text:
        top = list(islice(text, TOP_LINES))
    if all(re.match(NO_DATA, line) for line in top):
        raise InputError(f"{source}: there is no score in its first {TOP_LINES} lines")
    return top


def numbered_rows(source: str, titles: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The header and the rows below it, with their line numbers."""
    with open_text(source) as text:
        for lines, rows in row_blocks(source, text, titles, delimiter):
            yield from ((line, row) for line, row in zip(lines.tolist(), rows, strict=True) if row)


def fields(line: str, delimiter: str) -> list[str]:
    return [field.strip(' "') for field in line.strip().rstrip(delimiter).split(delimiter.strip(" ") or None)]


@dataclass(frozen=True)
class Layout:
    source: str
    top: list[str]
    delimiter: str
    """The one under which most lines end in a score."""
    width: int
    """The usual number of fields."""

    @staticmethod
    def of(source: str, least_width: int) -> "Layout":
        top = top_lines(source)
        lines = [line for line in top if not re.match(NO_DATA, line)]

        def widths(delimiter: str) -> list[int]:
            # A list's "0,5" must not pass for two fields, nor "1, 0.5" for fields set apart by spaces.
            rows = [fields(line, delimiter) for line in lines if delimiter != SPACES or ", " not in line]
            fewest = least_width if delimiter == SPACES else 2
            return [len(row) for row in rows if len(row) >= fewest and is_score(row[-1])]

        delimiter = max((";", "\t", SPACES, ",", "|"), key=lambda candidate: len(widths(candidate)))
        if not widths(delimiter):
            delimiter = next((mark for mark in ";\t,|" if mark in lines[-1].strip().rstrip(mark)), SPACES)
        [(width, _)] = Counter(widths(delimiter) or [len(fields(lines[-1], delimiter))]).most_common(1)
        return Layout(source, top, delimiter, width)

    def _rows(self) -> list[tuple[int, list[str]]]:
        return [
            (index, fields(line, self.delimiter))
            for index, line in enumerate(self.top)
            if not re.match(NO_DATA, line)
        ]

    def lines_of_heading(self) -> int:
        """The lines down to a header that names the scores. Without one, a title might be a damaged pair."""
        above = takewhile(lambda row: len(row[1]) != self.width or not is_score(row[1][-1]), self._rows())
        return max((index + 1 for index, row in above if _HEADING.search(row[-1])), default=0)

    def matrix_header(self) -> int | None:
        """The index of the line that labels a matrix's columns, if the lines below it are a matrix's rows."""
        width = self.width
        rows = [(index, fields(line, self.delimiter)) for index, line in enumerate(self.top) if line.strip()]
        rows = [(index, row) for index, row in rows if len(row) >= max(width - 1, 2) and any(row)]
        if width < 3 or len(rows) < 2 or self.lines_of_heading() > rows[0][0]:
            return None
        (index, header), body = rows[0], [row for _, row in rows[1:]]
        if _HEADING.search(header[-1]) or (header[0] and is_score(header[0]) and len(header) == width):
            return None
        numbers = sum(all(map(is_score, row[1:])) for row in body)
        # bob's columns may be all numbers too, and then only a header sets a matrix apart.
        labelled = len(header) < width or not is_score(header[-1]) or width > 5
        labelled |= {row[0] for row in body} <= set(header[1:])
        return index if not header[0] or (labelled and 2 * numbers >= len(body)) else None

    def check_one_score_a_line(self) -> None:
        """A row of scores must not pass for ids and one score."""
        rows = [row for _, row in self._rows()]
        if sum(bool(row[1:] and re.fullmatch(_FRACTION, row[-2])) for row in rows) > len(rows) / 2:
            raise InputError(
                f"{self.source} has several scores on a line, or a column after its scores. A list has one "
                "score, last; a matrix needs labels in its first row and column, or saving as .npy"
            )
