"""Photos made ready once, before the clock starts: with outlines, and reduced to the size that is used."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from insugen import progress
from insugen.dataset import Photo
from insugen.errors import UNREADABLE, DataError, Fault, Problem, counted
from insugen.geometry import Size
from insugen.operators.recipe import Recipe
from insugen.operators.sample import Sample
from insugen.options import Options
from insugen.outlines.outliner import Outliner
from insugen.parallel import jobs_for, parallel_map

_KEPT_BYTES = 2_000_000_000  # photos past this are decoded each time that they are drawn


@dataclass(frozen=True)
class Ready:
    photo: Photo  # with its outlines
    zoom: float
    kept: Sample | None

    def sample(self) -> Sample:
        return self.kept or Sample.of(self.photo).reduced(self.zoom)


def network_zoom(photo: Size, size: int, tile: float | None) -> float:
    """The scale at which a network of `size` sees a photo, or its tiles."""
    return size / min(tile or max(photo), max(photo))


def zoom_for(recipe: Recipe, size: int) -> Callable[[Photo], float]:
    """How far a photo can shrink before `recipe`, if the result is to be `size` pixels across."""
    if not recipe.reducible:
        return lambda photo: 1.0
    return lambda photo: min(1.0, network_zoom(photo.size, size, recipe.tile_size()))


def make_ready(
    photos: Sequence[Photo], strings: Sequence[str], zoom: Callable[[Photo], float], options: Options
) -> list[Ready]:
    outliner = Outliner.of(strings, options)
    photos = outliner.ahead(photos)
    room, plan = float(_KEPT_BYTES), []
    for photo in photos:
        room -= 3 * photo.size[0] * photo.size[1] * zoom(photo) ** 2
        plan.append((photo, room >= 0))

    def ready(item: tuple[Photo, bool]) -> Ready | Problem:
        photo, keep = item
        try:
            whole = Sample.of(photo, outliner)
            small = whole.reduced(zoom(photo))
            small = small.with_image(small.image)
        except Fault as fault:
            return fault.problem(UNREADABLE, photo.source)
        return Ready(replace(photo, instances=whole.instances), zoom(photo), small if keep else None)

    jobs = jobs_for((photo.size for photo in photos), options.jobs)
    found = list(progress.track(parallel_map(ready, plan, jobs, chunk=4), len(plan), "Preparing photos"))
    refuse_unreadable([item for item in found if isinstance(item, Problem)], options)
    return [item for item in found if isinstance(item, Ready)]


def refuse_unreadable(problems: Sequence[Problem], options: Options) -> None:
    failures = [problem for problem in problems if problem.kind == UNREADABLE]
    if failures and not options.skip_bad:
        message = f"{counted(len(failures), 'photo')} cannot be read. Pass --skip-bad to go on without them."
        raise DataError(message, failures)
