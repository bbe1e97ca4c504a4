"""Running a stage: units of work, batched into tasks of a useful length, a bounded number at a time."""

import math
import queue
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

import physid_dask
from physid_dask import files
from physid_dask.engine.guard import package_digest
from physid_dask.engine.pools import DaskPool, Pool, ThreadPool, WorkerLostError
from physid_dask.engine.profile import Profile
from physid_dask.engine.progress import Progress
from physid_dask.errors import JobError
from physid_dask.kernels.devices import FEW_THREADS, GPU_THREADS, Device
from physid_dask.methods.base import Comparer, is_ours
from physid_dask.store.chunks import WORK
from physid_dask.store.lock import Lock, job_state

Unit = TypeVar("Unit")
Result = TypeVar("Result")

TASK_SECONDS = 2.0
WORTH_A_CLUSTER_SECONDS = 6.0
"""Less work than this, on one core, is over before worker processes would have started."""
WAIT_SECONDS = 30.0
FEW_SUSPECTS = 4
OPENCV_DEFAULT = -1


class Runner:
    """Holds a job's pools. A local cluster starts only when a stage is worth it."""

    def __init__(
        self,
        profile: Profile,
        client: Any,
        device: Device,
        methods: Sequence[Comparer],
        progress: Progress,
        lock: Lock | None = None,
    ) -> None:
        self.device, self.progress = device, progress
        self.computed = {"templates": 0, "pairs": 0}
        self._profile, self._client, self._methods, self._lock = profile, client, methods, lock
        self._stack = ExitStack()
        self._cluster: DaskPool | None = None

    def __enter__(self) -> "Runner":
        with ExitStack() as self._stack:
            count = cores() if self._profile.kind == "threads" else FEW_THREADS
            self._threads = ThreadPool(
                GPU_THREADS if self.device == "gpu" else self._profile.workers or count
            )
            self._stack.callback(self._threads.close)
            self._stack.enter_context(_serial_libraries())
            if self._client is not None or self._profile.kind == "scheduler":
                self._connect()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *details: Any) -> None:
        self._stack.close()

    def _connect(self) -> DaskPool:
        from physid_dask.engine.launch import connect

        assert self._lock is not None
        marker = f"{self._lock.root}/{WORK}/job.{self._lock.job.token}"
        files.write(marker, b"")
        # Classes that cannot be imported by name travel by value, and need no check.
        classes = [
            (cls.__module__, cls.__name__, cls.source_digest)
            for cls in {type(method) for method in self._methods}
            if cls.source_digest
            and cls.__module__ != "__main__"
            and vars(sys.modules[cls.__module__]).get(cls.__qualname__) is cls
        ]
        expected = {
            "version": physid_dask.__version__,
            "package": package_digest(),
            "classes": classes,
            "store": self._lock.root,
            "marker": marker,
            "device": self.device,
            "allow_unencrypted": self._profile.allow_unencrypted,
        }
        client = self._client or self._stack.enter_context(connect(self._profile, self.device))
        self._cluster = DaskPool(client, expected)
        if self._client is not None or self._profile.kind != "local":
            self._cluster.check_workers()
        return self._cluster

    def _pool_for(self, seconds: float) -> Pool:
        if self._cluster:
            return self._cluster
        kind = self._profile.kind
        # A remote cluster may have the only GPU.
        small = seconds < WORTH_A_CLUSTER_SECONDS and (kind == "local" or self.device == "cpu")
        return self._threads if kind == "threads" or small else self._connect()

    def guess(self, method: Comparer, seconds: float) -> float:
        """`seconds` for `map`; without bound if the method's speed is unknown, or it might crash."""
        return seconds if is_ours(type(method)) and not self._after_a_crash else math.inf

    @cached_property
    def _after_a_crash(self) -> bool:
        """Then workers run even the smallest job, and tell which sample it was."""
        lock = self._lock
        before = lock and lock.number > 1 and job_state(lock.root, lock.number - 1)
        return bool(before and before.state == "interrupted")

    def begin(self, stage: str, total: int, unit: str) -> None:
        self.progress.begin(stage, total, unit)
        self.advance(0)

    def advance(self, amount: int) -> None:
        if amount:
            self.progress.advance(amount)
        if self._lock:
            self._lock.job.progress = self.progress.state
            self._lock.raise_if_interrupted()

    def accept_input(self) -> None:
        if self._lock:
            self._lock.job.underway = True

    def map(
        self,
        task: Callable[[list[Unit]], Result],
        units: Sequence[Unit],
        sizes: Sequence[int],
        *,
        seconds: float = math.inf,
        here: bool = False,
        crashed: list[Unit] | None = None,
    ) -> Iterator[tuple[list[Unit], Result]]:
        """Yield batches of `units`, each with what `task` made of it, as they finish.

        `seconds` guesses the whole time on one core; `here` keeps the work in this process. A unit that
        kills its worker, and again when run alone, is added to `crashed`, or else stops the job.
        """
        if not units:
            return
        pool = self._threads if here else self._pool_for(seconds)
        lost: list[tuple[Unit, int]] = []
        yield from self._batches(pool, task, deque(zip(units, sizes, strict=True)), lost)
        suspects = lost
        if len(lost) > FEW_SUSPECTS:  # a whole machine went, and one at a time would idle the rest
            yield from self._batches(pool, task, deque(lost), suspects := [])
        for suspect in suspects:
            guilty: list[tuple[Unit, int]] = []
            yield from self._batches(pool, task, deque([suspect]), guilty)
            if guilty and crashed is None:
                raise JobError("the same task killed its worker twice; the worker may have run out of memory")
            if guilty and crashed is not None:
                crashed.append(suspect[0])

    def _batches(
        self,
        pool: Pool,
        task: Callable[[list[Unit]], Result],
        waiting: deque[tuple[Unit, int]],
        lost: list[tuple[Unit, int]],
    ) -> Iterator[tuple[list[Unit], Result]]:
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        running: dict[Any, list[tuple[Unit, int]]] = {}
        left, rate, largest = sum(size for _, size in waiting), 0.0, 0
        try:
            while waiting or running:
                slots = self._wait_for_slots(pool)
                while waiting and len(running) < 2 * slots:
                    # Batches grow as the rate becomes known, and shrink so that all workers end together.
                    room = min(rate * TASK_SECONDS, 8 * largest, left / (2 * slots))
                    batch = [waiting.popleft()]
                    while waiting and (room := room - max(batch[-1][1], 1)) >= waiting[0][1]:
                        batch.append(waiting.popleft())
                    left -= sum(size for _, size in batch)
                    future = pool.submit(partial(task, [unit for unit, _ in batch]))
                    running[future] = batch
                    future.add_done_callback(finished.put)
                try:
                    future = finished.get(timeout=0.25)
                except queue.Empty:
                    continue
                batch = running.pop(future)
                try:
                    result, seconds = pool.result(future)
                except WorkerLostError:
                    lost.extend(batch)
                    continue
                done = sum(size for _, size in batch)
                rate, largest = done / max(seconds, 1e-4), max(largest, done)
                yield [unit for unit, _ in batch], result
                self.advance(done)
        finally:
            pool.drain(list(running))

    def _wait_for_slots(self, pool: Pool) -> int:
        # A batch queue may take hours to grant workers.
        patience = self._profile.wait or (math.inf if self._profile.kind == "slurm" else WAIT_SECONDS)
        since, told = time.monotonic(), False
        self.advance(0)
        while not (slots := pool.slots()):
            waited = time.monotonic() - since
            if waited > patience:
                raise JobError(
                    f"the cluster has had no worker for {patience:g} s; running the job again resumes it"
                )
            if waited > 5 and not told:
                told = True
                self.progress.note("Waiting for workers.")
                self.accept_input()
            time.sleep(0.1)
            self.advance(0)
        return slots


@contextmanager
def _serial_libraries() -> Iterator[None]:
    """Tasks supply the threads. Those that use OpenCV limit it, which must not outlast the job."""
    before = sys.modules["cv2"].getNumThreads() if "cv2" in sys.modules else OPENCV_DEFAULT
    try:
        with threadpool_limits(1):
            yield
    finally:
        if "cv2" in sys.modules:
            sys.modules["cv2"].setNumThreads(before)


def cores() -> int:
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)
