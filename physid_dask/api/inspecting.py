"""One picture of all that a method does with a sample, or with a pair."""

import os
import posixpath
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from physid_dask import files
from physid_dask.api.given import given_sample
from physid_dask.engine.extraction import extract
from physid_dask.engine.scorer import checked_rotations
from physid_dask.errors import InputError, SampleError
from physid_dask.methods.base import Method
from physid_dask.methods.options import make_methods
from physid_dask.methods.texture.registry import FEATURES, feature_class
from physid_dask.report.sheet import Section, draw_sheet, is_sheet

Path = str | os.PathLike[str]


def inspect(
    sample: Path,
    reference: Path | None = None,
    *,
    method: Any = None,
    options: Mapping[str, Any] | None = None,
    store: Path | None = None,
    annotations: Mapping[str, Any] | None = None,
    out: Path | None = None,
) -> dict[str, Any]:
    """Draw every stage of a method as a PNG. With a `reference`, also the two aligned, and their score.

    `store` gives the options and the fit of a stored method. `annotations` are the sample's, named as
    in a manifest. The result has the `picture`'s path, each sample's `failures`, `score` and `rotation`.
    """
    chosen = _method(method, options or {}, store)
    paths = [os.fspath(path) for path in (sample, reference) if path is not None]
    given = zip(paths, (annotations or {}, {}), strict=False)
    samples = [given_sample(chosen, path, cells) for path, cells in given]
    stem = posixpath.basename(paths[0]).partition(".")[0]
    picture = _free_path(out or f"{stem}-{chosen.name}.png")
    is_ready = bool(chosen.fitted) or chosen.optional_fit or not chosen.needs_fit
    if reference is not None and not is_ready:
        raise InputError(f"method {chosen.name} is fitted: to score a pair, name a store that holds it")

    sections, templates = [], []
    for path, one in zip(paths, samples, strict=True):
        sections.append(section := _section(f"{chosen.name}: {path}", chosen.stages(one)))
        if is_ready and not section.failure:
            outcome = extract(chosen, one)
            if isinstance(outcome, str):
                section.failure = outcome
            else:
                templates.append({name: array[None] for name, array in outcome.items()})
    found: dict[str, Any] = {"picture": picture, "score": None, "rotation": None}
    found["failures"] = {
        path: part.failure for path, part in zip(paths, sections, strict=True) if part.failure
    }
    if len(templates) == 2:
        rotations = checked_rotations(chosen, {name: block.shape[1:] for name, block in templates[0].items()})
        best = chosen.best(templates[0], templates[1], rotations)
        if np.isfinite(score := best.score.item()):
            turn = rotations[best.first.item()].item()
            found |= {"score": score, "rotation": turn}
            at = f" at {turn:.1f} {chosen.rotation_units}" * (len(rotations) > 1)
            sections.append(
                _section(f"Distance {score:.6g}{at}", chosen.aligned(samples[0], samples[1], turn))
            )
        else:
            sections.append(Section("The pair has no score."))
    files.write(picture, draw_sheet(sections))
    return found


def _method(method: Any, options: Mapping[str, Any], store: Path | None) -> Method:
    if store is not None:
        from physid_dask.api.identifying import stored_method

        if options:
            raise InputError("a stored method has its options already: give a store or options, not both")
        variants = [stored_method(files.resolve(store), method).scorer.method]
    elif method is None:
        raise InputError("name a method with --method, or a store with --store")
    else:
        is_feature = isinstance(method, str) and method in FEATURES
        variants = make_methods([feature_class(method) if is_feature else method], options)
    if len(variants) > 1:
        raise InputError(f"inspect draws one variant: give {', '.join(variants[0].swept)} a single value")
    if not isinstance(variants[0], Method):
        raise InputError(f"method {variants[0].name} takes finished features, so it has no stages to draw")
    return variants[0]


def _free_path(out: Path) -> str:
    path = files.resolve(out)
    if not path.lower().endswith(".png"):
        raise InputError(f"the picture is a PNG, so its name must end in .png, unlike {out}")
    if files.exists(path) and not (files.is_file(path) and is_sheet(files.read(path)[:200])):
        raise InputError(f"{path} exists and was not drawn by inspect; choose another --out")
    return path


def _section(heading: str, stages: Iterable[tuple[str, np.ndarray]]) -> Section:
    section = Section(heading)
    try:
        section.panels.extend(stages)
    except SampleError as error:
        section.failure = str(error)
    return section
