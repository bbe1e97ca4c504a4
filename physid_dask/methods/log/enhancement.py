"""Strengthening a face's rings before it is described."""

import cv2
import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from physid_dask.methods.regions import Point

CLAHE_LIMIT = 4.0
CLAHE_TILES = (8, 8)

BLOCK = 32
HOP = BLOCK // 2
SECTORS = 8
CYCLES = np.arange(2, BLOCK // 2 + 1)
"""The subbands, in cycles a block. Slower waves are shading, not rings."""
SPREAD = BLOCK // 4
"""The filter falls off as the cosine of the angle, to twice this power."""
NARROWEST = 0.5
"""The least bandwidth, in octaves."""
TOLERANCE = np.radians(5)
"""Times the logarithm of the distance in pixels, it is how far ENH2 lets a ring stray from a circle."""
CONTRAST = 32
"""The deviation, in grey levels, of the filtered face."""

_TAPER = np.sin(np.pi * (np.arange(BLOCK) + 0.5) / BLOCK).astype(np.float32)
WINDOW = np.outer(_TAPER, _TAPER)
"""Applied before and after filtering. The squares of half-overlapping windows add up to one."""
_WAVES = (scipy.fft.rfftfreq(BLOCK) + 1j * scipy.fft.fftfreq(BLOCK)[:, None]).ravel() * BLOCK
OCTAVES = np.log2(np.abs(_WAVES).clip(2**-8)).astype(np.float32)
DOUBLED = np.exp(2j * np.angle(_WAVES)).astype(np.complex64)
"""Each wave's direction, doubled so that opposite ones agree."""
_SUBBAND = np.rint(np.abs(_WAVES))[:, None] == CYCLES
# The half spectrum holds both waves of a pair only on its axis.
WEIGHTS = (_SUBBAND.any(axis=1) * np.where(_WAVES.real == 0, 0.5, 1)).astype(np.float32)
_SECTOR = np.rint(np.angle(DOUBLED) * SECTORS / (2 * np.pi))[:, None] % SECTORS == np.arange(SECTORS)
PARTS = (_SECTOR[:, :, None] & _SUBBAND[:, None]).reshape(len(_WAVES), -1).astype(np.float32)
"""Which sector and subband each wave is in."""


def enhance(grey: np.ndarray, mask: np.ndarray, pith: Point, kind: str) -> np.ndarray:
    """A face from 0 to 1 as uint8, after `none`, `clahe`, `enh1` or `enh2`."""
    if kind in ("none", "clahe"):
        return levels(grey, equalise=kind == "clahe")
    rings = ring_filter(grey, pith if kind == "enh2" else None) * mask
    deviation = np.sqrt(np.square(rings).sum() / max(mask.sum(), 1))
    return levels(0.5 + rings * (CONTRAST / 255 / max(deviation, 1e-6)))


def levels(grey: np.ndarray, equalise: bool = False) -> np.ndarray:
    """From 0..1 to uint8, with or without contrast-limited adaptive histogram equalisation."""
    rounded = np.rint(grey.clip(0, 1) * 255).astype(np.uint8)
    return cv2.createCLAHE(CLAHE_LIMIT, CLAHE_TILES).apply(rounded) if equalise else rounded


def ring_filter(grey: np.ndarray, pith: Point | None = None) -> np.ndarray:
    """Pass each block through a log-Gabor filter tuned to its own orientation and frequency.

    With a pith, an orientation that strays too far from a circle about it is replaced by the circle's.
    """
    padded = np.pad(grey.astype(np.float32), [(HOP, HOP + -side % HOP) for side in grey.shape], "reflect")
    blocks = sliding_window_view(padded, (BLOCK, BLOCK))[::HOP, ::HOP]
    rows, columns = blocks.shape[:2]
    spectra = scipy.fft.rfft2((blocks - blocks.mean(axis=(2, 3), keepdims=True)) * WINDOW)
    sizes = np.abs(spectra).reshape(rows, columns, -1) * WEIGHTS + np.float32(1e-9)

    direction = _orientations(sizes, pith)
    share = sizes / sizes.sum(axis=2, keepdims=True)
    bandwidth = np.maximum(3 * (share @ OCTAVES**2 - (share @ OCTAVES) ** 2), NARROWEST)
    away = (OCTAVES - _octaves(sizes, direction)[..., None]) / bandwidth[..., None]
    gain = (1 + (direction.conj()[..., None] * DOUBLED).real) / 2  # the squared cosine of the angle
    gain = np.exp2(SPREAD * np.log2(gain.clip(0.01)) - (4 * away**2).clip(None, 30))
    filtered = scipy.fft.irfft2(spectra * gain.reshape(spectra.shape)) * WINDOW

    halves = filtered.reshape(rows, columns, 2, HOP, 2, HOP)
    total = halves[1:, 1:, 0, :, 0] + halves[:-1, 1:, 1, :, 0]
    total += halves[1:, :-1, 0, :, 1] + halves[:-1, :-1, 1, :, 1]
    return total.transpose(0, 2, 1, 3).reshape((rows - 1) * HOP, -1)[: grey.shape[0], : grey.shape[1]]


def _orientations(sizes: np.ndarray, pith: Point | None) -> np.ndarray:
    """The direction of each block's spectral peak, doubled and smoothed, as a unit complex number."""
    direction = DOUBLED[sizes.argmax(axis=2)]
    if pith is not None:
        y, x = np.indices(direction.shape) * HOP - 0.5
        outwards = (x - pith[0] + 1j * (y - pith[1])).astype(np.complex64)
        radial = _unit(outwards**2)
        stray = np.abs(np.angle(direction * radial.conj())) / 2
        direction = np.where(stray > TOLERANCE * np.log(np.abs(outwards).clip(1)), radial, direction)
    return _unit(_smooth(direction.real) + 1j * _smooth(direction.imag))


def _octaves(sizes: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Each block's strongest subband, as log2 cycles; its neighbours' where that lies in another sector."""
    sector, subband = np.divmod((sizes @ PARTS).argmax(axis=2), len(CYCLES))
    agrees = sector == np.rint(np.angle(direction) * SECTORS / (2 * np.pi)) % SECTORS
    own = np.log2(CYCLES[subband], dtype=np.float32)
    # The small weight lets a block without any trusted neighbour fall back on the others.
    weights = (agrees + 1e-6).astype(np.float32)
    return np.where(agrees, own, _smooth(own * weights) / _smooth(weights))


def _smooth(field: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(np.ascontiguousarray(field), (0, 0), 1)


def _unit(values: np.ndarray) -> np.ndarray:
    return np.exp(1j * np.angle(values)).astype(np.complex64)
