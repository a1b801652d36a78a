import json
import shutil
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import shapely
from helpers import (
    assert_resumes_to_the_same_weights,
    bar,
    cli,
    contents,
    outlined,
    pixels_of,
    put,
    put_photo,
)

import insugen
from insugen import geometry
from insugen.dataset import Instance

torch = pytest.importorskip("torch")
pytest.importorskip("timm")

from insugen.models.detector.base import Config  # noqa: E402
from insugen.models.folding import fold_norms  # noqa: E402
from insugen.studies.arms import arms  # noqa: E402
from insugen.studies.findings import gain_interval  # noqa: E402

from insugen.models.detector import tiling, votes  # noqa: E402
from insugen.models.detector.oriented import Oriented  # noqa: E402
from insugen.studies import bench, detector_study  # noqa: E402

TINY = {"backbone": "test_resnet", "pretrained": False, "size": 64, "batch": 2}
TINY_OPTIONS = ["--backbone", "test_resnet", "--no-pretrained", "--size", 64, "--batch", 2]

LAYOUTS = {
    "crossing": [bar((160, 128), 260, 20, 25), bar((160, 128), 220, 16, -40)],
    "touching": [bar((160, 100), 240, 22, 10), bar((164, 122), 240, 22, 10)],
    "in a row": [bar((80, 128), 120, 14, 0), bar((240, 128), 120, 14, 0)],
    "thin and upright": [bar((100, 128), 200, 5, 90), bar((200, 128), 60, 6, -88)],
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_exact_votes_give_back_their_objects(name):
    strings = [outlined(corners) for corners in LAYOUTS[name]]
    loose = [Instance(s.label, tuple(np.add(s.box, (-6, -2, 3, 5))), s.outline, "fit") for s in strings]
    defect, classes = Instance("defect", (150, 120, 163, 131)), ["insulator", "defect"]
    targets = votes.encode([*loose, defect], (320, 256), classes, classes[:1], turned=False)
    found = votes.decode(targets.present, targets.votes, (320, 256), classes, classes[:1])
    assert len(found) == 3 and found[-1].box == pytest.approx(defect.box, abs=0.01)
    for truth in loose:
        best = max(found[:2], key=lambda instance: geometry.iou(instance.polygon, truth.polygon))
        assert geometry.iou(best.polygon, truth.polygon) > 0.98
        assert best.box == pytest.approx(truth.box, abs=1)


def test_pieces_in_neighbouring_tiles_are_joined():
    string, windows = shapely.Polygon(bar((200, 100), 300, 16, 10)), [(0, 0, 200, 200), (160, 0, 400, 200)]
    pieces = [
        (Instance("a", (piece := geometry.clip(string, w)).bounds, piece, "model", score=0.9), w)
        for w in windows
    ]
    spots = [
        (Instance("b", (170, 10, 180 + n, 20), score=0.6 + n / 10), window)
        for n, window in enumerate(windows)
    ]
    joined, spot = tiling.merged(pieces + spots, (0, 0, 400, 200))
    assert geometry.iou(joined.outline, string) > 0.99 and spot == spots[1][0]


@pytest.fixture(scope="module")
def model(outlined_scenes, tmp_path_factory):
    out = tmp_path_factory.mktemp("model")
    insugen.train_detector(
        outlined_scenes, out, **TINY | {"size": 192, "batch": 8}, epochs=80, learning_rate=0.01
    )
    return out


def test_a_tiny_model_learns_and_is_scored_on_unseen_photos(model, outlined_scenes):
    evaluation = insugen.evaluate(model, outlined_scenes, sweep=True, step=45)
    assert (len(evaluation.cases), len(evaluation.scope.left_out)) == (12, 48)
    assert evaluation.classes["insulator"].rectangle.ap50 > 0.3
    assert evaluation.sweep["L"].angles == [-45, 0, 45, 90] and max(evaluation.sweep["L"].ap50) > 0.2
    assert sorted(path.name for path in model.glob("[!.]*")) == [
        "metrics.jsonl",
        "model.json",
        "model.safetensors",
        "photos.safetensors",
        "report.html",
    ]


def test_training_photos_are_known_after_conversion(model, outlined_scenes, out):
    insugen.augment(outlined_scenes, out, "paper", test_share=0)
    assert len(insugen.evaluate(model, out).scope.left_out) == 48 * 9


def test_training_photos_are_known_after_another_tool_has_saved_them(model, outlined_scenes, src):
    for photo in outlined_scenes.glob("*.jpg"):
        put_photo(src / f"x{photo.name}", cv2.resize(pixels_of(photo), (256, 256))[:, ::-1], quality=60)
        put(src / f"x{photo.stem}.txt", "0 .5 .5 .2 .2")
    put(src / "classes.txt", "insulator")
    assert len(insugen.evaluate(model, src).scope.left_out) == 48


def test_predict_writes_scores_that_evaluate_reads(model, outlined_scenes, out):
    assert cli("predict", model, outlined_scenes, "-o", out, "--min-score", 0).exit_code == 0
    written = json.loads((out / "annotations/instances_train.json").read_text())
    assert len(written["images"]) == 60 and [c["name"] for c in written["categories"]] == ["insulator"]
    assert all(0 < a["score"] <= 1 and a["origin"] == "model" for a in written["annotations"])
    scores = [
        insugen.evaluate(found, outlined_scenes).classes
        for found in (out, out / "annotations/instances_train.json")
    ]
    assert scores[0]["insulator"]["upright"] == pytest.approx(scores[1]["insulator"]["upright"], abs=0.01)
    assert scores[0]["insulator"]["upright"]["AP50"] > 0.3


def test_tiles_find_once_what_a_shrunk_frame_hides():
    def find(pictures):
        small = cv2.resize(pictures[0][..., 0], (100, 100), interpolation=cv2.INTER_AREA)
        zoom = np.divide(pictures[0].shape[1::-1] * 2, 100)
        stats = cv2.connectedComponentsWithStats((small > 200).view(np.uint8))[2][1:]
        return [[Instance("a", tuple((x, y, x + w, y + h) * zoom), score=0.9) for x, y, w, h, _ in stats]]

    frame, detector = np.zeros((1200, 1600, 3), np.uint8), SimpleNamespace(find=find)
    frame[500:512, 170:182] = 255
    assert tiling.find(detector, frame, None) == []
    [found] = tiling.find(detector, frame, 200)
    assert found.box == pytest.approx((170, 500, 182, 512), abs=2)


def test_predict_takes_one_photo_and_tiles(model, outlined_scenes, out):
    assert (
        cli(
            "predict", model, outlined_scenes / "00.jpg", "-o", out, "--tile-size", 96, "--format", "yolo"
        ).exit_code
        == 0
    )
    assert json.loads((out / "run.json").read_text())["options"]["tile"] == 96
    assert len(insugen.load(out)) == 1


def test_a_killed_run_resumes_to_the_same_weights(scenes, out):
    arguments = ["train-detector", scenes, "--epochs", 40, *TINY_OPTIONS]
    assert_resumes_to_the_same_weights(arguments, out)
    arguments.append("-o")
    before = contents(out / "whole")
    assert (
        cli(*arguments, out / "whole").exit_code == 0
        and cli(*arguments, out / "whole", "--seed", 1).exit_code == 2
    )
    assert contents(out / "whole") == before


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_model(scenes, out, monkeypatch):
    losses, steps = Oriented.losses, iter(range(99))
    monkeypatch.setattr(
        Oriented, "losses", lambda *a: {"all": sum(losses(*a).values()) * (np.nan if next(steps) == 6 else 1)}
    )
    with pytest.raises(insugen.InsugenError, match=r"NaN at step 7.*last good model"):
        insugen.train_detector(scenes, out, epochs=5, **TINY)
    assert len(insugen.evaluate(out, scenes).cases) == 2


def test_minutes_end_a_run_and_small_classes_are_named(src, out):
    for seed in range(3):
        (
            put_photo(src / f"{seed}.jpg", seed=seed, size=(400, 300)),
            put(src / f"{seed}.txt", "0 .5 .5 .05 .05"),
        )
    trained = insugen.train_detector(src, out, minutes=0.01, **TINY)
    assert trained.state.seconds >= 0.6
    assert any("median size of 2.8 pixels" in text for _, text in trained.summary())


def test_faster_rcnn_trains_and_predicts_boxes(scenes, out):
    trained = insugen.train_detector(scenes, out / "model", model="faster-rcnn", epochs=6, **TINY)
    losses = [sum(line["losses"].values()) for line in trained.state.log if "losses" in line]
    assert np.mean(losses[-4:]) < np.mean(losses[:4])
    [record, *_] = insugen.predict(trained, scenes, out / "found", min_score=0).records
    assert {entry["origin"] for entry in record["instances"]} == {"box"}


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.safetensors", lambda data: data[:-99], "damaged"),
        ("model.json", lambda data: data[:99], "damaged"),
        ("model.json", lambda data: data.replace(b'"format_version": 1', b'"format_version": 9'), "Upgrade"),
        ("model.json", lambda data: data.replace(b"test_resnet", b"hf-hub:a/b"), "timm has no model"),
    ],
)
def test_a_damaged_model_is_a_clear_error(file, change, message, model, outlined_scenes, src, out):
    put(shutil.copytree(model, src) / file, change((model / file).read_bytes()))
    result = cli("predict", src, outlined_scenes, "-o", out)
    assert result.exit_code in (1, 2) and message in result.output


def test_the_study_trains_every_arm_alike_and_resumes(scenes, out):
    findings = insugen.study(scenes, out, steps=2, step=45, test_share=0.5, **TINY)
    assert [table.title for table in findings.tables] == ["equalize", "blur", "translate", "scale", "cutout"]
    assert [len(table.rows) for table in findings.tables] == [3, 9, 3, 6, 3] and list(findings.curves) == [
        "L",
        "S",
    ]
    cards = [json.loads(path.read_text()) for path in out.glob("models/*/model.json")]
    assert len(cards) == 15 and {card["training"]["steps"] for card in cards} == {2}
    blur = json.loads((out / "models/with-blur7-seed0/model.json").read_text())["recipe"]["variants"]
    assert list(blur) == [
        name + top for top in ("", "+blur7") for name in ("equalize", "translate", "scale0.5", "cutout")
    ]
    shutil.rmtree(out / "models")
    assert insugen.study(scenes, out, steps=2, step=45, test_share=0.5, **TINY) == findings
    assert not (out / "models").exists()
    assert insugen.augment(scenes, out / "used", out / "recipe.yaml").records


def test_a_study_never_mixes_two_training_methods(scenes, out, monkeypatch):
    monkeypatch.setattr(detector_study, "arms", lambda *own: arms(*own)[:1])
    monkeypatch.setattr(detector_study, "conclude", Mock(side_effect=KeyboardInterrupt))
    study = partial(insugen.study, scenes, out, steps=1, **TINY)
    with monkeypatch.context() as earlier, pytest.raises(KeyboardInterrupt):
        earlier.setattr(detector_study, "_METHOD", {})
        study()
    [weights] = out.glob("models/*/model.safetensors")
    written = weights.stat().st_mtime_ns
    with pytest.raises(insugen.UsageError, match="training method"):
        study()
    with pytest.raises(KeyboardInterrupt):
        study(overwrite=True)
    assert weights.stat().st_mtime_ns != written


def test_the_bootstrap_tells_a_gain_from_noise():
    random = np.random.default_rng(0)
    without, same, better = (random.binomial(4, p, (1, 400)) for p in (0.7, 0.7, 0.8))
    low, high = gain_interval(without, same, np.full(400, 4))
    assert low < 0 < high and high - low == pytest.approx(2 * 1.96 * (2 * 0.21 / 1600) ** 0.5, rel=0.15)
    assert gain_interval(without, better, np.full(400, 4))[0] > 0.05


def test_a_large_frame_gives_labels_in_its_own_pixels(model, outlined_scenes, src, out):
    pixels = pixels_of(outlined_scenes / "00.jpg")
    put_photo(src / "a.png", pixels)
    put_photo(
        src / "b.jpg", cv2.resize(pixels, None, fx=10, fy=10, interpolation=cv2.INTER_NEAREST), quality=98
    )
    small, large = (r["instances"][0] for r in insugen.predict(model, src, out, min_score=0).records)
    assert np.divide(large["box"], 10) == pytest.approx(small["box"], abs=3)


def test_a_study_plans_its_steps_from_its_time():
    plan = bench._plan(bench.Costs(fixed=100, per_step=2, per_photo=10), seconds=1500, tests=80)
    assert plan["photos"] == 50 and 1400 < 100 + 2 * plan["steps"] + 10 * plan["photos"] <= 1500


@pytest.mark.parametrize("architecture", ["mobilenetv3_small_050", "test_resnet", "resnetv2_18"])
def test_folding_the_norms_changes_no_vote(architecture):
    torch.manual_seed(0)
    detector = Oriented(Config("oriented", architecture, 96, ["a"], ["a"]), None)
    pictures = torch.rand(2, 3, 96, 64) * 255
    for _ in range(30):  # so that the norms have statistics
        detector(pictures)
    before = detector.eval()(pictures)[1]
    fold_norms(detector)
    assert (detector(pictures)[1] - before).norm() < 1e-3 * before.norm()
    norms = [layer for layer in detector.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    assert len(norms) <= 1 or "resnetv2" in architecture  # which normalises before its convolutions
