"""From boxes to outlines, for commands and for Python programs alike."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

import insugen
from insugen import cache, choices, geometry
from insugen.arrays import check_box, check_image
from insugen.dataset import Instance, Photo
from insugen.errors import UsageError
from insugen.geometry import Box
from insugen.images import Pixels
from insugen.options import Options
from insugen.outlines.fit import Fit, fit
from insugen.outlines.recovery import awaits_outline, with_fit
from insugen.outlines.sam import Sam


def recover_outlines(
    image: Pixels, boxes: Iterable[Sequence[float]], label: str = "insulator"
) -> list[Instance]:
    """The string in each upright box, in the boxes' order. Where none is found, `outline` stays None.

    Args:
        image: a uint8 RGB array of height x width x 3.
        boxes: (n, 4) left, top, right and bottom, in pixels.
        label: the class that the instances get.
    """
    pixels = check_image(image)
    if not isinstance(boxes, Iterable) or not isinstance(label, str):
        raise UsageError("recover_outlines takes an image, a list of boxes and one class name.")
    size = pixels.shape[1], pixels.shape[0]
    instances = [Instance(label, check_box(box, size, number)) for number, box in enumerate(boxes)]
    return list(Outliner((label,))(instances, lambda: pixels))


@dataclass(frozen=True)
class Outliner:
    """Gives box-only strings their outlines. Call `ahead` once, in the parent, and then it in any worker."""

    strings: tuple[str, ...]
    method: str = "fit"
    sam_model: str | Path = choices.SAM_MODEL
    device: str | None = None

    @staticmethod
    def of(strings: Sequence[str], options: Options) -> Outliner:
        return Outliner(tuple(strings), options.outline, options.sam_model, options.device)

    def settings(self) -> dict[str, str]:
        """What decides the outlines beside the options, for a run's description."""
        return {"sam_model": Sam(self.sam_model).identity} if self.method == "sam" else {}

    def ahead(self, photos: Sequence[Photo]) -> list[Photo]:
        """SAM's part. It runs outside the workers, so that one model has all the cores, or the GPU."""
        if self.method != "sam":
            return list(photos)
        return Sam(self.sam_model, self.device).outlined(photos, self.strings)

    def __call__(
        self, instances: Sequence[Instance], pixels: Callable[[], Pixels], file: bytes | None = None
    ) -> tuple[Instance, ...]:
        """`pixels` is called only if a string needs it. With the photo's `file`, results are cached."""
        waiting = [self.method != "box" and awaits_outline(i, self.strings) for i in instances]
        boxes = [instance.box for instance in compress(instances, waiting)]
        fits = iter(
            _cached_fits(pixels, boxes, file) if file and boxes else (fit(pixels(), b) for b in boxes)
        )
        return tuple(
            self._with_footprint(with_fit(instance, next(fits)) if waits else instance)
            for instance, waits in zip(instances, waiting, strict=True)
        )

    def _with_footprint(self, instance: Instance) -> Instance:
        if instance.label not in self.strings or instance.outline is not None:
            return instance
        # A string may reach its box's corners, so unlike other objects it turns as the whole box.
        return replace(instance, footprint=geometry.box_outline(instance.box))


def _cached_fits(pixels: Callable[[], Pixels], boxes: Sequence[Box], photo: bytes) -> list[Fit]:
    file = cache.entry("fit", photo, insugen.__version__, boxes)
    if not (found := cache.recall(file, list[tuple[list[tuple[float, float]], float, float]])):
        fits = (fit(pixels(), box) for box in boxes)
        cache.remember(file, found := [(one.rectangle.tolist(), one.axis, one.confidence) for one in fits])
    return [Fit(np.array(corners), float(axis), float(confidence)) for corners, axis, confidence in found]
