"""A picture with its labels, on its way through a chain of transforms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
import shapely

from insugen import geometry, limits
from insugen.dataset import Instance
from insugen.geometry import Box, Matrix, Outline, Size
from insugen.images import Pixels
from insugen.operators import labels
from insugen.operators.effects import Effect, Warp
from insugen.operators.picture import DerivedPicture, Picture


@dataclass(frozen=True)
class Sample:
    picture: Picture
    instances: tuple[Instance, ...]
    # From the source photo to this picture; None after a distortion that no matrix describes.
    matrix: Matrix | None = field(default_factory=lambda: geometry.IDENTITY)
    holes: Outline | None = None  # what cutouts have hidden so far
    last_warp: tuple[Sample, Warp] | None = None  # set while a further warp can fold into it
    zoom: float = (
        1.0  # under 1 where a reduced copy stands in for the photo: lengths in recipes shrink with it
    )

    @property
    def size(self) -> Size:
        return self.picture.size

    def warped(self, warp: Warp) -> Sample:
        """Warps in a row fold into one, so pixels are resampled and labels are cut only once."""
        limits.check_size(*warp.size)
        start = self
        if self.last_warp:
            start, earlier = self.last_warp
            warp = earlier.then(warp)
        unchanged = warp.size == start.size and np.abs(warp.matrix - geometry.IDENTITY).max() < 1e-9
        return Sample(
            start.picture
            if unchanged
            else DerivedPicture(start.picture, replace(warp, rough=self.zoom < 1), warp.size),
            labels.move_all(start.instances, warp),
            None if start.matrix is None else geometry.compose(start.matrix, warp.matrix),
            None if start.holes is None else geometry.move_outline(start.holes, warp.matrix),
            (start, warp),
            self.zoom,
        )

    def reduced(self, zoom: float) -> Sample:
        """A smaller stand-in, on which a recipe gives about what it would give on this one, sooner."""
        if zoom >= 1:
            return self
        width, height = (max(1, round(side * zoom)) for side in self.size)
        scaling = geometry.scaling(width / self.size[0], height / self.size[1])
        small = replace(self, last_warp=None).warped(Warp(scaling, (width, height)))
        pixels = cv2.resize(self.picture.coarse(zoom), (width, height), interpolation=cv2.INTER_AREA)
        return replace(small.repainted(pixels), zoom=self.zoom * zoom)

    def filtered(self, effect: Effect) -> Sample:
        return replace(self, picture=DerivedPicture(self.picture, effect, self.size), last_warp=None)

    def repainted(self, pixels: Pixels) -> Sample:
        return replace(self, picture=Picture.of(pixels), last_warp=None)

    def hiding(self, boxes: Sequence[Box]) -> Sample:
        """Without the objects that these boxes, with earlier ones, all but cover."""
        holes = shapely.union_all([self.holes, *(shapely.box(*box) for box in boxes)])
        visible = tuple(instance for instance in self.instances if not labels.is_hidden(instance, holes))
        return replace(self, instances=visible, holes=holes, last_warp=None)
