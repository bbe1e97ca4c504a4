"""The commands that work on an existing store."""

from typing import Annotated

import typer

import physid_dask as pid
from physid_dask.cli.output import (
    AsJson,
    Store,
    assignment,
    option,
    print_experiment,
    print_json,
    print_results,
    print_table,
    say,
    stdout_reserved,
)
from physid_dask.errors import InputError


def status(store: Store, as_json: AsJson = False) -> None:
    """Show a job's progress, rate, time left and errors."""
    found = pid.status(store)
    if as_json:
        print_json(found)
        return
    from physid_dask.api.display import describe_progress

    say(found["state"] + (f" (process {found['pid']} on {found['host']})" if found["pid"] else ""))
    if found["progress"]:
        say(describe_progress(found["progress"] | ({} if found["state"] == "running" else {"rate": None})))
    if found["error"]:
        say(found["error"])
    if found["state"] == "finished":
        if found["methods"]:
            print_results(found["methods"])
        for name, experiment in found["experiments"].items():
            say(f"\nCross-validation {name}")
            print_experiment(experiment["protocol"], experiment)
    elif found["state"] != "running":
        say("Running the job again resumes it.")


def cancel(store: Store) -> None:
    """Stop a running job. What it has finished is kept."""
    say(
        "Stopped. Running the job again resumes it."
        if pid.cancel(store)
        else "No job is running on this store."
    )


def check(store: Store, as_json: AsJson = False) -> None:
    """Verify every checksum. The next run repairs what is found."""
    found = pid.check(store)
    if as_json:
        print_json(found)
    else:
        for name in found["damaged"]:
            say(f"damaged or missing: {name}")
        repair = "; running the job again repairs them" if found["damaged"] else ""
        say(f"{len(found['damaged']):,} of {found['files']:,} files are damaged{repair}.")
    raise typer.Exit(1 if found["damaged"] else 0)


def report(
    store: Store,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="Instead of beside the store.")] = None,
    plots: Annotated[
        str | None, typer.Option(metavar="DIR", help="Also write each plot there, as SVG and PDF.")
    ] = None,
) -> None:
    """Write a store's HTML report."""
    say(pid.write_report(store, out))
    if plots:
        from physid_dask.plots import write_plots

        for path in write_plots(store, plots):
            say(path)


def identify(
    store: Store,
    samples: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SAMPLE...]", help="Photos or scans; for codes and vectors, arrays."),
    ] = None,
    data: Annotated[
        str | None, option("--data", "FILE.csv", "A manifest of samples and their annotations, instead.")
    ] = None,
    given: Annotated[
        list[str] | None, option("--given", "COL=VALUE", "An annotation of a single sample. Repeatable.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="K", help="Subjects to list.")] = 5,
    fpir: Annotated[
        float, typer.Option(metavar="RATE", help="How often a stranger may be taken for enrolled.")
    ] = 0.01,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where the store holds several, or your own.")
    ] = None,
    mask: Annotated[list[str] | None, typer.Option(metavar="FILE", help="One for each sample.")] = None,
    as_json: AsJson = False,
) -> None:
    """Rank a store's subjects for new samples."""
    if not (samples or data):
        raise InputError("name the samples to identify, or their manifest with --data")
    annotations = dict(map(assignment, given)) if given else None
    with stdout_reserved():
        found = pid.identify(
            store, samples, data=data, annotations=annotations, top=top, fpir=fpir, method=method, mask=mask
        )
    if as_json:
        print_json(found)
        return
    for result in found["results"]:
        verdict = f"subject {result['subject']}" if result["enrolled"] else "not enrolled"
        say(f"{result['sample']}: " + (f"failed ({result['failure']})" if result["failure"] else verdict))
        if lacking := result["unannotated"]:
            say(f"It lacks {', '.join(lacking)}, which the references had; see --mask, --given and --data.")
        rows = [
            [one["subject"], one["reference"], f"{one['score']:.6g}", f"{one['rotation']:.1f}"]
            for one in result["candidates"]
        ]
        if rows:
            print_table(["Subject", "Reference", "Score", "Rotation"], rows, 2)
        print()
    limited = ", the lowest that this gallery can vouch for" if found["fpir"] > fpir else ""
    say(
        f"Enrolled means a score under {found['threshold']:.6g}: "
        f"a false-positive rate of {found['fpir']:.3g}{limited}."
    )
    if found["outdated"]:
        say("An earlier version made the store, so that rate is approximate until its job runs again.")
