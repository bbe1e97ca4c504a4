"""A job from start to finish: plan, templates, scores, metrics, commit."""

import errno
from collections.abc import Callable
from typing import Any

from physid_dask.engine.cover import cover_computed, cover_stored
from physid_dask.engine.plan import MethodPlan, Plan, Request
from physid_dask.engine.profile import Profile
from physid_dask.engine.progress import Progress
from physid_dask.engine.publish import prepare_commit
from physid_dask.engine.reduction import reduce_scores
from physid_dask.engine.results import metric_variables, summarise
from physid_dask.engine.rows import forget_loaded_templates
from physid_dask.engine.runner import Runner
from physid_dask.engine.scores import make_scores
from physid_dask.engine.templates import make_templates
from physid_dask.errors import DamagedError, JobError
from physid_dask.kernels.devices import Device
from physid_dask.store.commit import Commit, replay_journal
from physid_dask.store.damage import discard_damaged_staging
from physid_dask.store.groups import Variables
from physid_dask.store.record import Record
from physid_dask.store.workspace import Workspace, locked

REPAIR_ATTEMPTS = 2


def run_job(
    request: Request,
    profile: Profile,
    client: Any,
    device: Device,
    progress: Progress,
    finish: Callable[[], None],
) -> tuple[Record, dict[str, int]]:
    """The store's new record, and what was computed. `finish` runs on the result while it is locked."""
    with locked(request.root, profile.store_mode) as lock:
        try:
            with Runner(profile, client, device, request.methods, progress, lock) as runner:
                commit, record = _compute_with_repair(request, runner)
            lock.confirm()
            commit.write_journal(record)
            replay_journal(request.root)
            finish()
        except OSError as error:
            cause = (
                "the disk is full"
                if error.errno in (errno.ENOSPC, errno.EDQUOT)
                else "a file operation failed"
            )
            raise JobError(
                f"{cause} ({error}). Finished work is kept, and running the job again resumes it"
            ) from error
        finally:
            forget_loaded_templates()
    return record, runner.computed


def _compute_with_repair(request: Request, runner: Runner) -> tuple[Commit, Record]:
    """A task that meets one damaged file has all the others looked for, and the job planned anew."""
    file_digests: dict[str, str] = {}
    attempt = 0
    while True:
        try:
            return _compute(
                Plan(request, Workspace(request.root, thorough=attempt > 0), runner, file_digests), runner
            )
        except DamagedError as error:
            if (attempt := attempt + 1) > REPAIR_ATTEMPTS:
                raise
            runner.progress.note(f"{error.path} is damaged. Checking the whole store.")
            discard_damaged_staging(request.root)


def _compute(plan: Plan, runner: Runner) -> tuple[Commit, Record]:
    for line in plan.notices():
        runner.progress.note(line)
    plan.check_disk()
    runner.accept_input()
    make_templates([method.templates for method in plan.methods], plan.gallery, runner)
    results: dict[str, tuple[dict[str, Any], Variables | None]] = {}
    for method in plan.methods:
        make_scores(method.scores, runner)
        results[method.name] = (
            (method.stored_summary, None) if method.stored_summary else _measure(method, plan, runner)
        )
    runner.begin("publishing", 1, "stores")
    return prepare_commit(plan, results)


def _measure(method: MethodPlan, plan: Plan, runner: Runner) -> tuple[dict[str, Any], Variables]:
    gallery, workspace = plan.gallery, plan.workspace
    if method.scores.layout:
        cover = cover_stored(method.scores, gallery)
    else:
        cover = cover_computed(method.scores, gallery, method.labels, workspace, runner)
    reduced, pairs = reduce_scores(
        method.name, method.metrics_key, cover, method.labels, plan.request.top, workspace, runner
    )
    if not method.scores.layout:
        runner.computed["pairs"] += pairs
    summary = summarise(reduced, method.templates.failures() != "", gallery)
    return summary, metric_variables(reduced, summary, gallery)
