"""predict's findings, and evaluate and check with a model. The model's answers are known beforehand."""

import csv
import json

import cv2
import pytest
from colour_detector import SIZE, install, picture
from helpers import cli, contents, pixels_of, put, put_photo, voc
from PIL import Image

import insugen

UPPER, LOWER = (20, 30, 300, 60), (20, 150, 300, 180)
ON_LOWER, ALOFT, ON_UPPER = (100, 158, 116, 172), (200, 90, 220, 110), (60, 38, 76, 52)
FIRST = [("string", UPPER), ("string", LOWER), ("likely", ON_LOWER), ("unsure", ON_UPPER)]


@pytest.fixture
def model(tmp_path, monkeypatch):
    return install(tmp_path / "model", monkeypatch)


@pytest.fixture
def flight(src):
    put_photo(src / "a.png", picture(0, *FIRST))
    put_photo(src / "north/b.png", picture(1, ("sure", ALOFT)))
    put_photo(src / "empty.png", picture(2))
    return src


def rows_of(out):
    with (out / "findings.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def label(photo, *objects):
    put(photo.with_suffix(".xml"), voc(*objects, size=SIZE))


def test_findings_are_the_defects_surest_first(model, flight, out):
    assert cli("predict", model, flight, "-o", out).exit_code == 0
    first, second = rows = rows_of(out)
    assert [(r["photo"], r["class"], r["score"], r["string"]) for r in rows] == [
        ("north/b.png", "defect", "0.9", ""),
        ("a.png", "defect", "0.6", "2"),
    ]
    assert tuple(float(second[side]) for side in ("left", "top", "right", "bottom")) == ON_LOWER
    assert ((pixels_of(out / first["crop"]).astype(int) - (255, 0, 0)) ** 2).sum(axis=2).min() < 100
    assert (out / first["image"]).exists()
    page = (out / "report.html").read_text()
    assert page.index("1. defect, 0.90") < page.index("2. defect, 0.60") < page.index("of the 3 images")
    read_back = insugen.load(out)
    assert len(read_back) == 3 and not [p for p in read_back.problems if "crops" in p.file]


def test_min_score_and_defects_choose_the_findings(model, flight, out):
    insugen.predict(model, flight, out / "low", min_score=0.2)
    insugen.predict(model, flight, out / "strings", defects="insulator")
    assert [row["score"] for row in rows_of(out / "low")] == ["0.9", "0.6", "0.3"]
    assert [row["class"] for row in rows_of(out / "strings")] == ["insulator"] * 2


def test_names_stay_text_in_a_spreadsheet(tmp_path, monkeypatch, src, out):
    model = install(tmp_path / "model", monkeypatch, ("insulator", "@缺陷<script>"))
    put_photo(src / '=1+1,"a".png', picture(0, ("sure", ALOFT)))
    insugen.predict(model, src, out)
    [row] = rows_of(out)
    assert (row["photo"], row["class"]) == ('\'=1+1,"a".png', "'@缺陷<script>")
    assert (out / "findings.csv").read_bytes().startswith(b"\xef\xbb\xbf") and (out / row["crop"]).exists()
    assert "<script>" not in (out / "report.html").read_text("utf-8")


def test_positions_are_written_only_when_asked(model, src, out):
    exif = Image.Exif()
    exif[0x8825] = {1: "S", 2: (33.0, 51.0, 36.0), 3: "W", 4: (70.0, 39.0, 18.0)}
    put_photo(src / "a.jpg", picture(0, ("sure", ALOFT)), exif=exif, quality=98, subsampling=0)
    put_photo(src / "no-fix.png", picture(1, ("likely", ALOFT)))
    insugen.predict(model, src, out)
    plain = contents(out)
    assert not any(b"33.86" in data or b"Exif" in data or b"latitude" in data for data in plain.values())

    result = insugen.predict(model, src, out, locations=True)
    assert [(row["latitude"], row["longitude"]) for row in rows_of(out)] == [("-33.86", "-70.655"), ("", "")]
    [feature] = json.loads((out / "findings.geojson").read_text())["features"]
    assert (feature["geometry"]["coordinates"], feature["properties"]["photo"]) == (
        [-70.655, -33.86],
        "a.jpg",
    )
    assert result.resumed == 2 and "no position" in " ".join(result.notes)

    insugen.predict(model, src, out)
    assert not (out / "findings.geojson").exists() and contents(out)["findings.csv"] == plain["findings.csv"]


def test_capture_times_can_group_the_photos_before_they_are_removed(model, src, out):
    for seed, minute in enumerate((0, 1, 30)):
        exif = Image.Exif()
        exif[0x8769] = {0x9003: f"2024:05:01 10:{minute:02}:00"}
        put_photo(src / f"{seed}.jpg", picture(seed), exif=exif)
    first, second, third = records = insugen.predict(model, src, out, group_by="time").manifest
    assert first.group == second.group != third.group and {r.split for r in records} == {"train"}


def test_a_videos_findings_have_their_time(model, tmp_path, out):
    writer = cv2.VideoWriter(str(video := tmp_path / "flight.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 5, SIZE)
    for frame in range(20):
        writer.write(picture(0, *[("sure", ALOFT)] if 10 <= frame < 15 else [])[..., ::-1].copy())
    writer.release()
    assert len(insugen.predict(model, video, out).manifest) == 4
    [row] = rows_of(out)
    assert 2 <= float(row["time"]) < 3 and (out / row["crop"]).exists()


def test_an_unreadable_photo_is_named_and_stops_nothing(model, flight, out):
    insugen.predict(model, flight, out)
    put(flight / "cut.jpg", put_photo(flight / "cut.jpg").read_bytes()[:900])
    put(flight / "blank.jpg", b"")
    printed = cli("predict", model, flight, "-o", out, "--min-score", 0.2, "--overwrite")
    assert printed.exit_code == 1 and "cut.jpg" in printed.output and "blank.jpg" in printed.output
    assert len(rows_of(out)) == 3
    assert cli("predict", model, flight, "-o", out, "--min-score", 0.2, "--skip-bad").exit_code == 0


def test_an_unfinished_model_is_said_to_be_and_a_tiled_one_tiles(tmp_path, monkeypatch, flight, out):
    model = install(tmp_path / "model", monkeypatch, finished=False, tile=64)
    label(flight / "a.png", ("insulator", UPPER))
    assert "unfinished" in cli("predict", model, flight, "-o", out).output
    assert "unfinished" in cli("evaluate", model, flight, "--json").output
    assert json.loads((out / "run.json").read_text())["tile"] == 64


def test_unreviewed_predictions_are_not_truth(model, flight, out):
    insugen.predict(model, flight, out)
    with pytest.raises(insugen.DataError, match="--trust-predictions"):
        insugen.evaluate(model, out)
    trusted = insugen.evaluate(model, out, trust_predictions=True)
    assert trusted.classes["defect"].upright.ap50 == 1 and "unreviewed" in trusted.scope.notes[0]


def test_predicts_output_is_scored_on_the_photos_that_it_was_made_from(model, src, out):
    for seed, (folder, box) in enumerate((("north", UPPER), ("south", LOWER))):
        label(put_photo(src / folder / "shot.png", picture(seed, ("string", box))), ("insulator", box))
    scores = insugen.evaluate(insugen.predict(model, src, out).out, src).classes["insulator"]
    assert (scores.upright.ap50, scores.found) == (1, 2)


def test_neither_a_model_nor_its_output_is_scored_on_a_photo_that_it_has_seen(
    tmp_path, monkeypatch, src, out
):
    for seed in range(3):
        label(put_photo(src / f"{seed}.png", picture(seed, ("string", UPPER))), ("insulator", UPPER))
    model = install(tmp_path / "model", monkeypatch, seen=[insugen.convert(src, out / "a").manifest[1].photo])
    for scored in (model, insugen.predict(model, src, out / "b").out):
        assert [case.photo for case in insugen.evaluate(scored, src, outline="box").cases] == [
            "0.png",
            "2.png",
        ]


def test_a_model_is_scored_at_its_thresholds_under_the_datasets_names(model, flight):
    gaps = [("missing-disc", ON_LOWER), ("missing-disc", ON_UPPER)]
    label(flight / "a.png", ("Insulator", UPPER), *gaps, ("tower", ALOFT))
    evaluation = insugen.evaluate(model, flight, outline="box")
    counts = {name: (own.found, own.missed, own.false_alarms) for name, own in evaluation.classes.items()}
    assert counts == {"Insulator": (1, 0, 1), "missing-disc": (1, 1, 0)}
    assert evaluation.classes["missing-disc"].upright.ap50 == 1
    assert "does not find them: tower" in " ".join(evaluation.scope.notes)


def test_check_ranks_each_kind_of_label_error(model, src, tmp_path):
    right = [("insulator", UPPER), ("defect", ALOFT)]
    labels = {
        "right": right,
        "missing": right[:1],
        "no object": [*right, ("insulator", LOWER)],
        "class": [("insulator", UPPER), ("insulator", ALOFT)],
        "loose": [("insulator", (20, 10, 300, 80)), right[1]],
    }
    for seed, (name, objects) in enumerate(labels.items()):
        label(put_photo(src / f"{name}.png", picture(seed, ("string", UPPER), ("sure", ALOFT))), *objects)
    printed = cli("check", src, "--model", model, "--json", "--report", tmp_path / "check.html")
    errors = json.loads(printed.stdout)["label_errors"]
    assert printed.exit_code == 0 and [e["score"] for e in errors] == sorted(e["score"] for e in errors)[::-1]
    assert {e["photo"]: e["kind"] for e in errors} == {
        f"{kind}.png": kind for kind in labels if kind != "right"
    }
    assert len(errors) == 4 and "looks like defect" in (tmp_path / "check.html").read_text()
