"""Finding the pith: the point that annual rings circle and that cracks and rays point at.

Each clue adds to a map of rough log-odds, whose peak is the pith.
"""

import functools
from typing import Literal

import cv2
import numpy as np

from physid_dask.errors import SampleError
from physid_dask.kernels.fourier import as_channels, as_complex, fft2, ifft2
from physid_dask.methods.log.histograms import smoothed
from physid_dask.methods.regions import Point, centre_of_mass, rescale, resized, resized_mask

SIDE = 512
"""The longer side of the log while it is searched. Other lengths here are in these pixels."""
MOST_ZOOM = 2
"""Enlarged any more, a small log would have nothing as fine as the filters."""
STRIDE = 4
"""The spacing of the points that vote and are voted for."""
GRID = SIDE // STRIDE
PADDED = 192
"""The size of the votes' transforms: wide enough that they have faded before they wrap round."""
VOTES = ((3.2, 2), (6, 2), (6, 3), (6, 4), (6, 5))
"""The wavelength and angular order of each filter. Rays are finer than rings.

Order n measures 2n times the texture's angle. Rings and rays agree on the even orders, and the high
orders tell rings from the saw marks that cross them.
"""
PER_VOTE = 47
OFF_CENTRE = 14
"""The cost of lying one radius from the face's centre."""
DARK = 2.1
"""For a dark spot about the pith."""
CIRCLES = (range(1, 5), range(5, 11), range(11, 22))
"""The radii, at half size, of the innermost rings, in groups that have an equal say."""
PER_CIRCLES = 1.5
TRUST = 0.7
"""The clues overlap, so their sum is too sure of itself."""
WINDOW = 96
"""The side, at half size, of the square in which those are sought."""
BANDS, SECTORS = 9, 60


def find_pith(grey: np.ndarray, mask: np.ndarray) -> Point:
    """The pith's x and y in a float grey picture that is cropped to the log's mask."""
    brightness, spectrum, voters = _texture(grey, mask)
    odds = _votes(spectrum, voters) + DARK * _darkness(resized(brightness, 1 / STRIDE), voters)
    (x, y), (rows, columns) = centre_of_mass(voters), np.ogrid[:GRID, :GRID]
    odds -= OFF_CENTRE * np.hypot(columns - x, rows - y) / np.sqrt(voters.sum() / np.pi)
    odds[~voters] = odds.min() - 100
    return rescale(_refine(odds, ifft2(_halved(spectrum)).real), 2 / _scale(mask))


def ring_odds(grey: np.ndarray, mask: np.ndarray) -> float:
    """How clearly rings or rays agree on any point of such a picture."""
    _, spectrum, voters = _texture(grey, mask)
    return float(_votes(spectrum, voters)[voters].max())


def _scale(mask: np.ndarray) -> float:
    return min(SIDE / max(mask.shape), MOST_ZOOM)


def _texture(grey: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, ...]:
    """The brightness in a square, the spectrum of its detail at even contrast, and the points that vote."""
    scale = _scale(mask)
    inside = _square(resized_mask(mask, scale / STRIDE), GRID, "constant")
    depth = cv2.distanceTransform(np.pad(inside, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    if depth.max() <= 2:
        raise SampleError("the log's outline is too narrow to find a pith in")
    brightness = _square(np.log(resized(grey, scale).clip(0) + 0.06), SIDE, "edge")
    detail = brightness - cv2.blur(cv2.blur(brightness, (31, 31)), (31, 31))
    detail *= cv2.resize(((depth - 1) / 3).clip(0, 1), detail.shape)
    contrast = cv2.blur(np.abs(detail), (15, 15))
    floor = float(contrast.sum()) / (scale * max(mask.shape)) ** 2 + 1e-9
    spectrum = fft2(detail / (contrast + floor))
    return brightness, _without_saw_marks(spectrum), depth > 2


def _votes(spectrum: np.ndarray, voters: np.ndarray) -> np.ndarray:
    ballots = [
        fft2(_square(_field(spectrum, voters, wavelength, order), PADDED, "constant")) * _ballot(order)
        for wavelength, order in VOTES
    ]
    return PER_VOTE * ifft2(np.sum(ballots, axis=0)).real[:GRID, :GRID]


def _square(image: np.ndarray, side: int, mode: Literal["constant", "edge"]) -> np.ndarray:
    return np.pad(image, [(0, side - length) for length in image.shape], mode)


def _plane(side: int) -> np.ndarray:
    """x + iy for each element of a transform."""
    steps = np.fft.fftfreq(side, 1 / side)
    return steps + 1j * steps[:, None]


def _halved(spectrum: np.ndarray) -> np.ndarray:
    """The spectrum of the same picture at half the size."""
    quarter = SIDE // 4
    rows = np.vstack([spectrum[:quarter], spectrum[-quarter:]])
    return np.hstack([rows[:, :quarter], rows[:, -quarter:]])


@functools.cache
def _cells() -> tuple[np.ndarray, np.ndarray]:
    """Each frequency's cell of band and sector, and the smoothed size of each cell."""
    plane = _plane(SIDE) / SIDE
    band = (10 + 1.5 * np.log2(np.abs(plane) + 1e-9)).clip(0, BANDS - 1).astype(np.intp)
    cells = band * SECTORS + np.floor(np.angle(plane) / np.pi * SECTORS).astype(np.intp) % SECTORS
    return cells, _smoothed(np.bincount(cells[: SIDE // 2].ravel(), minlength=BANDS * SECTORS)) + 1e-9


def _smoothed(sums: np.ndarray) -> np.ndarray:
    return smoothed(sums.reshape(BANDS, SECTORS), [(0.5, "edge"), (0.7, "wrap")])


def _without_saw_marks(spectrum: np.ndarray) -> np.ndarray:
    """Rings run in every direction alike, so damp any direction that stands out in its band."""
    cells, sizes = _cells()
    half = np.s_[: SIDE // 2]
    power = (
        _smoothed(np.bincount(cells[half].ravel(), np.abs(spectrum[half]).ravel() ** 2, sizes.size)) / sizes
    )
    gain = np.minimum(1, np.median(power, axis=1, keepdims=True) / (power + 1e-12)) ** 0.75
    return spectrum * gain.astype(np.float32).take(cells)


@functools.cache
def _filter(wavelength: float, order: int) -> np.ndarray:
    """For the spectrum at half size, where that holds the wave."""
    plane = _plane(SIDE // 2 if wavelength > 4 else SIDE)
    band = np.exp(-((np.log(np.abs(plane) * wavelength / SIDE + 1e-9) / 0.4) ** 2) / 2)
    return (band * np.exp(1j * order * np.angle(plane))).astype(np.complex64)


def _field(spectrum: np.ndarray, voters: np.ndarray, wavelength: float, order: int) -> np.ndarray:
    """2 x `order` times the texture's angle at each voter, as a complex number whose size is its clarity."""
    gains = _filter(wavelength, order)
    response = ifft2(gains * (spectrum if gains.shape == spectrum.shape else _halved(spectrum)))
    squared = response * response
    planes = as_channels(squared), np.abs(squared)
    turned, energy = (resized(plane, GRID / len(plane)) for plane in planes)
    energy = cv2.GaussianBlur(energy, (0, 0), wavelength / STRIDE)
    field = as_complex(turned) / (energy + 0.2 * energy.mean(where=voters) + 1e-12)
    return (-1) ** order * (field - field.mean(where=voters)) * voters


@functools.cache
def _ballot(order: int) -> np.ndarray:
    """The spectrum that correlates a field with the one that perfect rings would give.

    Far rings are less round and near ones are few, so the say peaks in between.
    """
    offset = STRIDE * _plane(PADDED)
    distance = np.abs(offset) + 1e-9
    weight = np.exp(-((np.log(distance / (22 + 7 * order)) / 0.8) ** 2) / 2) / (distance**2 + 1)
    rings = weight / weight.sum() * np.exp(2j * order * np.angle(offset))
    return np.fft.fft2(rings).conj().astype(np.complex64)


def _darkness(brightness: np.ndarray, voters: np.ndarray) -> np.ndarray:
    spots = cv2.GaussianBlur(brightness, (0, 0), 5) - cv2.GaussianBlur(brightness, (0, 0), 2.5)
    return np.arcsinh(spots / (spots.std(where=voters) + 1e-6))


@functools.cache
def _circles(radii: range) -> np.ndarray:
    circles = np.exp(-(((np.abs(_plane(WINDOW)) - np.array(radii)[:, None, None]) / 0.6) ** 2) / 2)
    return np.fft.rfft2(circles / np.linalg.norm(circles, axis=(1, 2), keepdims=True)).astype(np.complex64)


def _refine(odds: np.ndarray, texture: np.ndarray) -> Point:
    """The pith in the half-size `texture`: near the peak of `odds`, where whole circles are light or dark."""
    row, column = np.unravel_index(odds.argmax(), odds.shape)
    left, top = 2 * int(column) - WINDOW // 2, 2 * int(row) - WINDOW // 2
    centre = left + (WINDOW - 1) / 2, top + (WINDOW - 1) / 2
    odds, texture = (
        cv2.getRectSubPix(image, (WINDOW, WINDOW), centre)
        for image in (cv2.resize(odds, texture.shape), np.ascontiguousarray(texture))
    )
    texture = texture / (cv2.GaussianBlur(np.abs(texture), (0, 0), 6) + 0.3 * np.abs(texture).mean() + 1e-9)
    spectrum = np.fft.rfft2(texture - cv2.GaussianBlur(texture, (0, 0), 2.5))
    for radii in CIRCLES:
        energy = (np.fft.irfft2(spectrum * _circles(radii)) ** 2).sum(axis=0)
        odds += PER_CIRCLES * np.sqrt(energy / (energy.mean() + 1e-12))

    # Nearer the window's edge, circles wrap round.
    margin = CIRCLES[-1].stop
    odds = odds[margin:-margin, margin:-margin]
    chance = np.exp(TRUST * (odds - odds.max()))
    y, x = np.indices(odds.shape)
    likeliest = cv2.GaussianBlur(chance, (0, 0), 2.5).argmax()
    chance *= np.hypot(x - x.flat[likeliest], y - y.flat[likeliest]) < 4.5
    across, down = (float(np.average(axis, weights=chance)) + margin for axis in (x, y))
    # Halving a spectrum keeps the even pixels, not the points between them.
    return left + across - 0.25, top + down - 0.25
