"""Masks from a trained network, for any method that reads a `mask` column."""

import csv
import io
import json
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from physid_dask import files
from physid_dask.api.folders import working_in
from physid_dask.digest import digest
from physid_dask.engine.profile import checked_profile
from physid_dask.engine.segmenting import Masking, Training, train_folds, write_masks
from physid_dask.errors import InputError
from physid_dask.learning import segnet
from physid_dask.samples.manifest import FILE_ANNOTATIONS, Manifest, read_manifest
from physid_dask.samples.sample import Sample
from physid_dask.version import __version__

Path = str | os.PathLike[str]
INDEX = "segmentation.json"
MOST_TRAINING_PHOTOS = 4000
LIMITS = {"steps": (10, 10**6), "side": (32, 1024), "channels": (2, 256)}


def segment(
    data: Path,
    *,
    out: Path,
    weights: Path | Sequence[Path] = (),
    steps: int = 400,
    side: int = 128,
    channels: int = 32,
    cluster: Path = "local",
    client: Any = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Write a mask for every photo, and a manifest that names them, into the folder `out`.

    Without `weights`, the subjects are split in two. A SegNet is trained on each half's given masks and
    segments the other half. The result compares its masks with the given ones.
    """
    for name, value in {"steps": steps, "side": side, "channels": channels}.items():
        if not LIMITS[name][0] <= value <= LIMITS[name][1]:
            raise InputError("{} must be from {:,} to {:,}, not {}".format(name, *LIMITS[name], value))
    if side % 2**segnet.DEPTH:
        raise InputError(f"side must be a multiple of {2**segnet.DEPTH}, not {side}")
    weights = [weights] if isinstance(weights, str | os.PathLike) else weights
    profile = checked_profile(os.fspath(cluster), client)
    folder, manifest = files.resolve(out), read_manifest(data)
    if manifest.source == f"{folder}/manifest.csv":
        raise InputError(f"{data} would be overwritten; choose another --out")
    samples = [
        Sample(path, manifest.annotations(row, ["mask"])) for row, path in enumerate(manifest.paths or ())
    ]
    given = [_checked(path) for path in weights]
    if given:
        folds, networks = [], [tuple(given)] * len(samples)
    else:
        half, paths = _halves(manifest, samples), [f"{folder}/fold-{fold}.safetensors" for fold in (1, 2)]
        folds = [
            Training(path, _training_samples(samples, half == fold), side, channels, steps)
            for fold, path in enumerate(paths)
        ]
        networks = [(paths[1 - fold],) for fold in half]
    masks = [f"masks/{digest(name)}.png" for name in manifest.ids]
    units = [Masking(row, one, networks[row], f"{folder}/{masks[row]}") for row, one in enumerate(samples)]

    with working_in(folder, INDEX, profile, client, progress) as runner:
        files.make_folder(f"{folder}/masks")
        if folds:
            runner.begin("training", len(folds), "folds")
        list(runner.map(train_folds, folds, [1] * len(folds)))
        runner.begin("masks", len(units), "photos")
        found = runner.map(write_masks, units, [1] * len(units), seconds=0.1 * len(units))
        outcomes = [outcome for _, outcome in sorted(item for _, batch in found for item in batch.items())]
        failures = {
            name: one for name, one in zip(manifest.ids, outcomes, strict=True) if isinstance(one, str)
        }
        measures = np.array([np.nan if isinstance(one, str) else one for one in outcomes])
        compared = measures[~np.isnan(measures)]
        summary = {
            "compared": len(compared),
            "f_measure": float(compared.mean()) if len(compared) else None,
            "worst_f_measure": float(compared.min()) if len(compared) else None,
            "failures": failures,
        }
        cells = ["" if name in failures else mask for name, mask in zip(manifest.ids, masks, strict=True)]
        files.write(f"{folder}/manifest.csv", _manifest_text(manifest, folder, cells, measures).encode())
        files.write(f"{folder}/{INDEX}", json.dumps({"physid": __version__, **summary}).encode())
    return summary | {
        "manifest": f"{folder}/manifest.csv",
        "weights": given or [fold.weights for fold in folds],
    }


def _checked(weights: Path) -> str:
    try:
        segnet.load(files.read(path := files.resolve(weights)))
    except OSError as error:
        raise InputError(f"{weights} cannot be read: {error.strerror or error}") from error
    except ValueError as error:
        raise InputError(f"{weights} does not hold weights from physid segment") from error
    return path


def _halves(manifest: Manifest, samples: list[Sample]) -> np.ndarray:
    """Each row's half. Subjects with masks are dealt out first, so that both halves get as many."""
    marked = {subject for subject, one in zip(manifest.subjects, samples, strict=True) if one.annotations}
    if len(marked) < 2:
        raise InputError(
            f"training needs a mask column with masks of at least 2 subjects, and {manifest.source} has "
            f"them for {len(marked)}. To use trained weights, give --weights"
        )
    order = sorted(set(manifest.subjects), key=lambda subject: (subject not in marked, digest(subject)))
    half = {subject: place % 2 for place, subject in enumerate(order)}
    return np.array([half[subject] for subject in manifest.subjects])


def _training_samples(samples: list[Sample], chosen: np.ndarray) -> list[Sample]:
    marked = [samples[row] for row in np.flatnonzero(chosen) if samples[row].annotations]
    return marked[:: -(-len(marked) // MOST_TRAINING_PHOTOS)]


def _manifest_text(manifest: Manifest, folder: str, masks: list[str], measures: np.ndarray) -> str:
    def moved(path: Any) -> str:
        is_local = path and not any(map(files.is_remote, (path, folder)))
        return os.path.relpath(path, folder) if is_local else path

    columns = {"id": manifest.ids, "subject": manifest.subjects}
    columns |= {name: column.tolist() for name, column in manifest.columns.items()}
    columns["path"] = list(map(moved, manifest.paths or ()))
    for name in set(FILE_ANNOTATIONS) & set(columns):
        cells = (manifest.annotations(row, [name]).get(name, "") for row in range(len(manifest)))
        columns["given_mask" if name == "mask" else name] = list(map(moved, cells))
    columns |= {"mask": masks, "mask_f_measure": measures.round(4).tolist()}
    rows = ([cell if cell == cell else "" for cell in row] for row in zip(*columns.values(), strict=True))
    csv.writer(text := io.StringIO()).writerows([list(columns), *rows])
    return text.getvalue()
