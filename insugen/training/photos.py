"""Photos prepared once, before the clock starts: with outlines, and reduced to the size that is used."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random

from insugen import progress
from insugen.dataset import Photo
from insugen.errors import UNREADABLE, Fault, Problem, refuse_unreadable
from insugen.operators.sample import Sample
from insugen.options import Options
from insugen.outlines.outliner import Outliner
from insugen.parallel import jobs_for, parallel_map

_CACHE_BYTES = 2_000_000_000  # photos past this are decoded each time that they are drawn


@dataclass(frozen=True)
class TrainingPhoto:
    photo: Photo  # with its outlines, at full size
    zoom: float
    cached: Sample | None

    def sample(self) -> Sample:
        """The photo reduced to `zoom`."""
        return self.cached or Sample.of(self.photo).reduced(self.zoom)


def prepare_photos(
    photos: Sequence[Photo], strings: Sequence[str], zoom: Callable[[Photo], float], options: Options
) -> list[TrainingPhoto]:
    outliner = Outliner.of(strings, options)
    room, plan = float(_CACHE_BYTES), []
    for photo in outliner.ahead(photos):
        room -= 3 * photo.size[0] * photo.size[1] * zoom(photo) ** 2
        plan.append((photo, room >= 0))

    def prepare(item: tuple[Photo, bool]) -> TrainingPhoto | Problem:
        photo, cache = item
        try:
            whole = Sample.of(photo, outliner)
            small = whole.reduced(zoom(photo))
            small = small.with_image(small.image)
        except Fault as fault:
            return fault.problem(UNREADABLE, photo.source)
        return TrainingPhoto(replace(photo, instances=whole.instances), zoom(photo), small if cache else None)

    jobs = jobs_for((photo.size for photo in photos), options.jobs)
    found = list(progress.track(parallel_map(prepare, plan, jobs, chunk=4), len(plan), "Preparing photos"))
    refuse_unreadable([item for item in found if isinstance(item, Problem)], options.skip_bad)
    return [item for item in found if isinstance(item, TrainingPhoto)]


def of_split(photos: Sequence[TrainingPhoto], split: str) -> list[TrainingPhoto]:
    return [prepared for prepared in photos if prepared.photo.split == split]


def at_most(photos: Sequence[TrainingPhoto], count: int) -> list[TrainingPhoto]:
    """The same random choice each time, in random order."""
    return Random(0).sample(photos, min(len(photos), count))
