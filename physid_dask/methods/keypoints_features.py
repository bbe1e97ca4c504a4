"""Finding keypoints in a textured surface and coding the patch about each in 256 bits."""

import functools
import itertools

import cv2
import numpy as np

from physid_dask.errors import SampleError
from physid_dask.kernels.matching import COEFFICIENTS, KEYED, LEVEL_STEP, NO_KEY, STRONG, SUBPIXELS
from physid_dask.methods.keypoints import Surface
from physid_dask.methods.regions import centre_of_mass, resized

BAND = (1.0, 2.3)
"""The two blurs whose difference is the texture. Lengths are in pixels of a pyramid level."""
BLOB = 1.6
FAINTEST = 0.01
"""The least strength of a blob: a straight edge has none but rounding errors."""
GRAIN = 10
"""The blur over which the grain's direction is averaged."""
RADIAL = 0.2
"""How strongly a patch with little grain of its own is turned to face away from the centre."""
PATCH = 4.0 * np.linspace(-5.2, 5.2, 24)
"""Where a patch is sampled along each of its axes."""
CACHED = 128
"""Patches sampled at once, so that their positions stay in the processor's cache."""
MARGIN = 4
PEAKS = 4
"""Each two of a patch's largest coefficients, this many of them, make a key."""
CROWD = 6
"""The most keypoints of one template under one key, so that a repeating pattern stays cheap."""
FEWEST = 32
WIDEST = 1400
"""The most pixels a side, so that positions fit in int16."""


def describe_surface(surface: Surface, count: int) -> dict[str, np.ndarray]:
    """The template of up to `count` keypoints."""
    grey, mask, zoom, levels, ignored = surface
    centre, zoom = _frame(mask, zoom)
    mask = mask if ignored is None else mask & ~ignored
    brightness = np.log(grey + np.float32(0.04))
    areas = LEVEL_STEP ** (-2.0 * np.arange(levels))
    found = []
    for level, quota in enumerate((count * areas / areas.sum()).astype(int)):
        scale = zoom / LEVEL_STEP**level
        if min(grey.shape) * scale < 4 * MARGIN:
            break
        texture, contrast, inside = _texture(brightness, mask, scale)
        points, bright = _blobs(texture * contrast**0.15, inside, quota)
        if len(points):
            offsets = points + (0.5 + 0.5j) - centre * scale
            axes = _axes(texture, points, offsets)
            patches = _coefficients(texture, points, axes)
            found.append((offsets * LEVEL_STEP**level, axes, np.full(len(points), level), bright, patches))
    if sum(len(level[0]) for level in found) < FEWEST:
        raise SampleError("the surface has too little texture to recognise")

    offsets, axes, level_of, bright, patches = map(np.concatenate, zip(*found, strict=True))
    patches = _whiten(np.where(bright[:, None], patches, -patches))
    pose = [SUBPIXELS * offsets.real, SUBPIXELS * offsets.imag, np.angle(axes, deg=True), level_of, bright]
    arrays = {"pose": np.rint(np.column_stack(pose)).astype(np.int16), "code": _code(patches)}
    padding = (0, count - len(patches)), (0, 0)
    return {
        **{name: np.pad(array, padding) for name, array in arrays.items()},
        "keys": np.pad(_keys(patches, bright), padding, constant_values=NO_KEY),
        "found": np.asarray(len(patches), np.int32),
    }


def places_of(mask: np.ndarray, zoom: float, offsets: np.ndarray) -> np.ndarray:
    """The x and y of a template's poses, from the top left corner of the picture that was described."""
    centre, zoom = _frame(mask, zoom)
    return offsets / (SUBPIXELS * zoom) + (centre.real, centre.imag)


def _frame(mask: np.ndarray, zoom: float) -> tuple[complex, float]:
    """The origin and the zoom of a template's poses."""
    return complex(*centre_of_mass(mask)) + (0.5 + 0.5j), min(zoom, WIDEST / max(mask.shape))


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _texture(brightness: np.ndarray, mask: np.ndarray, scale: float) -> tuple[np.ndarray, ...]:
    """One band of detail at even contrast, so that mud and grass count no more than faint wood.

    Also the contrast that it had, and where it is clear of the mask's edge.
    """
    image = resized(brightness, scale)
    cover = cv2.resize(mask.view(np.uint8), image.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    inside = cv2.erode(cover, np.ones((2 * MARGIN + 1,) * 2, np.uint8), borderValue=(0,)) > 0
    detail = _blur(image, BAND[0]) - _blur(image, BAND[1])
    contrast = cv2.blur(cv2.blur(np.abs(detail), (7, 7)), (7, 7)).clip(0)
    floor = 0.05 * float(contrast.sum(where=inside)) / max(1, int(inside.sum())) + 1e-4
    return detail * inside / (contrast + floor), contrast, inside & (contrast > floor)


def _blobs(texture: np.ndarray, inside: np.ndarray, quota: int) -> tuple[np.ndarray, np.ndarray]:
    """The strongest peaks of the Hessian's determinant as x + iy, and whether each is a bright spot."""
    smooth = _blur(texture, BLOB)
    xx, yy, xy = (cv2.Sobel(smooth, -1, *orders) for orders in ((2, 0), (0, 2), (1, 1)))
    strength = xx * yy - xy * xy
    y, x = np.nonzero((strength >= cv2.dilate(strength, np.ones((3, 3)))) & (strength > FAINTEST) & inside)
    strongest = np.argsort(-strength[y, x], kind="stable")[:quota]
    y, x = y[strongest], x[strongest]
    dx, dy = (
        (after - before) / (2 * (2 * strength[y, x] - before - after) + 1e-12)
        for before, after in (
            (strength[y, x - 1], strength[y, x + 1]),
            (strength[y - 1, x], strength[y + 1, x]),
        )
    )
    return x + dx + 1j * (y + dy), xx[y, x] < 0


def _sample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Bilinear values at a 2-D array of x + iy."""
    places = points.astype(np.complex64, copy=False)[..., None].view(np.float32)
    return cv2.remap(image, places, None, cv2.INTER_LINEAR)


def _axes(texture: np.ndarray, points: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Unit vectors across the grain. Of the two, the one that leads away from the centre."""
    dx, dy = cv2.Scharr(texture, -1, 1, 0), cv2.Scharr(texture, -1, 0, 1)
    tensor = cv2.pyrDown(cv2.merge([dx * dx - dy * dy, 2 * dx * dy, dx * dx + dy * dy]))
    real, imaginary, energy = _sample(_blur(tensor, GRAIN / 2), points[None] / 2)[0].T
    outwards = np.exp(1j * np.angle(offsets))
    axes = np.exp(0.5j * np.angle(real + 1j * imaginary + RADIAL * energy * outwards**2))
    return np.where((axes / outwards).real < 0, -axes, axes)


@functools.cache
def _orders() -> np.ndarray:
    """The orders across and along the grain of each coefficient, coarsest first.

    Those up to 2 are left out: they say only that the patch is centred on a blob.
    """
    orders = [pair for pair in itertools.product(range(len(PATCH)), repeat=2) if sum(pair) > 2]
    return np.array(sorted(orders, key=sum)[:COEFFICIENTS])


@functools.cache
def _basis() -> np.ndarray:
    """Hermite functions as (pixel, coefficient): orthogonal, and fading where misalignment is worst."""
    u = 5.2 * PATCH / PATCH[-1]
    waves = np.polynomial.hermite.hermvander(u, len(u) - 1).T * np.exp(-u * u / 2)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    return np.column_stack(
        [np.outer(waves[along], waves[across]).ravel() for across, along in _orders()]
    ).astype(np.float32)


def _coefficients(texture: np.ndarray, points: np.ndarray, axes: np.ndarray) -> np.ndarray:
    # Each place is axis x grid + point, which one real matrix product gives faster than complex arithmetic.
    grid = (PATCH + 1j * PATCH[:, None]).ravel()
    ones = np.ones(len(grid))
    terms = np.array([grid, 1j * grid, ones, 1j * ones], np.complex64).view(np.float32)
    poses = np.column_stack([axes, points]).astype(np.complex64).view(np.float32)
    places = (poses[start : start + CACHED] @ terms for start in range(0, len(points), CACHED))
    return np.concatenate([_sample(texture, part.view(np.complex64)) @ _basis() for part in places])


@functools.cache
def _nearby() -> np.ndarray:
    """Weights that average each coefficient with those of similar orders."""
    gaps = (_orders()[:, None] - _orders()) / (6, 1.5)
    nearness = np.exp(-(gaps**2).sum(axis=2) / 2).astype(np.float32)
    return nearness / nearness.sum(axis=0)


def _whiten(patches: np.ndarray) -> np.ndarray:
    """Even out the coefficients, or all patches of rings or saw marks would look alike."""
    patches = patches - patches.mean(axis=0)
    patches /= np.sqrt(patches**2 @ _nearby() + 1e-12)
    # Then discount what this surface repeats everywhere, moving each coefficient as little as may be.
    variances, directions = np.linalg.eigh(patches.T @ patches / len(patches))
    return patches @ (directions / np.sqrt(variances + 0.1) @ directions.T)


def _code(patches: np.ndarray) -> np.ndarray:
    """A bit for each coefficient's sign, then one for whether it is among the patch's strongest."""
    sizes = np.abs(patches)
    strong = sizes > np.sort(sizes)[:, -STRONG - 1, None]
    return np.packbits(np.hstack([patches > 0, strong]), axis=1)


def _keys(patches: np.ndarray, bright: np.ndarray) -> np.ndarray:
    """Hashes that two views of a patch often share: which coefficients are largest, with signs."""
    sizes, largest = np.abs(patches[:, :KEYED]), np.empty((len(patches), PEAKS), np.intp)
    for rank in range(PEAKS):
        largest[:, rank] = sizes.argmax(axis=1)
        sizes[np.arange(len(sizes)), largest[:, rank]] = -1
    signed = 2 * largest + (np.take_along_axis(patches, largest, axis=1) > 0)
    low, high = np.sort([signed[:, side] for side in np.triu_indices(PEAKS, 1)], axis=0)
    keys = (2 * (high * (high - 1) // 2 + low) + bright[:, None]).astype(np.uint16)
    order = np.argsort(keys, axis=None, kind="stable")
    ordered = keys.flat[order]
    keys.flat[order[CROWD:][ordered[CROWD:] == ordered[:-CROWD]]] = NO_KEY
    return keys
