"""The score stage: what to keep, which chunks stand, and which pairs must be computed."""

import math
from dataclasses import replace
from functools import cached_property, partial
from itertools import product

import numpy as np

from physid_dask.digest import digest
from physid_dask.engine.axes import ABSENT, SampleAxis
from physid_dask.engine.runner import Runner
from physid_dask.engine.scorer import Scorer, checked_rotations, confirm_symmetric
from physid_dask.engine.templates import TemplatePlan
from physid_dask.engine.tiles import BEST, BEST_ROTATION, SCORE, Side, Tile, content_order, score_tiles
from physid_dask.kernels.devices import Device
from physid_dask.methods.base import ArrayMethod
from physid_dask.methods.registry import compare_digest, is_built_in
from physid_dask.store.chunks import ArrayLayout, ChunkSet, cell_bytes
from physid_dask.store.record import Keep, Kept, MethodRecord
from physid_dask.store.workspace import Workspace

AUTO_ROTATION_BYTES = 2 * 10**9
SYMMETRY_SAMPLES = 6
CHUNK_BYTES = 20 * 2**20
STRIPE_BYTES = 64 * 2**20
"""The most template bytes on one side of a tile."""
SECONDS_A_PAIR = 5e-5
"""Typical of the slower built-in methods that read files."""


class ScorePlan:
    def __init__(
        self,
        templates: TemplatePlan,
        probes: SampleAxis,
        references: SampleAxis,
        keep: Keep,
        device: Device,
        workspace: Workspace,
    ) -> None:
        method = templates.method
        self.templates, self._workspace = templates, workspace
        self.probes, self.references = probes, references
        self.scorer = Scorer(method, checked_rotations(method, templates.shapes), device)
        self.key, self.group = digest(templates.key, compare_digest(method)), f"{method.label}/scores"
        self.mirrored = method.symmetric and np.array_equal(probes.positions, references.positions)
        if self.mirrored:
            # A tile and its mirror image are made together, so a sample counts as stored only on both axes.
            on_both = (probes.stored_at != ABSENT) & (references.stored_at != ABSENT)
            self.probes, self.references = (
                replace(axis, stored_at=np.where(on_both, axis.stored_at, ABSENT))
                for axis in (probes, references)
            )
        record = workspace.record.methods.get(method.label)
        self.keep, self.keep_was_chosen = self._decide(keep, record)

        rotations = len(self.scorer.rotations)
        self.layout = (
            {} if self.keep == "none" else dict.fromkeys((BEST, BEST_ROTATION), ArrayLayout("float32"))
        )
        if self.keep == "rotations":
            self.layout[SCORE] = ArrayLayout("float32", (rotations,))
        fitting = min(
            math.isqrt(CHUNK_BYTES // (4 * rotations if self.keep == "rotations" else 4)),
            max(1, STRIPE_BYTES // templates.sample_bytes),
        )
        self.size = min(method.block_size, 2 ** (fitting.bit_length() - 1))
        self.row_stripes, self.column_stripes = probes.stripes(self.size), references.stripes(self.size)
        self._stored: ChunkSet | None = None
        if record and record.score_key == self.key and self.layout and set(self.layout) <= set(record.scores):
            self._stored = ChunkSet(
                workspace.root, self.group, self.layout, (0, 0), (record.score_chunk,) * 2
            )
        same_size = self._stored is not None and self._stored.size[0] == self.size
        self._in_place = [
            np.array([same_size and axis.is_in_place(stripe, self.size) for stripe in stripes])
            for axis, stripes in self._sides
        ]
        if self.mirrored:
            self._in_place = [self._in_place[0] & self._in_place[1]] * 2

    @property
    def _sides(self) -> list[tuple[SampleAxis, list[slice]]]:
        return [(self.probes, self.row_stripes), (self.references, self.column_stripes)]

    def _decide(self, keep: Keep, record: MethodRecord | None) -> tuple[Kept, bool]:
        if keep != "auto":
            return keep, True
        if record and record.keep == "rotations" and record.keep_was_chosen:
            return "rotations", True  # a default must not throw away what was asked for
        size = 4 * len(self.scorer.rotations) * len(self.probes) * len(self.references)
        return "rotations" if size <= AUTO_ROTATION_BYTES else "best", False

    def pairs_among(self, probes: np.ndarray, references: np.ndarray) -> int:
        """The comparisons that these gallery positions need, without a sample against itself."""
        pairs = len(probes) * len(references) - len(np.intersect1d(probes, references, assume_unique=True))
        return pairs // 2 if self.mirrored and np.array_equal(probes, references) else pairs

    @cached_property
    def pairs(self) -> int:
        return self.pairs_among(self.probes.positions, self.references.positions)

    @property
    def new_pairs(self) -> int:
        """Not counting what an interrupted run staged, or what damage took."""
        if not self._stored:
            return self.pairs
        return self.pairs - self.pairs_among(
            *(axis.positions[axis.stored_at != ABSENT] for axis, _ in self._sides)
        )

    @property
    def bytes_needed(self) -> int:
        """Before compression."""
        if self.keep == "none":
            return self.templates.sample_bytes * (
                len(self.probes) + len(self.references) * (not self.mirrored)
            )
        standing = math.prod(
            sum(stripe.stop - stripe.start for stripe, stands in zip(stripes, flags, strict=True) if stands)
            for (_, stripes), flags in zip(self._sides, self._in_place, strict=True)
        )
        cells = len(self.probes) * len(self.references) - standing
        return cells * cell_bytes(self.layout)

    def guess_seconds(self, pairs: int, runner: Runner) -> float:
        """On one core."""
        method, each = self.scorer.method, SECONDS_A_PAIR
        if isinstance(method, ArrayMethod):
            each = 3e-8 + len(self.scorer.rotations) * (2e-9 + 1e-11 * self.templates.sample_bytes)
        return runner.guess(method, pairs * each) if pairs else 0

    @cached_property
    def chunks(self) -> dict[tuple[int, int], ChunkSet]:
        """Where each chunk of the finished arrays lies: published already, or staged."""
        if not self.layout:
            return {}
        rows, columns = ([digest(axis.keys[stripe]) for stripe in stripes] for axis, stripes in self._sides)
        chunks = {}
        for row, column in product(range(len(rows)), range(len(columns))):
            here = ChunkSet(
                self._workspace.root, self.group, self.layout, (row, column), (self.size, self.size)
            )
            if not (self._in_place[0][row] and self._in_place[1][column] and self._is_intact(here.index)):
                here = here._replace(key=f"{self.key}{self.size}{rows[row]}{columns[column]}")
            chunks[row, column] = here
        return chunks

    def _is_intact(self, index: tuple[int, ...]) -> bool:
        """Of a stored chunk, together with the mirror image that is made with it."""
        assert self._stored
        indices = {index, index[::-1]} if self.mirrored else {index}
        return all(self._workspace.is_whole(self._stored._replace(index=at)) for at in indices)

    def tiles(self) -> list[tuple[Tile, int]]:
        """The tiles still to make, each with the number of pairs that it computes."""
        sides = [[self._side(axis, stripe) for stripe in stripes] for axis, stripes in self._sides]
        tiles = []
        for row, column in in_squares(list(self.chunks)):
            target, mirror = self.chunks[row, column], self.chunks[column, row] if self.mirrored else None
            if (mirror and row > column) or all(map(self._workspace.is_whole, (target, mirror or target))):
                continue
            probes, references = sides[0][row], sides[1][column]
            tile = Tile(target, mirror, probes, references, self._stored_for(probes, references))
            positions = (
                self.probes.positions[self.row_stripes[row]],
                self.references.positions[self.column_stripes[column]],
            )
            copied = self.pairs_among(
                positions[0][~tile.fresh(probes)], positions[1][~tile.fresh(references)]
            )
            tiles.append((tile, self.pairs_among(*positions) - copied))
        return tiles

    def _side(self, axis: SampleAxis, stripe: slice) -> Side:
        order = content_order(axis.keys[stripe])
        return Side(self.templates.rows(axis.positions[stripe]), axis.stored_at[stripe], order)

    def _stored_for(self, *sides: Side) -> ChunkSet | None:
        if self._stored and self._workspace.damaged:
            holders = (
                np.unique(side.stored_at[side.stored_at != ABSENT] // self._stored.size[0]).tolist()
                for side in sides
            )
            if not all(
                self._workspace.is_whole(self._stored._replace(index=index)) for index in product(*holders)
            ):
                return None
        return self._stored


def in_squares(cells: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Cells in an order that keeps neighbours together, so that a task needs few stripes of templates."""
    return sorted(cells, key=lambda cell: (cell[0] // 8, cell[1] // 8, cell))


def check_symmetry(plan: ScorePlan, runner: Runner) -> None:
    """A user's method that wrongly says it is symmetric would have half its scores made up."""
    method = plan.scorer.method
    if method.symmetric and not is_built_in(type(method)):
        some = plan.templates.rows(plan.probes.positions[:SYMMETRY_SAMPLES])
        runner.begin(f"trying {method.label}", 1, "blocks")
        for _ in runner.map(partial(confirm_symmetric, plan.scorer), [some], [1]):
            pass


def make_scores(plan: ScorePlan, runner: Runner) -> None:
    if not plan.layout or not (work := plan.tiles()):
        return
    tiles, pairs = [tile for tile, _ in work], {tile.target.index: count for tile, count in work}
    # A tile that only copies still takes time.
    sizes = [count or len(tile.probes.order) * len(tile.references.order) // 16 for tile, count in work]
    runner.begin(f"scores of {plan.scorer.method.label}", sum(sizes), "pairs")
    seconds = plan.guess_seconds(sum(pairs.values()), runner) + 0.01 * len(tiles)
    for batch, _ in runner.map(partial(score_tiles, plan.scorer), tiles, sizes, seconds=seconds):
        runner.computed["pairs"] += sum(pairs[tile.target.index] for tile in batch)
