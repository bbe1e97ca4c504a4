"""Starting a job that outlives its terminal."""

import subprocess
import sys
import tempfile
import time
from typing import Any

import typer

from physid_dask.store.lock import job_state


def detach(arguments: list[str], root: str) -> dict[str, Any]:
    """Run `physid run` in a session of its own, and return once it has accepted its input.

    Until then its errors are ours to show. Later ones are kept in the store, for `physid status`.
    """
    with tempfile.TemporaryFile("a+b") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "physid_dask", "run", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            start_new_session=True,
        )
        try:
            while process.poll() is None and not (
                (job := job_state(root)) and job.pid == process.pid and job.underway
            ):
                time.sleep(0.1)
        except KeyboardInterrupt:
            process.terminate()
            raise
        log.seek(0)
        sys.stderr.buffer.write(log.read())
    if process.returncode:
        raise typer.Exit(max(process.returncode, 1))
    return {
        "store": root,
        "pid": process.pid,
        "state": "running" if process.returncode is None else "finished",
    }
