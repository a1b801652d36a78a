"""Untidy folders: what is taken for truth, and that all the rest is named."""

import json
import ntpath

import cv2
import numpy as np
import pytest
from helpers import boxes, cli, labelled, labelme, put, put_photo, texture, voc

import insugen
from insugen import DataError, UsageError
from insugen.dataset import Dataset, split_named
from insugen.sources import folder

BOX, LOOSE, OTHER = (10, 20, 60, 40), (6, 16, 66, 46), (70, 50, 90, 70)
ROW, OTHER_ROW = "0 0.35 0.375 0.5 0.25", "0 0.8 0.75 0.2 0.25"


def warnings(dataset):
    return {problem.file: problem.cause for problem in dataset.problems if problem.severity == "warning"}


def splits(dataset):
    return {photo.path.stem: photo.split for photo in dataset.photos}


def coco(*names, box=BOX, label="insulator"):
    bbox = [*box[:2], box[2] - box[0], box[3] - box[1]]
    return {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(names)],
        "categories": [{"id": 1, "name": label}],
        "annotations": [{"image_id": n, "category_id": 1, "bbox": bbox} for n in range(len(names))],
    }


def yolo_set(top, settings="train: images/train\nval: images/val\nnames: [insulator]"):
    for name in ("train/a", "train/b", "val/c"):
        put_photo(top / f"images/{name}.jpg"), put(top / f"labels/{name}.txt", ROW)
    if settings:
        put(top / "data.yaml", settings)


@pytest.mark.parametrize(
    ("used", "other", "label"),
    [
        ("annotations/{}.xml", "annotations_old/{}.xml", "insulator"),
        ("annotations/{}.xml", "annotations/backup/{}.xml", "nest"),
        ("annotations/{}.xml", "annotations_2023/{}.xml", "insulator"),
        ("annotations/{}.xml", "by-maria/{}.xml", "isolator"),
        ("pass10/{}.xml", "pass9/{}.xml", "insulator"),
        ("images/{}.xml", "images/{}_old.xml", "insulator"),
    ],
)
def test_a_second_version_of_the_labels_is_named_and_not_merged(used, other, label, src):
    for name in "ab":
        put_photo(src / f"images/{name}.jpg")
        put(src / used.format(name), voc(("insulator", BOX)))
        put(src / other.format(name), voc((label, (9, 19, 62, 41)), head=f"<filename>{name}.jpg</filename>"))
    dataset = insugen.load(src)
    assert boxes(dataset) == {f"images/{name}.jpg": [("insulator", BOX)] for name in "ab"}
    assert list(warnings(dataset)) == [other.format("a")]


def test_a_backup_labels_no_photo_that_the_current_labels_lack(src):
    for name in "abc":
        put_photo(src / f"images/{name}.jpg"), put(src / f"labels_bak/{name}.xml", voc(("insulator", LOOSE)))
    put(src / "labels/a.xml", voc(("insulator", BOX)))
    put_photo(src / "new/d.jpg"), put(src / "new/predicted/d.xml", voc(("insulator", LOOSE)))
    assert boxes(insugen.load(src)) == {"images/a.jpg": [("insulator", BOX)]}
    assert len(insugen.load(src / "labels_bak", images=src / "images")) == 3


def test_a_batch_whose_own_name_says_old_is_read(src):
    labelled(src / "old towers/a.jpg"), labelled(src / "new towers/b.jpg")
    dataset = insugen.load(src)
    assert (len(dataset), dataset.problems) == (2, ())


def test_class_folders_merge_despite_one_slip(src):
    for name in "abcde":
        (
            put_photo(src / f"images/{name}.jpg"),
            put(src / f"labels/insulator/{name}.xml", voc(("insulator", BOX))),
        )
        put(src / f"labels/defect/{name}.xml", voc(("insulator" if name == "a" else "defect", OTHER)))
    assert insugen.load(src).counts() == {"defect": 4, "insulator": 6}


def test_two_people_who_shared_a_photo_keep_the_rest_of_their_work(src):
    for person, names in (("ana", "abcd"), ("bo", "def")):
        put(src / f"{person}.json", coco(*(f"{n}.jpg" for n in names), box=BOX if person == "ana" else LOOSE))
    for name in "abcdef":
        put_photo(src / f"{name}.jpg")
    dataset = insugen.load(src)
    assert [found for _, found in sorted(boxes(dataset).items())] == [
        [("insulator", b)] for b in [BOX] * 4 + [LOOSE] * 2
    ]
    assert list(warnings(dataset)) == ["bo.json"]


def test_a_file_of_all_photos_beside_its_splits_counts_once_and_keeps_them(src):
    for name in "abc":
        put_photo(src / f"{name}.jpg")
    for part, names in (("all", "abc"), ("train", "ab"), ("test", "c")):
        put(src / f"instances_{part}.json", coco(*(f"{name}.jpg" for name in names)))
    dataset = insugen.load(src)
    assert (dataset.counts(), splits(dataset)) == (
        {"insulator": 3},
        {"a": "train", "b": "train", "c": "test"},
    )


@pytest.mark.parametrize(
    ("place", "ending"),
    [("runs/detect/predict3/labels", ""), ("predictions", ""), ("yolo-says", " 0.83"), ("labels2/val", "")],
)
def test_predictions_inside_a_yolo_dataset_label_nothing(place, ending, src):
    yolo_set(src)
    put_photo(src / "images/val/sky.jpg")
    for name in ("c", "sky"):
        put(src / place / f"{name}.txt", OTHER_ROW + ending)
    dataset = insugen.load(src)
    assert (dataset.counts(), boxes(dataset)["images/val/sky.jpg"]) == ({"insulator": 3}, [])
    assert {file.split("/")[0] for file in warnings(dataset)} == {place.split("/")[0]}


def test_scored_labels_lose_even_where_they_are_more_and_of_another_class(src):
    put(src / "classes.txt", "insulator\nnest")
    for name in "abc":
        put_photo(src / f"images/{name}.jpg"), put(src / f"labels/{name}.txt", f"1{OTHER_ROW[1:]} 0.9")
    put(src / "mine/a.txt", ROW)
    assert boxes(insugen.load(src)) == {"images/a.jpg": [("insulator", BOX)]}


def test_a_trainers_drawn_on_pictures_are_no_photos(src):
    labelled(src / "a.jpg")
    put_photo(src / "runs/obb/predict/a.jpg"), put(src / "runs/obb/predict/labels/a.txt", ROW)
    labelled(src / "flights/runs/monday/b.jpg")
    assert list(boxes(insugen.load(src, unlabelled="background"))) == ["a.jpg", "flights/runs/monday/b.jpg"]


def test_copies_and_results_with_pictures_of_their_own_label_nothing(src):
    labelled(src / "a.jpg"), labelled(src / "backup/a.jpg"), labelled(src / "towers/predict2/b.jpg")
    put(src / "towers/nano/args.yaml", "epochs: 3"), put(src / "towers/nano/weights/last.pt", "")
    put_photo(src / "towers/nano/results.png")
    dataset = insugen.load(src)
    assert list(boxes(dataset)) == ["a.jpg"] and "towers/nano" in warnings(dataset)


def test_only_the_splits_that_data_yaml_lists_are_read(src):
    yolo_set(src)
    (
        put_photo(src / "plots/curve.png"),
        put_photo(src / "images/spare/d.jpg"),
        put(src / "labels/spare/d.txt", ROW),
    )
    put_photo(src / "images/test/e.jpg"), put(src / "labels/test/e.txt", ROW)
    dataset = insugen.load(src)
    assert splits(dataset) == {"a": "train", "b": "train", "c": "val", "e": "test"}
    assert sorted(warnings(dataset)) == ["images/spare/d.jpg", "plots/curve.png"]


def test_a_split_that_nobody_labelled_is_not_background(src):
    yolo_set(src, "train: images/train\nval: images/val\ntest: images/test\nnames: [insulator]")
    put_photo(src / "images/test/e.jpg")
    assert list(warnings(insugen.load(src))) == ["images/test/e.jpg"]


def test_data_yaml_outranks_the_labels_that_it_was_converted_from(src):
    yolo_set(src)
    for name in "abcd":
        labelled(src / f"voc/{name}.jpg")
    assert insugen.load(src).format == "yolo"
    assert len(insugen.load(src, from_format="voc")) == 4


def test_data_yaml_overrules_a_stale_class_list_but_not_an_extended_one(src):
    yolo_set(src)
    put(src / "labels/train/classes.txt", "dog"), put(src / "labels/val/classes.txt", "insulator\nnest")
    put(src / "labels/val/c.txt", f"1{ROW[1:]}")
    dataset = insugen.load(src)
    assert (dataset.counts(), list(warnings(dataset))) == (
        {"insulator": 2, "nest": 1},
        ["labels/train/classes.txt"],
    )


@pytest.mark.parametrize("source", ["config", "config/towers.yaml"])
@pytest.mark.parametrize("path", ["../data", "data", "{}/data"])
@pytest.mark.parametrize("lists", [False, True])
def test_a_data_yaml_in_another_folder(source, path, lists, src):
    yolo_set(src / "data", None)
    (
        put(src / "data/a.txt", "./images/train/a.jpg\n./images/train/b.jpg"),
        put(src / "data/b.txt", "images\\val\\c.jpg"),
    )
    targets = "train: a.txt\nval: b.txt" if lists else "train: images/train\nval: [images/val]"
    settings = put(src / "config/towers.yaml", f"path: {path.format(src)}\n{targets}\nnc: 1")
    dataset = insugen.load(src / source)
    assert (splits(dataset), dataset.counts()) == ({"a": "train", "b": "train", "c": "val"}, {"0": 3})
    assert {settings, src / "data/labels/val/c.txt"} <= set(dataset.inputs)


@pytest.mark.parametrize("name", ["b.xml", "b.json"])
@pytest.mark.parametrize("text", ["", " \r\n"])
def test_an_empty_xml_or_json_is_a_fault(name, text, src):
    put_photo(src / "a.jpg"), put_photo(src / "b.jpg"), put(src / name, text)
    put(src / f"a{name[1:]}", voc(("x", BOX)) if "xml" in name else labelme())
    with pytest.raises(DataError, match=f"{name}: the file is empty"):
        insugen.load(src)


def test_a_log_is_a_warning_but_an_export_cut_short_is_a_fault(src):
    put_photo(src / "a.jpg"), put(src / "one.json", coco("a.jpg"))
    put(src / "log.json", '{"epoch": 1}\n{"epoch": 2}'), put(src / "a.json", {"altitude": 30})
    assert sorted(warnings(insugen.load(src))) == ["a.json", "log.json"]
    put(src / "one-old.json", json.dumps(coco("a.jpg"))[:60])
    assert "one-old.json" in warnings(insugen.load(src))
    put(src / "two.json", json.dumps(coco("b.jpg"))[:60])
    with pytest.raises(DataError, match=r"two\.json, line 1: the JSON is broken"):
        insugen.load(src)


def test_whatever_looks_like_a_photo_or_labels_is_named(src):
    labelled(src / "a.jpg")
    names = ["b.DNG", "c.heic", "flight.MP4", "_annotations.csv", "a.txt", "model.xml", "data.yaml"]
    for name in [*names, "README.txt"]:
        put(src / name, "<net/>")
    (src / "gone.jpg").symlink_to(src / "nowhere.jpg")
    labelled(src.parent / "tuesday/t.jpg")
    insugen.convert(src.parent / "tuesday", src / "tuesday")
    assert sorted(warnings(insugen.load(src))) == sorted([*names, "gone.jpg", "tuesday"])


@pytest.mark.parametrize("partners", [False, True])
def test_photos_with_something_pink_are_no_pairs(partners, src):
    for seed in range(4):
        pixels = texture(seed, (320, 160)) // 8
        pixels[:80] += np.uint8([120, 145, 170])
        if seed % 2:
            cv2.rectangle(pixels, (200, 100), (250, 130), (255, 0, 255), 3)
        put_photo(src / (f"day{seed % 2}/{seed // 2}.png" if partners else f"{seed}.png"), pixels)
    with pytest.raises(DataError, match="4 photos, but no labels"):
        insugen.load(src)


@pytest.mark.parametrize(
    ("name", "split"),
    [
        *[
            (name, "test")
            for name in ("test_imgs", "Hold-Out", "test1", "testA", "test-dev", "towers_test", "测试集")
        ],
        *[(name, "val") for name in ("eval", "val_img", "ValidationSet", "valB")],
        *[(name, None) for name in ("latest", "valley", "contest", "train_test_split")],
    ],
)
def test_split_folders_by_any_name(name, split, src):
    labelled(src / "train_imgs/a.jpg"), labelled(src / name / "b.jpg")
    assert splits(insugen.load(src)) == {"a": "train", "b": split}


def test_a_test_flight_is_no_split_without_a_training_folder(src):
    labelled(src / "test flight/a.jpg"), labelled(src / "test2/b.jpg")
    assert splits(insugen.load(src)) == {"a": None, "b": None}
    assert split_named("holdout") == "test"


@pytest.mark.parametrize("lists", ["ImageSets/Main/{}.txt", "{}_list.txt", "instances_{}.json"])
def test_a_photo_in_two_lists_is_trained_on_and_named(lists, src):
    for name in "abc":
        (put_photo if "json" in lists else labelled)(src / f"{name}.jpg")
    for split, names in (("test", ["b.jpg", "c.jpg"]), ("train", ["a.jpg", "b.jpg"])):
        put(src / lists.format(split), coco(*names) if "json" in lists else "\n".join(names))
    dataset = insugen.load(src)
    assert (splits(dataset), dataset.counts()) == (
        {"a": "train", "b": "train", "c": "test"},
        {"insulator": 3},
    )
    assert f"{lists.format('train')} and {lists.format('test')}" in warnings(dataset)["b.jpg"]


@pytest.mark.parametrize(
    ("photo", "label"),
    [
        ("1.jpg", "1_jpg.xml"),
        ("1.jpg", "1.jpg.xml"),
        ("1.jpg", "1_boxes.xml"),
        ("a b.jpg", "0c5f31aa-a_b.xml"),
    ],
)
def test_label_files_named_after_their_photo_in_other_ways(photo, label, src):
    put_photo(src / photo), put(src / label, voc(("insulator", BOX), head="<filename>1.jpg</filename>"))
    assert boxes(insugen.load(src)) == {photo: [("insulator", BOX)]}


def test_a_stale_filename_gives_no_photo_the_labels_of_an_absent_one(src):
    labelled(src / "2.jpg"), put_photo(src / "1.jpg")
    put(src / "10.xml", voc(("insulator", BOX), head="<filename>1.jpg</filename>"))
    assert list(boxes(insugen.load(src))) == ["2.jpg"]


def test_many_namesakes_each_find_their_own_labels_by_few_comparisons(src, monkeypatch):
    picture = put_photo(src / "images/site0/shot.jpg").read_bytes()
    for n in range(60):
        (
            put(src / f"images/site{n}/shot.jpg", picture),
            put(src / f"xml/site{n}/v/shot.xml", voc((f"site{n}", BOX))),
        )
    named, compared = insugen.sources.matching.PhotoIndex.named, []
    monkeypatch.setattr(
        insugen.sources.matching.PhotoIndex, "named", lambda *a: compared.append(found := named(*a)) or found
    )
    assert all(photo.instances[0].label == photo.path.parent.name for photo in insugen.load(src).photos)
    assert sum(map(len, compared)) == 60


def test_a_video_is_called_a_video(tmp_path):
    with pytest.raises(UsageError, match=r"is a video.*insugen frames"):
        insugen.load(put(tmp_path / "flight.MOV", b"x"))


def test_a_photo_on_another_drive_keeps_its_whole_path(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(folder.os, "sep", "\\"), patch.setattr(folder.os, "path", ntpath)
        names = [
            folder.relative_name(path, "C:\\labels") for path in ("D:\\photos\\a.jpg", "C:\\photos\\a.jpg")
        ]
    assert names == ["D:/photos/a.jpg", "../photos/a.jpg"]


def two_classes(src):
    labelled(src / "a.jpg", ("Insulator", BOX), ("damper", OTHER), ("a=b, c", LOOSE))
    labelled(src / "b.jpg", ("insulator", BOX), seed=1)


def test_rename_drop_and_class_order_on_the_command_line(src, out):
    two_classes(src)
    options = ["--rename", "Insulator=insulator", "--drop", "damper", "--rename", "a=b, c=x", "--drop", "x"]
    assert (
        cli(
            "convert", src, "-o", out, "--format", "yolo", *options, "--class-order", "nest, insulator"
        ).exit_code
        == 0
    )
    assert [(out / f"labels/train/{name}.txt").read_text()[:7] for name in "ab"] == ["1 0.350"] * 2
    assert (out / "labels/train/classes.txt").read_text() == "nest\ninsulator\n"
    assert json.loads(cli("check", src, "--json", *options).output)["instances"] == {"insulator": 2}


def test_renames_happen_at_once_and_in_memory_too(src, out):
    two_classes(src)
    swap = {"Insulator": "damper", "damper": "Insulator"}
    assert boxes(insugen.load(src, rename=swap))["a.jpg"][:2] == [("damper", BOX), ("Insulator", OTHER)]
    result = insugen.save(insugen.load(src), out, drop=["a=b, c"], class_order=["damper"])
    assert result.source.classes == ("damper", "Insulator", "insulator")
    assert "omits Insulator, insulator" in str(result.problems[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": "dampers"}, "Did you mean 'damper'"),
        ({"rename": "damper"}, "old=new"),
        ({"rename": "damper="}, "name is missing"),
        ({"rename": ["damper=a", "damper=b"]}, "two names"),
        ({"class_order": "a,b,a"}, "'a' twice"),
    ],
)
def test_wrong_class_options_name_the_cause(options, message, src):
    two_classes(src)
    with pytest.raises(UsageError, match=message):
        insugen.load(src, **options)


def test_names_that_print_alike_are_one_class(src):
    names = ["dé fect", "de\u0301\u00a0fect", "\u200bdé  \uff46ect"]
    labelled(src / "a.jpg", *((name, BOX) for name in names))
    assert insugen.load(src).counts() == {"dé fect": 3}


def test_which_classes_are_strings(src):
    strings = (
        "glass_insulator",
        "Insulator string",
        "PolymerInsulators",
        "绝缘子",
        "复合绝缘子串",
        "Изолятор",
    )
    others = ("damper", "broken insulator", "insulator-cap", "glass insulator shackle", "绝缘子缺陷", "glass")
    assert Dataset(src, "voc", strings + others, ()).string_classes() == strings
