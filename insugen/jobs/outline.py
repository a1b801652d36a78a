"""outline: the dataset with its strings' outlines, to review and correct."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from insugen import choices
from insugen.dataset import Dataset, Photo
from insugen.errors import check_choice
from insugen.jobs.convert import Convert
from insugen.jobs.layouts import DatasetLayout
from insugen.jobs.options import Options
from insugen.jobs.planning import read_source
from insugen.jobs.result import Result
from insugen.jobs.runner import run
from insugen.report.parts import Sheet
from insugen.report.run_page import review_sheets


def outline(
    source: str | Path | Dataset,
    out: str | Path,
    format: str | None = None,
    *,
    image_format: str | None = None,
    **options: Any,
) -> Result:
    """Write a dataset with outlines recovered, in its own format if that holds them, else as COCO.

    `options` are the fields of `insugen.jobs.options.Options`.
    """
    check_choice("format", format, choices.OUTLINE_FORMATS)
    shared = Options.of(options)
    dataset = read_source(source, out, shared)
    strings = dataset.require_string_classes(shared.class_names(dataset.classes))
    format = format or (dataset.format if dataset.format in choices.OUTLINE_FORMATS else "coco")
    return run(Outline(DatasetLayout(dataset, format, image_format), strings), dataset, out, shared)


class Outline(Convert):
    command = "outline"

    def needs_outlines(self, photo: Photo) -> bool:
        return True

    def sheets(self, result: Result) -> list[Sheet]:
        return review_sheets(result.records, self.strings, result.out)
