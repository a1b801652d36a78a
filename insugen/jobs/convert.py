"""convert: the same photos and labels in another format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from insugen.dataset import Dataset, Photo
from insugen.jobs.layouts import DatasetLayout, Output
from insugen.jobs.options import Options
from insugen.jobs.planning import read_source
from insugen.jobs.result import Result
from insugen.jobs.runner import Job, run
from insugen.operators.sample import Sample


def convert(
    source: str | Path | Dataset,
    out: str | Path,
    format: str | None = None,
    *,
    image_format: str | None = None,
    **options: Any,
) -> Result:
    """Write a dataset in `format`, by default its own. No photos are held out unless that is asked.

    `options` are the fields of `insugen.jobs.options.Options`.
    """
    shared = Options.of(options)
    dataset = read_source(source, out, shared)
    strings = dataset.string_classes(shared.class_names(dataset.classes))
    return run(Convert(DatasetLayout(dataset, format, image_format), strings), dataset, out, shared)


def save(dataset: Dataset, out: str | Path, format: str | None = None, **options: Any) -> Result:
    """Write what `load` gave, changed or not. This is `convert` for a dataset in memory."""
    return convert(dataset, out, format, **options)


class Convert(Job):
    command = "convert"
    layout: DatasetLayout
    holds_out = False

    def __init__(self, layout: DatasetLayout, strings: tuple[str, ...]) -> None:
        self.layout, self.strings = layout, strings

    def settings(self) -> dict[str, Any]:
        return self.layout.settings()

    def needs_outlines(self, photo: Photo) -> bool:
        """Only formats without upright boxes do: a box there would pass for the string's shape."""
        return self.layout.format in ("yolo-seg", "yolo-obb", "dota")

    def outputs(self, photo: Photo, sample: Sample, dropped: Counter[str]) -> Iterator[Output]:
        yield Output(sample, len(sample.instances))
