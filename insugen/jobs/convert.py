"""convert: the same photos and labels in another format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from insugen import choices
from insugen.dataset import Dataset, Photo
from insugen.engine.layouts import DatasetLayout, Output
from insugen.engine.planning import read_source
from insugen.engine.result import Result
from insugen.engine.runner import Job, run
from insugen.operators.sample import Sample
from insugen.options import Names, Options, Renames


def convert(
    source: str | Path | Dataset,
    out: str | Path,
    format: str | None = None,
    *,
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
    """Write a dataset in `format`, by default its own. No photos are held out unless that is asked."""
    shared = Options.among(locals())
    dataset = read_source(source, out, shared)
    strings = dataset.string_classes(shared.classes)
    return run(Convert(DatasetLayout(dataset, format, image_format), strings), dataset, out, shared)


save = convert  # reads better for a dataset in memory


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
