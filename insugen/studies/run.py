"""study: the papers' experiments, within a budget, and resumable."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from insugen import choices
from insugen import progress as bars
from insugen.dataset import Dataset
from insugen.engine.planning import read_source
from insugen.errors import DataError, UsageError, check_choice, check_number
from insugen.files import absolute
from insugen.options import Names, Options, Renames
from insugen.studies.conclusions import StudyResult
from insugen.studies.detector_study import detector_study
from insugen.studies.gan_study import gan_study
from insugen.training.data import TrainingData
from insugen.training.detector import check_detector
from insugen.training.gan import JITTER
from insugen.training.task import check_budget

_FOR_DETECTORS = ("model", "backbone", "pretrained", "step", "aspect_threshold")
_FOR_GANS = ("tables", "features", "feature_weights")


def study(
    source: str | Path | Dataset,
    out: str | Path,
    *,
    minutes: float = 120,
    steps: int | None = None,
    seeds: int = 1,
    size: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    model: str = "oriented",
    backbone: str | Path | None = None,
    pretrained: bool = True,
    step: float = 3,
    aspect_threshold: float = 8,
    gan: bool = False,
    tables: Sequence[str] = (),
    features: str = "inception",
    feature_weights: str | Path | None = None,
    images: str | Path | None = None,
    from_format: str | None = None,
    unlabelled: str | None = None,
    skip_bad: bool = False,
    rename: Renames = (),
    drop: Names = (),
    class_order: Names = (),
    classes: Names | None = None,
    outline: str = "fit",
    sam_model: str | Path = choices.SAM_MODEL,
    device: str | None = None,
    test_share: float | None = None,
    val_share: float | None = None,
    resplit: bool = False,
    group_by: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> StudyResult:
    """Train each of a study's models for the same steps: those that `minutes` allow, or `steps`.

    With `gan`, it makes InsulatorGAN's `tables`, by default all.
    """
    given = locals()
    check_budget(None, minutes, batch, learning_rate)
    for name in _FOR_DETECTORS if gan else _FOR_GANS:
        if (given[name] or None) != (study.__kwdefaults__[name] or None):  # type: ignore[index]
            flag = {"pretrained": "no-pretrained", "tables": "table"}.get(name, name.replace("_", "-"))
            raise UsageError(f"--{flag} applies only {'without' if gan else 'with'} --gan.")
    if not gan:
        check_detector(model, size)
    check_number("steps", steps, 1, 1e9, whole=True)
    check_number("seeds", seeds, 1, 100, whole=True)
    check_number("step", step, 0.05, 90)
    check_choice("features", features, choices.FEATURES)
    for table in tables:
        check_choice("table", table, choices.GAN_TABLES)
    shared, out = Options.among(given), absolute(out)
    settings: dict[str, Any] = {"gan": gan, "minutes": minutes, "steps": steps, "seeds": seeds}
    settings |= {"size": size, "batch": batch, "learning_rate": learning_rate}
    with bars.shown(shared.progress):
        data = TrainingData.of(read_source(source, out, shared), JITTER if gan else "paper", shared)
        data = data.without_repeats()
        scored = "test" if data.photos("test") else "val"
        if not any(photo.instances for photo in data.photos(scored)):
            raise DataError("The study needs labelled test photos. Raise --test-share, or pass --resplit.")
        if gan:
            settings |= {"tables": tables or choices.GAN_TABLES, "features": features}
            return gan_study(data, scored, out, settings, feature_weights)
        settings |= {
            "model": model,
            "pretrained": pretrained,
            "step": step,
            "aspect_threshold": aspect_threshold,
        }
        return detector_study(data, scored, out, settings, backbone)
