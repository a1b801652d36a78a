"""The second look: strips and their targets, how the two looks are joined, and its training."""

import json
import pickle
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import insugen
from insugen import geometry
from insugen.dataset import Dataset, Instance, Photo
from insugen.models.detector import strips
from insugen.models.detector.config import SecondLookConfig
from insugen.models.detector.second_look import SecondLook
from insugen.models.detector.strips import Strip
from insugen.synthesis import Style, draw_scene

pytest.importorskip("torch")

import cloudpickle

from insugen.training import second_look as training
from insugen.training import strip_patches, strip_windows
from insugen.training.strip_batches import StripBatches

CONFIG = SecondLookConfig(64, ("insulator",), ("gap",), weights={"insulator": 0.5, "gap": 0.75})
SIZE = 640, 480


def bar(angle=30, length=300, width=30, centre=(320, 240), score=0.64):
    place = geometry.compose(geometry.rotation(angle, (0, 0)), geometry.shift(*centre))
    corners = geometry.move_points(geometry.corners((-length / 2, -width / 2, length / 2, width / 2)), place)
    return Instance("insulator", geometry.bounds(corners), corners, "model", axis=angle, score=score)


def painted(*strings, spot=None):
    """Strings are red, and a defect on one is yellow."""
    pixels = np.zeros((*SIZE[::-1], 3), np.uint8)
    for string in strings:
        pixels[geometry.rasterise(string.polygon, SIZE) > 0] = 255, 0, 0
    if spot:
        pixels[spot[1] : spot[3], spot[0] : spot[2], 1] = 255
    return pixels


def by_colour(pictures):
    """Stands in for a trained network."""
    red, green, _ = pictures[0] / 255
    height, length = red.shape
    red = red.reshape(height, -1, 8).mean(axis=2)
    mass, rows = red.sum(axis=0), np.arange(height) + 0.5 - height / 2
    middle, half = rows @ red / mass.clip(1e-6), np.full(len(mass), mass.max() / 2)
    present = 20 * (mass / max(mass.max(), 4) - 0.5)
    columns = np.vstack([present, np.array([middle - half, middle + half]) / (strips.FILL * height)])
    cells = np.zeros((6, height // 8, length // 8))
    cells[5] = -20
    if (moments := cv2.moments(green))["m00"]:
        centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
        column, row = (centre // 8).astype(int)
        reach = moments["m00"] ** 0.5 / 2
        cells[:, row, column] = *(centre % 8 - 4) / reach, *np.log([reach / 8] * 2), 0, 20
    return columns[None], cells[None]


look = SecondLook(CONFIG, by_colour)


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.floats(-89, 90), st.floats(-3, 3), st.floats(0.8, 1.3), st.floats(0.8, 1.15))
def test_a_loose_rectangle_is_tightened(angle, turn, wider, longer):
    truth = bar(angle)
    [found] = look(painted(truth), [bar(angle + turn, 300 * longer, 30 * wider, (323, 238))])
    assert geometry.iou(found.polygon, truth.polygon) > 0.92
    assert found.score == pytest.approx(0.8, abs=0.02)  # the geometric mean of 0.64 and 1


def test_two_pieces_grow_into_one_string():
    truth = bar(0, 400)
    [found] = look(painted(truth), [bar(0, 170, centre=(220, 240)), bar(0, 170, centre=(420, 240))])
    assert geometry.iou(found.polygon, truth.polygon) > 0.9


def test_a_false_alarm_goes_and_other_classes_stay():
    nest = Instance("nest", (5, 5, 30, 30), score=0.01)
    found = look(painted(bar()), [bar(), bar(0, 100, centre=(100, 50), score=0.99), nest])
    assert [one.label for one in found if one is not nest] == ["insulator"] and nest in found


def test_a_drawn_boxs_margins_are_kept():
    loose = replace(bar(0), box=(160, 215, 480, 265))
    [found] = look(painted(bar(0, centre=(320, 244))), [loose])
    assert found.box == pytest.approx((160, 219, 480, 269), abs=2)


@pytest.mark.parametrize("strays", [(), ("gap",)])
def test_defects_on_a_string_and_off_it(strays):
    spot, away = (310, 230, 330, 250), Instance("gap", (20, 20, 40, 40), score=0.8)
    config = SecondLookConfig(64, ("insulator",), ("gap",), strays, CONFIG.weights)
    found = SecondLook(config, by_colour)(
        painted(bar(), spot=spot), [bar(), away, Instance("gap", spot, score=0.4)]
    )
    off, on = sorted((one for one in found if one.label == "gap"), key=lambda one: one.box)
    assert on.box == pytest.approx(spot, abs=1) and on.score == pytest.approx(0.85)
    assert off.box == away.box and off.score == pytest.approx(0.8 if strays else 0.2)


def test_a_wide_string_is_cut_without_aliasing():
    stripes = np.zeros((1200, 3000, 3), np.uint8)
    stripes[:, ::2] = 255
    strip = Strip.around(bar(0, 1000, 300, (1500, 600)).rectangle, 64).cut(stripes)
    assert np.abs(strip[20:44, 20:-20].astype(int) - 127).max() < 25


@pytest.mark.parametrize("seed", range(6))
def test_targets_decode_to_what_the_window_shows(seed):
    """The picture and the labels reach the window by different routes."""
    string, spot = bar(25 * seed - 60, 120, 40), (308, 228, 332, 252)
    [patch] = strip_patches.string_patches(
        painted(string, spot=spot), [string, Instance("gap", spot)], CONFIG
    )
    pixels = patch.pixels()
    matrix = strip_windows._placement(patch, *pixels.shape[1::-1], 64, np.random.default_rng(seed))
    shown = cv2.warpAffine(pixels, geometry.in_pixel_indices(matrix), (strip_windows.LENGTH, 64))

    columns, _ = strip_windows._column_targets(patch, matrix, 64)
    columns[0] = np.log((columns[0] + 1e-4) / (1.0001 - columns[0]))
    band, _ = strips.read_string(columns, 64, 0, strip_windows.LENGTH)
    seen = geometry.clip(shapely.polygons(band.ring), (0, 0, strip_windows.LENGTH, 64))
    assert geometry.iou(seen, geometry.trace((shown[..., 0] > 127).view(np.uint8))) > 0.88

    cells, _ = strip_windows._cell_targets(patch, matrix, CONFIG, None)
    cells[5] = 40 * cells[5] - 20
    to_patch = strip_patches._cut(painted(), string.rectangle, 64)[1].matrix
    boxes, _ = strips.read_defects(cells, Strip(geometry.compose(to_patch, matrix), (0, 0)))
    assert len(boxes) and np.abs(boxes - spot).max() < 0.3


def test_a_band_follows_a_sagging_string_across_its_gap():
    along = np.linspace(0, 400, 41)
    middle, half = 20 * (1 - (along / 200 - 1) ** 2), np.where(np.abs(along - 250) < 30, 4, 15)
    ring = np.vstack([np.column_stack([along, middle - half]), np.column_stack([along, middle + half])[::-1]])
    band = strip_patches.band_of(shapely.Polygon(ring))
    assert band.upper[[0, 3, 6], 1] == pytest.approx([-15, 5, -15], abs=1.5)
    assert band.lower[[0, 3, 6], 1] == pytest.approx([15, 35, 15], abs=1.5)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("strips"), []
    for seed in range(8):
        scene, path = draw_scene(seed, (256, 192), gaps=1), folder / f"{seed}.png"
        cv2.imwrite(str(path), scene.pixels[..., ::-1])
        drawn = tuple(
            replace(one, origin="label") if one.label == "insulator" else Instance("gap", one.box)
            for one in scene.instances
        )
        made.append(Photo(path, path.name, (256, 192), drawn, "train" if seed < 6 else "val"))
    return Dataset(folder, "voc", ("insulator", "gap"), tuple(made))


def test_a_batch_depends_on_its_number_alone(photos):
    patches = strip_patches.gather_patches(photos.photos, CONFIG, lambda pixels: [], None, True, 0)
    first, second = (StripBatches(patches, CONFIG, Style(gap_class="gap"), 0) for _ in range(2))
    earlier = first(0)
    assert all(np.array_equal(array, second(1)[name]) for name, array in first(1).items())
    assert not np.array_equal(earlier["pictures"], first(1)["pictures"])


def test_it_is_used_only_where_validation_shows_no_harm(tmp_path):
    truth, spot = bar(), (310, 230, 330, 250)
    cv2.imwrite(str(tmp_path / "a.png"), painted(truth, spot=(380, 195, 396, 211))[..., ::-1])
    photo = Photo(tmp_path / "a.png", "a.png", SIZE, (replace(truth, score=None), Instance("gap", spot)))
    first = SimpleNamespace(find=lambda picture: [bar(width=45), Instance("gap", spot, score=0.9)])
    assert set(training.helpful_weights(first, look, [photo], steps=1000)) == {"insulator"}
    assert not training.helpful_weights(first, look, [], steps=10)


def test_it_is_trained_stored_run_and_gone_on_from(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_LEAST_STEPS", 1)
    credited = []  # the steps with which each network is weighed
    monkeypatch.setattr(
        training, "helpful_weights", lambda *given: credited.append(given[-1]) or CONFIG.weights
    )
    monkeypatch.setattr(strip_patches, "_MOST_SEARCHES", 3)

    def as_if_spawned(task, numbers, workers):
        yield from map(pickle.loads(cloudpickle.dumps(task.without_networks().batch)), numbers)

    monkeypatch.setattr("insugen.training.loop.made_by_workers", as_if_spawned)
    options = {"epochs": 1, "size": 96, "batch": 3, "recipe": "none", "second_look": True, "jobs": 1}
    out = insugen.train_detector(photos, tmp_path / "a", pretrained=False, **options).out
    stored = json.loads((out / "model.json").read_text())["config"]["second_look"]
    assert (stored["strings"], stored["defects"], stored["strays"]) == (["insulator"], ["gap"], [])

    def columns(folder):
        return insugen.load_model(folder).second_look.network(
            painted(bar())[208:272].transpose(2, 0, 1)[None]
        )[0]

    by_onnx = columns(out)
    later = insugen.train_detector(
        photos, tmp_path / "b", init=out, learning_rate=1e-9, seed=1, **options
    ).out
    assert credited[0] < training._TRUSTED_STEPS < credited[1]
    (out / "second-look.onnx").unlink()
    assert columns(out) == pytest.approx(by_onnx, abs=1e-3)
    heads = [
        pytest.importorskip("safetensors.numpy").load_file(f / "second-look.safetensors")
        for f in (out, later)
    ]
    assert heads[1]["cell_head.weight"] == pytest.approx(heads[0]["cell_head.weight"], abs=1e-6)
