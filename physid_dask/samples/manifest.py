"""The samples of a job, from a CSV manifest or a folder with one subfolder for each subject."""

import functools
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from physid_dask import files
from physid_dask.errors import InputError, some_of
from physid_dask.samples.folder import missing_files, samples_in
from physid_dask.samples.formats import PHOTO_SUFFIXES
from physid_dask.samples.table import TEXT, Table, as_numbers, column_name, misleading_subject, read_table

MAX_ROWS = 5_000_000
FILE_ANNOTATIONS = ("mask", "landmarks")
EXACT = ("id", "subject", "path", *FILE_ANNOTATIONS)
"""Columns in which letter case always matters."""
NUMBER_ANNOTATIONS = ("pith_x", "pith_y")


@dataclass(frozen=True, eq=False)
class Manifest:
    source: str
    """The absolute path of the manifest or the folder."""
    ids: list[str]
    subjects: list[str]
    paths: list[str] | None
    """Absolute; None where the features were computed elsewhere."""
    columns: dict[str, np.ndarray]
    """Every column but `id` and `subject`: int64, float64 with NaN for empty cells, or text."""
    codes: np.ndarray | None = None
    """The column `code` as it was written, with any leading zeros."""

    def __len__(self) -> int:
        return len(self.ids)

    def column(self, name: str) -> np.ndarray:
        """Any column, `id` and `subject` too, by its heading."""
        key = column_name(name)
        if key in ("id", "subject"):
            return np.array(self.ids if key == "id" else self.subjects, TEXT)
        if key not in self.columns:
            known = some_of(["id", "subject", *self.columns], 30)
            raise InputError(f"{self.source} has no column {name!r}. Its columns are: {known}")
        return self.columns[key]

    def with_one_spelling(self) -> "Manifest":
        """With the values of a column that differ only in letter case all spelled as most of them are."""
        columns = dict(self.columns)
        for name, column in self.columns.items():
            if column.dtype.kind == "T" and name not in EXACT:
                cells = column.tolist()
                ranked = sorted(Counter(cells).items(), key=lambda entry: entry[::-1])
                usual = {cell.casefold(): cell for cell, _ in ranked}
                columns[name] = np.array([usual[cell.casefold()] for cell in cells], TEXT)
        return replace(self, columns=columns)

    def select(self, spec: str | Mapping[str, object], option: str) -> np.ndarray:
        """Which rows match `COL=A,B`, or every entry of a mapping from column to value or values.

        `option` is the name under which the user gave `spec`, for messages.
        """
        chosen = np.ones(len(self), bool)
        try:
            for name, values in _conditions(spec):
                chosen &= self._rows_with(name, values)
        except InputError as error:
            raise InputError(f"{option}: {error}") from None
        if not chosen.any():
            raise InputError(f"{option}: no row of {self.source} meets all of {spec}")
        return chosen

    def annotations(self, row: int, names: Sequence[str]) -> dict[str, float | int | str]:
        """A row's non-empty cells in those of the columns that exist. Files are absolute paths."""
        cells = {name: self.columns[name].item(row) for name in names if name in self.columns}
        cells |= {"subject": self.subjects[row]} if "subject" in names else {}
        return {
            name: _resolver(self.source)(cell) if name in FILE_ANNOTATIONS else cell
            for name, cell in cells.items()
            if _is_given(cell)
        }

    def _rows_with(self, name: str, values: list[str]) -> np.ndarray:
        column = self.column(name)
        cells = column.tolist()
        present = set(cells)
        wanted = set()
        for value in values:
            number = None if column.dtype.kind == "T" else as_numbers([value])
            cell = value if number is None else number.item()
            if cell not in present and column.dtype.kind == "T" and column_name(name) not in EXACT:
                spellings = [other for other in present if other.casefold() == value.casefold()]
                cell = spellings[0] if len(spellings) == 1 else cell
            if cell not in present:
                known = some_of(sorted(filter(_is_given, present)), 20)
                raise InputError(f"no row of {self.source} has {name}={value}. Its values are: {known}")
            wanted.add(cell)
        return np.fromiter(map(wanted.__contains__, cells), bool, len(cells))


def read_manifest(
    data: str | os.PathLike[str], *, need_files: bool = True, suffixes: Collection[str] = PHOTO_SUFFIXES
) -> Manifest:
    """Read and check a CSV manifest, or list a folder with one subfolder for each subject.

    Without `need_files`, `id` can stand in for `path` and no file has to exist. Of a folder's files,
    those with one of the `suffixes` are samples.
    """
    source = files.resolve(data)
    try:
        if files.is_file(source):
            return _from_table(read_table(source, ("id", "path", "subject"), MAX_ROWS), need_files)
        if files.exists(source):
            return _from_folder(source, need_files, suffixes)
    except OSError as error:
        raise InputError(f"{source} cannot be read: {error.strerror or error}") from error
    raise InputError(f"{source}: no such file or folder")


def _from_folder(folder: str, need_files: bool, suffixes: Collection[str]) -> Manifest:
    ids = samples_in(folder, suffixes)
    if len(ids) > MAX_ROWS:
        raise InputError(f"{folder}: more than the limit of {MAX_ROWS:,} samples")
    subjects = [path.partition("/")[0].strip() for path in ids]
    paths = [f"{folder}/{path}" for path in ids] if need_files else None
    return Manifest(folder, ids, subjects, paths, {"path": np.array(ids, TEXT)})


def _from_table(table: Table, need_files: bool) -> Manifest:
    id_column = "id" if "id" in table.columns else "path"
    required = ["path" if need_files else id_column, "subject", id_column]
    for name in required:
        if name not in table.columns:
            wanted = "'id' or 'path'" if name == "path" and not need_files else repr(name)
            raise table.header_error(f"no column {wanted}. Found: {some_of(list(table.columns), 30)}")
    if not len(table.lines):
        raise table.header_error("no rows below the header")
    for name in required:
        if (empty := table.columns[name] == "").any():
            raise table.error(int(empty.argmax()), f"the {name} is empty")

    ids = table.columns[id_column].tolist()
    subjects = table.columns["subject"].tolist()
    _check_unique(table, ids, id_column)
    if fault := misleading_subject(subjects):
        raise table.error(subjects.index(fault[0]), fault[1])
    columns = {name: _typed(table, name) for name in table.columns if name not in ("id", "subject")}
    paths = None
    if need_files:
        _check_number_annotations(table, columns)
        paths, _ = _existing_files(table, "path")
        for name in FILE_ANNOTATIONS:
            if name in columns:
                _, columns[name] = _existing_files(table, name)
    return Manifest(table.source, ids, subjects, paths, columns, table.columns.get("code"))


def _typed(table: Table, name: str) -> np.ndarray:
    text = table.columns[name]
    numbers = None if name in ("path", *FILE_ANNOTATIONS) else as_numbers(text.tolist(), table.decimal_comma)
    return text if numbers is None else numbers


def _check_unique(table: Table, ids: list[str], column: str) -> None:
    if len(set(ids)) == len(ids):
        return
    first_row: dict[str, int] = {}
    for row, sample in enumerate(ids):
        if (first := first_row.setdefault(sample, row)) != row:
            note = "" if column == "id" else " (with no id column, the path is the id)"
            raise table.error(row, f"duplicate id {sample!r}, first on line {table.lines[first]}{note}")


def _check_number_annotations(table: Table, columns: dict[str, np.ndarray]) -> None:
    for name in NUMBER_ANNOTATIONS:
        if name in columns and columns[name].dtype.kind == "T":
            cells = columns[name].tolist()
            # Where each cell is a number by itself, the column mixes decimal commas and points.
            for decimal_comma in (table.decimal_comma, False):
                for row, cell in enumerate(cells):
                    if as_numbers([cell], decimal_comma) is None:
                        advice = "Write numbers like 120.5, and leave unknown cells empty"
                        raise table.error(row, f"cannot read {name} {cell!r} as a number. {advice}")


def _existing_files(table: Table, name: str) -> tuple[list[str], np.ndarray]:
    """The absolute paths in a column's non-empty cells, and the column with accents spelled as on disk."""
    column, resolve = table.columns[name], _resolver(table.source)
    rows = np.flatnonzero(column != "")
    paths = []
    try:
        for cell in filter(None, column.tolist()):
            paths.append(resolve(cell))
    except InputError as error:
        raise table.error(rows[len(paths)], str(error)) from None
    lost = missing_files(paths)
    # macOS writes an accent as a character of its own, Windows and Linux do not.
    for form in ("NFC", "NFD"):
        if accented := [index for index in lost if not paths[index].isascii()]:
            column = column.copy()
            for index in accented:
                column[rows[index]] = unicodedata.normalize(form, column[rows[index]])
                paths[index] = resolve(column[rows[index]])
            lost = [lost[index] for index in missing_files([paths[index] for index in lost])]
    if lost:
        rows = rows[lost]
        raise table.error(
            rows[0],
            f"{len(rows):,} of {len(paths):,} files in the column {name!r} not found: "
            f"{some_of(table.columns[name][rows].tolist())}. Paths are relative to the manifest's folder",
        )
    return paths, column


def _resolver(source: str) -> Callable[[str], str]:
    """Makes the paths in a manifest absolute, resolving each folder only once."""

    @functools.cache
    def absolute(folder: str) -> str:
        return files.resolve(folder, os.path.dirname(source)).rstrip("/")

    def resolve(written: str) -> str:
        folder, slash, name = written.replace("\\", "/").rpartition("/")
        return f"{absolute(folder + slash)}/{name}"

    return resolve


def _conditions(spec: str | Mapping[str, object]) -> list[tuple[str, list[str]]]:
    if isinstance(spec, str):
        name, _, listed = spec.partition("=")
        values = [value.strip() for value in listed.split(",")]
        if not name.strip() or not all(values):
            raise InputError(f"expected COLUMN=VALUE or COLUMN=A,B, not {spec!r}")
        return [(name.strip(), values)]
    return [(name, _listed(value)) for name, value in spec.items()]


def _listed(value: object) -> list[str]:
    values = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [str(value).strip() for value in values]


def _is_given(cell: object) -> bool:
    return cell != "" and cell == cell  # NaN differs from itself.
