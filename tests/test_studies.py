import json
import shutil
from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
from helpers import TINY, pixels_of

import insugen
from insugen.models.gan.model import generate

pytest.importorskip("timm")

from insugen.studies import detector_study, experiment, gan_study
from insugen.studies.conclusions import gain_interval
from insugen.studies.conditions import conditions


def test_the_study_trains_every_model_alike_and_resumes(scenes, out):
    result = insugen.study(scenes, out, steps=2, step=45, test_share=0.5, **TINY)
    assert [table.title for table in result.tables] == ["equalize", "blur", "translate", "scale", "cutout"]
    assert [len(table.rows) for table in result.tables] == [3, 9, 3, 6, 3] and list(result.curves) == [
        "L",
        "S",
    ]
    models = [json.loads(path.read_text()) for path in out.glob("models/*/model.json")]
    assert len(models) == 15 and {model["training"]["steps"] for model in models} == {2}
    blur = json.loads((out / "models/with-blur7-seed0/model.json").read_text())["recipe"]["variants"]
    assert list(blur) == [
        name + top for top in ("", "+blur7") for name in ("equalize", "translate", "scale0.5", "cutout")
    ]
    shutil.rmtree(out / "models")
    assert insugen.study(scenes, out, steps=2, step=45, test_share=0.5, **TINY) == result
    assert not (out / "models").exists()
    assert insugen.augment(scenes, out / "used", out / "recipe.yaml").records


def test_a_study_never_mixes_two_training_methods(scenes, out, monkeypatch):
    monkeypatch.setattr(detector_study, "conditions", lambda *own: conditions(*own)[:1])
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


def test_a_study_plans_its_steps_from_its_time():
    plan = experiment._plan(experiment.Costs(fixed=100, per_step=2, per_photo=10), seconds=1500, tests=80)
    assert plan["photos"] == 50 and 1400 < 100 + 2 * plan["steps"] + 10 * plan["photos"] <= 1500


def test_the_study_gives_each_table_beside_the_unchanged_photo(scenes, out, monkeypatch):
    insugen.build_pairs(scenes, pairs := out.with_name("pairs"), size=128)
    targets = {
        half.tobytes(): drawn
        for path in pairs.glob("test/*.png")
        for half, drawn in [np.hsplit(pixels_of(path), 2)]
    }

    def perfect_as_pix2pix(network, config, pixels, square):
        """Four steps teach nothing, so one model is given the answers. The table must show which."""
        made = generate(network, config, pixels, square)
        return replace(made, drawn=targets[pixels.tobytes()].copy()) if config.stages == 1 else made

    monkeypatch.setattr(gan_study, "generate", perfect_as_pix2pix)
    result = insugen.study(
        pairs, out, gan=True, tables=["ablation", "epochs"], steps=4, size=128, batch=1, features="none"
    )
    assert list(result.tables[0].rows) == [
        "A pix2pix",
        "B two-stage",
        "C multi-scale",
        "D full",
        "unchanged photo",
    ]
    steps = sorted(
        json.loads(path.read_text())["training"]["steps"] for path in out.glob("models/*/model.json")
    )
    assert steps == [1, 2, 3, 4, 4, 4, 4, 5]
    a, *others = json.loads((out / "study.json").read_text())["tables"]["ablation"].values()
    assert a["AP50"] == 1 and a["SSIM"] > 0.95 and all(row["AP50"] < 0.3 for row in others)


@pytest.mark.parametrize("options", [{"gan": True, "backbone": "resnet18"}, {"tables": ["ablation"]}])
def test_an_option_of_the_other_study_is_refused(options, scenes, out):
    with pytest.raises(insugen.UsageError, match=r"applies only with(out)? --gan"):
        insugen.study(scenes, out, **options)
