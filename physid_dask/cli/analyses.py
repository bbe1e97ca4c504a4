"""The command that runs a further analysis on a store."""

import math
from typing import Annotated, Any

import typer

import physid_dask as pid
from physid_dask.cli.jobs import _assignment
from physid_dask.cli.output import AsJson, Store, print_json, print_table, say, stdout_reserved
from physid_dask.errors import CancelledError, InputError

MOST_ROWS = 60
KINDS = (
    "paired, threshold, calibration, cdf, draws, map, open_set, gallery_size, subsets, "
    "rotation_range or rotations."
)


def analyse(
    store: Store,
    kind: Annotated[str, typer.Argument(metavar="KIND", help=KINDS)],
    method: Annotated[str | None, typer.Option(metavar="NAME", help="Instead of every method.")] = None,
    options: Annotated[
        list[str] | None, typer.Option("--set", metavar="OPTION=VALUE", help="Set an option. Repeatable.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run a further analysis on a store's scores, and keep it there."""
    settings = dict(map(_assignment, options or ()))
    if reserved := sorted(settings.keys() & {"store", "kind", "method", "client", "progress"}):
        raise InputError(f"--set cannot set {reserved[0]}")
    try:
        with stdout_reserved():
            found = pid.analyse(store, kind, method, progress=True, **settings)
    except KeyboardInterrupt:
        raise CancelledError("interrupted") from None
    found = found if "method" in found.dims else found.expand_dims("method")
    if as_json:
        variables = {
            name: {"dims": list(array.dims), "data": _plain(array.values.tolist()), **array.attrs}
            for name, array in found.variables.items()
        }
        print_json({"title": found.title, "variables": variables})
        return
    say(found.title)
    for dimensions in dict.fromkeys(array.dims for array in found.values()):
        _print(found[[name for name, array in found.items() if array.dims == dimensions]], dimensions)


def _plain(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, list):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _print(part: Any, dimensions: tuple[str, ...]) -> None:
    table = part.to_dataframe(dimensions).dropna(how="all").reset_index()
    step = max(1, math.ceil(len(table) / MOST_ROWS)) if len(dimensions) < 3 else 1
    rows = (
        ["-" if cell != cell else f"{cell:.6g}" if isinstance(cell, float) else str(cell) for cell in row]
        for row in table[::step].itertuples(index=False)
    )
    print()
    print_table(list(table.columns), rows, 1)
    if step > 1:
        say(f"One row in {step:,} of {len(table):,}; --json gives them all.")
