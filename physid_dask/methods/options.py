"""Setting methods' options. A list where an option takes one value is a sweep."""

import math
import os
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from pydantic import ValidationError

from physid_dask.errors import InputError, explain
from physid_dask.methods.base import Comparer
from physid_dask.methods.registry import class_of

MOST_VARIANTS = 200


def make_methods(wanted: Sequence[Any], options: Mapping[str, Any]) -> list[Comparer]:
    """Methods from names, classes or instances, with one variant for each point of a sweep.

    `options` holds `OPTION` for every method that has it, and `METHOD.OPTION`, which takes precedence.
    """
    classes = list(map(class_of, wanted))
    names = [cls.name.lower() for cls in classes]
    if len(set(names)) < len(names):
        raise InputError(f"method {max(names, key=names.count)} is named twice")
    settings = [item.model_dump(exclude_unset=True) if isinstance(item, Comparer) else {} for item in wanted]
    for key in sorted(options, key=lambda key: "." in key):
        scope, _, option = key.rpartition(".")
        option = option.replace("-", "_")
        option = option if any(option in cls.model_fields for cls in classes) else option.lower()
        in_scope = [index for index, item in enumerate(wanted) if scope in ("", item, classes[index].name)]
        if not in_scope:
            raise InputError(f"option {key} is for {scope}, which is not a method of this job")
        takers = [index for index in in_scope if option in classes[index].model_fields]
        if not takers:
            offers = (
                f"{classes[i].name} has {', '.join(classes[i].model_fields) or 'none'}" for i in in_scope
            )
            raise InputError(f"unknown option {option!r}: {'; '.join(offers)}")
        for index in takers:
            settings[index][option] = _plain(options[key])
    return [
        variant for cls, values in zip(classes, settings, strict=True) for variant in _variants(cls, values)
    ]


def make_method(cls: type[Comparer], options: Mapping[str, Any]) -> Comparer:
    try:
        return cls(**options)
    except ValidationError as error:
        raise InputError(f"method {cls.name}: {explain(error, 'option')}") from error


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple | range | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def _variants(cls: type[Comparer], options: dict[str, Any]) -> list[Comparer]:
    try:
        return [cls(**options)]
    except ValidationError as error:
        refused = sorted(
            {str(problem["loc"][0]) for problem in error.errors() if problem["loc"]} & set(options)
        )
    lists = {
        name: options[name].split(",") if isinstance(options[name], str) else options[name]
        for name in refused
    }
    swept = {
        name: values
        for name, values in lists.items()
        if isinstance(values, list) and values and values != [options[name]]
    }
    if (count := math.prod(map(len, swept.values()))) > MOST_VARIANTS:
        raise InputError(f"the sweep of {cls.name} has {count:,} points, and the limit is {MOST_VARIANTS}")
    points = (
        make_method(cls, options | dict(zip(swept, point, strict=True))) for point in product(*swept.values())
    )
    variants = [point.as_variant(list(swept)) for point in points]
    if len({variant.label.lower() for variant in variants}) < len(variants):
        raise InputError(
            f"the sweep of {cls.name} has the same value twice, or two that are spelled too alike"
        )
    return variants
