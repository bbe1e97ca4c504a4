"""What the commands share: common arguments, and printing."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from physid_dask.errors import CancelledError, InputError, printable

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Store = Annotated[str, typer.Argument(metavar="STORE")]


def option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


Cluster = Annotated[
    str | None, option("--cluster", "WHERE", "local, threads, an address, a scheduler file or PROFILE.toml.")
]
AllowUnencrypted = Annotated[
    bool, typer.Option("--allow-unencrypted", help="Accept a plain connection to another host.")
]
NoReport = Annotated[bool, typer.Option("--no-report", help="Write no HTML report.")]


def assignment(text: str) -> tuple[str, str]:
    option, equals, value = text.partition("=")
    if not (equals and option.strip()):
        raise InputError(f"expected OPTION=VALUE, or COL=VALUE for --given, not {text!r}")
    return option.strip(), value


@contextmanager
def stdout_reserved() -> Iterator[None]:
    """Send whatever a method or a worker process prints to standard error."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


@contextmanager
def resumable() -> Iterator[None]:
    """Run a job with standard output reserved, and tell whoever interrupts it that nothing is lost."""
    try:
        with stdout_reserved():
            yield
    except KeyboardInterrupt:
        raise CancelledError("interrupted; running the job again resumes it") from None


def print_json(value: Any) -> None:
    print(json.dumps(value))


def say(line: object) -> None:
    print(printable(line))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int) -> None:
    """The first columns are text, and the rest numbers. No cell is ever cut short."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = (
        Column(heading, justify="left" if index < text_columns else "right")
        for index, heading in enumerate(headings)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*map(printable, row))
    Console(markup=False, highlight=False, emoji=False, width=10_000).print(table)


def print_experiment(protocol: str, summary: dict[str, Any]) -> None:
    from physid_dask.report.wording import experiment_note, experiment_table

    headings, rows = experiment_table(summary)
    print_table([heading.replace(" on ", " on\n") for heading in headings], rows, 3)
    say(f"\n{experiment_note(protocol, summary)}")


def print_results(summaries: dict[str, dict[str, Any]]) -> None:
    from physid_dask.report.wording import HEADINGS, footnotes, result_rows

    headings = [heading.replace(" at ", " at\n") for heading in HEADINGS]
    print_table(
        ["Method", "Pairs", *headings],
        [[name, pairs, *cells] for name, pairs, cells in result_rows(summaries)],
        2,
    )
    print()
    for name, summary in summaries.items():
        for note in footnotes(name, summary):
            say(note)
