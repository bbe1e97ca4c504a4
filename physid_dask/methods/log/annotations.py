"""The pith and the mask that a manifest gives for a photo, checked against it."""

import cv2
import numpy as np

from physid_dask import files
from physid_dask.errors import SampleError
from physid_dask.samples.photo import Photo, decode_photo
from physid_dask.samples.sample import Sample


def given_pith(sample: Sample, photo: Photo) -> tuple[float, float] | None:
    """The pith in pixels of the upright, full-size photo."""
    names = "pith_x", "pith_y"
    missing = [name for name in names if name not in sample.annotations]
    if len(missing) == len(names):
        return None
    if missing:
        raise SampleError(f"{missing[0]} is missing: give both pith_x and pith_y, or neither")
    x, y = (_number(name, sample.annotations[name]) for name in names)
    width, height = photo.size
    if not (0 <= x <= width and 0 <= y <= height):
        raise SampleError(f"the pith ({x:g}, {y:g}) is outside the photo of {width} x {height} pixels")
    return x, y


def given_mask(sample: Sample, photo: Photo) -> np.ndarray | None:
    """The mask file's non-zero pixels or else the photo's opaque ones, at the scale of `photo`."""
    if "mask" not in sample.annotations:
        return photo.opaque
    path = str(sample.annotations["mask"])
    height, width = photo.grey.shape
    try:
        pixels, size = _decode_mask(files.read(path), max(height, width))
    except (OSError, SampleError) as error:
        raise SampleError(f"mask {path}: {getattr(error, 'strerror', None) or error}") from error
    if size != photo.size:
        raise SampleError("the mask is {} x {} pixels but the photo is {} x {}".format(*size, *photo.size))
    marked = np.asarray(pixels.any(axis=2), np.uint8)
    return cv2.resize(marked, (width, height), interpolation=cv2.INTER_NEAREST_EXACT) > 0


def _decode_mask(data: bytes, longest: int) -> tuple[np.ndarray, tuple[int, int]]:
    try:
        mask = decode_photo(data, longest)
    except SampleError as error:
        # A mask of 0 and 1, or one that marks everything, is blank as a photo but sound as a mask.
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
        if (
            "blank" not in str(error)
            or (pixels := cv2.imdecode(np.frombuffer(data, np.uint8), flags)) is None
        ):
            raise
        return pixels, (pixels.shape[1], pixels.shape[0])
    return mask.rgb, mask.size


def _number(name: str, value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = np.nan
    if np.isnan(number):
        raise SampleError(f"{name} is not a number: {str(value)!r}")
    return number
