"""outline: the dataset with its strings' outlines, to review and correct."""

from pathlib import Path

from insugen import choices
from insugen.dataset import Dataset, Photo
from insugen.engine.job import Convert
from insugen.engine.layouts import DatasetLayout
from insugen.engine.planning import read_source
from insugen.engine.result import Result
from insugen.engine.runner import run
from insugen.errors import check_choice
from insugen.options import Names, Options, Renames
from insugen.report.parts import ContactSheet
from insugen.report.run_page import review_sheets


def outline(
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
    """Write a dataset with outlines recovered, in its own format if that holds them, else as COCO."""
    check_choice("format", format, choices.OUTLINE_FORMATS)
    shared = Options.among(locals())
    dataset = read_source(source, out, shared)
    strings = dataset.require_string_classes(shared.classes)
    format = format or (dataset.format if dataset.format in choices.OUTLINE_FORMATS else "coco")
    return run(Outline(DatasetLayout(dataset, format, image_format), strings), dataset, out, shared)


class Outline(Convert):
    command = "outline"

    def needs_outlines(self, photo: Photo) -> bool:
        return True

    def sheets(self, result: Result) -> list[ContactSheet]:
        return review_sheets(result.manifest, self.strings, result.out)
