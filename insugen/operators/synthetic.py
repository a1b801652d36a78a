"""Steps that draw into a picture: strings with their labels, and clutter without."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from random import Random

import numpy as np

from insugen.errors import Fault
from insugen.operators.context import Context, TrainingPhotos
from insugen.operators.sample import Sample
from insugen.operators.step import Step, parameter
from insugen.operators.values import Number, Range, Several, Word
from insugen.synthesis import GAP_CLASS, KINDS, STRING_CLASS, Canvas, Style, add_strings, naming, random_scene
from insugen.synthesis.clutter import add_clutter, add_occluders


def drawn_on(sample: Sample, canvas: Canvas) -> Sample:
    return sample.with_image(canvas.pixels).with_instances(canvas.labels())


@lru_cache(2)
def _usual_widths(training: TrainingPhotos) -> dict[str, float]:
    """The width of the dataset's typical string, in the pixels of each photo."""
    share = float(np.median(training.string_sizes[:, 1].tolist() or 0))
    return {photo.source: share * max(photo.size) for photo in training.photos}


class Render(Step, name="render"):
    """Draws strings, some of which lack a disc. On `land` or `thermal`, a drawn scene replaces the photo."""

    count: int = parameter(Number(0, 50, step=1), Range(1, 3, step=1))
    kinds: tuple[str, ...] = parameter(Several(Word(KINDS)), KINDS)
    gaps: float = parameter(Number(0, 1), Style.gaps)
    gap_class: str = parameter(Word(), GAP_CLASS)
    background: str = parameter(Word(("photo", "land", "thermal")), "photo")

    needs_photos = reducible = synthetic = True

    def __post_init__(self) -> None:
        if not self.kinds:
            raise Fault("kinds is empty", f"Name some of {', '.join(KINDS)}.")

    def style(self, context: Context) -> Style:
        gaps, gap_class = self.gaps, self.gap_class
        if gap_class == "auto":
            others = [name for name in context.classes if name not in {*context.strings, STRING_CLASS}]
            gap_class = naming.gap_class(others) or GAP_CLASS
            # With a class such as "broken insulator", a string that has a gap must not pass for a sound one.
            gaps = 0 if any(map(naming.is_faulty_string, context.classes)) else gaps
        name = min(context.strings, key=len, default=STRING_CLASS)
        return Style(
            kinds=naming.kinds_named(name, self.kinds),
            count=(self.count, self.count),
            gaps=gaps,
            string_class=name,
            gap_class=gap_class,
            thermal=self.background == "thermal",
        )

    def added_classes(self, context: Context) -> Sequence[str]:
        style = self.style(context)
        return (style.string_class, style.gap_class) if style.has_gaps else (style.string_class,)

    def draw(self, sample: Sample, random: Random, context: Context) -> tuple[int, Style]:
        usual = _usual_widths(context.training).get(context.source, 0) * sample.zoom / max(sample.size)
        return random.getrandbits(64), replace(self.style(context), usual_width=usual or None)

    def apply(self, sample: Sample, drawn: tuple[int, Style]) -> Sample:
        random, style = np.random.default_rng(drawn[0]), drawn[1]
        if self.background != "photo":
            scene = random_scene(random, sample.size, style)
            return Sample(scene.pixels, scene.instances, matrix=None, zoom=sample.zoom)
        canvas = Canvas(sample.image.copy(), sample.instances)
        add_strings(canvas, random, style)
        return drawn_on(sample, canvas)


class Clutter(Step, name="clutter"):
    """Draws `count` decoys behind the objects, and steel in front of the share `in_front` of the strings."""

    count: int = parameter(Number(0, 50, step=1), Range(1, 4, step=1))
    in_front: float = parameter(Number(0, 1), 0.3)

    reducible = True

    def draw(self, sample: Sample, random: Random, context: Context) -> int:
        return random.getrandbits(64)

    def apply(self, sample: Sample, drawn: int) -> Sample:
        canvas, random = Canvas(sample.image.copy(), sample.instances), np.random.default_rng(drawn)
        add_clutter(canvas, random, self.count)
        add_occluders(canvas, random, self.in_front)
        return drawn_on(sample, canvas)
