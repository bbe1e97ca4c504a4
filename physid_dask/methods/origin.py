"""What tells a user's class from another of the same name and source file."""

import inspect
import os
import sys
from collections.abc import Mapping, Set
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np

from physid_dask.digest import digest


def made_with(cls: Any) -> str:
    """Of a class that a function defines, a digest of the values from that call; else empty."""
    if "<locals>" not in cls.__qualname__:
        return ""
    values = [value for name, value in vars(cls).items() if name in cls.__class_vars__]
    for function in filter(inspect.isfunction, vars(cls).values()):
        if function.__module__ == cls.__module__:
            values.append(function.__defaults__)
            for cell in function.__closure__ or ():
                with suppress(ValueError):  # not yet assigned
                    values.append(cell.cell_contents)
    return digest(cls.__qualname__, _plain(values))


def _plain(value: Any) -> Any:
    """The same in every process, which a pickle is not. Other objects count only by their kind."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return digest(value)
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Set):
        return sorted(map(str, map(_plain, value)))
    if isinstance(value, Number | str | bytes | os.PathLike):
        return repr(value)
    return getattr(value, "__qualname__", type(value).__qualname__)


def origin_of(cls: Any) -> list[str]:
    """Parts for its keys. There are none for most classes, which their source tells apart."""
    if not cls.source_digest:
        return []
    has_namesake = any(
        isinstance(other, type(cls))
        and other.__qualname__ != cls.__qualname__
        and (other.__module__, getattr(other, "name", None)) == (cls.__module__, cls.name)
        for other in vars(sys.modules[cls.__module__]).values()
    )
    return [cls.made_with] * bool(cls.made_with) + [cls.__qualname__] * has_namesake
