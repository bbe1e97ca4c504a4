"""How near automatic outlines, piths and landmarks came to the given ones."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from physid_dask.engine.analyses.base import Analysis, Findings, Listed, along
from physid_dask.engine.analyses.matrix import MethodShape, StoredScores
from physid_dask.errors import InputError

MEASURES = {
    "outline_f_measure": "F-measure of the outline",
    "pith_error": "pith's error (share of the photo's longer side)",
    "landmark_error": "landmarks' error (mm)",
}
Limits = Annotated[list[Annotated[float, Field(ge=0)]], Listed, Field(min_length=1, max_length=1000)]


class Locating(Analysis):
    kind = "locating"
    needs = ""

    f_measures: Limits = Field([0.8, 0.9, 0.95, 0.98])
    pith_within: Limits = Field([0.005, 0.01, 0.02, 0.05, 0.1])
    landmark_within: Limits = Field([2, 4, 6, 8, 12, 16, 20])

    def check_method(self, method: MethodShape) -> None:
        if MEASURES.keys().isdisjoint(method.templates):
            raise InputError(
                f"{method.name} is not compared with annotations; run its job with the option "
                "annotated=compare, or give the analysis another method"
            )

    def run(self, scores: StoredScores) -> Findings:
        self.check_method(scores.shape)
        stored = [name for name in MEASURES if name in scores.record.templates]
        ids = scores.values("templates/sample").tolist()
        chosen = set(ids)
        selections = {option: selection for option, selection in self.selections().items() if selection}
        for option, selection in selections.items():
            chosen &= set(scores.ids[scores.samples.select(selection, option)].tolist())
        among = np.fromiter(map(chosen.__contains__, ids), bool)
        failed = among & (scores.values("templates/failure") != "")

        variables = along("", failed=(failed.sum(), "failed samples, which count as misses"))
        measured = {
            name: scores.values(f"templates/{name}")[among & ~failed].astype(float) for name in stored
        }
        measured = {name: values for name, values in measured.items() if not np.isnan(values).all()}
        if not measured:
            raise InputError(
                f"no usable sample of {scores.name} has an annotation to compare with; the columns "
                "are mask, pith_x and pith_y (or true_x and true_y), and landmarks"
            )
        for name, values in measured.items():
            variables |= _summary(name, values) | self._shares(name, values, int(failed.sum()), scores)
        title = [
            "Automatic location against annotations",
            *map("{} {}".format, selections, selections.values()),
        ]
        return Findings("; ".join(title), variables)

    def _shares(self, name: str, values: np.ndarray, failed: int, scores: StoredScores) -> dict[str, Any]:
        given = np.ma.masked_invalid(values)
        tries = given.count(axis=0) + failed
        if name == "outline_f_measure":
            limits = np.unique(self.f_measures)
            found = (values[:, None] >= limits.astype(np.float32)).sum(axis=0) / tries
            return along(
                "f_measure",
                f_measure=(limits, "F-measure at least"),
                outlines_found=(found, "share of outlines"),
            )
        limits = np.unique(self.pith_within if name == "pith_error" else self.landmark_within)
        hits = (values[..., None] <= limits.astype(np.float32)).sum(axis=0)
        if name == "pith_error":
            return along(
                "pith_within",
                pith_within=(limits, "within this share of the longer side"),
                piths_found=(hits / tries, "share of piths"),
            )
        found = np.where(given.count(axis=0), hits.T / np.maximum(tries, 1), np.nan).T
        return (
            along(
                "landmark",
                landmark=(scores.values("templates/landmark"), "landmark"),
                landmark_mean=(given.mean(axis=0).filled(np.nan), "mean error (mm)"),
            )
            | along("landmark_within", landmark_within=(limits, "within (mm)"))
            | along("landmark landmark_within", landmarks_found=(found, "share of landmarks"))
        )


def _summary(name: str, values: np.ndarray) -> dict[str, Any]:
    about, given = MEASURES[name], ~np.isnan(values)
    statistics: dict[str, Any] = {"mean": np.mean, "std": np.std, "median": np.median}
    return along(
        "",
        **{f"{name}_samples": (given.reshape(len(given), -1).any(axis=1).sum(), f"{about}: samples")},
        **{f"{name}_{kind}": (of(values[given]), f"{about}: {kind}") for kind, of in statistics.items()},
    )
