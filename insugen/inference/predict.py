"""predict: a model's labels for photos that have none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import xxhash

from insugen.dataset import Photo
from insugen.devices import one_thread_each
from insugen.errors import check_number
from insugen.formats.listing import absolute
from insugen.formats.loading import load_photos
from insugen.inference.models import DetectorModel, GanModel, open_model
from insugen.jobs.convert import Convert
from insugen.jobs.folder import check_apart
from insugen.jobs.layouts import DatasetLayout, Output
from insugen.jobs.options import Options
from insugen.jobs.result import Result
from insugen.jobs.runner import run
from insugen.operators.sample import Sample
from insugen.training.store import WEIGHTS_FILE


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
    **options: Any,
) -> Result:
    """Write `photos`, a folder or one file, as a dataset labelled by `model`.

    `options` are the fields of `insugen.jobs.options.Options`.
    """
    check_number("min-score", min_score, 0, 1)
    shared = Options.of(options)
    check_apart(absolute(out), [absolute(photos), absolute(model)])
    loaded = open_model(model, tile, tile_size)
    dataset = replace(load_photos(photos), classes=loaded.classes)
    with one_thread_each():
        return run(
            Predict(DatasetLayout(dataset, format, image_format), loaded, min_score), dataset, out, shared
        )


class Predict(Convert):
    command = "predict"
    threads = True

    def __init__(self, layout: DatasetLayout, model: DetectorModel | GanModel, min_score: float) -> None:
        super().__init__(layout, ())
        self.model, self.min_score = model, min_score

    def settings(self) -> dict[str, Any]:
        weights = xxhash.xxh3_64_hexdigest((self.model.stored.folder / WEIGHTS_FILE).read_bytes())
        return super().settings() | {"model": weights, "tile": self.model.tile, "min_score": self.min_score}

    def outputs(self, photo: Photo, sample: Sample, dropped: Counter[str]) -> Iterator[Output]:
        generated = None
        if isinstance(self.model, GanModel):
            painting = self.model.network.paint(sample.picture.pixels, square=False)
            found, generated = painting.strings(self.model.classes[0], photo.size), painting.drawn
        else:
            found = self.model.find(sample.picture)
        found = sorted((i for i in found if (i.score or 0) >= self.min_score), key=lambda i: -(i.score or 0))
        yield Output(replace(sample, instances=tuple(found)), len(found), generated=generated)
