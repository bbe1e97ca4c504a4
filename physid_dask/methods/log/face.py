"""A log's face cut out of its photo: the work that every log method shares."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from physid_dask.errors import SampleError
from physid_dask.evaluation.overlap import f_measure
from physid_dask.methods.log.alignment import border
from physid_dask.methods.log.annotations import given_mask, given_pith
from physid_dask.methods.log.filters import MID_GREY
from physid_dask.methods.log.located import DEFAULT_SEARCH, Search
from physid_dask.methods.log.outline import find_outline
from physid_dask.methods.log.pith import find_pith
from physid_dask.methods.log.presence import may_be_a_log
from physid_dask.methods.regions import Point, rescale, resized, resized_mask
from physid_dask.samples.photo import Photo
from physid_dask.samples.sample import Sample

PHOTO_SIDE = 1600
FACE_SIDE = 640
"""A larger face is shrunk to this by averaging, so that turning and unrolling it do not alias."""
SHARP_ENOUGH = 480
"""A smaller face is cut again from its photo at twice `PHOTO_SIDE`, if the photo has the pixels."""
SMALLEST_FACE = 16
NEAR_FRAME = 0.01
"""An outline this close to the photo's edge, as a share of its longer side, lies on it."""


@dataclass(frozen=True, eq=False)
class Face:
    """A log end, cropped to its outline's box. Points are x and y in this crop."""

    grey: np.ndarray
    """float32, exposed so that the face's median is mid grey, and plain mid grey around it."""
    mask: np.ndarray
    pith: Point
    pith_in_photo: Point
    """In pixels of the upright, full-size photo."""
    box: tuple[slice, slice]
    """The crop's rows and columns in the `Photo` that it was cut from."""
    scale: float
    """Pixels of the crop for each pixel of that `Photo`, at most 1."""
    photo_scale: float
    photo_shape: tuple[int, ...]
    """That `Photo`'s own scale, and its rows and columns."""

    def cut(self, image: np.ndarray) -> np.ndarray:
        """Another picture of that `Photo`'s size, cropped and shrunk as the face was."""
        return resized(image[self.box], self.scale)

    def mask_in(self, photo: Photo) -> np.ndarray:
        """The mask within the whole photo, at any scale."""
        zoom, (rows, columns) = photo.scale / self.photo_scale, self.box
        x, y = rescale((columns.start + 0.5 / self.scale - 0.5, rows.start + 0.5 / self.scale - 0.5), zoom)
        pose = np.array([[zoom / self.scale, 0, x], [0, zoom / self.scale, y]])
        return cv2.warpAffine(self.mask * np.uint8(255), pose, photo.grey.shape[::-1]) > 127

    def share_on_frame(self) -> float:
        """How much of the outline runs along the photo's edge."""
        rows, columns = self.box
        points = (border(self.mask) + 0.5) / self.scale + (columns.start, rows.start)
        gaps = np.minimum(points, np.subtract(self.photo_shape[::-1], points)).min(axis=1)
        return float(np.mean(gaps < NEAR_FRAME * max(self.photo_shape)))


def locate_face(sample: Sample, search: Search = DEFAULT_SEARCH) -> Face:
    """Take the outline and the pith from the sample's annotations, and find what they leave out."""
    photo = sample.photo(PHOTO_SIDE)
    use = search.annotated == "use"
    pith, given = (given_pith(sample, photo), given_mask(sample, photo)) if use else (None, None)
    mask = _outline(photo, pith, search) if given is None else given
    if photo.scale < 1 and max(cv2.boundingRect(mask.view(np.uint8))[2:]) < SHARP_ENOUGH:
        photo = sample.photo(2 * PHOTO_SIDE)
        mask = cv2.resize(mask * np.uint8(255), photo.grey.shape[::-1]) > 127
    face = _cut_out(photo, pith, mask, search)
    if pith is None and given is None and not may_be_a_log(photo.rgb, face.box, face.grey, face.mask):
        raise SampleError("no log found: the photo has no outline, rings or colour of one")
    return face


def truth_of(sample: Sample, photo: Photo) -> tuple[Point | None, np.ndarray | None]:
    """The pith and the mask that automatic ones are compared with."""
    return given_pith(sample, photo) or given_pith(sample, photo, "true"), given_mask(sample, photo)


def errors_of(sample: Sample, search: Search) -> dict[str, float]:
    """How the face that is found compares with the annotations; NaN where there are none."""
    face, photo = sample.shared(locate_face, search), sample.photo(PHOTO_SIDE)
    pith, mask = truth_of(sample, photo)
    found = face.mask_in(photo)
    return {
        "pith_error": np.nan if pith is None else math.dist(pith, face.pith_in_photo) / max(photo.size),
        "outline_f_measure": np.nan if mask is None else f_measure(found, mask),
    }


def _outline(photo: Photo, in_photo: Point | None, search: Search) -> np.ndarray:
    pith = in_photo and rescale(in_photo, photo.scale)
    if search.outline == "contour":
        return find_outline(photo.rgb, pith)
    if search.outline == "superpixels":
        from physid_dask.methods.log.outline_superpixels import cut_outline

        return cut_outline(photo.rgb)
    from physid_dask.methods.log.outline_growing import grow_outline

    picture = photo.grey if search.outline == "growing-grey" else photo.rgb
    return grow_outline(picture, pith or _first_pith(photo.grey, search))


def _first_pith(grey: np.ndarray, search: Search) -> Point:
    """With no outline yet."""
    return _pith(
        grey, np.ones(grey.shape, bool), search.model_copy(update={"pith_pass": 1, "saw_cuts": "keep"})
    )


def _cut_out(photo: Photo, in_photo: Point | None, mask: np.ndarray, search: Search) -> Face:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if min(width, height) < SMALLEST_FACE:
        raise SampleError("the log's mask is empty or too small")
    scale = min(1, FACE_SIDE / max(width, height))
    box = np.s_[top : top + height, left : left + width]
    grey, mask = resized(photo.grey[box], scale), resized_mask(mask[box], scale)
    levels = grey[mask]
    if not levels.size or np.ptp(levels) < 1 / 255:
        raise SampleError("the photo is blank within the log's outline")

    if in_photo is None and search.pith != "symmetry" and search.pith_pass == 1:
        in_photo = rescale(_first_pith(photo.grey, search), 1 / photo.scale)
    if in_photo is None:
        pith = _pith(grey, mask, search)
        x, y = rescale(pith, 1 / scale)
        in_photo = rescale((left + x, top + y), 1 / photo.scale)
    else:
        x, y = rescale(in_photo, photo.scale)
        pith = rescale((x - left, y - top), scale)
        # Against the hull, since a mask may leave out a crack or a rotten heart.
        if cv2.pointPolygonTest(cv2.convexHull(border(mask)), pith, False) < 0:
            raise SampleError("the pith ({:g}, {:g}) is outside the log's outline".format(*in_photo))
    exposure = MID_GREY / max(float(np.median(levels[::7])), 0.01)
    grey = np.where(mask, grey * exposure, MID_GREY)
    return Face(grey, mask, pith, in_photo, box, scale, photo.scale, photo.grey.shape)


def _pith(grey: np.ndarray, mask: np.ndarray, search: Search) -> Point:
    if search.pith == "symmetry":
        return find_pith(grey, mask)
    from physid_dask.methods.log.pith_fourier import estimate_pith

    return estimate_pith(grey, mask, search.pith, search.pith_pass, search.saw_cuts == "suppress")
