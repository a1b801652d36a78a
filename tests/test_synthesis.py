import json

import cv2
import numpy as np
import pytest
import shapely
from helpers import bar, cli, contents, labelled, outlined, pixels_of, put_photo, texture
from hypothesis import given, settings
from hypothesis import strategies as st

import insugen
from insugen import geometry
from insugen.synthesis import KINDS, Canvas, Style, draw_scene, naming, random_scene, rigging
from insugen.synthesis.backgrounds import suspect_places, without_strings
from insugen.synthesis.designs import random_design
from insugen.synthesis.shading import Light
from insugen.synthesis.strings import String


def inside(outline, size):
    x, y = np.meshgrid(np.arange(size[0]) + 0.5, np.arange(size[1]) + 0.5)
    return shapely.contains_xy(outline, x, y)


def drawn(string, size, level=0):
    canvas, random = Canvas(np.full((*size[::-1], 3), level, np.uint8)), np.random.default_rng(0)
    return string.draw(canvas, Light.random(random), random), canvas.pixels.astype(int)


def opacity(string, size):
    """From the same string on black and on white."""
    return 1 - (drawn(string, size, 255)[1] - drawn(string, size)[1]).max(axis=2) / 255


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.sampled_from(KINDS), st.integers(0, 10**6))
def test_an_outline_is_where_the_string_was_drawn(kind, seed):
    random, size = np.random.default_rng(seed), (320, 240)
    string = rigging.pose(random_design(random, (kind,)), 14, size, random)
    outline, covered = drawn(string, size)[0], opacity(string, size)
    assert covered[~inside(outline.buffer(2.5), size)].max() < 0.05
    filled = (covered[inside(outline.buffer(-1.5), size)] > 0.3).mean()
    assert filled > (0.7 if string.twin else 0.97)  # a double string encloses air


@pytest.mark.parametrize("missing", [{0}, {4}, {4, 5}, {2, 8}])
def test_a_gap_is_labelled_where_its_discs_were(missing):
    design, size = random_design(np.random.default_rng(1), ("porcelain",)), (400, 400)
    whole = String(type(design)(**vars(design) | {"count": 9}), (200, 200), 30, 16, tilt=10)
    broken = String(whole.design, whole.centre, 30, 16, tilt=10, missing=missing)
    lost = opacity(whole, size) - opacity(broken, size) > 0.5
    gaps = [inside(gap.buffer(4), size) for gap in broken.gaps()]
    assert len(gaps) == (2 if missing == {2, 8} else 1)
    assert all((lost & gap).sum() > 60 for gap in gaps)
    assert (lost & ~np.any(gaps, axis=0)).sum() < 0.05 * lost.sum()


@pytest.mark.parametrize(
    ("cover", "right"), [((140, 0, 160, 100), 280), ((200, 0, 300, 100), 200), ((0, 0, 300, 100), None)]
)
def test_labels_follow_what_covers_them(cover, right):
    canvas = Canvas(texture(size=(300, 100)), [outlined(bar((150, 50), 260, 20, 0))])
    canvas.fill(geometry.corners(cover), (0, 0, 0))
    assert [i.box[2] for i in canvas.labels()] == pytest.approx([right] if right else [], abs=1.5)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(8, 200), st.integers(8, 200), st.booleans())
def test_any_scene_has_sound_labels(seed, width, height, thermal):
    scene = random_scene(np.random.default_rng(seed), (width, height), Style(thermal=thermal))
    assert scene.pixels.shape == (height, width, 3)
    for instance in scene.instances:
        assert instance.origin == "render" and instance.outline.is_valid and instance.outline.area > 0
        assert geometry.is_inside(instance.box, (width, height))


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (["insulator", "defect"], "defect"),
        (["broken", "Missing Cap", "defect"], "Missing Cap"),
        (["pollution-flashover", "broken"], "broken"),
        (["绝缘子", "自爆"], "自爆"),
        (["defective insulator", "missing bolt", "nest"], None),
    ],
)
def test_the_class_for_gaps_is_known_by_its_name(classes, expected):
    assert naming.gap_class(classes) == expected


def test_unmarked_strings_are_covered_and_most_of_the_photo_stays():
    scenes = [draw_scene(seed, (640, 480)) for seed in range(8)]
    suspect = [suspect_places(scene.pixels) > 0 for scene in scenes]
    covered = [
        mask[inside(i.outline, (640, 480))].mean()
        for scene, mask in zip(scenes, suspect, strict=True)
        for i in scene.instances
    ]
    assert np.mean(covered) > 0.9 and np.mean(suspect) < 0.4
    changed = (without_strings(scenes[0].pixels, np.random.default_rng(0)) != scenes[0].pixels).any(axis=2)
    assert changed[suspect[0]].mean() > 0.95 and not changed[~suspect[0]].any()


def test_synthesize_writes_training_pictures_that_do_not_depend_on_the_workers(scenes, out):
    for jobs in (1, 2):
        insugen.synthesize(out / str(jobs), backgrounds=scenes, count=6, size="256x192", jobs=jobs)
    assert contents(out / "1") == contents(out / "2")
    dataset = insugen.load(out / "1")
    assert [photo.split for photo in dataset.photos] == ["train"] * 6
    assert {i.origin for photo in dataset.photos for i in photo.instances} == {"render"}
    again = insugen.augment(out / "1", out / "again", {"variants": {"original": []}})
    assert {record.split for record in again.manifest} == {"train"}


def test_backgrounds_come_from_training_photos_alone(src, out):
    for split, colour in (("train", (0, 200, 0)), ("val", (200, 0, 0)), ("test", (200, 0, 0))):
        put_photo(labelled(src / split / f"{split}.png"), np.full((80, 100, 3), colour, np.uint8))
    result = insugen.synthesize(out, backgrounds=src, count=6, size=(160, 120))
    for record in result.manifest:
        red, green, _ = cv2.mean(pixels_of(out / record.file))[:3]
        assert green > red


def test_kinds_without_discs_have_no_class_for_gaps(out):
    assert (
        cli("synthesize", "-o", out, "--count", 3, "--size", "160x120", "--kinds", "composite").exit_code == 0
    )
    assert json.loads((out / "run.json").read_text())["classes"] == ["insulator"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"kinds": "glas"}, "glass"), ({"size": "big"}, "1024x768"), ({"count": 0}, "count")],
)
def test_bad_options_are_named(out, options, message):
    with pytest.raises(insugen.UsageError, match=message):
        insugen.synthesize(out, **options)
    assert not out.exists()
