"""Starting a Dask cluster, or connecting to one."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, Nanny, Scheduler, Security, SpecCluster

from physid_dask.engine.profile import Profile
from physid_dask.errors import InputError
from physid_dask.kernels.devices import GPU_THREADS, Device, count_gpus

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 10

OWN_CLUSTER_CONFIG = {
    # The HTTP ports cannot be switched off, and would serve logs to anyone who reaches them.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # The runner finds out for itself which task killed a worker.
    "distributed.scheduler.allowed-failures": 0,
    # Monitoring that would take time from the kernels.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.large-graph-warning-threshold": "1GB",
    # Dask's default hands every freed block back to the system, and pays for it in page faults.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 128 * 2**20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 * 2**20,
}


@contextmanager
def connect(profile: Profile, device: Device) -> Iterator[Client]:
    with ExitStack() as stack:
        if profile.kind == "scheduler":
            client = _dial(profile)
        else:
            stack.enter_context(dask.config.set(OWN_CLUSTER_CONFIG))
            start = _local_cluster if profile.kind == "local" else _remote_cluster
            client = Client(stack.enter_context(start(profile, device)), set_as_default=False)
        try:
            yield client
        finally:
            with suppress(OSError):
                client.close(timeout=2)


def security_of(profile: Profile) -> Security:
    """The profile's certificates for every role; without any, whatever Dask's own configuration says."""
    if not profile.tls:
        return Security()
    roles = {
        f"tls_{role}_{part}": getattr(profile.tls, part)
        for role in ("client", "scheduler", "worker")
        for part in ("cert", "key")
    }
    return Security(require_encryption=True, tls_ca_file=profile.tls.ca_file, **roles)


def _dial(profile: Profile) -> Client:
    address = profile.scheduler_address()
    profile.check_encrypted(address)
    try:
        return Client(address, security=security_of(profile), timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        hint = (
            "" if profile.tls or not address.startswith("tls") else ". TLS needs a profile with certificates"
        )
        raise InputError(f"no connection to a Dask scheduler at {address}: {error}{hint}") from error


def _remote_cluster(profile: Profile, device: Device) -> Any:
    from physid_dask.engine.remote import remote_cluster

    return remote_cluster(profile, security_of(profile), device)


@contextmanager
def _local_cluster(profile: Profile, device: Device) -> Iterator[SpecCluster]:
    """A process for each core or GPU. A throwaway certificate keeps the machine's other users out."""
    security = Security.temporary()
    listening = {
        "host": LOOPBACK,
        "protocol": "tls",
        "security": security,
        "dashboard": False,
        "dashboard_address": f"{LOOPBACK}:0",
    }
    environments: list[dict[str, str]] = [{}] * (profile.workers or CPU_COUNT)
    if device == "gpu":
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = (visible.split(",") if visible else [str(index) for index in range(count_gpus())])[
            : profile.workers
        ]
        environments = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus]
    threads = profile.threads or (GPU_THREADS if device == "gpu" else 1)
    # Without a memory limit Dask never pauses a worker, which would hang a job that holds no results.
    worker = {**listening, "nthreads": threads, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    with _spawning():
        cluster = SpecCluster(
            scheduler={"cls": Scheduler, "options": listening},
            workers={
                index: {"cls": Nanny, "options": {**worker, "env": env}}
                for index, env in enumerate(environments)
            },
            security=security,
            silence_logs=logging.CRITICAL,
        )
        try:
            yield cluster
        finally:
            cluster.close()


@contextmanager
def _spawning() -> Iterator[None]:
    """Keep workers from running the caller's script again, and undo what Dask sets for them."""
    main, environment = sys.modules["__main__"], dict(os.environ)
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
        for name in dask.config.get("distributed.nanny.pre-spawn-environ"):
            os.environ.pop(name, None)
        os.environ.update(environment)
