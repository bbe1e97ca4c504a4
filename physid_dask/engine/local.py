"""The worker processes of a local cluster.

They are started before Dask is imported, and load their libraries while the scheduler starts. Dask's own
nannies would do one after the other, and run the caller's script again in every worker.
"""

import asyncio
import gc
import json
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from physid_dask.engine.profile import ALLOCATOR

ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    **{name: str(size) for name, size in ALLOCATOR.items()},
}
START = f"""
import json, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = json.loads(sys.argv[1])
from {__name__} import work
work()
"""
"""Ctrl-C is for the job alone, which then ends its workers."""


@contextmanager
def worker_processes(environments: list[dict[str, str]]) -> Iterator[Future[dict[str, Any]]]:
    """One process for each. They join once the future has the arguments of Dask's `Worker`, and `config`."""
    arguments: Future[dict[str, Any]] = Future()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        keepers = [_Keeper(environment, arguments, scratch) for environment in environments]
        try:
            yield arguments
        finally:
            arguments.cancel()
            for keeper in keepers:
                keeper.close()


class _Keeper:
    """Starts its worker again whenever it dies."""

    def __init__(self, environment: dict[str, str], arguments: Future[dict[str, Any]], scratch: str) -> None:
        self._environment = os.environ | ENVIRONMENT | environment
        self._arguments, self._scratch = arguments, scratch
        self._lock, self._closed, self._process = threading.Lock(), False, self._start()
        arguments.add_done_callback(lambda _: threading.Thread(target=self._keep, daemon=True).start())

    def _start(self) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-c", START, json.dumps(list(map(str, sys.path)))]
        return subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, env=self._environment)

    def _keep(self) -> None:
        while not self._arguments.cancelled():
            assert self._process.stdin
            with self._process.stdin as pipe:
                with suppress(BrokenPipeError):
                    pipe.write(pickle.dumps(self._arguments.result() | {"local_directory": self._scratch}))
                self._process.wait()
            with self._lock:
                if self._closed:
                    return
                self._process = self._start()

    def close(self) -> None:
        """A worker holds nothing worth waiting for: every write is atomic."""
        with self._lock:
            self._closed = True
        with self._process:
            self._process.kill()


def work() -> None:
    """The life of a worker process, which ends with its job's."""
    gc.disable()  # what imports make is kept, so looking through it for garbage only takes time
    import dask
    from distributed import Worker

    for tasks in ("extraction", "regions"):
        import_module(f"physid_dask.engine.{tasks}")
    import_module("physid_dask.kernels.target")
    gc.freeze()
    gc.enable()

    job = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # or a method that reads its input would wait for ever
    if not job.peek():
        return
    arguments = pickle.load(job)
    threading.Thread(target=lambda: (job.read(), os._exit(0)), daemon=True).start()
    dask.config.update(dask.config.config, arguments.pop("config"))
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]

    async def serve() -> None:
        async with Worker(**arguments) as worker:
            await worker.finished()

    asyncio.run(serve())
    os._exit(0)
