"""Seeded pictures of log ends, with the pith, outline and turn of each known."""

import functools
import itertools
import os
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from physid_dask.synthetic.cubes import write_cube
from physid_dask.synthetic.wood import END, Cut, clouds, grow
from physid_dask.synthetic.writing import write_manifest, write_picture

SMALLEST_DEMO = 4
SESSIONS = ((False, 0.0), (False, 0.6), (True, 0.2))
"""Whether a slice is sanded, and its age, at each session. Sanding takes off most of the weathering."""
STUDIO_TURN = 4
"""Slices are laid down within this many degrees of the same way up."""

Folder = str | os.PathLike[str]
Row = dict[str, object]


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
    knots: int = 0


def write_demo(folder: Path, subjects: int = 20) -> None:
    """Photos, their annotations, slices and cubes: a folder with a manifest for each."""
    write_slices(folder / "slices", logs=min(subjects // 2, 3), slices=min(subjects // 2, 5))
    write_cubes(folder / "cubes", logs=min(subjects, 6), scans=2, bands=min(subjects, 16))
    photos = 3 if subjects > SMALLEST_DEMO else 2
    write_logs(folder / "photos", subjects, photos, annotated=folder / "annotated")


def write_logs(
    folder: Folder, logs: int, photos: int, seed: int = 0, size: int = 640, annotated: Folder | None = None
) -> Path:
    """Write `photos` JPEGs of each of `logs` log ends, and return the path of their manifest.

    The folder `annotated` gets their masks, and a manifest of the same photos with piths and masks.
    """
    rows, annotated_rows = [], []
    for log, photo in itertools.product(range(logs), range(photos)):
        view = render_view(log, photo, seed, size)
        path = Path(folder) / f"{_subject(log)}_{photo + 1}.jpg"
        write_picture(path, view.rgb)
        row: Row = {"path": path.name, "subject": _subject(log), "session": photo + 1}
        rows.append(row | _point("true", view.pith))
        if annotated is not None:
            relative = Path(os.path.relpath(path, annotated)).as_posix()
            annotated_rows.append(row | {"path": relative} | _annotate(Path(annotated), path.stem, view))
    if annotated is not None:
        write_manifest(Path(annotated) / "manifest.csv", annotated_rows)
    return write_manifest(Path(folder) / "manifest.csv", rows)


def write_slices(folder: Folder, logs: int, slices: int, seed: int = 0, size: int = 512) -> Path:
    """Write annotated JPEGs of neighbouring slices of each log: fresh, aged, and then sanded."""
    rows = []
    for log, slice_, session in itertools.product(range(logs), range(slices), range(len(SESSIONS))):
        cut, photo = Cut(slice_, *SESSIONS[session]), slice_ * len(SESSIONS) + session
        angle = np.random.default_rng([seed, log, photo + 1, 1]).uniform(-STUDIO_TURN, STUDIO_TURN)
        view = render_view(log, photo, seed, size, angle, cut)
        path = Path(folder) / f"{_subject(log)}_{slice_ + 1:02}_{session + 1}.jpg"
        write_picture(path, view.rgb)
        row: Row = {"path": path.name, "subject": _subject(log), "slice": slice_ + 1, "session": session + 1}
        row |= {"surface": "sanded" if cut.sanded else "rough", "knots": view.knots}
        rows.append(row | _annotate(path.parent, path.stem, view))
    return write_manifest(Path(folder) / "manifest.csv", rows)


def write_cubes(folder: Folder, logs: int, scans: int, bands: int, seed: int = 0) -> Path:
    """Write `scans` ENVI cubes of each of `logs` log ends, and return the path of their manifest."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    rows: list[Row] = []
    for log, scan in itertools.product(range(logs), range(scans)):
        header = Path(folder) / f"{_subject(log)}_{scan + 1}.hdr"
        write_cube(header, log, scan, bands, seed)
        rows.append({"path": header.name, "subject": _subject(log), "session": scan + 1})
    return write_manifest(Path(folder) / "manifest.csv", rows)


def render_view(
    log: int, photo: int = 0, seed: int = 0, size: int = 640, angle: float | None = None, cut: Cut = END
) -> View:
    """Photograph a log. `angle` replaces the photo's random turn and changes nothing else."""
    face, pith, knots = _face(log, seed, size, cut)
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
    rgb = (scene.clip(0, 1) * 255).astype(np.uint8)
    return View(rgb, cover > 0.5, (float(x), float(y)), float(angle), knots)


@functools.lru_cache(maxsize=1)
def _face(log: int, seed: int, size: int, cut: Cut) -> tuple[np.ndarray, tuple[float, float], int]:
    wood = grow(log, seed, size, cut)
    return wood.rgba(), wood.pith, wood.knots


def ground(rng: np.random.Generator, size: int) -> np.ndarray:
    """Patches of grass and soil."""
    grass = np.clip(0.5 + clouds(rng, size, 6), 0, 1)
    litter = rng.uniform(0.7, 1.2) * (1 + 0.25 * clouds(rng, size, 24) + 0.2 * clouds(rng, size, 110))
    return cv2.merge(
        [litter * (soil + green * grass) for soil, green in ((0.24, -0.03), (0.22, 0.06), (0.19, -0.05))]
    )


def _subject(log: int) -> str:
    return f"log{log + 1:03}"


def _point(name: str, point: tuple[float, float]) -> Row:
    return {f"{name}_{axis}": f"{value:.1f}" for axis, value in zip("xy", point, strict=True)}


def _annotate(folder: Path, stem: str, view: View) -> Row:
    mask = folder / f"{stem}_mask.png"
    write_picture(mask, view.mask)
    return _point("pith", view.pith) | {"mask": mask.name}
