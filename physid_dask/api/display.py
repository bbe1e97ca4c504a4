"""Progress bars and notes, on standard error."""

import time
from contextlib import closing
from datetime import timedelta
from typing import Any

from rich.console import Console

from physid_dask.engine.progress import Progress
from physid_dask.errors import printable

LOG_SECONDS = 15
"""Between lines of progress where there is no terminal to draw a bar on."""


def describe_progress(state: dict[str, Any]) -> str:
    line = f"{state['stage']}: {state['done']:,} of {state['total']:,} {state['unit']}"
    if state["rate"]:
        line += f", {state['rate']:,.{0 if state['rate'] > 10 else 2}f} a second"
        line += f", {timedelta(seconds=round(state['seconds_left']))} left"
    return line


class TerminalProgress(Progress):
    def __init__(self) -> None:
        super().__init__()
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._next_line = time.monotonic() + LOG_SECONDS
        self._bar: Any = None
        if self._console.is_terminal or self._console.is_jupyter:
            from rich import progress as bars

            columns = (bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TaskProgressColumn())
            left = bars.TextColumn("{task.fields[left]}")
            self._bar = bars.Progress(
                *columns, left, console=self._console, transient=True, refresh_per_second=4
            )
            self._task = self._bar.add_task("starting", total=None, left="")
            self._bar.start()

    def show(self) -> None:
        state = self.state
        if self._bar:
            left = f"{timedelta(seconds=round(state['seconds_left']))} left" if state["rate"] else ""
            self._bar.update(
                self._task,
                description=state["stage"],
                total=state["total"],
                completed=state["done"],
                left=left,
            )
        elif time.monotonic() > self._next_line:
            self._next_line = time.monotonic() + LOG_SECONDS
            self.note(describe_progress(state))

    def note(self, message: str) -> None:
        self._console.print(printable(message))

    def close(self) -> None:
        if self._bar:
            self._bar.stop()


def showing(progress: bool) -> closing[Progress]:
    return closing(TerminalProgress() if progress else Progress())
