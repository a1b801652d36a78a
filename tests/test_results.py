"""Scoring other detectors' results. None of this needs torch."""

import json

import pytest
from helpers import cli, labelled, put

import insugen

BOX, BBOX = (10, 20, 60, 40), [10, 20, 50, 20]


@pytest.fixture
def source(src):
    for seed, name in enumerate(("0007", "b")):
        labelled(src / f"{name}.jpg", ("defect", (70, 50, 90, 70)), ("insulator", BOX), seed=seed)
    return src


def ap50(evaluation):
    return {name: scores["upright"]["AP50"] for name, scores in evaluation.classes.items()}


HALF = {"defect": 0, "insulator": pytest.approx(51 / 101, abs=1e-4)}


@pytest.mark.parametrize(
    "entry",
    [
        {"image_id": "b", "category_id": 2},
        {"image_id": 7, "category_id": 2},
        {"image_id": 99, "file_name": "x/b.jpg", "category_name": "insulator"},
    ],
)
def test_coco_results_by_name(entry, source, tmp_path):
    assert (
        ap50(insugen.evaluate(put(tmp_path / "r.json", [entry | {"bbox": BBOX, "score": 0.9}]), source))
        == HALF
    )


def test_coco_results_by_id(source, out, tmp_path):
    insugen.convert(source, out, "coco")
    truth = json.loads((out / "annotations/instances_train.json").read_text())
    results = [
        {key: a[key] for key in ("image_id", "category_id", "bbox")} | {"score": 1}
        for a in truth["annotations"]
    ]
    assert ap50(insugen.evaluate(put(tmp_path / "r.json", results), out)) == {"defect": 1, "insulator": 1}


def test_yolo_text_with_scores(source, tmp_path):
    put(tmp_path / "labels/b.txt", "1 0.35 0.375 0.5 0.25 0.8\r\n")
    result = cli("evaluate", tmp_path / "labels", source, "--json", "--report", tmp_path / "e.html")
    assert {name: c["upright"]["AP50"] for name, c in json.loads(result.stdout)["classes"].items()} == HALF
    page = (tmp_path / "e.html").read_text()
    assert page.index("2 missed") < page.index("1 missed")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.txt", "1 0.35 0.375 0.5 0.25", "no score"),
        ("b.txt", "5 0.35 0.375 0.5 0.25 0.9", "past the dataset's 2 classes"),
        ("r.json", [{"image_id": "b", "category_id": 2, "bbox": BBOX}], "score is missing"),
        (
            "r.json",
            [{"image_id": "other", "category_id": 2, "bbox": BBOX, "score": 1}],
            "None of the results",
        ),
        ("r.json", "7", "no COCO results"),
    ],
)
def test_bad_results_are_a_clear_error(name, content, message, source, tmp_path):
    with pytest.raises(insugen.DataError, match=message):
        insugen.evaluate(put(tmp_path / name, content), source)


def test_a_written_sweep_gives_curves(scenes, out, tmp_path):
    for record in insugen.rotation_sweep(scenes, out, step=45, test_share=1).records:
        size = [record["width"], record["height"]] * 4
        rows = [
            f"0 {' '.join(str(v / s) for v, s in zip(sum(entry['rectangle'], []), size, strict=True))} 0.9"  # noqa: RUF017
            for entry in record["instances"]
            if record["angle"] >= 0
        ]
        put(
            tmp_path / "found" / record["aspect_class"] / f"{record['file'].split('/')[-1][:-4]}.txt",
            "\n".join(rows),
        )
    evaluation = insugen.evaluate(tmp_path / "found", out)
    assert [curve.recall for curve in evaluation.sweep.values()] == [[0, 1, 1, 1]] * 2
    assert "themselves recovered" in evaluation.notes[0]
