"""Searching a stored gallery for new samples."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from physid_dask import files
from physid_dask.api.given import given_sample, listed_samples
from physid_dask.engine.extraction import Outcome, extract
from physid_dask.engine.rows import Loaded
from physid_dask.engine.stored import StoredMethod, is_outdated
from physid_dask.errors import InputError
from physid_dask.evaluation.identification import open_set_limit
from physid_dask.kernels.devices import FEW_THREADS
from physid_dask.methods.arrays import unmasked
from physid_dask.methods.base import ArrayMethod, Method
from physid_dask.methods.registry import class_of, known_methods
from physid_dask.samples.table import distinct
from physid_dask.store.chunks import cell_bytes
from physid_dask.store.finished import finished_record
from physid_dask.store.inputs import open_array

SCORES_AT_ONCE = 2**24
STRIPE_BYTES = 8 * 2**20
"""Of references for each thread. More would only pay against as many samples."""
TRUTHS = ("subject", "true_x", "true_y")
"""Annotations that no search depends on."""


class Query(NamedTuple):
    name: str
    outcome: Outcome
    unannotated: Sequence[str] = ()
    """The annotations that references were enrolled with, and this sample lacks."""


def identify(
    store: str | os.PathLike[str],
    samples: Any = None,
    *,
    data: str | os.PathLike[str] | None = None,
    annotations: Any = None,
    top: int = 5,
    fpir: float = 0.01,
    method: Any = None,
    mask: Any = None,
) -> dict[str, Any]:
    """Rank the store's subjects for each sample, and say whether the first is close enough to be it.

    `samples` are paths of photos or scans, and `annotations` a dict for each, named as in a manifest; or
    `data` is a manifest of both. For `codes` and `vectors`, samples are arrays, or paths of arrays, of one
    template or several. Any sample may have a `mask`. A sample of a subject that is not enrolled is taken
    for one that is with chance `fpir`; the result gives the rate that could be had.
    """
    samples, annotations, masks = map(_listed, (samples, annotations, mask))
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}")
    if data is not None and (samples or annotations or masks):
        raise InputError("a manifest holds the samples and their annotations: give none beside it")
    for noun, given in (("masks", masks), ("sets of annotations", annotations)):
        if given and len(given) != len(samples):
            raise InputError(f"{len(given)} {noun} do not fit {len(samples)} samples: give one for each")
    cells = [dict(one or {}) for one in annotations or [None] * len(samples)]
    for annotated, one in zip(cells, masks, strict=False):
        annotated["mask"] = one

    gallery = stored_method(files.resolve(store), method)
    limit, achieved = open_set_limit(gallery.closest_strangers(), fpir)
    with ThreadPoolExecutor(FEW_THREADS) as threads:
        queries = _queries(gallery, samples, cells, data, threads)
        usable = [query.outcome for query in queries if not isinstance(query.outcome, str)]
        ranked, results = _candidates(gallery, usable, top, threads), []
        for name, outcome, unannotated in queries:
            failure = outcome if isinstance(outcome, str) else None
            candidates = [] if failure else next(ranked)
            enrolled = bool(candidates) and candidates[0]["score"] < limit
            results.append(
                {
                    "sample": name,
                    "subject": candidates[0]["subject"] if enrolled else None,
                    "enrolled": enrolled,
                    "failure": failure,
                    "unannotated": list(unannotated),
                    "candidates": candidates,
                }
            )
    outdated = is_outdated(gallery.scorer.method, gallery.record)
    return {
        "method": gallery.name,
        "threshold": limit,
        "fpir": achieved,
        "outdated": outdated,
        "results": results,
    }


def stored_method(root: str, method: Any) -> StoredMethod:
    record = finished_record(root)
    names = [name for name, entry in record.methods.items() if not entry.is_fusion]
    if method is None and len(names) == 1:
        return StoredMethod(root, record, names[0])
    if method is not None:
        family, at, variant = method.partition("@") if isinstance(method, str) else (method, "", "")
        if family in record.methods and family not in known_methods():
            return StoredMethod(root, record, family)  # which says what it lacks
        if (name := (cls := class_of(family)).name + at + variant) in names:
            return StoredMethod(root, record, name, cls)
    raise InputError(f"{root} holds {', '.join(names)}: choose one with --method")


def _listed(given: Any) -> list[Any]:
    if isinstance(given, list | tuple) and given and isinstance(given[0], int | float | np.number):
        return [given]
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def _queries(
    gallery: StoredMethod,
    samples: list[Any],
    annotations: list[dict[str, Any]],
    data: str | os.PathLike[str] | None,
    threads: ThreadPoolExecutor,
) -> list[Query]:
    method, given = gallery.scorer.method, list(zip(samples, annotations, strict=True))
    if isinstance(method, ArrayMethod):
        if data is not None or any(cells.keys() - {"mask"} for cells in annotations):
            raise InputError(f"method {method.name} takes arrays, without a manifest or annotations")
        if any(annotations) and "mask" not in type(method).model_fields:
            raise InputError(f"method {method.name} takes no masks")
        return [
            one for array, cells in given for one in _array_queries(gallery, method, {"file": array} | cells)
        ]
    assert isinstance(method, Method)
    if data is None:
        named = [(os.fspath(path), given_sample(method, path, cells)) for path, cells in given]
    else:
        named = listed_samples(method, data)
    used = () if getattr(method, "annotated", "use") == "compare" else method.annotations
    enrolled_with = [name for name in used if name not in TRUTHS and gallery.has_cells(name)]
    outcomes = threads.map(partial(extract, method), [sample for _, sample in named])
    return [
        Query(name, outcome, [column for column in enrolled_with if column not in sample.annotations])
        for (name, sample), outcome in zip(named, outcomes, strict=True)
    ]


def _array_queries(gallery: StoredMethod, method: ArrayMethod, given: dict[str, Any]) -> list[Query]:
    is_path = {option: isinstance(value, str | os.PathLike) for option, value in given.items()}
    name = os.fspath(given["file"]) if is_path["file"] else "array"
    shape = next(iter(gallery.record.templates.values())).after
    arrays = {}
    for option, value in given.items():
        array = unmasked(open_array(files.resolve(value)) if is_path[option] else value)
        bare = [size for size in shape if size > 1]
        if (
            not array.size
            or array.size % np.prod(shape)
            or [size for size in array.shape if size > 1][-len(bare) :] != bare
        ):
            raise InputError(f"{name} has shape {array.shape}, but the store's samples have {shape}")
        arrays[option] = array.reshape(-1, *shape)
    method.check(arrays)
    block, failures = method.convert(arrays), method.failures(arrays)
    return [
        Query(
            f"{name}[{row}]" if len(failures) > 1 else name,
            str(failure) or {key: values[row] for key, values in block.items()},
            ["mask"] if "mask" in gallery.record.templates and "mask" not in block else [],
        )
        for row, failure in enumerate(failures)
    ]


def _candidates(
    gallery: StoredMethod, templates: Sequence[Any], top: int, threads: ThreadPoolExecutor
) -> Iterator[list[dict[str, Any]]]:
    """For each template, the best subjects, each by its best reference."""
    ids, subjects = (gallery.values(f"scores/{name}") for name in ("reference", "reference_subject"))
    numbers = distinct(subjects)[1]
    step = max(1, min(gallery.scorer.method.block_size, SCORES_AT_ONCE // len(ids)))
    for start in range(0, len(templates), step):
        rows = _search(gallery, templates[start : start + step], len(ids), threads)
        for scores, turns in zip(*rows, strict=True):
            yield [
                {
                    "subject": subjects[at],
                    "reference": ids[at],
                    "score": float(scores[at]),
                    "rotation": float(turns[at]),
                }
                for at in _best_of_each_subject(scores, numbers, top)
            ]


def _search(
    gallery: StoredMethod, templates: Sequence[Any], references: int, threads: ThreadPoolExecutor
) -> tuple[np.ndarray, np.ndarray]:
    """The best score and its rotation, as (sample, reference)."""
    scorer, sample_bytes = gallery.scorer, cell_bytes(gallery.record.templates)
    side = min(scorer.method.block_size, max(len(templates), STRIPE_BYTES // sample_bytes))
    probes = Loaded(
        {name: np.stack([template[name] for template in templates]) for name in templates[0]},
        np.ones(len(templates), bool),
    )
    stripes = np.split(np.arange(references), range(side, references, side))
    parts = list(threads.map(lambda stripe: scorer.best(probes, gallery.load("reference", stripe)), stripes))
    turns = np.hstack([best.first for best in parts])
    return np.hstack([best.score for best in parts]), scorer.rotations[turns]


def _best_of_each_subject(scores: np.ndarray, subjects: np.ndarray, top: int) -> list[int]:
    best: dict[int, int] = {}
    for at in np.lexsort((subjects, scores)):
        if len(best) == top or not scores[at] < np.inf:
            break
        best.setdefault(subjects[at], at)
    return list(best.values())
