"""The sessions in order, under three ways of keeping a gallery up to date."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from physid_dask.engine.analyses.base import Analysis, Findings, Listed, along, mean_of
from physid_dask.engine.analyses.matrix import StoredScores
from physid_dask.engine.analyses.searches import best_impostors
from physid_dask.engine.analyses.subsets import group_values, quantities
from physid_dask.engine.gallery import MOST_GROUPS
from physid_dask.errors import InputError, some_of
from physid_dask.evaluation import ageing
from physid_dask.evaluation.ageing import NOBODY, Searches
from physid_dask.evaluation.verification import Verification
from physid_dask.samples.manifest import Manifest

POLICIES = ["fixed", "supervised", "self-update"]
SUPERVISED, SELF_UPDATE = 1, 2
RATES = {"rank1": "rank-1 rate", "eer": "EER"}
COUNTS = {
    "probes": "probes whose subject is enrolled",
    "updates": "templates taken by self-update",
    "wrong_updates": "of those, filed under another subject",
}


class Replay(Analysis):
    kind = "replay"

    by: str = "session"
    order: Annotated[list[str | float], Listed] = Field([], max_length=MOST_GROUPS)
    threshold: float | None = None
    fpir: float = Field(0.01, ge=0, lt=1)
    update: Literal["add", "replace"] = "add"

    def columns(self) -> list[str]:
        return [*super().columns(), self.by]

    def check_samples(self, samples: Manifest) -> None:
        super().check_samples(samples)
        self._sessions(samples)

    def find(self, scores: StoredScores) -> Findings:
        sessions, names = self._sessions(scores.samples)
        labels = scores.labels
        for name, session in zip(names[1:-1], sessions[1:-1], strict=True):
            if (session & labels.is_probe & ~labels.is_reference).any():
                raise InputError(f"the probes of {self.by} {name} must be references too, to join a gallery")
        if not (sessions[0] & labels.is_reference).any():
            raise InputError(f"{self.by} {names[0]} comes first, and has no reference to enrol")
        threshold = self._threshold(scores.among(sessions[0], sessions[0]), names[0])
        rows = list(self._replay(scores, sessions, threshold))
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        return Findings(
            f"Replay by {self.by}: a fixed gallery, supervised replacement and self-update",
            along("", threshold=(threshold, "distance up to which self-update takes a probe"))
            | along("policy", policy=(POLICIES, "gallery"))
            | along("session policy", **{name: (columns[name], about) for name, about in RATES.items()})
            | along("session", session=(names, self.by))
            | along("session", **{name: (columns[name], about) for name, about in COUNTS.items()}),
        )

    def _sessions(self, samples: Manifest) -> tuple[list[np.ndarray], list[Any]]:
        """The samples and the name of each session, earliest first."""
        column = samples.column(self.by)
        group, names = group_values(column, [], MOST_GROUPS, f"column {self.by}")
        order = self._given_order(names) if self.order else self._natural_order(names)
        if len(order) < 2:
            raise InputError(f"a replay needs two or more values of {self.by}")
        return [group == index for index in order], [names[index] for index in order]

    def _given_order(self, names: list[Any]) -> list[int]:
        def spelt(value: Any) -> str:
            return str(value).removesuffix(".0")

        known, wanted = list(map(spelt, names)), list(map(spelt, self.order))
        if not set(wanted) <= set(known) or len(set(wanted)) < len(wanted):
            raise InputError(f"order must name values of {self.by}, each once. It has: {some_of(known, 30)}")
        return list(map(known.index, wanted))

    def _natural_order(self, names: list[Any]) -> list[int]:
        """Numbers, ISO dates, or one word with a number, such as S2 and S10."""
        values = np.array(names, "T" if names and isinstance(names[0], str) else float)
        numbered = [re.fullmatch(r"(\D*)(\d+)", str(name)) for name in names]
        if all(numbered) and len({match[1] for match in numbered if match}) == 1:
            values = np.array([float(match[2]) for match in numbered if match])
        try:
            return np.argsort(quantities(values, self.by), kind="stable").tolist()
        except InputError as error:
            raise InputError(f"{error}; list its values from first to last in `order`") from None

    def _threshold(self, first: StoredScores, name: Any) -> np.float32:
        """By default, what would mistake at most `fpir` of the first session's samples for others."""
        if self.threshold is not None:
            return np.float32(np.clip(self.threshold, -3e38, 3e38))
        nearest = np.sort(best_impostors(first))
        if not len(nearest := nearest[nearest < np.inf]):
            raise InputError(f"{self.by} {name} has no impostor pair to set the threshold by; give threshold")
        return np.nextafter(nearest[int(self.fpir * len(nearest))], np.float32(-np.inf))

    def _replay(
        self, scores: StoredScores, sessions: list[np.ndarray], threshold: np.float32
    ) -> Iterator[dict[str, Any]]:
        subject = scores.labels.subject
        usable = scores.total(ageing.scored_references, once=False)
        gallery = np.full((len(POLICIES), len(subject)), NOBODY)
        for session in sessions:
            fresh = session & scores.labels.is_reference
            newcomers = fresh & ~np.isin(subject, gallery[0])
            searching = scores.among(session & ~newcomers, (gallery != NOBODY).any(axis=0))
            found, rates = _search(searching, gallery)
            mated, own_subject = ~np.isnan(found.own), subject[found.probe]
            takes = (found.winner[SELF_UPDATE] != NOBODY) & (found.best[SELF_UPDATE] <= threshold)
            taken, under = found.probe[SELF_UPDATE, takes], found.winner[SELF_UPDATE, takes]
            yield {
                "rank1": list(map(mean_of, map(np.extract, mated, found.winner == own_subject))),
                "eer": [one.eer for one in rates],
                "probes": mated[0].sum(),
                "updates": len(taken),
                "wrong_updates": (under != subject[taken]).sum(),
            }
            self._file(gallery[SUPERVISED], np.flatnonzero(fresh & usable), subject[fresh & usable], True)
            self._file(gallery[SELF_UPDATE], taken, under, self.update == "replace")
            gallery[:, newcomers] = subject[newcomers]  # enrolment is supervised under every policy

    @staticmethod
    def _file(filed: np.ndarray, samples: np.ndarray, under: np.ndarray, replace: bool) -> None:
        if replace:
            filed[np.isin(filed, under)] = NOBODY
        filed[samples] = under


def _search(scores: StoredScores, gallery: np.ndarray) -> tuple[Searches, list[Verification]]:
    """Two passes: each probe's best subjects, and then the impostors against the genuine scores."""
    none = Searches(*(np.zeros((len(gallery), 0), kind) for kind in (int, np.float32, np.float32, int)))
    parts = scores.total(partial(ageing.search, gallery), once=False, wide=True)
    found = Searches(*map(np.hstack, zip(none, *parts, strict=True)))
    genuine = [own[~np.isnan(own)] for own in found.own]
    return found, scores.verifications(genuine, partial(ageing.count_others, gallery), once=False, wide=True)
