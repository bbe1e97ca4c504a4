"""Stored analyses as tables and line charts, knowing only their arrays' dimensions and names."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from physid_dask import files
from physid_dask.report.charts import COLOURS, Chart, lines
from physid_dask.report.results import StoredResults
from physid_dask.report.wording import number
from physid_dask.store.record import METADATA, check_names

MOST_ROWS, MOST_COLUMNS, MOST_CHARTS = 100, 30, 6


class Table(NamedTuple):
    caption: str
    headings: list[str]
    rows: list[list[str]]


class Variable(NamedTuple):
    name: str
    label: str
    dimensions: tuple[str, ...]
    values: np.ndarray


@dataclass(frozen=True)
class Analysis:
    name: str
    title: str
    tables: list[Table] = field(default_factory=list)
    charts: dict[str, Chart] = field(default_factory=dict)


def read_analyses(result: StoredResults) -> list[Analysis]:
    names = [name for name, record in result.record.analyses.items() if record.is_current]
    check_names(result.root, names)
    return [_read(result, name) for name in names]


def _read(result: StoredResults, name: str) -> Analysis:
    group, variables = f"analyses/{name}", []
    for array in sorted(set(files.names_in(f"{result.root}/{result.name}/{group}")) - {METADATA}):
        if result.has(f"{group}/{array}"):
            metadata = result.metadata(f"{group}/{array}")
            label = metadata["attributes"].get("long_name", array)
            dimensions = tuple(metadata.get("dimension_names") or ())
            variables.append(Variable(array, label, dimensions, result.values(f"{group}/{array}")))
    return arrange(name, result.metadata(group)["attributes"].get("title", name), variables)


def arrange(name: str, title: str, variables: list[Variable]) -> Analysis:
    """Single values share a table, and so do the arrays along one dimension."""
    analysis = Analysis(name, title)
    axes = {
        dimension: Variable(dimension, dimension, (dimension,), np.arange(size))
        for one in variables
        for dimension, size in zip(one.dimensions, one.values.shape, strict=True)
    }
    axes |= {one.name: one for one in variables if one.dimensions == (one.name,)}
    data = [one for one in variables if one.name not in axes and one.values.size]
    if rows := [[one.label, _cell(one.values.item())] for one in data if not one.dimensions]:
        analysis.tables.append(Table("", [], rows))
    for axis in axes.values():
        if along := [one for one in data if one.dimensions == axis.dimensions]:
            analysis.tables.append(_table("", axis, [(one.label, one.values) for one in along]))
            for one in along:
                _add_chart(analysis, one, axis, {"": one.values})
    for one in data:
        if len(one.dimensions) == 2:
            down, across, values = axes[one.dimensions[0]], axes[one.dimensions[1]], one.values
            if len(across.values) > len(down.values):
                down, across, values = across, down, values.T
            columns = [
                (f"{across.label} {_cell(at)}", column)
                for at, column in zip(across.values.tolist(), values.T, strict=True)
            ]
            analysis.tables.append(_table(one.label, down, columns))
            _add_chart(analysis, one, down, dict(columns))
    return analysis


def _table(caption: str, axis: Variable, columns: list[tuple[str, np.ndarray]]) -> Table:
    size, shown = len(axis.values), [(axis.label, axis.values), *columns[:MOST_COLUMNS]]
    rows = np.linspace(0, size - 1, min(size, MOST_ROWS)).round().astype(int)
    if len(rows) < size or len(columns) > MOST_COLUMNS:
        caption += f" ({len(rows)} of {size:,} rows and {len(shown) - 1} of {len(columns):,} columns)"
    cells = zip(*(map(_cell, values[rows].tolist()) for _, values in shown), strict=True)
    return Table(caption, [label for label, _ in shown], list(map(list, cells)))


def _add_chart(analysis: Analysis, variable: Variable, axis: Variable, series: dict[str, np.ndarray]) -> None:
    numeric = axis.values.dtype.kind in "iuf" and variable.values.dtype.kind in "iuf"
    legible = len(axis.values) > 2 and len(series) <= len(COLOURS) and len(analysis.charts) < MOST_CHARTS
    if numeric and legible and np.isfinite(variable.values).any():
        analysis.charts[variable.name] = lines(axis.label, axis.values, variable.label, series)


def _cell(value: Any) -> str:
    return number(value) if isinstance(value, float) else f"{value:,}" if type(value) is int else str(value)
