import json
import re
import subprocess
import sys

import cv2
import numpy as np
import pytest
import shapely
from helpers import ROOT, bar, labelled, painted, put, put_photo, voc

import insugen
from insugen import geometry
from insugen.outlines import outliner
from insugen.outlines.fit import GRID, VIEW, fit
from insugen.parallel import parallel_map
from insugen.synthesis import Style, draw_scene, string_scene


def overlap(found, truth):
    return geometry.iou(shapely.Polygon(found.rectangle), shapely.oriented_envelope(truth.outline))


def test_fit_finds_strings_at_every_angle():
    scenes = [draw_scene(2000 + angle, angle=angle) for angle in range(-84, 91, 6)]
    fits = [(fit(scene.pixels, truth.box), truth) for scene in scenes for truth in scene.instances]
    assert np.mean([overlap(*pair) for pair in fits]) > 0.83
    assert np.mean([abs((found.axis - truth.angle + 90) % 180 - 90) < 3 for found, truth in fits]) > 0.95


@pytest.mark.parametrize("zoom", [0.5, 4])
def test_fit_does_not_depend_on_the_photos_size(zoom):
    scene = draw_scene(3, angle=30)
    box, pixels = (
        scene.instances[0].box,
        cv2.resize(scene.pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA),
    )
    found = fit(pixels, tuple(side * zoom for side in box))
    assert geometry.iou(*shapely.polygons([found.rectangle / zoom, fit(scene.pixels, box).rectangle])) > 0.9


def test_a_bar_without_sheds_is_found():
    corners = bar((200, 150), 300, 24, -30)
    pixels = np.where(painted((400, 300), corners), np.uint8([110, 40, 30]), np.uint8(190))
    found = fit(pixels, geometry.bounds(corners))
    assert geometry.iou(shapely.Polygon(found.rectangle), shapely.Polygon(corners)) > 0.85


def test_a_plain_string_that_fills_its_box_is_found():
    grain = np.random.default_rng(0).integers(0, 8, (120, 160, 3), np.uint8)
    pixels = np.where(painted((160, 120), bar((80, 60), 80, 12, 0)), 20, 180).astype(np.uint8) + grain
    assert fit(pixels, (40, 54, 120, 66)).confidence > 0.5


@pytest.mark.parametrize("seed", range(12))
def test_any_box_on_noise_gives_a_finite_answer_of_low_confidence(seed):
    random = np.random.default_rng(seed)
    pixels = random.integers(0, 256, (200, 300, 3), np.uint8)
    (left, right), (top, bottom) = np.sort(random.uniform(0, (300, 200), (2, 2)).T).tolist()
    for box in ((left, top, right, bottom), (0, 0, 300, 200), (left, 0, left + 0.5, 200), (0, 196, 300, 200)):
        found = fit(pixels, box)
        assert np.isfinite(found.rectangle).all() and 0 <= found.confidence < 0.4


def test_a_doubtful_string_keeps_its_box_and_comes_first_in_the_report(truths, src, out):
    scene = truths["scene00.jpg"]
    put_photo(src / "a.png", scene.pixels)
    put(
        src / "a.xml", voc(("insulator", scene.instances[0].box), ("defect", (5, 5, 90, 40)), size=(480, 360))
    )
    put_photo(labelled(src / "flat.png"), np.full((80, 100, 3), 90, np.uint8))
    insugen.outline(src, out)
    found = json.loads((out / "annotations/instances_train.json").read_text())["annotations"]
    assert [(a["origin"], a.get("confidence", -1) > 0.5) for a in found] == [
        ("fit", True),
        ("box", False),
        ("box", False),
    ]
    left, top, right, bottom = scene.instances[0].box
    assert found[0]["bbox"] == [left, top, right - left, bottom - top]
    assert re.findall(r"<figcaption>images/train/(\w+)", (out / "report.html").read_text()) == ["flat", "a"]


def test_the_review_loop_keeps_corrections_and_recovers_nothing_again(scenes, out, monkeypatch):
    reviewed = insugen.outline(scenes, out / "review", "labelme")
    file = out / "review/train/scene03.json"
    content = json.loads(file.read_text())
    content["shapes"][0]["points"] = corrected = [[20, 30], [300, 60], [298, 80], [18, 50]]
    put(file, content)
    monkeypatch.setattr(outliner, "fit", lambda *_: pytest.fail("an outline was recovered again"))
    later = insugen.augment(out / "review", out / "later", "none", format="coco", jobs=1)
    for before, after in zip(reviewed.records, later.records, strict=True):
        edited = before["source"] == "scene03.jpg"
        keep = [
            [(i["box"], i["origin"], i["confidence"]) for i in r["instances"][edited:]]
            for r in (before, after)
        ]
        assert keep[0] == keep[1]
        if edited:
            assert (after["instances"][0]["outline"], after["instances"][0]["origin"]) == (
                [corrected],
                "label",
            )


def test_outlines_are_recovered_only_when_needed(scenes, out, monkeypatch):
    monkeypatch.setattr(outliner, "fit", lambda *_: pytest.fail("a flip needs no outline"))
    flip = put(out / "flip.yaml", "variants: {a: [flip]}")
    assert len(insugen.augment(scenes, out / "flipped", flip, jobs=1).records) == 10


@pytest.mark.parametrize("angle", [90, 82, -78, 5])
def test_a_closeup_of_a_few_sheds_is_found(angle):
    scene = string_scene(np.random.default_rng(4), (640, 640), Style(kinds=("post",)), angle=angle)
    string = scene.instances[0]
    found = fit(scene.pixels, string.box)
    assert abs((found.axis - angle + 90) % 180 - 90) <= 4
    assert overlap(found, string) > 0.85


@pytest.mark.parametrize(
    "style",
    [Style(kinds=("glass",)), Style(kinds=("pin",)), Style(thermal=True)],
    ids=["glass", "pin", "thermal"],
)
def test_fit_finds_strings_of_other_kinds(style):
    # The network was trained on seeds from 0, at another size.
    scenes = (string_scene(np.random.default_rng(2 * 10**6 + seed), (240, 240), style) for seed in range(20))
    pairs = [(insugen.recover_outlines(s.pixels, [i.box])[0], i) for s in scenes for i in s.instances[:1]]
    assert np.mean([geometry.iou(*shapely.polygons([a.rectangle, b.rectangle])) for a, b in pairs]) > 0.8
    assert sum(found.outline is None for found, _ in pairs) <= 1


def test_fit_gives_the_same_in_threads_and_forks(truths):
    def rectangles(scene):
        return [fit(scene.pixels, instance.box).rectangle.tolist() for instance in scene.instances]

    scenes = list(truths.values())
    alone = list(map(rectangles, scenes))  # with OpenCV's own threads, and before the fork
    for threads in (False, True):
        assert list(parallel_map(rectangles, scenes, jobs=2, threads=threads)) == alone


def test_the_network_can_be_trained_again(tmp_path):
    pytest.importorskip("onnx", reason="needs the extra train")
    tiny = ["--scenes", "20", "--minutes", "0.03", "--batch", "1"]
    subprocess.run([sys.executable, ROOT / "tools/train_fit.py", tmp_path / "fit.onnx", *tiny], check=True)
    network = cv2.dnn.readNetFromONNX(str(tmp_path / "fit.onnx"))
    network.setInput(np.zeros((1, 4, *VIEW[::-1]), np.float32))
    assert network.forward().shape == (1, 3, *GRID[::-1])
