"""The errors that callers tell apart."""

import importlib
import shlex
from collections.abc import Sequence
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """The user's input is at fault. The message names the file, row or option."""


class SampleError(Exception):
    """One sample cannot be used. It is recorded with this reason and the job goes on."""


class JobError(RuntimeError):
    """The job stopped for a cause outside its input. Running it again resumes it."""


class CancelledError(JobError):
    """The job was asked to stop."""


class DamagedError(JobError):
    """A stored file is missing or fails its checksum."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return f"{self.path} is missing or damaged; `physid check` and then running the job again repair it"


def explain(error: Any, noun: str) -> str:
    """A pydantic ValidationError in one line that names each setting at fault."""
    problems = []
    for problem in error.errors():
        name = ".".join(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ")
        wordings = {"missing": f"{noun} {name} is required", "extra_forbidden": f"unknown {noun} {name!r}"}
        problems.append(
            wordings.get(problem["type"], f"{name}={problem['input']!r}: {message}" if name else message)
        )
    return "; ".join(problems)


def printable(text: object) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer a terminal."""
    return "".join(
        letter if letter.isprintable() or letter == "\n" else ascii(letter)[1:-1] for letter in str(text)
    )


def some_of(names: Sequence[object], most: int = 5) -> str:
    """The first few names for a message, with a count of the rest."""
    shown = ", ".join(map(str, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def equalities(groups: Sequence[Sequence[str]]) -> str:
    """Groups of identical samples, for a message."""
    return some_of(
        [" = ".join([*group[:4], *[f"{len(group) - 4:,} more"] * (len(group) > 4)]) for group in groups]
    )


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        from importlib.metadata import distributions

        lines = (line for found in distributions(name="physid-dask") for line in found.requires or ())
        packages = {line.partition(";")[0] for line in lines if line.endswith(f"extra == '{extra}'")}
        raise InputError(
            f"{module} is not installed. In the physid-dask checkout, run: pip install '.[{extra}]'"
            + f", or anywhere: pip install {shlex.join(sorted(packages))}" * bool(packages)
        ) from error
