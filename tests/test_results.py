"""Scoring other detectors' results. None of this needs torch."""

import json

import numpy as np
import pytest
from helpers import cli, labelled, pixels_of, put, put_photo, voc

import insugen

BOX, BBOX = (10, 20, 60, 40), [10, 20, 50, 20]
OTHER, OTHER_BBOX = (70, 50, 90, 70), [70, 50, 20, 20]
HALF = {"defect": 0, "insulator": pytest.approx(51 / 101, abs=1e-4)}
ALL = {"defect": 1, "insulator": 1}


@pytest.fixture
def source(src):
    for seed, name in enumerate(("0007", "b")):
        labelled(src / f"{name}.jpg", ("defect", OTHER), ("insulator", BOX), seed=seed)
    return src


@pytest.fixture
def score(tmp_path, src):
    def evaluation(entries, source=src, **options):
        return insugen.evaluate(put(tmp_path / "results.json", entries), source, **options)

    return evaluation


def result(image_id, category=1, bbox=BBOX, score=0.9, **more):
    named = {"category_name" if isinstance(category, str) else "category_id": category}
    return {"image_id": image_id, "bbox": bbox, "score": score, **named, **more}


def ap50(evaluation):
    return {name: scores.upright.ap50 for name, scores in evaluation.classes.items() if scores.upright}


def said(evaluation):
    return " ".join(text for _, text in evaluation.summary())


def coco_set(folder, names, classes, boxes, seed=0, first_class=1):
    """Image ids count from 1, and every photo has the same (category_id, bbox) pairs."""
    for number, name in enumerate(names):
        put_photo(folder / name, seed=seed + number)
    images = [{"id": n, "file_name": name, "width": 100, "height": 80} for n, name in enumerate(names, 1)]
    annotations = [{"image_id": i["id"], "category_id": c, "bbox": box} for i in images for c, box in boxes]
    categories = [{"id": n, "name": name} for n, name in enumerate(classes, first_class)]
    put(folder / "labels.json", {"images": images, "annotations": annotations, "categories": categories})


@pytest.mark.parametrize(
    "entry",
    [result("b", 2), result(7, 2), result(99, "insulator", file_name="x\\B.JPG"), result("b", "Insulator")],
)
def test_results_find_their_photo_and_class_by_name(entry, source, score):
    evaluation = score([entry])
    assert ap50(evaluation) == HALF
    assert "Only 1 of the 2 photos has results" in said(evaluation)
    assert evaluation.as_json()["results"] == {"total": 1, "scored": 1, "photos": 1}


def test_coco_results_by_id(source, out, score):
    insugen.convert(source, out, "coco")
    truth = json.loads((out / "annotations/instances_train.json").read_text())
    entries = [result(a["image_id"], a["category_id"], a["bbox"]) for a in truth["annotations"]]
    assert ap50(score(entries, out)) == ALL
    assert ap50(score(truth | {"annotations": entries}, source)) == ALL


def test_yolo_text_with_scores(source, tmp_path):
    put(tmp_path / "labels/b.txt", "1 0.35 0.375 0.5 0.25 0.8\r\n")
    printed = cli("evaluate", tmp_path / "labels", source, "--json", "--report", tmp_path / "e.html")
    assert {name: c["upright"]["AP50"] for name, c in json.loads(printed.stdout)["classes"].items()} == HALF
    page = (tmp_path / "e.html").read_text()
    assert page.index("1 missed defect, 1 missed insulator") < page.index(">1 missed defect<")


def test_a_class_list_beside_yolo_text_names_its_numbers(source, tmp_path):
    put(tmp_path / "labels/b.txt", "0 0.35 0.375 0.5 0.25 0.8")
    put(tmp_path / "labels/classes.txt", "insulator\ndefect\n")
    assert ap50(insugen.evaluate(tmp_path / "labels", source)) == HALF


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.txt", "1 0.35 0.375 0.5 0.25", "no score"),
        ("b.txt", "5 0.35 0.375 0.5 0.25 0.9", "past the dataset's 2 classes"),
        ("b.txt", "0 0.35 0.375 0.5 0.25 0.9", "lie on insulator labels.*--class-order"),
        ("r.json", [{"image_id": "b", "category_id": 2, "bbox": BBOX}], "score is missing"),
        ("r.json", [result("other", 2)], "None of the results"),
        ("r.json", [result("b", 2), result(0, 2), result(7, 2)], "that the dataset lacks"),
        ("r.json", [result("b", 2), result("other", 2)], "that the dataset lacks"),
        ("r.json", [result(1, 2, file_name=f"{run}/b.jpg") for run in "xy"], "both x/b.jpg and y/b.jpg"),
        ("r.json", [result("b", "string")], "class string, and the dataset has defect, insulator"),
        ("r.json", [result("b", 2, [0.1, 0.25, 0.5, 0.25])], "shares of the picture"),
        ("r.json", [result(name, 1, list(OTHER)) for name in (7, "b")], "outside their photo"),
        ("r.json", "7", "no COCO results"),
    ],
)
def test_bad_or_doubtful_results_are_refused(name, content, message, source, tmp_path):
    with pytest.raises(insugen.DataError, match=message):
        insugen.evaluate(put(tmp_path / name, content), source)


def test_results_for_unlabelled_photos_are_counted_and_named(source, score):
    put_photo(source / "plain.jpg", seed=9)
    evaluation = score([result("b", 2), result("plain", 2)])
    assert ap50(evaluation) == HALF
    assert "1 of 2 found a photo and a class" in said(evaluation) and "(plain)" in said(evaluation)


def test_the_labels_never_choose_a_numbering(source, score):
    entries = [result(name, 1) for name in (7, "b")]
    with pytest.raises(insugen.DataError, match="pass --class-numbers from-0"):
        score(entries)
    assert ap50(score(entries, class_numbers="from-0")) == {"defect": 0, "insulator": 1}
    assert ap50(score(entries, class_numbers="from-1")) == {"defect": 0, "insulator": 0}


def test_another_class_order_is_refused_until_it_is_given(source, score):
    entries = [result(name, *own) for name in (7, "b") for own in ((1, BBOX), (2, OTHER_BBOX))]
    with pytest.raises(insugen.DataError, match="--class-order"):
        score(entries)
    assert ap50(score(entries, class_order="insulator,defect")) == ALL


def test_numbers_keep_their_meaning_under_rename_and_drop(source, score):
    entries = [result(name, *own) for name in (7, "b") for own in ((2, BBOX), (1, OTHER_BBOX))]
    assert ap50(score(entries, drop="defect")) == {"insulator": 1}
    assert ap50(score(entries, rename="defect=insulator")) == {"insulator": 1}


def test_ultralytics_counts_from_1_though_the_dataset_counts_from_0(src, score):
    coco_set(src, ["a.jpg"], ["insulator", "defect", "nest"], [(0, BBOX), (1, OTHER_BBOX)], first_class=0)
    assert (
        ap50(score([result("a", 1, file_name="a.jpg"), result("a", 2, OTHER_BBOX, file_name="a.jpg")])) == ALL
    )
    assert ap50(score([result(1, 0), result(1, 1, OTHER_BBOX)])) == ALL


def test_ids_that_fit_two_splits_need_split(src, score):
    coco_set(src / "val", ["v1.jpg", "v2.jpg"], ["insulator"], [(1, BBOX)])
    coco_set(src / "test", ["t1.jpg"], ["insulator"], [(1, OTHER_BBOX)], seed=5)
    entries = [result(1), result(2)]
    with pytest.raises(insugen.DataError, match="Pass --split"):
        score(entries)
    with pytest.raises(insugen.DataError, match="another split than test"):
        score(entries, split="test")
    assert ap50(score(entries, split="val")) == {"insulator": 1}


def test_namesakes_each_find_their_own_photo(src, out, score):
    labelled(src / "north/shot.jpg", ("insulator", BOX))
    labelled(src / "south/shot.jpg", ("insulator", OTHER), seed=1)
    assert ap50(insugen.evaluate(insugen.convert(src, out).out, src)) == {"insulator": 1}
    entries = [
        result(0, file_name="/data/north/shot.jpg"),
        result(0, 1, OTHER_BBOX, file_name="south/shot.jpg"),
    ]
    assert ap50(score(entries)) == {"insulator": 1}
    with pytest.raises(insugen.DataError, match="fit several photos"):
        score([result("shot")])


def test_an_output_is_not_scored_on_another_flights_namesakes(src, out, tmp_path):
    labelled(src / "DJI_0001.jpg")
    labelled(tmp_path / "tuesday/DJI_0001.jpg", seed=1)
    with pytest.raises(insugen.DataError, match="None of the results"):
        insugen.evaluate(insugen.convert(tmp_path / "tuesday", out).out, src)


def test_copies_of_training_photos_are_left_out_and_named(src, score):
    first = pixels_of(labelled(src / "train/first.jpg"))
    labelled(src / f"train/mast_jpg.rf.{'a' * 32}.jpg", seed=1)
    labelled(src / f"test/mast_jpg.rf.{'b' * 32}.jpg", seed=2)
    labelled(src / "test/fresh.jpg", seed=3)
    put_photo(labelled(src / "test/second.jpg"), np.roll(first, 2, axis=1) + 10)
    evaluation = score([result("second"), result("fresh", 1, OTHER_BBOX)])
    assert (ap50(evaluation), evaluation.as_json()["images"]) == ({"insulator": 0}, 1)
    assert "2 photos (copy of a training photo)" in said(evaluation)
    assert "test/second.jpg repeats train/first.jpg" in said(evaluation)


def test_a_set_with_no_objects_says_so(src, score):
    put(put_photo(src / "a.jpg").with_suffix(".xml"), voc())
    with pytest.raises(insugen.DataError, match="has no objects"):
        score([result("a")])


def test_figures_at_the_threshold(source, score):
    entries = [
        result(7, "insulator"),
        result(7, "insulator", OTHER_BBOX, 0.8),
        result("b", "insulator", [0, 60, 30, 10], 0.6),
        result("b", "insulator", score=0.3),
    ]
    found = score(entries).as_json()
    own = found["classes"]["insulator"]
    assert (own["precision"], own["recall"], own["false_alarms_per_photo"]) == (1 / 3, 0.5, 1)
    assert own["recall_range"] == pytest.approx([0.0945, 0.9055], abs=1e-4)  # Wilson's, for 1 of 2
    assert own["curve"]["recall"] == [0.5, 0.5, 1] and own["curve"]["precision"] == [1, 0.3333, 0.5]
    assert own["sizes"] == {"small": {"objects": 2, "AP50": own["upright"]["AP50"], "recall": 0.5}}
    assert {"labelled": "defect", "predicted": "insulator", "objects": 1} in found["confusion"]
    assert "Too few objects to trust the figures of defect (2), insulator (2)" in found["notes"][-1]
    assert score(entries, min_score=0.3).classes["insulator"].recall == 1


def test_an_option_that_cannot_apply_is_refused(source, score):
    with pytest.raises(insugen.UsageError, match="--tile is for a detector"):
        score([result("b", 2)], tile=True)


def test_a_written_sweep_gives_curves(scenes, out, tmp_path):
    for record in insugen.rotation_sweep(scenes, out, step=45, test_share=1).manifest:
        shares = [np.divide(entry.rectangle, record.size).ravel() for entry in record.instances]
        rows = [f"0 {' '.join(map(str, corners))} 0.9" for corners in shares if record.angle >= 0]
        put(tmp_path / "found" / record.aspect_class / f"{record.stem}.txt", "\n".join(rows))
    evaluation = insugen.evaluate(tmp_path / "found", out)
    assert {tuple(curve.recall) for curve in evaluation.sweep.values()} == {(0, 1, 1, 1)}
    assert "themselves recovered" in said(evaluation)
