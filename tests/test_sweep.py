import io
import shutil
from collections import Counter

import cv2
import pytest
import shapely
from helpers import bar, labelme, painted, pixels_of, put, put_photo, white_share

import insugen
from insugen import geometry, images
from insugen.synthesis import draw_scene


def strings(src, *bars, name="a", size=(200, 120)):
    put_photo(src / f"{name}.png", painted(size, *bars))
    put(src / f"{name}.json", labelme(*(("insulator", "polygon", corners) for corners in bars)))


def levelled(record):
    [entry] = [entry for entry in record["instances"] if entry.get("levelled")]
    return entry


def test_sixty_angles_each_with_the_string_whole_and_at_that_angle(src, out):
    strings(src, bar((120, 40), 150, 15, 20))
    records = insugen.rotation_sweep(src, out, test_share=1, format="coco").records
    assert [record["angle"] for record in records] == list(range(-87, 91, 3))
    for record in records:
        assert (record["aspect_class"], record["width"], record["height"]) == ("L", 200, 200)
        outline = shapely.Polygon(levelled(record)["outline"][0])
        assert (
            geometry.iou(outline, shapely.Polygon(bar(outline.centroid.coords[0], 150, 15, record["angle"])))
            > 0.999
        )
        assert white_share(pixels_of(out / record["file"]), outline) > 0.88


def test_a_string_longer_than_the_photo_widens_the_canvas(src, out):
    strings(src, bar((60, 60), 150, 8, 45), size=(120, 120))
    [record] = insugen.rotation_sweep(src, out, test_share=0).records
    assert record["width"] == 151
    assert shapely.Polygon(levelled(record)["outline"][0]).area == pytest.approx(1200, abs=1)


def test_keep_turns_about_the_centre(src, out):
    strings(src, bar((120, 40), 150, 15, 20))
    [record] = insugen.rotation_sweep(src, out, test_share=0, canvas="keep").records
    assert (record["width"], record["height"]) == (200, 120)
    assert [a * 100 + b * 60 + c for a, b, c in record["matrix"]] == pytest.approx([100, 60])


def test_a_photo_with_both_classes_is_levelled_on_the_longest_of_each(src, out):
    strings(src, bar((100, 20), 90, 6, 5), bar((100, 60), 150, 10, -8), bar((100, 100), 80, 10, 12))
    records = insugen.rotation_sweep(src, out, test_share=0).records
    sides = {
        r["aspect_class"]: [b - a for a, b in zip(levelled(r)["box"], levelled(r)["box"][2:], strict=False)]
        for r in records
    }
    assert sides == {"L": pytest.approx([150, 10], abs=0.01), "S": pytest.approx([80, 10], abs=0.01)}
    assert all(len(record["instances"]) == 3 for record in records)
    assert len(insugen.load(out / "L")) == len(insugen.load(out / "S")) == 1


def test_a_photo_is_on_one_side_and_only_test_is_swept(scenes, out):
    result = insugen.rotation_sweep(scenes, out, step=45, recipe="robust")
    assert len({(record["source"], record["split"]) for record in result.records}) == 10
    sizes = Counter((r["split"], r["source"], r["aspect_class"]) for r in result.records)
    assert {(split, count) for (split, *_), count in sizes.items()} == {("train", 6), ("val", 1), ("test", 4)}
    assert any("its curve rests on" in note for note in result.notes)


def test_val_is_swept_where_there_is_no_test(src, out):
    (
        strings(src / "train", bar((100, 60), 150, 15, 20)),
        strings(src / "val", bar((100, 60), 150, 15, -5), name="b"),
    )
    result = insugen.rotation_sweep(src, out, step=90)
    assert [(r["split"], r["angle"]) for r in result.records] == [("train", 0), ("val", 0), ("val", 90)]
    assert "the val photos are swept" in result.notes[0]


def test_a_sweep_that_cannot_fit_is_refused_before_it_starts(scenes, out, monkeypatch):
    usage = shutil.disk_usage(scenes)._replace(free=1_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(insugen.InsugenError, match=r"needs about \d+ MB.* 1 MB free"):
        insugen.rotation_sweep(scenes, out)
    assert not out.exists()


@pytest.mark.parametrize(
    ("canvas", "size"), [("keep", (480, 360)), ("square", (360, 480)), ("keep", (482, 360))]
)
def test_jpegs_that_share_a_warp_are_as_good_as_plain_ones(canvas, size, src, out):
    scene = draw_scene(5, size)
    put_photo(src / "a.png", scene.pixels)
    put(src / "a.json", labelme(("insulator", "polygon", bar((90, 80), 150, 15, 20))))
    options = {"test_share": 1, "step": 15, "canvas": canvas}
    lossy, exact = (insugen.rotation_sweep(src, out / f, image_format=f, **options) for f in ("jpg", "png"))
    for ours, theirs in zip(lossy.records, exact.records, strict=True):
        truth = pixels_of(exact.out / theirs["file"])
        plain = pixels_of(io.BytesIO(images.encode_jpeg(truth)))
        assert cv2.PSNR(pixels_of(lossy.out / ours["file"]), truth) > cv2.PSNR(plain, truth) - 0.5
