"""Which network addresses stay on this machine, or are encrypted."""

import ipaddress
from urllib.parse import urlsplit

from physid_dask.errors import InputError


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def is_exposed(url: str) -> bool:
    """Whether a connection to this address would leave the machine unencrypted."""
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise InputError(f"{url} is not an address: {error}") from error
    return parts.scheme not in ("tls", "wss", "https", "inproc") and not is_loopback(parts.hostname)
