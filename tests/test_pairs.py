import json

import cv2
import numpy as np
import pytest
import shapely
from helpers import bar, cli, labelled, labelme, pixels_of, put, put_photo, texture

import insugen
from insugen import geometry
from insugen.outlines.generated import GeneratedPicture
from insugen.outlines.magenta import draw
from insugen.outlines.magenta_reading import read_polygons, strokes

MAGENTA = (255, 0, 255)
NOTCHED = [(40, 40), (160, 40), (160, 70), (100, 55), (60, 70), (40, 60)]


def outlined_photo(src, points=NOTCHED):
    (
        put_photo(src / "a.png", texture(size=(200, 100)) // 2),
        put(src / "a.json", labelme(("insulator", "polygon", points))),
    )


def test_halves_differ_only_by_exact_magenta(scenes, out):
    result = insugen.build_pairs(scenes, out, size=128, recipe="paper")
    assert len(result.records) == 90
    for record in result.records:
        plain, drawn = np.hsplit(pixels_of(out / record["file"]), 2)
        changed = (plain != drawn).any(axis=2)
        assert plain.shape == (128, 128, 3) and record["file"].startswith(record["split"] + "/")
        assert (drawn[changed] == MAGENTA).all() and changed.any() == bool(record["instances"])


def test_pix2pixhd_has_the_same_names_on_both_sides(scenes, out):
    insugen.build_pairs(scenes, out, size=64, layout="pix2pixhd")
    names = [sorted(path.name for path in (out / f"train_{side}").iterdir()) for side in "AB"]
    assert names[0] == names[1] and len(names[0]) == 7
    assert not (pixels_of(out / "train_A" / names[0][0]) == MAGENTA).all(axis=2).any()
    assert len(insugen.load(out)) == 10


@pytest.mark.parametrize(("polygon", "area"), [("rectangle", 3600), ("hull", 3500), ("outline", 2750)])
@pytest.mark.parametrize(("resize", "stretch"), [("stretch", 2), ("pad", 1)])
def test_the_polygon_is_taken_in_the_photo_and_moved(polygon, area, resize, stretch, src, out):
    outlined_photo(src)
    insugen.build_pairs(src, out, size=200, polygon=polygon, resize=resize, test_share=0)
    [annotation] = json.loads((out / "annotations/instances_train.json").read_text())["annotations"]
    assert annotation["area"] == pytest.approx(area * stretch)
    assert annotation["bbox"] == ([40, 80, 120, 60] if stretch == 2 else [40, 90, 120, 30])


@pytest.mark.parametrize("stroke", [1, 2, 5])
@pytest.mark.parametrize("angle", [0, 17, 45])
def test_the_stroke_has_its_width_at_any_angle(stroke, angle, src, out):
    outlined_photo(src, bar((100, 50), 90, 24, angle))
    insugen.build_pairs(src, out, size=400, resize="pad", stroke=stroke, test_share=0)
    inked = (pixels_of(out / "train/a.png") == MAGENTA).all(axis=2).sum()
    assert inked / (4 * (90 + 24)) == pytest.approx(stroke, abs=0.3)


def test_a_string_left_as_a_box_is_never_drawn(src, out):
    outlined_photo(src)
    put_photo(src / "flat.png", np.full((80, 100, 3), 90, np.uint8))
    put(src / "flat.json", labelme(("insulator", "rectangle", [[10, 10], [80, 60]])))
    result = insugen.build_pairs(src, out, test_share=0)
    assert [record["source"] for record in result.records] == ["a.png"]
    assert result.dropped["photos with a string that has no outline of its own"] == 1


def test_unclear_string_classes_are_asked_for(src, out):
    labelled(src / "a.jpg", ("glass", (1, 1, 50, 20)), ("nest", (1, 1, 9, 9)))
    result = cli("build-pairs", src, "-o", out)
    assert result.exit_code == 2 and "--classes" in result.output and "glass (1), nest (1)" in result.output


@pytest.mark.parametrize("layout", ["pix2pix", "pix2pixhd"])
def test_built_pairs_come_back_from_their_pixels(layout, scenes, out):
    drawn = {r["file"]: r["instances"] for r in insugen.build_pairs(scenes, out, layout=layout).records}
    (out / "run.json").unlink()
    dataset = insugen.load(out, from_format="pairs")
    assert {photo.source: photo.split for photo in dataset.photos} == {
        f: f.split("/")[0].split("_")[0] for f in drawn
    }
    for photo in dataset.photos:
        assert len(photo.instances) == len(drawn[photo.source])
        for entry in drawn[photo.source]:
            truth = shapely.Polygon(entry["outline"][0])
            assert max(geometry.iou(truth, found.outline) for found in photo.instances) > 0.9


ARRANGEMENTS = {
    "crossing": [bar((128, 128), 200, 22, 25), bar((128, 128), 190, 18, -35)],
    "three crossing": [
        bar((128, 128), 200, 20, 5),
        bar((90, 128), 190, 18, 70),
        bar((170, 128), 150, 24, -60),
    ],
    "side by side": [bar((128, 110), 200, 20, 10), bar((128, 136), 200, 20, 10)],
    "cut by the frame": [bar((230, 128), 200, 26, 20)],
}


@pytest.mark.parametrize("damage", ["none", "jpeg", "gaps"])
@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_strokes_that_others_drew_come_back(name, damage):
    plain = texture(size=(256, 256)) // 3 + 70
    rings = [np.rint(corners * 16 - 8).astype(np.int32) for corners in ARRANGEMENTS[name]]
    drawn = cv2.polylines(plain.copy(), rings, True, MAGENTA, 2, shift=4)
    if damage == "jpeg":
        drawn = cv2.imdecode(cv2.imencode(".jpg", drawn, [cv2.IMWRITE_JPEG_QUALITY, 70])[1], cv2.IMREAD_COLOR)
    if damage == "gaps":
        drawn[:, 60:64], drawn[:, 200:204] = plain[:, 60:64], plain[:, 200:204]
    found = [outline for outline, _ in read_polygons(strokes(drawn, plain))]
    assert len(found) == len(rings)
    for corners in ARRANGEMENTS[name]:
        truth = shapely.Polygon(corners) & shapely.box(0, 0, 256, 256)
        assert max(geometry.iou(truth, outline) for outline in found) > 0.88


def test_magenta_that_the_photo_has_itself_is_no_stroke():
    photo = cv2.rectangle(texture(), (20, 20), (70, 50), MAGENTA, 2)
    assert read_polygons(strokes(photo, photo)) == []


@pytest.mark.parametrize(("grain", "share"), [(1, 0.03), (1, 0.5), (2, 0.1), (3, 0.45)])
def test_speckle_holds_no_polygon(grain, share):
    noise = np.random.default_rng(0).random((256 // grain,) * 2) < share
    assert read_polygons(np.kron(noise, np.ones((grain, grain))).astype(np.uint8)) == []


def test_a_stroke_among_specks_is_read():
    mask = (np.random.default_rng(0).random((256, 256)) < 0.02).astype(np.uint8)
    corners = bar((128, 128), 180, 30, 25)
    cv2.polylines(mask, [corners.round().astype(np.int32)], True, 1, 2)
    [(found, _)] = read_polygons(mask)
    truth = shapely.Polygon(corners + 0.5)
    assert found.intersection(truth).area > 0.9 * found.union(truth).area


def test_a_faint_stroke_scores_less_and_a_generators_haze_is_no_string():
    plain = np.full((200, 200, 3), 110, np.uint8)
    drawn, bars = plain.copy(), [shapely.Polygon(bar((100, y), 120, 20, 5)) for y in (35, 100, 165)]
    for one, strength in zip(bars, (1, 0.6, 0.3), strict=True):
        drawn = cv2.addWeighted(draw(drawn, [one], 2), strength, drawn, 1 - strength, 0)
    pure, faint = GeneratedPicture(drawn, plain, geometry.IDENTITY).strings("insulator", (200, 200))
    assert geometry.iou(pure.outline, bars[0]) > 0.9 < geometry.iou(faint.outline, bars[1])
    assert pure.score > 0.98 and faint.score == pytest.approx(0.65, abs=0.05)
