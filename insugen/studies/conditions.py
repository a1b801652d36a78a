"""The augmentation study's design: which detectors are trained, and what each is scored on."""

from dataclasses import dataclass, field
from functools import partial

from insugen.operators.levelling import at_angle, longest_strings
from insugen.operators.recipe import Recipe, RecipeStep, Variant
from insugen.operators.recipe_file import load_recipe
from insugen.operators.sample import Sample
from insugen.operators.step import Step

# Each operator's strengths, as variants of the recipe `paper`. The first one serves in the others' base sets.
STRENGTHS = {
    "equalize": ("equalize",),
    "blur": ("blur3", "blur7", "blur11"),
    "translate": ("translate",),
    "scale": ("scale0.5", "scale2"),
    "cutout": ("cutout",),
}
BASE = "base"


@dataclass(frozen=True)
class Condition:
    name: str
    recipe: Recipe
    tests: dict[str, tuple[Variant, ...]] = field(default_factory=dict)  # BASE, and by strength
    aspect_class: str | None = None  # for a detector that is trained level and scored at each angle


def conditions(strings: tuple[str, ...], threshold: float) -> list[Condition]:
    steps = {variant.name: variant.steps for variant in load_recipe("paper").variants}
    mildest = [strengths[0] for strengths in STRENGTHS.values()]
    found = []
    for operator, strengths in STRENGTHS.items():
        base = tuple(Variant(name, steps[name]) for name in mildest if name not in strengths)
        on_top = {s: tuple(Variant(f"{v.name}+{s}", v.steps + steps[s]) for v in base) for s in strengths}
        found.append(Condition(f"without-{operator}", Recipe("base", base), {BASE: base, **on_top}))
        found += [
            Condition(f"with-{s}", Recipe(s, base + own), {BASE: base, s: own}) for s, own in on_top.items()
        ]
    for aspect_class in "LS" if strings else "":
        level = RecipeStep("level", partial(_Level, strings, threshold, aspect_class))
        variants = tuple(Variant(name, (level, *steps[name])) for name in ("original", *mildest))
        found.append(Condition(f"level-{aspect_class}", Recipe("level", variants), aspect_class=aspect_class))
    return found


class _Level(Step):
    strings: tuple[str, ...]
    threshold: float
    aspect_class: str
    reducible = True

    def apply(self, sample: Sample, drawn: None) -> Sample:
        index = longest_strings(sample.instances, self.strings, self.threshold)[self.aspect_class]
        return at_angle(sample, index, 0, "square").cropped()
