"""The pith from local Fourier spectra, after Schraml and Uhl (2013): where the rings' normals cross."""

import cv2
import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from physid_dask.errors import SampleError
from physid_dask.methods.regions import Point, rescale, resized

SIDE = 640
"""The longer side of the picture while it is searched. Other lengths here are in these pixels."""
BLOCK = 16
PADDED = 32
"""Blocks are padded to this, so that the peak's direction is finer."""
WAVELENGTHS = (2.5, 12)
"""Those that count: shorter ones are noise, and longer ones are shading."""
STRONG = 0.5
"""The principal axis is that of the magnitudes above this share of the peak."""
DIRECTIONS = 18
"""The bins of the histogram that shows saw cuts."""
CELL = 2
BLUR = 6

_FREQUENCIES = scipy.fft.rfftfreq(PADDED) + 1j * scipy.fft.fftfreq(PADDED)[:, None]
_IN_BAND = (np.abs(_FREQUENCIES) * WAVELENGTHS[0] <= 1) & (np.abs(_FREQUENCIES) * WAVELENGTHS[1] >= 1)
_IN_BAND &= (_FREQUENCIES.real > 0) | (_FREQUENCIES.imag > 0)
_WAVES = _FREQUENCIES[_IN_BAND]
"""One of each two opposite frequencies, as x + iy."""


def estimate_pith(grey: np.ndarray, mask: np.ndarray, how: str, passes: int, suppress: bool) -> Point:
    """The paper's P2, P3 or P4 within `mask`. P1 is a single pass with a mask of the whole photo."""
    scale = SIDE / max(grey.shape)
    grey, cover = resized(grey, scale), resized(mask.astype(np.float32), scale)
    pith = _crossing(grey, cover > 0.5, BLOCK // 2, how, suppress)
    if passes > 2:
        halved = cv2.warpAffine(cover, cv2.getRotationMatrix2D(pith, 0, 0.5), cover.shape[::-1])
        pith = _crossing(grey, halved > 0.5, BLOCK // (2 if passes == 3 else 4), how, suppress)
    return rescale(pith, 1 / scale)


def magnitudes(blocks: np.ndarray) -> np.ndarray:
    """The spectra of (block, row, column), as (block, wave)."""
    taper = np.hanning(BLOCK + 2)[1:-1].astype(np.float32)
    blocks = (blocks - blocks.mean(axis=(1, 2), keepdims=True)) * taper * taper[:, None]
    return np.abs(scipy.fft.rfft2(blocks, (PADDED, PADDED))[:, _IN_BAND])


def normals(spectra: np.ndarray, how: str) -> np.ndarray:
    """The direction across each block's stripes, in radians."""
    if how == "peak":
        return np.angle(_WAVES[spectra.argmax(axis=1)])
    strong = spectra * (spectra >= STRONG * spectra.max(axis=1, keepdims=True))
    # A spectrum is symmetric about zero, so its principal axis is half the angle of its mean square.
    return np.angle(strong @ _WAVES**2) / 2


def without_saw_cuts(spectra: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The spectra with the commonest direction zeroed, if it stands two deviations above the mean."""
    counts = np.bincount(np.rint(angles / np.pi * DIRECTIONS).astype(int) % DIRECTIONS, minlength=DIRECTIONS)
    if counts.max() <= counts.mean() + 2 * counts.std():
        return spectra
    away = np.abs(np.sin(np.angle(_WAVES) - counts.argmax() * np.pi / DIRECTIONS))
    return spectra * (away > np.sin(np.pi / DIRECTIONS))


def _crossing(grey: np.ndarray, mask: np.ndarray, stride: int, how: str, suppress: bool) -> Point:
    """The point within `mask` that most normals pass near."""
    corners = np.s_[: max(0, len(mask) - BLOCK + 1) : stride, : max(0, mask.shape[1] - BLOCK + 1) : stride]
    whole = cv2.erode(mask.view(np.uint8), np.ones((BLOCK, BLOCK), np.uint8), anchor=(0, 0))[corners] > 0
    if not whole.any():
        raise SampleError("the log's outline is too narrow to find a pith in")
    spectra = magnitudes(sliding_window_view(grey, (BLOCK, BLOCK))[corners][whole])
    if suppress:
        spectra = without_saw_cuts(spectra, normals(spectra[spectra.max(axis=1) > 1e-3], how))
    striped = spectra.max(axis=1) > 1e-3
    centres = (stride * np.argwhere(whole)[striped] + BLOCK / 2) @ (1j, 1)

    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    inside = mask[top : top + height : CELL, left : left + width : CELL]
    lines = _lines((centres - complex(left, top)) / CELL, normals(spectra[striped], how), inside.shape)
    # n lines through one cell cross there n (n - 1) / 2 times.
    crossings = cv2.GaussianBlur(lines * (lines - 1) / 2, (0, 0), BLUR / CELL)
    row, column = np.unravel_index(np.where(inside, crossings, -1).argmax(), inside.shape)
    x, y = rescale((float(column), float(row)), CELL)
    return left + x, top + y


def _lines(centres: np.ndarray, angles: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """How many of the lines through `centres` meet each cell."""
    height, width = shape
    reach = np.hypot(height, width) / 2
    along = np.exp(1j * angles)
    nearest = centres + along * ((complex(width, height) / 2 - centres) / along).real
    points = nearest.astype(np.complex64)[:, None] + np.outer(along, np.arange(-reach, reach)).astype(
        np.complex64
    )
    points = points[(points.real >= 0) & (points.real < width) & (points.imag >= 0) & (points.imag < height)]
    cells = points.imag.astype(np.intp) * width + points.real.astype(np.intp)
    return np.bincount(cells, minlength=height * width).reshape(shape).astype(np.float32)
