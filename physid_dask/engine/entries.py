"""The plans for a store's entries: methods, and fusions of them."""

from typing import Any

import numpy as np
from rich.filesize import decimal

from physid_dask.digest import digest
from physid_dask.engine.analyses.matrix import MethodShape
from physid_dask.engine.analyses.requests import check_for_method
from physid_dask.engine.axes import SampleAxis, StoredAxes
from physid_dask.engine.fitting import fitted, wants_fit
from physid_dask.engine.fusion import FusedScores
from physid_dask.engine.gallery import Gallery, text_bytes
from physid_dask.engine.inputs import ArrayInput, FileInput, Inputs
from physid_dask.engine.request import Request
from physid_dask.engine.runner import Runner
from physid_dask.engine.scores import ScorePlan, check_symmetry, make_scores
from physid_dask.engine.templates import TemplatePlan, template_key
from physid_dask.errors import InputError
from physid_dask.evaluation.fusion import Fusion
from physid_dask.methods.base import Comparer, Method
from physid_dask.store.record import ROLES
from physid_dask.store.workspace import Workspace

MOST_GENUINE = 200_000_000
KEPT = {
    "rotations": "every rotation",
    "best": "the best rotation only",
    "none": "metrics and top candidates only",
}


class Entry:
    """What the metrics of either kind depend on, and whether the stored ones stand."""

    def __init__(
        self,
        name: str,
        score_key: str,
        axes: dict[str, SampleAxis],
        symmetric: bool,
        top: int,
        gallery: Gallery,
        workspace: Workspace,
    ) -> None:
        self.name, self.axes, self.labels = name, axes, gallery.labels(symmetric)
        if (cells := self.labels.same_subject_cells()) > MOST_GENUINE:
            raise InputError(
                f"the subjects are so large that {cells:,} comparisons are genuine. They are held in memory, "
                f"and the limit is {MOST_GENUINE:,}: check the subject column, or narrow --probes"
            )
        self.metrics_key = digest(
            [score_key, top, gallery.by, gallery.groups, [axis.record.digest for axis in axes.values()]],
            text_bytes(gallery.columns["subject"]),
            self.labels.group,
            self.labels.exclusion,
        )
        record = workspace.record.methods.get(name)
        self.stored_summary: dict[str, Any] | None = None
        if record and record.metrics_key == self.metrics_key and workspace.group_is_whole(f"{name}/metrics"):
            self.stored_summary = record.summary


class MethodEntry(Entry):
    templates: TemplatePlan
    contents: np.ndarray

    def __init__(
        self,
        method: Comparer,
        request: Request,
        inputs: Inputs,
        earlier: "list[MethodEntry]",
        gallery: Gallery,
        workspace: Workspace,
        runner: Runner,
    ) -> None:
        source: FileInput | ArrayInput = inputs.source_for(method)
        keys, self.contents = source.keys(runner)
        keys, self.fit_key, self._training = keys[gallery.rows], None, gallery.training
        if isinstance(method, Method) and isinstance(source, FileInput) and wants_fit(method, gallery):
            method, self.fit_key = fitted(method, source, keys, gallery, workspace, runner, request.refit)

        stored = StoredAxes(workspace, method.label)
        positions = {
            "sample": np.arange(len(gallery)),
            "probe": gallery.probes,
            "reference": gallery.references,
        }
        axes = {name: stored.match(name, chosen, gallery.ids, keys) for name, chosen in positions.items()}
        self.saw_changed_content = stored.saw_changed_content
        self.left_out = {role: stored.left_out(role, axes[role], gallery.ids) for role in ROLES}

        # Variants of a sweep that differ only in how they compare have the same templates.
        key, records = template_key(method), workspace.record.methods
        donor = next(
            (
                name
                for name in (method.label, *records)
                if name in records and records[name].template_key == key
            ),
            None,
        )
        if donor and donor != method.label:
            axes["sample"] = StoredAxes(workspace, donor).match(
                "sample", positions["sample"], gallery.ids, keys
            )
        twins = (
            entry.templates
            for entry in earlier
            if entry.templates.key == key and entry.contents is self.contents
        )
        self.templates = TemplatePlan(
            method, source, axes["sample"], donor, next(twins, None), gallery, workspace, runner
        )
        self.scores = ScorePlan(
            self.templates, axes["probe"], axes["reference"], request.keep, runner.device, workspace
        )
        super().__init__(
            method.label, self.scores.key, axes, method.symmetric, request.top, gallery, workspace
        )
        self._replaced = records.get(method.label)
        self.analyses, rotations = request.analyses, self.scores.scorer.rotations
        if self.analyses:
            shape = MethodShape(
                self.name, self.scores.layout, self.templates.layout, rotations, method.rotation_units
            )
            check_for_method(self.analyses, shape, gallery.scored_samples)

    @property
    def new_pairs(self) -> int:
        return 0 if self.scores.keep == "none" and self.stored_summary else self.scores.new_pairs

    @property
    def bytes_needed(self) -> int:
        return self.templates.bytes_needed + self.scores.bytes_needed * bool(
            self.new_pairs or self.scores.layout
        )

    def describe(self) -> str:
        scores, seen, turns = self.scores, self._training_pairs, len(self.scores.scorer.rotations)
        caution = f"\n{self.name} was fitted on both samples of {seen:,} pairs, which flatters its rates."
        return (
            (
                f"{self.name}: {len(self.axes['sample']):,} templates ({self.templates.to_compute:,} new), "
                f"{scores.pairs:,} pairs ({self.new_pairs:,} new) at {turns:,} rotations; "
                f"keep {scores.keep} ({KEPT[scores.keep]}); up to {decimal(self.bytes_needed)} of disk"
            )
            + self._why_anew()
            + caution * bool(seen)
        )

    def _why_anew(self) -> str:
        before, options = self._replaced, self.scores.scorer.method.model_dump(mode="json")
        if before is None or before.score_key == self.scores.key:
            return ""
        ignored = getattr(self.scores.scorer.method, "file_options", ())
        changed = [
            name
            for name, value in before.options.items()
            if options.get(name) != value and name not in ignored
        ]
        cause = "version, source or training samples" if self.fit_key else "version or source"
        return f"\n{self.name} is scored anew after a change in its {', '.join(changed) or cause}."

    @property
    def _training_pairs(self) -> int:
        if not self.fit_key:
            return 0
        sides = (self.scores.probes, self.scores.references)
        return self.scores.pairs_among(*(np.intersect1d(side.positions, self._training) for side in sides))

    def make_scores(self, runner: Runner) -> dict[str, Any]:
        """Returns what the summary should say beside the rates."""
        if self.new_pairs:
            check_symmetry(self.scores, runner)
        make_scores(self.scores, runner)
        return {"training_pairs": self._training_pairs} if self._training_pairs else {}

    def failed(self) -> np.ndarray:
        return np.asarray(self.templates.failures() != "")


class FusedEntry(Entry):
    def __init__(
        self, fusion: Fusion, members: list[MethodEntry], top: int, gallery: Gallery, workspace: Workspace
    ) -> None:
        self.members = members
        self.scores = FusedScores(
            fusion, {member.name: member.scores for member in members}, gallery, workspace
        )
        self.bytes_needed = self.scores.bytes_needed
        super().__init__(
            fusion.name, self.scores.key, members[0].axes, self.scores.symmetric, top, gallery, workspace
        )
        if asked := members[0].analyses:
            check_for_method(asked, MethodShape(self.name, self.scores.layout), gallery.scored_samples)

    def describe(self) -> str:
        members = ", ".join(self.scores.members)
        return f"{self.name}: fuses {members}; up to {decimal(self.bytes_needed)} of disk"

    def make_scores(self, runner: Runner) -> dict[str, Any]:
        self.scores.make(runner)
        return self.scores.facts

    def failed(self) -> np.ndarray:
        weights = self.scores.facts["weights"]
        return np.any([member.failed() & bool(weights[member.name]) for member in self.members], axis=0)
