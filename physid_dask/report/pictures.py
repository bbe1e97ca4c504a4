"""Pixels as data URLs, and thumbnails of the samples' photos."""

import base64
import io
import os
import posixpath
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

import numpy as np
from PIL import Image

from physid_dask import files
from physid_dask.samples.formats import PHOTO_SUFFIXES

SIDE = 224
MOST_THUMBNAILS = 64


def data_url(rgb: np.ndarray, kind: str) -> str:
    Image.fromarray(rgb).save(buffer := io.BytesIO(), kind)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def thumbnails(data: str, paths: Iterable[str]) -> dict[str, str | None]:
    """By path as the manifest has it, and for the first few only. `data` is the manifest or the folder."""
    photos = (path for path in dict.fromkeys(paths) if posixpath.splitext(path)[1].lower() in PHOTO_SUFFIXES)
    wanted = list(islice(photos, MOST_THUMBNAILS))
    # Few threads, since each may hold a whole decoded photo.
    with ThreadPoolExecutor(4) as threads:
        return dict(zip(wanted, threads.map(partial(_thumbnail, data), wanted), strict=True))


def _thumbnail(data: str, written: str) -> str | None:
    from physid_dask.samples.photo import decode_photo

    try:
        folder = os.path.dirname(data) if files.is_file(data) else data
        path = files.resolve(written.replace("\\", "/"), folder)
        if not files.is_file(path):
            return None
        # Only decoded pixels reach the page: never a file's own bytes, nor its EXIF position.
        photo = decode_photo(files.read(path), SIDE)
    except Exception:  # Whatever has become of a photo, or of its bucket, the results stand.
        return None
    return data_url((255 * photo.rgb).round().astype(np.uint8), "jpeg")
