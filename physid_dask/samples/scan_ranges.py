"""The scans without triangles: FRGC range images, depth PNGs and XYZ text."""

import io
import re

import numpy as np

from physid_dask.errors import SampleError
from physid_dask.samples.scan_checks import DAMAGED, FOR_PHOTOS, check_last_number, check_size

_FRGC_HEADER = re.compile(rb"\s*(\d{1,9})\s+rows\s+(\d{1,9})\s+columns\s+pixels[^\r\n]*", re.IGNORECASE)
_FRGC_NO_READING = -999_999
_PNG_HEADER = re.compile(rb"\x89PNG\r\n\x1a\n....IHDR(....)(....)(..)", re.DOTALL)
_GREY_16_BITS = b"\x10\x00"
_XYZ_ROW = re.compile(
    rb"^[ \t]*(?:(?:[-+.\d][\d.e+-]*|-?nan)[ \t,;]+){2}[-+.\dn].*", re.MULTILINE | re.IGNORECASE
)
_XYZ_HEADER_BYTES = 4096


def read_frgc(data: bytes) -> np.ndarray:
    """After three lines of header come all the flags, then all the x, y and z."""
    from physid_dask.samples.scan_numbers import read_numbers

    header = _FRGC_HEADER.match(data)
    if header is None:
        raise SampleError(f"{DAMAGED}: it does not start with FRGC's lines for rows, columns and pixels")
    rows, columns = map(int, header.groups())
    check_size(rows * columns)
    wanted = 4 * rows * columns
    values = read_numbers(data, header.end(), wanted + 1)
    if values is None:  # NumPy also knows NaN, which some converters write.
        values = _read_slowly(data[header.end() :], wanted)
    if len(values) != wanted:
        count = "more" if len(values) > wanted else f"only {len(values):,}"
        raise SampleError(f"{DAMAGED}: {columns} x {rows} pixels need {wanted:,} values, and it has {count}")
    check_last_number(data)
    planes = values.reshape(4, rows, columns)
    valid = (planes[0] != 0) & (planes[3] != _FRGC_NO_READING)
    return np.column_stack([plane[valid] for plane in planes[1:]])


def _read_slowly(text: bytes, most: int) -> np.ndarray:
    try:
        return np.array(text.split(maxsplit=most), float)
    except ValueError as error:
        raise SampleError(f"{DAMAGED}: it holds something other than numbers") from error


def read_depth_png(
    data: bytes, pixel_size: float, depth_step: float, focal_length: float | None
) -> np.ndarray:
    import cv2

    header = _PNG_HEADER.match(data)
    if header is None:
        raise SampleError(f"{DAMAGED}: it does not start as a PNG does")
    if header[3] != _GREY_16_BITS:
        raise SampleError(f"a photo, not a 16-bit grey depth image. {FOR_PHOTOS}")
    check_size(int.from_bytes(header[1]) * int.from_bytes(header[2]))
    levels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH) if b"IEND" in data else None
    if levels is None:
        raise SampleError(DAMAGED)
    valid = levels > 0
    rows, columns = np.nonzero(valid)
    depth = levels[valid] * float(depth_step)
    pitch = np.abs(depth) / focal_length if focal_length else pixel_size
    middle_row, middle_column = (np.array(levels.shape) - 1) / 2
    return np.column_stack([(columns - middle_column) * pitch, (middle_row - rows) * pitch, -depth])


def read_xyz(data: bytes) -> np.ndarray:
    """A point on each line. Titles above them, and colours or normals after them, are skipped."""
    from physid_dask.samples.scan_numbers import read_numbers

    check_size(lines := data.count(b"\n"))
    first = _XYZ_ROW.search(data, 0, _XYZ_HEADER_BYTES)
    if first is None:
        raise SampleError("the scan is empty: no line near the top starts with three numbers")
    check_last_number(data)
    decimal_comma = re.search(rb"\d[ \t;]+[-+\d]", first[0])
    text = data[first.start() :].translate(bytes.maketrans(b",;", b". " if decimal_comma else b"  "))
    columns = len(text[: len(first[0].splitlines()[0])].split())
    values = read_numbers(text, 0, min((lines + 1) * columns + 1, len(text)), columns)
    if values is not None and not len(values) % columns:
        return values.reshape(-1, columns)[:, :3]
    try:  # NumPy also knows NaN and comments.
        return np.loadtxt(io.BytesIO(text), ndmin=2)[:, :3]
    except ValueError as error:
        raise SampleError(f"{DAMAGED}: its lines are not all numbers, and as many as the first") from error
