"""What a job has to do, given what its store already holds."""

from functools import cached_property

import numpy as np
from rich.filesize import decimal

from physid_dask import files
from physid_dask.engine.axes import ABSENT, StoredAxes
from physid_dask.engine.entries import FusedEntry, MethodEntry
from physid_dask.engine.gallery import Gallery
from physid_dask.engine.inputs import FileInput, Inputs, identical_samples
from physid_dask.engine.request import Request
from physid_dask.engine.runner import Runner
from physid_dask.errors import InputError, equalities, some_of
from physid_dask.evaluation.fusion import Fusion
from physid_dask.store.record import CROSSVAL, family_of
from physid_dask.store.workspace import Workspace


class Plan:
    def __init__(self, request: Request, inputs: Inputs, workspace: Workspace, runner: Runner) -> None:
        self.request, self.workspace = request, workspace
        self.gallery = gallery = Gallery(request.manifest, request.roles, workspace)
        self.methods: list[MethodEntry] = []
        for method in request.methods:
            self.methods.append(
                MethodEntry(method, request, inputs, self.methods, gallery, workspace, runner)
            )
        by_name = {method.name: method for method in self.methods}
        fused = [
            FusedEntry(fusion, [by_name[name] for name in fusion.methods], request.top, gallery, workspace)
            for fusion in (*request.fusions, *self._stored_fusions())
        ]
        self.entries: list[MethodEntry | FusedEntry] = [*self.methods, *fused]
        replaced = {family_of(entry.name) for entry in self.entries} | set(request.drop)
        self.bystanders = [name for name in workspace.record.methods if family_of(name) not in replaced]
        """Entries of the store that this job leaves as they are."""
        self._protect_stored_results(inputs, runner)

    def _stored_fusions(self) -> list[Fusion]:
        """Those that the job does not mention, but has all the members of, follow their members."""
        mentioned = {
            *self.request.drop,
            *(fusion.name for fusion in self.request.fusions),
            *(method.name for method in self.request.methods),
        }
        scored = {method.name for method in self.methods if method.scores.layout}
        return [
            Fusion.model_validate(record.options)
            for name, record in self.workspace.record.methods.items()
            if record.is_fusion and name not in mentioned and scored >= set(record.options["methods"])
        ]

    def _protect_stored_results(self, inputs: Inputs, runner: Runner) -> None:
        root, record = self.request.root, self.workspace.record
        if record.experiments and any(entry.name.lower() == CROSSVAL for entry in self.entries):
            raise InputError(f"{root} keeps its cross-validations under the name {CROSSVAL}; choose another")
        renamed = any((method.axes["sample"].stored_at != ABSENT).any() for method in self.methods)
        if (
            record.methods
            and self.workspace.group_is_whole("samples")
            and not (self.gallery.stored_ids_kept or renamed)
        ):
            raise InputError(
                f"{root} holds the results of {record.samples:,} other samples (from {record.data}), "
                "which this job would delete; choose another --out"
            )
        rescored = {
            method.name
            for method in self.methods
            if method.name in record.methods
            and (method.saw_changed_content or record.methods[method.name].score_key != method.scores.key)
        }
        for name in self.bystanders:
            stored = record.methods[name]
            relabelled = stored.labels_key != self.gallery.columns_digest(stored.axes["sample"].length)
            changed = (
                rescored & set(stored.options["methods"])
                if stored.is_fusion
                else self._files_changed(name, inputs, runner)
            )
            if changed or relabelled:
                raise InputError(
                    f"{root} also holds {name}, whose results this job would leave out of date. Name "
                    f"{'its members' if stored.is_fusion else 'it'} too, or remove it with "
                    f"--drop {family_of(name)}"
                )

    def _files_changed(self, name: str, inputs: Inputs, runner: Runner) -> bool:
        """Of a method that the job does not name."""
        annotations, gallery = self.workspace.record.methods[name].annotations, self.gallery
        if annotations is None or gallery.manifest.paths is None:
            of_files = (one for one in self.methods if isinstance(one.templates.source, FileInput))
            return any(method.saw_changed_content for method in of_files)
        keys, stored = inputs.files_with(tuple(annotations)).keys(runner)[0], StoredAxes(self.workspace, name)
        stored.match("sample", np.arange(len(gallery)), gallery.ids, keys[gallery.rows])
        return stored.saw_changed_content

    @cached_property
    def duplicates(self) -> list[list[str]]:
        contents = {id(method.contents): method.contents for method in self.methods}.values()
        found = (identical_samples(self.request.manifest.ids, content) for content in contents)
        return [list(group) for group in sorted({tuple(group) for groups in found for group in groups})]

    @property
    def bytes_needed(self) -> int:
        return max(0, sum(entry.bytes_needed for entry in self.entries) - sum(self.workspace.staged.values()))

    def check_disk(self) -> None:
        free = files.free_bytes(self.request.root)
        if free is not None and self.bytes_needed > free:
            keep = max(self.methods, key=lambda method: method.bytes_needed).scores.keep
            advice = {"rotations": "; --keep best needs less", "best": "; --keep none needs less"}.get(
                keep, ""
            )
            raise InputError(
                f"the job needs up to {decimal(self.bytes_needed)} of disk, but {self.request.root} has "
                f"{decimal(free)} free{advice}"
            )

    def notices(self) -> list[str]:
        lines = [entry.describe() for entry in self.entries]
        if self.duplicates:
            groups = equalities(self.duplicates)
            lines.append(f"Identical samples under different ids, which distort the rates: {groups}")
        for name in self.bystanders:
            if (covered := self.workspace.record.methods[name].axes["sample"].length) < len(self.gallery):
                lines.append(
                    f"{name} is not part of this job, and covers only the first {covered:,} samples."
                )
        stored = self.workspace.record
        if gone := stored.samples - self.gallery.stored_ids_kept:
            lines.append(f"{gone:,} stored ids are not in the data, and will leave the store.")
        planned = {entry.name: entry.scores.layout for entry in self.entries}
        for name, record in stored.methods.items():
            if name not in self.bystanders and name not in planned:
                lines.append(f"{name} will be deleted.")
            elif unkept := [
                array for array in record.scores if array not in planned.get(name, record.scores)
            ]:
                lines.append(f"{name}: the stored {', '.join(unkept)} will be deleted.")
        for method in self.methods:
            for role, count in method.left_out.items():
                if count and stored.methods[method.name].scores:
                    lines.append(
                        f"{method.name}: {count:,} samples are no longer {role}s, and those scores will be "
                        "deleted. To keep them, analyse subsets or use --by instead."
                    )
        if unknown := set(self.request.drop) - set(map(family_of, stored.methods)):
            lines.append(f"The store holds no {some_of(sorted(unknown))} to drop.")
        if self.workspace.damaged:
            lines.append(f"Repairing {len(self.workspace.damaged):,} damaged files.")
        return lines
