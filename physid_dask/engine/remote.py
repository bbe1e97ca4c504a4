"""Starting a Dask cluster on other machines, over SSH or through SLURM."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import dask
from distributed import Security, SpecCluster, SSHCluster
from distributed.core import Status

from physid_dask.addresses import is_loopback
from physid_dask.engine.profile import LOOPBACK, PRIVATE_HTTP, WORKER_CONFIG, Profile
from physid_dask.errors import InputError, import_extra
from physid_dask.kernels.devices import Device

EXIT_WITH_SSH = (
    "import os, threading\nthreading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()"
)
"""A preload. sshd leaves a command running when its client dies, but closes its standard input."""


@contextmanager
def remote_cluster(profile: Profile, security: Security, device: Device) -> Iterator[SpecCluster]:
    start = _ssh_cluster if profile.kind == "ssh" else _slurm_cluster
    try:
        cluster = start(profile, security, device)
    except InputError:
        raise
    except Exception as error:  # Dask raises plain exceptions here
        cause = " ".join(str(error).split())
        if "Worker failed to start" in cause:
            cause += ". Each host needs Dask under `remote_python`, and the certificates at the same paths"
        raise InputError(f"the {profile.kind} cluster did not start: {cause}") from error
    try:
        yield cluster
    finally:
        cluster.shutdown_on_close = False  # a second try, at exit, would wait for ever
        with suppress(OSError):
            cluster.close(timeout=10)


def _scheduler_options(profile: Profile) -> dict[str, Any]:
    return {**profile.scheduler_options(), **_listening(profile)}


def _listening(profile: Profile) -> dict[str, Any]:
    return {"protocol": "tls" if profile.tls else "tcp", **PRIVATE_HTTP}


def _workers_on_loopback(profile: Profile, given: dict[str, Any]) -> bool:
    """A scheduler elsewhere must reach the workers, so naming its host opens their ports too."""
    return not given.get("interface") and is_loopback(profile.scheduler_options().get("host"))


def _ssh_cluster(profile: Profile, security: Security, device: Device) -> SpecCluster:
    import_extra("asyncssh", "ssh")
    options = dict(profile.options)
    given = options.get("worker_options", {})
    worker = {
        **({"host": LOOPBACK} if _workers_on_loopback(profile, given) else {}),
        "nthreads": profile.threads_on(device),
        "memory_limit": 0,
        "preload_nanny": [EXIT_WITH_SSH],
        **given,
        **_listening(profile),
        "security": profile.certificates(),
    }
    scheduler = {
        "port": 0,
        "preload": [EXIT_WITH_SSH],
        **_scheduler_options(profile),
        "security": profile.certificates(),
    }
    if device == "gpu":
        options |= _one_login_for_each_gpu(options, profile.workers or 1)
    else:
        worker["n_workers"] = profile.workers
    options |= {"scheduler_options": scheduler, "worker_options": worker}
    return SSHCluster(**options, security=security)


def _one_login_for_each_gpu(options: dict[str, Any], gpus: int) -> dict[str, list[Any]]:
    """Dask gives all workers the same options, but lets each login have its own Python command."""
    count = len(options["hosts"])
    logins = [(0, ""), *((host, str(gpu)) for host in range(1, count) for gpu in range(gpus))]
    lists = {}
    for name, default in (("hosts", None), ("connect_options", {}), ("remote_python", sys.executable)):
        given = options.get(name, default)
        lists[name] = [given[host] if isinstance(given, list) else given for host, _ in logins]
    lists["remote_python"] = [
        f"CUDA_VISIBLE_DEVICES={gpu} {python}"
        for (_, gpu), python in zip(logins, lists["remote_python"], strict=True)
    ]
    return lists


def _slurm_cluster(profile: Profile, security: Security, device: Device) -> SpecCluster:
    jobqueue = import_extra("dask_jobqueue.slurm", "slurm")
    if not shutil.which("sbatch"):
        raise InputError("a slurm cluster needs the sbatch command; run the job on a login node")
    refusals: list[str] = []

    class Job(jobqueue.SLURMJob):  # type: ignore[name-defined]
        async def start(self) -> None:
            # Dask would only log this, wait for ever, and then fail to close.
            try:
                await super().start()
            except (RuntimeError, ValueError) as error:
                refusals.append(str(error))
                self.status = Status.running

        async def close(self) -> None:
            await super().close()
            self.status = Status.closed

    cluster = jobqueue.SLURMCluster(job_cls=Job, **_slurm_options(profile, security, device))
    try:
        cluster.scale(profile.workers)
        cluster.sync(cluster._correct_state)
        if refusals:
            raise RuntimeError(refusals[0])
    except BaseException:
        cluster.close()
        raise
    return cluster


def _slurm_options(profile: Profile, security: Security, device: Device) -> dict[str, Any]:
    """The arguments of `SLURMCluster`."""
    options, threads = dict(profile.options), profile.threads_on(device)

    def given(name: str) -> list[str]:
        """The profile's list, or else that of the site's own jobqueue configuration."""
        return list(options.get(name) or dask.config.get(f"jobqueue.slurm.{name}", None) or [])

    arguments = ["--memory-limit", "0", *given("worker_extra_args")]
    arguments += ["--no-dashboard", "--dashboard-address", str(PRIVATE_HTTP["dashboard_address"])]
    if _workers_on_loopback(profile, options):
        options["interface"] = ""  # not the site's
        arguments += ["--host", LOOPBACK]
    config = dask.config.serialize(WORKER_CONFIG)
    prologue = [f"export DASK_INTERNAL_INHERIT_CONFIG={config}", *given("job_script_prologue")]
    directives = given("job_extra_directives")
    if device == "gpu":
        # One job for each GPU, which SLURM makes the only one that its worker sees.
        options |= {"job_cpu": options.get("job_cpu", options.get("cores")), "cores": threads}
        if not any("--gpus" in line or "gpu:" in line for line in directives):
            directives.append("--gpus=1")
    cores = options.get("cores", threads)
    return {
        "cores": cores,
        "processes": max(cores // threads, 1),
        **options,
        "worker_extra_args": arguments,
        "job_script_prologue": prologue,
        "job_extra_directives": directives,
        "scheduler_options": _scheduler_options(profile),
        "protocol": _listening(profile)["protocol"],
        "security": security if profile.tls else None,
    }
