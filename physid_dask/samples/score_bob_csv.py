"""The CSV that bob.bio.base writes: a line for each pair, often millions of them."""

from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from physid_dask import files
from physid_dask.errors import InputError
from physid_dask.samples.score_cells import as_scores, numbered, probe_numbers
from physid_dask.samples.score_layout import numbered_rows, top_lines
from physid_dask.samples.scores import Scores
from physid_dask.samples.table import column_name, find_header, line_error

BYTES_AT_ONCE = 2**23
BOB_COLUMNS = ("probe_subject_id", "bio_ref_subject_id", "score")
BOB_PROBE_NAMES = ("probe_template_id", "probe_key", "probe_reference_id")
"""The first of these that a file has names its probes. They differ between versions of bob."""


def read_bob_csv(source: str) -> Scores | None:
    """None if the file has no header of bob's."""
    titles, delimiter = find_header(top := top_lines(source), BOB_COLUMNS)
    if not any(name in column_name(top[titles]) for name in BOB_COLUMNS[:2]):
        return None
    names = [column_name(heading) for heading in next(numbered_rows(source, titles, delimiter))[1]]
    for name in BOB_COLUMNS:
        if names.count(name) != 1:
            raise line_error(
                source, titles + 1, f"bob's CSV needs one column {name!r}, not {names.count(name)}"
            )
    wanted = [*BOB_COLUMNS, *[name for name in BOB_PROBE_NAMES if name in names][:1]]
    table = _parse_csv(source, titles, delimiter, len(names), {name: names.index(name) for name in wanted})
    if not len(table):
        raise InputError(f"{source}: there is no score below the header")

    def blame(index: int, problem: str) -> InputError:
        rows = (line for line, row in numbered_rows(source, titles, delimiter) if len(row) == len(names))
        return line_error(source, next(islice(rows, index + 1, None)), problem)

    (own, subject), labels = numbered(table[wanted[0]], table[wanted[1]])
    kept, cells = slice(None), table["score"]
    # Joining files repeats the header, and spreadsheets leave rows of empty cells.
    if odd := [number for number, label in enumerate(labels) if column_name(label) in ("", *BOB_COLUMNS)]:
        cells = cells.cast(pa.string())
        skipped = np.isin(own, odd) & np.isin(subject, odd)
        skipped &= np.asarray(pc.match_substring_regex(cells, r"(?i)^\s*(score)?\s*$"))
        for index in np.flatnonzero((np.isin(own, odd) | np.isin(subject, odd)) & ~skipped)[:1]:
            raise blame(index, "a subject's id is missing")
        kept, cells = ~skipped, pc.if_else(skipped, "nan", cells)  # type: ignore[assignment]
    values = as_scores(cells, delimiter, blame)[kept]
    own, subject = own[kept], subject[kept]
    if len(wanted) == len(BOB_COLUMNS) or not len(values):
        return Scores("bob CSV", values, own == subject, True, labels=labels)
    [probe], _ = numbered(table[wanted[-1]])
    return Scores("bob CSV", values, own == subject, True, probe_numbers(probe[kept], own), subject, labels)


def _parse_csv(source: str, titles: int, delimiter: str, width: int, wanted: dict[str, int]) -> pa.Table:
    names = {index: name for name, index in wanted.items()}
    columns = [names.get(index, str(index)) for index in range(width)]
    types = dict.fromkeys(wanted, pa.dictionary(pa.int32(), pa.string()))

    def parse(score: pa.DataType) -> pa.Table:
        with files.open_binary(source) if files.is_remote(source) else pa.OSFile(source) as file:
            return pyarrow.csv.read_csv(
                file,
                pyarrow.csv.ReadOptions(skip_rows=titles + 1, column_names=columns, block_size=BYTES_AT_ONCE),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=list(wanted), column_types=types | {"score": score}, null_values=[]
                ),
            )

    with suppress(pa.ArrowInvalid):
        return parse(pa.float64())
    try:
        return parse(pa.string())  # for empty cells, decimal commas, or to name the cell at fault
    except pa.ArrowInvalid as error:
        # Arrow parses blocks in parallel, so it knows no line numbers.
        for line, row in numbered_rows(source, titles, delimiter):
            if len(row) != width and (len(row) > 1 or row[0].strip()):
                raise line_error(
                    source, line, f"{len(row)} values for the header's {width} columns"
                ) from None
        raise InputError(f"{source}: {error}") from None
