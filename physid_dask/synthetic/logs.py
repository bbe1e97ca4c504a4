"""Seeded pictures of log ends, with the pith, outline and turn of each known."""

import csv
import functools
import os
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

RAYS = 1024
"""Directions about the pith at which the outline and the rings are defined."""
RADIUS = 0.37
"""A log's mean radius, as a share of the picture's side."""


@dataclass(frozen=True)
class View:
    """One photo of one log, and the truth about it."""

    rgb: np.ndarray
    """uint8 (row, column, channel)."""
    mask: np.ndarray
    """True on the log, bark included."""
    pith: tuple[float, float]
    """x and y in pixels."""
    angle: float
    """Degrees by which the log is turned anticlockwise in this photo."""


def write_logs(
    folder: str | os.PathLike[str], logs: int, photos: int, seed: int = 0, size: int = 640
) -> Path:
    """Write `photos` JPEGs of each of `logs` log ends, and return the path of their manifest."""
    manifest = Path(folder) / "manifest.csv"
    manifest.parent.mkdir(parents=True, exist_ok=True)
    rows: list[tuple[object, ...]] = [("path", "subject", "session", "true_x", "true_y")]
    for log in range(logs):
        for photo in range(photos):
            view = render_view(log, photo, seed, size)
            subject = f"log{log + 1:03}"
            name = f"{subject}_{photo + 1}.jpg"
            # cv2.imwrite cannot open every non-ASCII path.
            _, jpeg = cv2.imencode(".jpg", view.rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])
            manifest.with_name(name).write_bytes(jpeg.tobytes())
            rows.append((name, subject, photo + 1, *(f"{value:.1f}" for value in view.pith)))
    with manifest.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
    return manifest


def render_view(log: int, photo: int = 0, seed: int = 0, size: int = 640, angle: float | None = None) -> View:
    """Photograph a log. `angle` replaces the photo's random turn and changes nothing else."""
    face, pith = _grow(log, seed, size)
    rng = np.random.default_rng([seed, log, photo + 1])
    drawn = rng.uniform(-180, 180)
    angle = drawn if angle is None else angle
    pose: np.ndarray = cv2.getRotationMatrix2D((size / 2, size / 2), angle, rng.uniform(0.85, 1.05))
    pose[:, 2] += rng.uniform(-0.04, 0.04, 2) * size
    posed = cv2.warpAffine(face, pose, (size, size))
    cover = np.ascontiguousarray(posed[..., 3])

    scene: np.ndarray = cv2.blendLinear(
        cv2.cvtColor(posed, cv2.COLOR_RGBA2RGB), ground(rng, size), cover, 1 - cover
    )
    light = rng.uniform(0.8, 1.1) * (1 + 0.07 * clouds(rng, size, 3))
    scene *= cv2.merge([light * float(tint) for tint in rng.uniform(0.95, 1.05, 3)])
    cv2.GaussianBlur(scene, (0, 0), rng.uniform(0.4, 0.8), dst=scene)
    scene += rng.uniform(0.005, 0.02) * rng.standard_normal((size, size, 1), np.float32)
    x, y = pose @ (*pith, 1)
    return View((scene.clip(0, 1) * 255).astype(np.uint8), cover > 0.5, (float(x), float(y)), float(angle))


@functools.lru_cache(maxsize=1)
def _grow(log: int, seed: int, size: int) -> tuple[np.ndarray, tuple[float, float]]:
    """A log end as float32 RGBA in the middle of a square, and its pith."""
    rng = np.random.default_rng([seed, log, 0])
    radius = RADIUS * size
    offset, heading = rng.uniform(0.1, 0.3) * radius, rng.uniform(0, 2 * np.pi)
    pith = (size / 2 - offset * np.cos(heading), size / 2 - offset * np.sin(heading))
    y, x = np.indices((size, size), np.float32)
    distance, direction = cv2.cartToPolar(x - float(pith[0]), y - float(pith[1]))
    ray = (direction * (RAYS / (2 * np.pi))).astype(np.intp) % RAYS

    away = np.arange(RAYS) * (2 * np.pi / RAYS) - heading
    circle = offset * np.cos(away) + np.sqrt(radius**2 - (offset * np.sin(away)) ** 2)
    border = (circle * (1 + _ripple(rng, range(2, 9), 0.06))).astype(np.float32)
    bark = (radius * (0.04 + _ripple(rng, range(9, 60), 0.04))).astype(np.float32)
    inside = (border + bark)[ray] - distance
    # Young rings are round; older ones take on the outline's shape.
    share = distance / border[ray]
    age = share + (distance / radius - share) * np.exp(-4 * share) + 0.003 * clouds(rng, size, 14)

    shade = _rings(rng, age) * _cracks(rng, pith, radius, size) * _saw_marks(rng, x, y)
    shade *= 1 + 0.04 * clouds(rng, size, 10) + 0.04 * clouds(rng, size, size // 3)
    sapwood = np.array([0.86, 0.7, 0.48]) * rng.uniform(0.92, 1.08, 3)
    heartwood = np.clip((rng.uniform(0.3, 0.7) - age) * 12, 0, 1) * rng.uniform(0.1, 1)
    wood = [
        shade * float(sap) * (1 - fall * heartwood)
        for sap, fall in zip(sapwood, (0.1, 0.2, 0.25), strict=True)
    ]
    rough = 1 + 0.2 * clouds(rng, size, size // 6)
    colours = [
        np.where(share > 1, dark * rough, light) for dark, light in zip((0.36, 0.24, 0.16), wood, strict=True)
    ]
    return cv2.merge([*colours, np.clip(inside + 0.5, 0, 1)]), pith


def _rings(rng: np.random.Generator, age: np.ndarray) -> np.ndarray:
    """Brightness at each age (0 at the pith, 1 at the bark): every year darkens, then starts afresh."""
    years = int(rng.integers(22, 42))
    widths = rng.lognormal(0, 0.35, years) * np.linspace(1.4, 0.7, years)
    ages = np.linspace(0, 1, 4096)
    year = np.interp(ages, np.cumsum([0, *widths]) / widths.sum(), np.arange(years + 1))
    profile = 1 - rng.uniform(0.2, 0.45, years + 1)[year.astype(int)] * (year % 1) ** 3
    profile[ages < 0.012] = 0.45
    return profile.astype(np.float32)[(age.clip(0, 1) * (len(ages) - 1)).astype(np.intp)]


def _cracks(rng: np.random.Generator, pith: tuple[float, float], radius: float, size: int) -> np.ndarray:
    """Brightness of drying cracks, which wander outwards from near the pith."""
    drawing = np.full((size, size), 255, np.uint8)
    for _ in range(rng.integers(2, 7)):
        reach = np.linspace(rng.uniform(0.02, 0.3), rng.uniform(0.45, 1), 16) * radius
        heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.02, len(reach)))
        path = np.stack([np.cos(heading), np.sin(heading)], axis=1) * reach[:, None] + pith
        width = max(1, round(size / 640 * rng.uniform(0.6, 2)))
        cv2.polylines(drawing, [path.round().astype(np.int32)], False, (90,), width, cv2.LINE_AA)
    return drawing / np.float32(255)


def _saw_marks(rng: np.random.Generator, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Brightness of the slightly curved stripes that a saw leaves."""
    size, heading = len(x), rng.uniform(0, 2 * np.pi)
    pivot_x, pivot_y = (float(size * (0.5 + 3 * part)) for part in (np.cos(heading), np.sin(heading)))
    stripes = np.interp(np.arange(4 * size), np.linspace(0, 4 * size, 640), rng.standard_normal(640))
    stripes = (1 + rng.uniform(0.015, 0.05) * stripes).astype(np.float32)
    return stripes[np.hypot(x - pivot_x, y - pivot_y).astype(np.intp)]


def ground(rng: np.random.Generator, size: int) -> np.ndarray:
    """Patches of grass and soil."""
    grass = np.clip(0.5 + clouds(rng, size, 6), 0, 1)
    litter = rng.uniform(0.7, 1.2) * (1 + 0.25 * clouds(rng, size, 24) + 0.2 * clouds(rng, size, 110))
    return cv2.merge(
        [litter * (soil + green * grass) for soil, green in ((0.24, -0.03), (0.22, 0.06), (0.19, -0.05))]
    )


def clouds(rng: np.random.Generator, size: int, cells: int) -> np.ndarray:
    """Smooth noise of about unit deviation, with `cells` bumps a side."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


def _ripple(rng: np.random.Generator, harmonics: range, strength: float) -> np.ndarray:
    """A random periodic function of the ray, in which higher harmonics are weaker."""
    orders = np.array(harmonics)[:, None]
    phases = orders * np.arange(RAYS) * (2 * np.pi / RAYS) + rng.uniform(0, 2 * np.pi, orders.shape)
    return (strength * rng.uniform(0.3, 1, orders.shape) / orders * np.cos(phases)).sum(axis=0)
