"""Roughly where the log is: closed curves of every size all over the photo, ranked by their looks.

Curves are complex x + iy, as (curve, corner).
"""

import cv2
import numpy as np

from physid_dask.kernels.loops import best_loop
from physid_dask.methods.regions import Point

SIDE = 192
"""The longer side of the picture that is surveyed. Other lengths here are in these pixels."""
RADII = 0.09 * SIDE * 1.4 ** np.arange(7)
SPACING = 0.75
"""The distance between the circles that curves start from, in radii."""
SHORTLISTS = (32, 10)
"""How many of the best curves are traced again about their own centres, in each round."""
FRAME = 0.3
"""What a ray earns beyond the photo, so that a log cut off by the frame is closed. A sharp edge earns 1."""
WEIGHTS = {
    "edge": 21,
    "gaps": -16,
    "whole": 23,
    "ragged": -6,
    "oblong": -1.2,
    "tiny": -4,
    "off_centre": -19,
    "cut_off": 7,
    "warm": 4,
    "garish": -3,
    "plain": -19,
    "rough": -10.5,
}
"""The rough log-odds that a curve is a log's outline, for each unit of a trait."""


def appearance(rgb: np.ndarray) -> np.ndarray:
    """Brightness, two hues and roughness, with rings and cracks smoothed away."""
    red, green, blue = cv2.split(np.log(rgb.clip(0) + 0.06))
    brightness = (red + green + blue) / 3
    smooth = cv2.medianBlur(brightness, 5)
    roughness = np.log(cv2.GaussianBlur(np.abs(brightness - smooth), (0, 0), 1.5) + 0.03)
    others = 3 * (red - green), 1.5 * (green - blue), 0.7 * roughness
    return cv2.merge([smooth, *(cv2.medianBlur(channel, 5) for channel in others)])


def values_at(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    places = points.astype(np.complex64, copy=False).reshape(-1, points.shape[-1], 1).view(np.float32)
    values = cv2.remap(image, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return values.reshape(points.shape + image.shape[2:])


def in_view(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    return (np.abs(points.real - (width - 1) / 2) < width / 2) & (
        np.abs(points.imag - (height - 1) / 2) < height / 2
    )


def length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def rays(count: int) -> np.ndarray:
    return np.exp(2j * np.pi / count * np.arange(count)).astype(np.complex64)


def as_xy(curve: np.ndarray) -> np.ndarray:
    return curve.astype(np.complex64)[:, None].view(np.float32)


def discs(curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each curve's centre of mass, and the radius of a disc of its area."""
    after = np.roll(curves, -1, axis=-1)
    triangles = (curves.conj() * after).imag / 2
    area = triangles.sum(axis=-1)
    return ((curves + after) * triangles).sum(axis=-1) / (3 * area), np.sqrt(area / np.pi)


class Survey:
    """A float RGB picture, `SIDE` pixels on its longer side, and a point on the log if one is known."""

    def __init__(self, rgb: np.ndarray, around: Point | None = None) -> None:
        self.around = around
        self.middle = complex(*around) if around else complex(*rgb.shape[1::-1]) / 2
        self.looks = appearance(rgb)
        slope = np.hypot(*(length(cv2.Sobel(self.looks, -1, *axis)) for axis in ((1, 0), (0, 1))))
        self.half_edge = float(0.15 + 0.25 * slope.mean())
        """The change of looks that earns one half: more in clutter, less in haze."""
        grain = np.abs(cv2.Laplacian(np.log(rgb[..., 1].clip(0) + 0.06), -1))
        self.plain = np.exp(-cv2.blur(grain, (3, 3)) / 0.025)

    def best_curve(self) -> np.ndarray:
        curves = self._trace(*self._circles(), 24, np.geomspace(0.55, 1.7, 16, dtype=np.float32), 0.08)
        for count in SHORTLISTS:
            centres, radii = discs(self._ranked(curves)[: 3 * count])
            # Many starts end on the same curve, which would crowd out its rivals.
            gaps = np.abs(centres - centres[:, None]) + np.abs(radii - radii[:, None])
            best = np.flatnonzero(~np.tril(gaps < 0.1 * radii, -1).any(axis=1))[:count]
            curves = self._trace(
                centres[best], radii[best], 48, np.geomspace(0.68, 1.5, 25, dtype=np.float32), 0.06
            )
        return self._ranked(curves)[0]

    def odds(self, curves: np.ndarray) -> np.ndarray:
        return np.sum([WEIGHTS[name] * trait for name, trait in self.traits(curves).items()], axis=0)

    def traits(self, curves: np.ndarray) -> dict[str, np.ndarray]:
        centres, radii = discs(curves)
        spokes = curves - centres[:, None]
        reach = 2 * spokes / np.abs(spokes)
        seen = in_view(self.looks, curves + reach)
        share = seen / (seen.sum(axis=1, keepdims=True, dtype=np.float32) + 3)
        step = values_at(self.looks, curves - reach) - values_at(self.looks, curves + reach)
        step /= (length(step) + self.half_edge)[..., None]
        edge = length(step)
        within = (
            centres[:, None] + spokes[:, ::2] * np.array([0.25, 0.5, 0.7, 0.87], np.float32)[:, None, None]
        )
        _, red, yellow, rough = values_at(self.looks, within).mean(axis=0).mean(axis=1).T
        ripples = np.abs(np.fft.rfft(np.log(np.abs(spokes)))) * 10 / curves.shape[1]
        # A log differs from its ground in the same way all round; a path through clutter does not.
        one_sided = length(np.einsum("crk,cr->ck", step, share))
        return {
            "edge": (edge * share).sum(axis=1),
            "gaps": (np.exp(-5 * edge) * share).sum(axis=1),
            # The longer such a curve, the less it can be chance. So a log beats the tag or shadow on it.
            "whole": (one_sided - 0.25).clip(0) * np.log(radii / RADII[0]),
            "ragged": length(ripples[:, 3:]),
            # Two logs side by side are oblong.
            "oblong": ripples[:, 2] ** 2,
            "tiny": np.log(0.13 * SIDE / radii).clip(0),
            "off_centre": np.abs(centres - self.middle) / SIDE,
            "cut_off": (1 - seen.mean(axis=1)) ** 2,
            "warm": np.tanh(2 * (red + yellow)),
            "garish": (-0.1 - red).clip(0) + (-0.1 - yellow).clip(0) + (red - 1.5).clip(0),
            # Tags, paint and sky have no grain at all.
            "plain": values_at(self.plain, within).mean(axis=(0, 2)),
            "rough": rough,
        }

    def _circles(self) -> tuple[np.ndarray, np.ndarray]:
        circles = []
        for radius in RADII:
            steps = (
                max(0, int((side / 2 - 0.55 * radius) / (SPACING * radius))) for side in self.plain.shape
            )
            y, x = (
                side / 2 + SPACING * radius * np.arange(-count, count + 1)
                for side, count in zip(self.plain.shape, steps, strict=True)
            )
            circles += [(centre, radius) for centre in (x + 1j * y[:, None]).flat]
        centres, radii = np.array(circles, np.complex64).T
        return centres, radii.real

    def _trace(
        self, centres: np.ndarray, radii: np.ndarray, corners: int, steps: np.ndarray, bend: float
    ) -> np.ndarray:
        """The curve along the strongest edges about each circle, between `steps` times its radius."""
        spokes = radii[:, None] * rays(corners)
        points = centres[:, None, None] + spokes[..., None] * steps
        change = length(np.diff(values_at(self.looks, points), axis=2))
        gains = np.where(in_view(self.looks, points[..., 1:]), change / (change + self.half_edge), FRAME)
        costs = bend * np.arange(4) ** 1.5
        paths = np.array([best_loop(gain, costs) for gain in gains])
        return centres[:, None] + spokes * np.sqrt(steps[1:] * steps[:-1])[paths]

    def _ranked(self, curves: np.ndarray) -> np.ndarray:
        around = self.around
        misses = [
            around is not None and cv2.pointPolygonTest(as_xy(curve), around, False) < 0 for curve in curves
        ]
        return curves[np.lexsort((-self.odds(curves), np.array(misses)))]
