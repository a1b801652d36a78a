"""convert: the same photos and labels in another format."""

from pathlib import Path

from insugen import choices
from insugen.dataset import Dataset
from insugen.engine.job import Convert
from insugen.engine.layouts import DatasetLayout
from insugen.engine.planning import read_source
from insugen.engine.result import Result
from insugen.engine.runner import run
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
