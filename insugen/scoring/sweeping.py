"""A rotation sweep in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from insugen.dataset import Instance
from insugen.images import Pixels
from insugen.operators.levelling import angles, at_angle, longest_strings
from insugen.operators.sample import Sample
from insugen.scoring.rotation import Turned, tight

_AT_ONCE = 12


def swept(
    find: Callable[[Sequence[Pixels]], Sequence[Sequence[Instance]]],
    name: str,
    sample: Sample,
    strings: tuple[str, ...],
    step: float,
    threshold: float,
    classes: str = "LS",
) -> Iterator[Turned]:
    """`find` is given several pictures of one size at a time."""
    for aspect_class, index in longest_strings(sample.instances, strings, threshold).items():
        turns = angles(step) if aspect_class in classes else []
        for start in range(0, len(turns), _AT_ONCE):
            turned = {
                angle: at_angle(sample, index, angle, "square") for angle in turns[start : start + _AT_ONCE]
            }
            for (angle, one), found in zip(
                turned.items(), find([s.picture.pixels for s in turned.values()]), strict=True
            ):
                yield Turned(name, tight(one.instances), tight(found), aspect_class, angle)
