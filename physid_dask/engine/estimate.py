"""What a job would cost, from its plan and a short measured sample. Nothing is written."""

import time
from typing import Any

import numpy as np
import psutil

from physid_dask import files
from physid_dask.engine.entries import MethodEntry
from physid_dask.engine.extraction import extract
from physid_dask.engine.inputs import ArrayInput, Inputs
from physid_dask.engine.plan import Plan
from physid_dask.engine.profile import Profile
from physid_dask.engine.progress import Progress
from physid_dask.engine.request import Request
from physid_dask.engine.rows import CACHE_BYTES, Loaded
from physid_dask.engine.runner import Runner, cores
from physid_dask.engine.templates import TemplatePlan
from physid_dask.kernels.devices import Device, synchronise, to_device
from physid_dask.methods.base import ArrayMethod
from physid_dask.store.chunks import cell_bytes
from physid_dask.store.workspace import Workspace

SAMPLE_SECONDS = 2.0
# Typical costs of what surrounds the method; they matter only where the method is very fast.
REDUCTION_SECONDS_A_PAIR = {"cpu": 1e-8, "gpu": 1e-10}
DISK_BYTES_A_SECOND = 4e8
CLIENT_BYTES_A_SAMPLE = 2000


def estimate_job(request: Request, profile: Profile, device: Device, progress: Progress) -> dict[str, Any]:
    with Runner(Profile(kind="threads"), None, device, request.methods, progress) as runner:
        plan = Plan(request, Inputs(request.manifest), Workspace(request.root, writable=False), runner)
        methods = {method.name: _estimate(method, device) for method in plan.methods}
    for line in plan.notices():
        progress.note(line)
    workers = profile.workers or (1 if device == "gpu" else cores())
    free, resident = files.free_bytes(request.root), psutil.Process().memory_info().rss
    return {
        "methods": methods,
        "pairs": sum(method["pairs"] for method in methods.values()),
        "disk_bytes": plan.bytes_needed,
        "free_bytes": free,
        "fits_disk": free is None or plan.bytes_needed <= free,
        "worker_memory_bytes": resident + max(map(_working_bytes, plan.methods)),
        "client_memory_bytes": resident + CLIENT_BYTES_A_SAMPLE * len(plan.gallery),
        "workers": workers,
        "seconds": sum(method["worker_seconds"] for method in methods.values()) / workers,
    }


def _estimate(plan: MethodEntry, device: Device) -> dict[str, Any]:
    sample, template_seconds = some_templates(plan.templates)
    pair_seconds = _seconds_a_pair(plan, sample, device)
    reduced = 0 if plan.stored_summary else plan.scores.pairs
    seconds = plan.templates.to_compute * template_seconds + plan.new_pairs * pair_seconds
    seconds += reduced * REDUCTION_SECONDS_A_PAIR["cpu" if plan.scores.layout else device]
    return {
        "keep": plan.scores.keep,
        "templates": plan.templates.to_compute,
        "pairs": plan.new_pairs,
        "disk_bytes": plan.bytes_needed,
        "seconds_a_template": template_seconds,
        "seconds_a_pair": pair_seconds,
        "worker_seconds": seconds + plan.bytes_needed / DISK_BYTES_A_SECOND,
    }


def some_templates(plan: TemplatePlan) -> tuple[dict[str, np.ndarray], float]:
    start = time.perf_counter()
    if isinstance(plan.method, ArrayMethod) and isinstance(plan.source, ArrayInput):
        rows = np.arange(min(len(plan.axis), plan.size))
        return plan.method.convert(plan.source.read(rows)), (time.perf_counter() - start) / len(rows)
    made, times = [], []
    for position in np.random.default_rng(0).permutation(len(plan.axis)):
        before = time.perf_counter()
        if not isinstance(outcome := extract(*plan.request(position)), str):
            made.append(outcome)
            times.append(time.perf_counter() - before)
        if len(made) == 64 or (len(made) > 2 and time.perf_counter() - start > SAMPLE_SECONDS):
            break
    return {name: np.stack([template[name] for template in made]) for name in plan.shapes}, float(
        np.median(times)
    )


def _seconds_a_pair(plan: MethodEntry, sample: dict[str, np.ndarray], device: Device) -> float:
    """One half of the sample against the other, repeated to ever larger blocks while that is quick."""
    scorer, count = plan.scores.scorer, len(next(iter(sample.values())))
    loaded = Loaded({name: to_device(array, device) for name, array in sample.items()}, np.ones(count, bool))
    halves, side = (np.arange(0, count, 2), np.arange(min(1, count - 1), count, 2)), 4
    largest = scorer.side(plan.templates.sample_bytes)
    scorer.best(*(loaded.take(half[:1]) for half in halves))  # compiles
    while True:
        sides = [loaded.take(np.resize(half, side)) for half in halves]
        start = time.perf_counter()
        scorer.best(*sides)
        synchronise(device)
        seconds = time.perf_counter() - start
        if side >= largest or seconds > SAMPLE_SECONDS / 4:
            return seconds / side**2
        side = min(2 * side, largest)


def _working_bytes(plan: MethodEntry) -> int:
    """Cached templates, and the few copies of a tile that are being computed or written."""
    scores, sample_bytes = plan.scores, plan.templates.sample_bytes
    tile = scores.size**2 * (16 + cell_bytes(scores.layout))
    return min(CACHE_BYTES, sample_bytes * len(plan.axes["sample"])) + 4 * (tile + scores.size * sample_bytes)
