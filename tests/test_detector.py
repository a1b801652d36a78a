"""One small detector that has really learnt, and all that is done with a trained model."""

import json
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
import shapely
import xxhash
from helpers import TINY, cli, contents, described, pixels_of, put, put_photo, splits_of

import insugen
from insugen.models.seen import seen_photos
from insugen.scoring.metrics import Case, match

torch = pytest.importorskip("torch")
pytest.importorskip("timm")

import safetensors.numpy  # noqa: E402

from insugen.models.detector.config import DetectorConfig  # noqa: E402
from insugen.models.torch_runtime import as_network, build, to_onnx  # noqa: E402
from insugen.onnx_runtime import onnx_network  # noqa: E402
from insugen.training.fine_tuning import matching_classes  # noqa: E402


@pytest.fixture(scope="module")
def trained(outlined_scenes, tmp_path_factory):
    options = TINY | {"size": 192, "batch": 4, "recipe": "robust", "epochs": 20, "learning_rate": 0.01}
    return insugen.train_detector(outlined_scenes, tmp_path_factory.mktemp("model"), **options, val_share=0.2)


@pytest.fixture(scope="module")
def model(trained):
    return trained.out


@pytest.fixture(scope="module")
def seen(trained):
    return 60 - splits_of(trained)["test"]


def without_onnx(model, copy):
    return shutil.copytree(model, copy, ignore=shutil.ignore_patterns("*.onnx"))


def assert_same_objects(ours, theirs):
    assert ours and [i.label for i in ours] == [i.label for i in theirs]
    for one, other in zip(ours, theirs, strict=True):
        assert one.score == pytest.approx(other.score, abs=1e-3)
        assert one.box == pytest.approx(other.box, abs=0.05)
        assert one.rectangle == pytest.approx(other.rectangle, abs=0.05)


def test_a_tiny_model_learns_and_is_scored_on_unseen_photos(model, seen, outlined_scenes):
    scores = insugen.evaluate(model, outlined_scenes, sweep=True, step=45).as_json()
    assert (scores["images"], scores["left_out"]) == (60 - seen, seen) and 6 < scores["images"] < 20
    assert scores["classes"]["insulator"]["rectangle"]["AP50"] > 0.3
    assert scores["sweep"]["L"]["angles"] == [-45, 0, 45, 90] and max(scores["sweep"]["L"]["AP50"]) > 0.2
    files = {
        "metrics.jsonl",
        "model.json",
        "model.onnx",
        "model.safetensors",
        "photos.safetensors",
        "report.html",
    }
    assert {path.name for path in model.glob("[!.]*") if "second-look" not in path.name} == files


def test_the_best_weights_on_validation_are_the_ones_kept(trained):
    scores = {
        line["step"]: line["validation"]["AP50-95"] for line in trained.state.log if "validation" in line
    }
    record = described(trained)["training"]
    assert len(scores) == 7 and scores[record["kept_step"]] == max(scores.values()) > min(scores.values())


def test_a_model_is_called_on_an_array_and_keeps_to_its_thresholds(model, outlined_scenes):
    detector, pictures = insugen.load_model(model), map(pixels_of, sorted(outlined_scenes.glob("*.jpg"))[:20])
    threshold, cut = described(model)["thresholds"]["insulator"], 0
    assert detector.thresholds == {"insulator": threshold} and 0.25 <= threshold <= 0.5 and detector.finished
    for pixels in pictures:
        every, sure = ([i.score for i in detector(pixels, *least)] for least in ([0], []))
        assert sure == sorted((score for score in every if score >= threshold), reverse=True)
        cut += len(every) - len(sure)
    assert cut > 0
    assert_same_objects(pickle.loads(pickle.dumps(detector))(pixels, 0), detector(pixels, 0))
    with pytest.raises(insugen.InsugenError, match="uint8"):
        detector(pixels / 255)


def test_scores_add_up_to_the_number_of_right_predictions(model, outlined_scenes, out):
    records = insugen.augment(outlined_scenes, out, "none", val_share=0.2).records
    validation = {record["source"] for record in records if record["split"] == "val"}
    detector = insugen.load_model(model)
    photos = [photo for photo in insugen.load(outlined_scenes).photos if photo.source in validation]
    matches = match([Case("", p.instances, detector(pixels_of(p.path), 0)) for p in photos], "insulator")
    calibration = described(model)["calibration"]["insulator"]
    assert (calibration["objects"], calibration["real"]) == (len(matches.label_areas), True)
    # The prior's pull is all that parts the two.
    assert matches.scores.sum() + calibration["offset"] == pytest.approx(matches.at(0).found, abs=0.6)


def test_onnxruntime_finds_what_torch_finds(model, outlined_scenes, src):
    by_onnx, by_torch = insugen.load_model(model), insugen.load_model(without_onnx(model, src))
    pixels = pixels_of(outlined_scenes / "00.jpg")
    for picture in (pixels, np.rot90(pixels), pixels[:100]):
        assert_same_objects(by_onnx(picture, 0), by_torch(picture, 0))


@pytest.mark.parametrize("architecture", ["mobilenetv3_small_050", "resnetv2_18"])
def test_an_exported_network_gives_the_same_votes_at_any_size(architecture):
    torch.manual_seed(0)
    network = build("model", DetectorConfig("oriented", architecture, 96, ("a",), ("a",)))
    pictures = np.random.default_rng(0).integers(0, 255, (2, 3, 96, 32), np.uint8)
    with torch.no_grad():
        for _ in range(30):  # so that the norms have statistics
            network(torch.from_numpy(pictures))
    exported = onnx_network(to_onnx(network, np.zeros((1, 3, 64, 64), np.uint8)), 1)
    for ours, theirs in zip(exported(pictures), as_network(network.eval())(pictures), strict=True):
        assert np.linalg.norm(ours - theirs) < 1e-3 * np.linalg.norm(theirs)


def test_a_detector_runs_where_torch_cannot_be_imported(model, outlined_scenes, src, out):
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["torch", "torchvision", "timm", "onnx", "skimage"]))
        import insugen
        model, older, photos, out = sys.argv[1:]
        assert insugen.predict(model, photos + "/00.jpg", out, min_score=0).records[0]["instances"]
        assert insugen.evaluate(model, photos).as_json()["left_out"]
        insugen.load_model(older)
    """
    arguments = [model, without_onnx(model, src), outlined_scenes, out]
    result = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert "A model without ONNX files needs the extra 'train'" in result.stderr.splitlines()[-1]


def test_a_folder_of_version_0_3_opens_whole(model, outlined_scenes, src):
    """Such a folder knows its photos by their files' hashes, and has no ONNX, calibration or thresholds."""
    weights = safetensors.numpy.load_file(model / "model.safetensors")
    stages = [f"pyramid.{part}.{n}.{k}" for part in ("laterals", "mixers") for n in range(3) for k in (0, 1)]
    layers = {name.rpartition(".")[0] for name in weights if not name.startswith("encoder.layers.")}
    assert layers == {"context.0", "context.1", "head", *stages}
    assert (len(weights), sum(array.size for array in weights.values())) == (134, 546_517)
    config = {"model": "oriented", "architecture": "test_resnet", "size": 192, "tile": None}
    photo = outlined_scenes / "00.jpg"
    old = {"format_version": 1, "insugen_version": "0.3.0", "command": "train-detector", "options": {}}
    old |= {"recipe": None, "seed": 0, "data_options": {}, "source": {"photos": 1, "digest": "0"}}
    old |= {"kind": "detector", "config": config | {"classes": ["insulator"], "oriented": ["insulator"]}}
    old |= {"training": {"steps": 3, "kept_step": 3, "validation": {}, "finished": True}}
    put(src / "model.json", old | {"photos": [xxhash.xxh3_128_hexdigest(photo.read_bytes())]})
    put(src / "photos.safetensors", safetensors.numpy.save({"imprints": np.zeros((1, 24, 24), np.int8)}))
    shutil.copy(model / "model.safetensors", src)
    detector, dataset = insugen.load_model(src), insugen.load(outlined_scenes)
    assert detector.thresholds == {"insulator": 0.25} and detector.finished
    cases = [Case("", p.instances, detector(pixels_of(p.path))) for p in dataset.photos[:20]]
    assert match(cases, "insulator").average_precision().ap50 > 0.3
    assert seen_photos(src, dataset) == {"00.jpg": "00.jpg"}


def test_training_photos_are_known_after_conversion(model, seen, outlined_scenes, out):
    insugen.augment(outlined_scenes, out, "paper", test_share=0)
    assert len(seen_photos(model, insugen.load(out))) == seen * 9


@pytest.mark.parametrize("change", [np.fliplr, np.rot90])
def test_training_photos_are_known_after_another_tool_has_saved_them(
    change, model, seen, outlined_scenes, src
):
    for photo in outlined_scenes.glob("*.jpg"):
        put_photo(src / f"x{photo.name}", change(cv2.resize(pixels_of(photo), (256, 256))), quality=60)
        put(src / f"x{photo.stem}.txt", "0 .5 .5 .2 .2")
    put(src / "classes.txt", "insulator")
    assert len(seen_photos(model, insugen.load(src))) == seen


def test_predict_writes_scores_that_evaluate_reads(model, outlined_scenes, out):
    assert cli("predict", model, outlined_scenes, "-o", out, "--min-score", 0).exit_code == 0
    written = json.loads((out / "annotations/instances_train.json").read_text())
    assert len(written["images"]) == 60 and [c["name"] for c in written["categories"]] == ["insulator"]
    assert all(0 < a["score"] <= 1 and a["origin"] == "model" for a in written["annotations"])
    direct, stored, bare = (
        insugen.evaluate(found, outlined_scenes)
        for found in (model, out, out / "annotations/instances_train.json")
    )
    first, second, third = (
        one.as_json()["classes"]["insulator"]["upright"] for one in (direct, stored, bare)
    )
    assert first == pytest.approx(second, abs=0.01) and min(first["AP50"], third["AP50"]) > 0.3
    # The file alone does not say which photos its model has seen.
    assert len(direct.scope.photos) == len(stored.scope.photos) < len(bare.scope.photos) == 60


def test_predict_takes_one_photo_and_tiles(model, outlined_scenes, out):
    assert (
        cli(
            "predict", model, outlined_scenes / "00.jpg", "-o", out, "--tile-size", 96, "--format", "yolo"
        ).exit_code
        == 0
    )
    assert json.loads((out / "run.json").read_text())["options"]["tile"] == 96
    assert len(insugen.load(out)) == 1


def test_a_large_frame_gives_labels_in_its_own_pixels(model, outlined_scenes, src, out):
    pixels = pixels_of(outlined_scenes / "00.jpg")
    put_photo(src / "a.png", pixels)
    put_photo(
        src / "b.jpg", cv2.resize(pixels, None, fx=10, fy=10, interpolation=cv2.INTER_NEAREST), quality=98
    )
    small, large = (r["instances"][0] for r in insugen.predict(model, src, out, min_score=0).records)
    a, b = shapely.box(*np.divide(large["box"], 10)), shapely.box(*small["box"])
    assert a.intersection(b).area > 0.8 * a.union(b).area  # not the same: it is also searched in tiles


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.onnx", lambda data: data[:-99], "damaged"),
        ("model.safetensors", lambda data: data[:-99], "damaged"),
        ("model.json", lambda data: data[:99], "damaged"),
        ("model.json", lambda data: data.replace(b'"size": 192', b'"size": "large"'), "config.size"),
        ("model.json", lambda data: data.replace(b'"format_version": 2', b'"format_version": 9'), "Upgrade"),
        ("model.json", lambda data: data.replace(b"test_resnet", b"hf-hub:a/b"), "timm has no model"),
    ],
)
def test_a_damaged_model_is_a_clear_error(file, change, message, model, outlined_scenes, src, out):
    put(without_onnx(model, src) / file, change((model / file).read_bytes()))
    result = cli("predict", src, outlined_scenes, "-o", out)
    assert result.exit_code in (1, 2) and message in result.output


def test_init_goes_on_with_other_classes_and_remembers_both_sets_of_photos(
    model, seen, outlined_scenes, scenes, out
):
    first, dataset = insugen.load(outlined_scenes), insugen.load(scenes)
    photos = [
        replace(p, instances=tuple(replace(i, label="glass") for i in p.instances)) for p in dataset.photos
    ]
    second = replace(dataset, classes=("damper", "glass"), photos=tuple(photos))
    tuned = insugen.train_detector(second, out, init=model, epochs=1, learning_rate=1e-9, recipe="none")
    assert insugen.load_model(tuned).classes == ("damper", "glass")
    old, new = (safetensors.numpy.load_file(folder / "model.safetensors") for folder in (model, out))
    assert new["head.weight"][1:] == pytest.approx(old["head.weight"], abs=1e-5)
    assert new["head.bias"][0] == pytest.approx(-4) and described(out)["config"]["size"] == 192
    assert new["context.0.weight"] == pytest.approx(old["context.0.weight"], abs=1e-5)
    assert len(seen_photos(out, first)) == seen and len(seen_photos(out, second)) == 8


def test_init_is_not_validated_on_what_the_earlier_model_has_seen(model, outlined_scenes, out):
    dataset, known = insugen.load(outlined_scenes), seen_photos(model, insugen.load(outlined_scenes))
    photos = [replace(p, split="val" if p.source in known else "train") for p in dataset.photos]
    tuned = insugen.train_detector(replace(dataset, photos=tuple(photos)), out, init=model, epochs=1, size=64)
    assert any(f"has seen {len(known)} held-out photos" in text for _, text in tuned.summary())
    assert described(out)["training"]["validation"] == described(out)["calibration"] == {}


def test_init_refuses_to_replace_its_own_model_or_to_ignore_an_option(model, scenes, out):
    before, train = contents(model), partial(insugen.train_detector, scenes, init=model, epochs=1)
    with pytest.raises(insugen.UsageError, match="holds the source"):
        train(model, overwrite=True)
    for option in ({"backbone": "resnet18"}, {"model": "faster-rcnn"}, {"pretrained": False}):
        with pytest.raises(insugen.UsageError, match="its own network"):
            train(out, **option)
    assert contents(model) == before and not out.exists()


def test_new_classes_start_from_the_old_ones_of_their_name_or_kind():
    old = DetectorConfig("oriented", "", 64, ("defect", "Nest", "insulator"), ("insulator",))
    new = DetectorConfig("oriented", "", 64, ("glass", "damper", "nest", "missing-disc"), ("glass",))
    assert matching_classes(new, old) == {0: 2, 2: 1, 3: 0}
