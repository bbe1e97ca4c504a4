"""Describing a finished job's arrays to zarr, and committing them."""

from typing import Any

import numpy as np

from physid_dask.engine.gallery import Gallery
from physid_dask.engine.plan import MethodPlan, Plan
from physid_dask.store.commit import Commit
from physid_dask.store.groups import Groups, Variables
from physid_dask.store.record import MethodRecord, Record

MOST_RECORDED_DUPLICATES = 1000


def prepare_commit(
    plan: Plan, results: dict[str, tuple[dict[str, Any], Variables | None]]
) -> tuple[Commit, Record]:
    """`results` holds each method's summary, and its metrics unless the stored ones stand."""
    gallery, earlier = plan.gallery, plan.workspace.record
    dropped = [name for name in plan.request.drop if name in earlier.methods]
    commit = Commit(plan.request.root, ["samples", *results, *dropped])
    columns = {name: (("sample",), values) for name, values in gallery.columns.items()}
    commit.groups.add_group(
        "samples", {"sample": columns["id"], **columns}, {"coordinates": " ".join(columns)}
    )
    methods = {name: earlier.methods[name] for name in plan.bystanders}
    for method in plan.methods:
        summary, metrics = results[method.name]
        methods[method.name] = record = _record_of(method, summary, gallery)
        commit.groups.add_group(method.name, attributes={"options": record.options, "keep": record.keep})
        _add_templates(commit.groups, method, gallery)
        _add_scores(commit.groups, method, gallery)
        commit.include([*method.templates.chunks, *method.scores.chunks.values()])
        if metrics is None:
            commit.keep_group(f"{method.name}/metrics")
        else:
            commit.groups.add_group(f"{method.name}/metrics", metrics, {"summary": summary})
        if fit := method.templates.method.fitted:
            arrays = {name: (_axis_names(name, array.ndim), array) for name, array in fit.items()}
            commit.groups.add_group(f"{method.name}/fit", arrays)
    return commit, Record(
        data=gallery.manifest.source,
        samples=len(gallery),
        duplicates=[group[:20] for group in plan.duplicates[:MOST_RECORDED_DUPLICATES]],
        methods=methods,
        metadata=earlier.metadata,
    )


def _axis_names(array: str, count: int) -> tuple[str, ...]:
    return tuple(f"{array}_{axis}" for axis in range(count))


def _add_templates(groups: Groups, plan: MethodPlan, gallery: Gallery) -> None:
    templates = plan.templates
    keys = templates.axis.keys.astype(np.dtypes.StringDType())
    groups.add_group(templates.group, {"sample": (("sample",), gallery.ids), "key": (("sample",), keys)})
    for name, array in templates.layout.items():
        named = templates.method.dimensions.get(name, ())
        dimensions = (
            "sample",
            *(named if len(named) == len(array.after) else _axis_names(name, len(array.after))),
        )
        groups.add_array(
            f"{templates.group}/{name}",
            dimensions,
            array.shape(len(gallery)),
            array.shape(templates.size),
            array.dtype,
        )


def _add_scores(groups: Groups, plan: MethodPlan, gallery: Gallery) -> None:
    scores, units = plan.scores, plan.templates.method.rotation_units
    coordinates = {
        role if name == "id" else f"{role}_{name}": ((role,), values[positions])
        for role, positions in (("probe", gallery.probes), ("reference", gallery.references))
        for name, values in gallery.columns.items()
    }
    groups.add_group(scores.group, coordinates, {"coordinates": " ".join(coordinates)})
    groups.add_values(f"{scores.group}/rotation", ("rotation",), scores.scorer.rotations, units=units)
    for name, array in scores.layout.items():
        groups.add_array(
            f"{scores.group}/{name}",
            ("rotation", "probe", "reference")[-2 - len(array.before) :],
            array.shape(len(scores.probes), len(scores.references)),
            array.shape(scores.size, scores.size),
            array.dtype,
            **({"units": units} if name == "best_rotation" else {}),
        )


def _record_of(plan: MethodPlan, summary: dict[str, Any], gallery: Gallery) -> MethodRecord:
    method = plan.templates.method
    return MethodRecord(
        class_name=f"{type(method).__module__}:{type(method).__qualname__}",
        options=method.model_dump(mode="json"),
        symmetric=method.symmetric,
        fit_key=plan.fit_key,
        template_key=plan.templates.key,
        score_key=plan.scores.key,
        metrics_key=plan.metrics_key,
        labels_key=gallery.columns_digest(len(gallery)),
        templates=plan.templates.layout,
        template_chunk=plan.templates.size,
        scores=plan.scores.layout,
        score_chunk=plan.scores.size,
        axes={name: axis.record for name, axis in plan.axes.items()},
        keep=plan.scores.keep,
        keep_was_chosen=plan.scores.keep_was_chosen,
        exclude=gallery.exclude,
        summary=summary,
    )
