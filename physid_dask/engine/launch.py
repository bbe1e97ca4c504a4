"""Starting a Dask cluster, or connecting to one."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import dask
from dask.system import CPU_COUNT

from physid_dask.engine.local import worker_processes
from physid_dask.engine.profile import LOOPBACK, PRIVATE_HTTP, WORKER_CONFIG, Profile, Tls
from physid_dask.errors import InputError
from physid_dask.kernels.devices import Device, count_gpus

if TYPE_CHECKING:
    from distributed import Client, Security

CONNECT_SECONDS = 10
SILENT = logging.CRITICAL + 1

SCHEDULER_CONFIG = {
    "distributed.scheduler.http.routes": [],
    # The runner finds out for itself which task killed a worker.
    "distributed.scheduler.allowed-failures": 0,
}
# Without a memory limit Dask never pauses a worker, which would hang a job that holds no results.
LOCAL_WORKER = {"memory_limit": 0, "silence_logs": SILENT}


@contextmanager
def connect(profile: Profile, device: Device) -> Iterator["Client"]:
    profile.check_connection()
    with ExitStack() as stack:
        workers = stack.enter_context(ExitStack())
        if local := profile.kind == "local":
            joining = workers.enter_context(worker_processes(worker_environments(profile, device)))

        from distributed import Client, Scheduler, Security, SpecCluster
        from distributed.utils import silence_logging_cmgr

        # Whatever goes wrong reaches the user as one error, and needs no log beside it.
        stack.enter_context(silence_logging_cmgr(SILENT))
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}))
        # Throwaway certificates keep the machine's other users out of a cluster on loopback.
        if profile.kind in ("ssh", "slurm") and not (profile.tls or profile.allow_unencrypted):
            profile = profile.model_copy(update={"tls": stack.enter_context(_throwaway_certificate())})
        security = Security.temporary() if local else Security(**profile.certificates())
        if profile.kind == "scheduler":
            client = _dial(profile, security)
        else:
            tuned = dask.config.merge(dask.config.config, WORKER_CONFIG)["distributed"]
            stack.enter_context(dask.config.set({"distributed": tuned, **SCHEDULER_CONFIG}))
            if local:
                listening = {"host": LOOPBACK, "protocol": "tls", "security": security, **PRIVATE_HTTP}
                scheduler = {"cls": Scheduler, "options": listening}
                cluster = stack.enter_context(SpecCluster(scheduler=scheduler, security=security))
                worker = {"scheduler_ip": cluster.scheduler_address, "nthreads": profile.threads_on(device)}
                joining.set_result(listening | worker | LOCAL_WORKER | {"config": dask.config.config})
                stack.enter_context(workers)  # so that they end before their scheduler
            else:
                from physid_dask.engine.remote import remote_cluster

                cluster = stack.enter_context(remote_cluster(profile, security, device))
            client = Client(cluster, set_as_default=False)
        try:
            yield client
        finally:
            with suppress(OSError):
                client.close(timeout=2)


@contextmanager
def _throwaway_certificate() -> Iterator[Tls]:
    """As files, which is how SSH and SLURM workers take it."""
    from distributed import Security

    made = Security.temporary().get_tls_config_for_role("client")
    with tempfile.TemporaryDirectory() as folder:
        paths = {part: os.path.join(folder, part) for part in Tls.model_fields}
        for part, path in paths.items():
            Path(path).write_text(made[part])
        yield Tls(**paths)


def _dial(profile: Profile, security: "Security") -> "Client":
    from distributed import Client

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
