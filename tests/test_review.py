"""What `review` saves, what it refuses, and what its server lets out."""

import io
import json
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import replace

import colour_detector
import numpy as np
import pytest
from helpers import INSUGEN, bar, boxes, cli, contents, labelled, painted, put, put_photo, voc
from PIL import Image
from reviewing import (
    PATCH,
    SIZE,
    STRING,
    Client,
    doubted_photos,
    output_with,
    prediction,
    reviewing,
    wait_until,
)

import insugen
from insugen import choices
from insugen.dataset import Instance
from insugen.geometry import bounds
from insugen.review.label_files import LabelFiles
from insugen.review.reading import read_output

GAP = Instance("gap", (20, 30, 60, 80))
BOX = 100, 110, 150, 170


@pytest.fixture
def predicted(tmp_path):
    return output_with(tmp_path, [prediction(0.9), GAP], [prediction(0.4)], [])


@pytest.fixture
def doubted(src, tmp_path, monkeypatch):
    return doubted_photos(src), colour_detector.install(tmp_path / "model", monkeypatch)


def stripped(out):
    """The label files alone, as another tool sees them."""
    ours = shutil.ignore_patterns(".insugen", "crops", "run.json", "manifest.jsonl")
    return insugen.load(shutil.copytree(out, out.with_name("stripped"), ignore=ours, dirs_exist_ok=True))


@contextmanager
def started(*arguments):
    command = [*INSUGEN, "review", *map(str, arguments), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            found = next(filter(None, (re.search(r"http://\S+", line) for line in process.stdout)))
            yield process, Client(found.group())
        finally:
            process.kill()


@pytest.mark.parametrize("format", choices.WRITTEN_FORMATS)
def test_decisions_reach_load_and_the_label_files(tmp_path, format):
    out = output_with(tmp_path, [prediction(0.9), GAP], [prediction(0.4)], [prediction(0.6)], format=format)
    with reviewing(out) as client:
        client.change(0, {"id": 1, "reject": True}, {"class": "gap", "box": BOX}, done=True)
        client.change(1, {"id": 0, "class": "gap"})
    first, second, third = insugen.load(out).photos
    assert [(i.label, i.origin, i.predicted) for i in first.instances] == [
        ("insulator", "model", False),
        ("gap", "box", False),
    ]
    assert [photo.reviewed for photo in (first, second, third)] == [True, False, False]
    assert [(i.label, i.predicted) for i in (*second.instances, *third.instances)] == [
        ("gap", False),
        ("insulator", True),
    ]
    first, second, _ = stripped(out).photos
    assert [i.label for i in (*first.instances, *second.instances)] == ["insulator", "gap", "gap"]
    assert first.instances[1].box == pytest.approx(BOX, abs=0.01)
    assert not any(i.predicted for i in first.instances)


def test_only_what_a_person_shaped_passes_as_drawn(tmp_path):
    drawn_box = 80, 70, 320, 230
    recovered = Instance("insulator", drawn_box, STRING, "fit", confidence=0.7)
    rendered = Instance("insulator", bounds(STRING), STRING, "render")
    scored_box = replace(GAP, score=0.5)
    objects = [recovered, rendered, prediction(0.5), scored_box]
    out = output_with(tmp_path, objects, objects, objects)
    moved = bar((200, 150), 220, 24, 28)
    with reviewing(out) as client:
        client.change(0, done=True)
        outline = {"outline": [moved.tolist()]}
        client.change(1, {"id": 0, "box": drawn_box, **outline}, {"id": 1, **outline}, {"id": 2, **outline})
        client.change(2, {"id": 0, "box": BOX}, {"id": 1, "action": "unfit"}, {"id": 3, "box": BOX})
    accepted, reshaped, boxed = (photo.instances for photo in insugen.load(out).photos)
    assert [i.origin for i in accepted] == ["fit", "render", "model", "model"]
    assert [i.origin for i in reshaped[:3]] == ["label", "render", "label"]
    assert reshaped[0].box == drawn_box and reshaped[0].angle == pytest.approx(28, abs=0.01)
    assert reshaped[2].box == pytest.approx(bounds(moved))
    assert [(boxed[n].origin, boxed[n].outline) for n in (0, 1, 3)] == [
        ("box", None),
        ("render", None),
        ("box", None),
    ]


def test_the_source_stays_as_it_is_and_a_grown_one_adds_to_the_review(src, out):
    labelled(src / "b.jpg", seed=1), labelled(src / "c.jpg", seed=2)
    before = contents(src)
    with reviewing(src, out, format="yolo") as client:
        client.change(0, {"id": 0, "reject": True})
        wait_until(lambda: not client.get("status")["copy"]["running"])
        assert client.request("api/classes", "nest").status == 200
        client.change(1, {"id": 0, "class": "nest"}, done=True)
    assert contents(src) == before
    labelled(src / "a.jpg", ("damper", (1, 2, 30, 40)), seed=3)
    with reviewing(src, out, format="yolo") as client:
        assert [(o["photo"], o["class"]) for o in client.listed(state="rejected")] == [(1, "insulator")]
    for dataset in insugen.load(out), stripped(out):
        assert dataset.classes == ("insulator", "nest", "damper")
        assert [[i.label for i in photo.instances] for photo in dataset.photos] == [["damper"], [], ["nest"]]
    assert [photo.reviewed for photo in insugen.load(out).photos] == [False, False, True]


def test_a_decision_outlives_a_kill_and_the_next_review_ends_on_a_signal(predicted):
    with started(predicted) as (process, client):
        client.change(0, {"id": 0, "reject": True}, done=True)
        process.kill()
    assert boxes(insugen.load(predicted))["images/train/00.jpg"] == [("gap", GAP.box)]
    with started(predicted) as (process, client):
        client.change(1, done=True)
        process.terminate()
        assert "2 of 3 photos done" in process.stdout.read() and process.wait() == 0
    assert stripped(predicted).counts() == {"insulator": 1, "gap": 1}


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_decisions_that_never_reached_the_label_files_are_read_and_then_written(
    tmp_path, monkeypatch, format
):
    out = output_with(tmp_path, [prediction(0.9), GAP], format=format)
    with monkeypatch.context() as patch:
        patch.setattr(LabelFiles, "update", lambda self: None)
        with reviewing(out) as client:
            client.request("api/classes", "nest")
            client.change(0, {"id": 0, "reject": True}, {"id": 1, "class": "nest"}, done=True)
    with (out / ".insugen/review.jsonl").open("ab") as log:
        log.write(b'{"type":"decision","numb')
    assert stripped(out).counts() == {"insulator": 1, "gap": 1}
    assert insugen.load(out).counts() == {"nest": 1} and insugen.load(out).photos[0].reviewed
    with reviewing(out):
        pass
    assert stripped(out).counts() == insugen.load(out).counts() == {"nest": 1}


def test_decisions_made_before_the_copy_failed_are_kept(src, out, monkeypatch):
    labelled(src / "a.jpg")
    with monkeypatch.context() as patch, pytest.raises(insugen.InsugenError, match="Free some space"):
        patch.setattr("insugen.engine.work.free_bytes", lambda path: 0)
        with reviewing(src, out) as client:
            client.change(0, {"id": 0, "box": (5, 6, 50, 60)})
            wait_until(lambda: client.get("status")["failures"])
    with reviewing(src, out) as client:
        assert client.listed()[0]["box"] == [5, 6, 50, 60]
    assert boxes(stripped(out)) == {"JPEGImages/a.jpg": [("insulator", (5, 6, 50, 60))]}


def test_a_damaged_photo_or_a_changed_source_does_not_strand_a_review(src, out):
    labelled(src / "a.jpg")
    put(src / "b.jpg", labelled(src / "b.jpg", seed=1).read_bytes()[:-400])
    for box in (1, 2, 30, 40), (5, 6, 50, 60):
        with reviewing(src, out) as client:
            client.change(0, {"id": 0, "box": box})
        assert boxes(stripped(out)) == {"JPEGImages/a.jpg": [("insulator", box)]}
    refusal = cli("review", src, "-o", out, "--format", "yolo").stderr
    assert f"go on with: insugen review {out}" in refusal and "--overwrite" not in refusal


def test_no_later_run_replaces_reviewed_work(src, out):
    labelled(src / "a.jpg")
    insugen.convert(src, out, "yolo")
    with reviewing(out) as client:
        client.change(0, done=True)  # which changes no label file
        assert "Another insugen" in cli("convert", src, "-o", out, "--format", "yolo").stderr
        assert "Another insugen" in cli("review", out).stderr
    assert "reviewed labels" in cli("convert", src, "-o", out, "--format", "coco", "--overwrite").stderr
    labelled(src / "a.jpg", ("insulator", (1, 1, 9, 9)))
    cli("convert", src, "-o", out, "--format", "yolo", "--overwrite")
    (photo,) = insugen.load(out).photos
    assert photo.reviewed and photo.instances[0].box == (10, 20, 60, 40)


def test_other_commands_carry_the_review_on(predicted, tmp_path):
    with reviewing(predicted) as client:
        client.change(0, done=True)
    insugen.convert(predicted, tmp_path / "next", "voc")
    photos = insugen.load(tmp_path / "next").photos
    assert [(p.reviewed, any(i.predicted for i in p.instances)) for p in photos] == [
        (True, False),
        (False, True),
        (False, False),
    ]


def move_gap(coco):
    content = json.loads(coco.read_text())
    content["annotations"][1] |= {"bbox": [25, 35, 30, 30], "segmentation": [], "remark": "by another tool"}
    put(coco, content)


def test_another_tools_edits_before_a_review_are_kept(predicted):
    move_gap(coco := predicted / "annotations/instances_train.json")
    edited = coco.read_bytes()
    with reviewing(predicted) as client:
        client.change(1, {"id": 0, "reject": True})
    found = boxes(stripped(predicted))
    assert found["images/train/00.jpg"][1] == ("gap", (25, 35, 55, 65)) and not found["images/train/01.jpg"]
    assert edited in contents(predicted / ".insugen/before-review").values()


def test_another_tools_edits_during_a_review_are_noticed_and_then_joined(predicted):
    with pytest.raises(insugen.InsugenError, match="Another program"), reviewing(predicted) as client:
        move_gap(predicted / "annotations/instances_train.json")
        client.change(1, {"id": 0, "reject": True})
        wait_until(lambda: client.get("status")["failures"])
    with reviewing(predicted):
        pass
    found = boxes(stripped(predicted))
    assert found["images/train/00.jpg"][1] == ("gap", (25, 35, 55, 65)) and not found["images/train/01.jpg"]


def test_an_edit_after_a_review_wins(tmp_path):
    out = output_with(tmp_path, [prediction(0.9)], format="voc")
    with reviewing(out) as client:
        client.change(0, done=True)
    put(out / "Annotations/00.xml", voc(("gap", BOX), size=SIZE))
    assert boxes(insugen.load(out)) == {"JPEGImages/00.jpg": [("gap", BOX)]}


def test_a_stale_change_saves_nothing_and_undo_restores_the_prediction(predicted):
    before = insugen.load(predicted).photos
    with reviewing(predicted) as client:
        client.change(1, {"id": 0, "box": BOX})
        stale = [{"photo": number, "revision": 0, "done": True} for number in (0, 1)]
        assert client.request("api/changes", stale).status == 409
        assert client.get("counts")["done"] == 0
        client.change(1, restore=0)
    assert insugen.load(predicted).photos == before


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"id": 7}, "no such object"),
        ({"id": 0, "class": "nest"}, "no class 'nest'"),
        ({"class": "gap"}, "too small"),
        ({"class": "gap", "box": [500, 0, 600, 50]}, "outside the photo"),
        ({"id": 0, "outline": [[[0, 0], [5, 5], [9, 9]]]}, "too small"),
        ({"id": 0, "box": [1, 2, "x", 4]}, "Expected `float`"),
    ],
)
def test_a_bad_edit_is_refused_whole(predicted, edit, cause):
    with reviewing(predicted) as client:
        assert cause in client.change(0, {"id": 1, "reject": True}, edit, expect=400)
    assert not (predicted / ".insugen/review.jsonl").exists()


def test_the_grid_is_ordered_and_filtered(tmp_path):
    recovered = Instance("insulator", bounds(STRING), STRING, "fit", confidence=0.3)
    photos = [GAP, prediction(0.9)], [recovered, prediction(0.4)], []
    with reviewing(output_with(tmp_path, *photos, splits=["train", "val", "val"])) as client:

        def scores(**query):
            return [o["score"] for o in client.listed(**query)]

        assert scores() == [0.4, 0.9, 0.3, None] == scores(order="sure")[::-1]
        assert scores(origin="predicted", low=0.5) == [0.9] and scores(high=0.35) == [0.3]
        assert scores(split="val") == [0.4, 0.3] and scores(**{"class": "gap"}) == [None]
        client.change(1, {"id": 1})
        assert scores(state="accepted") == [0.4] and scores(state="open", offset=1) == [0.3, None]
        assert client.get("queue", view="photos") == [2, 1, 0]


@pytest.mark.parametrize("outlined", [True, False])
def test_a_card_shows_its_string_level_where_its_matrix_says(tmp_path, outlined):
    discs = [bar(np.add((200, 150), np.multiply(n, (13, -7.5))), 9, 30, 30) for n in range(-7, 8)]
    box = bounds(np.concatenate(discs))
    put_photo(tmp_path / "src/a.png", painted(SIZE, *discs))
    shape = (
        {"points": bar((200, 150), 219, 30, 30).tolist()}
        if outlined
        else {"points": [box[:2], box[2:]], "shape_type": "rectangle"}
    )
    put(tmp_path / "src/a.json", {"shapes": [{"label": "insulator", **shape}]})
    with reviewing(tmp_path / "src", tmp_path / "out") as client:
        card = client.request("api/photos/0/card", id=0, width=300, height=140)
    rows, columns = np.nonzero(np.asarray(Image.open(io.BytesIO(card.data)).convert("L")) > 200)
    assert np.ptp(columns) > 230 and np.ptp(rows) < 55
    centre = np.array(json.loads(card.getheader("X-Matrix"))) @ (200, 150, 1)
    assert (columns.mean() + 0.5, rows.mean() + 0.5) == pytest.approx(centre, abs=1)


@pytest.mark.parametrize(("name", "orientation"), [("a.jpg", 1), ("a.jpg", 6), ("a.png", 1)])
def test_pictures_are_upright_and_carry_no_metadata(src, out, name, orientation):
    exif = Image.Exif()
    exif[0x0112], exif[0x010E] = orientation, "tower 17"
    exif.get_ifd(0x8825)[2] = (47.0, 1.0, 2.0)
    upright = (80, 100) if orientation == 6 else (100, 80)
    put((src / name).with_suffix(".xml"), voc(("insulator", (10, 20, 60, 40)), size=upright))
    assert b"tower 17" in put_photo(src / name, exif=exif).read_bytes()
    with reviewing(src, out) as client:
        data = client.request("api/photos/0/picture").data
    picture = Image.open(io.BytesIO(data))
    assert picture.size == upright and not picture.getexif() and b"tower 17" not in data


def test_only_the_printed_address_is_answered(predicted):
    with reviewing(predicted) as client:
        assert client.url.hostname == "127.0.0.1"
        page = client.request("")
        assert page.status == 200 and "default-src 'none'" in page.getheader("Content-Security-Policy")
        done = [{"photo": 0, "revision": 0, "done": True}]
        refused = [
            client.request("/"),
            client.request("/api/photos/0/picture"),
            client.request(f"{client.url.path[:-2]}/api/changes", done),
            client.request("", headers={"Host": f"other.invalid:{client.url.port}"}),
            client.request("api/changes", done, {"Origin": "http://other.invalid"}),
            client.request("api/changes", done, {"Origin": "null"}),
        ]
        assert {response.status for response in refused} == {403} and client.get("counts")["done"] == 0
        for path in (
            "manifest.jsonl",
            "images/train/00.jpg",
            "../routes.py",
            "%2e%2e/routes.py",
            "api/photos/3",
        ):
            assert client.request(path).status in (400, 404)


def test_what_cannot_be_reviewed_is_said_before_anyone_starts(src, out, predicted, tmp_path):
    insugen.build_pairs(predicted, tmp_path / "pairs", jobs=1)
    put(tmp_path / "mine/notes.txt", "mine")
    before = contents(src)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, cause in [
            ([src], "never changed. Pass -o"),
            ([src, "-o", src], "never changed"),
            ([src, "-o", tmp_path / "mine"], "did not write"),
            ([src, "-o", predicted], "holds the output of convert"),
            ([predicted, "--unlabelled", "skip"], "need a copy"),
            ([tmp_path / "pairs"], "drawn into its pictures"),
            ([predicted, "--port", taken.getsockname()[1]], "Choose another"),
        ]:
            result = cli("review", *arguments, "--no-browser")
            assert result.exit_code == 2 and cause in result.stderr, arguments
    assert contents(src) == before


def test_a_sweep_keeps_its_levelled_strings(scenes, tmp_path):
    for suffix in "jpg", "xml":
        put(tmp_path / f"src/a.{suffix}", (scenes / f"scene00.{suffix}").read_bytes())
    out = insugen.rotation_sweep(tmp_path / "src", tmp_path / "out", step=90, test_share=1, jobs=1).out
    before = insugen.load(out).photos
    with reviewing(out) as client:
        client.change(0, done=True)
    after = insugen.load(out).photos
    assert after[0].reviewed and after[0].sweep == before[0].sweep and after[1:] == before[1:]


@pytest.mark.parametrize("format", choices.WRITTEN_FORMATS)
def test_an_untouched_output_is_read_from_its_manifest_as_load_reads_it(tmp_path, monkeypatch, format):
    out = output_with(tmp_path, [prediction(0.9), GAP], [], format=format)
    with reviewing(out) as client:
        client.change(0, {"id": 0})
    loaded = insugen.load(out)
    monkeypatch.setattr("insugen.review.reading.load", None)
    quick = read_output(out)
    assert (quick.classes, quick.format) == (loaded.classes, loaded.format)
    for field in "source", "size", "split", "instances", "made_from", "reviewed":
        assert [getattr(p, field) for p in quick.photos] == [getattr(p, field) for p in loaded.photos]


def test_a_models_doubts_change_nothing_until_they_are_taken(doubted, out):
    src, model = doubted
    with reviewing(src, out, model=model) as client:
        wait_until(lambda: not client.get("status")["model"]["running"])
        doubts = {(o["photo"], o["suggested"]): o for o in client.listed(flagged=True)}
        assert list(doubts) == [(0, False), (1, True), (2, False), (0, True), (3, False)]
        client.change(0, {"id": 0, "action": "fix"}, done=True)
        client.change(1, {"id": doubts[1, True]["id"], "reject": True})
        client.change(2, {"id": 0, "action": "fix"})
    found = [[(i.label, i.box, i.origin, i.predicted) for i in p.instances] for p in insugen.load(out).photos]
    assert found[:3] == [
        [("insulator", PATCH, "box", False)],
        [],
        [("defect", PATCH, "model", False)],
    ]
    with reviewing(out, model=model) as client:
        wait_until(lambda: not client.get("status")["model"]["running"])
        assert [o["photo"] for o in client.listed(flagged=True)] == [3]


def test_predicting_a_grown_flight_keeps_its_review(doubted, out):
    src, model = doubted
    insugen.predict(model, src, out)
    with reviewing(out) as client:
        client.request("api/classes", "nest")
        client.change(1, {"id": 0, "class": "nest"}, done=True)
    put_photo(src / "4.png", colour_detector.picture(4, ("string", PATCH)))
    insugen.predict(model, src, out)
    assert stripped(out).counts() == {"insulator": 2, "defect": 2, "nest": 1}
    assert "1.png" not in (out / "findings.csv").read_text()
    assert [photo.unreviewed for photo in insugen.load(out).photos] == [True, False, True, True, True]
