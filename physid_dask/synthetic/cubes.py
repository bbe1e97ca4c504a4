"""Seeded hyperspectral scans of log ends, as ENVI files."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from physid_dask.synthetic.wood import clouds, grow

WAVELENGTHS = (450, 1650)
"""The first and the last band, in nanometres."""
WATER_BANDS = ((970, 40, 0.15), (1200, 60, 0.35), (1450, 90, 1.2))
"""The middle and the width in nanometres, and the depth, of each absorption band."""
WHITE = 4095
BELT = 0.04


def render_bands(
    log: int, scan: int, wavelengths: np.ndarray, seed: int = 0, size: int = 256, angle: float | None = None
) -> Iterator[np.ndarray]:
    """One uint16 picture for each wavelength of a disc on a dark belt, turned anticlockwise by `angle`.

    Rings fade towards the infrared, stains show only to the eye, and wet sapwood darkens where water absorbs.
    """
    wood = grow(log, seed, size)
    own, rng = (np.random.default_rng([seed, log, number, 0, 1]) for number in (0, scan + 1))
    wetness = (1 - 0.7 * wood.heartwood) * (1 + 0.2 * clouds(own, size, 12) + 0.15 * clouds(own, size, 60))
    stains = 0.05 * clouds(rng, size, 10) + 0.04 * clouds(rng, size, 50)
    drawn = rng.uniform(-180, 180)
    pose: np.ndarray = cv2.getRotationMatrix2D((size / 2, size / 2), drawn if angle is None else angle, 1)
    pose[:, 2] += rng.uniform(-0.03, 0.03, 2) * size
    for wavelength in wavelengths.tolist():
        visible = float(1 / (1 + np.exp((wavelength - 740) / 50)))
        water = sum(
            depth * float(np.exp(-(((wavelength - at) / width) ** 2))) for at, width, depth in WATER_BANDS
        )
        timber = wood.shade * wood.rings ** (0.5 * visible - 0.5) * np.exp(-water * wetness)
        timber *= 1 + visible * (stains - 0.2 * wood.heartwood)
        face = (0.75 - 0.3 * visible) * np.where(wood.is_bark, 0.45 * wood.bark_shade, timber)
        band = BELT + cv2.warpAffine(wood.cover * face, pose, (size, size))
        band += 0.004 * rng.standard_normal(band.shape, np.float32)
        yield np.rint(band.clip(0, 1) * WHITE).astype("<u2")


def write_cube(header: Path, log: int, scan: int, bands: int, seed: int = 0, size: int = 256) -> None:
    """Write the header, and beside it the bands one after the other."""
    wavelengths = np.linspace(*WAVELENGTHS, bands).round(1)
    with header.with_suffix(".raw").open("wb") as file:
        for band in render_bands(log, scan, wavelengths, seed, size):
            file.write(band.tobytes())
    fields = {
        "samples": size,
        "lines": size,
        "bands": bands,
        "data type": 12,
        "interleave": "bsq",
        "byte order": 0,
        "wavelength units": "nm",
        "wavelength": "{" + ", ".join(map(str, wavelengths)) + "}",
    }
    header.write_text("ENVI\n" + "".join(f"{name} = {value}\n" for name, value in fields.items()))
