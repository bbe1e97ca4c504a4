"""Rates and distributions for subsets of the pairs."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from physid_dask.engine.analyses.base import Analysis, Findings, Listed, along, mean_of
from physid_dask.engine.analyses.matrix import StoredScores
from physid_dask.engine.analyses.searches import best_impostors
from physid_dask.engine.gallery import MOST_GROUPS, numbered
from physid_dask.errors import InputError
from physid_dask.evaluation.blocks import ALL_PAIRS, Block
from physid_dask.evaluation.counts import Counts, count, thresholds_from
from physid_dask.evaluation.histogram import Histogram
from physid_dask.evaluation.pairs import EVERY, GenuinePairs, Labels
from physid_dask.evaluation.searches import rival_scores
from physid_dask.evaluation.tally import Tally, Yardsticks
from physid_dask.evaluation.verification import Verification
from physid_dask.samples.manifest import Manifest

MOST_DIFFERENCES = 500
COLUMNS = {
    "genuine": "genuine pairs",
    "impostor": "impostor pairs",
    "probes": "probes with a mate",
    "genuine_mean": "mean genuine score",
    "impostor_mean": "mean impostor score",
    "eer": "EER",
    "rank1": "rank-1 rate",
    "overlapping": "share that overlaps the impostors",
}


def _count(thresholds: list[np.ndarray], labels: Labels, blocks: Iterator[Block]) -> list[Counts]:
    tally = Tally(Yardsticks(labels, thresholds, np.zeros(0), 0), "cpu")
    for block in blocks:
        tally.count(block)
    return tally.finish().counts


def _best_impostors_in(galleries: list[int], labels: Labels, blocks: Iterator[Block]) -> np.ndarray:
    """(gallery, sample): each probe's lowest score against the other subjects in a group of references."""
    best = np.full((len(galleries), len(labels.subject)), np.nan, np.float32)
    for block in blocks:
        scores = rival_scores(block, labels)
        for row, gallery in zip(best, galleries, strict=True):
            inside = scores.take(np.flatnonzero(labels.within(block.references, gallery)), axis=1)
            row[block.probes] = np.fmin(row[block.probes], np.fmin.reduce(inside, axis=1, initial=np.inf))
    return best


def _wins(mate: np.ndarray, best_impostor: np.ndarray) -> np.ndarray:
    return np.asarray(mate < np.fmin(best_impostor, np.inf))


def quantities(column: np.ndarray, name: str) -> np.ndarray:
    """Dates become days. Times without a zone are taken as UTC."""
    if column.dtype.kind != "T":
        return column.astype(float)
    index, cells = numbered(column)
    days = []
    for cell in cells:
        try:
            moment = datetime.fromisoformat(cell)
        except ValueError:
            raise InputError(f"column {name} is neither all numbers nor all ISO dates: {cell!r}") from None
        days.append(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86400)
    return np.array([*days, np.nan])[index]


def group_values(values: np.ndarray, bins: list[float], most: int, name: str) -> tuple[np.ndarray, list[Any]]:
    """Each value's group, or -1; and the groups' labels. The last bin includes its upper edge."""
    if bins:
        index = np.searchsorted(bins[1:-1], values, "right")
        labels = [f"{low:.12g} to {high:.12g}" for low, high in pairwise(bins)]
        return np.where((values >= bins[0]) & (values <= bins[-1]), index, -1).astype(np.int32), labels
    index, labels = numbered(values)
    if len(labels) > most:
        hint = "" if values.dtype.kind == "T" else "; bins can group them"
        raise InputError(f"{name} has {len(labels):,} different values, and the limit is {most}{hint}")
    return index, labels


def _rates(dimensions: str, shape: Any, rates: list[Verification], hits: list[np.ndarray]) -> dict[str, Any]:
    """`hits` tells, for each probe with a mate in the subset, whether it was identified."""
    rows = [
        one.summary() | {"rank1": mean_of(hit), "probes": len(hit), "overlapping": one.zero_fmr}
        for one, hit in zip(rates, hits, strict=True)
    ]
    return along(
        dimensions,
        **{name: (np.reshape([row[name] for row in rows], shape), COLUMNS[name]) for name in COLUMNS},
    )


class Split(Analysis):
    """An analysis that can split the pairs by a column, or by the difference in one."""

    by: str | None = None
    difference: str | None = None
    bins: Annotated[list[float], Listed] = Field([], max_length=MOST_GROUPS + 1)

    @model_validator(mode="after")
    def _check_split(self) -> Self:
        if self.by and self.difference:
            raise ValueError("give either by or difference, not both")
        if self.bins and not (self.by or self.difference):
            raise ValueError("bins need by or difference")
        if len(self.bins) == 1 or any(low >= high for low, high in pairwise(self.bins)):
            raise ValueError("bins are two or more edges in ascending order")
        return self

    @property
    def default_name(self) -> str:
        split = f"_by_{self.by}" if self.by else f"_{self.difference}_apart" if self.difference else ""
        return self.kind + split

    def columns(self) -> list[str]:
        return super().columns() + [name for name in (self.by, self.difference) if name]

    def check_samples(self, samples: Manifest) -> None:
        super().check_samples(samples)
        if self.by:
            self._groups(samples, self.by)
        if self.difference:
            quantities(samples.column(self.difference), self.difference)

    def _groups(self, samples: Manifest, name: str) -> tuple[np.ndarray, list[Any]]:
        column = samples.column(name)
        if self.bins and column.dtype.kind == "T":
            raise InputError(f"bins need a numeric column, and {name} holds text")
        return group_values(column, self.bins, MOST_GROUPS, f"column {name}")

    def _by_column(self, scores: StoredScores, name: str) -> tuple[StoredScores, list[list[Any]]]:
        """The scores with their samples in groups, and the labels of the groups in each role."""
        group, names = self._groups(scores.samples, name)
        grouped = scores.among(True, True)
        grouped.labels = labels = replace(scores.labels, group=group)
        axes = [
            [names[one] for one in labels.groups(role)] for role in (labels.is_probe, labels.is_reference)
        ]
        if not all(axes):
            raise InputError(f"no pair has a value of {name}{' within the bins' if self.bins else ''}")
        return grouped, axes

    def _by_difference(self, scores: StoredScores, name: str) -> tuple[list[GenuinePairs], dict[str, Any]]:
        """The genuine pairs at each difference, and that coordinate."""
        column, pairs = scores.samples.column(name), scores.genuine
        values = quantities(column, name)
        apart = np.abs(values[pairs.probe] - values[pairs.reference]).round(9)  # 0.3 - 0.2 is 0.1
        group, names = group_values(apart, self.bins, MOST_DIFFERENCES, f"the difference in {name}")
        long_name = f"difference in {name}{' (days)' if column.dtype.kind == 'T' else ''}"
        parts = [pairs.take(group == index) for index in range(len(names))]
        return parts, along("difference", difference=(names, long_name))


class Subsets(Split):
    kind = "subsets"

    @model_validator(mode="after")
    def _check_column(self) -> Self:
        if not (self.by or self.difference):
            raise ValueError("give by=COL or difference=COL")
        return self

    def find(self, scores: StoredScores) -> Findings:
        return self._table(scores, self.by) if self.by else self._series(scores, str(self.difference))

    def _table(self, scores: StoredScores, name: str) -> Findings:
        scores, (down, across) = self._by_column(scores, name)
        labels, subsets = scores.labels, scores.labels.subsets()
        genuine = [labels.counted(scores.genuine, one).score for one in subsets]
        rates = scores.verifications(genuine, _count, once=True, wide=True)
        galleries, hits = labels.galleries()[1:], {}
        parts = scores.scan(functools.partial(_best_impostors_in, galleries), once=False, wide=True)
        closest = functools.reduce(np.fmin, parts)
        for gallery, best_impostor in zip(galleries, closest, strict=True):
            best, mated = labels.mates(scores.genuine, gallery)
            for group in labels.groups(labels.is_probe):
                hits[group, gallery] = _wins(best, best_impostor)[mated & (labels.group == group)]
        return Findings(
            f"Subsets by {name}",
            along("by_probe", by_probe=(down, f"{name} of the probe"))
            | along("by_reference", by_reference=(across, f"{name} of the reference"))
            | _rates(
                "by_probe by_reference",
                (len(down), len(across)),
                rates[1:],
                [hits[one] for one in subsets[1:]],
            ),
        )

    def _series(self, scores: StoredScores, name: str) -> Findings:
        parts, coordinate = self._by_difference(scores, name)
        labels, whole, best_impostor = scores.labels, scores.verification(), best_impostors(scores)
        rates, hits = [], []
        for pairs in parts:
            genuine, counts = labels.counted(pairs, ALL_PAIRS).score, whole.impostor_counts
            at = np.searchsorted(whole.thresholds, thresholds := thresholds_from(genuine))
            counts = replace(counts, below=counts.below[at], up_to=counts.up_to[at])
            rates.append(Verification(thresholds, count(genuine, thresholds), counts))
            best, mated = labels.mates(pairs, EVERY)
            hits.append(_wins(best, best_impostor)[mated])
        return Findings(
            f"Genuine pairs by their difference in {name}, against all impostor pairs",
            coordinate | _rates("difference", len(parts), rates, hits),
        )


class Distributions(Split):
    kind = "cdf"

    points: int = Field(201, ge=2, le=100_000)

    def find(self, scores: StoredScores) -> Findings:
        # The stored histogram gives the range without a pass.
        centres = scores.values("metrics/distance")
        low, high = Histogram.at_centres(centres, centres).edges[[0, -1]]
        distances = np.unique(np.linspace(low, high, self.points, dtype=np.float32))
        rates = scores.verification(distances)
        variables = along(
            "distance",
            distance=(distances, "distance"),
            genuine=(1 - rates.fnmr, "share of genuine pairs"),
            impostor=(rates.fmr, "share of impostor pairs"),
        )
        if column := self.by or self.difference:
            if self.by:
                scores, (down, across) = self._by_column(scores, column)
                parts = [scores.labels.counted(scores.genuine, one) for one in scores.labels.subsets()[1:]]
                names = [f"{probe} against {reference}" for probe in down for reference in across]
                coordinate = along("subset", subset=(names, column))
            else:
                pairs, coordinate = self._by_difference(scores, column)
                parts = [scores.labels.counted(one, ALL_PAIRS) for one in pairs]
            shares = [count(part.score, distances).up_to / (len(part.score) or np.nan) for part in parts]
            table = np.reshape(shares, (len(parts), len(distances))).T
            variables |= coordinate | along(
                f"distance {next(iter(coordinate))}", genuine_subset=(table, "share of genuine pairs")
            )
        return Findings("Cumulative distributions" + (f" by {column}" if column else ""), variables)
