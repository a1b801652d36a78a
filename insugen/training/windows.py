"""Training on a window of each picture, mostly around an object.

Strings cover a few per cent of a photo, so a window teaches as much as the whole, several times sooner.
It is cut from the targets, not the labels: a cell still learns the whole string's box and ends.
"""

from collections.abc import Sequence

import numpy as np

from insugen import geometry
from insugen.images import Pixels
from insugen.models.detector import votes
from insugen.models.detector.config import padded
from insugen.operators.sample import Sample

_LEAST_SIDE = 224
_WIDTHS = 4  # of a typical object, in a window's side: close-ups need their surroundings too
_ANYWHERE = 0.15  # the share of windows that are placed without regard to objects
_OFF_CENTRE = 0.3  # of the side, at the most


def side_for(samples: Sequence[Sample]) -> int:
    widths = [min(geometry.sides(i.rectangle)) for sample in samples for i in sample.instances]
    return padded(max(_LEAST_SIDE, _WIDTHS * float(np.median(widths or 0))))


def cut(
    pixels: Pixels, targets: votes.Targets, side: int, random: np.random.Generator
) -> tuple[Pixels, votes.Targets]:
    """A picture and its targets, within one random window."""
    # Squared, the weights of a small object's cells add up to those of a large one's.
    interest = (targets.present * targets.present_weight**2).sum(axis=0, dtype=float)
    chances = (1 - _ANYWHERE) * interest / (interest.sum() or 1) + _ANYWHERE / interest.size
    centre = np.unravel_index(random.choice(chances.size, p=chances.ravel() / chances.sum()), chances.shape)
    cells = np.minimum(interest.shape, side // votes.STRIDE)
    start = centre + (random.uniform(-_OFF_CENTRE, _OFF_CENTRE, 2) - 0.5) * cells
    top, left = start.round().astype(int).clip(0, interest.shape - cells)
    bottom, right, step = top + cells[0], left + cells[1], votes.STRIDE
    return (
        pixels[top * step : bottom * step, left * step : right * step],
        votes.Targets(*(maps[:, top:bottom, left:right] for maps in targets)),
    )
