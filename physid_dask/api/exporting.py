"""A store's scores and rates in files for other tools."""

import os
from typing import Any

from physid_dask import files
from physid_dask.api.exported_tables import csv_table, latex_table
from physid_dask.errors import InputError
from physid_dask.methods.registry import class_of
from physid_dask.store.finished import finished_record
from physid_dask.store.record import Record

TABLES = {"csv": csv_table, "latex": latex_table}
FORMATS = ("bob", "parquet", *TABLES)


def export(
    store: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    format: str,
    method: Any = None,
    both_directions: bool = False,
) -> str:
    """Write one method's pairs (`bob`, `parquet`) or a table of rates (`csv`, `latex`); return the path.

    The pairs are those that the store's rates count. A symmetric method's are written once, or with
    `both_directions` once for each of their probes, which ranks need. `method` is a name in the store,
    or the class of your own method where its scores were not kept.
    """
    if format not in FORMATS:
        raise InputError(f"there is no format {format!r}: choose from {', '.join(FORMATS)}")
    root, path = files.resolve(store), files.resolve(out)
    record = finished_record(root)
    _check_target(path, root, record)
    names, cls = _chosen(root, record, method)
    files.make_folder(os.path.dirname(path))
    if format in TABLES:
        if both_directions:
            raise InputError(f"--both-directions goes with the formats bob and parquet, not {format}")
        with files.writing(path, like=root) as file:
            file.write(TABLES[format]({name: record.methods[name].summary for name in names}).encode())
        return path
    if len(names) > 1:
        raise InputError(f"{root} holds {', '.join(names)}: choose one with --method")
    from physid_dask.api import exported_pairs

    pairs = exported_pairs.Pairs(root, record, names[0], cls, both_directions)
    write = exported_pairs.write_bob if format == "bob" else exported_pairs.write_parquet
    with files.writing(path, like=root) as file:
        write(file, pairs)
    return path


def _chosen(root: str, record: Record, method: Any) -> tuple[list[str], Any]:
    """The methods' names, and the class if the caller named one."""
    if method is None:
        return list(record.methods), None
    is_name = isinstance(method, str) and (method in record.methods or ":" not in method)
    cls: Any = None if is_name else class_of(method)
    name = method if is_name else cls.name
    if name not in record.methods:
        raise InputError(f"{root} holds {', '.join(record.methods)}, not {name}")
    return [name], cls


def _check_target(path: str, root: str, record: Record) -> None:
    if files.is_remote(path) or (os.path.exists(path) and not os.path.isfile(path)):
        raise InputError(f"--out must name a file on a local disk, which {path} is not")
    real = os.path.realpath(path)
    if real.startswith(os.path.join(os.path.realpath(root), "")):
        raise InputError(f"{path} lies inside the store: export to another place")
    if real == os.path.realpath(record.data):
        raise InputError(f"{path} is the store's manifest: export under another name")
