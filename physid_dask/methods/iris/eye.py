"""A fish's eye, cut out of its photo: the pupil, what is usable of the iris, and its strip."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from physid_dask.errors import SampleError
from physid_dask.evaluation.overlap import f_measure
from physid_dask.methods.iris.pupil import ANGLES, Outline, find_pupil
from physid_dask.methods.iris.pupil_edge import highlights, refine
from physid_dask.methods.iris.smoothing import circular_gaussian
from physid_dask.methods.iris.unroll import unroll
from physid_dask.methods.log.annotations import given_mask
from physid_dask.methods.pictures import BLUE, GREEN, marked
from physid_dask.samples.photo import Photo
from physid_dask.samples.sample import Sample

LONGEST = 1024
RADIUS = 64
"""A larger pupil is shrunk to this radius, so that the strip's samples leave no pixels out."""
LIMBUS = 2
"""The iris ends at this many mean pupil radii."""
ROWS, COLUMNS = 64, 512
FAINTEST = 0.02
"""The least contrast of an iris's pattern, as a share of the step from the pupil to the iris."""


@dataclass(frozen=True, eq=False)
class Eye:
    rgb: np.ndarray
    valid: np.ndarray
    """False on highlights and where the photo is transparent."""
    pupil: Outline
    in_photo: Outline
    """The pupil in pixels of the upright, full-size photo."""

    @cached_property
    def grey(self) -> np.ndarray:
        return cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)

    def direction(self, alignment: str) -> float:
        """Where a pre-alignment starts the strip, in anticlockwise degrees from the right."""
        radii = self.pupil.radii
        if alignment.startswith("pca"):  # the second moments of the pupil's area, in polar form
            return float(np.degrees(np.angle(radii**4 @ np.exp(2j * ANGLES)) / 2))
        if alignment.startswith("max"):
            smooth = _along(radii, 0) @ circular_gaussian(COLUMNS, COLUMNS / 72)
            return float(smooth.argmax() * 360 / COLUMNS)
        return 0.0

    def strip(self, start: float = 0) -> tuple[np.ndarray, np.ndarray]:
        """The rubber sheet from pupil to limbus as grey values from 0 to 1, and where it is valid."""
        x, y = self.pupil.centre
        return unroll(
            self.grey,
            self.valid,
            (x, y),
            inner=_along(self.pupil.radii, start),
            outer=LIMBUS * self.pupil.radius,
            start=start,
            shape=(ROWS, COLUMNS),
        )

    def check_iris(self, strip: np.ndarray, valid: np.ndarray) -> None:
        """Raise `SampleError` if there is too little to match.

        All that a blank iris leaves in its strip is the edge of the pupil, and so any two would be alike.
        """
        # Cells that average noise away, clear of both boundaries.
        cells = np.where(valid, strip, np.nan)[8:-8].reshape(-1, 4, COLUMNS // 8, 8).mean(axis=(1, 3))
        contrast = np.abs(cells - (np.roll(cells, 2, axis=1) + np.roll(cells, -2, axis=1)) / 2)
        seen = ~np.isnan(contrast)
        if valid.mean() < 0.1 or not seen.any():
            raise SampleError("over nine tenths of the iris are under glare or outside the photo")
        pupil = self.pupil.sample(self.grey, np.array([0.3, 0.55, 0.8]))
        step = np.median(cells[seen]) - np.quantile(pupil[~np.isnan(pupil)], 0.25)
        if np.quantile(contrast[seen], 0.7) < FAINTEST * step:
            raise SampleError("the iris shows no pattern: it is blurred or overexposed, or this is no eye")

    def drawn(self, start: float) -> np.ndarray:
        """Both boundaries, and a cross where the strip starts."""
        centre, radius = self.pupil.centre, self.pupil.radius
        limbus = Outline(centre, np.full_like(ANGLES, LIMBUS * radius)).filled(self.valid.shape)
        cross = centre + 1.5 * radius * np.array([np.cos(np.radians(start)), -np.sin(np.radians(start))])
        picture = marked(marked(self.rgb, [self.pupil.filled(limbus.shape)]), [limbus], colour=BLUE)
        return marked(picture, points=cross, colour=GREEN)


def _along(radii: np.ndarray, start: float) -> np.ndarray:
    """The radii at each of the strip's columns."""
    return np.interp(start + np.arange(COLUMNS) * (360 / COLUMNS), np.degrees(ANGLES), radii, period=360)


def locate_eye(sample: Sample, use_mask: bool) -> Eye:
    photo = sample.photo(LONGEST)
    given = use_mask and "mask" in sample.annotations
    pupil = _masked_pupil(sample, photo) if given else find_pupil(photo.rgb)
    if photo.scale < 1 and pupil.radius < RADIUS:  # a small eye in a large photo
        closer = sample.photo(round(LONGEST * min(RADIUS / pupil.radius, 4)))
        pupil = _masked_pupil(sample, closer) if given else pupil.zoomed(closer.scale / photo.scale)
        photo = closer

    zoom, reach = min(1.0, RADIUS / pupil.radius), 1.2 * LIMBUS * pupil.radius
    corner = np.maximum(pupil.centre - reach, 0).astype(int)
    (left, top), (right, bottom) = corner, (pupil.centre + reach + 1).astype(int)

    def cut(picture: np.ndarray) -> np.ndarray:
        part = picture[top:bottom, left:right]
        return cv2.resize(part, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)

    rgb, pupil = cut(photo.rgb), Outline(pupil.centre - corner, pupil.radii).zoomed(zoom)
    pupil = pupil if given else refine(rgb, pupil)
    valid = ~highlights(rgb, pupil)
    if photo.opaque is not None:
        valid &= cut(photo.opaque.view(np.uint8)) > 0
    centre, radii = pupil.zoomed(1 / zoom)
    return Eye(rgb, valid, pupil, Outline(centre + corner, radii).zoomed(1 / photo.scale))


def _masked_pupil(sample: Sample, photo: Photo) -> Outline:
    """The outer edge of the given mask's largest part."""
    mask = np.asarray(given_mask(sample, photo))
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    largest = max(contours, key=cv2.contourArea, default=None)
    if largest is None or cv2.contourArea(largest) < 16:
        raise SampleError("no pupil: the given mask is empty, or nearly so")
    centre, radii = Outline.through(largest[:, 0])
    pupil = Outline(centre, radii + 0.5)  # a contour joins the middles of its pixels
    hole = pupil.filled(mask.shape) & ~mask
    if hole.sum() > 0.1 * mask.sum() and photo.grey[hole].mean() < 0.8 * photo.grey[mask].mean():
        raise SampleError("the mask is a ring about something darker: it must mark the pupil, not the iris")
    return pupil


def agreement(sample: Sample, eye: Eye) -> float:
    """The F-measure of the pupil's pixels against the given mask; NaN without one."""
    if "mask" not in sample.annotations:
        return np.nan
    photo = sample.photo(LONGEST)
    given = np.asarray(given_mask(sample, photo))
    found = eye.in_photo.zoomed(photo.scale).filled(given.shape)
    return f_measure(found, given)
