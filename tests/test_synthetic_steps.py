import numpy as np
import pytest
import shapely
from helpers import bar, contents, labelme, outlined, painted, pixels_of, put, put_photo, texture

import insugen
from insugen import geometry
from insugen.operators.recipe_file import load_recipe
from insugen.operators.sample import Sample

SIZE = (320, 240)
COLOURS = {"train": (0, 255, 0), "val": (255, 0, 0), "test": (255, 0, 0)}


@pytest.fixture
def bars(src):
    """A coloured bar in each photo. The first of every split has a blue defect."""
    for split, colour in COLOURS.items():
        for number in range(4 if split == "train" else 1):
            corners = bar((160, 60 + 10 * number), 130, 18, 8 * number)
            pixels = np.where(
                painted(SIZE, corners), np.uint8(colour), texture(number + len(split), SIZE) // 4
            )
            shapes = [("insulator", "polygon", corners)]
            if number == 0:
                pixels[54:66, 174:186] = 0, 0, 255
                shapes.append(("defect", "rectangle", [(174, 54), (186, 66)]))
            put_photo(src / split / f"{split}{number}.png", pixels)
            put(src / split / f"{split}{number}.json", labelme(*shapes))
    return src


def made(step, sample, seed=0):
    return load_recipe({"variants": {"one": [step]}}).apply(sample, seed)[0]


def test_paste_brings_strings_of_training_photos_with_their_defects(bars, out):
    result = insugen.augment(bars, out, {"variants": {"pasted": {"copies": 6, "steps": ["paste"]}}})
    pasted = []
    for record in result.manifest:
        pixels = pixels_of(out / record.file).astype(int)
        for entry in (entry for entry in record.instances if entry.origin == "paste"):
            assert record.split == "train" and not (entry.label == "defect" and "train0" in record.source)
            x, y = shapely.get_coordinates(entry.instance().polygon.centroid)[0].astype(int)
            pasted.append((entry.label, pixels[y, x].argmax()))
        if record.split == "train":
            assert not (pixels[..., 0] > 150).any()
    assert pasted.count(("insulator", 1)) > 0.8 * sum(label == "insulator" for label, _ in pasted) > 10
    # One photo in three could give a defect, but rare classes come more often.
    assert {channel for label, channel in pasted if label == "defect"} == {2}
    assert pasted.count(("defect", 2)) > 8


def test_expand_keeps_to_training_photos_and_to_the_datasets_classes(bars, out):
    results = [insugen.augment(bars, out / str(jobs), "expand", jobs=jobs) for jobs in (1, 2)]
    assert contents(out / "1") == contents(out / "2")
    found = {(r.split, e.label, e.origin) for r in results[0].manifest for e in r.instances}
    synthetic = {entry for entry in found if entry[2] in ("render", "paste")}
    assert synthetic >= {("train", "insulator", "render"), ("train", "defect", "render")}
    assert {split for split, _, _ in synthetic} == {"train"}
    assert set(insugen.load(out / "1").classes) == {"insulator", "defect"}
    assert "Synthetic" in (out / "1/report.html").read_text()


@pytest.mark.parametrize(("more", "name"), [({}, "missing-disc"), ({"gap_class": "hole"}, "hole")])
def test_render_adds_strings_beside_the_real_one(more, name):
    real = outlined(bar((160, 120), 200, 16, 20), "Insulators")
    step = {"render": {"count": 3, "kinds": ["glass"], "gaps": 1, **more}}
    samples = [made(step, Sample(texture(0, SIZE), [real]), seed) for seed in range(5)]
    assert {(i.label, i.origin) for sample in samples for i in sample.instances} == {
        ("Insulators", "label"),
        ("Insulators", "render"),
        (name, "render"),
    }
    assert all(geometry.iou(i.outline, real.outline) < 0.05 for s in samples for i in s.instances[1:])


def test_clutter_behind_leaves_a_string_as_it_is():
    corners = bar((160, 120), 200, 30, 20)
    sample = Sample(texture(0, SIZE), [outlined(corners)])
    changed = (made({"clutter": {"count": 20, "in_front": 0}}, sample).image != sample.image).any(axis=2)
    assert changed.mean() > 0.1 and not changed[painted(SIZE, bar((160, 120), 196, 26, 20))[..., 0] > 0].any()


@pytest.mark.parametrize("step", ["colour", "fog", "rain", "snow", "glare", "motion", "noise", "jpeg"])
@pytest.mark.parametrize("size", [SIZE, (3, 2)])
def test_weather_changes_pixels_and_no_label(step, size):
    sample = Sample(texture(0, size), [insugen.dataset.Instance("insulator", (0, 0, 2, 2))])
    result = made(step, sample)
    assert result.instances[0].box == (0, 0, 2, 2) and (size != SIZE or (result.image != sample.image).any())


def test_the_cameras_steps_have_the_strength_that_is_asked():
    flat, dot = Sample(np.full((99, 99, 3), 120, np.uint8)), np.zeros((99, 99, 3), np.uint8)
    noisy = made({"noise": 10}, flat).image
    assert (noisy.mean(), noisy.std()) == pytest.approx((120, 10), abs=0.3)
    dot[49, 49] = 255
    rows, columns = made({"motion": {"length": 21, "angle": 90}}, Sample(dot)).image[..., 0].nonzero()
    assert (rows.min(), rows.max(), set(columns)) == (39, 59, {49})
    red = Sample(np.full((9, 9, 3), (200, 50, 50), np.uint8))
    plain = {"saturation": 1, "contrast": 1}
    assert made({"colour": {"palette": "natural", "hue": 120, **plain}}, red).image[0, 0].argmax() == 1
    assert made({"colour": {"palette": "inverted", "hue": 0, **plain}}, red).image[0, 0].tolist() == [
        55,
        205,
        205,
    ]
