"""What a store says about itself, in the attributes of its root group."""

import json
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from physid_dask import files
from physid_dask.errors import InputError
from physid_dask.store.chunks import ArrayLayout
from physid_dask.version import __version__

FORMAT = 1
METADATA = "zarr.json"
CROSSVAL = "crossval"
FEATURES = f"{CROSSVAL}/features"
ROLES = ("probe", "reference")
"""The two axes of the scores."""
Kept = Literal["rotations", "best", "none"]
Keep = Literal["auto", "rotations", "best", "none"]


class Axis(BaseModel):
    length: int
    digest: str
    """Of its samples' ids and keys, in order."""


class AnalysisRecord(BaseModel):
    settings: dict[str, Any]
    is_current: bool = False
    """Its group, METHOD/analyses/NAME, exists and is of the present scores and labels."""
    refusal: str | None = None
    """Why it could not run when a job asked for it."""


class MethodRecord(BaseModel):
    """A fusion has no class, templates or fit."""

    class_name: str = ""
    """For information. Nothing is ever imported because a store names it."""
    options: dict[str, Any]
    swept: list[str] = []
    symmetric: bool
    annotations: list[str] | None = None
    """The columns that a method of files reads. Unknown before release 0.3.0."""
    fit_key: str | None = None
    template_key: str = ""
    score_key: str
    metrics_key: str
    labels_key: str
    templates: dict[str, ArrayLayout] = {}
    template_chunk: int = 0
    scores: dict[str, ArrayLayout]
    score_chunk: int
    axes: dict[str, Axis]
    keep: Kept
    keep_was_chosen: bool
    exclude: str | None = None
    """Pairs that share this column's value count nowhere."""
    summary: dict[str, Any]
    analyses: dict[str, AnalysisRecord] = {}

    @property
    def is_fusion(self) -> bool:
        return not self.templates


class FeatureRecord(BaseModel):
    """The templates of a texture feature, which all the store's experiments share."""

    options: dict[str, Any]
    template_key: str
    templates: dict[str, ArrayLayout]
    template_chunk: int
    axes: dict[str, Axis]


class OutcomeRecord(BaseModel):
    key: str
    options: dict[str, Any]
    classifiers: list[str]


class ExperimentRecord(BaseModel):
    protocol: str
    data: str
    samples: int
    folds: int
    settings: dict[str, str]
    key: str
    """Of its photos and their splits."""
    outcomes: dict[str, OutcomeRecord]
    """By feature."""
    summary: dict[str, Any]
    notices: list[str]
    duplicates: list[list[str]]


def family_of(name: str) -> str:
    """The method behind the name of a sweep's variant."""
    return name.partition("@")[0]


class Record(BaseModel):
    format: int = FORMAT
    version: str = __version__
    data: str = ""
    samples: int = 0
    duplicates: list[list[str]] = []
    methods: dict[str, MethodRecord] = {}
    """Of `physid run`, as are `data`, `samples` and `duplicates`."""
    features: dict[str, FeatureRecord] = {}
    experiments: dict[str, ExperimentRecord] = {}
    """Of `physid crossval`."""
    metadata: dict[str, str] = {}
    """A digest of every other zarr.json, since zarr gives them no checksum."""

    @property
    def has_results(self) -> bool:
        """Whether any job has finished."""
        return bool(self.methods or self.experiments)

    @property
    def holders(self) -> dict[str, MethodRecord | FeatureRecord]:
        """By path, the groups that can have `templates`."""
        return {**self.methods, **{f"{FEATURES}/{name}": one for name, one in self.features.items()}}

    def to_bytes(self) -> bytes:
        group = {
            "zarr_format": 3,
            "node_type": "group",
            "attributes": {"physid": self.model_dump(mode="json")},
        }
        return json.dumps(group, indent=1).encode()


def read_record(root: str) -> Record:
    if not files.exists(root):
        raise InputError(f"there is no store at {root}")
    try:
        fields = json.loads(files.read(f"{root}/{METADATA}"))["attributes"]["physid"]
        if fields["format"] > FORMAT:
            raise InputError(f"{root} has format {fields['format']}, which needs a newer physid-dask")
        record = Record.model_validate(fields)
    except (FileNotFoundError, NotADirectoryError, KeyError, TypeError) as error:
        raise InputError(f"{root} holds something other than a physid store") from error
    except (json.JSONDecodeError, UnicodeDecodeError, ValidationError) as error:
        raise InputError(f"{root} is no physid store, or its {METADATA} is damaged") from error
    scored = [
        f"{name}/{feature}/{classifier}"
        for name, experiment in record.experiments.items()
        for feature, outcome in experiment.outcomes.items()
        for classifier in outcome.classifiers
    ]
    check_names(root, [*record.holders, *record.experiments, *scored, *record.metadata])
    return record


def check_names(root: str, names: list[str]) -> None:
    """A store from elsewhere must not steer a read or a write outside itself."""
    for name in names:
        if "\\" in name or any(part in ("", ".", "..") for part in name.split("/")):
            raise InputError(f"{root} names a file outside itself: {name}")
