"""A hyperspectral cube's face: one picture to find it in, and one grid for all its bands."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from physid_dask.errors import SampleError
from physid_dask.methods.log.face import PHOTO_SIDE, Face
from physid_dask.methods.log.filters import MID_GREY
from physid_dask.samples.cube import Cube
from physid_dask.samples.photo import BLANK_DEVIATION, MIN_SIDE, Photo
from physid_dask.samples.sample import Sample


@dataclass(frozen=True)
class CubeSample(Sample):
    """A cube that passes for a photo, so that its face is found as any other is."""

    picture: Photo = field(kw_only=True)

    def photo(self, longest: int | None = None) -> Photo:
        return self.picture


def false_colour(cube: Cube) -> Photo:
    """The means of the long, middle and short thirds of the bands as red, green and blue."""
    count, (_, height, width) = len(cube.wavelengths), cube.shape
    if min(height, width) < MIN_SIDE:
        raise SampleError(f"the cube has only {width} x {height} pixels")
    scale = min(1, PHOTO_SIDE / max(height, width))
    thirds = [
        range(count * third // 3, max(count * (third + 1) // 3, count * third // 3 + 1))
        for third in (2, 1, 0)
    ]
    rgb = np.zeros((3, round(height * scale), round(width * scale)), np.float32)
    for index, band in enumerate(cube.bands()):
        shrunk = cv2.resize(band, rgb.shape[:0:-1], interpolation=cv2.INTER_AREA)
        for channel, third in zip(rgb, thirds, strict=True):
            if index in third:
                channel += shrunk / len(third)
    # A percentile, or one glint or hot pixel would darken the rest.
    rgb = (rgb / (np.percentile(np.abs(rgb), 99.5) or 1)).clip(0, 1).astype(np.float32)
    if rgb.std(axis=(1, 2)).max() < BLANK_DEVIATION:
        raise SampleError("the cube is blank")
    return Photo(cv2.merge(list(rgb)), None, (width, height), scale)


def band_face(band: np.ndarray, photo: Photo, face: Face) -> np.ndarray:
    """One band, cut out and exposed as `Face.grey` is."""
    grey = face.cut(cv2.resize(band, photo.grey.shape[::-1], interpolation=cv2.INTER_AREA))
    exposure = MID_GREY / (float(np.median(np.abs(grey[face.mask]))) or 1)
    return np.where(face.mask, (grey * exposure).clip(0, 1), MID_GREY)
