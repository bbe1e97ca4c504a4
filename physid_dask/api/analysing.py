"""A further analysis of a finished store."""

import os
import warnings
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from physid_dask import files
from physid_dask.api.display import showing
from physid_dask.engine.analyses.base import Findings
from physid_dask.engine.analyses.matrix import StoredScores
from physid_dask.engine.analyses.requests import check_analyses, parse
from physid_dask.engine.analyses.updating import publish
from physid_dask.engine.profile import Profile
from physid_dask.engine.runner import Runner
from physid_dask.errors import InputError, JobError
from physid_dask.store.chunks import WORK
from physid_dask.store.commit import has_journal
from physid_dask.store.finished import finished_record
from physid_dask.store.lock import Lock
from physid_dask.store.record import Record, read_record
from physid_dask.store.workspace import locked

if TYPE_CHECKING:
    import xarray as xr


def analyse(
    store: str | os.PathLike[str],
    kind: str,
    method: str | None = None,
    *,
    client: Any = None,
    progress: bool = False,
    **options: Any,
) -> "xr.Dataset | dict[str, xr.Dataset]":
    """Run one analysis on a store's scores, and keep it there. docs/analyses.md lists kinds and options.

    Without `method` it covers every method, and several come back as a dict by name. A store
    that is read-only, or has an unfinished job, gives the answer with a warning and stays as it is.
    With `client`, tasks run on that Dask cluster.
    """
    found = find(files.resolve(store), {**options, "kind": kind, "method": method}, client, progress)
    # No `method` dimension: xarray would take `.sel(method=...)` for its own option, and select nothing.
    datasets = {name: _as_dataset(name, one) for name, one in found.items()}
    return datasets if len(datasets) > 1 else datasets.popitem()[1]


def find(root: str, table: dict[str, Any], client: Any, progress: bool) -> dict[str, Findings]:
    """`analyse` as plain arrays by method, since importing xarray takes longer than most analyses."""
    request, record = parse(table), finished_record(root)
    columns = [path.split("/")[1] for path in record.metadata if path.startswith("samples/")]
    check_analyses(
        [table], list(record.methods), [name for name in columns if name not in ("zarr.json", "sample")]
    )
    with ExitStack() as holding:
        if lock := _lock_if_idle(root, holding):
            record = read_record(root)
        # Workers are checked through a file that only the holder of the lock may write.
        profile, client = (Profile(), client) if lock else (Profile(kind="threads"), None)
        try:
            with (
                showing(progress) as shown,
                Runner(profile, client, "cpu", [], shown, lock) as runner,
            ):
                found = {
                    name: request.analysis.run(StoredScores(root, record, name, runner))
                    for name in request.applies_to(list(record.methods))
                }
        except BaseException:
            holding.close()  # nothing was written, so the store must not look like a failed job
            raise
        if lock:
            lock.confirm()
            publish(
                root, record, {(name, request.name): (request.analysis, one) for name, one in found.items()}
            )
        else:
            _check_unchanged(root, record)
            warnings.warn(f"the analysis is not saved, since {root} is read-only or in use", stacklevel=3)
    return found


def _lock_if_idle(root: str, holding: ExitStack) -> Lock | None:
    """Releasing a lock clears the work folder, where an unfinished job keeps what it has done."""
    try:
        if files.names_in(f"{root}/{WORK}"):
            return None
        return holding.enter_context(locked(root, files.mode_of(root)))
    except (InputError, JobError, OSError):
        return None


def _check_unchanged(root: str, record: Record) -> None:
    before, after = (
        {name: (method.metrics_key, method.labels_key) for name, method in state.methods.items()}
        for state in (record, read_record(root))
    )
    if has_journal(root) or before != after:
        raise JobError(f"a job changed {root} during the analysis; ask again")


def _as_dataset(method: str, findings: Findings) -> "xr.Dataset":
    import xarray as xr

    variables = {
        name: (dimensions, values, {"long_name": long_name})
        for name, (dimensions, values, long_name) in findings.variables.items()
    }
    return xr.Dataset(variables, attrs={"method": method, "title": findings.title})
