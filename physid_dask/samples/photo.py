"""Photo files to upright pixels, whatever the format, depth or orientation they were saved in."""

import io
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from physid_dask.errors import SampleError

MAX_PIXELS = 100_000_000
MIN_SIDE = 16
BLANK_DEVIATION = 1 / 255

_TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
_PILLOW_FORMATS = ["JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP"]
_JPEG = b"\xff\xd8"
_WHITES = [2**bits - 1 for bits in (1, 8, 10, 12, 14, 16)]
_PNG_DEPTH_OFFSET = 24
_SEPARATE_PLANES = 2
_WHITE_IS_ZERO = 0


@dataclass(frozen=True, eq=False)
class Photo:
    """An upright photo, perhaps shrunk."""

    rgb: np.ndarray
    """float32 (height, width, 3) in 0..1, composited on black."""
    opaque: np.ndarray | None
    """bool (height, width), or None where the photo has no transparency."""
    size: tuple[int, int]
    """Width and height of the upright photo before shrinking."""
    scale: float
    """These pixels for each pixel of the upright photo, at most 1."""

    @cached_property
    def grey(self) -> np.ndarray:
        """float32 (height, width) luma."""
        return cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)


def decode_photo(data: bytes, longest: int | None = None) -> Photo:
    """Decode a photo file, shrunk if need be so that its longer side is at most `longest`.

    Raises `SampleError` for a file that is unreadable, blank, tiny or too large.
    """
    photo = _open(data, longest)
    # A share of 1 / n of the rows deviates at most the root of n times as much as the whole.
    if all(cv2.meanStdDev(photo.rgb[::n])[1].max() < BLANK_DEVIATION * n**0.5 for n in (16, 1)):
        raise SampleError("the photo is blank")
    return photo


def decode_mask(data: bytes) -> np.ndarray:
    """The upright, full-size image's non-zero pixels. Unlike a photo, a mask may be all but uniform."""
    pixels = _open(data, None).grey
    # JPEG's noise round an edge is not zero.
    return np.asarray(pixels > (pixels.max() / 2 if data.startswith(_JPEG) else 0))


def _open(data: bytes, longest: int | None) -> Photo:
    if not data:
        raise SampleError("the file is empty")
    formats = _formats_to_try(data)
    try:
        with Image.open(io.BytesIO(data), formats=formats) as image:
            return _decode(image, data, longest)
    except (SampleError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise SampleError(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise SampleError("not a readable JPEG, PNG, TIFF, BMP, PGM, PPM, WebP or HEIC photo") from None
    except Exception as error:  # The decoders raise a dozen types for damaged files.
        raise SampleError("the file is damaged or truncated") from error


def _formats_to_try(data: bytes) -> list[str]:
    if data[4:8] != b"ftyp":
        return _PILLOW_FORMATS
    import pillow_heif

    pillow_heif.register_heif_opener()
    return ["HEIF"]


def _decode(image: Image.Image, data: bytes, longest: int | None) -> Photo:
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise SampleError(f"{width} x {height} pixels is {_TOO_LARGE}")
    if min(width, height) < MIN_SIDE:
        raise SampleError(f"{width} x {height} pixels is too small: each side needs {MIN_SIDE}")
    scale = min(1.0, longest / max(width, height)) if longest else 1.0
    target = max(1, round(width * scale)), max(1, round(height * scale))
    # A JPEG decodes at 1/2, 1/4 or 1/8 of its size for a fraction of the work.
    draft = image.draft(None, target)
    extent = draft[1][2:] if draft else image.size

    colour, alpha = _channels(image, data)
    white = _white(colour)
    opaque = None
    if alpha is not None and alpha.min() < (solid := np.iinfo(alpha.dtype).max):
        # Before shrinking, or the colours hidden under transparency bleed into the edge.
        colour = cv2.multiply(colour, cv2.merge([alpha] * 3), scale=1 / solid)
        opaque = _shrink(alpha, extent, target) > solid // 2
    colour = _shrink(colour, extent, target)

    # The TIFF and HEIC decoders turn the pixels themselves.
    turned = image.format in ("TIFF", "HEIF")
    orientation = 1 if turned else image.getexif().get(ExifTags.Base.Orientation, 1)
    colour = _upright(colour, orientation)
    if colour.ndim == 2:
        colour = cv2.cvtColor(colour, cv2.COLOR_GRAY2RGB)
    return Photo(
        rgb=np.divide(colour, white, dtype=np.float32),
        opaque=None if opaque is None else _upright(opaque, orientation),
        size=(height, width) if orientation in (5, 6, 7, 8) else (width, height),
        scale=scale,
    )


def _channels(image: Image.Image, data: bytes) -> tuple[np.ndarray, np.ndarray | None]:
    """Grey or RGB pixels at the file's own depth, and the alpha of RGB ones that have it."""
    tiff_tags = getattr(image, "tag_v2", {})
    if _needs_opencv(image, data):
        if tiff_tags.get(ExifTags.Base.PlanarConfiguration) == _SEPARATE_PLANES:  # OpenCV would scramble it.
            raise SampleError("a 16-bit TIFF with separate colour planes: save it with interleaved pixels")
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        if pixels is None:
            raise OSError("OpenCV cannot decode the file")
        if pixels.ndim == 3:
            pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
    elif image.mode.startswith("I;16"):
        pixels = np.asarray(image).astype(np.uint16)
        if tiff_tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO:
            pixels = ~pixels
    elif image.mode in ("I", "F"):
        pixels = np.nan_to_num(np.asarray(image, np.float32), posinf=0).clip(0)
    else:
        mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
        pixels = np.asarray(image if image.mode == mode else image.convert(mode))
    return (pixels[..., :3], pixels[..., 3]) if pixels.shape[2:] == (4,) else (pixels, None)


def _needs_opencv(image: Any, data: bytes) -> bool:
    """Pillow keeps only the top 8 bits of 16-bit colour, and reads most deep PGMs in a Python loop."""
    if image.format == "PPM" and image.mode in ("I", "RGB"):
        arguments = image.tile[0][3]
        return isinstance(arguments, tuple) and arguments[1] > 255
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ())
    return image.format == "PNG" and data[_PNG_DEPTH_OFFSET] == 16


def _white(colour: np.ndarray) -> float:
    """The value of white. Cameras leave 10, 12 or 14 bits unscaled in a 16-bit file."""
    if colour.dtype == np.uint8:
        return 255
    brightest = float(colour.max())
    return next((white for white in _WHITES if brightest <= white), brightest)


def _shrink(pixels: np.ndarray, extent: tuple[float, ...], target: tuple[int, int]) -> np.ndarray:
    """Area averages. The photo spans `extent`, which in a JPEG draft ends within the last pixel."""
    if extent != target:
        across, down = target[0] / extent[0], target[1] / extent[1]
        pixels = cv2.resize(pixels, None, fx=across, fy=down, interpolation=cv2.INTER_AREA)
    return pixels[: target[1], : target[0]]


def _upright(pixels: np.ndarray, orientation: object) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)
