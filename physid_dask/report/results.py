"""One method's stored results, as the report needs them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from physid_dask.evaluation.counts import Counts
from physid_dask.evaluation.histogram import Histogram
from physid_dask.evaluation.verification import Verification
from physid_dask.store.groups import read_values
from physid_dask.store.record import MethodRecord


@dataclass(frozen=True)
class StoredResults:
    root: str
    name: str
    record: MethodRecord

    def values(self, path: str) -> np.ndarray:
        return read_values(self.root, f"{self.name}/{path}")

    @cached_property
    def verification(self) -> Verification:
        summary, accepted = self.record.summary, self.values("metrics/genuine_accepted")
        centres = self.values("metrics/distance")
        genuine, impostor = (
            Histogram.at_centres(centres, self.values(f"metrics/{kind}_histogram"))
            for kind in ("genuine", "impostor")
        )
        return Verification(
            self.values("metrics/threshold"),
            Counts(np.concatenate([[0], accepted])[:-1], accepted, summary["genuine"], genuine),
            Counts(
                self.values("metrics/impostors_below"),
                self.values("metrics/impostors_accepted"),
                summary["impostor"],
                impostor,
            ),
        )

    def failures(self) -> list[tuple[str, str]]:
        """The id of each failed sample, and the reason."""
        if not self.record.summary["failed_samples"]:
            return []
        ids, reasons = self.values("templates/sample"), self.values("templates/failure")
        return list(zip(ids[reasons != ""].tolist(), reasons[reasons != ""].tolist(), strict=True))
