"""Recall against a string's angle, from a written rotation sweep or from one made in memory."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np
from markupsafe import Markup

from insugen.dataset import Instance
from insugen.errors import counted
from insugen.images import Pixels
from insugen.operators.levelling import angles, at_angle, longest_strings
from insugen.operators.sample import Sample
from insugen.report.chart import line_chart
from insugen.scoring.metrics import DEFAULT_THRESHOLD, Case, match

_BATCH = 12


class Curve(msgspec.Struct, frozen=True):
    strings: int
    angles: list[float]
    recall: list[float]
    ap50: list[float] = msgspec.field(name="AP50")


@dataclass(frozen=True)
class Turned(Case):
    """A picture in which one truth, marked `levelled`, lies at `angle`."""

    aspect_class: str
    angle: float


def tight(instances: Sequence[Instance]) -> list[Instance]:
    """With each outline's bounds as its box: nobody drew a box on a turned picture."""
    return [replace(instance, box=instance.polygon.bounds) for instance in instances]


def swept(
    find: Callable[[Sequence[Pixels]], Sequence[Sequence[Instance]]],
    name: str,
    sample: Sample,
    strings: tuple[str, ...],
    step: float,
    threshold: float,
    classes: str = "LS",
) -> Iterator[Turned]:
    """The photo's longest string of each aspect class at every angle. `find` gets pictures of one size."""
    for aspect_class, index in longest_strings(sample.instances, strings, threshold).items():
        turns = angles(step) if aspect_class in classes else []
        for start in range(0, len(turns), _BATCH):
            batch = turns[start : start + _BATCH]
            turned = [at_angle(sample, index, angle, "square") for angle in batch]
            found = find([one.picture.pixels for one in turned])
            for angle, one, own in zip(batch, turned, found, strict=True):
                yield Turned(name, tight(one.instances), tight(own), aspect_class, angle)


def curves(cases: Sequence[Turned]) -> dict[str, Curve]:
    """By aspect class. Only the levelled string counts in recall. AP counts every string of its class."""
    grouped = defaultdict[str, defaultdict[float, list[Turned]]](lambda: defaultdict(list))
    for case in cases:
        if any(truth.levelled for truth in case.truths):
            grouped[case.aspect_class][case.angle].append(case)
    result = {}
    for aspect_class, by_angle in sorted(grouped.items()):
        turns = sorted(by_angle)
        recall, ap50 = zip(*(_point(by_angle[angle]) for angle in turns), strict=True)
        strings = max(len({case.photo for case in members}) for members in by_angle.values())
        result[aspect_class] = Curve(strings, turns, list(recall), list(ap50))
    return result


def _point(cases: Sequence[Turned]) -> tuple[float, float]:
    # The first alone, since a string that is labelled twice is marked twice.
    strings = [replace(next(t for t in case.truths if t.levelled), difficult=False) for case in cases]
    hits = [
        match([replace(case, truths=[string])], string.label).at(DEFAULT_THRESHOLD).found
        for case, string in zip(cases, strings, strict=True)
    ]
    precisions = [match(cases, label).average_precision() for label in {s.label for s in strings}]
    return round(float(np.mean(hits)), 4), round(float(np.mean([p.ap50 for p in precisions if p] or 0)), 4)


def curve_lines(curves: Mapping[str, Curve]) -> list[tuple[str, str]]:
    lines = []
    for name, curve in curves.items():
        points = list(zip(curve.recall, curve.angles, strict=True))
        (worst, worst_angle), (best, best_angle) = min(points), max(points, key=lambda p: (p[0], -abs(p[1])))
        text = f"recall {worst:.3f} at worst ({worst_angle}°) and {best:.3f} at best ({best_angle}°)"
        lines.append((f"Class {name}", f"{text}, on {counted(curve.strings, 'string')}"))
    return lines


def curve_chart(curves: Mapping[str, Curve]) -> Markup:
    series = {
        f"{name}: {counted(curve.strings, 'string')}": list(zip(curve.angles, curve.recall, strict=True))
        for name, curve in curves.items()
    }
    return line_chart("Recall by the string's angle", series, "°", top=1, across=(-90, 90))
