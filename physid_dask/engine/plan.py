"""What a job has to do, given what its store already holds."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from rich.filesize import decimal

from physid_dask import files
from physid_dask.digest import digest
from physid_dask.engine.axes import ABSENT, StoredAxes
from physid_dask.engine.fitting import fitted, needs_fit
from physid_dask.engine.gallery import Gallery, Roles, text_bytes
from physid_dask.engine.inputs import ArrayInput, FileInput, identical_samples
from physid_dask.engine.runner import Runner
from physid_dask.engine.scores import ScorePlan
from physid_dask.engine.templates import TemplatePlan
from physid_dask.errors import InputError, some_of
from physid_dask.methods.base import ArrayMethod, Comparer, Method
from physid_dask.samples.manifest import Manifest
from physid_dask.store.record import Keep
from physid_dask.store.workspace import Workspace

KEPT = {
    "rotations": "every rotation",
    "best": "the best rotation only",
    "none": "metrics and top candidates only",
}


@dataclass(frozen=True)
class Request:
    """A job whose names have all been looked up."""

    root: str
    manifest: Manifest
    roles: Roles
    methods: list[Comparer]
    keep: Keep = "auto"
    top: int = 10
    refit: bool = False
    drop: list[str] = field(default_factory=list)


class MethodPlan:
    def __init__(self, method: Comparer, plan: "Plan", runner: Runner) -> None:
        request, gallery, workspace = plan.request, plan.gallery, plan.workspace
        self.name, self.fit_key = method.name, None
        source: FileInput | ArrayInput
        if isinstance(method, ArrayMethod):
            source = ArrayInput(request.manifest, method)
        else:
            assert isinstance(method, Method)
            source = FileInput(request.manifest, method, plan.file_digests)
        keys, self.contents = source.keys(runner)
        keys = keys[gallery.rows]
        if needs_fit(method) and isinstance(method, Method) and isinstance(source, FileInput):
            method, self.fit_key = fitted(method, source, keys, gallery, workspace, runner, request.refit)

        stored = StoredAxes(workspace, method.name)
        axes = {"sample": np.arange(len(gallery)), "probe": gallery.probes, "reference": gallery.references}
        self.axes = {
            name: stored.match(name, positions, gallery.ids, keys) for name, positions in axes.items()
        }
        self.saw_changed_files = stored.saw_changed_content and isinstance(source, FileInput)
        self.templates = TemplatePlan(method, source, self.axes["sample"], gallery, workspace, runner)
        self.scores = ScorePlan(
            self.templates, self.axes["probe"], self.axes["reference"], request.keep, runner.device, workspace
        )

        self.labels = gallery.labels(method.symmetric)
        self.metrics_key = digest(
            [
                self.scores.key,
                request.top,
                gallery.by,
                gallery.groups,
                [axis.record.digest for axis in self.axes.values()],
            ],
            text_bytes(gallery.columns["subject"]),
            self.labels.group,
            self.labels.exclusion,
        )
        self.stored_summary: dict[str, Any] | None = None
        record = stored.record
        if (
            record
            and record.metrics_key == self.metrics_key
            and workspace.group_is_whole(f"{self.name}/metrics")
        ):
            self.stored_summary = record.summary

    @property
    def new_pairs(self) -> int:
        return 0 if self.scores.keep == "none" and self.stored_summary else self.scores.new_pairs

    @property
    def bytes_needed(self) -> int:
        return self.templates.bytes_needed + (
            self.scores.bytes_needed if self.new_pairs or self.scores.layout else 0
        )

    def describe(self) -> str:
        scores = self.scores
        return (
            f"{self.name}: {len(self.axes['sample']):,} templates ({self.templates.to_compute:,} to compute), "
            f"{scores.pairs:,} pairs ({self.new_pairs:,} new) at {len(scores.scorer.rotations):,} rotations; "
            f"keep {scores.keep} ({KEPT[scores.keep]}); up to {decimal(self.bytes_needed)} of disk"
        )


class Plan:
    def __init__(
        self, request: Request, workspace: Workspace, runner: Runner, file_digests: dict[str, str]
    ) -> None:
        self.request, self.workspace, self.file_digests = request, workspace, file_digests
        self.gallery = Gallery(request.manifest, request.roles, workspace)
        self.methods = [MethodPlan(method, self, runner) for method in request.methods]
        named = [method.name for method in self.methods] + request.drop
        self.bystanders = [name for name in workspace.record.methods if name not in named]
        """Methods in the store that this job leaves as they are."""
        self._protect_stored_results()

    def _protect_stored_results(self) -> None:
        root, record = self.request.root, self.workspace.record
        if unknown := [
            name for name in self.request.drop if name in (method.name for method in self.methods)
        ]:
            raise InputError(f"method {some_of(unknown)} cannot be both run and dropped")
        renamed = any((method.axes["sample"].stored_at != ABSENT).any() for method in self.methods)
        if record.methods and not (
            self.gallery.knows_a_stored_id or renamed or not self.workspace.group_is_whole("samples")
        ):
            raise InputError(
                f"{root} holds the results of {record.samples:,} other samples (from {record.data}), "
                "which this job would delete; choose another --out"
            )
        changed = any(method.saw_changed_files for method in self.methods)
        for name in self.bystanders:
            stored = record.methods[name]
            if changed or stored.labels_key != self.gallery.columns_digest(stored.axes["sample"].length):
                raise InputError(
                    f"{root} also holds method {name}, and some of its samples have been removed, changed or "
                    f"relabelled. Name it too, so that it is brought up to date, or remove it with --drop {name}"
                )

    @cached_property
    def duplicates(self) -> list[list[str]]:
        found = (identical_samples(self.request.manifest.ids, method.contents) for method in self.methods)
        return [list(group) for group in sorted({tuple(group) for groups in found for group in groups})]

    @property
    def bytes_needed(self) -> int:
        return max(
            0, sum(method.bytes_needed for method in self.methods) - sum(self.workspace.staged.values())
        )

    def check_disk(self) -> None:
        free = files.free_bytes(self.request.root)
        if free is not None and self.bytes_needed > free:
            smaller = {"rotations": "--keep best or --keep none", "best": "--keep none"}.get(
                self.methods[0].scores.keep
            )
            raise InputError(
                f"the job needs up to {decimal(self.bytes_needed)} of disk, but {self.request.root} has "
                f"{decimal(free)} free" + (f"; {smaller} needs less" if smaller else "")
            )

    def notices(self) -> list[str]:
        lines = [method.describe() for method in self.methods]
        if self.duplicates:
            lines.append(
                "Identical samples under different ids, which distort the rates: "
                + some_of([" = ".join(group[:4]) for group in self.duplicates])
            )
        for name in self.bystanders:
            if (covered := self.workspace.record.methods[name].axes["sample"].length) < len(self.gallery):
                lines.append(
                    f"{name} is not part of this job, and still covers only the first {covered:,} samples."
                )
        if self.workspace.damaged:
            lines.append(f"Repairing {len(self.workspace.damaged):,} damaged files.")
        return lines
