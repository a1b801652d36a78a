"""Cleaning and caching run on made-up masks. Only the last tests need the extra."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from helpers import bar, cli, contents, painted

import insugen
from insugen import geometry
from insugen.dataset import Instance
from insugen.outlines.fit import Fit
from insugen.outlines.sam import Sam, best_outline

STRING = bar((200, 150), 300, 30, 30)
BOXED = Instance("insulator", geometry.bounds(STRING))


def mask_of(*polygons, size=(400, 300)):
    return SimpleNamespace(
        logits=painted(size, *polygons)[..., 0] - np.float32(127), to_photo=np.eye(2, 3), score=0.9
    )


def fitted(confidence):
    return Fit(replace(BOXED, outline=shapely.Polygon(STRING), origin="fit").rectangle, 30, confidence)


@pytest.mark.parametrize("confidence", [0.0, 0.9])
def test_islands_and_wires_are_cleaned_off(confidence):
    leaky = mask_of(STRING, bar((90, 80), 12, 12, 0), bar((230, 180), 90, 2, -60))
    found = best_outline(BOXED, fitted(confidence), [leaky])
    assert found.origin == "sam" and found.box == BOXED.box
    assert geometry.iou(shapely.Polygon(found.rectangle), shapely.Polygon(STRING)) > 0.85


def test_a_confident_fit_cuts_off_a_tower():
    found = best_outline(BOXED, fitted(0.9), [mask_of(STRING, bar((200, 150), 160, 40, 90))])
    assert found.origin == "sam" and geometry.iou(found.outline, shapely.Polygon(STRING)) > 0.85


@pytest.mark.parametrize(("confidence", "origin"), [(0.9, "fit"), (0.1, "sam")])
def test_fit_wins_a_plain_disagreement_only_if_confident(confidence, origin):
    assert best_outline(BOXED, fitted(confidence), [mask_of(bar((200, 150), 300, 30, -30))]).origin == origin


def test_with_no_mask_and_no_fit_the_box_stays():
    assert best_outline(BOXED, fitted(0.1), [mask_of(bar((5, 5), 2, 2, 0))]).origin == "box"


def test_one_encoding_serves_a_photo_and_later_commands_use_the_cache(scenes, truths, out, monkeypatch):
    exact = {
        i.box: i.outline.convex_hull.exterior.coords for scene in truths.values() for i in scene.instances
    }
    calls = []

    def masks(pixels, prompts):
        calls.append(prompts)
        return [mask_of(exact[box], size=(480, 360)) for box, _ in prompts]

    monkeypatch.setattr(Sam, "segmenter", SimpleNamespace(masks=masks))
    for name in ("first", "second"):
        assert insugen.outline(scenes, out / name, outline="sam").origins == {"sam": len(exact)}
    assert insugen.build_pairs(scenes, out / "pairs", outline="sam").origins == {"sam": len(exact)}
    assert len(calls) == 10
    assert contents(out / "first") == contents(out / "second")


def test_without_the_extra_the_command_says_how_to_install_it(scenes, out, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    result = cli("outline", scenes, "-o", out, "--outline", "sam")
    assert result.exit_code == 2 and "pip install '.[sam]'" in result.output


def test_a_folder_without_a_model_is_a_clear_error(scenes, out, tmp_path):
    pytest.importorskip("transformers")
    result = cli("outline", scenes, "-o", out, "--outline", "sam", "--sam-model", tmp_path)
    assert result.exit_code == 2 and "SAM" in result.output


@pytest.mark.download
def test_the_real_model_outlines_a_scene(scenes, truths, out):
    pytest.importorskip("transformers")
    dataset = insugen.load(scenes)
    [record] = insugen.outline(replace(dataset, photos=dataset.photos[:1]), out, outline="sam").records
    entry, truth = record["instances"][0], truths["scene00.jpg"].instances[0]
    assert entry["origin"] == "sam" and len(entry["outline"][0]) > 12
    assert geometry.iou(shapely.Polygon(entry["rectangle"]), shapely.oriented_envelope(truth.outline)) > 0.8
