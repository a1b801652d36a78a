import io

import cv2
import numpy as np
import pytest
from helpers import apply, sample_of, texture
from PIL import Image

from insugen import images
from insugen.dataset import Instance
from insugen.synthesis import draw_scene

VALUES = {
    "equalize": {},
    "blur": {"kernel": 7},
    "translate": {},
    "scale": {"factor": 2},
    "cutout": {"size": 40},
    "rotate": {"angle": 25},
    "flip": {"direction": "both"},
    "resize": {"width": 100, "height": 80, "mode": "pad"},
    "light": {"brightness": 1.2, "gamma": 0.8},
}


def test_equalize_flattens_v_alone():
    pixels = texture(size=(200, 160)) // 2 + 40
    result = apply("equalize", sample_of(pixels)).picture.pixels
    value, before = result.max(axis=2), pixels.max(axis=2)
    ranks = np.searchsorted(np.sort(before, axis=None), before, side="right") / before.size * 255
    assert np.abs(value - ranks).max() < 2
    bright = value > 100
    shares = [(p / np.maximum(p.max(axis=2, keepdims=True), 1))[bright] for p in (pixels, result)]
    assert np.abs(shares[0] - shares[1]).max() < 0.04


@pytest.mark.parametrize("kernel", [3, 7, 11])
def test_blur_is_a_gaussian_of_sigma_five(kernel):
    line = np.zeros((31, 31, 3), np.uint8)
    line[:, 15] = 255
    taps = np.exp(-((np.arange(kernel) - kernel // 2) ** 2) / 50)
    expected = np.pad(255 * taps / taps.sum(), 15 - kernel // 2)
    assert apply("blur", sample_of(line), kernel=kernel).picture.pixels[9, :, 0] == pytest.approx(
        expected, abs=1.5
    )


def test_translate_draws_every_shift_that_keeps_the_objects_whole():
    pixels, shifts = texture(), set()
    sample = sample_of(pixels, Instance("a", (2, 1, 50, 40)), Instance("b", (60, 50, 97, 79)))
    for seed in range(300):
        moved = apply("translate", sample, seed)
        dx, dy = moved.matrix[:, 2].astype(int)
        shifts.add((dx, dy))
        assert moved.instances[0].box == (2 + dx, 1 + dy, 50 + dx, 40 + dy)
        padded = np.pad(pixels, ((5, 5), (5, 5), (0, 0)))
        assert np.array_equal(moved.picture.pixels, padded[5 - dy : 85 - dy, 5 - dx : 105 - dx])
    assert shifts == {(dx, dy) for dx in range(-2, 4) for dy in (-1, 0, 1)}


def test_halving_averages_areas_and_fills_with_zeros():
    pixels = np.random.default_rng(0).integers(1, 256, (80, 100, 3), np.uint8)
    expected = np.pad(pixels.reshape(40, 2, 50, 2, 3).mean(axis=(1, 3)), ((20, 20), (25, 25), (0, 0)))
    assert np.abs(apply("scale", sample_of(pixels), factor=0.5).picture.pixels - expected).max() <= 0.5


def test_doubling_is_bilinear_about_the_centre():
    pixels = texture()
    expected = np.asarray(Image.fromarray(pixels).resize((200, 160), Image.Resampling.BILINEAR))[
        40:120, 50:150
    ]
    assert (
        np.abs(apply("scale", sample_of(pixels), factor=2).picture.pixels - expected.astype(int)).max() <= 1
    )


def test_a_cutout_is_one_square_at_least_half_inside():
    areas = []
    for seed in range(100):
        black = ~apply("cutout", sample_of(texture(size=(240, 200))), seed, size=100).picture.pixels.any(
            axis=2
        )
        assert black.sum() == black.any(axis=0).sum() * black.any(axis=1).sum()
        areas.append(black.sum())
    assert 5000 <= min(areas) < 6000
    assert max(areas) == 10000


def test_flips_are_reversed_slices():
    pixels = texture()
    assert np.array_equal(
        apply("flip", sample_of(pixels), direction="horizontal").picture.pixels, pixels[:, ::-1]
    )
    assert np.array_equal(apply("flip", sample_of(pixels), direction="vertical").picture.pixels, pixels[::-1])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, VALUES[name]) for name in ("translate", "scale", "cutout", "rotate", "flip")),
        *(("blur", {"kernel": kernel}) for kernel in (3, 7, 11)),
        ("scale", {"factor": 0.5}),
    ],
)
def test_jpeg_from_planes_is_as_good_as_from_pixels(name, values):
    scene = draw_scene(5, (480, 360))
    picture = apply(name, sample_of(scene.pixels, *scene.instances), 1, **values).picture
    fast, plain = (
        cv2.PSNR(np.asarray(Image.open(io.BytesIO(data))), picture.pixels)
        for data in (picture.encode("jpg"), images.encode_jpeg(picture.pixels))
    )
    assert fast > plain - 0.5


def test_tiles_cover_the_picture_at_its_own_resolution():
    pixels, covered = texture(size=(250, 160)), np.zeros((160, 250), int)
    made = apply("tile", sample_of(pixels, Instance("a", (200, 120, 220, 140))), size=100, overlap=0.2)
    for tile in made:
        left, top = -tile.matrix[:, 2].astype(int)
        assert np.array_equal(tile.picture.pixels, pixels[top : top + 100, left : left + 100])
        covered[top : top + 100, left : left + 100] += 1
    assert len(made) == 6 and covered.min() == 1
    assert [instance.box for tile in made for instance in tile.instances] == [(50, 60, 70, 80)]


@pytest.mark.parametrize("zoom", [0.25, 0.5])
def test_a_reduced_stand_in_is_blurred_like_the_photo(zoom):
    sample = sample_of(draw_scene(5, (480, 360)).pixels)
    exact = apply("blur", sample, kernel=11).reduced(zoom).picture.pixels
    small = sample.reduced(zoom)
    errors = [cv2.norm(s.picture.pixels, exact) for s in (apply("blur", small, kernel=11), small)]
    assert errors[0] < errors[1] / 3
