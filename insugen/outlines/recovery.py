"""Give box-only strings their outlines."""

from collections.abc import Sequence
from dataclasses import replace

import shapely

from insugen import geometry
from insugen.dataset import Instance
from insugen.outlines.fit import Fit

LEAST_CONFIDENCE = 0.25  # below this a string keeps its box


def awaits_outline(instance: Instance, strings: Sequence[str]) -> bool:
    """A string that was tried before has a confidence, and is not tried again."""
    untried = instance.origin == "box" and instance.confidence is None
    return untried and instance.label in strings and not instance.crowd


def with_fit(instance: Instance, found: Fit) -> Instance:
    confidence = round(float(found.confidence), 3)
    if confidence < LEAST_CONFIDENCE:
        return replace(instance, confidence=confidence)
    # The string lies inside its box, so the rectangle's corners beyond it are background.
    outline = geometry.clip(shapely.polygons(found.rectangle), instance.box)
    return replace(
        instance, outline=outline, footprint=None, origin="fit", confidence=confidence, axis=found.axis
    )
