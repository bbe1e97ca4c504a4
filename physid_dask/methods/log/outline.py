"""Finding a log end's outline: the best closed curve about a centre, by edges and then by colour."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

from physid_dask.kernels.loops import best_loop

SIDE = 256
"""The longer side of the picture that is searched, in pixels."""
RAYS = 180
RADII = np.geomspace(0.12, 0.72, 150) * SIDE
"""Evenly spaced in the logarithm, so that a change of slope costs the same on a log of any size."""
STEEPEST = 4
"""The most radii by which the curve moves between neighbouring rays."""
BEND = 0.04
"""The cost of moving by one radius; a sharp edge earns 1 on each ray."""
FRAME = 0.25
"""What the photo's own frame earns, so that a log cut off by it is still closed."""
COLOUR = 0.05
"""What the curve earns for each radius of log colour that it encloses."""
STARTS = [(0.5, 0.5), (0.35, 0.5), (0.65, 0.5), (0.5, 0.35), (0.5, 0.65)]
"""The centres that are tried first, as shares of the width and height."""
SIZE = 0.08
"""What a start earns for the logarithm of its area, so that a log beats the crisp label on it."""
REFINEMENTS = 3
BINS = 12

Point = tuple[float, float]


def find_outline(rgb: np.ndarray, around: Point | None = None) -> np.ndarray:
    """The mask of the log end that dominates a float RGB photo, or of the one `around` a point."""
    height, width = rgb.shape[:2]
    shape = [max(1, round(side * SIDE / max(height, width))) for side in (width, height)]
    looks = _appearance(cv2.resize(rgb, shape, interpolation=cv2.INTER_AREA))
    starts = STARTS if around is None else [(around[0] / width, around[1] / height)]
    curves = [_trace(looks, (x * shape[0], y * shape[1])) for x, y in starts]
    curve, _ = max(curves, key=lambda found: found[1] + SIZE * np.log(cv2.contourArea(found[0])))
    for _ in range(REFINEMENTS):
        mask = _fill(curve, looks.shape[:2])
        curve, _ = _trace(looks, centre_of_mass(mask), _log_odds(looks, mask))
    return _fill((curve + 0.5) * (width / shape[0], height / shape[1]) - 0.5, (height, width))


def centre_of_mass(mask: np.ndarray) -> Point:
    moments = cv2.moments(mask.view(np.uint8), binaryImage=True)
    return moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]


def _appearance(rgb: np.ndarray) -> np.ndarray:
    """Brightness, two hues and roughness, with rings and cracks smoothed away."""
    red, green, blue = cv2.split(np.log(rgb + 0.06))
    brightness = (red + green + blue) / 3
    detail = np.abs(brightness - cv2.medianBlur(brightness, 5))
    roughness = np.log(cv2.GaussianBlur(detail, (0, 0), 1.5) + 0.03)
    channels = brightness, 3 * (red - green), 1.5 * (green - blue), 0.7 * roughness
    return cv2.merge([cv2.medianBlur(channel, 5) for channel in channels])


def _log_odds(looks: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """From -1 to 1: how much more common each pixel's looks are inside the mask than outside it."""
    low, high = np.percentile(looks[::2, ::2], [1, 99], axis=(0, 1))
    levels = ((looks - low) * (BINS / (high - low + 1e-3))).astype(np.intp)
    grid = (BINS,) * looks.shape[2]
    cell = np.ravel_multi_index(tuple(np.moveaxis(levels, 2, 0)), grid, mode="clip")
    inside, outside = (
        gaussian_filter(
            np.bincount(cell[part], minlength=np.prod(grid)).reshape(grid) / max(part.sum(), 1), 0.6
        )
        for part in (mask, ~mask)
    )
    return ((inside - outside) / (inside + outside + 1e-9)).astype(np.float32).ravel()[cell]


def _trace(looks: np.ndarray, centre: Point, odds: np.ndarray | None = None) -> tuple[np.ndarray, float]:
    """The best curve about `centre` as (ray, xy), and what it earns."""
    rays = np.exp(2j * np.pi / RAYS * np.arange(RAYS))[:, None]

    def points(radii: np.ndarray) -> np.ndarray:
        return (rays * radii + complex(*centre)).astype(np.complex64)[..., None].view(np.float32)

    def along_rays(image: np.ndarray, offset: float = 0, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
        return cv2.remap(image, points(RADII + offset), None, cv2.INTER_LINEAR, borderMode=border)

    inner, outer = (along_rays(looks, offset, cv2.BORDER_REPLICATE) for offset in (-1.5, 1.5))
    step = np.linalg.norm(outer - inner, axis=2)
    in_view = along_rays(np.ones(looks.shape[:2], np.float32)) > 0.5
    gain = np.where(in_view, step / (step + 0.3), FRAME - 0.05 * np.cumsum(~in_view, axis=1))
    if odds is not None:
        gain += COLOUR * np.cumsum(along_rays(odds), axis=1)
    path = best_loop(gain, BEND * np.arange(STEEPEST + 1) ** 1.5)
    return points(RADII[path, None])[:, 0], float(gain[np.arange(RAYS), path].mean())


def _fill(curve: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(shape, np.uint8)
    cv2.fillPoly(mask, [np.rint(curve * 16).astype(np.int32)], (1,), shift=4)
    return mask.view(bool)
