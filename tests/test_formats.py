"""The scene in annotations/, round trips, and damaged label files."""

import re
import shutil
from contextlib import suppress
from random import Random

import numpy as np
import pytest
import shapely
from helpers import ROOT, bar, labelme, put, put_photo

import insugen
from insugen import choices, geometry

EXAMPLES = ROOT / "annotations"
RECTANGLES = [bar((185, 56.9), 187.7, 13.7, 28), bar((187.5, 203), 110.1, 8.5, 15)]


@pytest.mark.parametrize("format", choices.READ_FORMATS)
def test_every_format_gives_the_same_scene(format):
    dataset = insugen.load(EXAMPLES / format)
    assert dataset.format == format.replace("x-anylabeling", "labelme")
    [photo] = dataset.photos
    assert (photo.size, dataset.counts(), dataset.problems) == ((320, 240), {"insulator": 2}, ())
    for instance, corners in zip(photo.instances, RECTANGLES, strict=True):
        assert instance.box == pytest.approx(
            geometry.bounds(corners), abs=1.5 if format in ("pairs", "masks") else 0.6
        )
        if format in ("voc", "yolo", "createml"):
            assert instance.origin == "box"
        else:
            assert geometry.iou(instance.outline, shapely.Polygon(corners)) > (
                0.9 if format in ("pairs", "masks") else 0.99
            )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("format", choices.WRITTEN_FORMATS)
def test_round_trip_through_the_label_files_alone(format, seed, src, out):
    random, drawn = np.random.default_rng(seed), {}
    for number in range(4):
        size = tuple(random.integers(150, 400, 2).tolist())
        shapes = [
            (
                str(random.choice(["insulator", "défaut", "7", "a&<b>"])),
                "polygon",
                bar(
                    random.uniform(0.4, 0.6, 2) * size,
                    *random.uniform((40, 3), (100, 20)),
                    random.uniform(0, 180),
                ),
            )
            for _ in range(number)
        ]
        (
            put_photo(src / f"{number}.jpg", seed=number, size=size),
            put(src / f"{number}.json", labelme(*shapes)),
        )
        drawn[f"{number}.jpg"] = shapes
    insugen.convert(src, out, format)
    (out / "run.json").unlink()
    dataset = insugen.load(out)
    assert (dataset.format, len(dataset)) == (format.replace("-seg", "-obb"), 4)
    for photo in dataset.photos:
        for instance, (label, _, corners) in zip(photo.instances, drawn[photo.path.name], strict=True):
            assert instance.label == label
            assert instance.box == pytest.approx(
                geometry.bounds(corners), abs=0.5 if format == "voc" else 0.01
            )
            if format not in ("voc", "yolo"):
                assert geometry.iou(instance.outline, shapely.Polygon(corners)) > 0.998


ODD = [
    b"",
    b"-1",
    b"1e99",
    b"NaN",
    b"null",
    b"true",
    b"[]",
    b"{}",
    b'"x"',
    b"0",
    b"[[1]]",
    b"\xff",
    b"9" * 400,
]


def mutated(data, random):
    token = random.choice(list(re.finditer(rb'"[^"]*"|[\w.-]+|\[[^][]*\]|<\w+>[^<]*</\w+>', data)))
    start, end = token.span()
    return random.choice(
        [
            *[data[:start] + random.choice(ODD) + data[end:]] * 6,
            data[:start],
            data[:end] + b" " + data[start:],
            data[:start] + data[random.randrange(start, len(data)) :],
        ]
    )


@pytest.mark.parametrize("format", [name for name in choices.READ_FORMATS if name not in ("pairs", "masks")])
def test_a_mutated_file_gives_a_clean_error_or_a_valid_dataset(format, src):
    shutil.copytree(EXAMPLES / format, src)
    shutil.copy(EXAMPLES / "images/scene.jpg", src)
    [file] = [path for path in src.iterdir() if path.name not in ("scene.jpg", "classes.txt")]
    clean, random, loaded = file.read_bytes(), Random(format), 0
    for _ in range(250):
        file.write_bytes(mutated(clean, random))
        with suppress(insugen.InsugenError):
            for instance in insugen.load(src).photos[0].instances:
                assert geometry.is_inside(instance.box, (320, 240))
                assert instance.polygon.is_valid and instance.polygon.area > 0
            loaded += 1
    assert 0 < loaded < 250
