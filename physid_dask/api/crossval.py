"""Cross-validating classifiers on texture features."""

import os
from dataclasses import dataclass, fields
from typing import Any

from physid_dask import files
from physid_dask.api.display import showing
from physid_dask.api.preparing import profile_of, reporter
from physid_dask.engine.crossval.design import Experiment
from physid_dask.engine.crossval.pipeline import run_experiment
from physid_dask.errors import InputError
from physid_dask.job import CrossvalJob, load_crossval
from physid_dask.learning.protocols import OPEN_SET
from physid_dask.methods.texture.registry import make_features
from physid_dask.samples.manifest import read_manifest
from physid_dask.store.workspace import is_vacant


@dataclass(frozen=True)
class CrossvalResult:
    store: str
    report: str | None
    name: str
    """The experiment's group in the store is `crossval/NAME`."""
    protocol: str
    accuracy: float | None
    f_measure: float | None
    """Both are of the first feature, with its first classifier."""
    methods: dict[str, dict[str, Any]]
    """The rates of each feature, as `--json` prints them."""
    fusion: dict[str, dict[str, Any]]
    """The rates of each rule that fuses the modalities."""
    computed: dict[str, int]
    """The templates, and the folds of each classifier, that this call computed rather than reused."""
    duplicates: list[list[str]]

    def open(self) -> Any:
        """The experiment's part of the store, as a DataTree."""
        from physid_dask.api.opening import open

        return open(self.store)[f"crossval/{self.name}"]


def crossval(
    source: str | os.PathLike[str] | CrossvalJob | None = None,
    /,
    *,
    client: Any = None,
    progress: bool = True,
    **settings: Any,
) -> CrossvalResult:
    """Run an experiment to its end, reusing all that its store already holds.

    `source` is a manifest, a folder of subjects or a job file. `settings` are those of a job file
    (`features`, `protocol`, `out`, `train`, `test`, `label`, ...) and override it. With `client`, tasks
    run on that Dask cluster.
    """
    job = load_crossval(source, settings)
    root, profile = files.resolve(job.out), profile_of(job, client)
    experiment = _looked_up(job, root)
    report, finish = reporter(job, root)
    with showing(progress) as shown:
        record, computed = run_experiment(experiment, profile, client, shown, finish)
    stored = record.experiments[experiment.name]
    methods = {feature.label: stored.summary["methods"][feature.label] for feature in experiment.features}
    first = next(iter(methods.values()))
    return CrossvalResult(
        *(root, report, experiment.name, experiment.protocol, first["accuracy"], first["f_measure"]),
        *(methods, stored.summary["fusion"], computed, stored.duplicates),
    )


def estimate_crossval(
    source: str | os.PathLike[str] | CrossvalJob | None = None, /, *, progress: bool = True, **settings: Any
) -> dict[str, Any]:
    """The folds, disk, memory and time that `crossval` would need. It times a few photos on this machine."""
    from physid_dask.engine.crossval.estimate import estimate_experiment

    job = load_crossval(source, settings)
    profile, experiment = profile_of(job, None), _looked_up(job, files.resolve(job.out))
    with showing(progress) as shown:
        return estimate_experiment(experiment, profile, shown)


def _looked_up(job: CrossvalJob, root: str) -> Experiment:
    protocol = job.protocol or ("split" if job.train or job.test else "package")
    if protocol not in OPEN_SET:
        if unfit := [name for name in job.classifiers if name not in ("linear", "rbf")]:
            raise InputError(f"classifier {unfit[0]} is for the protocols class and package, not {protocol}")
        if unused := sorted({"target", "known"} & job.model_fields_set):
            raise InputError(f"--{unused[0]} is for the protocols class and package, not {protocol}")
    features = make_features(job.features, job.options)
    is_vacant(root)
    manifest = read_manifest(job.data).with_one_spelling()
    found = {"root": root, "name": job.name or protocol, "manifest": manifest, "features": features}
    if protocol == "split" and not (job.train or job.test):
        if "split" not in manifest.columns:
            raise InputError("protocol split needs --train or --test, or a column `split` of train and test")
        found |= {"train": "split=train", "test": "split=test"}
    given: dict[str, Any] = dict(job) | found | {"protocol": protocol}
    return Experiment(**{field.name: given[field.name] for field in fields(Experiment)})
