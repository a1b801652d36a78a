"""predict: a model's labels for photos that have none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from insugen import choices
from insugen.dataset import Photo
from insugen.engine.guards import check_apart
from insugen.engine.job import Convert
from insugen.engine.layouts import DatasetLayout, Output
from insugen.engine.result import Result
from insugen.engine.runner import run
from insugen.errors import check_number
from insugen.files import absolute
from insugen.models.detector.model import Detector
from insugen.models.gan.model import Gan
from insugen.models.loading import model_for_threads
from insugen.operators.sample import Sample
from insugen.options import Names, Options, Renames
from insugen.sources.loading import load_photos


def predict(
    model: str | Path,
    photos: str | Path,
    out: str | Path,
    *,
    tile: bool = False,
    tile_size: int | None = None,
    min_score: float = 0.25,
    format: str | None = None,
    image_format: str | None = None,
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
) -> Result:
    """Write `photos`, a folder or one file, as a dataset labelled by `model`."""
    check_number("min-score", min_score, 0, 1)
    shared = Options.among(locals())
    check_apart(absolute(out), [absolute(photos), absolute(model)])
    with model_for_threads(model, device=device, tile=tile, tile_size=tile_size) as loaded:
        dataset = replace(load_photos(photos), classes=loaded.classes)
        return run(
            Predict(DatasetLayout(dataset, format, image_format), loaded, min_score), dataset, out, shared
        )


class Predict(Convert):
    command = "predict"
    threads = True

    def __init__(self, layout: DatasetLayout, model: Detector | Gan, min_score: float) -> None:
        super().__init__(layout, ())
        self.model, self.min_score = model, min_score

    def settings(self) -> dict[str, Any]:
        weights = self.model.digest
        return super().settings() | {"model": weights, "tile": self.model.tile, "min_score": self.min_score}

    def outputs(self, photo: Photo, sample: Sample, dropped: Counter[str]) -> Iterator[Output]:
        generated = None
        if isinstance(self.model, Gan):
            painting = self.model.generate(sample.picture.pixels, square=False)
            found, generated = painting.strings(self.model.classes[0], photo.size), painting.drawn
        else:
            found = self.model.find(sample.picture)
        found = sorted((i for i in found if (i.score or 0) >= self.min_score), key=lambda i: -(i.score or 0))
        yield Output(replace(sample, instances=tuple(found)), len(found), generated=generated)
