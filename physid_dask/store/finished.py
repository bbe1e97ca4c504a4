"""Opening a store's finished results for reading."""

import warnings

from physid_dask.errors import InputError
from physid_dask.store.commit import has_journal
from physid_dask.store.lock import job_state
from physid_dask.store.record import Record, read_record


def finished_record(root: str) -> Record:
    """An unfinished job never shows: either there are whole earlier results, or this is an error."""
    record = read_record(root)
    if has_journal(root) or not record.methods:
        raise InputError(
            f"{root} is unfinished; `physid status` tells why, and running its job again completes it"
        )
    if job := job_state(root):
        warnings.warn(
            f"{root} has an unfinished job ({job.state}); these are the results from before it",
            stacklevel=3,
        )
    return record
