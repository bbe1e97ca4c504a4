"""What a cross-validation would cost, from its plan and a few measured photos. Nothing is written."""

import time
from typing import Any

import numpy as np
import psutil

from physid_dask import files
from physid_dask.engine.crossval.design import Design, Experiment
from physid_dask.engine.crossval.outcomes import plan_outcomes
from physid_dask.engine.crossval.pipeline import least_bytes, plan_experiment
from physid_dask.engine.estimate import some_templates
from physid_dask.engine.inputs import Inputs
from physid_dask.engine.profile import Profile
from physid_dask.engine.progress import Progress
from physid_dask.engine.runner import Runner, cores
from physid_dask.engine.templates import TemplatePlan
from physid_dask.learning.protocols import EVERY_CLASS, sides
from physid_dask.learning.training import affordable_patches, shares_of
from physid_dask.methods.texture.base import REAL, TextureFeature
from physid_dask.store.chunks import cell_bytes
from physid_dask.store.workspace import Workspace

# Typical of one core, for each pair of training vectors: one machine's search, and one dimension's product.
SEARCH_SECONDS, PRODUCT_SECONDS = 6e-8, 3e-11
TIMED_PATCHES = 32


def estimate_experiment(experiment: Experiment, profile: Profile, progress: Progress) -> dict[str, Any]:
    inputs, workspace = Inputs(experiment.manifest), Workspace(experiment.root, writable=False)
    with Runner(Profile(kind="threads"), None, "cpu", experiment.features, progress) as runner:
        design = Design(experiment, inputs.source_for(experiment.features[0]).keys(runner)[1])
        _, templates, _ = plan_experiment(design, inputs, workspace, runner)
        methods = {plan.method.label: _estimate(plan, design, workspace) for plan in templates}
    workers, free = profile.workers or cores(), files.free_bytes(experiment.root)
    resident = psutil.Process().memory_info().rss
    return {
        "methods": methods,
        "folds": sum(method["folds"] for method in methods.values()),
        "disk_bytes": sum(method["disk_bytes"] for method in methods.values()),
        "free_bytes": free,
        "fits_disk": free is None or least_bytes(templates, workspace) <= free,
        "worker_memory_bytes": resident + max(method["fold_bytes"] for method in methods.values()),
        "client_memory_bytes": resident + design.roles.nbytes,
        "workers": workers,
        "seconds": sum(method["worker_seconds"] for method in methods.values()) / workers,
    }


def _estimate(plan: TemplatePlan, design: Design, workspace: Workspace) -> dict[str, Any]:
    feature, (sample, template_seconds) = plan.method, some_templates(plan)
    assert isinstance(feature, TextureFeature)
    real = sample.pop(REAL)
    patches = {name: array[real][:TIMED_PATCHES] for name, array in sample.items()}
    feature.encode(patches, feature.learn(patches))  # imports and compiles
    start, learnt, middle = time.perf_counter(), feature.learn(patches), time.perf_counter()
    count, size = feature.encode(patches, learnt).shape
    learning, encoding = (middle - start) / count, (time.perf_counter() - middle) / count

    counts = np.full(design.used.sum(), round(real.sum(axis=1).mean()))
    outcomes = plan_outcomes(plan, counts, np.full(len(design.used), ""), design, workspace)
    most = affordable_patches(feature, 4 * size, design.experiment.training_patches)
    (photos, slots), work = outcomes.patches, outcomes.work_left()
    seconds, largest = plan.to_compute * template_seconds, 0
    for split, classifiers in work:
        train, test = sides(split.roles[photos], slots)
        classes = design.photos.classes.numbers[photos[train]]
        chosen, machines = min(len(classes), most), len(np.unique(classes))
        if split.target != EVERY_CLASS:
            own = int((classes == split.target).sum())
            chosen, machines = sum(shares_of(own, len(classes) - own, most)), 1
        vectors = chosen * (1 + feature.views)
        seconds += learning * min(len(classes), feature.learning_patches)
        seconds += encoding * (chosen * (2 if feature.views else 1) + int(test.sum()))
        seconds += len(classifiers) * vectors**2 * (machines * SEARCH_SECONDS + size * PRODUCT_SECONDS)
        largest = max(largest, vectors)
    folds = sum(len(one.targets) for one in work)
    return {
        "templates": plan.to_compute,
        "folds": folds,
        "disk_bytes": plan.bytes_needed + folds * cell_bytes(outcomes.layout),
        "fold_bytes": 3 * 4 * largest * (largest + size),  # three copies of its vectors and of their pairs
        "seconds_a_template": template_seconds,
        "worker_seconds": seconds,
    }
