import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely
import yaml
from helpers import bar, cli, contents, labelled, labelme, put, put_photo
from lxml import etree
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import insugen


def test_pycocotools_scores_the_output_against_itself_at_ap_one(scenes, out):
    insugen.augment(scenes, out, "robust", format="coco")
    truth = COCO(out / "annotations/instances_train.json")
    assert sorted(truth.anns) == list(range(1, len(truth.dataset["annotations"]) + 1))
    assert sorted(truth.imgs) == list(range(1, 7 * 6 + 1))
    assert all((out / "images/train" / image["file_name"]).exists() for image in truth.imgs.values())
    for kind in ("bbox", "segm"):
        found = truth.loadRes([annotation | {"score": 1} for annotation in truth.anns.values()])
        scoring = COCOeval(truth, found, kind)
        scoring.evaluate(), scoring.accumulate(), scoring.summarize()
        assert scoring.stats[0] == pytest.approx(1)


def test_the_sources_class_order_holds_in_every_split(src, out):
    put(src / "classes.txt", "z\na\nm")
    for split, number in (("train", 2), ("test", 1)):
        put_photo(src / split / "x.jpg", seed=number), put(src / split / "x.txt", f"{number} .5 .5 .2 .2")
    insugen.convert(src, out, "coco")
    for split, number in (("train", 3), ("test", 2)):
        content = json.loads((out / f"annotations/instances_{split}.json").read_text())
        assert [category["name"] for category in content["categories"]] == ["z", "a", "m"]
        assert content["annotations"][0]["category_id"] == number


@pytest.mark.parametrize(
    ("format", "columns"), [("yolo", {5}), ("yolo-obb", {9}), ("yolo-seg", range(7, 999, 2))]
)
def test_ultralytics_layout_survives_a_move(format, columns, scenes, out, tmp_path):
    insugen.augment(scenes, out, "robust", format=format, val_share=0)
    moved = out.rename(tmp_path / "moved")
    settings = yaml.safe_load((moved / "data.yaml").read_text())
    assert "path" not in settings and settings["names"] == {0: "insulator"}
    assert settings["val"] != settings["test"]
    assert all((moved / settings[split]).is_dir() for split in ("train", "val", "test"))
    rows = [
        line.split() for file in moved.glob("labels/*/scene*.txt") for line in file.read_text().splitlines()
    ]
    assert len(rows) > 50
    assert all(len(row) in columns and all(0 <= float(value) <= 1 for value in row) for row in rows)


def test_dota_has_ten_columns_and_says_what_it_lost(src, out):
    labelled(src / "a.jpg", ("glass cap", (10, 20, 60, 40), "<difficult>1</difficult>"), ("b", (1, 1, 5, 5)))
    result = insugen.convert(src, out, "dota")
    assert (out / "train/labelTxt/a.txt").read_text().splitlines()[0] == "10 20 60 20 60 40 10 40 glass-cap 1"
    assert "spaces in class names" in result.notes[0]


def test_convert_says_what_the_target_cannot_hold(src, out):
    put_photo(src / "a.jpg")
    put(src / "a.json", labelme(("a", "polygon", [[1, 1], [50, 1], [9, 40]], {"difficult": True})))
    [note] = insugen.convert(src, out / "yolo", "yolo").notes
    assert "the outline's shape (1 object), the difficult flag (1 object)" in note
    assert insugen.convert(src, out / "coco", "coco").notes == []


def test_crowds_and_holes_survive_coco(src, out):
    put_photo(src / "a.jpg")
    ring = {
        "exterior": [[10, 10], [60, 10], [60, 60], [10, 60]],
        "interior": [[[20, 20], [30, 20], [30, 30], [20, 30]]],
    }
    objects = [{"classTitle": "a", "geometryType": "polygon", "points": ring}]
    put(src / "a.jpg.json", {"size": {"width": 100, "height": 80}, "objects": objects})
    dataset = insugen.load(src)
    [photo] = dataset.photos
    crowd = replace(photo, instances=(replace(photo.instances[0], crowd=True),))
    insugen.save(replace(dataset, photos=(crowd,)), out)
    written = COCO(out / "annotations/instances_train.json")
    assert (written.anns[1]["iscrowd"], written.annToMask(written.anns[1]).sum()) == (1, 2400)


def test_an_image_whose_objects_all_left_stays_with_an_empty_label_file(src, out):
    labelled(src / "a.jpg", ("defect", (1, 1, 9, 9)))
    result = insugen.augment(src, out, "paper", format="yolo", test_share=0, outline="box")
    assert (out / "images/train/a__scale2.jpg").exists()
    assert (out / "labels/train/a__scale2.txt").read_text() == ""
    assert result.dropped["labels out of frame or hidden"] >= 1


def test_the_manifest_maps_source_to_output(src, out):
    put_photo(src / "sub/a.jpg"), put(src / "sub/a.json", labelme(("x", "polygon", bar((50, 40), 40, 8, 0))))
    insugen.augment(src, out, "paper", test_share=0)
    lines = [json.loads(line) for line in (out / "manifest.jsonl").read_text().splitlines()]
    [half] = [line for line in lines if line["variant"] == "scale0.5"]
    assert (half["source"], half["split"], half["matrix"]) == (
        "sub/a.jpg",
        "train",
        [[0.5, 0, 25], [0, 0.5, 20]],
    )
    assert half["instances"][0]["box"] == [40, 38, 60, 42]
    assert all((out / line["file"]).exists() for line in lines)
    run = json.loads((out / "run.json").read_text())
    assert (run["format_version"], run["seed"], len(run["recipe"]["variants"])) == (1, 0, 9)


@pytest.mark.parametrize(
    "command", [("augment", "--recipe", "robust"), ("build-pairs",), ("rotation-sweep", "--step", 30)]
)
def test_any_number_of_workers_gives_the_same_bytes(command, scenes, out):
    for jobs in (1, 8):
        assert cli(*command, scenes, "-o", out / str(jobs), "--jobs", jobs).exit_code == 0
    assert contents(out / "1") == contents(out / "8")


def test_an_added_photo_changes_no_other_and_the_seed_does(scenes, src, out):
    shutil.copytree(scenes, src)
    insugen.augment(src, out / "before", "robust", test_share=0)
    labelled(src / "added.jpg")
    insugen.augment(src, out / "after", "robust", test_share=0)
    insugen.augment(src, out / "seeded", "robust", test_share=0, seed=1)
    before, after, seeded = (contents(out / name / "JPEGImages") for name in ("before", "after", "seeded"))
    assert before.items() < after.items()
    assert all((seeded[name] == data) == ("original" in name) for name, data in before.items())


@pytest.mark.parametrize("format", insugen.choices.WRITTEN_FORMATS)
def test_output_as_input_keeps_variants_together_and_origins(format, scenes, out):
    first = insugen.augment(scenes, out / "first", "paper", format=format, test_share=0)
    second = insugen.augment(out / "first", out / "second", "none", format="coco")
    assert len({(record["photo"], record["split"]) for record in second.records}) == 10
    assert {record["split"] for record in second.records} == {"train", "val", "test"}
    known = {record["file"]: record["instances"] for record in first.records}
    for record in second.records:
        assert [(i["origin"], i["confidence"], i["box"]) for i in record["instances"]] == [
            (i["origin"], i["confidence"], i["box"]) for i in known[record["source"]]
        ]


def test_hostile_names_stay_text_and_inside(src, out, tmp_path):
    names = ["<script>alert(1)</script>", "[red]x[/blue]", "=1+1", "../../up"]
    labelled(src / "<img src=x>[red]\x1b[2J.jpg", *((name, (10, 20, 60, 40)) for name in names))
    put_photo(src / "[bold]\x1b[2J.jpg")
    for format in insugen.choices.WRITTEN_FORMATS:
        printed = cli("convert", src, "-o", out / format, "--format", format).output
        assert all(name in printed for name in names) and "\x1b" not in printed
        page = (out / format / "report.html").read_text()
        assert "<script" not in page and "<img src=x" not in page and "&lt;script&gt;" in page
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "src"]
    assert len(list(out.iterdir())) == len(insugen.choices.WRITTEN_FORMATS)


def test_what_loaders_rely_on_is_written(src, out):
    """Fields that insugen's own readers do without, so that no round trip would miss them."""
    square = shapely.box(10, 20, 60, 40)
    accepted = insugen.Instance(
        "défaut", square.bounds, square - shapely.box(10, 20, 20, 30), "model", reviewed=True
    )
    labelled(src / "a.jpg")
    dataset = insugen.load(src)
    dataset = replace(dataset, photos=(replace(dataset.photos[0], instances=(accepted,)),))
    for format in ("coco", "voc", "labelme", "yolo"):
        insugen.save(dataset, out / format, format)

    [entry] = json.loads((out / "coco/annotations/instances_train.json").read_text("ascii"))["annotations"]
    assert entry["area"] == 900
    root = etree.parse(out / "voc/Annotations/a.xml")
    assert [root.findtext(tag) for tag in ("filename", "size/width", "size/height")] == ["a.jpg", "100", "80"]
    assert (out / "voc/ImageSets/Main/train.txt").read_text() == "a\n"
    content = json.loads((out / "labelme/train/a.json").read_bytes())
    assert [content[f"image{key}"] for key in ("Path", "Data", "Width", "Height")] == ["a.jpg", None, 100, 80]
    settings = yaml.safe_load((out / "yolo/data.yaml").read_bytes())
    assert (settings["nc"], settings["val"]) == (2, "images/train")
    assert (out / "yolo/labels/train/classes.txt").read_text("utf-8") == "insulator\ndéfaut\n"
    for format in ("coco", "labelme"):
        (out / format / "run.json").unlink()
        [read] = insugen.load(out / format).photos[0].instances
        assert (read.origin, read.reviewed, read.predicted) == ("model", True, False)


def test_a_rectangle_past_the_edge_is_written_for_yolo_as_a_rectangle_inside(src, out):
    put_photo(src / "a.jpg"), put(src / "a.json", labelme(("a", "polygon", bar((85, 40), 70, 16, 30))))
    insugen.convert(src, out, "yolo-obb")
    corners = np.loadtxt(out / "labels/train/a.txt")[1:].reshape(4, 2) * (100, 80)
    along, across = corners[1] - corners[0], corners[2] - corners[1]
    assert corners[:, 0].max() <= 100 and abs(along @ across) < 0.1
    assert np.degrees(np.arctan(-along[1] / along[0])) == pytest.approx(30, abs=0.01)
