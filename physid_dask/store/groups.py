"""Writing zarr metadata and the small arrays, and reading whole arrays back strictly.

Like `chunks`, it does without zarr, whose import and event loop would take most of a short command's time.
"""

import json
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from physid_dask import files
from physid_dask.errors import DamagedError
from physid_dask.store.chunks import TEXT, compression, encode_chunk, read_chunk
from physid_dask.store.record import METADATA

Variables = Mapping[str, tuple[Sequence[str], Any]]
"""Dimension names and values, by name."""
FILL_VALUES = {"b": False, "i": 0, "u": 0, "f": "NaN", "c": [0.0, 0.0]}
"""Those of `chunks.blank` in JSON, by NumPy's kind of type."""


class Groups:
    """Groups built in memory, to be published together. Parents that are not added come out bare."""

    def __init__(self) -> None:
        self._nodes: dict[str, dict[str, Any]] = {}
        self._chunks: dict[str, bytes] = {}

    def add_group(
        self, path: str, variables: Variables | None = None, attributes: Mapping[str, Any] | None = None
    ) -> None:
        self._add(path, _node("group", attributes or {}))
        for name, (dimensions, values) in (variables or {}).items():
            self.add_values(f"{path}/{name}", dimensions, values)

    def add_values(self, path: str, dimensions: Sequence[str], values: Any, **attributes: Any) -> None:
        values = np.asarray(values)
        dtype = TEXT if values.dtype.kind in "TUSO" else values.dtype.name
        chunks = tuple(max(size, 1) for size in values.shape)
        self.add_array(path, dimensions, values.shape, chunks, dtype, **attributes)
        if values.size:
            cells = values.astype("T").astype(object) if dtype == TEXT else values.astype(dtype, copy=False)
            self._chunks[_chunk_name(path, [0] * values.ndim)] = encode_chunk(cells)

    def add_array(
        self,
        path: str,
        dimensions: Sequence[str],
        shape: tuple[int, ...],
        chunks: tuple[int, ...],
        dtype: str,
        **attributes: Any,
    ) -> None:
        """An array's metadata, in the encoding that `chunks.encode_chunk` writes."""
        assert len(dimensions) == len(shape)
        itemsize = 1 if dtype == TEXT else np.dtype(dtype).itemsize
        as_bytes = _named("bytes", endian="little") if itemsize > 1 else {"name": "bytes"}
        array = {
            "shape": list(map(int, shape)),
            "data_type": "string" if dtype == TEXT else dtype,
            "chunk_grid": _named("regular", chunk_shape=list(map(int, chunks))),
            "chunk_key_encoding": _named("default", separator="/"),
            "fill_value": "" if dtype == TEXT else FILL_VALUES[np.dtype(dtype).kind],
            "codecs": [
                _named("vlen-utf8") if dtype == TEXT else as_bytes,
                _named("blosc", typesize=itemsize, **compression(dtype), blocksize=0),
                {"name": "crc32c"},
            ],
            "storage_transformers": [],
        }
        names = {"dimension_names": list(dimensions)} if dimensions else {}
        self._add(path, array | names | _node("array", attributes))

    def _add(self, path: str, node: dict[str, Any]) -> None:
        if path in self._nodes:
            raise ValueError(f"two arrays or groups are named {path}")
        self._nodes[path] = node

    def files(self) -> dict[str, bytes]:
        parents = {str(parent) for path in self._nodes for parent in PurePosixPath(path).parents[:-1]}
        nodes = self._nodes | dict.fromkeys(sorted(parents - self._nodes.keys()), _node("group", {}))
        metadata = {f"{path}/{METADATA}": json.dumps(node, indent=2).encode() for path, node in nodes.items()}
        return metadata | self._chunks


def _node(kind: str, attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {"attributes": dict(attributes), "zarr_format": 3, "node_type": kind}


def _named(name: str, **configuration: Any) -> dict[str, Any]:
    return {"name": name, "configuration": configuration}


def _chunk_name(path: str, index: Sequence[int]) -> str:
    return "/".join([path, "c", *map(str, index)])


def chunks_of(path: str, array: Mapping[str, Any]) -> dict[str, tuple[slice, ...]]:
    """Given an array's metadata, the name of each chunk and the part of the array that it holds."""
    chunk_shape = array["chunk_grid"]["configuration"]["chunk_shape"]
    axes = [
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(array["shape"], chunk_shape, strict=True)
    ]
    indices = product(*(range(len(axis)) for axis in axes))
    return {_chunk_name(path, index): part for index, part in zip(indices, product(*axes), strict=True)}


def read_metadata(root: str, path: str) -> dict[str, Any]:
    try:
        return dict(json.loads(files.read(f"{root}/{path}/{METADATA}")))
    except (ValueError, TypeError, FileNotFoundError) as error:
        raise DamagedError(f"{root}/{path}") from error


def read_values(root: str, path: str) -> np.ndarray:
    array = read_metadata(root, path)
    try:
        dtype = TEXT if array["data_type"] == "string" else array["data_type"]
        chunk_shape = tuple(array["chunk_grid"]["configuration"]["chunk_shape"])
        values = np.empty(array["shape"], "T" if dtype == TEXT else dtype)

        def fill(chunk: tuple[str, tuple[slice, ...]]) -> None:
            name, part = chunk
            used = tuple(slice(axis.stop - axis.start) for axis in part)
            values[part] = read_chunk(f"{root}/{name}", chunk_shape, dtype)[used]

        chunks = chunks_of(path, array).items()
        if len(chunks) > 1:
            files.in_parallel(fill, chunks)
        elif chunks:
            fill(*chunks)
    except (ValueError, KeyError, TypeError, DamagedError) as error:
        raise DamagedError(f"{root}/{path}") from error
    return values
