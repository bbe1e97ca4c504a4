"""A fusion of a job's methods, planned and stored like a method of its own."""

from dataclasses import asdict
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from physid_dask.digest import digest
from physid_dask.engine.fusing import FusedStripe, cohort_normalised, gather, overlaps, write_fused
from physid_dask.engine.gallery import Gallery, text_bytes
from physid_dask.engine.runner import Runner
from physid_dask.engine.scores import ScorePlan
from physid_dask.engine.tiles import BEST
from physid_dask.errors import InputError
from physid_dask.evaluation.fusion import Examples, Fusion, cohort_statistics, deal_folds, fit_weights
from physid_dask.store.chunks import ArrayLayout, ChunkSet
from physid_dask.store.record import Kept
from physid_dask.store.workspace import Workspace, save_arrays

MOST_EXAMPLES = 200_000
"""Of genuine pairs, and of impostor pairs, to fit on."""


class FusedScores:
    """It offers what `cover_stored` and publishing need of a `ScorePlan`."""

    keep: Kept = "best"
    keep_was_chosen = False

    def __init__(
        self, fusion: Fusion, members: dict[str, ScorePlan], gallery: Gallery, workspace: Workspace
    ) -> None:
        if unkept := [name for name, member in members.items() if not member.layout]:
            raise InputError(f"fusion {fusion.name} needs the scores of {unkept[0]}: use --keep best")
        self.fusion, self.members, self._gallery, self._workspace = fusion, members, gallery, workspace
        first = next(iter(members.values()))
        self.probes, self.references, self.group = first.probes, first.references, f"{fusion.name}/scores"
        self.symmetric = (
            all(member.scorer.method.symmetric for member in members.values()) and not fusion.uses_cohort
        )
        self.mirrored = self.symmetric and first.mirrored
        self.layout, self.size = (
            {BEST: ArrayLayout("float32")},
            max(member.size for member in members.values()),
        )
        self.row_stripes, self.column_stripes = (
            self.probes.stripes(self.size),
            self.references.stripes(self.size),
        )

        self._labels = labels = gallery.labels(self.symmetric)
        scored = labels.is_probe | labels.is_reference
        subjects, firsts = np.unique(labels.subject[scored], return_index=True)
        names = gallery.columns["subject"][gallery.by_number[scored][firsts]].tolist()
        folds, self._allowed = deal_folds(names, fusion)
        self._fold = folds[np.searchsorted(subjects, labels.subject).clip(max=len(subjects) - 1)]
        sources = [
            [member.key, member.probes.record.digest, member.references.record.digest]
            for member in members.values()
        ]
        self.key = digest(
            fusion.model_dump(), sources, self.size, text_bytes(gallery.columns["subject"]), labels.exclusion
        )

        record = workspace.record.methods.get(fusion.name)
        self.stands = bool(record and record.score_key == self.key and workspace.group_is_whole(self.group))
        self.facts: dict[str, Any] = (
            {key: record.summary[key] for key in ("in_sample", "weights")} if record and self.stands else {}
        )
        self.chunks = {
            index: ChunkSet(
                workspace.root,
                self.group,
                self.layout,
                index,
                (self.size,) * 2,
                None if self.stands else self.key,
            )
            for index in product(range(len(self.row_stripes)), range(len(self.column_stripes)))
        }
        self.bytes_needed = 0 if self.stands else 4 * len(self.probes) * len(self.references)

    def make(self, runner: Runner) -> None:
        if self.stands:
            return
        gallery, fusion = self._gallery, self.fusion
        shared = asdict(self._labels) | {
            "probes": gallery.numbers[self.probes.positions],
            "references": gallery.numbers[self.references.positions],
            "fold": self._fold,
        }
        stripes = [self._stripe(row) for row in range(len(self.row_stripes))]
        shared |= self._fit(stripes, shared, runner)
        weights = shared["weights"][..., :-1].mean(axis=(0, 1)).tolist()
        self.facts = {"in_sample": fusion.in_sample, "weights": dict(zip(self.members, weights, strict=True))}
        missing = [
            stripe
            for stripe in stripes
            if not all(self._workspace.is_whole(target) for _, target in stripe.targets)
        ]
        self._map("fusing", write_fused, missing, shared, runner)

    def _stripe(self, row: int) -> FusedStripe:
        rows = self.row_stripes[row]
        members = [
            {
                index: member.chunks[index]
                for index in product(
                    [at for at, *_ in overlaps(rows, member.size)], range(len(member.column_stripes))
                )
            }
            for member in self.members.values()
        ]
        return FusedStripe(
            rows, members, [(columns, self.chunks[row, at]) for at, columns in enumerate(self.column_stripes)]
        )

    def _map(
        self, stage: str, task: Any, stripes: list[FusedStripe], shared: dict[str, Any], runner: Runner
    ) -> list[Any]:
        path = self._workspace.scratch(digest(self.key, stage))
        save_arrays(path, shared)
        sizes = [(stripe.rows.stop - stripe.rows.start) * len(self.references) for stripe in stripes]
        runner.begin(f"{stage} {self.fusion.name}", sum(sizes), "pairs")
        seconds = 1e-8 * sum(sizes) * len(self.members)
        return [
            result
            for _, result in runner.map(
                partial(task, path, self.fusion.normalise), stripes, sizes, seconds=seconds
            )
        ]

    def _fit(
        self, stripes: list[FusedStripe], shared: dict[str, Any], runner: Runner
    ) -> dict[str, np.ndarray]:
        labels, fusion = self._labels, self.fusion
        totals = np.array([labels.same_subject_cells(), len(self.probes) * len(self.references)])
        draws = {
            "draws": np.random.default_rng(0).integers(0, 2**32, len(labels.subject), np.uint32),
            "draw_limits": (np.minimum(MOST_EXAMPLES / np.maximum(totals, 1), 1) * (2**32 - 1)).astype(
                np.uint32
            ),
        }
        parts = self._map("fitting", gather, stripes, shared | draws, runner)
        pairs = np.hstack([block for part in parts for block in part.pairs])
        scores = np.hstack([block for part in parts for block in part.scores])
        fitted = {}
        if fusion.uses_cohort:
            own = shared["probes" if fusion.normalise == "t-norm" else "references"]
            sums = np.zeros((3, len(self.members), len(own), len(self._allowed)))
            for span, block in (entry for part in parts for entry in part.sums):
                sums[:, :, span] += block
            fitted["cohort"] = cohort_statistics(sums, self._fold[own], self._allowed)
        scores = cohort_normalised(scores, pairs[0], pairs[1], fusion.normalise, shared | fitted)
        numbers = np.stack([shared["probes"][pairs[0]], shared["references"][pairs[1]]])
        order = np.lexsort(numbers)  # tasks finish in any order, and sums round by theirs
        subjects = labels.subject[numbers[:, order]]
        examples = Examples(scores[:, order], subjects[0] == subjects[1], self._fold[numbers[:, order]])
        return fitted | {"weights": fit_weights(examples, self._allowed, fusion)}
