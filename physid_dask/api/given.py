"""Samples that the caller gives outside a job, with their annotations."""

import os
from collections.abc import Mapping
from typing import Any

from physid_dask import files
from physid_dask.errors import InputError
from physid_dask.methods.base import Method
from physid_dask.samples.manifest import FILE_ANNOTATIONS, MAX_ROWS
from physid_dask.samples.sample import Sample
from physid_dask.samples.table import as_numbers, read_table


def given_sample(method: Method, path: str | os.PathLike[str], annotations: Mapping[str, Any]) -> Sample:
    """The sample as a manifest's row would give it: with absolute paths, and numbers as numbers."""
    if unread := [name for name in annotations if name not in method.annotations]:
        known = ", ".join(method.annotations) or "none"
        raise InputError(f"method {method.name} reads no annotation {unread[0]!r}; it reads: {known}")
    cells = {
        name: files.existing_file(cell) if name in FILE_ANNOTATIONS else _number_or_text(cell)
        for name, cell in annotations.items()
        if cell is not None and cell != ""
    }
    if "subject" in cells:
        cells["subject"] = str(annotations["subject"])  # 007 is not 7
    return Sample(files.existing_file(path), cells)


def listed_samples(method: Method, data: str | os.PathLike[str]) -> list[tuple[str, Sample]]:
    """The ids and samples of a manifest whose subjects are unknown. A column `subject` is ignored."""
    table = read_table(files.existing_file(data), ("id", "path"), MAX_ROWS)
    if "path" not in table.columns:
        raise table.header_error("no column 'path'")
    names = [name for name in method.annotations if name in table.columns and name != "subject"]

    def meaning(name: str, cell: str) -> Any:
        if name in ("path", *FILE_ANNOTATIONS):
            return files.resolve(cell.replace("\\", "/"), os.path.dirname(table.source))
        return _number_or_text(cell, table.decimal_comma)

    samples = []
    for row, path in enumerate(table.columns["path"].tolist()):
        try:
            cells = {name: meaning(name, cell) for name in names if (cell := table.columns[name][row])}
            samples.append(given_sample(method, meaning("path", path), cells))
        except InputError as error:
            raise table.error(row, str(error)) from None
    return list(zip(table.columns.get("id", table.columns["path"]).tolist(), samples, strict=True))


def _number_or_text(cell: Any, decimal_comma: bool = False) -> Any:
    numbers = as_numbers([cell], decimal_comma) if isinstance(cell, str) else None
    return cell if numbers is None else numbers.item()
