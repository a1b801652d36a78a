"""Image files: headers, decoding to upright 8-bit RGB, and encoding without metadata."""

import io
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

import cv2
import numpy as np
import simplejpeg
import stringzilla
import xxhash
from isal import isal_zlib
from PIL import ExifTags, Image
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import IMAGELENGTH, IMAGEWIDTH, TiffImageFile

from insugen import limits
from insugen.errors import Fault
from insugen.geometry import Size

type Pixels = np.ndarray  # uint8, (height, width, 3) RGB or (height, width) for one plane

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".tif", ".tiff", ".webp"}
    | {".heic", ".heif", ".hif", ".avif"}
)
# Pictures that cannot be read, and are therefore named: mostly cameras' raw files.
UNREAD_SUFFIXES = frozenset(
    {".dng", ".raw", ".arw", ".cr2", ".cr3", ".nef", ".orf", ".pef", ".raf", ".rw2", ".iiq", ".3fr"}
    | {".jxl", ".jp2", ".gif", ".pgm", ".ppm", ".exr", ".psd"}
)
JPEG_QUALITY = 95

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "AVIF", "INSUGEN-HEIF")
_LOSSY = ("JPEG", "MPO", "AVIF", "HEIF")
_UPRIGHT = {  # what each EXIF orientation asks for
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SLIGHT_SHRINK = 1.25  # below this factor, bilinear sampling is all but area averaging
_REPLACE = "Replace the file with a good copy, or remove it."
# libjpeg also warns of oddities that many cameras write and that leave the picture whole.
_HARMLESS = re.compile(r"extraneous bytes before marker|Invalid SOS parameters|unknown JFIF revision")
_IS_MARKER = np.isin(np.arange(256), [0, 0xFF, *range(0xD0, 0xD9)], invert=True)  # by the byte after an 0xFF
_START_OF_SCAN = b"\xff\xda"
_PNG_RGB, _PNG_FILTER_UP = 2, 2
_JFIF, _ADOBE, _COMMENT, _END = 0xE0, 0xEE, 0xFE, 0xD9


class Header(NamedTuple):
    size: Size  # of the upright picture
    orientation: int
    lossless: bool
    plain_jpeg: bool  # grey or RGB, so libjpeg alone shows it right


def _open_heif(file: IO[bytes], name: str | bytes) -> ImageFile:
    from pi_heif import HeifImageFile  # only now, since it takes a tenth of a command's start

    return HeifImageFile(file, name)


Image.register_open("INSUGEN-HEIF", _open_heif, lambda start: start[4:8] == b"ftyp")


@contextmanager
def _opened(file: Path | bytes) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns of large frames and of odd EXIF
            with Image.open(io.BytesIO(file) if isinstance(file, bytes) else file, formats=_FORMATS) as image:
                limits.check_size(*image.size)
                if isinstance(image, TiffImageFile) and ExifTags.Base.Orientation not in image.tag_v2:
                    # Pillow turns a TIFF by its XMP too, which labelling tools and trainers do not.
                    image.getexif().pop(ExifTags.Base.Orientation, None)
                    image._size = image.tag_v2[IMAGEWIDTH], image.tag_v2[IMAGELENGTH]
                yield image
    except Image.UnidentifiedImageError:
        raise Fault("the file is not a JPEG, PNG, BMP, TIFF, WebP, HEIC or AVIF picture", _REPLACE) from None
    except Image.DecompressionBombError:
        raise Fault(
            f"the picture is over the limit of {limits.PIXELS:,} pixels", "Cut it into tiles."
        ) from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise Fault(f"the picture cannot be decoded ({error})", _REPLACE) from None


def read_header(file: Path | bytes) -> Header:
    with _opened(file) as image:
        orientation = _orientation(image)
        # Pillow turns a TIFF by itself.
        turned = orientation > 4 and image.format != "TIFF"
        return Header(
            size=(image.height, image.width) if turned else image.size,
            orientation=orientation,
            lossless=image.format not in _LOSSY,
            plain_jpeg=image.format in ("JPEG", "MPO") and image.mode in ("L", "RGB"),
        )


def _orientation(image: Image.Image) -> int:
    """From EXIF that comes before the pixels. Viewers ignore a turn that is stated anywhere else."""
    exif = image.getexif() if image.format == "TIFF" else Image.Exif()
    with suppress(SyntaxError, struct.error):  # and they show a photo whose EXIF is damaged
        if data := image.info.get("exif"):
            exif.load(data)
    tag = exif.get(ExifTags.Base.Orientation)
    return tag if isinstance(tag, int) and tag in _UPRIGHT else 1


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
        return _shown(Image.fromarray(_decode_jpeg(data, at_least)), header.orientation)
    with _opened(data) as image:
        return _shown(image, 1 if image.format == "TIFF" else header.orientation)


def identity(data: bytes, header: Header, pixels: Pixels | None = None) -> str:
    """A hash of the picture alone: the same without the file's metadata, and in any lossless format."""
    if header.plain_jpeg:
        scan = bare_jpeg(data)
        return xxhash.xxh3_128_hexdigest(memoryview(scan)[scan.find(_START_OF_SCAN) :])
    return xxhash.xxh3_128_hexdigest(
        np.ascontiguousarray(decode(data, header) if pixels is None else pixels).data
    )


def stored_values(file: Path) -> tuple[np.ndarray, bytes]:
    """A picture's numbers as they are stored, and its RGB palette, for masks."""
    with _opened(file) as image:
        palette = image.getpalette() if image.mode == "P" else None
        return np.asarray(image.convert("L") if image.mode == "1" else image), bytes(palette or ())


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


def _eight_bits(values: np.ndarray, full: float) -> Pixels:
    """Thermal and 12-bit pictures use a small part of the `full` range, which viewers stretch."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        return np.zeros(values.shape, np.uint8)
    low, high = np.percentile(finite, (0.1, 99.9))  # a few dead pixels must not decide
    if low == high:
        low, high = float(finite.min()), float(finite.max())
    if low >= 0 and high <= full and not 0 < high - low < full / 2:
        low, high = 0, full
    scaled = (np.nan_to_num(values, nan=low).clip(low, high).astype(np.float32) - low) * (
        255 / (high - low or 1)
    )
    return scaled.round().astype(np.uint8)


def _shown(image: Image.Image, orientation: int) -> Pixels:
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_eight_bits(np.asarray(image), 1 if image.mode == "F" else 65535))
    if orientation in _UPRIGHT:
        image = image.transpose(_UPRIGHT[orientation])
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def bare_jpeg(data: bytes) -> bytes:
    """The first compressed picture in a JPEG, without EXIF, XMP, comments or further frames."""
    kept, position, values = [data[:2]], 2, np.frombuffer(data, np.uint8)
    starts = np.flatnonzero(values[:-1] == 0xFF)
    for start in starts[_IS_MARKER[values[starts + 1]]].tolist():
        if start < position:
            continue
        code = data[start + 1]
        kept.append(data[position:start])
        if code == _END:
            return b"".join([*kept, data[start : start + 2]])
        position = start + 2 + int.from_bytes(data[start + 2 : start + 4], "big")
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
    return area_resized(pixels, size)


def area_resized(pixels: Pixels, size: Size) -> Pixels:
    """Area averaging: exact for a half, a third or a quarter, and otherwise to about 45 dB on photos.

    OpenCV's own is fast only for a halving. So this halves, and takes one bilinear step to twice the size.
    """
    factors = pixels.shape[1] / size[0], pixels.shape[0] / size[1]
    if max(factors) < _SLIGHT_SHRINK:
        return cv2.resize(pixels, size)
    if not set(factors) <= {1, 2, 3, 4}:
        double = 2 * size[0], 2 * size[1]
        while (sides := pixels.shape[1::-1]) != double:
            halved = [side // 2 if side >= 2 * end else side for side, end in zip(sides, double, strict=True)]
            pixels = cv2.resize(pixels, double if tuple(halved) == sides else halved)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def looked_up(pixels: Pixels, table: np.ndarray) -> Pixels:
    """Each value replaced by its entry in a uint8 table, three times as fast as by `cv2.LUT`."""
    result = np.array(pixels, order="C")
    stringzilla.translate(result.reshape(-1).data, table.tobytes(), inplace=True)
    return result
