"""Each photo's labels beside its predictions, from a detector that is run here or from results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from insugen import progress
from insugen.dataset import Instance, Photo
from insugen.errors import UNREADABLE, Fault, Problem, refuse_unreadable
from insugen.images import Pixels
from insugen.models.classes import renamed
from insugen.operators.picture import StoredPicture
from insugen.operators.sample import Sample
from insugen.options import Options
from insugen.outlines.outliner import Outliner
from insugen.parallel import jobs_for, parallel_map
from insugen.scoring.metrics import Case
from insugen.scoring.rotation import Turned, swept, tight
from insugen.scoring.scope import Scope

if TYPE_CHECKING:
    from insugen.models.detector.model import Detector


def each_photo[T](work: Callable[[Photo], T], scope: Scope, options: Options, threads: bool) -> list[T]:
    """In the photos' order. Under `--skip-bad`, those that cannot be read leave the scope."""

    def attempt(photo: Photo) -> T | Problem:
        try:
            return work(photo)
        except Fault as fault:
            return fault.problem(UNREADABLE, photo.source)

    jobs = jobs_for((photo.size for photo in scope.photos), options.jobs)
    done = list(
        progress.track(
            parallel_map(attempt, scope.photos, jobs, threads=threads), len(scope.photos), "Scoring"
        )
    )
    failures = [outcome for outcome in done if isinstance(outcome, Problem)]
    refuse_unreadable(failures, options.skip_bad and len(failures) < len(done))
    scope.leave_out(UNREADABLE, {problem.file: problem.cause for problem in failures})
    return [outcome for outcome in done if not isinstance(outcome, Problem)]


@dataclass(frozen=True)
class Comparison:
    """From a photo to its case, and to its pictures of a rotation sweep."""

    outliner: Outliner
    results: Mapping[str, Sequence[Instance]]
    model: Detector | None
    names: Mapping[str, str]  # the dataset's class for each of the model's
    sweep: tuple[float, float] | None  # the step and the aspect threshold

    def __call__(self, photo: Photo) -> tuple[Case, list[Turned]]:
        picture, model = StoredPicture(photo.read()), self.model
        truths = self.outliner(photo.instances, lambda: picture.pixels, picture.data)
        found = renamed(model.find(picture), self.names) if model else self.results.get(photo.source, ())
        if view := photo.sweep:
            marked = tight([replace(truth, levelled=truth.box in view.boxes) for truth in truths])
            name = photo.made_from or photo.source
            turned = Turned(name, marked, tight(found), view.aspect_class, view.angle)
            return turned, [turned]
        case = Case(photo.source, truths, found)
        if not (model and self.sweep):
            return case, []
        small = Sample(picture, truths).reduced(model.zoom_for(photo.size))

        def find(pictures: Sequence[Pixels]) -> list[list[Instance]]:
            return [renamed(own, self.names) for own in model.find_all(pictures, small.zoom)]

        return case, list(swept(find, photo.source, small, self.outliner.strings, *self.sweep))
