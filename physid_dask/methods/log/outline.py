"""Finding a log end's outline: the best closed curve, by edges and then by colour."""

import numpy as np

from physid_dask.kernels.loops import best_loop
from physid_dask.methods.log import outline_survey
from physid_dask.methods.log.histograms import smoothed
from physid_dask.methods.log.outline_survey import (
    Survey,
    appearance,
    as_xy,
    discs,
    in_view,
    length,
    rays,
    values_at,
)
from physid_dask.methods.regions import Point, filled, rescale, resized

SIDE = 256
"""The longer side of the log's surroundings while its outline is refined, in pixels."""
SURROUNDINGS = 1.6
"""How far those reach from the log's centre, in radii."""
RAYS = 180
STEPS = np.geomspace(0.55, 1.55, 86, dtype=np.float32)
"""In radii. Evenly spaced in the logarithm, so that a change of slope costs the same everywhere."""
STEEPEST = 4
"""The most steps by which the curve moves between neighbouring rays."""
BEND = 0.06
"""The cost of moving by one step; a sharp edge earns 1 on each ray."""
FRAME = 0.35
"""What the photo's own frame earns."""
COLOUR = 0.05
"""What the curve earns for each step of log colour that it encloses."""
REFINEMENTS = 2
BINS = 12


def find_outline(rgb: np.ndarray, around: Point | None = None) -> np.ndarray:
    """The mask of the likeliest log end in a float RGB photo, or of the one `around` a point."""
    shape = rgb.shape[:2]
    # Halving is much the fastest way to shrink.
    halved = 0.5 if max(shape) >= 3 * SIDE else 1
    rgb = resized(rgb, halved)
    scale = outline_survey.SIDE / max(shape)
    curve = Survey(resized(rgb, scale / halved), around and rescale(around, scale)).best_curve()
    curve = _refine(rgb, _rescale(curve, halved / scale))
    return filled(as_xy(_rescale(curve, 1 / halved)), shape)


def _rescale(curve: np.ndarray, scale: float) -> np.ndarray:
    return (curve + (0.5 + 0.5j)) * scale - (0.5 + 0.5j)


def _refine(rgb: np.ndarray, curve: np.ndarray) -> np.ndarray:
    centre, radius = discs(curve)
    reach = SURROUNDINGS * radius
    middle = np.array([centre.real, centre.imag])
    corners = np.array([middle - reach, middle + reach]).clip(0, np.subtract(rgb.shape[1::-1], 1))
    (left, top), (right, bottom) = corners.astype(int)
    near = rgb[top : bottom + 1, left : right + 1]
    scale = min(1, SIDE / max(near.shape[:2]))
    looks = appearance(resized(near, scale))
    cells = _cells(looks)
    curve = _rescale(curve - complex(left, top), scale)
    for _ in range(REFINEMENTS):
        curve = _trace(looks, curve, _log_odds(cells, filled(as_xy(curve), cells.shape)))
    return _rescale(curve, 1 / scale) + complex(left, top)


def _cells(looks: np.ndarray) -> np.ndarray:
    """Each pixel's cell in a histogram of looks."""
    low, high = np.percentile(looks[::3, ::3], [1, 99], axis=(0, 1)).astype(np.float32)
    levels = ((looks - low) * (BINS / (high - low + 1e-3))).astype(np.intp)
    return np.ravel_multi_index(tuple(np.moveaxis(levels, 2, 0)), (BINS,) * 4, mode="clip")


def _log_odds(cells: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """From -1 to 1: how much more common each pixel's looks are inside the mask than outside it."""
    inside, outside = (
        smoothed(
            np.bincount(cells[part], minlength=BINS**4).reshape((BINS,) * 4) / max(part.sum(), 1),
            [(0.6, "symmetric")] * 4,
        )
        for part in (mask, ~mask)
    )
    return ((inside - outside) / (inside + outside + 1e-9)).astype(np.float32).take(cells)


def _trace(looks: np.ndarray, curve: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """The best curve of about the same centre and size."""
    centre, radius = discs(curve)
    outwards = rays(RAYS)[:, None]
    points = centre + radius * outwards * STEPS
    change = length(values_at(looks, points + 1.5 * outwards) - values_at(looks, points - 1.5 * outwards))
    seen = in_view(looks, points)
    gain = np.where(seen, change / (change + 0.3), np.float32(FRAME))
    gain += COLOUR * np.cumsum(values_at(odds, points) * seen, axis=1)
    return points[np.arange(RAYS), best_loop(gain, BEND * np.arange(STEEPEST + 1) ** 1.5)]
