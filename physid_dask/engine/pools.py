"""Two places to run tasks: threads of this process, and the workers of a Dask cluster."""

import time
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError as FutureCancelled
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol

from physid_dask.engine.guard import make_entry, timed
from physid_dask.errors import InputError, JobError

SILENCE_SECONDS = 60
SCHEDULER_LOST = "the connection to the Dask scheduler was lost; running the job again resumes it"


class WorkerLostError(Exception):
    """The process that ran a task died."""


class Pool(Protocol):
    def slots(self) -> int:
        """How many tasks can run at once just now."""

    def submit(self, task: Callable[[], Any]) -> Any:
        """A future."""

    def result(self, future: Any) -> tuple[Any, float]:
        """What a finished task returned, and the seconds it took."""

    def drain(self, futures: list[Any]) -> None:
        """Drop these tasks, and give those that have started time to end."""


class ThreadPool:
    def __init__(self, threads: int) -> None:
        self._count, self._threads = threads, ThreadPoolExecutor(threads)

    def slots(self) -> int:
        return self._count

    def submit(self, task: Callable[[], Any]) -> Any:
        return self._threads.submit(timed, task)

    def result(self, future: Any) -> tuple[Any, float]:
        return future.result()

    def drain(self, futures: list[Any]) -> None:
        for future in [future for future in futures if not future.cancel()]:
            future.exception()

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)


class DaskPool:
    def __init__(self, client: Any, expected: dict[str, Any]) -> None:
        self._client, self._expected, self._enter = client, expected, make_entry()
        self._slots, self._asked, self._answered = 0, -1.0, time.monotonic()

    def check_workers(self) -> None:
        try:
            outcomes = self._client.run(
                self._enter, self._expected, None, on_error="return", callback_timeout=SILENCE_SECONDS
            )
            present = self._client.nthreads(callback_timeout=SILENCE_SECONDS)
        except TimeoutError as error:
            raise JobError(f"some worker gave no answer for {SILENCE_SECONDS} s") from error
        except OSError as error:
            raise JobError(SCHEDULER_LOST) from error
        for worker, outcome in outcomes.items():
            if isinstance(outcome, tuple):
                self._unwrap(outcome, f"worker {worker}")
            elif worker in present:
                raise JobError(f"the scheduler cannot run anything on worker {worker}: {outcome!r}")

    def slots(self) -> int:
        if self._client.status != "running" or self._asked - self._answered > SILENCE_SECONDS:
            raise JobError(SCHEDULER_LOST)
        if time.monotonic() - self._asked > (2 if self._slots else 0.2):
            with suppress(OSError):
                self._slots = sum(self._client.nthreads(callback_timeout=3).values())
                self._answered = time.monotonic()
            self._asked = time.monotonic()
        return self._slots

    def submit(self, task: Callable[[], Any]) -> Any:
        import cloudpickle

        # A fresh key, so that no result is ever stale; and opaque bytes, so that the scheduler sees no names.
        payload, key = cloudpickle.dumps(task), f"physid-{uuid.uuid4().hex}"
        try:
            return self._client.submit(self._enter, self._expected, payload, key=key)
        except Exception:
            self.slots()
            raise

    def result(self, future: Any) -> tuple[Any, float]:
        from distributed import KilledWorker

        try:
            # If the worker has died since, Dask would wait for another to do the task again, maybe for ever.
            outcome = future.result(SILENCE_SECONDS)
        except (KilledWorker, TimeoutError) as error:
            raise WorkerLostError from error
        except (FutureCancelled, OSError) as error:
            raise JobError(SCHEDULER_LOST) from error
        finally:
            future.release()
        return self._unwrap(outcome, "a worker")

    @staticmethod
    def _unwrap(outcome: tuple[Any, ...], worker: str) -> tuple[Any, float]:
        if outcome[0] == "refused":
            raise InputError(f"{worker} {outcome[1]}")
        if outcome[0] == "raised":
            raise outcome[1]
        return outcome[1], outcome[2]

    def drain(self, futures: list[Any]) -> None:
        # A task that outlives this can only stage a file under the name of its own content.
        deadline = time.monotonic() + (1 if self._client.status == "running" else 0)
        while time.monotonic() < deadline and not all(future.done() for future in futures):
            time.sleep(0.05)
        for future in futures:
            future.release()
