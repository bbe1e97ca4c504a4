"""A job's settings, from a TOML file, the command line or Python."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
)

from physid_dask import files, s3
from physid_dask.engine.profile import is_file_name, path_in, read_toml
from physid_dask.errors import InputError, explain
from physid_dask.evaluation.fusion import Fusion
from physid_dask.kernels.devices import Device
from physid_dask.learning.openset import Classifier
from physid_dask.learning.protocols import Protocol
from physid_dask.learning.training import MOST_VECTORS, TRAINING_PATCHES
from physid_dask.methods.base import ArrayMethod
from physid_dask.store.record import CROSSVAL, FEATURES, Keep


def _as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


def _as_names(value: Any) -> Any:
    """Each once. Text may list several, with commas."""
    names = [
        name for item in _as_list(value) for name in (item.split(",") if isinstance(item, str) else [item])
    ]
    return [name for at, name in enumerate(names) if name not in names[:at]]


def merged_selection(selection: Any) -> Any:
    """Several `COL=A,B`: any of the values given for a column, in all of the columns."""
    if not isinstance(selection, list):
        return selection
    columns: dict[str, list[str]] = {}
    for part in map(str, selection):
        column, equals, values = part.partition("=")
        if not equals:
            raise InputError(f"expected COLUMN=A,B, not {part!r}")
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
Selection = Annotated[str | dict[str, Any] | None, BeforeValidator(merged_selection)]


class BaseJob(BaseModel):
    model_config = ConfigDict(extra="forbid")

    data: Path = Field(min_length=1)
    out: Path = Field(min_length=1)
    options: Annotated[dict[str, Any], BeforeValidator(_flattened)] = {}
    train: Selection = None
    cluster: Path = "local"
    allow_unencrypted: bool = False
    report: bool = True


class Job(BaseJob):
    """Each setting is described in docs/jobs.md."""

    method: Annotated[list[Any], BeforeValidator(_as_list)] = []
    keep: Keep = "auto"
    probes: Selection = None
    references: Selection = None
    by: str | None = None
    exclude: str | None = None
    fusion: Annotated[list[Fusion], BeforeValidator(_as_list)] = []
    analysis: list[dict[str, Any]] = []
    intervals: bool = True
    top: int = Field(10, ge=2, le=100)
    refit: bool = False
    drop: Annotated[list[str], BeforeValidator(_as_list)] = []
    device: Device = "cpu"


class CrossvalJob(BaseJob):
    """Each setting is described in docs/packaging.md."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    features: Annotated[list[Any], BeforeValidator(_as_names)] = Field(["default"], min_length=1)
    classifiers: Annotated[list[Classifier], BeforeValidator(_as_names)] = Field(
        [], validation_alias=AliasChoices("classifiers", "classifier")
    )
    protocol: Protocol | None = None
    test: Selection = None
    label: str = "subject"
    instance: str | None = None
    target: Annotated[list[str], BeforeValidator(_as_list)] = []
    known: int = Field(6, ge=1)
    per_instance: int = Field(1000, ge=1)
    training_patches: int = Field(TRAINING_PATCHES, ge=8, le=MOST_VECTORS)
    pool_sensors: bool = False
    name: str | None = Field(None, pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str | None) -> str | None:
        if f"{CROSSVAL}/{name}".lower() == FEATURES:
            raise ValueError("the store keeps its templates under that name")
        return name


AnyJob = TypeVar("AnyJob", bound=BaseJob)

ASTRAY = ("data", "out", "keep", "probes", "references", "by", "cluster", "protocol", "classifiers", "test")
"""In TOML, these become options when written below the heading of the options."""


def _is_job_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith(".toml")


def load_job(source: str | os.PathLike[str] | None, given: Mapping[str, Any]) -> Job | CrossvalJob:
    """A job file that names a protocol or features is a cross-validation."""
    written, given = _written_and_given(source, given)
    if {"protocol", "features"} & written.keys():
        return _validated(CrossvalJob, source, written | given)
    return _validated(Job, source, written | given)


def load_crossval(
    source: str | os.PathLike[str] | CrossvalJob | None, given: Mapping[str, Any]
) -> CrossvalJob:
    if isinstance(source, CrossvalJob):
        return source
    written, given = _written_and_given(source, given)
    return _validated(CrossvalJob, source, written | given)


def _validated(kind: type[AnyJob], source: object, settings: dict[str, Any]) -> AnyJob:
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        origin = f"{source}: " if _is_job_file(source) else ""
        raise InputError(origin + explain(error, "setting")) from error


def _written_and_given(
    source: str | os.PathLike[str] | None, given: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """`source` is the data or a job file. Settings that are given, and not None, override the file's."""
    given = {key: value for key, value in given.items() if value is not None}
    settings = {}
    if not isinstance(source, str | os.PathLike | None):
        raise InputError(
            f"give the path of a manifest, a folder or a job file, not a {type(source).__name__}"
        )
    if source is not None and _is_job_file(source):
        s3.allow_plain(given.get("allow_unencrypted") is True)
        settings = _read_job_file(files.resolve(source))
    elif source is not None:
        if os.fspath(source).lower().endswith(".toml.txt"):  # as Notepad saves it
            raise InputError(f"{source}: the name of a job file must end in .toml")
        if "data" in given:
            raise InputError(f"the data is given twice: {source} and {given['data']}")
        given["data"] = source
    stored, added = (_flattened(side.get("options", {})) for side in (settings, given))
    if isinstance(stored, dict) and isinstance(added, dict):
        given["options"] = {
            key: value for key, value in stored.items() if key.rpartition(".")[2] not in added
        } | added
    return settings, given


def _read_job_file(path: str) -> dict[str, Any]:
    """Paths in a job file are relative to it."""
    settings = read_toml(path)

    def beside(value: Any) -> Any:
        if isinstance(value, list):  # a sweep
            return list(map(beside, value))
        return path_in(path, value) if value and isinstance(value, str) else value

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
