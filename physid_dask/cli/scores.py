"""The commands that exchange scores with other tools."""

import os
import sys
from collections.abc import Iterator
from typing import Annotated, Any

import typer

import physid_dask as pid
from physid_dask.cli.output import AsJson, Store, print_json, print_table, say, stdout_reserved
from physid_dask.errors import InputError, printable, some_of

SUSPICIOUS_EER = 0.6
SHOWN_RANKS = (1, 2, 3, 5, 10, 20)


def metrics(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Labelled scores, or the genuine ones.")],
    impostor_file: Annotated[
        str | None, typer.Argument(metavar="[IMPOSTOR_FILE]", help="Where FILE lists genuine scores.")
    ] = None,
    similarity: Annotated[bool, typer.Option("--similarity", help="Higher is more alike.")] = False,
    distance: Annotated[bool, typer.Option("--distance", help="Lower is more alike.")] = False,
    mask: Annotated[
        str | None, typer.Option(metavar="FILE", help="Marks the genuine pairs of a .mtx or .npy.")
    ] = None,
    threshold: Annotated[float | None, typer.Option(metavar="T", help="Also count the errors at T.")] = None,
    as_json: AsJson = False,
) -> None:
    """Rates from another tool's scores: a labelled matrix, bob, pyeer, OpenBR or .npy."""
    from physid_dask.api.score_files import evaluate_file

    if similarity and distance:
        raise InputError("give --similarity or --distance, not both")
    direction = similarity if similarity or distance else None
    found = evaluate_file(file, impostor_file, similarity=direction, mask=mask, threshold=threshold)
    if as_json:
        print_json(found)
    else:
        _print_rates(os.path.basename(file), found)
    for hint in _hints(found, two_files=bool(impostor_file)):
        print(f"physid: {printable(hint)}", file=sys.stderr)


def _hints(found: dict[str, Any], two_files: bool) -> Iterator[str]:
    for kind in ("genuine", "impostor"):
        if not found[kind]:
            yield f"no pair is marked as {kind}, so there is no EER. Check the labels."
    if groups := [" and ".join(map(repr, group)) for group in found.get("lookalike_subjects", ())]:
        yield f"these ids look alike, but count as different subjects: {some_of(groups)}."
    if (found["scored_only"]["eer"] or 0) > SUSPICIOUS_EER:
        other = "--distance" if found["direction"] == "similarity" else "--similarity"
        swapped = ", or give the genuine file first" if two_files else ""
        yield f"an EER this far above 0.5 is worse than chance. Try {other}{swapped}."


def _print_rates(name: str, found: dict[str, Any]) -> None:
    from physid_dask.report.wording import HEADINGS, percent, result_rows

    accepted = "above" if found["direction"] == "similarity" else "below"
    say(f"{name}: {found['format']}. A pair is accepted at or {accepted} the threshold.\n")
    rows = [[pairs, *cells] for _, pairs, cells in result_rows({name: found})]
    print_table(["Pairs", *(heading.replace(" at ", " at\n") for heading in HEADINGS)], rows, 1)
    print()
    unscored = found["unscored_genuine"], found["unscored_impostor"]
    if any(unscored):
        say("{:,} genuine and {:,} impostor pairs have no score, and count as rejected.".format(*unscored))
    if found["threshold"] is not None:
        say(f"Nearest the EER, at threshold {found['threshold']}: {_errors(found)}.")
    if given := found.get("at_threshold"):
        say(f"At threshold {given['threshold']}: {_errors(given)}.")
        if any(unscored):
            say(f"At threshold {given['threshold']}, over scored pairs: {_errors(given['scored_only'])}.")
    if unmated := found.get("unmated_probes"):
        say(f"Probes without a mate, left out of the ranks: {unmated:,}.")
    if cmc := found.get("cmc"):
        say(
            "CMC: " + ", ".join(f"rank {k} {percent(cmc[k - 1])}" for k in SHOWN_RANKS if k <= len(cmc)) + "."
        )


def _errors(rates: dict[str, Any]) -> str:
    from physid_dask.report.wording import percent

    kinds = {"FMR": ("false_matches", "impostor"), "FNMR": ("false_non_matches", "genuine")}
    return ", ".join(
        f"{name} n/a"
        if rates[errors] is None or not rates[pairs]
        else f"{name} {percent(rates[errors] / rates[pairs])} ({rates[errors]:,}/{rates[pairs]:,})"
        for name, (errors, pairs) in kinds.items()
    )


def export(
    store: Store,
    format: Annotated[
        str,
        typer.Option("--format", metavar="FORMAT", help="Pairs: bob, parquet. A table of rates: csv, latex."),
    ],
    out: Annotated[str, typer.Option(metavar="FILE", help="Replaced once the export is whole.")],
    method: Annotated[str | None, typer.Option(metavar="NAME", help="Where the store holds several.")] = None,
    both_directions: Annotated[
        bool, typer.Option("--both-directions", help="Write a symmetric method's pairs twice, for ranks.")
    ] = False,
) -> None:
    """Write a store's pairs or rates for other tools."""
    with stdout_reserved():
        path = pid.export(store, out, format=format, method=method, both_directions=both_directions)
    say(path)
