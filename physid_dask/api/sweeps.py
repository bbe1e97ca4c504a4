"""The variants of a sweep as one dataset, with a dimension for each swept option."""

from typing import Any

import numpy as np
import xarray as xr

from physid_dask.store.record import MethodRecord

UNSHARED = ("threshold", "distance")
"""Axes on which the variants have no common points."""


def stacked(datasets: list[xr.Dataset], records: list[MethodRecord]) -> xr.Dataset:
    """`datasets` are in the order of the sweep, whose last option varies fastest.

    Rotations that a variant did not try are NaN. Scores that are computed on demand are left out, since
    stacking them would compute them all.
    """
    shared = set.intersection(*({str(name) for name in dataset.data_vars} for dataset in datasets))
    grid = {
        option: list(dict.fromkeys(_label(record.options[option]) for record in records))
        for option in records[0].swept
    }
    nested = np.empty(len(datasets), object)
    for index, dataset in enumerate(datasets):
        dataset = dataset.drop_vars([name for name in dataset.data_vars if name not in shared])
        nested[index] = dataset.drop_dims(UNSHARED, errors="ignore")
    whole = xr.combine_nested(
        nested.reshape([len(values) for values in grid.values()]).tolist(),
        concat_dim=list(grid),
        data_vars="all",
        coords="minimal",
        compat="override",
        join="outer",
        combine_attrs="drop_conflicts",
    )
    return whole.assign_coords(grid).transpose(*grid, ...)


def _label(value: Any) -> Any:
    return value if isinstance(value, str | int | float) else str(value)
