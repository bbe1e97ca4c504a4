"""The command that cross-validates."""

from dataclasses import asdict
from datetime import timedelta
from typing import Annotated, Any

import typer

import physid_dask as pid
from physid_dask.cli.output import (
    AllowUnencrypted,
    AsJson,
    Cluster,
    NoReport,
    assignment,
    option,
    print_experiment,
    print_json,
    resumable,
    say,
    stdout_reserved,
)
from physid_dask.errors import some_of


def crossval(
    source: Annotated[
        str, typer.Argument(metavar="DATA|JOB.toml", help="A manifest, a folder of subjects or a job file.")
    ],
    features: Annotated[
        list[str] | None, option("--features", "NAME", "default, ltp, sift, ... or module:Class. Repeatable.")
    ] = None,
    out: Annotated[str | None, option("--out", "STORE", "The zarr store to make or to add to.")] = None,
    protocol: Annotated[
        str | None, option("--protocol", "split|closed|class|package", "How photos are held out.")
    ] = None,
    classifiers: Annotated[
        list[str] | None,
        option("--classifier", "linear|rbf|one-class|w-svm", "Instead of the feature's own. Repeatable."),
    ] = None,
    train: Annotated[
        list[str] | None, option("--train", "COL=A,B", "Which photos may be trained on.")
    ] = None,
    test: Annotated[list[str] | None, option("--test", "COL=A,B", "Which photos may be tested.")] = None,
    label: Annotated[str | None, option("--label", "COL", "The column of the classes (subject).")] = None,
    instance: Annotated[
        str | None, option("--instance", "COL", "The column of the physical packages (instance).")
    ] = None,
    target: Annotated[
        list[str] | None, option("--target", "PRODUCT", "Authenticate only this one. Repeatable.")
    ] = None,
    known: Annotated[int | None, option("--known", "N", "Other products to train on, at most (6).")] = None,
    per_instance: Annotated[
        int | None, option("--per-instance", "K", "Patches of one package, at most (1000).")
    ] = None,
    training_patches: Annotated[
        int | None, option("--training-patches", "N", "Patches that one fold trains on, at most (3000).")
    ] = None,
    pool_sensors: Annotated[
        bool, typer.Option("--pool-sensors", help="Train on all sensors together.")
    ] = False,
    name: Annotated[
        str | None, option("--name", "NAME", "Of the experiment in the store (its protocol).")
    ] = None,
    data: Annotated[str | None, option("--data", "DATA", "Other data for a job file.")] = None,
    options: Annotated[
        list[str] | None, option("--set", "[FEATURE.]OPTION=VALUE", "Set a feature's option. Repeatable.")
    ] = None,
    cluster: Cluster = None,
    allow_unencrypted: AllowUnencrypted = False,
    no_report: NoReport = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only estimate folds, disk, memory and time.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Cross-validate SVMs on texture features, reusing what the store already holds."""
    settings: dict[str, Any] = {
        "features": features or None,
        "out": out,
        "protocol": protocol,
        "classifiers": classifiers or None,
        "train": train or None,
        "test": test or None,
        "label": label,
        "instance": instance,
        "target": target or None,
        "known": known,
        "per_instance": per_instance,
        "training_patches": training_patches,
        "pool_sensors": pool_sensors or None,
        "name": name,
        "data": data,
        "options": dict(map(assignment, options or ())),
        "cluster": cluster,
        "allow_unencrypted": allow_unencrypted or None,
        "report": False if no_report else None,
    }
    if dry_run:
        from physid_dask.api.crossval import estimate_crossval

        with stdout_reserved():
            cost = estimate_crossval(source, **settings)
        print_cost(cost, as_json)
        return
    with resumable():
        result = pid.crossval(source, **settings)
    print_crossval(result, as_json)


def print_cost(cost: dict[str, Any], as_json: bool) -> None:
    """Of a dry run, which counts pairs or folds."""
    from rich.filesize import decimal

    if as_json:
        print_json(cost)
        return
    unit = "pairs" if "pairs" in cost else "folds"
    free = "" if cost["free_bytes"] is None else f" of {decimal(cost['free_bytes'])} free"
    worker, client = (decimal(cost[f"{role}_memory_bytes"]) for role in ("worker", "client"))
    duration = timedelta(seconds=round(cost["seconds"]))
    say(f"{unit.title()}:  {cost[unit]:,} to compute")
    say(f"Disk:   up to {decimal(cost['disk_bytes'])}{free}")
    say(f"Memory: about {worker} a worker, {client} in the client")
    say(f"Time:   about {duration} on {cost['workers']} workers like this machine's")
    if not cost["fits_disk"]:
        say("The job would be refused, since it does not fit the disk.")


def print_crossval(result: Any, as_json: bool) -> None:
    from physid_dask.report.experiments import failures_of

    if as_json:
        print_json(asdict(result))
        return
    say(f"Protocol: {result.protocol}")
    print_experiment(result.protocol, {"methods": result.methods, "fusion": result.fusion})
    for feature in result.methods:
        if failures := failures_of(result.store, result.name, feature):
            say(f"{feature} failed on {some_of([f'{sample} ({reason})' for sample, reason in failures], 10)}")
    say(f"Computed {result.computed['templates']:,} templates and {result.computed['folds']:,} folds.")
    say(f"Store:  {result.store}")
    if result.report:
        say(f"Report: {result.report}")
