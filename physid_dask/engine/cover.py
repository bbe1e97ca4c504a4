"""Covering a method's pairs with regions."""

from typing import NamedTuple

import numpy as np

from physid_dask.digest import digest
from physid_dask.engine.axes import SampleAxis
from physid_dask.engine.fusion import FusedScores
from physid_dask.engine.gallery import Gallery
from physid_dask.engine.regions import ComputedRegion, Region, SortedStripe, StoredRegion, sort_templates
from physid_dask.engine.rows import TemplateRows
from physid_dask.engine.runner import Runner
from physid_dask.engine.scores import STRIPE_BYTES, ScorePlan, in_squares
from physid_dask.evaluation.pairs import Labels
from physid_dask.kernels.devices import Device
from physid_dask.store.chunks import ChunkSet
from physid_dask.store.workspace import Workspace

STRIPES = 96
"""Of a large gallery: enough regions for a thousand cores, and few enough to keep track of."""
SORT_BYTES = 128 * 2**20


class Cover(NamedTuple):
    regions: list[Region]
    sizes: list[int]
    """The pairs in each."""
    with_genuine: list[int]
    stripes: list[np.ndarray]
    """The numbers of the probes in each stripe."""
    device: Device
    seconds: float
    key: str
    """Tells this way of cutting from another."""


def cover_stored(plan: ScorePlan | FusedScores, gallery: Gallery) -> Cover:
    stripes = [gallery.numbers[plan.probes.positions[stripe]] for stripe in plan.row_stripes]
    columns = [gallery.numbers[plan.references.positions[stripe]] for stripe in plan.column_stripes]
    regions: list[Region] = [
        StoredRegion(
            row,
            probes,
            [(plan.chunks[row, column], numbers) for column, numbers in enumerate(columns)],
            plan.mirrored,
        )
        for row, probes in enumerate(stripes)
    ]
    sizes = [len(probes) * len(plan.references) for probes in stripes]
    return Cover(
        regions, sizes, list(range(len(regions))), stripes, "cpu", 5e-9 * sum(sizes), f"stored {plan.size}"
    )


def cover_computed(
    plan: ScorePlan, gallery: Gallery, labels: Labels, workspace: Workspace, runner: Runner
) -> Cover:
    """The cuts do not depend on the device, so a job begun on one can be finished on the other."""
    block, sample_bytes = plan.scorer.method.block_size, plan.templates.sample_bytes
    longest = max(len(plan.probes), len(plan.references))
    side = min(block * max(2, longest // (STRIPES * block)), max(1, STRIPE_BYTES // sample_bytes))
    rows = _sorted_stripes(plan, plan.probes, side, gallery, labels, workspace, runner)
    columns = (
        rows
        if plan.mirrored
        else _sorted_stripes(plan, plan.references, side, gallery, labels, workspace, runner)
    )
    cells = [
        (row, column)
        for row in range(len(rows))
        for column in range(row if plan.mirrored else 0, len(columns))
    ]
    regions = [
        ComputedRegion(plan.scorer, rows[row], columns[column], plan.mirrored, sample_bytes)
        for row, column in in_squares(cells)
    ]
    sizes, with_genuine = [], []
    for index, region in enumerate(regions):
        probes, references = region.probes, region.references
        sizes.append(len(probes.numbers) * len(references.numbers))
        left, right = probes.subjects(labels), references.subjects(labels)
        if left.start < right.stop and right.start < left.stop:
            with_genuine.append(index)
            sizes[-1] = plan.pairs_among(probes.numbers, references.numbers)
    stripes, seconds = [stripe.numbers for stripe in rows], plan.guess_seconds(plan.pairs + 1, runner)
    return Cover(list(regions), sizes, with_genuine, stripes, plan.scorer.device, seconds, f"computed {side}")


def _sorted_stripes(
    plan: ScorePlan,
    axis: SampleAxis,
    side: int,
    gallery: Gallery,
    labels: Labels,
    workspace: Workspace,
    runner: Runner,
) -> list[SortedStripe]:
    templates, numbers = plan.templates, np.sort(gallery.numbers[axis.positions])
    stripes, missing = [], []
    for index, part in enumerate(_between_subjects(numbers, labels.subject[numbers], side)):
        positions = gallery.by_number[part]
        key = digest(templates.key, templates.axis.keys[positions])
        target = ChunkSet(workspace.root, "sorted", templates.layout, (0,), (len(part),), key)
        stripes.append(
            SortedStripe(index, part, TemplateRows(len(part), [(target, slice(None), slice(None))]))
        )
        if not workspace.is_whole(target):
            missing.append((positions, target))
    step = max(1, SORT_BYTES // (side * templates.sample_bytes))
    units = [
        (
            templates.rows(np.concatenate([positions for positions, _ in group])),
            [target for _, target in group],
        )
        for group in (missing[start : start + step] for start in range(0, len(missing), step))
    ]
    sizes = [rows.count for rows, _ in units]
    runner.begin("sorting templates by subject", sum(sizes), "templates")
    for _ in runner.map(sort_templates, units, sizes, seconds=plan.guess_seconds(plan.pairs, runner)):
        pass
    return stripes


def _between_subjects(numbers: np.ndarray, subjects: np.ndarray, side: int) -> list[np.ndarray]:
    """Cut into runs of at most `side`, or of one subject where that is longer."""
    cuts = [0]
    while cuts[-1] + side < len(numbers):
        straddling = subjects[cuts[-1] + side]
        before, after = (int(np.searchsorted(subjects, straddling, end)) for end in ("left", "right"))
        cuts.append(before if before > cuts[-1] else after)
    return [part for part in np.split(numbers, cuts[1:]) if len(part)]
