"""What a data command gives the runner."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from insugen.dataset import Dataset, Photo
from insugen.engine.layouts import DatasetLayout, Layout, Output
from insugen.engine.result import Result
from insugen.manifest import ImageRecord
from insugen.operators.recipe import NO_RECIPE, Recipe
from insugen.operators.sample import Sample
from insugen.outlines.outliner import Outliner
from insugen.report.parts import ContactSheet
from insugen.report.run_page import contact_sheets, run_page


class Made(NamedTuple):
    source: Sample | None
    outputs: Iterable[Output]
    origins: Counter[str]  # of the source's string outlines
    dropped: Counter[str]  # whole once the outputs have been drawn


class Job:
    """A pure function from one photo to its outputs, and what the runner must know about it."""

    command: str
    layout: Layout
    strings: tuple[str, ...]
    recipe: Recipe = NO_RECIPE
    holds_out = True  # whether it makes test and validation sets unasked
    extends_split = False  # whether every stated split stays, and photos without one are split beside them
    tile: float | None = None  # the side of the tiles that the output was cut into, or predicted in
    threads = False  # for a job that holds a model, which does not survive a fork
    works_ahead = False  # for a job whose outputs are small, and the same in every split

    def settings(self) -> dict[str, Any]:
        """The job's own options, for run.json."""
        raise NotImplementedError

    def prepare(self, dataset: Dataset) -> None:
        """Called once the splits are known."""

    def needs_outlines(self, photo: Photo) -> bool:
        return True

    def planned_count(self, photo: Photo) -> int:
        """About how many outputs the photo will have."""
        return self.recipe.count(photo.split)

    def planned_pixels(self, photo: Photo) -> int:
        """And how many pixels, in all."""
        return photo.size[0] * photo.size[1] * self.planned_count(photo)

    def make(self, photo: Photo, outliner: Outliner) -> Made:
        """The outputs are made as they are drawn."""
        outlined, dropped = self.needs_outlines(photo), Counter[str]()
        source = self.read(photo, outliner if outlined else None)
        origins = Counter[str](i.origin for i in source.instances if outlined and i.label in self.strings)
        return Made(source, self.outputs(photo, source, dropped), origins, dropped)

    def read(self, photo: Photo, outliner: Outliner | None) -> Sample:
        return Sample.of(photo, outliner)

    def outputs(self, photo: Photo, sample: Sample, dropped: Counter[str]) -> Iterator[Output]:
        raise NotImplementedError

    def place(self, record: ImageRecord) -> tuple[Any, ...]:
        """Sorts one photo's manifest lines, where they are not made in their order."""
        return ()

    def notes(self, result: Result) -> list[str]:
        return []

    def sheets(self, result: Result) -> list[ContactSheet]:
        """The report's pictures."""
        return contact_sheets(result.manifest, result.out, result.thumbnails)

    def files(self, result: Result) -> dict[str, bytes | str]:
        """The report, and any other file about the whole run."""
        page = run_page(
            result.command, result.summary(), result.problems, result.manifest, self.sheets(result)
        )
        return {"report.html": page}


class Convert(Job):
    """One picture for each photo, unchanged. Jobs that only change labels extend it."""

    command = "convert"
    layout: DatasetLayout
    holds_out = False

    def __init__(self, layout: DatasetLayout, strings: tuple[str, ...]) -> None:
        self.layout, self.strings = layout, strings

    def settings(self) -> dict[str, Any]:
        return self.layout.settings()

    def needs_outlines(self, photo: Photo) -> bool:
        """Only formats without upright boxes do: a box there would pass for the string's shape."""
        return "upright" not in self.layout.writer.holds

    def outputs(self, photo: Photo, sample: Sample, dropped: Counter[str]) -> Iterator[Output]:
        yield Output(sample, len(sample.instances))
