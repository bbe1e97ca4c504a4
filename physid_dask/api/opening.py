"""A store as an xarray DataTree."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from physid_dask import files
from physid_dask.api.sweeps import stacked
from physid_dask.engine.stored import StoredMethod, is_rebuildable
from physid_dask.engine.tiles import BEST, BEST_ROTATION, SCORE
from physid_dask.methods.registry import class_of
from physid_dask.store.finished import Snapshot, finished_record
from physid_dask.store.record import CROSSVAL, FEATURES, METADATA, ROLES, Record, family_of
from physid_dask.store.zarr_stores import StrictStore, open_zarr_store


def open(store: str | os.PathLike[str], *, methods: Sequence[Any] = ()) -> xr.DataTree:
    """The finished results of a store, lazily.

    Scores that were not kept are computed from the templates when a selection is read. For a method of
    your own that needs its class, or `module:Class`, in `methods`.
    """
    root = files.resolve(store)
    record = finished_record(root, of_any_job=True)
    classes = {cls.name: cls for cls in map(class_of, methods)}
    snapshot = Snapshot(root, record)
    zarr_store = StrictStore(open_zarr_store(root), snapshot.confirm)
    groups = {"samples": _open_group(zarr_store, "samples")}
    for name, method in record.methods.items():
        groups[name] = xr.Dataset(attrs={"options": method.options, "keep": method.keep})
        parts = [
            "scores",
            "metrics",
            *(["templates"] if method.templates else []),
            *(["fit"] if method.fit_key else []),
        ]
        for part in (
            *parts,
            *(f"analyses/{title}" for title, made in method.analyses.items() if made.is_current),
        ):
            groups[f"{name}/{part}"] = _open_group(
                zarr_store, f"{name}/{part}", lazy=part in ("templates", "scores")
            )
        groups[f"{name}/metrics"].attrs["summary"] = method.summary
    for family in {family_of(name) for name, method in record.methods.items() if method.swept}:
        variants = {name: method for name, method in record.methods.items() if family_of(name) == family}
        for part in ("scores", "metrics"):
            groups[f"{family}/{part}"] = stacked(
                [groups[f"{name}/{part}"] for name in variants], [*variants.values()]
            )
    for name in record.methods:
        if family_of(name) in classes or is_rebuildable(record, name):
            _add_computed(
                groups[f"{name}/scores"],
                StoredMethod(root, record, name, classes.get(family_of(name))),
                snapshot,
            )
    for group, lazy in _crossval_groups(record).items():
        groups[group] = _open_group(zarr_store, group, lazy=lazy)
    return xr.DataTree.from_dict(groups)


def _crossval_groups(record: Record) -> dict[str, bool]:
    """With whether each is large."""
    groups = {f"{FEATURES}/{name}/templates": True for name in record.features}
    for name, experiment in record.experiments.items():
        for part in ("samples", "splits", "metrics", "fusion"):
            if f"{CROSSVAL}/{name}/{part}/{METADATA}" in record.metadata:
                groups[f"{CROSSVAL}/{name}/{part}"] = False
        for feature, outcome in experiment.outcomes.items():
            scores = f"{CROSSVAL}/{name}/scores/{feature}"
            groups |= {scores: False} | {f"{scores}/{classifier}": True for classifier in outcome.classifiers}
    return groups


def _open_group(zarr_store: Any, group: str, *, lazy: bool = False) -> xr.Dataset:
    dataset = xr.open_zarr(zarr_store, group=group, consolidated=False, zarr_format=3, chunks=None)
    # xarray can mask text only as objects, and `where` and `idxmin` mask.
    for name, variable in list(dataset.variables.items()):
        if variable.dtype.kind == "T" and name not in dataset.indexes:
            dataset[name] = variable.astype(object)
    dataset = dataset.assign_coords(
        {
            name: index.astype(object)
            for name, index in dataset.indexes.items()
            if dataset[name].dtype.kind == "T"
        }
    )
    # Labels stay out of Dask, which cannot index by them.
    for name, variable in dataset.data_vars.items():
        if lazy and name not in ("failure", "key"):
            dataset[name] = variable.variable.chunk(
                dict(zip(variable.dims, variable.encoding["chunks"], strict=True))
            )
    return dataset.load() if "/analyses/" in group else dataset


class _Computed(BackendArray):
    """Computes exactly the cells that are asked for."""

    def __init__(self, method: StoredMethod, array: str, shape: tuple[int, ...], snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._method, self._array, self.shape, self.dtype = method, array, shape, np.dtype(np.float32)

    def __getitem__(self, key: Any) -> Any:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._cells
        )

    def _cells(self, key: tuple[Any, ...]) -> np.ndarray:
        chosen = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        *turns, probes, references = map(np.atleast_1d, chosen)
        try:
            cells = self._method.compute(self._array, probes, references, *turns)
        finally:
            self._snapshot.confirm()
        return cells.reshape([len(indices) for indices in chosen if np.ndim(indices)])


def _add_computed(scores: xr.Dataset, method: StoredMethod, snapshot: Snapshot) -> None:
    for array, dimensions in ((SCORE, ("rotation", *ROLES)), (BEST, ROLES), (BEST_ROTATION, ROLES)):
        if array not in scores:
            computed = _Computed(method, array, tuple(scores.sizes[name] for name in dimensions), snapshot)
            scores[array] = xr.Variable(dimensions, indexing.LazilyIndexedArray(computed))
