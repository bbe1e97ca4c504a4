"""A product's code, read from a photo of its EAN-13 or DataMatrix."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from physid_dask.errors import SampleError, import_extra, some_of

LONGEST_SIDE = 3000


def read_product_code(data: bytes) -> str:
    """The one product code in a photo. Raises `SampleError` if there is none, or more than one.

    A worn EAN-13 can pass its checksum as another number. So the photo is read in several ways, and all
    readings must agree.
    """
    from physid_dask.samples.photo import decode_photo

    zxing = import_extra("zxingcpp", "barcodes")
    photo = decode_photo(data, LONGEST_SIDE)
    grey = np.rint(255 * photo.grey).astype(np.uint8)
    if photo.opaque is not None:
        grey[~photo.opaque] = 255
    formats = [zxing.BarcodeFormat.EAN13, zxing.BarcodeFormat.DataMatrix]
    texts = {
        barcode.text
        for view in chain(_rescaled(grey), _turned(grey))
        for binarizer in (zxing.Binarizer.LocalAverage, zxing.Binarizer.GlobalHistogram)
        for barcode in zxing.read_barcodes(view, formats=formats, binarizer=binarizer)
    }
    codes = sorted({code for text in texts if (code := _product_in(text))})
    if len(codes) > 1:
        raise SampleError(f"it reads as conflicting product codes ({some_of(codes)}); type the right one")
    if not codes:
        raise SampleError(
            "its code holds no product number" if texts else "no EAN-13 or DataMatrix can be read in it"
        )
    return codes[0]


def canonical_code(code: str) -> str:
    """A GTIN is the same number at 12, 13 and 14 digits, and is printed with spaces. Other text stays."""
    digits = re.sub(r"[ -]", "", code)
    return digits.lstrip("0").zfill(13) if _is_gtin(digits) else code


def _is_gtin(digits: str) -> bool:
    if not re.fullmatch(r"[0-9]{8,14}", digits):
        return False
    return sum(int(digit) * (1, 3)[at % 2] for at, digit in enumerate(reversed(digits))) % 10 == 0


def _product_in(text: str) -> str | None:
    numbers = [text, *re.findall(r"(?:^01|\(01\))([0-9]{14})", text)]
    if gtin := next((number for number in numbers if len(number) > 11 and _is_gtin(number)), None):
        return canonical_code(gtin)
    pharmacy_number = re.match(r"\[\)>.*?9N([0-9]{12})", text)
    return canonical_code(pharmacy_number[1]) if pharmacy_number else None


def _rescaled(grey: np.ndarray) -> Iterator[np.ndarray]:
    import cv2

    for zoom in (1, 2, 3):
        if zoom * max(grey.shape) <= LONGEST_SIDE:
            view = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
            yield view
            yield cv2.addWeighted(view, 2.5, cv2.GaussianBlur(view, (0, 0), 1.5 * zoom), -1.5, 0)


def _turned(grey: np.ndarray) -> Iterator[np.ndarray]:
    """The reader scans rows and columns, which miss bars at a slant."""
    import cv2

    height, width = grey.shape
    zoom = min(2, LONGEST_SIDE / np.hypot(width, height))
    side = int(zoom * np.hypot(width, height))
    for degrees in (22.5, 45, 67.5):
        pose = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, zoom)
        pose[:, 2] += (side - width) / 2, (side - height) / 2
        yield cv2.warpAffine(grey, pose, (side, side), flags=cv2.INTER_CUBIC, borderValue=(255,))
