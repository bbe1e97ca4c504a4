"""A job's settings, from a TOML file, the command line or Python."""

import os
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from physid_dask import files
from physid_dask.engine.profile import is_file_name, read_toml
from physid_dask.errors import InputError, explain
from physid_dask.evaluation.fusion import Fusion
from physid_dask.kernels.devices import Device
from physid_dask.methods.base import ArrayMethod
from physid_dask.store.record import Keep


def _as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


def _merged(selection: Any) -> Any:
    """Several `COL=A,B`: any of the values given for a column, in all of the columns."""
    if not isinstance(selection, list):
        return selection
    columns: dict[str, list[str]] = {}
    for part in map(str, selection):
        column, equals, values = part.partition("=")
        if not equals:
            raise ValueError(f"expected COLUMN=A,B, not {part!r}")
        columns.setdefault(column.strip().lower(), []).extend(values.split(","))
    return columns


def _flattened(options: Any) -> Any:
    """`{method: {option: value}}` as `{"method.option": value}`."""
    if not isinstance(options, Mapping):
        return options
    flat: dict[str, Any] = {}
    for key, value in options.items():
        flat |= (
            {f"{key}.{name}": inner for name, inner in value.items()}
            if isinstance(value, Mapping)
            else {key: value}
        )
    return flat


Path = Annotated[
    str, BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value)
]
Selection = Annotated[str | dict[str, Any] | None, BeforeValidator(_merged)]


class Job(BaseModel):
    """Each setting is described in docs/jobs.md."""

    model_config = ConfigDict(extra="forbid")

    data: Path = Field(min_length=1)
    out: Path = Field(min_length=1)
    method: Annotated[list[Any], BeforeValidator(_as_list)] = []
    options: Annotated[dict[str, Any], BeforeValidator(_flattened)] = {}
    keep: Keep = "auto"
    probes: Selection = None
    references: Selection = None
    train: Selection = None
    by: str | None = None
    exclude: str | None = None
    fusion: Annotated[list[Fusion], BeforeValidator(_as_list)] = []
    analysis: list[dict[str, Any]] = []
    intervals: bool = True
    top: int = Field(10, ge=2, le=100)
    refit: bool = False
    drop: Annotated[list[str], BeforeValidator(_as_list)] = []
    cluster: Path = "local"
    allow_unencrypted: bool = False
    device: Device = "cpu"
    report: bool = True


ASTRAY = ("data", "out", "keep", "probes", "references", "by", "cluster")
"""In TOML, these become options when written below the heading of the options."""


def load_job(source: str | os.PathLike[str] | None, given: Mapping[str, Any]) -> Job:
    """`source` is the data or a job file. Settings that are given, and not None, override the file's."""
    given = {key: value for key, value in given.items() if value is not None}
    settings, origin = {}, ""
    if not isinstance(source, str | os.PathLike | None):
        raise InputError(
            f"give the path of a manifest, a folder or a job file, not a {type(source).__name__}"
        )
    if source is not None and os.fspath(source).lower().endswith(".toml"):
        settings, origin = _read_job_file(files.resolve(source)), f"{source}: "
    elif source is not None:
        if "data" in given:
            raise InputError(f"the data is given twice: {source} and {given['data']}")
        given["data"] = source
    stored, added = (_flattened(side.get("options", {})) for side in (settings, given))
    if isinstance(stored, dict) and isinstance(added, dict):
        given["options"] = {
            key: value for key, value in stored.items() if key.rpartition(".")[2] not in added
        } | added
    try:
        return Job.model_validate(settings | given)
    except ValidationError as error:
        raise InputError(origin + explain(error, "setting")) from error


def _read_job_file(path: str) -> dict[str, Any]:
    """Paths in a job file are relative to it."""
    settings = {key.lower().replace("-", "_"): value for key, value in read_toml(path).items()}

    def beside(value: Any) -> Any:
        return (
            files.resolve(value.replace("\\", "/"), os.path.dirname(path))
            if isinstance(value, str)
            else value
        )

    for key, value in settings.items():
        if key in ("data", "out") or (key == "cluster" and is_file_name(str(value))):
            settings[key] = beside(value)
        elif key == "options" and isinstance(value, dict):
            if astray := [name for name in _flattened(value) if name.rpartition(".")[2] in ASTRAY]:
                raise InputError(
                    f"{path}: {astray[0]} is a setting of the job; move it above the first [table]"
                )
            settings[key] = {
                name: beside(option) if name.rpartition(".")[2] in ArrayMethod.file_options else option
                for name, option in _flattened(value).items()
            }
    return settings
