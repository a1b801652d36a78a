"""The interface in memory."""

import io
import re

import numpy as np
import pytest
import shapely
from helpers import bar, cli, contents, painted, put, put_photo, texture, voc, white_share
from PIL import Image

import insugen
from insugen import Instance, Sample, UsageError, geometry
from insugen.sources.loading import scan
from insugen.synthesis import draw_scene

IMAGE, BOX = texture(), (10, 20, 60, 40)


def test_from_boxes_to_variants():
    scene = draw_scene(4, (480, 360), angle=35)
    boxes = np.array([instance.box for instance in scene.instances][::-1], np.float32)
    instances = insugen.recover_outlines(scene.pixels, boxes)
    assert [instance.box for instance in instances] == list(map(tuple, boxes.tolist()))
    assert instances[-1].angle == pytest.approx(35, abs=3)
    sample, paper = Sample(scene.pixels, instances), insugen.load_recipe("paper")
    variants = {variant.name: variant for variant in paper.apply(sample, seed=0)}
    assert len(variants) == 9 and np.array_equal(variants["original"].image, scene.pixels)
    halved = variants["scale0.5"].instances[-1]
    assert halved.rectangle == pytest.approx(instances[-1].rectangle / 2 + (120, 90))
    again, other = (paper.apply(sample, seed=seed)[-1].image for seed in (0, 1))
    assert np.array_equal(again, variants["cutout"].image) and not np.array_equal(again, other)


@pytest.mark.parametrize("kind", [np.array, np.ndarray.tolist, shapely.Polygon])
def test_an_instance_keeps_the_polygon_that_it_is_given(kind):
    corners = bar((100, 80), 120, 12, 30)
    sample = Sample(painted((200, 160), corners), [Instance("a", geometry.bounds(corners), kind(corners))])
    [level] = insugen.load_recipe({"variants": {"a": [{"rotate": -30}]}}).apply(sample)
    assert level.instances[0].origin == "label"
    assert level.instances[0].box == pytest.approx((40, 74, 160, 86), abs=0.01)
    assert white_share(level.image, level.instances[0].outline) > 0.9


def test_a_datasets_photo_gives_a_sample_with_outlines(scenes, truths):
    photo = insugen.load(scenes).photos[0]
    sample, truth = photo.sample(), truths[photo.source]
    assert np.abs(sample.image.astype(int) - truth.pixels).mean() < 4
    assert (
        geometry.iou(*shapely.polygons([sample.instances[0].rectangle, truth.instances[0].rectangle])) > 0.7
    )


def test_a_sample_shows_itself_in_a_notebook():
    corners = bar((800, 500), 900, 100, 20)
    sample = Sample(np.zeros((1000, 1600, 3), np.uint8), [Instance("a", geometry.bounds(corners), corners)])
    shown = np.asarray(Image.open(io.BytesIO(sample._repr_png_())))
    rows, columns = np.nonzero((shown == (255, 0, 255)).all(axis=2))
    assert shown.shape == (500, 800, 3) and repr(sample) == "<Sample 1600x1000, 1 object>"
    assert geometry.bounds(np.c_[columns, rows]) == pytest.approx(geometry.bounds(corners / 2), abs=3)
    assert not sample.image.any()


def test_variants_share_no_pixels_with_the_photo_or_each_other():
    image = IMAGE.copy()
    variants = insugen.load_recipe({"variants": {"a": [], "b": [], "c": ["flip"]}}).apply(Sample(image))
    image[:], variants[0].image[:] = 0, 0
    assert np.array_equal(variants[1].image, IMAGE) and np.array_equal(variants[2].image, IMAGE[:, ::-1])


def test_views_of_an_array_are_taken_and_left_alone():
    view = IMAGE[::2, ::-1, ::-1]
    [flipped] = insugen.load_recipe({"variants": {"a": ["flip"]}}).apply(Sample(view))
    assert np.array_equal(flipped.image, view[:, ::-1]) and IMAGE.flags.writeable


@pytest.mark.parametrize(
    ("image", "boxes", "message"),
    [
        (Image.fromarray(IMAGE), [BOX], "is a Image.*numpy.asarray"),
        (None, [BOX], "is a NoneType"),
        (IMAGE / 255, [BOX], "float64 values from .* 0..255"),
        (IMAGE.astype(np.uint16) * 4, [BOX], "uint16"),
        (IMAGE[..., 0], [BOX], r"shape \(80, 100\)"),
        (IMAGE.transpose(2, 0, 1), [BOX], "channels last"),
        (IMAGE[:0], [], r"shape \(0, 100, 3\)"),
        (IMAGE, [BOX, (50, 20, 140, 40)], "Box 1 .* outside the picture, which is 100 pixels wide"),
        (IMAGE, [(-9, 20, 40, 40)], "outside the picture"),
        (IMAGE, [(50, 30, 20, 10)], "not x, y, width, height"),
        (IMAGE, [(0.1, 0.2, 0.5, 0.6)], "shares of the picture"),
        (IMAGE, [(1, 2, np.nan, 9)], "not a finite number"),
        (IMAGE, [(1, 2, 3)], "four numbers"),
        (IMAGE, BOX, "Even one box goes in a list"),
    ],
)
def test_a_bad_array_is_named(image, boxes, message):
    with pytest.raises(UsageError, match=message):
        insugen.recover_outlines(image, boxes)
    with pytest.raises(UsageError, match=message):
        Sample(image, [Instance("a", box) for box in boxes])


def test_other_misuses_are_named():
    with pytest.raises(UsageError, match="must be an insugen"):
        Sample(IMAGE, [BOX])
    with pytest.raises(UsageError, match="outline lies outside"):
        Sample(IMAGE, [Instance("a", BOX, bar((300, 300), 50, 5, 0))])
    with pytest.raises(UsageError, match="takes an insugen"):
        insugen.load_recipe("paper").apply(IMAGE)
    with pytest.raises(UsageError, match="name, a path or a dict"):
        insugen.load_recipe(["flip"])


def test_a_preview_shows_each_variant_and_replaces_only_its_own_page(scenes, tmp_path):
    page, before = tmp_path / "page.html", contents(scenes)
    for _ in range(2):
        assert cli("recipes", "robust", "--preview", scenes, "-o", page).exit_code == 0
    captions = re.findall(r"<figcaption>([^<]*)", page.read_text())
    assert captions == ["the photo", "upright", "turned-1", "turned-2", "turned-3", "turned-4"] * 4
    assert "(fit)" in page.read_text() and contents(scenes) == before
    notes = put(tmp_path / "notes.html", "mine")
    assert cli("recipes", "robust", "--preview", scenes, "-o", notes).exit_code == 2
    assert notes.read_text() == "mine"


def test_a_preview_finds_a_photo_of_a_variants_class(src, tmp_path, monkeypatch):
    monkeypatch.setattr("insugen.jobs.preview._READ", 4)
    for number in range(12):
        put_photo(src / f"{number:02}.png", IMAGE)
        put(src / f"{number:02}.xml", voc(("rare" if number == 1 else "usual", BOX)))
    recipe = {"variants": {"more": {"with_class": "rare", "steps": ["flip"]}}}
    assert insugen.preview(src, tmp_path / "page.html", recipe).read_text().count("<figcaption>more") == 1
    assert [photo.source for photo in scan(src, most=4).photos] == ["00.png", "03.png", "06.png", "09.png"]
