"""A second look at each string that the detector has found, in the photo's full detail."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import shapely

from insugen import geometry
from insugen.dataset import Instance
from insugen.geometry import Size
from insugen.images import Pixels
from insugen.models.base import Network
from insugen.models.detector import strips, votes
from insugen.models.detector.config import SecondLookConfig
from insugen.models.detector.strips import Strip

_LOOKS = 3  # at one string, while its outline keeps moving
_SETTLED = 0.65  # the IoU with the last outline, from which it has stopped
_BELIEVED = 0.3  # the second look's score under which its outline is not used
_LIKELY, _MOST_UNLIKELY = 0.3, 16  # only so many strings under this score are worth the time
_FRAGMENT = 0.6  # a string with this share of it inside a surer one is a piece of that
_SAME_DEFECT = 0.3  # IoU
_LEAST_SCORE = 0.02
_TIGHTER = 0.96  # the rectangle around a band gains all of its sag and its errors


class Sighting(NamedTuple):
    """What the second look makes of one string."""

    first: Instance
    second: Instance
    boxes: np.ndarray  # (n, 4) votes for defects
    scores: np.ndarray  # (n, classes)


@dataclass(frozen=True)
class SecondLook:
    config: SecondLookConfig
    network: Network

    def __call__(self, pixels: Pixels, found: Sequence[Instance]) -> list[Instance]:
        size = pixels.shape[1], pixels.shape[0]
        return combined(found, self.sightings(pixels, found), size, self.config)

    def sightings(self, pixels: Pixels, found: Sequence[Instance]) -> list[Sighting]:
        strings = _ranked([instance for instance in found if instance.label in self.config.strings])
        likely = sum(_score(string) >= _LIKELY for string in strings)
        return [self._follow(pixels, string) for string in strings[: likely + _MOST_UNLIKELY]]

    def _follow(self, pixels: Pixels, string: Instance) -> Sighting:
        sighting, settled = self._look(pixels, string)
        for _ in range(_LOOKS - 1):
            if not settled:
                sighting, settled = self._look(pixels, sighting.second)
        return sighting._replace(first=string)

    def _look(self, pixels: Pixels, string: Instance) -> tuple[Sighting, bool]:
        """Also whether the strip has shown the string well, and to both its ends."""
        size, rectangle = (pixels.shape[1], pixels.shape[0]), string.rectangle
        strip = Strip.around(rectangle, self.config.height)
        columns, cells = self.network(strip.cut(pixels).transpose(2, 0, 1)[None])
        start, _, end, _ = geometry.bounds(geometry.move_points(rectangle, strip.matrix))
        band, score = strips.read_string(columns[0], self.config.height, start, end)
        outline = geometry.clip(
            shapely.polygons(strip.to_photo(band.narrowed(_TIGHTER).ring)), geometry.frame(size)
        )
        second, settled = replace(string, score=score), True
        if score >= _BELIEVED and outline.area > 1:
            axis = geometry.direction(*np.diff(strip.to_photo(band.ends), axis=0)[0])
            second = replace(second, outline=outline, axis=axis)
            whole = band.ends[0, 0] > strips.STRIDE and band.ends[1, 0] < strip.size[0] - strips.STRIDE
            settled = whole and geometry.iou(string.polygon, outline) >= _SETTLED
        return Sighting(string, second, *strips.read_defects(cells[0], strip)), settled


def combined(
    found: Sequence[Instance], sightings: Sequence[Sighting], size: Size, config: SecondLookConfig
) -> list[Instance]:
    """Both looks' findings as one list."""
    weights = config.weights
    kept = [instance for instance in found if instance.label not in weights]
    strings = [_string(sighting, weights.get(sighting.first.label, 0), size) for sighting in sightings]
    kept += _without_fragments([string for string in strings if string.label in weights])
    searched = [string.polygon for string in strings if _score(string) >= _LIKELY]
    boxes = np.vstack([np.empty((0, 4)), *(sighting.boxes for sighting in sightings)])
    # A defect is no surer than the string that it lies on.
    scores = np.vstack(
        [
            np.empty((0, len(config.defects))),
            *(s.scores * min(1, 2 * _score(string)) for s, string in zip(sightings, strings, strict=True)),
        ]
    )
    for index, label in enumerate(config.defects):
        if label in weights:
            first = [instance for instance in found if instance.label == label]
            if label in config.strays:
                away = [one for one in first if not shapely.intersects(one.polygon, searched).any()]
                kept, first = kept + away, [one for one in first if one not in away]
            seen = scores[:, index] >= _LEAST_SCORE
            second = list(votes.agreed_boxes(boxes[seen], scores[seen, index], label, size))
            kept += _defects(first, [one for one in second if one.polygon.area], weights[label])
    return [
        instance for instance in kept if instance.label not in weights or _score(instance) >= _LEAST_SCORE
    ]


def _string(sighting: Sighting, weight: float, size: Size) -> Instance:
    first, second = sighting.first, sighting.second
    score = _score(first) ** (1 - weight) * _score(second) ** weight
    # The first look has learnt how loosely people draw boxes, so its margins are kept.
    old, new = (geometry.clamp_box(geometry.bounds(one.rectangle), size) for one in (first, second))
    left, top, right, bottom = (np.add(new, first.box) - old).tolist()
    box = geometry.clamp_box((left, top, right, bottom), size)
    return replace(second, box=box if box[0] < box[2] and box[1] < box[3] else new, score=score)


def _without_fragments(strings: Sequence[Instance]) -> list[Instance]:
    """Two pieces of a string each grow to the whole of it."""
    kept = list[Instance]()
    for string in _ranked(strings):
        shared = shapely.area(shapely.intersection([one.polygon for one in kept], string.polygon))
        if not (shared > _FRAGMENT * string.polygon.area).any():
            kept.append(string)
    return kept


def _defects(first: Sequence[Instance], second: Sequence[Instance], weight: float) -> list[Instance]:
    """Scores are averaged, and a look that has not seen a defect gives it 0."""
    alone, defects = list(first), []
    for defect in _ranked(second):
        same = [one for one in alone if geometry.iou(one.polygon, defect.polygon) >= _SAME_DEFECT]
        alone = [one for one in alone if one not in same]
        other = max(same, key=_score, default=replace(defect, score=0))
        shares = weight * _score(defect), (1 - weight) * _score(other)
        left, top, right, bottom = np.average([defect.box, other.box], 0, shares).tolist()
        defects.append(replace(defect, box=(left, top, right, bottom), score=sum(shares)))
    return defects + [replace(one, score=(1 - weight) * _score(one)) for one in alone]


def _score(instance: Instance) -> float:
    return instance.score or 0


def _ranked(instances: Sequence[Instance]) -> list[Instance]:
    return sorted(instances, key=_score, reverse=True)
