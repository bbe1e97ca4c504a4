"""A cross-validation from start to finish: splits, templates, folds, rates, commit."""

from collections.abc import Callable
from typing import Any

import numpy as np
from rich.filesize import decimal

from physid_dask import files
from physid_dask.engine.crossval.design import Design, Experiment
from physid_dask.engine.crossval.measuring import Table, fuse, measure
from physid_dask.engine.crossval.outcomes import (
    Extracted,
    Outcomes,
    earlier_outcomes,
    make_outcomes,
    plan_templates,
    scores_group,
    stored_outcomes,
)
from physid_dask.engine.crossval.publish import prepare_commit
from physid_dask.engine.inputs import Inputs
from physid_dask.engine.pipeline import publish, with_repair
from physid_dask.engine.profile import Profile
from physid_dask.engine.progress import Progress
from physid_dask.engine.runner import Runner
from physid_dask.engine.templates import TemplatePlan, make_templates
from physid_dask.errors import InputError, some_of
from physid_dask.methods.texture.base import REAL
from physid_dask.store.groups import read_values
from physid_dask.store.lock import Lock
from physid_dask.store.record import CROSSVAL, OutcomeRecord, Record, read_record
from physid_dask.store.workspace import Workspace, locked


def run_experiment(
    experiment: Experiment,
    profile: Profile,
    client: Any,
    progress: Progress,
    finish: Callable[[Record], None],
) -> tuple[Record, dict[str, int]]:
    """The store's new record and what was computed. `finish` runs while the store is still locked."""
    with locked(experiment.root, profile.store_mode) as lock:
        with Runner(profile, client, "cpu", experiment.features, progress, lock) as runner:
            runner.computed = {"templates": 0, "folds": 0}
            inputs = Inputs(experiment.manifest)
            design = Design(experiment, inputs.source_for(experiment.features[0]).keys(runner)[1])
            with_repair(
                experiment.root,
                runner,
                lambda workspace: _carry_out(design, inputs, workspace, runner, lock),
            )
        finish(record := read_record(experiment.root))
    return record, runner.computed


def plan_experiment(
    design: Design, inputs: Inputs, workspace: Workspace, runner: Runner
) -> tuple[Extracted, list[TemplatePlan], dict[str, OutcomeRecord]]:
    """Check and announce the work. The records are those of other features, which stay in the experiment."""
    _protect_stored_results(design, workspace)
    own = [feature.label for feature in design.experiment.features]
    bystanders = {
        name: record
        for name, record in earlier_outcomes(design, workspace).items()
        if name not in own and workspace.group_is_whole(scores_group(design, name))
    }
    extracted, templates = plan_templates(design, inputs, workspace, runner)
    for line in _notices(design, templates, [*own, *bystanders], workspace):
        runner.progress.note(line)
    return extracted, templates, bystanders


def _carry_out(design: Design, inputs: Inputs, workspace: Workspace, runner: Runner, lock: Lock) -> None:
    extracted, templates, bystanders = plan_experiment(design, inputs, workspace, runner)
    _check_disk(templates, workspace)
    runner.accept_input()
    make_templates(templates, extracted, runner)
    features = [make_outcomes(plan, extracted, design, workspace, runner) for plan in templates]
    features += [stored_outcomes(name, record, design, workspace) for name, record in bystanders.items()]
    tables = measure(design, features, runner), fuse(design, features, runner)
    if tables[1] and (voters := _unasked_voters(design, features)):
        design.notices.append(f"The fusion also chooses among what the experiment holds already: {voters}.")
        runner.progress.note(design.notices[-1])
    if untrained := _check_folds(design, tables[0], [plan.method.label for plan in templates]):
        design.notices.append(untrained)
        runner.progress.note(untrained)
    runner.begin("publishing", 1, "stores")
    publish(*prepare_commit(design, extracted, templates, features, tables, workspace.record), lock)


def _unasked_voters(design: Design, features: list[Outcomes]) -> str:
    own = {feature.label: feature.classifier for feature in design.experiment.features}
    return ", ".join(
        f"{feature.name} with {classifier}"
        for feature in features
        for classifier in feature.record.classifiers
        if feature.name not in own or classifier not in (design.experiment.classifiers or [own[feature.name]])
    )


def _protect_stored_results(design: Design, workspace: Workspace) -> None:
    root, name, record = workspace.root, design.experiment.name, workspace.record
    if CROSSVAL in map(str.lower, record.methods):
        raise InputError(f"{root} holds a method named {CROSSVAL}; choose another --out")
    if twin := next(
        (other for other in record.experiments if other != name and other.lower() == name.lower()), ""
    ):
        raise InputError(f"{root} holds the experiment {twin}, which is spelled too like {name}")
    ids = f"{CROSSVAL}/{name}/samples/id"
    is_known = name in record.experiments and workspace.group_is_whole(ids)
    if is_known and set(read_values(root, ids).tolist()).isdisjoint(design.photos.ids.tolist()):
        raise InputError(
            f"{root} holds the experiment {name} on other samples (from {record.experiments[name].data}), "
            "which this job would delete; choose another --out or --name"
        )


def _notices(
    design: Design, templates: list[TemplatePlan], kept: list[str], workspace: Workspace
) -> list[str]:
    name = design.experiment.name
    lines = [
        f"{plan.method.label}: {len(plan.axis):,} templates ({plan.to_compute:,} new), "
        f"{len(design.splits):,} folds; up to {decimal(plan.bytes_needed)} of disk for the templates"
        for plan in templates
    ]
    if (stored := workspace.record.experiments.get(name)) and stored.key != design.key:
        lines.append(
            f"The stored experiment {name} has other splits or is from an earlier release, "
            "and is replaced; --name keeps both."
        )
    if stored and (lost := [feature for feature in stored.outcomes if feature not in kept]):
        lines.append(
            f"{name}: the results of {some_of(lost)} are out of date or damaged, and will be deleted."
        )
    return lines + design.notices


def least_bytes(templates: list[TemplatePlan], workspace: Workspace) -> int:
    """The slots of patches that a photo does not have take no room, so count only the first of each."""
    return sum(plan.bytes_needed // plan.shapes[REAL][0] for plan in templates) - sum(
        workspace.staged.values()
    )


def _check_disk(templates: list[TemplatePlan], workspace: Workspace) -> None:
    least = least_bytes(templates, workspace)
    if (free := files.free_bytes(workspace.root)) is not None and least > free:
        raise InputError(
            f"the job needs {decimal(least)} of disk or more, but {workspace.root} has {decimal(free)} free"
        )


def _check_folds(design: Design, table: Table, features: list[str]) -> str | None:
    """Only extraction tells how many patches there are, so some folds may have had none to work with."""
    tested = np.add(*(table.arrays[f"genuine_{side}"][1] for side in ("accepted", "rejected"))).any(
        axis=(3, 5)
    )
    folds = tested.sum(axis=(0, 1, 3, 4))[: len(features)]
    lack = "2 patches of the target and 2 of others to train on, and 1 to test"
    if not folds.all():
        lack = lack if design.experiment.is_open_set else "patches of 2 classes to train on"
        raise InputError(
            f"no fold of {features[int(np.argmin(folds))]} has {lack}: add photos, or lower patch_size"
        )
    if design.experiment.is_open_set and (missing := len(design.splits) - int(folds.min())):
        return f"{missing:,} of {len(design.splits):,} folds have no rates, for want of {lack}."
    return None
