"""Pictures of a face's registration, for `physid inspect`."""

import numpy as np

from physid_dask.kernels.surfaces import front_depths, median_of_known
from physid_dask.methods.face.cloud import bounds
from physid_dask.methods.face.registration import Registered
from physid_dask.methods.face.relief import relief_maps, weight_maps
from physid_dask.methods.face.surface import BEHIND, Cleaned, Surface
from physid_dask.methods.pictures import as_rgb, enlarged, marked, overlaid

ZOOM = 3
HOLE_TINT = np.array([0.45, 0.7, 1])


def as_scanned(points: np.ndarray) -> np.ndarray:
    """The raw points along the scan's own z, nearer ones brighter."""
    window = bounds(points)
    sides = np.ptp(window, axis=0)
    cells = min(np.sqrt(len(points)), 400)
    view = Surface.blank(window, float(sides[:2].max() / cells) or 1.0)
    front_depths(np.ascontiguousarray(points, float), view.grid, view.depth)
    between = view.depth.copy()
    median_of_known(view.depth, between)
    depth = np.where(np.isnan(view.depth), between, view.depth)
    return _upright(0.15 + 0.85 * (depth - window[0, 2]) / (sides[2] or 1), int(500 // cells))


def cleaned(face: Cleaned) -> np.ndarray:
    tints = np.where(face.measured[..., None], 1, HOLE_TINT * face.within_outline()[..., None])
    return _upright(_shaded(face.filled)[..., None] * tints)


def with_landmarks(face: Registered) -> np.ndarray:
    left, bottom, step = face.surface.filled.grid
    picture = as_rgb(cleaned(face.surface))
    x, y = (((face.landmarks[:, :2] - (left, bottom)) / step + 0.5) * ZOOM).T
    return marked(picture, points=np.column_stack([x, len(picture) - y]))


def depth_image(face: Cleaned) -> np.ndarray:
    return _upright(1 - face.known.depth / BEHIND)


def one_on_another(probe: Cleaned, reference: Cleaned) -> np.ndarray:
    return overlaid(*(_upright(_shaded(face.filled) * face.measured) for face in (probe, reference)))


def relief(face: Cleaned) -> np.ndarray:
    lows, highs = np.array([(-20, -13, -8, -2), (3, 6, 8, 2)])[..., None, None]
    return _side_by_side((relief_maps(face) - lows) / (highs - lows))


def differences(probe: Cleaned, reference: Cleaned) -> np.ndarray:
    return _side_by_side(np.abs(relief_maps(probe) - relief_maps(reference)))


def _side_by_side(maps: np.ndarray) -> np.ndarray:
    """Dark grey to white where a feature counts, and black elsewhere."""
    shown = np.where(weight_maps() > 0, 0.15 + 0.85 * maps.clip(0, 1), 0)
    return _upright(np.hstack(list(np.pad(shown, ((0, 0), (0, 0), (1, 1))))), 2 * ZOOM)


def _shaded(surface: Surface) -> np.ndarray:
    """Lit from the front, a little above."""
    along_y, along_x = np.gradient(surface.depth, surface.grid[2])
    return (0.8 + 0.2 * along_x - 0.4 * along_y) / np.sqrt(1 + along_x**2 + along_y**2)


def _upright(picture: np.ndarray, zoom: int = ZOOM) -> np.ndarray:
    """With y up, from 0 to 1, and NaN black."""
    upright = np.nan_to_num(picture[::-1]).clip(0, 1).astype(np.float32)
    return enlarged(upright, (zoom * picture.shape[0], zoom * picture.shape[1]))
