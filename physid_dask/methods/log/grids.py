"""The features of a grey face on one of FingerCode's grids.

placed = place(mask, pith, pre_alignment(mask, pith), "circular")
features = quantised(placed.deviations(grey))  # (cell, filter); zero where not placed.valid
"""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from physid_dask.kernels.gabor import FilterBank, gabor_kernels
from physid_dask.methods.log.alignment import RAYS, border, border_distances, pre_alignment
from physid_dask.methods.log.cells import cells_of
from physid_dask.methods.log.enhancement import enhance
from physid_dask.methods.log.filters import ASPECT, BANKS, BLOCK, MID_GREY, ORIENTATIONS, QUANTUM, SIDES
from physid_dask.methods.regions import Point

SHARPEST = 0.8
"""A face that shrinks by more than this is blurred first, or its finest rings would alias."""


@dataclass(frozen=True, eq=False)
class Placement:
    """One outline and pith laid on a grid. It serves every picture that shares them, such as bands."""

    grid: str
    block: int
    pose: np.ndarray
    """The affine map from the face's pixels to the grid's."""
    mask: np.ndarray
    pith: Point

    @functools.cached_property
    def valid(self) -> np.ndarray:
        """The cells that lie wholly on the log."""
        cells = cells_of(self.grid, self.block)
        valid = np.ones(cells.max() + 2, bool)
        valid[cells[~self.mask]] = False
        return valid[:-1]

    def picture(self, grey: np.ndarray, enhancement: str = "clahe") -> np.ndarray:
        """The registered and enhanced face as uint8. `grey` is float32 from 0 to 1, and 0.5 off the log."""
        if (shrink := SHARPEST / np.hypot(*self.pose[0, :2])) > 1.05:
            grey = cv2.GaussianBlur(grey, (0, 0), np.sqrt(shrink**2 - 1) / 2)
        posed = cv2.warpAffine(
            grey, self.pose, self.mask.shape, flags=cv2.INTER_CUBIC, borderValue=(MID_GREY,)
        )
        return enhance(posed, self.mask, self.pith, enhancement)

    def deviations(
        self, grey: np.ndarray, enhancement: str = "clahe", filters: str = "pre-alignment"
    ) -> np.ndarray:
        """Each Gabor response's deviation, in grey levels, as (cell, filter); zero in invalid cells."""
        bank, picture = _bank(filters, SIDES[self.grid]), self.picture(grey, enhancement)
        if self.grid == "square":
            deviations = bank.block_deviations(picture, self.block)
        else:
            deviations = bank.cell_deviations(picture, cells_of(self.grid, self.block))
        return deviations.reshape(len(self.valid), -1) * self.valid[:, None]


def place(mask: np.ndarray, pith: Point, turn: float, grid: str, block: int = BLOCK) -> Placement:
    """Turn a face anticlockwise by `turn` degrees, and scale it onto the `square` or `circular` grid.

    The square holds the outline's box. The circle is centred on the pith, and reaches to the bark
    beyond the centre of mass.
    """
    side = SIDES[grid]
    turning = cv2.getRotationMatrix2D((0, 0), turn, 1)[:, :2]
    if grid == "square":
        edge = border(mask) @ turning.T
        low, high = edge.min(axis=0), edge.max(axis=0)
        centre, scale = (low + high) / 2, side / ((high - low).max() + 1)
    else:
        ray = round((180 - pre_alignment(mask, pith)) * RAYS / 360) % RAYS
        centre, scale = turning @ pith, side / 2 / (border_distances(mask, pith)[ray] + 0.5)
    pose = np.column_stack([scale * turning, (side - 1) / 2 - scale * centre])
    posed = cv2.warpAffine(mask.view(np.uint8), pose, (side, side), flags=cv2.INTER_NEAREST) > 0
    return Placement(grid, block, pose, posed, tuple(pose @ (*pith, 1)))


def quantised(deviations: np.ndarray) -> np.ndarray:
    """Deviations as uint8, in steps of `QUANTUM` grey levels."""
    return np.rint(deviations / QUANTUM).clip(0, 255).astype(np.uint8)


@functools.cache
def _bank(filters: str, side: int) -> FilterBank:
    return FilterBank(gabor_kernels(BANKS[filters], ORIENTATIONS, ASPECT), (side, side))
