"""The command that runs a further analysis on a store."""

import math
from itertools import product
from typing import Annotated, Any

import typer

from physid_dask.cli.output import AsJson, Store, assignment, print_json, print_table, say, stdout_reserved
from physid_dask.errors import CancelledError, InputError

MOST_POINTS = 25
KINDS = (
    "paired, threshold, calibration, cdf, draws, map, open_set, gallery_size, subsets, "
    "rotation_range, rotations, replay, locating, bands or turned."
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
    from physid_dask import files
    from physid_dask.api.analysing import find

    settings = dict(map(assignment, options or ()))
    if reserved := sorted(settings.keys() & {"kind", "method"}):
        raise InputError(f"--set cannot set {reserved[0]}")
    try:
        with stdout_reserved():
            found = find(files.resolve(store), settings | {"kind": kind, "method": method}, None, True)
    except KeyboardInterrupt:
        raise CancelledError("interrupted") from None
    if as_json:
        print_json({"methods": {name: _as_json(findings) for name, findings in found.items()}})
        return
    for name, (title, variables) in found.items():
        say(f"{name}: {title}\n")
        data = {key: variable for key, variable in variables.items() if variable[0] != (key,)}
        for dimensions in dict.fromkeys(along for along, _, _ in data.values()):
            columns = {key: variable for key, variable in data.items() if variable[0] == dimensions}
            _print({key: variables[key][1].tolist() for key in dimensions}, columns)
            print()


def _as_json(findings: Any) -> dict[str, Any]:
    variables = {
        name: {"dims": list(dimensions), "data": _plain(values.tolist()), "long_name": long_name}
        for name, (dimensions, values, long_name) in findings.variables.items()
    }
    return {"title": findings.title, "variables": variables}


def _plain(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, list):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _cell(value: Any) -> str:
    return "-" if value != value else f"{value:.6g}" if isinstance(value, float) else str(value)


def _print(axes: dict[str, list[Any]], columns: dict[str, Any]) -> None:
    """One table of the variables that lie along these axes."""
    if not axes:
        print_table(["", "value"], [[about, _cell(value.item())] for _, value, about in columns.values()], 1)
        return
    (first, points), *_ = axes.items()
    places = [range(len(labels)) for labels in axes.values()]
    if first in ("distance", "threshold"):
        places[0] = places[0][:: math.ceil(len(points) / MOST_POINTS) or 1]
    rows = (
        [
            *(_cell(labels[index]) for labels, index in zip(axes.values(), place, strict=True)),
            *(_cell(values[place].item()) for _, values, _ in columns.values()),
        ]
        for place in product(*places)
    )
    print_table([*axes, *columns], rows, len(axes))
    if len(places[0]) < len(points):
        say(f"{len(places[0])} of {len(points):,} points; --json gives them all.")
