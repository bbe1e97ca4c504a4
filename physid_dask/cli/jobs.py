"""The commands that start jobs."""

import shlex
import sys
from dataclasses import asdict
from typing import Annotated, Any

import typer

import physid_dask as pid
from physid_dask.cli.crossval import print_cost, print_crossval
from physid_dask.cli.output import (
    AllowUnencrypted,
    AsJson,
    Cluster,
    NoReport,
    assignment,
    option,
    print_json,
    print_results,
    print_table,
    resumable,
    say,
    stdout_reserved,
)
from physid_dask.errors import some_of


def run(
    context: typer.Context,
    source: Annotated[
        str, typer.Argument(metavar="DATA|JOB.toml", help="A manifest, a folder of subjects or a job file.")
    ],
    method: Annotated[
        list[str] | None,
        option("--method", "NAME", "A name from `physid methods`, or module:Class. Repeatable."),
    ] = None,
    out: Annotated[
        str | None, option("--out", "STORE", "The zarr store to make or bring up to date.")
    ] = None,
    data: Annotated[str | None, option("--data", "DATA", "Other data for a job file.")] = None,
    options: Annotated[
        list[str] | None, option("--set", "[METHOD.]OPTION=VALUE", "Set a method's option. Repeatable.")
    ] = None,
    keep: Annotated[
        str | None, option("--keep", "auto|rotations|best|none", "Which scores to store.")
    ] = None,
    probes: Annotated[list[str] | None, option("--probes", "COL=A,B", "Which samples are probes.")] = None,
    references: Annotated[
        list[str] | None, option("--references", "COL=A,B", "Which samples are references.")
    ] = None,
    train: Annotated[
        list[str] | None, option("--train", "COL=A,B", "Which samples a method is fitted on.")
    ] = None,
    by: Annotated[
        str | None, option("--by", "COL", "Also give rates for each pair of this column's values.")
    ] = None,
    exclude: Annotated[
        str | None, option("--exclude", "COL", "Leave out pairs that share this column's value.")
    ] = None,
    top: Annotated[int | None, option("--top", "K", "Candidates to store for each probe (10).")] = None,
    refit: Annotated[
        bool, typer.Option("--refit", help="Fit again, though the training samples are the same.")
    ] = False,
    drop: Annotated[
        list[str] | None, option("--drop", "NAME", "Delete this method from the store. Repeatable.")
    ] = None,
    cluster: Cluster = None,
    allow_unencrypted: AllowUnencrypted = False,
    device: Annotated[str | None, option("--device", "cpu|gpu", "Where scores are computed.")] = None,
    no_intervals: Annotated[
        bool, typer.Option("--no-intervals", help="Compute no confidence intervals.")
    ] = False,
    no_report: NoReport = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only estimate pairs, disk, memory and time.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Compute templates, scores and rates, reusing what the store already holds."""
    settings: dict[str, Any] = {
        "method": method or None,
        "out": out,
        "data": data,
        "options": dict(map(assignment, options or ())),
        "keep": keep,
        "probes": probes or None,
        "references": references or None,
        "train": train or None,
        "by": by,
        "exclude": exclude,
        "top": top,
        "refit": refit or None,
        "drop": drop or None,
        "cluster": cluster,
        "allow_unencrypted": allow_unencrypted or None,
        "device": device,
        "intervals": False if no_intervals else None,
        "report": False if no_report else None,
    }
    if dry_run:
        _estimate(source, settings, as_json)
    elif context.info_name == "submit":
        _submit(source, settings, as_json)
    else:
        _run(source, settings, as_json)


def _run(source: str, settings: dict[str, Any], as_json: bool) -> None:
    with resumable():
        from physid_dask.report.results import StoredResults
        from physid_dask.store.record import read_record

        result = pid.run(source, **settings)
    if hasattr(result, "protocol"):
        print_crossval(result, as_json)
        return
    if as_json:
        print_json(asdict(result))
        return
    print_results(result.methods)
    record = read_record(result.store)
    for name in result.methods:
        if failures := StoredResults(result.store, name, record.methods[name]).failures():
            say(f"{name} failed on {some_of([f'{sample} ({reason})' for sample, reason in failures], 10)}")
    further = {kind for name in result.methods for kind in record.methods[name].analyses} - {"intervals"}
    if further:
        say(f"The store and the report also hold the analyses {some_of(sorted(further), 10)}.")
    say(f"Computed {result.computed['templates']:,} templates and {result.computed['pairs']:,} pairs.")
    say(f"Store:  {result.store}")
    if result.report:
        say(f"Report: {result.report}")


def _submit(source: str, settings: dict[str, Any], as_json: bool) -> None:
    from physid_dask import files
    from physid_dask.cli.detach import detach
    from physid_dask.job import load_job

    root = files.resolve(load_job(source, settings).out)
    started = detach(sys.argv[sys.argv.index("submit") + 1 :], root)
    if as_json:
        print_json(started)
    else:
        say(f"The job is {started['state']}, as process {started['pid']}.")
        say(f"Follow it with: physid status {shlex.quote(root)}")


def _estimate(source: str, settings: dict[str, Any], as_json: bool) -> None:
    with stdout_reserved():
        cost = pid.estimate(source, **settings)
    print_cost(cost, as_json)


def demo(
    kind: Annotated[str, typer.Argument(metavar="[logs|fish|packaging|faces]")] = "logs",
    out: Annotated[
        str, typer.Option(metavar="DIR", help="For the samples, the store and the report.")
    ] = "physid-demo",
) -> None:
    """Generate synthetic samples and take them to a report."""
    from physid_dask.api.demo import prepare_demo

    _run(prepare_demo(kind, out), {}, as_json=False)
    say("These figures are from synthetic data.")


def methods(as_json: AsJson = False) -> None:
    """List the methods and their options."""
    from physid_dask.methods.registry import describe_methods

    described = describe_methods()
    if as_json:
        print_json(described)
        return
    for name, method in described.items():
        say(f"{name}: {method['about']}")
        rows = [
            [key, "required" if "default" not in entry else str(entry["default"]), entry["about"]]
            for key, entry in method["options"].items()
        ]
        if rows:
            print_table(["Option", "Default", "Meaning"], rows, 3)
        print()
