import numpy as np
import pytest
from helpers import bar, labelled, outlined, texture

import insugen
from insugen.models.detector.config import DetectorConfig, unasked_tile
from insugen.options import Options

torch = pytest.importorskip("torch")

from insugen.training import defaults  # noqa: E402
from insugen.training.detector import config_for  # noqa: E402
from insugen.training.detector_task import DetectorSettings, OrientedTask  # noqa: E402
from insugen.training.stream import Stream  # noqa: E402

OPTIONS = Options(test_share=0, val_share=0, jobs=1)


def chosen(src, *objects, frame=(100, 80), size=None, usual=640):
    labelled(src / "a.jpg", *objects, size=frame)
    return defaults.data_and_size(insugen.load(src), "oriented", None, size, usual, OPTIONS)


@pytest.mark.parametrize(
    ("name", "recipe"), [("Insulator", "expand"), ("绝缘子", "expand"), ("ship", "robust")]
)
def test_only_insulators_get_rendered_company(src, name, recipe):
    data, _ = chosen(src, (name, (10, 20, 60, 40)))
    assert data.recipe.name == recipe
    assert data.dataset.classes == ((name, "missing-disc") if recipe == "expand" else (name,))


@pytest.mark.parametrize(
    ("side", "asked", "size", "tile"),
    [(60, None, 640, None), (36, None, 896, None), (20, None, 640, 800), (20, 320, 320, None)],
)
def test_size_and_tiles_follow_the_smallest_class(src, side, asked, size, tile):
    objects = ("insulator", (100, 100, 900, 300)), ("defect", (400, 150, 400 + side, 150 + side))
    data, found = chosen(src, *objects, frame=(2000, 1000), size=asked)
    assert (found, data.tile) == (size, tile)


def test_only_photos_far_larger_than_the_training_photos_are_tiled_unasked():
    config = DetectorConfig("oriented", "", 640, (), (), tile_above=1728)
    assert [unasked_tile(config, side) for side in (1152, 4000, 8000)] == [None, 2000, 2048]


@pytest.mark.parametrize(
    ("other", "gaps", "taught"), [("nest", "missing-disc", False), ("defect", "defect", True)]
)
def test_a_real_string_is_no_example_against_gaps_that_nobody_labels(src, other, gaps, taught):
    data, size = chosen(src, ("insulator", (10, 20, 60, 40)), (other, (70, 60, 90, 75)), size=128)
    photos = data.prepared(size, "train")
    config = config_for("oriented", "test_resnet", size, data, photos)
    config = DetectorConfig("oriented", "test_resnet", size, config.classes, ("insulator",))
    stream = Stream(photos, config.classes, data.recipe, (128, 128), 0)
    task = OrientedTask(DetectorSettings(config, None, False, 2, 0.01, torch.device("cpu")), stream)
    real = outlined(bar((64, 20), 100, 16, 0))
    drawn = insugen.Instance("insulator", (14, 92, 114, 108), bar((64, 100), 100, 16, 0), "render")
    weights = task.targets(insugen.Sample(texture(size=(128, 128)), [real, drawn])).present_weight
    on_real, on_ground, on_drawn = weights[config.classes.index(gaps), [2, 7, 12], 8]
    assert (on_real > 0, on_ground, on_drawn) == (taught, 1, 1)
    assert np.array_equal(task.batch(3)["pictures"], task.batch(3)["pictures"])
