"""The `physid` command: parse, call the public API, print. Imports wait until a command needs them."""

import gc
import signal
import sys
from collections.abc import Callable

import typer

from physid_dask.cli import analyses, authentication, crossval, jobs, samples, scores, stores
from physid_dask.errors import InputError, JobError, printable
from physid_dask.version import __version__

app = typer.Typer(
    add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"physid-dask {__version__}")
        raise typer.Exit


@app.callback()
def _physid(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version."),
) -> None:
    """Recognise things by their own surface: templates, all-pairs scores and error rates, on Dask."""


app.command("run")(jobs.run)
app.command("submit", help="As run, but detached from the terminal.")(jobs.run)
_commands: list[Callable[..., None]] = [
    *(jobs.demo, jobs.methods, stores.status, stores.cancel, stores.check, stores.identify),
    *(analyses.analyse, stores.report, scores.export, scores.metrics),
    *(samples.inspect, samples.segment, crossval.crossval, authentication.train, authentication.authenticate),
]
for _command in _commands:
    app.command()(_command)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Most objects come from imports and are kept. Searching them for garbage slows every short command.
    gc.set_threshold(20_000)
    try:
        app(prog_name="physid")
    except (InputError, JobError, OSError) as error:
        print(f"physid: {printable(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()
