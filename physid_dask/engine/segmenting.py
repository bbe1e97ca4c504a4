"""The tasks that train a segmenter on given masks, and that write masks with it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from physid_dask import files
from physid_dask.digest import digest
from physid_dask.errors import InputError, SampleError
from physid_dask.evaluation.overlap import f_measure
from physid_dask.learning import segnet
from physid_dask.methods.log.annotations import given_mask
from physid_dask.methods.regions import largest_piece
from physid_dask.samples.sample import Sample

COMPARED_SIDE = 1024


class Training(NamedTuple):
    weights: str
    samples: Sequence[Sample]
    side: int
    channels: int
    steps: int


class Masking(NamedTuple):
    row: int
    sample: Sample
    weights: tuple[str, ...]
    mask: str


def train_folds(batch: list[Training]) -> None:
    """Weights that were trained on the same photos and masks, with the same settings, stand."""
    cv2.setNumThreads(1)
    for fold in batch:
        seen, photos, masks = [], [], []
        for sample in fold.samples:
            try:
                photo = sample.photo(4 * fold.side)
                mask = given_mask(sample, photo)
            except SampleError as error:
                raise InputError(f"{sample.path} cannot be trained on: {error}") from error
            assert mask is not None
            seen.append(files.content_digest(sample.path))
            photos.append(_network_input(photo.rgb, fold.side))
            masks.append(_network_input(mask.astype(np.float32), fold.side) > 127)
        order = np.argsort(seen, kind="stable")
        arrays = np.stack(photos)[order], np.stack(masks)[order]
        key = digest(*arrays, fold.channels, fold.steps)
        with suppress(FileNotFoundError, ValueError):
            if segnet.load(files.read(fold.weights)).facts.get("key") == key:
                continue
        files.write(
            fold.weights, segnet.train(*arrays, fold.channels, fold.steps, {"key": key, "seen": seen})
        )


def write_masks(batch: list[Masking]) -> dict[int, float | str]:
    """For each row, the F-measure against its given mask, or why it got no mask.

    It is NaN without a given mask, and where a network was trained on that very photo.
    """
    cv2.setNumThreads(1)
    paths = {path for unit in batch for path in unit.weights}
    networks = {path: segnet.load(files.read(path)) for path in paths}
    outcomes: dict[int, float | str] = {}
    for unit in batch:
        try:
            outcomes[unit.row] = _write_mask(unit, [networks[path] for path in unit.weights])
        except SampleError as error:
            outcomes[unit.row] = str(error)
    return outcomes


def _write_mask(unit: Masking, networks: list[segnet.Trained]) -> float:
    photo = unit.sample.photo(COMPARED_SIDE)
    maps = [
        segnet.object_probability(network, _network_input(photo.rgb, facts["side"]))
        for network, facts in networks
    ]
    probability = np.mean([cv2.resize(one, photo.grey.shape[::-1]) for one in maps], axis=0)
    mask = largest_piece(probability > 0.5)
    whole = cv2.resize(255 * mask.view(np.uint8), photo.size) > 127
    files.write(unit.mask, cv2.imencode(".png", 255 * whole.view(np.uint8))[1].tobytes())
    given, content = given_mask(unit.sample, photo), files.content_digest(unit.sample.path)
    if given is None or any(content in facts["seen"] for _, facts in networks):
        return np.nan
    return f_measure(mask, given)


def _network_input(picture: np.ndarray, side: int) -> np.ndarray:
    return np.rint(255 * cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA)).astype(np.uint8)
