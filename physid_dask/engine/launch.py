"""Starting a Dask cluster, or connecting to one."""

import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker

import dask
from dask.system import CPU_COUNT
from distributed import Client, Nanny, Scheduler, Security, SpecCluster
from distributed.utils import silence_logging_cmgr

from physid_dask.engine.profile import LOOPBACK, PRIVATE_HTTP, WORKER_CONFIG, Profile
from physid_dask.engine.remote import remote_cluster
from physid_dask.errors import InputError
from physid_dask.kernels.devices import Device, count_gpus

CONNECT_SECONDS = 10
SILENT = logging.CRITICAL + 1
SET_FOR_WORKERS = ("PYTHONHASHSEED", "PYTHONWARNINGS", "__DASK_PARENT_PID")

SCHEDULER_CONFIG = {
    "distributed.scheduler.http.routes": [],
    # The runner finds out for itself which task killed a worker.
    "distributed.scheduler.allowed-failures": 0,
}

EXIT_AT_ONCE = "import os, sys\ndef dask_teardown(worker):\n    sys.stdout.flush()\n    os._exit(0)"
"""A preload. A worker that is closed holds nothing worth waiting for: every write is atomic."""


@contextmanager
def connect(profile: Profile, device: Device) -> Iterator[Client]:
    with ExitStack() as stack:
        # Whatever goes wrong reaches the user as one error, and needs no log beside it.
        stack.enter_context(silence_logging_cmgr(SILENT))
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}))
        security = Security(**profile.certificates())
        if profile.kind == "scheduler":
            client = _dial(profile, security)
        else:
            tuned = dask.config.merge(dask.config.config, WORKER_CONFIG)["distributed"]
            stack.enter_context(dask.config.set({"distributed": tuned, **SCHEDULER_CONFIG}))
            local = profile.kind == "local"
            cluster = _local_cluster(profile, device) if local else remote_cluster(profile, security, device)
            client = Client(stack.enter_context(cluster), set_as_default=False)
        try:
            yield client
        finally:
            with suppress(OSError):
                client.close(timeout=2)


def _dial(profile: Profile, security: Security) -> Client:
    profile.check_connection()
    address = profile.scheduler_address()
    if address.startswith("tls") and not security.get_tls_config_for_role("client")["cert"]:
        raise InputError(f"{address} needs a certificate; name it in a profile's [tls] (cluster/README.md)")
    try:
        return Client(address, security=security, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = f" ({error.__cause__})" if error.__cause__ else ""
        raise InputError(f"no connection to a Dask scheduler at {address}: {error}{cause}") from error


def worker_environments(profile: Profile, device: Device) -> list[dict[str, str]]:
    """One for each process of a local cluster."""
    if device == "cpu":
        return [{}] * (profile.workers or CPU_COUNT)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else [str(index) for index in range(count_gpus())]
    return [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus[: profile.workers]]


@contextmanager
def _local_cluster(profile: Profile, device: Device) -> Iterator[SpecCluster]:
    """A process for each core or GPU. A throwaway certificate keeps the machine's other users out."""
    security = Security.temporary()
    listening = {"host": LOOPBACK, "protocol": "tls", "security": security, **PRIVATE_HTTP}
    worker = {
        **listening,
        "nthreads": profile.threads_on(device),
        # Without a memory limit Dask never pauses a worker, which would hang a job that holds no results.
        "memory_limit": 0,
        "silence_logs": SILENT,
        "preload": [EXIT_AT_ONCE],
    }
    workers = {
        index: {"cls": Nanny, "options": {**worker, "env": environment}}
        for index, environment in enumerate(worker_environments(profile, device))
    }
    start = partial(SpecCluster, workers, {"cls": Scheduler, "options": listening}, security=security)
    # In a thread, so that Ctrl-C cannot leave the cluster half started.
    with _spawning(), ThreadPoolExecutor(1) as thread:
        starting = thread.submit(_deaf_to_ctrl_c, start)
        try:
            yield starting.result()
        finally:
            starting.result().close()


def _deaf_to_ctrl_c(start: Callable[[], SpecCluster]) -> SpecCluster:
    """Workers inherit this thread's signal mask, so that Ctrl-C reaches the job alone, which stops them."""
    if os.name == "posix":
        _start_resource_tracker()  # first, since its start would undo the mask
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    return start()


def _start_resource_tracker() -> None:
    """Python's helper process cleans up after workers that were killed, and need not warn of that."""
    before = os.environ.get("PYTHONWARNINGS", "")
    os.environ["PYTHONWARNINGS"] = "ignore"
    resource_tracker.ensure_running()
    os.environ["PYTHONWARNINGS"] = before


@contextmanager
def _spawning() -> Iterator[None]:
    """Keep workers from running the caller's script again, and undo what Dask sets for them."""
    main, environment = sys.modules["__main__"], dict(os.environ)
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
        for name in (*SET_FOR_WORKERS, *dask.config.get("distributed.nanny.pre-spawn-environ")):
            os.environ.pop(name, None)
        os.environ.update(environment)
