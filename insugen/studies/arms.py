"""The augmentation study's design: which detectors are trained, and what each is scored on."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from random import Random

from insugen.operators.builtin import Operator
from insugen.operators.levelling import at_angle, longest_strings
from insugen.operators.recipe import Recipe, Step, Variant
from insugen.operators.recipe_file import load_recipe
from insugen.operators.sample import Sample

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
class Arm:
    name: str
    recipe: Recipe
    tests: dict[str, tuple[Variant, ...]] = field(default_factory=dict)  # BASE, and by strength
    aspect_class: str | None = None  # for a detector that is trained level and scored at each angle


def arms(strings: tuple[str, ...], threshold: float) -> list[Arm]:
    steps = {variant.name: variant.steps for variant in load_recipe("paper").variants}
    mildest = [strengths[0] for strengths in STRENGTHS.values()]
    found = []
    for operator, strengths in STRENGTHS.items():
        base = tuple(Variant(name, steps[name]) for name in mildest if name not in strengths)
        on_top = {s: tuple(Variant(f"{v.name}+{s}", v.steps + steps[s]) for v in base) for s in strengths}
        found.append(Arm(f"without-{operator}", Recipe("base", base), {BASE: base, **on_top}))
        found += [Arm(f"with-{s}", Recipe(s, base + own), {BASE: base, s: own}) for s, own in on_top.items()]
    for aspect_class in "LS" if strings else "":
        level = Step("level", Operator(partial(_level, strings, threshold, aspect_class)), {})
        variants = tuple(Variant(name, (level, *steps[name])) for name in ("original", *mildest))
        found.append(Arm(f"level-{aspect_class}", Recipe("level", variants), aspect_class=aspect_class))
    return found


def _level(
    strings: tuple[str, ...], threshold: float, aspect_class: str, sample: Sample, random: Random
) -> Sample:
    level = at_angle(sample, longest_strings(sample.instances, strings, threshold)[aspect_class], 0, "square")
    return level.repainted(level.picture.pixels)  # or later steps would fold into it and undo its frame
