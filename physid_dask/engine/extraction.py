"""The tasks that make templates."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from physid_dask.engine.inputs import ArrayInput
from physid_dask.engine.rows import FAILURE, TemplateRows
from physid_dask.errors import InputError, SampleError
from physid_dask.methods.base import ArrayMethod, Comparer, Method
from physid_dask.samples.sample import Sample
from physid_dask.store.chunks import TEXT, ArrayLayout, ChunkSet

Outcome = dict[str, np.ndarray] | str
"""A template, or the reason why there is none."""
RESERVED = (FAILURE, "key", "sample")


def extract(method: Method, sample: Sample) -> Outcome:
    import cv2

    cv2.setNumThreads(1)
    try:
        arrays = method.extract(sample)
    except SampleError as error:
        return str(error) or "no reason given"
    # Trouble with the machine says nothing about the sample, so it must not be stored as its failure.
    except FileNotFoundError as error:
        raise InputError(f"a worker cannot see {error.filename or error}") from error
    except (InputError, MemoryError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        return f"{type(error).__name__}: {error}"
    return checked_arrays(arrays, f"{method.name}.extract")


def checked_arrays(arrays: Any, origin: str) -> dict[str, np.ndarray]:
    if not isinstance(arrays, Mapping) or not arrays:
        raise InputError(f"{origin} must return a dict of named arrays, not {type(arrays).__name__}")
    checked = {name: np.asarray(array) for name, array in arrays.items()}
    for name, array in checked.items():
        if name in RESERVED or not re.fullmatch(r"[A-Za-z]\w*", str(name)):
            raise InputError(
                f"{origin} cannot name an array {name!r}: use a plain word other than {RESERVED}"
            )
        if array.dtype.kind not in "buifc" or not array.size:
            raise InputError(
                f"{origin} must return numbers, but {name} is {array.dtype} of shape {array.shape}"
            )
    return checked


def layout_of(template: Mapping[str, np.ndarray]) -> dict[str, ArrayLayout]:
    layout = {name: ArrayLayout(array.dtype.name, (), array.shape) for name, array in template.items()}
    return layout | {FAILURE: ArrayLayout(TEXT)}


def labelled_dimensions(method: Comparer) -> dict[str, str]:
    """Each dimension that a template labels itself, with an array DIMENSION_labels, and that array's name."""
    return {
        dimensions[0]: name
        for name, dimensions in method.dimensions.items()
        if len(dimensions) == 1 and name == f"{dimensions[0]}_labels"
    }


def unlike_labels(method: Comparer, dimension: str, *samples: str) -> InputError:
    option = f"{dimension}s"
    way_out = f", or choose some that all have with the option {option}"
    return InputError(
        f"{method.name} cannot compare samples with different {option}: {', but '.join(samples)}. "
        f"Give each kind a job of its own{way_out if option in type(method).model_fields else ''}"
    )


def described_labels(sample: str, labels: np.ndarray) -> str:
    return f"{sample} has {len(labels)} from {labels[0]:g} to {labels[-1]:g}"


def extract_each(requests: list[tuple[Method, Sample]]) -> list[Outcome]:
    return [extract(method, sample) for method, sample in requests]


def run_shared_steps(steps: list[tuple[Any, ...]], batch: list[tuple[int, Sample]]) -> dict[int, Any]:
    import cv2

    cv2.setNumThreads(1)
    results = {}
    for row, sample in batch:
        kept = {*sample._shared, *(sample.step_key(*step) for step in steps)}
        for step in steps:
            with suppress(SampleError):  # the fit meets it again, and decides what it means
                sample.shared(*step)
        # Not what these steps shared among themselves, which may be as large as the sample.
        results[row] = {key: value for key, value in sample._shared.items() if key in kept}
    return results


def fit(requests: list[tuple[Method, list[Sample], list[str]]]) -> dict[str, np.ndarray]:
    ((method, samples, subjects),) = requests
    try:
        return checked_arrays(method.fit(samples, subjects), f"{method.name}.fit")
    except SampleError as error:
        (sample, *_) = getattr(error, "__notes__", ["a training sample"])
        raise InputError(f"{method.name} cannot be fitted, because of {sample}: {error}") from error


@dataclass
class TemplateChunk:
    """One method's chunk: the rows to copy from the store, and the samples for its other slots."""

    method: Method
    template_key: str
    target: ChunkSet
    kept_slots: np.ndarray
    kept: TemplateRows
    fresh: dict[int, Sample]
    known: dict[int, Outcome] = field(default_factory=dict)
    """Fresh slots that were already extracted by themselves."""


def fill_chunks(batch: list[list[TemplateChunk]]) -> None:
    """Each unit holds several methods' chunks for the same samples, so that they can share work."""
    for unit in batch:
        blocks = [chunk.target.blank() for chunk in unit]
        for chunk, arrays in zip(unit, blocks, strict=True):
            for name, rows in chunk.kept.read().items() if chunk.kept.count else ():
                arrays[name][chunk.kept_slots] = rows
        for slot in sorted({slot for chunk in unit for slot in chunk.fresh}):
            shared: dict[Any, Any] = {}
            for chunk, arrays in zip(unit, blocks, strict=True):
                if slot in chunk.fresh:
                    if chunk.template_key not in shared:
                        shared.update(chunk.fresh[slot]._shared)
                        sample = replace(chunk.fresh[slot], _shared=shared)
                        shared[chunk.template_key] = chunk.known.get(slot) or extract(chunk.method, sample)
                    _put(shared[chunk.template_key], arrays, slot, chunk)
        for chunk, arrays in zip(unit, blocks, strict=True):
            chunk.target.write(arrays)


def _put(outcome: Outcome, arrays: dict[str, np.ndarray], slot: int, chunk: TemplateChunk) -> None:
    if isinstance(outcome, str):
        arrays[FAILURE][slot] = outcome
        return
    found, wanted = layout_of(outcome), dict(chunk.target.layout)
    for dimension, name in labelled_dimensions(chunk.method).items():
        if name in found and name in wanted and found[name].after != wanted[name].after:
            odd = described_labels(chunk.fresh[slot].path, outcome[name])
            raise unlike_labels(chunk.method, dimension, odd, f"the first has {wanted[name].after[0]}")
    if found != wanted:
        now, before = (
            {name: (array.dtype, array.after) for name, array in side.items() if name != FAILURE}
            for side in (found, wanted)
        )
        raise InputError(
            f"{chunk.method.name}.extract must always give the same types and shapes, "
            f"but gave {now} for {chunk.fresh[slot].path} after {before}"
        )
    for name, array in outcome.items():
        arrays[name][slot] = array


def copy_rows(method: ArrayMethod, source: ArrayInput, batch: list[tuple[ChunkSet, np.ndarray]]) -> None:
    """Fill chunks from the user's arrays. It runs beside the caller, who alone is sure to see them."""
    for target, rows in batch:
        given, arrays = source.read(rows), target.blank()
        for name, values in (method.convert(given) | {FAILURE: method.failures(given)}).items():
            arrays[name][: len(rows)] = values
        target.write(arrays)
