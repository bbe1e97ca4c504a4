"""What every kind of job settles before it touches its store."""

from collections.abc import Callable
from typing import Any

from physid_dask import files
from physid_dask.engine.profile import Profile, checked_profile
from physid_dask.errors import InputError
from physid_dask.job import BaseJob
from physid_dask.report.page import is_report, render_report, report_path
from physid_dask.store.record import Record


def profile_of(job: BaseJob, client: Any) -> Profile:
    return checked_profile(job.cluster, client, job.allow_unencrypted)


def reporter(job: BaseJob, root: str) -> tuple[str | None, Callable[[Record], None]]:
    """The report's path, if one is wanted, and what brings that file up to date when the job ends."""
    report = report_path(root)
    if job.report and files.exists(report) and not is_report(report):
        raise InputError(f"{report} is not a physid report; move it, or use --no-report")

    def finish(record: Record) -> None:
        if job.report:
            render_report(root, record, report)
        elif is_report(report):
            files.remove(report)  # it would tell of other results

    return report if job.report else None, finish
