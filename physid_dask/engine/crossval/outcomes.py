"""Each feature's templates, and the chunks in which its folds leave their outcomes."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from physid_dask import files
from physid_dask.digest import digest
from physid_dask.engine.axes import StoredAxes
from physid_dask.engine.crossval.design import Design
from physid_dask.engine.crossval.folds import FAILED, FoldWork, PatchTable, Source, run_folds
from physid_dask.engine.inputs import Inputs
from physid_dask.engine.runner import Runner
from physid_dask.engine.templates import TemplatePlan, template_key
from physid_dask.learning.protocols import shuffled_order
from physid_dask.learning.splits import places_within
from physid_dask.methods.texture.base import REAL, TextureFeature
from physid_dask.store.chunks import ArrayLayout, ChunkSet
from physid_dask.store.groups import read_values
from physid_dask.store.record import CROSSVAL, FEATURES, OutcomeRecord
from physid_dask.store.workspace import Workspace


class Extracted(NamedTuple):
    """The photos that get templates."""

    photos: np.ndarray
    ids: np.ndarray
    rows: np.ndarray


def plan_templates(
    design: Design, inputs: Inputs, workspace: Workspace, runner: Runner
) -> tuple[Extracted, list[TemplatePlan]]:
    """For the photos in use, and for others of the manifest whose templates are stored already."""
    features, holders = design.experiment.features, workspace.record.holders
    groups, stored_ids = [f"{FEATURES}/{feature.label}" for feature in features], set()
    donors = [
        group if group in holders and holders[group].template_key == template_key(feature) else None
        for group, feature in zip(groups, features, strict=True)
    ]
    for donor in donors:
        if donor and workspace.group_is_whole(f"{donor}/templates/sample"):
            stored_ids.update(read_values(workspace.root, f"{donor}/templates/sample").tolist())
    photos = np.flatnonzero(design.used | [name in stored_ids for name in design.photos.ids.tolist()])
    extracted, plans = Extracted(photos, design.photos.ids[photos], design.rows[photos]), []
    for feature, group, donor in zip(features, groups, donors, strict=True):
        source = inputs.source_for(feature)
        keys = source.keys(runner)[0][extracted.rows]
        axis = StoredAxes(workspace, group).match("sample", np.arange(len(photos)), extracted.ids, keys)
        plans.append(TemplatePlan(feature, source, axis, donor, None, extracted, workspace, runner, group))
    return extracted, plans


@dataclass(frozen=True)
class Outcomes:
    """One feature's results in an experiment: a chunk for each classifier and split."""

    name: str
    record: OutcomeRecord
    patches: PatchTable
    failures: np.ndarray
    """For each photo."""
    design: Design
    workspace: Workspace
    published: list[str]
    """The classifiers whose stored outcomes stand."""

    @property
    def group(self) -> str:
        return scores_group(self.design, self.name)

    @property
    def layout(self) -> dict[str, ArrayLayout]:
        single = ArrayLayout("float32")
        chosen = {"gamma": single, "cost": single}
        if not self.design.experiment.is_open_set:
            photos = self.design.photos
            return chosen | {
                "score": ArrayLayout("float32", (), (len(photos.ids), len(photos.classes.names)))
            }
        each = ArrayLayout("float32", (), (len(self.patches.photos),))
        return chosen | {"probability": each, "inner_probability": each, "threshold": single}

    def chunks(self, classifier: str, split: int) -> ChunkSet:
        stored = ChunkSet(self.workspace.root, f"{self.group}/{classifier}", self.layout, (split,), (1,))
        stands = classifier in self.published and self.workspace.is_whole(stored)
        return stored if stands else stored._replace(key=self.record.key)

    def read(self, classifier: str, split: int, array: str) -> np.ndarray:
        return np.asarray(self.chunks(classifier, split).read(array)[0])

    def work_left(self) -> list[FoldWork]:
        """The folds that are neither stored nor staged."""
        work = []
        for index, split in enumerate(self.design.splits):
            wanted = {name: self.chunks(name, index) for name in self.record.classifiers}
            if missing := {name: one for name, one in wanted.items() if not self.workspace.is_whole(one)}:
                work.append(FoldWork(split, missing))
        return work


def scores_group(design: Design, feature: str) -> str:
    return f"{CROSSVAL}/{design.experiment.name}/scores/{feature}"


def earlier_outcomes(design: Design, workspace: Workspace) -> dict[str, OutcomeRecord]:
    """What the store holds for the very same splits."""
    stored = workspace.record.experiments.get(design.experiment.name)
    return stored.outcomes if stored and stored.key == design.key else {}


def stored_outcomes(name: str, record: OutcomeRecord, design: Design, workspace: Workspace) -> Outcomes:
    photos, slots, failures = (
        read_values(workspace.root, f"{scores_group(design, name)}/{array}")
        for array in ("patch_sample", "patch_slot", "failure")
    )
    return Outcomes(name, record, PatchTable(photos, slots), failures, design, workspace, record.classifiers)


def plan_outcomes(
    templates: TemplatePlan, counts: np.ndarray, failures: np.ndarray, design: Design, workspace: Workspace
) -> Outcomes:
    """`counts` has the number of patches of each photo in use."""
    feature = templates.method
    assert isinstance(feature, TextureFeature)
    annotated = [templates.axis.keys] if feature.annotations else []  # the design's key covers only the files
    key = digest(design.key, templates.key, *annotated)
    earlier = earlier_outcomes(design, workspace).get(feature.label)
    published = earlier.classifiers if earlier and earlier.key == key else []
    classifiers = list(dict.fromkeys([*(design.experiment.classifiers or [feature.classifier]), *published]))
    record = OutcomeRecord(key=key, options=feature.model_dump(mode="json"), classifiers=classifiers)
    patches = _choose_patches(design, counts)
    return Outcomes(feature.label, record, patches, failures, design, workspace, published)


def make_outcomes(
    templates: TemplatePlan, extracted: Extracted, design: Design, workspace: Workspace, runner: Runner
) -> Outcomes:
    feature, experiment, photos = templates.method, design.experiment, design.photos
    assert isinstance(feature, TextureFeature)
    positions = np.searchsorted(extracted.photos, np.arange(len(photos.ids)))
    failures = np.full(len(photos.ids), "", object)
    failures[design.used] = templates.failures()[positions[design.used]]
    real = np.concatenate(files.in_parallel(lambda chunks: chunks.read(REAL), templates.chunks))
    outcomes = plan_outcomes(templates, real[positions[design.used]].sum(axis=1), failures, design, workspace)
    patches, work = outcomes.patches, outcomes.work_left()
    labels = (photos.classes.numbers, photos.packages.numbers)
    source = Source(feature, templates.chunks, positions, patches, *labels, experiment.training_patches)
    seconds = len(work) * (0.02 + 1e-5 * len(patches.photos)) * (3 if feature.learns else 1)
    if work:
        runner.begin(f"folds of {feature.label}", len(work), "folds")
    for batch, _ in runner.map(partial(run_folds, source), work, [1] * len(work), seconds=seconds):
        runner.computed["folds"] += sum(len(one.targets) for one in batch)
    return outcomes


def _choose_patches(design: Design, counts: np.ndarray) -> PatchTable:
    """At most k for a package in one modality and sensor, taken from its photos in turn."""
    table = design.photos
    photos = np.repeat(np.flatnonzero(design.used), np.maximum(counts, 1))
    slots = np.where(np.repeat(counts, np.maximum(counts, 1)) > 0, places_within(photos), FAILED)
    kept = np.ones(len(photos), bool)
    if table.has_packages:
        columns = [column.numbers for column in (table.packages, table.modalities, table.sensors)]
        captures = np.unique(columns, axis=1, return_inverse=True)[1].ravel()[photos]
        order = np.lexsort([shuffled_order(table.ids.tolist())[photos], slots])
        order = order[slots[order] != FAILED]
        kept[order] = places_within(captures[order]) < design.experiment.per_instance
    return PatchTable(photos[kept].astype(np.int32), slots[kept].astype(np.int16))
