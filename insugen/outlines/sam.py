"""Contours from SAM, held against `fit`, and remembered for later commands."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely
import xxhash

from insugen import cache, geometry, images, progress
from insugen.dataset import Instance, Origin, Photo
from insugen.errors import Fault, require_extra
from insugen.geometry import Box, Points
from insugen.outlines.contour import contour
from insugen.outlines.fit import Fit, fit
from insugen.outlines.recovery import LEAST_CONFIDENCE, awaits_outline, with_fit

if TYPE_CHECKING:
    from insugen.outlines.segmenter import RawMask, Segmenter

_CACHE_VERSION = 3  # raise it when `fit`, prompts or cleaning change
_SURE = 0.5  # from this confidence, `fit` bounds the mask, and wins a plain disagreement
_BAND = 0.2  # how far the mask may reach past that fit, as a share of its width
_AGREEMENT = 0.55  # the IoU of the two rectangles below which they plainly disagree
_SOLID = 0.4  # a mask that fills less of its own rectangle has missed the sheds
_PROMPTS = np.array([[0.2], [0.5], [0.8]])  # along the fitted axis


class Sam:
    """The model is loaded once, and only if a photo is not in the cache."""

    def __init__(self, model: str | Path, device: str | None = None) -> None:
        folder = Path(model).expanduser()
        self._model = str(folder if folder.is_dir() else model)
        self._device = device
        digest = xxhash.xxh3_64()
        for weights in sorted(folder.glob("*.safetensors")):
            digest.update(weights.read_bytes())
        self.identity = f"folder {digest.hexdigest()}" if folder.is_dir() else self._model

    @cached_property
    def segmenter(self) -> Segmenter:
        require_extra("sam", "--outline sam", "torch", "transformers")
        from insugen.outlines.segmenter import Segmenter

        return Segmenter(self._model, self._device)

    def outlined(self, photos: Sequence[Photo], strings: Sequence[str]) -> list[Photo]:
        done, waiting = list(photos), []
        for index, photo in enumerate(photos):
            if any(awaits_outline(instance, strings) for instance in photo.instances):
                waiting.append(index)
        for index in progress.track(waiting, len(waiting), "Outlining with SAM"):
            with suppress(Fault):  # the job meets the same fault, and names the photo
                done[index] = self._photo(photos[index], strings)
        return done

    def _photo(self, photo: Photo, strings: Sequence[str]) -> Photo:
        data, boxed = photo.read(), [i for i in photo.instances if awaits_outline(i, strings)]
        file = cache.entry(
            "sam", data, _CACHE_VERSION, self.identity, [list(map(float, i.box)) for i in boxed]
        )
        found = _recall(file, boxed)
        if found is None:
            pixels = images.decode(data, images.read_header(data))
            fits = [fit(pixels, instance.box) for instance in boxed]
            prompts = [prompt for i, f in zip(boxed, fits, strict=True) for prompt in _prompts(i.box, f)]
            masks = self.segmenter.masks(pixels, prompts)
            found = list(
                map(best_outline, boxed, fits, zip(masks[::2], masks[1::2], strict=True), strict=True)
            )
            cache.remember(
                file, [(shapely.to_wkb(i.outline, hex=True), i.origin, i.confidence, i.axis) for i in found]
            )
        new = iter(found)
        return replace(
            photo, instances=tuple(next(new) if awaits_outline(i, strings) else i for i in photo.instances)
        )


def _prompts(box: Box, fitted: Fit) -> list[tuple[Box, Points]]:
    """Given a box alone, SAM may take the background; given points on the axis too, only the caps."""
    a, b, c, d = fitted.rectangle
    return [(box, np.empty((0, 2))), (box, (a + d) / 2 * (1 - _PROMPTS) + (b + c) / 2 * _PROMPTS)]


def best_outline(instance: Instance, fitted: Fit, masks: Sequence[RawMask]) -> Instance:
    """The most confident of the masks' contours, or what `fit` found if none of them holds."""
    contours = filter(None, (_checked(instance, fitted, mask) for mask in masks))
    return max(contours, key=lambda found: found.confidence or 0, default=None) or with_fit(instance, fitted)


def _checked(instance: Instance, fitted: Fit, mask: RawMask) -> Instance | None:
    rectangle, sure = shapely.polygons(fitted.rectangle), fitted.confidence >= _SURE
    band = rectangle.buffer(_BAND * geometry.sides(fitted.rectangle)[1], join_style="mitre") if sure else None
    outline = geometry.clip(contour(mask.logits, mask.to_photo, instance.box, band), instance.box)
    if outline.area < 1:
        return None
    found = replace(instance, outline=outline, origin="sam")
    own = shapely.polygons(found.rectangle)
    agreement, solid = geometry.iou(own, rectangle), outline.area / own.area
    if sure and (agreement < _AGREEMENT or solid < _SOLID):
        return None
    filled = outline.envelope.area / geometry.box_outline(instance.box).area
    confidence = min(mask.score, 1) * filled * math.sqrt(solid * (agreement if sure else max(agreement, 0.4)))
    return replace(found, confidence=round(confidence, 3)) if confidence >= LEAST_CONFIDENCE else None


def _recall(file: Path, boxed: Sequence[Instance]) -> list[Instance] | None:
    entries = cache.recall(file, list[tuple[str | None, Origin, float | None, float | None]]) or ()
    with suppress(ValueError, shapely.errors.ShapelyError):
        return [
            replace(one, outline=shapely.from_wkb(outline), origin=origin, confidence=confidence, axis=axis)
            for one, (outline, origin, confidence, axis) in zip(boxed, entries, strict=True)
        ]
    return None
