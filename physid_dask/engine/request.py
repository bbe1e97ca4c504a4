"""A job as the engine takes it."""

from dataclasses import dataclass
from typing import Any

from physid_dask.engine.gallery import Roles
from physid_dask.evaluation.fusion import Fusion
from physid_dask.methods.base import Comparer
from physid_dask.samples.manifest import Manifest
from physid_dask.store.record import Keep


@dataclass(frozen=True)
class Request:
    """A job's settings, with all their names looked up."""

    root: str
    manifest: Manifest
    roles: Roles
    methods: list[Comparer]
    fusions: list[Fusion]
    analyses: list[dict[str, Any]]
    intervals: bool
    keep: Keep
    top: int
    refit: bool
    drop: list[str]
