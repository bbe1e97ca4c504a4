import io
import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from physid_dask.errors import SampleError
from physid_dask.samples.photo import decode_mask, decode_photo

pillow_heif.register_heif_opener()

ORIENTATION = 274
# The largest mean error, in 8-bit levels.
TOLERANCE = {"PNG": 0, "TIFF": 0, "BMP": 0, "PPM": 0, "JPEG": 4, "WEBP": 4, "HEIF": 4}


def smooth(width=96, height=64):
    """Colours that survive lossy codecs and look different under every flip and turn."""
    coarse = np.random.default_rng(0).integers(20, 236, (3, 4, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_LINEAR)


def deep(bits, channels):
    return np.random.default_rng(1).integers(0, 2**bits, (24, 40, channels), np.uint16)


def saved(image, format="PNG", orientation=None, **options):
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image)
    if orientation is not None:
        exif = Image.Exif()
        exif[ORIENTATION] = orientation
        options["exif"] = exif.tobytes()
    if TOLERANCE.get(format):
        options["quality"] = 95
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def turned(pixels, orientation):
    image = Image.fromarray(pixels)
    image.getexif()[ORIENTATION] = orientation
    return np.asarray(ImageOps.exif_transpose(image))


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png16(pixels, orientation=1, size=None):
    height, width, channels = pixels.shape
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", *(size or (width, height)), 16, colour_type, 0, 0, 0),
        b"eXIf": b"MM" + struct.pack(">HIHHHIHHI", 42, 8, 1, ORIENTATION, 3, 1, orientation, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks.items())


def tiff16(pixels, orientation=1, order="<", more_tags=()):
    height, width, channels = pixels.shape
    body = pixels.astype(order + "u2").tobytes()
    tags = {256: width, 257: height, 258: 16, 259: 1, 262: 1 if channels == 1 else 2, 273: 8}
    tags |= {ORIENTATION: orientation, 277: channels, 278: height, 279: len(body)}
    tags.update(more_tags)
    head = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, 8 + len(body))
    entries = b"".join(struct.pack(order + "HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    return head + body + struct.pack(order + "H", len(tags)) + entries + bytes(4)


def big_endian_tiff16(pixels, orientation=1):
    return tiff16(pixels, orientation, ">")


def pnm16(pixels, white=65535):
    height, width, channels = pixels.shape
    head = f"P{5 if channels == 1 else 6}\n{width} {height}\n{white}\n"
    return head.encode() + pixels.astype(">u2").tobytes()


def error_in_levels(photo, expected):
    assert photo.rgb.shape == expected.shape
    return np.abs(np.rint(photo.rgb * 255) - expected).mean()


@pytest.mark.parametrize("format", TOLERANCE)
def test_every_format_gives_the_same_pixels(format):
    photo = decode_photo(saved(smooth(), format))
    assert error_in_levels(photo, smooth()) <= TOLERANCE[format]
    assert (photo.rgb.dtype, photo.size, photo.scale, photo.opaque) == (np.float32, (96, 64), 1, None)


def test_grey_is_luma():
    photo = decode_photo(saved(smooth()))
    assert photo.grey.dtype == np.float32
    np.testing.assert_allclose(photo.grey, smooth() @ [0.299, 0.587, 0.114] / 255, atol=1e-6)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF"])
def test_orientation_is_applied_once(format, orientation):
    data, expected = saved(smooth(), format, orientation), turned(smooth(), orientation)
    assert error_in_levels(decode_photo(data), expected) <= TOLERANCE[format]
    half = decode_photo(data, 48)
    assert (half.size, half.scale) == (expected.shape[1::-1], 0.5)
    assert error_in_levels(half, np.asarray(Image.fromarray(expected).reduce(2))) <= TOLERANCE[format] + 1


@pytest.mark.parametrize("orientation", [0, 9])
def test_a_meaningless_orientation_is_ignored(orientation):
    assert error_in_levels(decode_photo(saved(smooth(), "PNG", orientation)), smooth()) == 0


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("encode", [png16, tiff16, big_endian_tiff16, pnm16])
def test_deep_files_keep_every_bit_and_their_contrast(encode, channels, bits):
    pixels = deep(bits, channels)
    expected = np.broadcast_to(pixels / (2**bits - 1), (24, 40, 3))
    np.testing.assert_allclose(decode_photo(encode(pixels)).rgb, expected, atol=1e-7)


@pytest.mark.parametrize("channels", [1, 3])
def test_pnm_that_declares_12_bits(channels):
    pixels = deep(12, channels)
    np.testing.assert_allclose(
        decode_photo(pnm16(pixels, 4095)).rgb[..., :channels], pixels / 4095, atol=1e-7
    )


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("encode", [png16, tiff16])
def test_deep_files_are_turned_once(encode, channels, orientation):
    pixels = deep(16, channels)
    expected = turned(pixels[..., 0], orientation)
    photo = decode_photo(encode(pixels, orientation))
    np.testing.assert_allclose(photo.rgb[..., 0], expected / 65535, atol=1e-7)
    assert photo.size == expected.shape[::-1]


def test_deep_tiff_where_zero_is_white():
    pixels = deep(16, 1)
    photo = decode_photo(tiff16(pixels, more_tags={262: 0}))
    np.testing.assert_allclose(photo.grey, 1 - pixels[..., 0] / 65535, atol=1e-6)


@pytest.mark.parametrize("white", [1, 255])
def test_floating_point_tiff(white):
    grey = smooth()[..., 0] / np.float32(255)
    np.testing.assert_allclose(decode_photo(saved(grey * white, "TIFF")).grey, grey, atol=1e-6)


@pytest.mark.parametrize(("mode", "format"), [("P", "PNG"), ("P", "BMP"), ("L", "PPM"), ("1", "TIFF")])
def test_palette_grey_and_bilevel(mode, format):
    image = Image.fromarray(smooth()).convert(mode)
    assert error_in_levels(decode_photo(saved(image, format)), np.asarray(image.convert("RGB"))) == 0


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_cmyk(format):
    data = saved(Image.fromarray(smooth()).convert("CMYK"), format)
    assert error_in_levels(decode_photo(data), smooth()) <= TOLERANCE[format]


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
def test_transparency_is_black_and_turns_with_the_photo(format):
    alpha = np.full((64, 96), 255, np.uint8)
    alpha[:16, :32], alpha[48:] = 0, 204
    photo = decode_photo(saved(np.dstack([smooth(), alpha]), format, 6))
    assert error_in_levels(photo, turned(smooth(), 6) * (turned(alpha, 6)[..., None] / 255)) <= 4
    np.testing.assert_array_equal(photo.opaque, turned(alpha, 6) > 0)
    assert not photo.rgb[~photo.opaque].any()


@pytest.mark.parametrize("channels", [2, 4])
def test_deep_transparency(channels):
    pixels = deep(12, channels)
    pixels[..., -1] = np.where(np.arange(40) < 10, 0, 65535)
    photo = decode_photo(png16(pixels))
    np.testing.assert_array_equal(photo.opaque, pixels[..., -1] > 0)
    np.testing.assert_allclose(photo.rgb[..., 0], pixels[..., 0] / 4095 * photo.opaque, atol=1e-7)


def test_transparent_palette_entry():
    image = Image.fromarray(smooth()).quantize(8)
    np.testing.assert_array_equal(decode_photo(saved(image, transparency=3)).opaque, np.asarray(image) != 3)


def test_solid_alpha_is_no_transparency():
    assert decode_photo(saved(Image.fromarray(smooth()).convert("RGBA"))).opaque is None


def test_hidden_colours_do_not_bleed_when_shrunk():
    pixels = np.zeros((32, 32, 4), np.uint8)
    pixels[:, :15], pixels[:, 15:] = (255, 0, 0, 0), (0, 255, 0, 255)
    photo = decode_photo(saved(pixels), 16)
    assert not photo.rgb[..., 0].any()
    assert photo.opaque.shape == (16, 16)


def test_never_enlarges():
    photo = decode_photo(saved(smooth()), 1000)
    assert (photo.rgb.shape, photo.scale) == ((64, 96, 3), 1)


@pytest.mark.parametrize("longest", [100, 125, 126, 333])
@pytest.mark.parametrize("format", ["JPEG", "BMP"])
def test_scale_leads_back_to_the_full_photo(format, longest):
    pixels = np.zeros((601, 1001), np.uint8)
    pixels[500:560, 900:960] = 255
    photo = decode_photo(saved(pixels, format), longest)
    assert photo.grey.shape == (round(601 * longest / 1001), longest)
    rows, columns = np.indices(photo.grey.shape) + 0.5
    assert np.average(columns, weights=photo.grey) == pytest.approx(930 * photo.scale, abs=0.1)
    assert np.average(rows, weights=photo.grey) == pytest.approx(530 * photo.scale, abs=0.5)


@pytest.mark.parametrize("format", TOLERANCE)
def test_truncated_files_fail(format):
    data = saved(smooth(), format)
    with pytest.raises(SampleError, match=r"truncated|not a readable"):
        decode_photo(data[: len(data) * 3 // 4], 32)


@pytest.mark.parametrize("encode", [png16, pnm16])
def test_truncated_deep_files_fail(encode):
    with pytest.raises(SampleError, match="truncated"):
        decode_photo(encode(deep(16, 3))[:2000])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not a readable JPEG"),
        (saved(smooth(), "GIF"), "not a readable JPEG"),
        (saved(np.full((64, 64, 3), (200, 30, 90), np.uint8), "JPEG"), "blank"),
        (saved(np.random.default_rng(0).integers(3, 5, (64, 64), np.uint8)), "blank"),
        (saved(np.dstack([smooth(), np.zeros((64, 96), np.uint8)])), "blank"),
        (tiff16(deep(16, 3), more_tags={284: 2}), "separate colour planes"),
        (saved(smooth(96, 15)), "96 x 15 pixels is too small"),
        (png16(deep(16, 1), size=(10_001, 10_000)), "10001 x 10000 .* limit of 100 megapixels"),
        (png16(deep(16, 1), size=(60_000, 60_000)), "limit of 100 megapixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_photos_say_why(data, reason):
    with pytest.raises(SampleError, match=reason):
        decode_photo(data)


@pytest.mark.parametrize(
    ("format", "colour"), [("PNG", (0, 0, 1)), ("PNG", (255, 255, 255)), ("JPEG", (255, 255, 255))]
)
def test_a_mask_is_what_was_painted(format, colour):
    painted = cv2.circle(np.zeros((64, 96, 3), np.uint8), (45, 30), 21, colour, -1)
    np.testing.assert_array_equal(decode_mask(saved(painted, format)), painted.any(axis=2))
