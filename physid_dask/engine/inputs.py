"""Where a method's samples come from, and the key that stands for the content of each."""

import hashlib
from collections import defaultdict
from typing import Any

import numpy as np

from physid_dask import files
from physid_dask.digest import DIGEST_LENGTH, digest
from physid_dask.engine.runner import Runner
from physid_dask.errors import InputError
from physid_dask.methods.base import ArrayMethod, Comparer, Method
from physid_dask.samples.cube import companions
from physid_dask.samples.manifest import FILE_ANNOTATIONS, Manifest
from physid_dask.samples.sample import Sample
from physid_dask.store.inputs import open_array, read_rows

KEY = f"S{DIGEST_LENGTH}"
BYTES_AT_ONCE = 2**24
Prepared = dict[int, dict[Any, Any]]
"""By row, what the shared steps gave for the training samples."""


class Inputs:
    """A job's sources. Methods that read the same files share one, so each is hashed once."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._digests: dict[str, str] = {}
        self._prepared: Prepared = {}
        self._sources: dict[Any, FileInput | ArrayInput] = {}

    def source_for(self, method: Comparer) -> "FileInput | ArrayInput":
        if isinstance(method, Method):
            return self.files_with(method.annotations)
        assert isinstance(method, ArrayMethod)
        source = ArrayInput(self._manifest, method)
        return self._sources.setdefault(tuple(source.paths.items()), source)

    def files_with(self, annotations: tuple[str, ...]) -> "FileInput | ArrayInput":
        source = FileInput(self._manifest, annotations, self._digests, self._prepared)
        return self._sources.setdefault(annotations, source)


class _Source:
    _keys: tuple[np.ndarray, np.ndarray] | None = None

    def keys(self, runner: Runner) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the key of all that its template depends on, and that of its content alone."""
        self._keys = self._keys or self._hash(runner)
        return self._keys

    def _hash(self, runner: Runner) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError


class FileInput(_Source):
    """One file for each sample. All rows here are the manifest's."""

    def __init__(
        self, manifest: Manifest, annotations: tuple[str, ...], digests: dict[str, str], prepared: Prepared
    ) -> None:
        assert manifest.paths is not None
        self._manifest, self._paths, self._names = manifest, manifest.paths, annotations
        self._digests = digests
        self.prepared = prepared

    def sample(self, row: int) -> Sample:
        annotations = self._manifest.annotations(row, self._names)
        return Sample(self._paths[row], annotations, dict(self.prepared.get(row, {})))

    def _hash(self, runner: Runner) -> tuple[np.ndarray, np.ndarray]:
        samples = [self.sample(row) for row in range(len(self._paths))]
        annotated = [
            path
            for sample in samples
            for name, path in sample.annotations.items()
            if name in FILE_ANNOTATIONS
        ]
        unread = [path for path in dict.fromkeys([*self._paths, *annotated]) if path not in self._digests]
        if unread:
            runner.begin("reading samples", len(unread), "files")
        for start in range(0, len(unread), 256):
            paths = unread[start : start + 256]
            self._digests.update(zip(paths, files.in_parallel(_file_digest, paths), strict=True))
            runner.advance(len(paths))
        keys = [
            digest(
                self._digests[sample.path],
                {name: self._meaning(name, cell) for name, cell in sample.annotations.items()},
            )
            for sample in samples
        ]
        return np.array(keys, KEY), np.array([self._digests[path] for path in self._paths], KEY)

    def _meaning(self, name: str, cell: Any) -> Any:
        if name in FILE_ANNOTATIONS:
            return self._digests[cell]
        # A column of whole numbers becomes floats as soon as one row has a fraction or a gap.
        return cell if isinstance(cell, str) else float(cell)


def _file_digest(path: str) -> str:
    try:
        digests = list(map(files.content_digest, (path, *companions(path))))
        return digest(digests) if len(digests) > 1 else digests[0]
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}") from error


class ArrayInput(_Source):
    """One array row for each sample."""

    def __init__(self, manifest: Manifest, method: ArrayMethod) -> None:
        self.paths = paths = {
            name: files.resolve(path) for name in method.file_options if (path := getattr(method, name, None))
        }
        self._arrays = {name: open_array(path) for name, path in paths.items()}
        self._count = len(manifest)
        try:
            method.check(self._arrays)
        except InputError as error:
            raise InputError(f"{' and '.join(paths.values())}: {error}") from None
        for name, array in self._arrays.items():
            if array.shape[0] != self._count:
                raise InputError(
                    f"{paths[name]} has {array.shape[0]:,} rows, but {manifest.source} has {self._count:,}"
                )

    def read(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {name: read_rows(array, rows) for name, array in self._arrays.items()}

    def _hash(self, runner: Runner) -> tuple[np.ndarray, np.ndarray]:
        kinds = digest(
            {name: [str(array.dtype), array.shape[1:]] for name, array in self._arrays.items()}
        ).encode()
        step = max(1, BYTES_AT_ONCE // sum(row.nbytes for row in self.read(np.arange(1)).values()))
        keys = np.empty(self._count, KEY)
        runner.begin("reading samples", self._count, "rows")
        for start in range(0, self._count, step):
            blocks = [np.ascontiguousarray(array[start : start + step]) for array in self._arrays.values()]
            joined = np.concatenate(
                [block.reshape(len(block), -1).view(np.uint8) for block in blocks], axis=1
            )
            keys[start : start + step] = [
                hashlib.sha256(kinds + row.data).hexdigest()[:DIGEST_LENGTH] for row in joined
            ]
            runner.advance(len(joined))
        return keys, keys


def identical_samples(ids: list[str], contents: np.ndarray) -> list[list[str]]:
    """Groups of ids with the same content, which flatter or spoil the rates."""
    _, which, counts = np.unique(contents, return_inverse=True, return_counts=True)
    groups = defaultdict(list)
    for row in np.flatnonzero(counts[which] > 1):
        groups[which[row]].append(ids[row])
    return sorted(map(sorted, groups.values()))
