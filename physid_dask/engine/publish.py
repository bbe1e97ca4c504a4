"""Describing a finished job's arrays to zarr, ready to be committed."""

from typing import Any, NamedTuple

import numpy as np

from physid_dask.engine.entries import FusedEntry, MethodEntry
from physid_dask.engine.gallery import Gallery
from physid_dask.engine.plan import Plan
from physid_dask.engine.templates import TemplatePlan
from physid_dask.engine.tiles import BEST_ROTATION
from physid_dask.methods.base import Method
from physid_dask.store.commit import Commit
from physid_dask.store.groups import Groups, Variables
from physid_dask.store.record import MethodRecord, Record

MOST_RECORDED_DUPLICATES = 1000


class Measured(NamedTuple):
    summary: dict[str, Any]
    metrics: Variables | None
    """None where the stored ones stand."""


def prepare_commit(plan: Plan, results: dict[str, Measured]) -> tuple[Commit, Record]:
    gallery, earlier = plan.gallery, plan.workspace.record
    replaced = {*results, *earlier.methods} - set(plan.bystanders)
    commit = Commit(plan.request.root, ["samples", *sorted(replaced)])
    add_samples(commit.groups, "samples", gallery.columns)
    records = {name: earlier.methods[name] for name in plan.bystanders}
    labels_key = gallery.columns_digest(len(gallery))
    for entry in plan.entries:
        summary, metrics = results[entry.name]
        records[entry.name] = record = _record_of(entry, summary, labels_key, gallery)
        commit.groups.add_group(entry.name, attributes={"options": record.options, "keep": record.keep})
        if isinstance(entry, MethodEntry):
            add_templates(commit.groups, entry.templates, gallery.ids)
            commit.include(entry.templates.chunks)
        _add_scores(commit.groups, entry, gallery)
        commit.include(entry.scores.chunks.values())
        if metrics is None:
            commit.keep_group(f"{entry.name}/metrics")
        else:
            commit.groups.add_group(f"{entry.name}/metrics", metrics, {"summary": summary})
        if before := earlier.methods.get(entry.name):
            group = f"{entry.name}/analyses"
            stand = (
                metrics is None and before.labels_key == labels_key and plan.workspace.group_is_whole(group)
            )
            for name, analysis in before.analyses.items():
                record.analyses[name] = analysis.model_copy(
                    update={"is_current": analysis.is_current and stand}
                )
            if stand:
                commit.keep_group(group)
    return commit, Record(
        data=gallery.manifest.source,
        samples=len(gallery),
        duplicates=[group[:20] for group in plan.duplicates[:MOST_RECORDED_DUPLICATES]],
        methods=records,
        features=earlier.features,
        experiments=earlier.experiments,
        metadata=earlier.metadata,
    )


def _axis_names(array: str, count: int) -> tuple[str, ...]:
    return tuple(f"{array}_{axis}" for axis in range(count))


def add_samples(groups: Groups, path: str, values: dict[str, np.ndarray]) -> None:
    columns = {name: (("sample",), column) for name, column in values.items()}
    groups.add_group(path, {"sample": columns["id"], **columns}, {"coordinates": " ".join(columns)})


def add_templates(groups: Groups, templates: TemplatePlan, ids: np.ndarray) -> None:
    keys = templates.axis.keys.astype(np.dtypes.StringDType())
    groups.add_group(templates.group, {"sample": (("sample",), ids), "key": (("sample",), keys)})
    for dimension, labels in {**templates.method.coordinates(templates.shapes), **templates.labels()}.items():
        groups.add_values(f"{templates.group}/{dimension}", (dimension,), labels)
    for name, array in templates.layout.items():
        named = templates.method.dimensions.get(name, ())
        own = named if len(named) == len(array.after) else _axis_names(name, len(array.after))
        shape, chunks = array.shape(len(ids)), array.shape(templates.size)
        groups.add_array(f"{templates.group}/{name}", ("sample", *own), shape, chunks, array.dtype)
    if fit := templates.method.fitted:
        groups.add_group(
            f"{templates.method.label}/fit",
            {name: (_axis_names(name, array.ndim), array) for name, array in fit.items()},
        )


def _add_scores(groups: Groups, entry: MethodEntry | FusedEntry, gallery: Gallery) -> None:
    scores, units = entry.scores, {}
    coordinates = {
        role if name == "id" else f"{role}_{name}": ((role,), values[positions])
        for role, positions in (("probe", gallery.probes), ("reference", gallery.references))
        for name, values in gallery.columns.items()
    }
    groups.add_group(scores.group, coordinates, {"coordinates": " ".join(coordinates)})
    if isinstance(entry, MethodEntry):
        units = {"units": entry.templates.method.rotation_units}
        groups.add_values(f"{scores.group}/rotation", ("rotation",), entry.scores.scorer.rotations, **units)
    for name, array in scores.layout.items():
        groups.add_array(
            f"{scores.group}/{name}",
            ("rotation", "probe", "reference")[-2 - len(array.before) :],
            array.shape(len(scores.probes), len(scores.references)),
            array.shape(scores.size, scores.size),
            array.dtype,
            **(units if name == BEST_ROTATION else {}),
        )


def _record_of(
    entry: MethodEntry | FusedEntry, summary: dict[str, Any], labels_key: str, gallery: Gallery
) -> MethodRecord:
    own: dict[str, Any]
    if isinstance(entry, MethodEntry):
        method = entry.templates.method
        own = {
            "class_name": f"{type(method).__module__}:{type(method).__qualname__}",
            "options": method.model_dump(mode="json"),
            "swept": method.swept,
            "annotations": list(method.annotations) if isinstance(method, Method) else None,
            "fit_key": entry.fit_key,
            "template_key": entry.templates.key,
            "templates": entry.templates.layout,
            "template_chunk": entry.templates.size,
        }
    else:
        own = {"options": entry.scores.fusion.model_dump(mode="json")}
    return MethodRecord(
        **own,
        symmetric=entry.labels.symmetric,
        score_key=entry.scores.key,
        metrics_key=entry.metrics_key,
        labels_key=labels_key,
        scores=entry.scores.layout,
        score_chunk=entry.scores.size,
        axes={name: axis.record for name, axis in entry.axes.items()},
        keep=entry.scores.keep,
        keep_was_chosen=entry.scores.keep_was_chosen,
        exclude=gallery.exclude,
        summary=summary,
    )
