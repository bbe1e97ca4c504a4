"""Requests to S3, and the rule that they are encrypted."""

import os
from typing import Any

from physid_dask.addresses import is_exposed
from physid_dask.errors import InputError, import_extra

CONNECTIONS = 16
ALLOW_PLAIN = "PHYSID_ALLOW_UNENCRYPTED_S3"
"""An environment variable, for the commands that have no --allow-unencrypted."""
_OPTIONS = {
    "use_listings_cache": False,  # other processes write to the same keys
    "max_concurrency": 1,  # or every read would first ask for the size
    "config_kwargs": {"max_pool_connections": CONNECTIONS, "retries": {"mode": "standard"}},
}

_job_allows_plain = False


class S3Error(InputError, OSError):
    """S3 is out of reach or refuses: bad input when a job starts, a failed file operation later on."""


def allow_plain(allowed: bool) -> None:
    """Take a job's `allow_unencrypted`. It holds in this process until the next job starts."""
    global _job_allows_plain
    _job_allows_plain = allowed


def _system() -> Any:
    """Every request to S3 starts here, on the client and on workers."""
    system = import_extra("s3fs", "s3").S3FileSystem(**_OPTIONS)
    try:
        # Asked of botocore, since the environment, AWS's files and fsspec's can each name it.
        endpoint = system.s3.meta.endpoint_url
    except ValueError as error:
        raise S3Error(f"the S3 settings are wrong: {error}") from error
    if is_exposed(endpoint) and not (_job_allows_plain or os.environ.get(ALLOW_PLAIN) == "1"):
        raise S3Error(
            f"the connection to S3 at {endpoint} would not be encrypted. Use https://, or accept that "
            f"with a job's --allow-unencrypted or with {ALLOW_PLAIN}=1 in the environment"
        )
    return system


def checked_options() -> dict[str, Any]:
    """For zarr, which makes a file system of its own."""
    _system()
    return _OPTIONS


def call(operation: str, path: str, *arguments: Any, **options: Any) -> Any:
    """Call s3fs, with errors that name the path and the cause."""
    import_extra("s3fs", "s3")
    from botocore.exceptions import BotoCoreError

    try:
        return getattr(_system(), operation)(path, *arguments, **options)
    except S3Error:
        raise
    except (OSError, BotoCoreError) as error:
        code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
        if code in ("PreconditionFailed", "ConditionalRequestConflict"):
            raise FileExistsError(path) from error
        if isinstance(error, FileNotFoundError | FileExistsError) and code != "NoSuchBucket":
            raise
        hint = ". Check the AWS credentials" if isinstance(error, PermissionError) else ""
        raise S3Error(f"S3 failed on {path}: {str(error).rstrip('.')}{hint}") from error


def create(path: str, data: bytes) -> None:
    """Raises `FileExistsError` if the key is taken."""
    call("pipe_file", path, data, mode="create")
    # A service that ignores the condition would give a store's lock to two jobs. A second try tells.
    try:
        call("pipe_file", path, data, mode="create")
    except FileExistsError:
        return
    raise S3Error(f"cannot lock {path}: this S3 service ignores conditional writes (If-None-Match)")
