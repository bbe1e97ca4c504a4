"""Score files with a score at the end of each line: bob's columns, and plain lists."""

import re
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from physid_dask.errors import InputError
from physid_dask.samples.score_cells import Blame, as_scores, numbered, probe_numbers
from physid_dask.samples.score_layout import NO_DATA, SPACES, SUMMARIES, Layout, fields
from physid_dask.samples.score_matrix import read_matrix
from physid_dask.samples.scores import Scores
from physid_dask.samples.table import line_error, open_text

BYTES_AT_ONCE = 1 << 20
_ID_OR_COMMENT = r'^"?#[^\s#].*\d"?$'
_LABELS = {"1": True, "+1": True, "-1": False, "0": False}
_MEND = "Mend the line, or begin it with '# ' to skip it"


def read_labelled(source: str) -> Scores:
    """A file that itself tells genuine pairs from impostors."""
    layout = Layout.of(source, least_width=2)
    if (header := layout.matrix_header()) is not None:
        return read_matrix(source, header, layout.delimiter)
    if layout.width > 2:
        layout.check_one_score_a_line()
    if layout.width == 1:
        raise InputError(
            f"{source} has one value on each line. Give two files: the genuine scores, then the impostors'"
        )
    if layout.width not in (2, 4, 5):
        raise InputError(
            f"{source} has {layout.width} columns. Expected are bob's 2, 4 or 5 columns, a header with "
            "probe_subject_id, bio_ref_subject_id and score, or a matrix with labelled rows and columns"
        )
    titles = layout.lines_of_heading()
    if titles and not fields(layout.top[titles - 1], layout.delimiter)[0]:
        raise line_error(source, titles, "the first column has no heading. If it numbers the rows, remove it")
    # With another delimiter, a heading or 0 as a label, it is not bob's file and may hold distances.
    similarity = True if layout.delimiter in " \t" and not titles else None
    return _read_two_columns(layout, similarity) if layout.width == 2 else _read_named(layout, similarity)


def read_list(source: str) -> np.ndarray:
    """The last value of each line."""
    layout = Layout.of(source, least_width=1)
    if layout.matrix_header() is not None:
        raise InputError(f"{source} is a labelled matrix, not a list of scores: give it alone")
    layout.check_one_score_a_line()
    return _read_fields(layout, ())[0]


def _read_two_columns(layout: Layout, similarity: bool | None) -> Scores:
    """`label score`."""
    values, columns, blame = _read_fields(layout, (0,))
    [label], labels = numbered(*columns)
    labels = [re.sub(r"\.0*(e\+0+)?$", "", text) for text in labels]  # as numpy.savetxt writes them
    for index in np.flatnonzero(np.array([text not in _LABELS for text in labels])[label])[:1]:
        raise blame(index, f"the label {labels[label[index]]!r} is not 1 (genuine) or -1 (impostor)")
    if "0" in labels and "-1" in labels:
        raise blame(int(np.argmax(label == labels.index("0"))), "the label 0 stands beside 1 and -1")
    genuine = np.array([_LABELS[text] for text in labels])[label]
    return Scores("2 columns", values, genuine, None if "0" in labels else similarity)


def _read_named(layout: Layout, similarity: bool | None) -> Scores:
    """`claimed_id [model] real_id probe score`."""
    values, columns, blame = _read_fields(layout, (0, -3, -2))
    (subject, own), labels = numbered(*columns[:2])
    if "" in labels:
        missing = (subject == labels.index("")) | (own == labels.index(""))
        raise blame(int(missing.argmax()), f"a subject's id is missing. {_MEND}")
    [name], _ = numbered(columns[2])
    probe = probe_numbers(name, own)
    return Scores(f"{layout.width} columns", values, own == subject, similarity, probe, subject, labels)


def _read_fields(layout: Layout, wanted: tuple[int, ...]) -> tuple[np.ndarray, list[pa.ChunkedArray], Blame]:
    """The scores that end the lines, and the `wanted` fields before them."""
    source, delimiter, titles = layout.source, layout.delimiter, layout.lines_of_heading()
    numbers, scores, labels, start, last = [], [], [], titles + 1, ""
    with open_text(source) as text:
        heading = _trimmed(list(islice(text, titles)), delimiter).to_pylist()
        # Joining files repeats the heading.
        skipped = "|".join([NO_DATA, *(f"^{re.escape(line)}$" for line in heading)])
        while block := text.readlines(BYTES_AT_ONCE):
            lines = _trimmed(block, delimiter)
            kept = ~np.asarray(pc.match_substring_regex(lines, skipped))
            for index in np.flatnonzero(~kept).tolist():
                line = block[index]
                if re.match(_ID_OR_COMMENT, line) and len(fields(line, delimiter)) == layout.width > 3:
                    advice = "Put a space after # in a comment, and start no id with #"
                    raise line_error(source, start + index, f"a comment or a pair? {advice}")
            numbers.append(start + np.flatnonzero(kept))
            start += len(block)
            lines, blame = lines.filter(kept), partial(_row_error, source, numbers[-1])
            last = lines[-1].as_py() if len(lines) else last
            if '"' in "".join(block):
                _check_quotes(lines, delimiter, blame)
            rows = _split(lines, layout, blame)
            cells = [pc.utf8_trim(pc.list_element(rows, at % layout.width), ' "') for at in (*wanted, -1)]
            scores.append(as_scores(cells.pop(), delimiter, blame))
            labels.append([column.dictionary_encode() for column in cells])
    if not last:
        raise InputError(f"{source}: there is no score below the header")
    blame = partial(_row_error, source, np.concatenate(numbers))
    if not wanted and (label := fields(last, delimiter)[0]).lower().rstrip(":") in SUMMARIES:
        raise blame(-1, f"the row {label!r} holds no score of a pair. Remove it")
    columns = [pa.chunked_array(chunks) for chunks in zip(*labels, strict=True)]
    return np.concatenate(scores), columns, blame


def _trimmed(lines: list[str], delimiter: str) -> pa.Array:
    return pc.utf8_rtrim(pc.utf8_trim_whitespace(pa.array(lines, pa.string())), delimiter)


def _check_quotes(lines: pa.Array, delimiter: str, blame: Blame) -> None:
    """`_split` pays them no heed."""
    whole = pc.match_substring_regex(lines, f'^[^"]*("[^"{delimiter}]*"[^"]*)*$')
    for index in np.flatnonzero(~np.asarray(whole))[:1]:
        advice = f"No id may hold {delimiter!r}, and scores need a decimal point"
        raise blame(index, f"the quotation marks in {lines[index].as_py()[:80]!r} span two columns. {advice}")


def _split(lines: pa.Array, layout: Layout, blame: Blame) -> pa.Array:
    """The fields of each line. Any that would land in the wrong column are refused."""
    delimiter = layout.delimiter
    rows = pc.utf8_split_whitespace(lines) if delimiter == SPACES else pc.split_pattern(lines, delimiter)
    widths = np.asarray(pc.list_value_length(rows))
    for index in np.flatnonzero(widths != layout.width)[:1]:
        raise blame(index, f"{widths[index]} values where most lines have {layout.width}. {_MEND}")
    # Such as the header ",0" of pandas, or a sum below the scores.
    unnamed = np.asarray(pc.starts_with(lines, delimiter))
    if unnamed.any() and not unnamed.all():
        raise blame(int(unnamed.argmax()), f"the first value is missing. {_MEND}")
    return rows


def _row_error(source: str, lines: np.ndarray, index: int, problem: str) -> InputError:
    return line_error(source, lines[index], problem)
