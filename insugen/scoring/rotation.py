"""Recall against angle."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from insugen.dataset import Instance
from insugen.scoring.precision import Case, sure_matches, upright_precision

Curve: TypeAlias = dict[str, Any]  # "strings", and by angle "angles", "recall" and "AP50"


@dataclass(frozen=True)
class Turned(Case):
    """A picture in which one truth, marked `levelled`, lies at `angle`."""

    aspect_class: str
    angle: float


def tight(instances: Sequence[Instance]) -> list[Instance]:
    """With each outline's bounds as its box: nobody drew a box on a turned picture."""
    return [replace(instance, box=instance.polygon.bounds) for instance in instances]


def curves(cases: Sequence[Turned]) -> dict[str, Curve]:
    """Only the levelled string counts in recall. AP counts every string of its class."""
    grouped = defaultdict[str, defaultdict[float, list[Turned]]](lambda: defaultdict(list))
    for case in cases:
        if any(truth.levelled for truth in case.truths):
            grouped[case.aspect_class][case.angle].append(case)
    result = {}
    for aspect_class, by_angle in sorted(grouped.items()):
        angles = sorted(by_angle)
        recall, precision = zip(*(_point(by_angle[angle]) for angle in angles), strict=True)
        strings = max(len({case.photo for case in members}) for members in by_angle.values())
        result[aspect_class] = {
            "strings": strings,
            "angles": angles,
            "recall": list(recall),
            "AP50": list(precision),
        }
    return result


def _point(cases: Sequence[Turned]) -> tuple[float, float]:
    strings = [replace(truth, difficult=False) for case in cases for truth in case.truths if truth.levelled]
    hits = [
        bool(sure_matches(replace(case, truths=[string]), string.label)[0])
        for case, string in zip(cases, strings, strict=True)
    ]
    precisions = [p["AP50"] for label in {s.label for s in strings} if (p := upright_precision(cases, label))]
    return round(float(np.mean(hits)), 4), round(float(np.mean(precisions or 0)), 4)
