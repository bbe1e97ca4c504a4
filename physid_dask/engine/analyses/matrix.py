"""A method's stored scores, as passes over blocks. No score is computed again."""

import copy
import functools
import operator
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, groupby, islice
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from physid_dask.engine.gallery import numbered
from physid_dask.engine.runner import Runner
from physid_dask.errors import InputError
from physid_dask.evaluation import blocks
from physid_dask.evaluation.blocks import Block
from physid_dask.evaluation.counts import Counts, count, thresholds_from
from physid_dask.evaluation.pairs import EVERY, GenuinePairs, Labels
from physid_dask.evaluation.verification import Verification
from physid_dask.samples.manifest import Manifest
from physid_dask.store.chunks import ChunkSet
from physid_dask.store.groups import read_metadata, read_values
from physid_dask.store.record import METADATA, ROLES, Record

Result = TypeVar("Result")
Step = Callable[[Labels, Iterator[Block]], Result]

SECONDS_PER_SCORE = 5e-9
WIDE_BLOCK_SCORES = 2**20


class MethodShape(NamedTuple):
    """What is known of a method's results before they are computed. A fusion has no templates."""

    name: str
    scores: Collection[str]
    templates: Collection[str] = ()
    rotations: np.ndarray = np.zeros(0, np.float32)
    units: str = ""

    def require(self, array: str) -> None:
        if array not in self.scores:
            remedy = f"run its job with --keep {'rotations' if array == 'score' else 'best'}"
            if not self.templates:
                remedy = "a fusion has no rotations, so give the analysis another method"
            raise InputError(f"`{array}` is not kept for {self.name}; {remedy}")


def genuine_once_in(block: Block, labels: Labels) -> GenuinePairs:
    """A block's genuine pairs, such that a pass with `once` meets each of them once."""
    pairs = blocks.genuine_in(block, labels)
    return pairs if block.mirrored else labels.counted(pairs, blocks.ALL_PAIRS)


def _joined(row: Iterator[Block]) -> Iterator[Block]:
    for _, alike in groupby(row, lambda block: block.mirrored):
        for first in alike:
            parts = [first, *islice(alike, WIDE_BLOCK_SCORES // first.scores.size)]  # noqa: B031
            yield first._replace(
                scores=np.concatenate([part.scores for part in parts], axis=-1),
                references=np.concatenate([part.references for part in parts]),
            )


@dataclass(frozen=True)
class Reading:
    """One pass over one array: all that a task needs to know."""

    chunks: ChunkSet
    array: str
    axes: list[np.ndarray]
    """The numbers of the samples along the stored probe and reference axes."""
    labels: Labels
    mirrored: bool
    """The chunks under the diagonal are left out."""
    genuine_only: bool
    wide: bool
    """Neighbours in a row are joined, for steps that do much in Python for each block."""

    def run(self, step: Step[Result], stripes: list[int]) -> Result:
        rows = map(self._blocks, stripes)
        return step(self.labels, chain.from_iterable(map(_joined, rows) if self.wide else rows))

    def _blocks(self, row: int) -> Iterator[Block]:
        labels = self.labels
        rows, probes = self._stripe(self.axes[0], row, labels.is_probe)
        for column in range(row if self.mirrored else 0, -(-len(self.axes[1]) // self.chunks.size[1])):
            columns, references = self._stripe(self.axes[1], column, labels.is_reference)
            if not (len(probes) and len(references)):
                continue
            if self.genuine_only and not labels.share_a_subject(probes, references):
                continue
            scores = self.chunks._replace(index=(row, column)).read(self.array)
            for axis, kept in ((-2, rows), (-1, columns)):
                scores = scores if len(kept) == scores.shape[axis] else scores.take(kept, axis)
            yield Block(scores, probes, references, self.mirrored and column != row)

    def _stripe(self, axis: np.ndarray, index: int, role: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size = self.chunks.size[0]
        numbers = axis[index * size : (index + 1) * size]
        return np.flatnonzero(role[numbers]), numbers[role[numbers]]


class StoredScores:
    """Samples are numbered as in `Labels`, and every array along samples is indexed by number."""

    covers_all_pairs = True
    """Whether the stored metrics are of just these pairs."""

    def __init__(self, root: str, record: Record, name: str, runner: Runner) -> None:
        self.root, self.name, self.record, self.runner = root, name, record.methods[name], runner
        self._whole = record
        ids, subjects = (self._on_both_axes(suffix) for suffix in ("", "_subject"))
        _, first, sample = np.unique(ids, return_index=True, return_inverse=True)
        subject = numbered(subjects[first])[0]
        order = np.argsort(subject, kind="stable")
        self._cells = first[order]
        self.ids = ids[self._cells]
        self.axes = np.split(np.argsort(order).astype(np.int32)[sample], [self._probes])
        none, exclude = np.full(len(order), EVERY, np.int32), self.record.exclude
        is_probe, is_reference = (np.bincount(axis, minlength=len(order)) > 0 for axis in self.axes)
        exclusion = numbered(self._stored_column(exclude))[0] if exclude else none
        self.labels = Labels(subject[order], is_probe, is_reference, none, exclusion, self.record.symmetric)

    def _on_both_axes(self, suffix: str) -> np.ndarray:
        probes, references = (self.values(f"scores/{role}{suffix}") for role in ROLES)
        self._probes = len(probes)
        return np.concatenate([probes, references])

    def _stored_column(self, name: str) -> np.ndarray:
        return self.ids if name == "id" else self._on_both_axes(f"_{name}")[self._cells]

    def along_samples(self, of_probes: np.ndarray, blank: float) -> np.ndarray:
        """An array that is stored along the probe axis."""
        spread = np.full((len(self.ids), *of_probes.shape[1:]), blank, of_probes.dtype)
        spread[self.axes[0]] = of_probes
        return spread

    def values(self, path: str) -> np.ndarray:
        return read_values(self.root, f"{self.name}/{path}")

    @cached_property
    def samples(self) -> Manifest:
        start, end = f"{self.name}/scores/probe_", f"/{METADATA}"
        names = [path[len(start) : -len(end)] for path in self._whole.metadata if path.startswith(start)]
        columns = {name: self._stored_column(name) for name in sorted(names)}
        return Manifest(self.root, self.ids.tolist(), columns.pop("subject").tolist(), None, columns)

    def other(self, name: str) -> "StoredScores":
        """Another method's scores, of the same pairs."""
        if name not in self._whole.methods:
            raise InputError(f"{self.root} holds no method {name!r}")
        other = StoredScores(self.root, self._whole, name, self.runner)
        ours = (self.ids[np.sort(axis)].tolist() for axis in self.axes)
        if list(ours) != [other.ids[np.sort(axis)].tolist() for axis in other.axes] or (
            other.record.exclude != self.record.exclude
        ):
            raise InputError(f"{self.name} and {name} were not run on the same pairs; run them in one job")
        return other.among(self.labels.is_probe, self.labels.is_reference)

    def among(self, probes: np.ndarray | bool, references: np.ndarray | bool) -> Self:
        """The pairs from some of the probes to some of the references."""
        part, labels = copy.copy(self), self.labels
        part.labels = replace(
            labels, is_probe=labels.is_probe & probes, is_reference=labels.is_reference & references
        )
        if (labels.is_probe != part.labels.is_probe).any() or (
            labels.is_reference != part.labels.is_reference
        ).any():
            part.covers_all_pairs = False
            vars(part).pop("genuine", None)
        return part

    @cached_property
    def shape(self) -> MethodShape:
        record = self.record
        if record.is_fusion:
            return MethodShape(self.name, record.scores)
        units = read_metadata(self.root, f"{self.name}/scores/rotation")["attributes"]["units"]
        return MethodShape(self.name, record.scores, record.templates, self.values("scores/rotation"), units)

    def scan(
        self,
        step: Step[Result],
        *,
        once: bool,
        array: str = "best",
        genuine_only: bool = False,
        wide: bool = False,
    ) -> Iterator[Result]:
        """What `step` makes of each batch of whole rows of blocks. With `once`, a block may be mirrored."""
        labels, layout, size = self.labels, self.record.scores, self.record.score_chunk
        self.shape.require(array)
        mirrored = (
            once
            and labels.symmetric
            and np.array_equal(self.axes[0], self.axes[1])
            and np.array_equal(labels.is_probe, labels.is_reference)
        )
        chunks = ChunkSet(self.root, f"{self.name}/scores", layout, (0, 0), (size, size))
        reading = Reading(chunks, array, self.axes, labels, mirrored, genuine_only, wide)
        probes, references = map(len, self.axes)
        sizes = [min(size, probes - top) * (references - top * mirrored) for top in range(0, probes, size)]
        seconds = SECONDS_PER_SCORE * sum(sizes) * layout[array].cell_bytes / 4
        self.runner.begin(f"analysis of {self.name}", sum(sizes), "pairs")
        batches = self.runner.map(partial(reading.run, step), range(len(sizes)), sizes, seconds=seconds)
        return (result for _, result in batches)

    def total(self, step: Step[Any], **how: Any) -> Any:
        return functools.reduce(operator.add, self.scan(step, **how))

    def genuine_of(self, array: str, *, once: bool) -> GenuinePairs:
        return blocks.in_order(self.total(blocks.collect_genuine, once=once, array=array, genuine_only=True))

    @cached_property
    def genuine(self) -> GenuinePairs:
        """In both directions, where both exist."""
        return self.genuine_of("best", once=True)

    @property
    def genuine_once(self) -> GenuinePairs:
        return self.labels.counted(self.genuine, blocks.ALL_PAIRS)

    def verifications(
        self, genuine: list[np.ndarray], step: Callable[..., list[Counts]], **how: Any
    ) -> list[Verification]:
        """Several in one pass. `step` first takes the thresholds of each, and counts the impostors."""
        thresholds = list(map(thresholds_from, genuine))
        impostors = functools.reduce(
            lambda total, part: list(map(operator.add, total, part)),
            self.scan(partial(step, thresholds), **how),
        )
        return list(map(Verification, thresholds, map(count, genuine, thresholds), impostors))

    def verification(self, thresholds: np.ndarray | None = None) -> Verification:
        """Only its `fmr` and `fnmr` hold at other thresholds than its own genuine scores."""
        genuine = self.genuine_once.score
        thresholds = thresholds_from(genuine) if thresholds is None else thresholds
        impostors = self.total(partial(blocks.count_impostors, thresholds), once=True)
        return Verification(thresholds, count(genuine, thresholds), impostors)
