"""What a training does around its network: resuming, replacing, refusing and warning."""

import os
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from helpers import (
    TINY,
    TINY_OPTIONS,
    assert_resumes_to_the_same_weights,
    cli,
    contents,
    described,
    labelled,
    pixels_of,
    put,
    put_photo,
    texture,
    voc,
)

import insugen
from insugen.dataset import Instance
from insugen.models.seen import seen_photos
from insugen.scoring.metrics import Case, match

torch = pytest.importorskip("torch")
pytest.importorskip("timm")

from insugen.devices import choose_device  # noqa: E402
from insugen.models.torch_runtime import device_for  # noqa: E402
from insugen.training import calibration, loop, ranks  # noqa: E402
from insugen.training.detector_task import OrientedTask  # noqa: E402
from insugen.training.task import Task  # noqa: E402

train = partial(insugen.train_detector, **TINY, epochs=1, recipe="robust")


def failing_at(step, monkeypatch, failure):
    losses, steps = OrientedTask.losses, iter(range(999))

    def failing(*arguments):
        return {"all": sum(losses(*arguments).values()) * (failure() if next(steps) == step else 1)}

    monkeypatch.setattr(OrientedTask, "losses", failing)


def interrupt():
    raise KeyboardInterrupt


def test_a_killed_run_resumes_to_the_same_weights(scenes, out):
    arguments = ["train-detector", scenes, "--epochs", 12, "--recipe", "robust", *TINY_OPTIONS]
    assert_resumes_to_the_same_weights(arguments, out)
    before = contents(out / "whole")
    assert cli(*arguments, "-o", out / "whole").exit_code == 0
    assert cli(*arguments, "-o", out / "whole", "--seed", 1).exit_code == 2
    assert contents(out / "whole") == before


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_model(scenes, out, monkeypatch):
    failing_at(6, monkeypatch, lambda: np.nan)
    with pytest.raises(insugen.InsugenError, match=r"NaN at step 7.*last good model"):
        train(scenes, out, epochs=5)
    assert insugen.evaluate(out, scenes).as_json()["images"] == 2


def test_an_unfinished_model_says_so_wherever_it_is_used(scenes, out, monkeypatch):
    failing_at(2, monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(scenes, model := out / "model", epochs=2)
    with pytest.warns(UserWarning, match="unfinished"):
        assert not insugen.load_model(model).finished
    assert "unfinished" in cli("predict", model, scenes / "scene00.jpg", "-o", out / "found").output
    assert "unfinished" in cli("evaluate", model, scenes, "--json").output


def test_a_model_stays_until_its_replacement_is_complete(scenes, src, out, monkeypatch):
    def files():
        return {name: data for name, data in contents(out).items() if not name.startswith(".")}

    train(scenes, out)
    before, again = files(), partial(train, scenes, out, overwrite=True, seed=1)
    put(src / "config.json", {"architecture": "test_resnet"})
    with pytest.raises(insugen.UsageError, match="has no weights"):
        again(backbone=src, pretrained=True)
    put(src / "model.safetensors", b"")
    with pytest.raises(insugen.UsageError, match="cannot be loaded"):
        again(backbone=src, pretrained=True)
    failing_at(2, monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt):
        again()
    assert files() == before
    again()
    assert files().keys() == before.keys() and files()["model.onnx"] != before["model.onnx"]
    assert described(out)["seed"] == 1 and insugen.load_model(out).finished


def test_minutes_end_a_run_and_small_classes_are_named(src, out):
    for seed in range(3):
        put_photo(src / f"{seed}.jpg", seed=seed, size=(400, 300))
        put(src / f"{seed}.txt", "0 .5 .5 .05 .05")
    trained = train(src, out, epochs=None, minutes=0.01)
    assert 0.3 <= trained.state.seconds < 10 and trained.state.steps > 0
    assert any("median size of 2.8 pixels" in text for _, text in trained.summary())


def test_a_model_of_a_tiled_folder_tiles_unasked(src, out):
    for seed in range(2):
        labelled(src / f"{seed}.jpg", seed=seed, size=(160, 120))
    insugen.augment(src, out / "tiles", {"variants": {"tiles": [{"tile": {"size": 64}}]}}, test_share=0)
    trained = train(out / "tiles", out / "model", recipe=None, test_share=0)
    assert described(trained)["config"]["tile"] == insugen.load_model(trained).tile == 64


def test_held_out_copies_of_training_photos_are_named_and_neither_validated_nor_scored(src, out):
    size, box = (160, 120), ("insulator", (10, 20, 60, 40))
    for seed, name in enumerate(["train/a", f"train/mast_jpg.rf.{'a' * 32}", "train/c", "val/d", "test/e"]):
        labelled(src / f"{name}.jpg", seed=seed, size=size)
    copies = {
        "test/shifted.jpg": np.roll(texture(0, size), 3, axis=1) + 12,
        f"test/mast_jpg.rf.{'b' * 32}.jpg": texture(9, size),  # changed past recognition
        "val/same.jpg": texture(2, size),
    }
    for name, pixels in copies.items():
        put(put_photo(src / name, pixels).with_suffix(".xml"), voc(box, size=size))
    trained = train(src, out)
    [note] = [text for _, text in trained.summary() if "Neither validated nor scored on 3" in text]
    assert "test/shifted.jpg repeats train/a.jpg" in note and "val/same.jpg repeats train/c.jpg" in note
    assert described(out)["calibration"]["insulator"]["objects"] == 1
    seen = seen_photos(out, insugen.load(src))
    assert seen["test/shifted.jpg"] == "train/a.jpg" and set(copies) < set(seen) and "test/e.jpg" not in seen
    assert len(seen_photos(out, insugen.load(src / "test"))) == 2


def test_faster_rcnn_learns_and_runs_alike_in_both_runtimes(scenes, src, out):
    trained = train(scenes, out / "model", model="faster-rcnn", epochs=3, val_share=0)
    losses = [sum(line["losses"].values()) for line in trained.state.log if "losses" in line]
    assert np.mean(losses[-4:]) < 0.8 * np.mean(losses[:4])
    shutil.copytree(trained, src, ignore=shutil.ignore_patterns("*.onnx"))
    pixels = pixels_of(scenes / "scene00.jpg")[:200]
    by_onnx, by_torch = (insugen.load_model(folder)(pixels, 0)[:5] for folder in (trained, src))
    assert (trained.out / "model.onnx").exists() and {i.outline for i in by_onnx} == {None}
    assert np.array([i.box for i in by_onnx]) == pytest.approx(np.array([i.box for i in by_torch]), abs=0.05)


def test_a_class_without_real_objects_is_calibrated_on_rendered_ones(scenes, out):
    train(scenes, out, recipe={"variants": {"rendered": ["render"]}})
    fitted = described(out)["calibration"]
    assert fitted["insulator"]["real"] and not fitted["missing-disc"]["real"]
    assert fitted["insulator"]["objects"] <= 3 < fitted["missing-disc"]["objects"]


def test_calibration_finds_the_true_chance_of_being_right():
    random, truth = np.random.default_rng(0), Instance("a", (0, 0, 10, 10))
    scores = random.uniform(0.05, 0.95, 1500)
    chances = 1 / (1 + np.exp(2 - 3 * np.log(scores / (1 - scores))))
    cases = [
        Case("", [truth] if random.random() < chance else [], [Instance("a", truth.box, score=score)])
        for score, chance in zip(scores, chances, strict=True)
    ]
    matches = match(cases, "a")
    fitted, threshold = calibration.fit(matches)
    assert np.abs(fitted(scores) - chances).max() < 0.07

    def f1(least):
        found, missed, false_alarms = matches.at(least)
        return 2 * found / (2 * found + missed + false_alarms)

    assert f1(scores[fitted(scores) >= threshold].min()) > max(map(f1, scores)) - 0.01 > f1(0.25) + 0.1


@pytest.mark.parametrize(("device", "message"), [("gpu", "Choose from"), ("cuda:63", "torch finds")])
def test_a_device_that_is_not_there_is_refused_before_anything_is_written(device, message, scenes, out):
    for trainer in (train, insugen.train_gan):
        with pytest.raises(insugen.UsageError, match=message):
            trainer(scenes, out, device=device)
    assert not out.exists()


def test_faster_rcnn_keeps_off_mps(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [device_for(model, None).type for model in ("oriented", "faster-rcnn")] == ["mps", "cpu"]
    assert choose_device("cpu").type == "cpu"
    with pytest.raises(insugen.UsageError, match="roi_align"):
        device_for("faster-rcnn", "mps")


@pytest.mark.parametrize(("gpus", "device"), [(1, None), (2, "cuda:1")])
def test_two_ranks_are_never_given_one_gpu(gpus, device, monkeypatch):
    for name, value in {"TORCHELASTIC_RUN_ID": "a", "LOCAL_WORLD_SIZE": "2", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    for name, value in {"is_available": True, "device_count": gpus, "current_device": 0}.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda *_, **__: pytest.fail("it joined"))
    with pytest.raises(insugen.UsageError, match="2 ranks here for 1 GPU"), ranks.joined(device):
        pass


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")
def test_workers_feed_a_gpu_in_order_and_without_shared_memory(monkeypatch):
    task = Task()
    task.device, task.batch = torch.device("meta"), lambda n: {"made": np.array([n, os.getpid()])}
    monkeypatch.setattr(loop, "as_tensor", lambda array, _: torch.as_tensor(array))
    source = loop.batches(task, 5, jobs=2)
    made = [next(source)["made"] for _ in range(20)]
    source.close()
    assert [int(number) for number, _ in made] == list(range(5, 25))
    assert not any(batch.is_shared() or batch[1] == os.getpid() for batch in made)


@pytest.mark.skipif(sys.platform != "linux" or os.cpu_count() < 2, reason="needs GNU OpenMP and two cores")
def test_idle_threads_do_not_spin_where_the_caller_imported_torch():
    script = """if True:
        import time
        import torch
        from insugen.devices import without_spinning

        def others_work():
            before = time.process_time() - time.thread_time()
            for _ in range(30):
                torch.ones(1 << 17).sum()
                time.sleep(0.01)
            return time.process_time() - time.thread_time() - before

        spinning = others_work()
        with without_spinning(torch.device("cpu")):
            print(spinning, others_work())
    """
    plain = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    output = subprocess.check_output([sys.executable, "-c", script], env=plain | {"OMP_NUM_THREADS": "2"})
    spinning, waiting = map(float, output.split())
    assert waiting < spinning / 3
