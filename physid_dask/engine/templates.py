"""The template stage: which chunks stand, which must be made, and making them."""

from collections import defaultdict
from functools import partial
from typing import Protocol

import numpy as np

from physid_dask import files
from physid_dask.digest import digest
from physid_dask.engine.axes import ABSENT, SampleAxis
from physid_dask.engine.extraction import (
    Outcome,
    TemplateChunk,
    copy_rows,
    described_labels,
    extract_each,
    fill_chunks,
    labelled_dimensions,
    layout_of,
    unlike_labels,
)
from physid_dask.engine.inputs import ArrayInput, FileInput
from physid_dask.engine.rows import FAILURE, TemplateRows
from physid_dask.engine.runner import Runner
from physid_dask.errors import InputError, some_of
from physid_dask.methods.base import ArrayMethod, Comparer, Method
from physid_dask.methods.registry import template_digest
from physid_dask.samples.sample import Sample
from physid_dask.store.chunks import ArrayLayout, ChunkSet, cell_bytes
from physid_dask.store.workspace import Workspace

FILES_IN_A_CHUNK = 8
"""Few, since one task extracts them all. The same for every method, so that they can share work."""
CHUNK_BYTES = 4 * 2**20
CRASHED = "it crashed the worker's process"


class Ordered(Protocol):
    """The id and the manifest's row at each position of a sample axis."""

    @property
    def ids(self) -> np.ndarray: ...
    @property
    def rows(self) -> np.ndarray: ...


def template_key(method: Comparer, *, by_origin: bool = True) -> str:
    fit = sorted(method.fitted.items())
    return digest(template_digest(method, by_origin=by_origin), *(part for entry in fit for part in entry))


class TemplatePlan:
    def __init__(
        self,
        method: Comparer,
        source: FileInput | ArrayInput,
        axis: SampleAxis,
        donor: str | None,
        twin: "TemplatePlan | None",
        gallery: Ordered,
        workspace: Workspace,
        runner: Runner,
        home: str | None = None,
    ) -> None:
        """`donor` is the stored group to copy from, and `twin` an earlier plan for the same templates.

        `home` is the group that gets them, if not the method's own.
        """
        self.method, self.source, self.axis, self.key = method, source, axis, template_key(method)
        self._gallery, self._workspace, self._twin = gallery, workspace, twin
        self.group, self._stored_group = f"{home or method.label}/templates", f"{donor}/templates"
        # Other samples may give other shapes and types.
        self._stored = workspace.record.holders[donor] if donor and (axis.stored_at != ABSENT).any() else None
        self._known: dict[int, Outcome] = twin._known if twin else {}
        self.layout: dict[str, ArrayLayout] = (
            self._stored.templates if self._stored else twin.layout if twin else self._learn_layout(runner)
        )
        if self._stored and isinstance(source, ArrayInput) and self.layout != self._learn_layout(runner):
            raise InputError(
                f"the scores of {donor} in {workspace.root} are wrong: a release before 0.3.0 gave these "
                "arrays the type, shape or mask of the ones that they replaced. Choose another --out"
            )
        self.sample_bytes = cell_bytes(self.layout)
        self.size = FILES_IN_A_CHUNK
        if isinstance(source, ArrayInput):
            self.size = min(512, 2 ** max(0, (CHUNK_BYTES // self.sample_bytes).bit_length() - 1))
        self.stripes = axis.stripes(self.size)
        self._stored_at = self._undamaged_positions()
        self.chunks = [self._place(index, stripe) for index, stripe in enumerate(self.stripes)]
        self.missing = [index for index, chunks in enumerate(self.chunks) if not workspace.is_whole(chunks)]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: array.after for name, array in self.layout.items() if name != FAILURE}

    def _learn_layout(self, runner: Runner) -> dict[str, ArrayLayout]:
        """From the first sample that gives a template. Its outcome is kept for its chunk."""
        if isinstance(self.method, ArrayMethod) and isinstance(self.source, ArrayInput):
            block = self.method.convert(self.source.read(np.arange(1)))
            return layout_of({name: array[0] for name, array in block.items()})
        runner.begin(f"first template of {self.method.name}", 1, "samples")
        # Where the rest will be made, so that the libraries are loaded in one place only.
        seconds = runner.guess(self.method, self.method.seconds_a_template * len(self.axis))
        for position in range(len(self.axis)):
            (outcome,) = extract_alone([self.request(position)], runner, seconds)
            self._known[position] = outcome
            if not isinstance(outcome, str):
                return layout_of(outcome)
        reasons = [f"{self._gallery.ids[position]} ({reason})" for position, reason in self._known.items()]
        raise InputError(f"method {self.method.name} failed on every sample: {some_of(reasons, 3)}")

    def request(self, position: int) -> tuple[Method, Sample]:
        assert isinstance(self.method, Method)
        assert isinstance(self.source, FileInput)
        return self.method, self.source.sample(self._gallery.rows[position])

    def _stored_chunks(self, index: int) -> ChunkSet:
        assert self._stored
        return ChunkSet(
            self._workspace.root, self._stored_group, self.layout, (index,), (self._stored.template_chunk,)
        )

    def _undamaged_positions(self) -> np.ndarray:
        if not self._stored:
            return np.full(len(self.axis), ABSENT)
        holder = self.axis.stored_at // self._stored.template_chunk
        lost = [
            index
            for index in np.unique(holder).tolist()
            if not self._workspace.is_whole(self._stored_chunks(index))
        ]
        return np.where(np.isin(holder, lost), ABSENT, self.axis.stored_at)

    def _place(self, index: int, stripe: slice) -> ChunkSet:
        same_size = self._stored and (self._stored_group, self._stored.template_chunk) == (
            self.group,
            self.size,
        )
        if same_size and self._stored_at[stripe.start] != ABSENT and self.axis.is_in_place(stripe, self.size):
            return self._stored_chunks(index)
        key = digest(self.key, self.size, self.axis.keys[stripe])
        return ChunkSet(self._workspace.root, self.group, self.layout, (index,), (self.size,), key)

    def fresh_slots(self, index: int) -> np.ndarray:
        return np.flatnonzero(self._stored_at[self.stripes[index]] == ABSENT)

    @property
    def to_compute(self) -> int:
        shared = set(self._twin.missing if self._twin else ())
        return sum(len(self.fresh_slots(index)) for index in self.missing if index not in shared)

    @property
    def bytes_needed(self) -> int:
        return self.sample_bytes * sum(
            self.stripes[index].stop - self.stripes[index].start for index in self.missing
        )

    def work_for(self, index: int) -> TemplateChunk:
        assert isinstance(self.method, Method)
        start, stored_at = self.stripes[index].start, self._stored_at[self.stripes[index]]
        slots, fresh = np.flatnonzero(stored_at != ABSENT), self.fresh_slots(index).tolist()
        size = self._stored.template_chunk if self._stored else self.size
        return TemplateChunk(
            self.method,
            self.key,
            self.chunks[index],
            slots,
            TemplateRows.at(stored_at[slots], size, self._stored_chunks),
            {slot: self.request(start + slot)[1] for slot in fresh},
            {slot: self._known[start + slot] for slot in fresh if start + slot in self._known},
        )

    def rows(self, positions: np.ndarray) -> TemplateRows:
        return TemplateRows.at(positions, self.size, self.chunks.__getitem__)

    def _read(self, name: str) -> np.ndarray:
        parts = files.in_parallel(lambda chunks: chunks.read(name), self.chunks)
        return np.concatenate(parts)[: len(self.axis)]

    def failures(self) -> np.ndarray:
        return self._read(FAILURE)

    def labels(self) -> dict[str, np.ndarray]:
        """Of the dimensions that templates label themselves. Raises `InputError` unless all agree."""
        found = {}
        for dimension, name in labelled_dimensions(self.method).items():
            if name in self.shapes:
                rows, usable = self._read(name), self.failures() == ""
                first = usable.argmax()
                if (odd := usable & (rows != rows[first]).any(axis=1)).any():
                    pair = (described_labels(self._gallery.ids[at], rows[at]) for at in (odd.argmax(), first))
                    raise unlike_labels(self.method, dimension, *pair)
                found[dimension] = rows[first]
        return found


def extract_alone(
    requests: list[tuple[Method, Sample]], runner: Runner, seconds: float = np.inf
) -> list[Outcome]:
    """Extract each sample in a way that tells which of them kill their worker."""
    outcomes: dict[int, Outcome] = {}
    for batch, results in runner.map(
        extract_each, requests, [0] * len(requests), seconds=seconds, crashed=[]
    ):
        outcomes.update(zip(map(id, batch), results, strict=True))
    return [outcomes.get(id(request), CRASHED) for request in requests]


def make_templates(plans: list[TemplatePlan], gallery: Ordered, runner: Runner) -> None:
    together: dict[int, list[TemplateChunk]] = defaultdict(list)
    for plan in plans:
        if isinstance(plan.source, FileInput):
            for index in plan.missing:
                together[index].append(plan.work_for(index))
        elif plan.missing:
            assert isinstance(plan.method, ArrayMethod)
            copies = [(plan.chunks[index], gallery.rows[plan.stripes[index]]) for index in plan.missing]
            sizes = [len(rows) for _, rows in copies]
            runner.begin(f"templates of {plan.method.label}", sum(sizes), "samples")
            for _ in runner.map(partial(copy_rows, plan.method, plan.source), copies, sizes, here=True):
                pass
            runner.computed["templates"] += plan.to_compute
    if together:
        _extract_chunks(list(together.values()), runner)
    for plan in plans:
        plan.labels()  # refuses a mixture before anything is scored


def _extract_chunks(units: list[list[TemplateChunk]], runner: Runner) -> None:
    def fresh(unit: list[TemplateChunk]) -> int:
        return len({(chunk.template_key, slot) for chunk in unit for slot in chunk.fresh})

    def fill(units: list[list[TemplateChunk]], crashed: list[list[TemplateChunk]] | None) -> None:
        seconds = 0.01 * len(units) + sum(
            runner.guess(chunk.method, chunk.method.seconds_a_template * len(chunk.fresh))
            for unit in units
            for chunk in unit
            if chunk.fresh
        )
        for batch, _ in runner.map(
            fill_chunks, units, list(map(fresh, units)), seconds=seconds, crashed=crashed
        ):
            runner.computed["templates"] += sum(map(fresh, batch))

    runner.begin("templates", sum(map(fresh, units)), "templates")
    crashed: list[list[TemplateChunk]] = []
    fill(units, crashed)
    for chunk in (chunk for unit in crashed for chunk in unit):
        slots = [slot for slot in chunk.fresh if slot not in chunk.known]
        outcomes = extract_alone([(chunk.method, chunk.fresh[slot]) for slot in slots], runner)
        chunk.known.update(zip(slots, outcomes, strict=True))
    fill(crashed, None)
