"""Where a job runs: what `--cluster` and a profile file can say."""

import json
import os
import re
import tomllib
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from physid_dask import addresses, files, s3
from physid_dask.errors import InputError, explain
from physid_dask.kernels.devices import GPU_THREADS, Device

LOOPBACK = "127.0.0.1"
ROLES = ("client", "scheduler", "worker")
PRIVATE_HTTP = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
"""Dask's HTTP ports cannot be switched off, and by default serve logs on every interface."""

ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": 128 * 2**20, "MALLOC_MMAP_THRESHOLD_": 32 * 2**20}
"""By default a worker would hand every freed block back to the system, and pay for it in page faults."""
WORKER_CONFIG = {
    "distributed": {
        # Monitoring would take time from the kernels.
        "worker": {"http": {"routes": []}, "profile": {"enabled": False}},
        "admin": {"tick": {"interval": "1s"}, "system-monitor": {"interval": "5s"}},
        "nanny": {"pre-spawn-environ": ALLOCATOR},
    }
}

BACKSLASHES = "Write paths with / or in 'single quotes'"
TOML_SLIPS = {
    r"\\": BACKSLASHES,
    "[\u2018-\u201e]": "Use straight quotation marks",
    r"=\s*-?\d+,\d": "Write decimals with a point, and lists in [brackets]",
}
"""Advice for a line that is not TOML, by what it holds."""


class Tls(BaseModel):
    model_config = ConfigDict(extra="forbid")

    ca_file: str
    cert: str
    key: str


class Profile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    kind: Literal["local", "threads", "scheduler", "ssh", "slurm"] = "local"
    workers: int | None = Field(default=None, ge=1)
    threads: int | None = Field(default=None, ge=1)
    address: str | None = None
    scheduler_file: str | None = None
    tls: Tls | None = None
    allow_unencrypted: bool = False
    wait: float | None = Field(default=None, gt=0)
    """Seconds to wait while there is no worker."""
    share: Literal["owner", "group"] = "owner"
    options: dict[str, Any] = {}
    """Passed on to the class that starts an SSH or SLURM cluster."""

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        named = [value for value in (self.address, self.scheduler_file) if value]
        if named and "kind" not in self.model_fields_set:
            self.kind = "scheduler"
        if len(named) != (self.kind == "scheduler"):
            raise ValueError('kind = "scheduler", and no other kind, takes one of address and scheduler_file')
        if self.kind not in ("ssh", "slurm"):
            if self.options:
                raise ValueError('only the kinds "ssh" and "slurm" take options')
        elif not self.workers:
            raise ValueError(f'kind = "{self.kind}" needs the number of workers')
        hosts = self.options.get("hosts")
        if self.kind == "ssh" and not (isinstance(hosts, list) and len(hosts) > 1):
            raise ValueError("options.hosts must list the scheduler's host, and then those of the workers")
        if not all(isinstance(self.options.get(f"{role}_options", {}), dict) for role in ROLES):
            raise ValueError("options.scheduler_options and options.worker_options must be tables")
        return self

    @property
    def store_mode(self) -> int:
        return 0o770 if self.share == "group" else 0o700

    def threads_on(self, device: Device) -> int:
        return self.threads or (GPU_THREADS if device == "gpu" else 1)

    def certificates(self) -> dict[str, Any]:
        """The arguments of Dask's `Security`. Without any, Dask's own configuration applies."""
        if not self.tls:
            return {}
        roles = {f"tls_{role}_{part}": getattr(self.tls, part) for role in ROLES for part in ("cert", "key")}
        return {"require_encryption": True, "tls_ca_file": self.tls.ca_file, **roles}

    def scheduler_options(self) -> dict[str, Any]:
        """For a scheduler that the job starts: on loopback, unless the profile names a place."""
        options = dict(self.options.get("scheduler_options", {}))
        if not (options.get("host") or options.get("interface")):
            interface = self.options.get("interface")
            options |= {"interface": interface} if interface else {"host": LOOPBACK}
        return options

    def check_connection(self) -> None:
        """Refuse, before anything is started or dialled, a cluster that is unsafe or out of reach."""
        if self.kind == "scheduler" and addresses.is_exposed(address := self.scheduler_address()):
            self._refuse_unless_allowed(f"the connection to {address}")
        if self.kind not in ("ssh", "slurm"):
            return
        others = [host for host in self.options.get("hosts", ()) if not addresses.is_loopback(host)]
        if others and addresses.is_loopback(self.scheduler_options().get("host")):
            raise InputError(
                f"the scheduler would listen on loopback only, which is no use with host {others[0]}; "
                "name its host or interface in the profile's options.scheduler_options"
            )
        sides = self.scheduler_options(), self.options.get("worker_options", {}), self.options
        places = [side.get("interface") or side.get("host") for side in sides]
        if not self.tls and any(place and not addresses.is_loopback(place) for place in places):
            self._refuse_unless_allowed(f"without [tls] in the profile, the {self.kind} cluster")

    def _refuse_unless_allowed(self, what: str) -> None:
        if not self.allow_unencrypted:
            raise InputError(
                f"{what} would not be encrypted. Use TLS (see cluster/README.md), "
                "or accept that with --allow-unencrypted"
            )

    def scheduler_address(self) -> str:
        address = self.address
        if self.scheduler_file:
            try:
                address = json.loads(files.read(self.scheduler_file))["address"]
            except (OSError, ValueError, KeyError, TypeError) as error:
                raise InputError(f"{self.scheduler_file} is not a Dask scheduler file: {error!r}") from error
        address = str(address)
        return address if "://" in address else f"{'tls' if self.tls else 'tcp'}://{address}"


def read_toml(path: str) -> dict[str, Any]:
    """A job file or a profile, with the names of its settings in lower case and with `_` for `-`."""
    try:
        text = files.read(path).decode("utf-8-sig")
        written = tomllib.loads(text)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1 if place else -1].strip()
        advice = next((f". {hint}" for slip, hint in TOML_SLIPS.items() if re.search(slip, line)), "")
        raise InputError(f"{path}: {error}{f': {line[:200]}' if line else ''}{advice}") from error
    settings = {name.lower().replace("-", "_"): value for name, value in written.items()}
    if len(settings) < len(written):
        raise InputError(f"{path} has one setting under two spellings, among: {', '.join(written)}")
    return settings


def path_in(toml: str, written: str) -> str:
    """The absolute form of a path in a job file or a profile, to which it is relative."""
    if re.search(r"[\b\t\n\f\r]", written):  # what TOML makes of "runs\new.zarr"
        raise InputError(f"{toml}: in {written!r} a backslash was read as an escape. {BACKSLASHES}")
    try:
        return files.resolve(written.replace("\\", "/"), os.path.dirname(toml))
    except InputError as error:
        raise InputError(f"{toml}: {error}") from None


def is_file_name(cluster: str) -> bool:
    return cluster not in ("local", "threads") and (
        cluster.lower().endswith((".toml", ".json")) or ":" not in cluster
    )


def load_profile(cluster: str) -> Profile:
    """From `local`, `threads`, an address, a scheduler file or a profile file."""
    if not is_file_name(cluster):
        return Profile(address=cluster) if ":" in cluster else Profile.model_validate({"kind": cluster})
    path = files.resolve(cluster)
    if not files.is_file(path):
        raise InputError(f"cluster {cluster!r} is not local, threads, an address or an existing file")
    if not path.lower().endswith(".toml"):
        return Profile(scheduler_file=path)
    try:
        profile = Profile.model_validate(read_toml(path))
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error, 'setting')}") from error
    if profile.scheduler_file:
        profile.scheduler_file = path_in(path, profile.scheduler_file)
    for name, file in profile.tls or ():
        setattr(profile.tls, name, file := path_in(path, file))
        if not files.is_file(file):
            raise InputError(f"{path}: tls.{name} {file} does not exist")
    return profile


def checked_profile(cluster: str, client: Any, allow_unencrypted: bool = False) -> Profile:
    """Call it before the job reads anything, since it also settles whether S3 may be unencrypted."""
    s3.allow_plain(allow_unencrypted)
    profile = load_profile(cluster)
    profile.allow_unencrypted |= allow_unencrypted
    s3.allow_plain(profile.allow_unencrypted)
    if client is not None and cluster != "local":
        raise InputError("give either a client or a cluster, not both")
    profile.check_connection()
    return profile
