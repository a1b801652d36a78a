"""Image files: headers, decoding to upright 8-bit RGB, and encoding without metadata."""

from __future__ import annotations

import io
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
import simplejpeg
from isal import isal_zlib
from PIL import ExifTags, Image, ImageOps

from insugen import limits
from insugen.errors import Fault
from insugen.geometry import Size

Pixels: TypeAlias = np.ndarray  # uint8, (height, width, 3) RGB or (height, width) for one plane

SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".tif", ".tiff", ".webp"})
JPEG_QUALITY = 95

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF")
_REPLACE = "Replace the file with a good copy, or remove it."
# libjpeg also warns of oddities that many cameras write and that leave the picture whole.
_HARMLESS = re.compile(r"extraneous bytes before marker|Invalid SOS parameters|unknown JFIF revision")
_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd8]")
_PNG_RGB, _PNG_FILTER_UP = 2, 2
_JFIF, _ADOBE, _COMMENT, _END = 0xE0, 0xEE, 0xFE, 0xD9


class Header(NamedTuple):
    size: Size  # of the upright picture
    orientation: int
    lossless: bool
    plain_jpeg: bool  # grey or RGB, so libjpeg alone shows it right


@contextmanager
def _opened(file: Path | bytes) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns of large frames and of odd EXIF
            with Image.open(io.BytesIO(file) if isinstance(file, bytes) else file, formats=_FORMATS) as image:
                limits.check_size(*image.size)
                yield image
    except Image.UnidentifiedImageError:
        raise Fault("the file is not a JPEG, PNG, BMP, TIFF or WebP picture", _REPLACE) from None
    except Image.DecompressionBombError:
        raise Fault(
            f"the picture is over the limit of {limits.PIXELS:,} pixels", "Cut it into tiles."
        ) from None
    except (OSError, SyntaxError, ValueError) as error:
        raise Fault(f"the picture cannot be decoded ({error})", _REPLACE) from None


def read_header(file: Path | bytes) -> Header:
    with _opened(file) as image:
        # The PNG plugin's own getexif decodes the whole picture.
        tag = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
        orientation = tag if isinstance(tag, int) and 2 <= tag <= 8 else 1
        # Pillow gives a TIFF's size already upright.
        turned = orientation > 4 and image.format != "TIFF"
        jpeg = image.format in ("JPEG", "MPO")
        return Header(
            size=(image.height, image.width) if turned else image.size,
            orientation=orientation,
            lossless=not jpeg,
            plain_jpeg=jpeg and image.mode in ("L", "RGB"),
        )


def capture_time(file: Path) -> datetime | None:
    with _opened(file) as image:
        exif = image.getexif()
        text = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal) or exif.get(
            ExifTags.Base.DateTime
        )
    try:
        return datetime.strptime(str(text)[:19], "%Y:%m:%d %H:%M:%S")
    except ValueError:
        return None


def decode(data: bytes, header: Header, at_least: int = 0) -> Pixels:
    """The picture that a viewer shows. With `at_least`, a JPEG may come reduced to sides that long."""
    if header.plain_jpeg and header.orientation == 1:
        return _decode_jpeg(data, at_least)
    if header.plain_jpeg:
        stored = Image.fromarray(_decode_jpeg(data, at_least))
        stored.getexif()[ExifTags.Base.Orientation] = header.orientation
        return _upright_rgb(stored)
    with _opened(data) as image:
        return _upright_rgb(image)


def decode_mask(data: bytes) -> Pixels:
    with _opened(data) as image:
        return (np.asarray(image.convert("L")) > 0).view(np.uint8)


def _decode_jpeg(data: bytes, at_least: int) -> Pixels:
    smallest = {"min_width": at_least, "min_height": at_least}
    try:
        return simplejpeg.decode_jpeg(data, **smallest)
    except ValueError as error:
        if not _HARMLESS.search(str(error)) and "subsampling" not in str(error):
            raise Fault(f"the JPEG is truncated or damaged ({error})", _REPLACE) from None
    with _opened(data) as image:
        return np.asarray(image.convert("RGB"))


def _upright_rgb(image: Image.Image) -> Pixels:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # converting would clip 16-bit grey to white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def bare_jpeg(data: bytes) -> bytes:
    """The first compressed picture in a JPEG, without EXIF, XMP, comments or further frames."""
    kept, position = [data[:2]], 2
    while marker := _MARKER.search(data, position):
        start, code = marker.start(), data[marker.end() - 1]
        kept.append(data[position:start])
        if code == _END:
            return b"".join([*kept, marker.group()])
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2], "big")
        # The JFIF and Adobe segments say how to read the colours.
        if code in (_JFIF, _ADOBE) or not (_JFIF < code <= 0xEF or code == _COMMENT):
            kept.append(data[start:position])
    raise Fault("the JPEG is truncated", _REPLACE)


def encode_jpeg(pixels: Pixels, quality: int = JPEG_QUALITY) -> bytes:
    return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, colorsubsampling="420")


def encode_jpeg_planes(luma: Pixels, blue: Pixels, red: Pixels) -> bytes:
    """A JPEG from its luma plane and its half-size chroma planes."""
    return simplejpeg.encode_jpeg_yuv_planes(luma, blue, red, JPEG_QUALITY)


def encode_png(pixels: Pixels) -> bytes:
    """ISA-L deflates six times as fast as the zlib in OpenCV, to the same size."""
    height, width = pixels.shape[:2]
    rows = pixels.reshape(height, -1)
    filtered = np.empty((height, rows.shape[1] + 1), np.uint8)
    filtered[:, 0], filtered[0, 1:] = _PNG_FILTER_UP, rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    chunks = (
        b"IHDR" + struct.pack(">2I5B", width, height, 8, _PNG_RGB, 0, 0, 0),
        b"IDAT" + isal_zlib.compress(filtered.data, 1),
        b"IEND",
    )
    framed = ((struct.pack(">I", len(c) - 4), c, struct.pack(">I", isal_zlib.crc32(c))) for c in chunks)
    return b"".join([b"\x89PNG\r\n\x1a\n", *chain.from_iterable(framed)])


def half_of(data: bytes, left: bool) -> bytes:
    """One half of a side-by-side pair, as a lossless image file."""
    pixels = decode(data, read_header(data))
    width = pixels.shape[1] // 2
    return encode_png(pixels[:, :width] if left else pixels[:, -width:])


def thumbnail(data: bytes, longest: int) -> Pixels:
    header = read_header(data)
    return shrink(
        decode(data, header, at_least=max(1, longest * min(header.size) // max(header.size))), longest
    )


def shrink(pixels: Pixels, longest: int) -> Pixels:
    """The picture, reduced by area averaging until no side is over `longest`."""
    height, width = pixels.shape[:2]
    factor = min(1.0, longest / max(width, height))
    size = max(1, round(width * factor)), max(1, round(height * factor))
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
