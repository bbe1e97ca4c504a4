"""The checks that a worker passes before each task, so that late joiners are checked too."""

import functools
import importlib
import pickle
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import physid_dask
from physid_dask import files, s3
from physid_dask.digest import digest
from physid_dask.errors import InputError, JobError
from physid_dask.kernels.devices import count_gpus


@functools.cache
def package_digest() -> str:
    """Tells apart two checkouts that share a version number."""
    folder = Path(physid_dask.__file__).parent
    sources = sorted(
        path.relative_to(folder).as_posix() for kind in ("py", "cu") for path in folder.rglob(f"*.{kind}")
    )
    return digest([(folder / name).read_text("utf-8") for name in sources])


def make_entry() -> Callable[..., tuple[Any, ...]]:
    """The function that every task calls. Being nested, it travels by value and needs no package."""

    def enter(expected: dict[str, Any], payload: bytes | None) -> tuple[Any, ...]:
        try:
            import physid_dask

            if physid_dask.__version__ != expected["version"]:
                found = physid_dask.__version__
                return (
                    "refused",
                    f"has physid-dask version {found}, but this job runs version {expected['version']}",
                )
            from physid_dask.engine.guard import admit
        except (ImportError, AttributeError) as error:
            return "refused", f"needs physid-dask version {expected['version']} installed: {error}"
        return admit(expected, payload)

    return enter


def admit(expected: dict[str, Any], payload: bytes | None) -> tuple[Any, ...]:
    """Run a task if this worker is fit to. Errors are returned, to keep them out of the workers' logs."""
    try:
        if reason := _refusal(expected):
            return "refused", reason
        return "done", *timed(pickle.loads(payload) if payload else lambda: None)
    except (InputError, JobError, OSError, MemoryError) as error:
        return "raised", error
    except Exception:
        return "raised", JobError(f"a task failed on a worker:\n{traceback.format_exc()}")


def timed(task: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return task(), time.perf_counter() - start


def _refusal(expected: dict[str, Any]) -> str | None:
    if package_digest() != expected["package"]:
        return f"has other code than this job under version {expected['version']}; install the same checkout"
    for module, name, source in expected["classes"]:
        try:
            if getattr(importlib.import_module(module), name).source_digest != source:
                return f"has another version of {module}:{name}; update it there and restart the worker"
        except (ImportError, AttributeError) as error:
            return f"cannot import {module}:{name}: {error}"
    s3.allow_plain(expected["allow_unencrypted"])
    try:
        if not files.exists(expected["marker"]):
            return (
                f"cannot see the store {expected['store']}; put it on a disk that all workers share, or on S3"
            )
        if expected["device"] == "gpu":
            count_gpus()
    except Exception as error:
        return f"cannot work on {expected['store']}: {error}"
    return None
