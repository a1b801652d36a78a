"""Give box-only strings their outlines."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import shapely

from insugen import geometry
from insugen.dataset import Instance
from insugen.images import Pixels
from insugen.outlines.fit import Fit, fit

LEAST_CONFIDENCE = 0.25  # below this a string keeps its box


def awaits_outline(instance: Instance, strings: Sequence[str]) -> bool:
    """A string that was tried before has a confidence, and is not tried again."""
    untried = instance.origin == "box" and instance.confidence is None
    return untried and instance.label in strings and not instance.crowd


def with_outlines(
    instances: Sequence[Instance], pixels: Callable[[], Pixels], strings: Sequence[str], method: str
) -> tuple[Instance, ...]:
    """`pixels` is called only if a string needs it. With `method` "box", no string is fitted."""

    def outlined(instance: Instance) -> Instance:
        if method != "box" and awaits_outline(instance, strings):
            return with_fit(instance, fit(pixels(), instance.box))
        return _as_box(instance) if instance.label in strings and instance.outline is None else instance

    return tuple(map(outlined, instances))


def with_fit(instance: Instance, found: Fit) -> Instance:
    confidence = round(float(found.confidence), 3)
    if confidence < LEAST_CONFIDENCE:
        return _as_box(replace(instance, confidence=confidence))
    # The string lies inside its box, so the rectangle's corners beyond it are background.
    outline = geometry.clip(shapely.polygons(found.rectangle), instance.box)
    return replace(
        instance, outline=outline, footprint=None, origin="fit", confidence=confidence, axis=found.axis
    )


def _as_box(instance: Instance) -> Instance:
    """A string may reach its box's corners, so unlike other objects it turns as the whole box."""
    return replace(instance, footprint=geometry.box_outline(instance.box))
