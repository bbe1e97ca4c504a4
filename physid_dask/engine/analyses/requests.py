"""From the tables of a job file to checked analyses."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError

from physid_dask.engine.analyses import (
    bands,
    confidence,
    decisions,
    locating,
    replay,
    rotations,
    searches,
    subsets,
    turned,
)
from physid_dask.engine.analyses.base import Analysis
from physid_dask.engine.analyses.matrix import MethodShape
from physid_dask.errors import InputError, explain, some_of
from physid_dask.samples.manifest import Manifest
from physid_dask.samples.table import column_name
from physid_dask.store.record import family_of

KINDS: dict[str, type[Analysis]] = {
    cls.kind: cls
    for cls in (
        confidence.Paired,
        decisions.Threshold,
        decisions.Calibration,
        subsets.Distributions,
        searches.RandomGalleries,
        searches.MeanAveragePrecision,
        searches.OpenSet,
        searches.GallerySize,
        subsets.Subsets,
        rotations.RotationRange,
        rotations.RotationsFound,
        replay.Replay,
        locating.Locating,
        bands.Bands,
        turned.TurnedImpostors,
    )
}
LONGEST_NAME = 100


class Request(NamedTuple):
    name: str
    method: str | None
    analysis: Analysis

    def applies_to(self, methods: list[str]) -> list[str]:
        """A swept method's name stands for all its variants."""
        others = self.analysis.other_methods()
        return [
            name for name in methods if self.method in (None, name, family_of(name)) and name not in others
        ]


def parse(table: Mapping[str, Any]) -> Request:
    options = dict(table)
    kind, name, method = (options.pop(key, None) for key in ("kind", "name", "method"))
    if not isinstance(kind, str) or kind not in KINDS:
        problem = "an analysis needs a kind" if kind is None else f"there is no analysis {kind!r}"
        raise InputError(f"{problem}. The kinds are: {', '.join(KINDS)}")
    try:
        analysis = KINDS[kind].model_validate(options)
    except ValidationError as error:
        known = ", ".join(KINDS[kind].model_fields)
        raise InputError(f"analysis {kind}: {explain(error, 'option')}. Its options are: {known}") from error
    if name is None:
        name = re.sub(r"[^a-z0-9_-]", "_", analysis.default_name.lower())[:LONGEST_NAME]
    # It names a folder, on disks that may ignore case.
    if not (isinstance(name, str) and re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name)) or len(name) > LONGEST_NAME:
        raise InputError(
            f"analysis {kind}: name {name!r} must be up to {LONGEST_NAME} small letters, digits, _ and -"
        )
    return Request(name, method, analysis)


def check_for_method(asked: list[dict[str, Any]], method: MethodShape, samples: Manifest) -> None:
    """Refuse what could not run on these samples' scores, before a job computes them."""
    for request in map(parse, asked):
        if request.applies_to([method.name]):
            try:
                request.analysis.check_method(method)
                request.analysis.check_samples(samples)
            except InputError as error:
                raise InputError(f"analysis {request.name}: {error}") from None


def check_analyses(asked: list[dict[str, Any]], methods: list[str], columns: list[str]) -> None:
    """Refuse names that are not among the store's methods or the manifest's columns."""
    taken = set()
    for request in map(parse, asked):
        analysis, known = request.analysis, list(dict.fromkeys(["id", "subject", *columns]))
        start = f"analysis {analysis.kind}:"
        named = [] if request.method in (None, *map(family_of, methods)) else [request.method]
        for method in (*named, *analysis.other_methods()):
            if method not in methods:
                raise InputError(f"{start} there is no method {method!r}. There are: {some_of(methods, 30)}")
        if not request.applies_to(methods):
            raise InputError(f"{start} it takes two different methods")
        for column in analysis.columns():
            if column_name(column) not in known:
                raise InputError(f"{start} there is no column {column!r}. There are: {some_of(known, 30)}")
        for method in request.applies_to(methods):
            if (method, request.name) in taken:
                raise InputError(f"two analyses of {method} are named {request.name}; give one another name")
            taken.add((method, request.name))
