"""Small stores with ties, NaN, shuffled rows and many chunks, each beside its plain matrix."""

import csv
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pytest
from galleries import CodeGallery, SmallBlocks

import physid_dask as pid


class BothWays(SmallBlocks):
    name = "codes"
    symmetric = False

    def compare(self, probes, references):
        return super().compare(probes, references) + (probes["code"][:, 0, :1] % 3 / 64).astype(np.float32)

    def best(self, *arguments):
        return pid.Method.best(self, *arguments)


class Second(SmallBlocks):
    name = "second"


@dataclass
class Case:
    """Everything is along the manifest's rows."""

    store: str
    columns: dict
    score: np.ndarray
    turn: np.ndarray
    directed: np.ndarray
    """The pairs that count for ranks."""
    references: np.ndarray
    probes: np.ndarray
    symmetric: bool

    @property
    def best(self):
        return np.fmin.reduce(self.score)

    @property
    def same(self):
        return self.columns["subject"][:, None] == self.columns["subject"]

    def among(self, probes=True, references=True):
        return self.directed & np.reshape(probes, (-1, 1)) & np.reshape(references, (1, -1))

    def once(self, pairs):
        keys = list(zip(self.columns["subject"], self.columns["id"], strict=True))
        later = np.array([[one > other for other in keys] for one in keys])
        return pairs & ~(pairs.T & later) if self.symmetric else pairs

    def scores(self, pairs=None, best=None):
        """Genuine and impostor."""
        pairs, best = (
            self.once(self.directed if pairs is None else pairs),
            self.best if best is None else best,
        )
        return best[pairs & self.same], best[pairs & ~self.same]

    def by_subject(self, probe, pairs):
        """The probe's best score against each subject, infinite where there is none."""
        subjects, row = self.columns["subject"], np.fmin(self.best[probe], np.inf)
        return {name: row[pairs[probe] & (subjects == name)].min() for name in set(subjects[pairs[probe]])}

    def ranks(self, pairs):
        """Of the probes with a mate."""
        found = {}
        for probe in np.flatnonzero((pairs & self.same).any(axis=1)):
            scores = self.by_subject(probe, pairs)
            mate = scores[self.columns["subject"][probe]]
            found[probe] = sum(score <= mate for score in scores.values()) if mate < np.inf else np.inf
        return found


def run(folder, rows=slice(None), method=SmallBlocks, options=None, **settings):
    gallery = CodeGallery.make(45, seed=3, subjects=12)
    gallery.masks[[4, 20]] = 0
    depth = np.arange(45) * 7 % 5
    days = [str(date(2024, 2, 25) + timedelta(int(step) * 3)) if step else "" for step in depth]
    columns = {"id": gallery.ids, "subject": gallery.subjects, "session": gallery.sessions, "depth": depth}
    columns = {name: np.array(values)[rows] for name, values in (columns | {"day": days}).items()}
    manifest, files = gallery[rows].write(folder)
    with open(manifest, "w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    settings = {
        "out": folder / "run.zarr",
        "report": False,
        "cluster": "threads",
        "progress": False,
    } | settings
    return pid.run(
        manifest, method=method, options=files | {"shifts": 2} | (options or {}), **settings
    ), columns


@pytest.fixture(autouse=True)
def _several_wide_blocks_in_a_row(monkeypatch):
    monkeypatch.setattr("physid_dask.engine.analyses.matrix.WIDE_BLOCK_SCORES", 2 * SmallBlocks.block_size**2)


@pytest.fixture(scope="session")
def run_job():
    return run


@pytest.fixture(scope="session")
def two_methods():
    return {"method": [SmallBlocks, Second], "options": {"second.shifts": 0}}


SETTINGS = {
    "symmetric": {},
    "asymmetric": {"method": BothWays},
    "overlapping roles": {"probes": "session=1,2", "references": "session=2,3"},
    "excluding": {"exclude": "depth"},
}


@pytest.fixture(scope="session", params=SETTINGS)
def case(request, tmp_path_factory):
    settings = SETTINGS[request.param]
    result, columns = run(
        tmp_path_factory.mktemp("case"), np.random.default_rng(1).permutation(45), **settings
    )
    ids = columns["id"].tolist()
    stored = result.open()["codes/scores"].to_dataset()
    probes, references = (np.isin(ids, stored[role].values.tolist()) for role in ("probe", "reference"))
    stored = (
        stored[["score", "best_rotation"]].reset_coords(drop=True).load().reindex(probe=ids, reference=ids)
    )
    directed = probes[:, None] & references & ~np.eye(len(ids), dtype=bool)
    if "exclude" in settings:
        directed &= columns["depth"][:, None] != columns["depth"]
    arrays = stored.score.values, stored.best_rotation.values, directed, references, probes
    return Case(result.store, columns, *arrays, "method" not in settings)
