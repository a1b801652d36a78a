"""Layouts and label files as people really have them."""

import base64
import unicodedata

import numpy as np
import pytest
from helpers import boxes, labelled, labelme, put, put_photo, voc
from pycocotools import mask as rle

import insugen
from insugen import DataError

BOX = (10, 20, 60, 40)
ROW = "0.35 0.375 0.5 0.25"  # the same box, for YOLO
ONE = {"a.jpg": [("insulator", BOX)]}


def kinds(dataset):
    return [problem.kind for problem in dataset.problems]


def splits(source):
    return {photo.path.stem: photo.split for photo in insugen.load(source).photos}


@pytest.mark.parametrize("name", ["a", "b.jpg", "old.png"])
def test_voc_is_matched_by_its_own_name(name, src):
    put_photo(src / "a.jpg"), put_photo(src / "b.jpg")
    put(src / "a.xml", voc(("insulator", BOX), head=rf"<filename>{name}</filename><path>C:\x\b.jpg</path>"))
    assert boxes(insugen.load(src)) == ONE


def test_sibling_label_folders_are_merged(src):
    put_photo(src / "images/a.jpg")
    put(src / "labels/insulator/a.xml", voc(("insulator", BOX)))
    put(src / "labels/defect/a.xml", voc(("defect", (1, 2, 3, 4))))
    assert insugen.load(src).counts() == {"defect": 1, "insulator": 1}


def test_the_same_xml_twice_counts_once(src):
    labelled(src / "JPEGImages/a.jpg")
    put(src / "Annotations/a.xml", voc(("insulator", BOX)))
    assert insugen.load(src).counts() == {"insulator": 1}


def test_of_two_formats_one_is_used_and_named(src):
    labelled(src / "a.jpg")
    put(src / "a.txt", f"0 {ROW}")
    dataset = insugen.load(src)
    assert boxes(dataset) == ONE
    assert "the voc ones are used" in str(dataset.problems[0])
    assert boxes(insugen.load(src, from_format="yolo")) == {"a.jpg": [("0", BOX)]}


def test_one_name_in_two_folders_is_two_photos(src, out):
    for seed, folder in enumerate("xy"):
        put_photo(src / folder / "images/a.jpg", seed=seed)
        put(src / folder / "labels/a.xml", voc((folder, BOX)))
    records = insugen.convert(src, out).records
    assert [(r["source"][0], r["instances"][0]["class"]) for r in records] == [("x", "x"), ("y", "y")]
    assert len(list((out / "JPEGImages").iterdir())) == 2


def test_voc_is_written_in_whole_numbers_and_the_manifest_keeps_the_rest(src, out):
    put_photo(src / "a.jpg")
    put(src / "a.xml", voc(("a", (0, 1, 33.25, 40.123456), "<difficult>1</difficult>"), size=(0, 0)))
    insugen.convert(src, out)
    text = (out / "Annotations/a.xml").read_text()
    for part in ("<xmin>0<", "<ymin>1<", "<xmax>33<", "<ymax>40<", "<width>100<", "<difficult>1<"):
        assert part in text
    assert insugen.load(out).photos[0].instances[0].box == (0, 1, 33.25, 40.123456)


def test_another_size_is_an_error_with_both(src):
    put_photo(src / "a.jpg")
    put(src / "a.xml", voc(("a", BOX), size=(200, 160)))
    with pytest.raises(DataError, match=r"200x160.*100x80"):
        insugen.load(src)


def test_names_in_any_script_work(src, out):
    labelled(src / "线路 1/tour é.v2.jpg", ("绝缘子 é", BOX))
    put_photo(src / unicodedata.normalize("NFD", "café.jpg"), seed=1)
    put(src / "café.xml", voc(("绝缘子 é", BOX)))
    for format in ("coco", "yolo", "labelme", "dota"):
        assert insugen.load(insugen.convert(src, out / format, format)).counts() == {"绝缘子 é": 2}


def test_a_windows_path_finds_its_photo(src):
    put_photo(src / "images/x.jpg")
    put(
        src / "json/other.json",
        labelme(("a", "rectangle", [[10, 20], [60, 40]]), imagePath="..\\images\\x.jpg"),
    )
    assert boxes(insugen.load(src)) == {"images/x.jpg": [("a", BOX)]}


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff0 {ROW}\r\n\r\n",
        "\n0\t0.35  .375\t5e-1 0.25 \t\r",
        "0.0 0,35 0,375 0,5 0,25",
        "0,0.35,0.375,0.5,0.25",
    ],
)
def test_untidy_yolo_reads_the_same(text, src):
    put_photo(src / "a.jpg"), put(src / "a.txt", text), put(src / "classes.txt", "\ufeffinsulator \r\n\r\n")
    assert boxes(insugen.load(src)) == ONE


@pytest.mark.parametrize("encoding", ["ISO-8859-1", "UTF-16", "GBK"])
def test_xml_may_declare_its_encoding(encoding, src):
    put_photo(src / "a.jpg")
    put(src / "a.xml", f'<?xml version="1.0" encoding="{encoding}"?>\r\n{voc(("é", BOX))}'.encode(encoding))
    assert insugen.load(src).counts() == {"é": 1}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.xml", voc(("绝缘子", BOX))),
        ("a.json", '{"shapes": [{"label": "绝缘子"}]}'),
        ("a.txt", "1 1 9 1 9 9 1 9 绝缘子 0"),
    ],
)
def test_undeclared_text_that_is_not_utf8_is_named(name, text, src):
    put_photo(src / "a.jpg"), put(src / name, text.encode("gbk"))
    with pytest.raises(DataError, match=f"{name}.*not UTF-8"):
        insugen.load(src)


def test_unused_classes_keep_their_numbers(src, out):
    put_photo(src / "a.jpg"), put(src / "a.txt", f"15 {ROW}")
    put(src / "classes.txt", "".join(f"unused{n}\n" for n in range(15)) + "insulator")
    assert boxes(insugen.load(src)) == ONE
    insugen.convert(src, out)
    assert (out / "labels/train/a.txt").read_text().startswith("15 ")


def test_a_class_past_the_list_is_an_error_with_its_line(src):
    put_photo(src / "a.jpg"), put(src / "a.txt", f"0 {ROW}\n\n2 {ROW}")
    assert insugen.load(src).counts() == {"0": 1, "2": 1}
    put(src / "classes.txt", "x\ny")
    with pytest.raises(DataError, match=r"a\.txt, line 3: class 2"):
        insugen.load(src)


def test_small_overshoots_are_accepted(src):
    (
        put_photo(src / "a.jpg"),
        put(src / "a.txt", "0 0.75 0.5 0.500001 0.5\n0 0.5 0.1 1.08 0.5 1.0 0.6 0.42 0.2"),
    )
    assert [instance.box[2] for instance in insugen.load(src).photos[0].instances] == [100, 100]


@pytest.mark.parametrize(
    "paths",
    ["train: ../a/images\nval: ../b/images", "path: /home/x/set\ntrain: a/images\nval: D:\\set\\b\\images"],
)
def test_data_yaml_is_found_and_resolved(paths, src):
    for name in "ab":
        put_photo(src / f"{name}/images/{name}.jpg"), put(src / f"{name}/labels/{name}.txt", f"1 {ROW}")
    put_photo(src / "a/images/empty.jpg")
    settings = put(src / "mine.yml", f"{paths}\nnames: {{0: x, 1: no}}")
    for source in (src, settings):
        assert splits(source) == {"a": "train", "b": "val", "empty": "train"}
        assert insugen.load(source).counts() == {"no": 2}


@pytest.mark.parametrize(
    ("train", "val"), [("train", "valid"), ("Training", "Validation"), ("train2017", "val")]
)
def test_split_folders_are_kept(train, val, src):
    labelled(src / train / "a.jpg"), labelled(src / val / "b.jpg"), labelled(src / "test/c.jpg")
    assert splits(src) == {"a": "train", "b": "val", "c": "test"}


def test_image_sets_are_kept(src):
    for name in ("a.1", "b", "c"):
        put_photo(src / f"JPEGImages/{name}.jpg"), put(src / f"Annotations/{name}.xml", voc(("x", BOX)))
    for split, names in {"trainval": "a.1\nb", "val": "b", "test": "c", "x_train": "c 1"}.items():
        put(src / f"ImageSets/Main/{split}.txt", names)
    assert splits(src) == {"a.1": "train", "b": "val", "c": "test"}


def test_coco_in_all_its_forms(src):
    put_photo(src / "a.jpg")
    mask = np.zeros((80, 100), np.uint8, order="F")
    mask[20:40, 10:60] = 1
    packed = {"size": [80, 100], "counts": rle.encode(mask)["counts"].decode()}
    listed = {"size": [80, 100], "counts": [820, *[20, 60] * 49, 20, 3240]}
    forms = [
        {"bbox": [10, 20, 50, 20], "segmentation": []},
        {"segmentation": [[10, 20, 60, 20, 60, 40]]},
        {"segmentation": packed},
        {"segmentation": listed, "iscrowd": 1},
    ]
    categories = [(0, "string", "none"), (7, "string", "string"), (3, "defect", "string")]
    content = {
        "images": [{"id": "first", "file_name": "a.jpg"}],
        "categories": [{"id": n, "name": name, "supercategory": parent} for n, name, parent in categories],
        "annotations": [{"image_id": "first", "category_id": 7, **form} for form in forms],
    }
    dataset = insugen.load(put(src / "labels.json", content))
    assert dataset.classes == ("defect", "string")
    assert boxes(dataset) == {"a.jpg": [("string", BOX)] * 4}
    found = [(i.origin, i.polygon.area, i.crowd) for i in dataset.photos[0].instances]
    assert found == [
        ("box", 1000, False),
        ("label", 500, False),
        ("label", 1000, False),
        ("label", 1000, True),
    ]


@pytest.mark.parametrize("text", ["imagesource:GoogleEarth\ngsd:0.1\n{} 0\n", "{}"])
def test_dota_with_or_without_header_and_difficulty(text, src):
    put_photo(src / "a.jpg"), put(src / "a.txt", text.format("10 20 60 20 60 40 10 40 insulator"))
    assert boxes(insugen.load(src)) == ONE


def test_labelme_shapes_groups_and_embedded_photo(src, tmp_path):
    embedded = base64.b64encode(put_photo(tmp_path / "a.png").read_bytes()).decode()
    shapes = [
        ("two", "rectangle", [[60, 40], [10, 20]]),
        ("four", "rectangle", [[10, 20], [60, 20], [60, 40], [10, 40]]),
        ("circle", "circle", [[30, 30], [33, 34]]),
        ("parts", "polygon", [[10, 20], [20, 20], [20, 30]], {"group_id": 0}),
        ("parts", "polygon", [[50, 30], [60, 40], [50, 40]], {"group_id": 0}),
        ("dot", "point", [[1, 1]]),
        ("wire", "line", [[1, 1], [9, 9]]),
    ]
    put(src / "a.json", labelme(*shapes, imageData=embedded, imagePath="a.png"))
    dataset = insugen.load(src)
    assert boxes(dataset) == {
        "a.json": [("two", BOX), ("four", BOX), ("circle", (25, 25, 35, 35)), ("parts", BOX)]
    }
    assert kinds(dataset) == ["shape left out"] * 2


@pytest.mark.parametrize(
    "points",
    [[[10, 20], [60, 40], [60, 20], [10, 40]], [[10, 20], [60, 20], [60, 40], [10, 40], [10, 40], [10, 20]]],
)
def test_a_crossed_or_closed_polygon_is_the_shape_that_was_meant(points, src):
    put_photo(src / "a.jpg"), put(src / "a.json", labelme(("a", "polygon", points)))
    assert insugen.load(src).photos[0].instances[0].outline.area == 1000


def test_swapped_corners_are_repaired(src):
    labelled(src / "a.jpg", ("insulator", (60, 40, 10, 20)))
    dataset = insugen.load(src)
    assert (boxes(dataset), kinds(dataset)) == (ONE, ["swapped corners"])


def test_litter_is_ignored(src):
    labelled(src / "a.jpg")
    for name in ("._a.xml", "._a.jpg", "__MACOSX/a.xml", "Thumbs.db", ".ipynb_checkpoints/a-checkpoint.xml"):
        put(src / name, b"\x00\x05\x16\x07")
    dataset = insugen.load(src)
    assert (boxes(dataset), dataset.problems) == (ONE, ())


def test_empty_unlabelled_and_absent(src):
    labelled(src / "a.jpg")
    put_photo(src / "empty.jpg"), put(src / "empty.xml", voc())
    put_photo(src / "unlabelled.jpg"), put(src / "absent.xml", voc(("x", BOX)))
    dataset = insugen.load(src)
    assert boxes(dataset) == ONE | {"empty.jpg": []}
    assert [(p.kind, p.file) for p in dataset.problems] == [
        ("absent photo", "absent.xml"),
        ("unlabelled photo", "unlabelled.jpg"),
    ]
    assert len(insugen.load(src, unlabelled="background")) == 3


def test_labels_without_any_photo_are_an_error(src, tmp_path):
    put(src / "a.xml", voc(("insulator", BOX)))
    with pytest.raises(DataError, match="--images"):
        insugen.load(src)
    put_photo(tmp_path / "elsewhere/a.jpg")
    assert insugen.load(src, images=tmp_path / "elsewhere").counts() == {"insulator": 1}


def test_all_faults_are_listed_before_anything_is_written(src, out):
    labelled(src / "good.jpg")
    labelled(src / "a.jpg", ("x", (1, "two", 3, 4)), ("x", (500, 500, 600, 600)))
    put_photo(src / "b.jpg"), put(src / "b.xml", "<annotation><object>")
    with pytest.raises(DataError) as raised:
        insugen.convert(src, out)
    assert [problem.file for problem in raised.value.problems] == ["a.xml", "a.xml", "b.xml"]
    assert all(problem.place and problem.remedy for problem in raised.value.problems)
    assert not out.exists()
    assert [record["source"] for record in insugen.convert(src, out, skip_bad=True).records] == ["good.jpg"]
