"""3D scans and their landmarks, in millimetres, whatever the format they were saved in."""

import codecs
import gzip
import io
import zlib
from dataclasses import dataclass
from typing import Literal

import numpy as np

from physid_dask import files, s3
from physid_dask.errors import InputError, SampleError
from physid_dask.samples.scan_checks import FOR_PHOTOS
from physid_dask.samples.scan_meshes import read_mesh
from physid_dask.samples.scan_ranges import read_depth_png, read_frgc, read_xyz
from physid_dask.samples.table import as_numbers, column_name, read_table

Units = Literal["mm", "cm", "m", "in"]
MILLIMETRES = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
MAX_BYTES = 256 << 20
MAX_LANDMARKS = 10_000

# The last is the index of a table saved by pandas or R.
_NAME_COLUMNS = ("name", "landmark", "label", "unnamed_1")


@dataclass(frozen=True, eq=False)
class Scan:
    """A surface in the file's own axes. Whether it has the size and shape of a face is not checked."""

    points: np.ndarray
    """float64 (point, 3) in millimetres: all finite, and at least one."""
    triangles: np.ndarray | None = None
    """int32 (triangle, 3) rows of `points`, where the file is a mesh."""


def read_scan(
    path: str,
    units: Units = "mm",
    *,
    pixel_size: float | None = None,
    depth_step: float | None = None,
    focal_length: float | None = None,
) -> Scan:
    """Read a scan. Raises `SampleError` for a file that is empty, truncated, damaged or too large.

    The keywords are for depth PNGs, which come out with x right, y up and z towards the camera.
    A level is `depth_step` mm further away (by default one of `units`; negative where brighter is nearer).
    Pixels are `pixel_size` mm apart (by default 1), unless a `focal_length` in pixels gives perspective.
    """
    scale = MILLIMETRES[units]
    name = path.lower().removesuffix(".gz")
    triangles = None
    try:
        data = _content(path)
        if name.endswith(".png"):
            points = read_depth_png(data, pixel_size or 1.0, depth_step or scale, focal_length)
            scale = 1.0
        elif name.endswith(".abs"):
            points = read_frgc(data)
        elif name.endswith(".xyz"):
            points = read_xyz(data)
        elif name.endswith((".ply", ".obj", ".stl")):
            points, triangles = read_mesh(data, name[-3:])
        else:
            raise SampleError(f"not an .abs, .ply, .obj, .stl, .xyz or .png scan. {FOR_PHOTOS}")
        return _finite(Scan(points * scale, triangles))
    except SampleError as error:
        error.add_note(path)
        raise


def _content(path: str) -> bytes:
    too_large = SampleError(f"the scan is larger than the limit of {MAX_BYTES >> 20} MB")
    with files.open_binary(path) as file:
        if file.seek(0, io.SEEK_END) > MAX_BYTES:
            raise too_large
        file.seek(0)
        data = file.read()
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise SampleError("the compressed file is damaged or truncated") from error
        if len(data) > MAX_BYTES:
            raise too_large
    if not data or data.isspace():
        raise SampleError("the file is empty")
    return data.removeprefix(codecs.BOM_UTF8)


def _finite(scan: Scan) -> Scan:
    """Without the points that scanners write as NaN for no reading, and the triangles that use them."""
    if len(scan.points) and np.isfinite(scan.points).all():
        return scan
    kept = np.isfinite(scan.points).all(axis=1)
    if not kept.any():
        raise SampleError("the scan is empty: it has no valid point")
    numbers = np.cumsum(kept, dtype=np.int32) - 1
    triangles = None if scan.triangles is None else numbers[scan.triangles[kept[scan.triangles].all(axis=1)]]
    return Scan(
        scan.points[kept],
        triangles if triangles is not None and len(triangles) else None,
    )


def read_landmarks(path: str, units: Units = "mm") -> dict[str, np.ndarray]:
    """Points in millimetres by name, from a CSV of `name,x,y,z`. Raises `SampleError` for a bad file.

    Names come back in lower case with underscores. A landmark with empty coordinates is left out.
    """
    try:
        table = read_table(path, (*_NAME_COLUMNS, "x", "y", "z"), MAX_LANDMARKS)
        names = next((column for column in _NAME_COLUMNS if column in table.columns), "name")
        if missing := [column for column in (names, "x", "y", "z") if column not in table.columns]:
            raise table.header_error(f"the header must be name,x,y,z, and lacks {', '.join(missing)}")
        landmarks = {}
        for row, name in enumerate(map(column_name, table.columns[names].tolist())):
            cells = [str(table.columns[axis][row]) for axis in "xyz"]
            if all(cell.lower() in ("", "nan", "na") for cell in cells):
                continue
            point = as_numbers(cells, table.decimal_comma)
            if point is None or np.isnan(point).any():
                raise table.error(row, f"x, y and z must be three numbers, not {cells}")
            if not name or name in landmarks:
                raise table.error(row, f"{name!r} is given twice" if name else "the landmark has no name")
            landmarks[name] = point * MILLIMETRES[units]
    except s3.S3Error:
        raise
    except InputError as error:
        raise SampleError(f"landmarks: {error}") from error
    except OSError as error:
        raise SampleError(f"landmarks {path}: {error.strerror or error}") from error
    return landmarks
