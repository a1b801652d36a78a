import io
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import labelled, pixels_of, put, put_photo, texture, voc
from PIL import ExifTags, Image, ImageOps

import insugen
from insugen import DataError, images
from insugen.operators.picture import StoredPicture
from insugen.operators.sample import Sample


def converted(src, out, **options):
    [record] = insugen.convert(src, out, **options).records
    return out / record["file"]


def exif(**tags):
    data = Image.Exif()
    data.update({ExifTags.Base[name]: value for name, value in tags.items()})
    return data


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_labels_lie_on_the_upright_picture(orientation, suffix, src, out):
    photo = put_photo(src / f"a.{suffix}", exif=exif(Orientation=orientation))
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(photo.read_bytes()))))
    assert upright.shape[0] == (100 if orientation > 4 else 80)
    put(src / "a.xml", voc(("a", (5, 6, 70, 75)), size=upright.shape[1::-1]))
    written = converted(src, out, image_format="png")
    assert np.abs(pixels_of(written).astype(int) - upright).max() <= 2
    assert not Image.open(written).getexif()


@pytest.mark.parametrize("size", [(100, 80), (0, 0)])
def test_labels_that_fit_only_the_stored_frame_are_an_error(size, src):
    put_photo(src / "a.jpg", exif=exif(Orientation=6))
    put(src / "a.xml", voc(("a", (50, 10, 99, 40)), size=size))
    with pytest.raises(DataError, match="only the stored 100x80 frame"):
        insugen.load(src)


GREY = texture()[..., 0]
RGB = Image.fromarray(texture())
PICTURES = {
    "mpo": (RGB, {"format": "MPO", "save_all": True, "append_images": [RGB.resize((20, 16))]}, texture()),
    "bmp": (RGB, {"format": "BMP"}, texture()),
    "grey": (Image.fromarray(GREY), {"format": "JPEG"}, GREY[..., None]),
    "cmyk": (RGB.convert("CMYK"), {"format": "JPEG"}, texture()),
    "progressive": (RGB, {"format": "JPEG", "progressive": True}, texture()),
    "palette": (RGB.quantize(), {"format": "PNG"}, np.asarray(RGB.quantize().convert("RGB"))),
    "alpha": (RGB.convert("RGBA"), {"format": "PNG"}, texture()),
    "16-bit": (Image.fromarray(GREY.astype(np.uint16) * 257), {"format": "PNG"}, GREY[..., None]),
}


@pytest.mark.parametrize("kind", PICTURES)
def test_any_picture_named_jpg_reads_as_a_viewer_shows_it(kind, src, out):
    image, saving, expected = PICTURES[kind]
    image.save(labelled(src / "a.JPG"), quality=98, subsampling=0, **saving)
    written = converted(src, out)
    assert np.abs(pixels_of(written).astype(int) - expected).mean() < 5
    assert getattr(Image.open(written), "n_frames", 1) == 1


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_truncated_photo_is_named_and_the_others_are_done(suffix, src, out):
    labelled(src / "good.jpg")
    bad = labelled(src / f"bad.{suffix}", seed=1)
    bad.write_bytes(bad.read_bytes()[:-400])
    with pytest.raises(DataError, match=f"bad.{suffix}"):
        insugen.convert(src, out)
    assert [path.name for path in (out / "JPEGImages").iterdir()] == ["good.jpg"]


def test_an_unchanged_jpeg_is_copied_without_its_location(src, out):
    tags = exif(Make="DJI")
    tags.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "SECRET"
    photo = labelled(src / "a.jpg", exif=tags, xmp=b"<x>SECRET</x>", comment="SECRET", quality=60)
    assert photo.read_bytes().count(b"SECRET") == 3
    written = converted(src, out)
    assert np.array_equal(pixels_of(written), pixels_of(photo))
    assert written.read_bytes()[-500:] == photo.read_bytes()[-500:]
    assert not written.is_symlink() and written.stat().st_nlink == 1
    assert not any(b"SECRET" in path.read_bytes() for path in out.rglob("*.*") if path.is_file())


def test_a_lossless_source_stays_lossless(src, out):
    labelled(src / "a.bmp")
    written = converted(src, out)
    assert written.suffix == ".png"
    assert np.array_equal(pixels_of(written), texture())


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (9, 1), (33, 50)])
def test_png_is_exact_and_well_formed(shape):
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)[:, ::-1]
    data = images.encode_png(pixels)
    Image.open(io.BytesIO(data)).verify()
    assert np.array_equal(pixels_of(io.BytesIO(data)), pixels)


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_large_frame_is_decoded_reduced_for_a_network(orientation, src):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = put_photo(src / "a.jpg", size=(2000, 1130), exif=exif, quality=95).read_bytes()
    picture = StoredPicture(data)
    assert max(picture.coarse(0.1).shape) == 500 and max(picture.coarse(0.3).shape) == 2000
    small = Sample(picture, ()).reduced(0.1).picture
    assert cv2.PSNR(small.pixels, cv2.resize(picture.pixels, small.size, interpolation=cv2.INTER_AREA)) > 38


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("turn", [3, 6])
def test_a_turn_stated_only_in_xmp_is_ignored(turn, suffix, src, out):
    xmp = f'<x:xmpmeta><rdf:Description tiff:Orientation="{turn}"/></x:xmpmeta>'.encode()
    saving = {"tiffinfo": {700: xmp}} if suffix == "tif" else {"xmp": xmp, "quality": 100, "subsampling": 0}
    labelled(src / f"a.{suffix}", lossless=True, **saving)
    assert np.abs(pixels_of(converted(src, out, image_format="png")).astype(int) - texture()).max() <= 4


def test_a_turn_stated_after_a_pngs_pixels_is_ignored(src, out):
    data = labelled(src / "a.png").read_bytes()
    body = b"eXIf" + exif(Orientation=6).tobytes()[6:]
    chunk = (len(body) - 4).to_bytes(4, "big") + body + zlib.crc32(body).to_bytes(4, "big")
    put(src / "a.png", data[:-12] + chunk + data[-12:])
    assert np.array_equal(pixels_of(converted(src, out, format="coco")), texture())


@pytest.mark.parametrize(
    ("suffix", "low", "high", "kind"),
    [
        ("tif", 7400, 8100, np.uint16),
        ("png", 0, 4095, np.uint16),
        ("png", 29000, 35000, np.uint16),
        ("tif", -12.5, 19.5, np.float32),
        ("tif", 0, 1, np.float32),
        ("tif", -900, 90000, np.int32),
    ],
)
def test_thermal_values_are_stretched(suffix, low, high, kind, src, out):
    ramp = np.tile(np.linspace(0, 1, 100), (80, 1))
    values = (low + ramp * (high - low)).astype(kind)
    values[0, 0] = np.nan if kind == np.float32 else 65535  # a dead pixel
    Image.fromarray(values).save(labelled(src / f"a.{suffix}"))
    assert np.abs(pixels_of(converted(src, out, format="coco"))[1:, :, 0] - 255 * ramp[1:]).max() <= 1


@pytest.mark.parametrize("orientation", [1, 6])
def test_avif_is_read_upright(orientation):
    file = io.BytesIO()
    RGB.save(file, "AVIF", quality=100, subsampling="4:4:4", exif=exif(Orientation=orientation))
    header = images.read_header(file.getvalue())
    expected = np.rot90(texture(), -1 if orientation == 6 else 0)
    assert header.size == expected.shape[1::-1] and not header.lossless
    assert np.abs(images.decode(file.getvalue(), header).astype(int) - expected).mean() < 2


def test_heic_is_read_upright():
    """The file holds a 64x48 picture whose left half is white, and says to turn it clockwise."""
    data = (Path(__file__).parent / "half-white.heic").read_bytes()
    header = images.read_header(data)
    pixels = images.decode(data, header)
    assert header.size == (48, 64) == pixels.shape[1::-1]
    assert pixels[:30].min() > 240 and pixels[34:].max() < 15
