"""One job at a time for each store. The lock file also carries that job's progress.

It is a lease, since file locks do not reach S3 or every network disk. Whoever creates the next
numbered lock file holds it, so two processes that both find a dead job cannot both take over.
"""

import contextlib
import os
import socket
import threading
import time
import uuid
from typing import Any, Literal

import psutil
from pydantic import BaseModel, Field, ValidationError

from physid_dask import files
from physid_dask.errors import CancelledError, InputError, JobError
from physid_dask.store.chunks import WORK

BEAT_SECONDS = 1.0
LEASE_SECONDS = 30.0
"""How long a job on another machine may stay silent before it counts as dead."""


class JobState(BaseModel):
    state: Literal["running", "interrupted", "cancelled", "failed"] = "running"
    token: str = Field(default_factory=lambda: uuid.uuid4().hex)
    host: str = Field(default_factory=socket.gethostname)
    pid: int = Field(default_factory=os.getpid)
    process_start: float = Field(default_factory=lambda: _start_of(psutil.Process()))
    beat: float = Field(default_factory=time.time)
    underway: bool = False
    """The input has been accepted."""
    progress: dict[str, Any] = {}
    error: str | None = None

    def is_alive(self) -> bool:
        if self.host != socket.gethostname():
            return time.time() - self.beat < LEASE_SECONDS
        try:
            process = psutil.Process(self.pid)
            return (
                abs(_start_of(process) - self.process_start) < 2 and process.status() != psutil.STATUS_ZOMBIE
            )
        except psutil.NoSuchProcess:
            return False


def _start_of(process: psutil.Process) -> float:
    """Seconds from boot, which tell a reused process id apart and survive a change of the clock."""
    return float(process.create_time() - psutil.boot_time())


def _newest_lock(root: str) -> int:
    names = [
        name.removeprefix("lock.") for name in files.names_in(f"{root}/{WORK}") if name.startswith("lock.")
    ]
    return max((int(name) for name in names if name.isdigit()), default=0)


def lock_path(root: str, number: int) -> str:
    return f"{root}/{WORK}/lock.{number}"


def job_state(root: str, number: int | None = None) -> JobState | None:
    """The job that is running on a store or left it unfinished, if there is one."""
    try:
        job = JobState.model_validate_json(files.read(lock_path(root, number or _newest_lock(root))))
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        return None
    if job.state == "running" and not job.is_alive():
        job.state = "interrupted"
    return job


def ask_to_cancel(root: str, job: JobState) -> None:
    files.write(f"{root}/{WORK}/cancel", job.token.encode())


class Lock:
    def __init__(self, root: str) -> None:
        self.root, self.job = root, JobState()
        self._released = threading.Event()
        self._interruption: JobError | None = None
        self.number = self._acquire()
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._heart.start()

    def _acquire(self) -> int:
        while True:
            number = _newest_lock(self.root)
            holder = job_state(self.root, number)
            if holder and holder.state == "running":
                raise InputError(
                    f"another job is running on {self.root} (process {holder.pid} on {holder.host}); "
                    "wait for it, or stop it with `physid cancel`"
                )
            files.make_folder(f"{self.root}/{WORK}")
            with contextlib.suppress(FileExistsError):
                files.write(
                    lock_path(self.root, number + 1), self.job.model_dump_json().encode(), exclusive=True
                )
                return number + 1

    def _save(self) -> None:
        self.job.beat = time.time()
        files.write(lock_path(self.root, self.number), self.job.model_dump_json().encode())

    def _beat(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            # A full disk or a lost network is for the job itself to report.
            with contextlib.suppress(OSError):
                try:
                    self.confirm()
                except JobError as error:
                    self._interruption = error
                    return
                self._save()
                if files.read(f"{self.root}/{WORK}/cancel").decode() == self.job.token:
                    self._interruption = CancelledError("the job was cancelled; running it again resumes it")

    def raise_if_interrupted(self) -> None:
        if self._interruption:
            raise self._interruption

    def confirm(self) -> None:
        """Make sure that no job took over while this one was suspended."""
        holder = job_state(self.root)
        if holder is None or holder.token != self.job.token:
            raise JobError(f"the lock on {self.root} was removed, or taken over by another job")

    def stop_beating(self) -> None:
        self._released.set()
        self._heart.join()

    def release_unfinished(self, error: BaseException) -> None:
        """Leave the lock file as the record of why the job stopped."""
        self.stop_beating()
        cancelled = isinstance(error, CancelledError | KeyboardInterrupt)
        self.job.state = "cancelled" if cancelled else "failed"
        self.job.error = (
            None if cancelled else str(error) if isinstance(error, InputError | JobError) else repr(error)
        )
        with contextlib.suppress(JobError, OSError):
            self.confirm()
            try:
                self._save()
            except OSError:
                files.remove(lock_path(self.root, self.number))

    def release_finished(self) -> None:
        """Clear the work folder, this lock last."""
        self.stop_beating()
        work, own = f"{self.root}/{WORK}", lock_path(self.root, self.number)
        for name in files.names_in(work):
            if f"{work}/{name}" != own:
                with contextlib.suppress(OSError):  # a task of an earlier job may still be writing
                    files.remove(f"{work}/{name}")
        files.remove(own)
        files.remove_empty_folders(work)
