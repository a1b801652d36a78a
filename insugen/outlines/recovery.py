"""Give box-only strings their outlines."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import shapely

from insugen import geometry
from insugen.dataset import Instance
from insugen.images import Pixels
from insugen.outlines.fit import fit

LEAST_CONFIDENCE = 0.25  # below this a string keeps its box


def with_outlines(
    instances: Sequence[Instance], pixels: Callable[[], Pixels], strings: Sequence[str], method: str
) -> tuple[Instance, ...]:
    """`pixels` is called only if a string needs it. A string that was tried before is not tried again."""
    return tuple(
        _recovered(instance, pixels, method)
        if instance.label in strings and instance.origin == "box"
        else instance
        for instance in instances
    )


def _recovered(instance: Instance, pixels: Callable[[], Pixels], method: str) -> Instance:
    confidence = instance.confidence
    if method != "box" and confidence is None and not instance.crowd:
        found = fit(pixels(), instance.box)
        confidence = round(found.confidence, 3)
        if confidence >= LEAST_CONFIDENCE:
            # The string lies inside its box, so the rectangle's corners beyond it are background.
            outline = geometry.clip(shapely.polygons(found.rectangle), instance.box)
            return replace(instance, outline=outline, origin="fit", confidence=confidence, axis=found.axis)
    # A string may reach its box's corners, so unlike other objects it turns as the whole box.
    return replace(instance, outline=geometry.box_outline(instance.box), confidence=confidence)
