"""A recipe: named variants of a photo, each a chain of steps."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

from insugen import limits
from insugen.errors import Fault
from insugen.operators.builtin import Operator
from insugen.operators.sample import Sample
from insugen.operators.values import Value


@dataclass(frozen=True)
class Step:
    name: str
    operator: Operator
    values: Mapping[str, Value]
    p: float = 1.0

    def __call__(self, sample: Sample, random: Random) -> list[Sample]:
        """One sample, or its tiles."""
        if self.p < 1 and random.random() >= self.p:
            return [sample]
        # Sorted, so that the order in which a recipe lists its values does not change the draws.
        values = {name: self.values[name].draw(random) for name in sorted(self.values)}
        made = self.operator.apply(sample, random, **values)
        return made if isinstance(made, list) else [made]

    def describe(self) -> dict[str, Any]:
        values = {name: value.describe() for name, value in self.values.items()}
        return {
            self.name: {name: value for name, value in values.items() if value is not None} | {"p": self.p}
        }


@dataclass(frozen=True)
class Variant:
    name: str
    steps: tuple[Step, ...] = ()
    copies: int = 1
    p: float = 1.0

    def tags(self) -> list[str]:
        """What each copy adds to a file's name."""
        return [self.name] if self.copies == 1 else [f"{self.name}-{n + 1}" for n in range(self.copies)]


def _chained(steps: Sequence[Step], sample: Sample, random: Random) -> Iterator[tuple[str, Sample]]:
    """Each result, with what its tile adds to the name. Tiles are finished one at a time."""
    if not steps:
        yield "", sample
        return
    made = steps[0](sample, random)
    for number, one in enumerate(made, 1):
        for place, result in _chained(steps[1:], one, random):
            yield f"__tile{number}" * (len(made) > 1) + place, result


class Copy(NamedTuple):
    variant: str
    tag: str
    sample: Sample


ORIGINAL = Variant("original")


@dataclass(frozen=True)
class Recipe:
    name: str
    variants: tuple[Variant, ...]
    splits: tuple[str, ...] = ("train",)

    def variants_for(self, split: str | None) -> tuple[Variant, ...]:
        """Photos of the splits that the recipe does not expand pass through as they are."""
        return self.variants if split in self.splits else (ORIGINAL,)

    def count(self, split: str | None) -> int:
        return sum(variant.copies for variant in self.variants_for(split))

    def needs_outlines(self, split: str | None) -> bool:
        return any(step.operator.needs_outlines for v in self.variants_for(split) for step in v.steps)

    def expand(self, sample: Sample, split: str | None, seed: int, photo: str) -> Iterator[Copy]:
        """Each copy draws from (seed, photo, variant) alone, so no other photo or variant affects it."""
        made = 0
        for variant in self.variants_for(split):
            for number, tag in enumerate(variant.tags()):
                random = Random(f"{seed}/{photo}/{variant.name}/{number}")
                if variant.p < 1 and random.random() >= variant.p:
                    continue
                for place, result in _chained(variant.steps, sample, random):
                    if (made := made + 1) > limits.OUTPUTS_PER_PHOTO:
                        raise Fault(
                            f"the recipe makes over {limits.OUTPUTS_PER_PHOTO:,} tiles of it",
                            "Use larger tiles.",
                        )
                    yield Copy(variant.name, tag + place, result)

    def tile_size(self) -> float | None:
        """The side of the tiles that the recipe cuts, if it does."""
        sizes = (step.values["size"] for v in self.variants for step in v.steps if step.name == "tile")
        return next((size.draw(Random(0)) for size in sizes), None)

    def describe(self) -> dict[str, Any]:
        """The recipe in the shape of its file, with every default filled in."""
        return {
            "splits": list(self.splits),
            "variants": {
                v.name: {"copies": v.copies, "p": v.p, "steps": [step.describe() for step in v.steps]}
                for v in self.variants
            },
        }


NO_RECIPE = Recipe("none", (ORIGINAL,), ())
