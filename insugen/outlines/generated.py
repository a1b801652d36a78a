"""A generator's picture, and the strings that its magenta shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from insugen import geometry
from insugen.dataset import Instance
from insugen.geometry import Matrix, Outline, Size
from insugen.images import Pixels
from insugen.outlines.magenta_reading import read_polygons, strokes


@dataclass(frozen=True)
class GeneratedPicture:
    drawn: Pixels
    plain: Pixels  # the photo, at the same size
    matrix: Matrix  # from the photo's own pixels
    sureness: Sequence[tuple[Outline, float]] = ()  # where the generator can tell, in the photo's pixels

    def strings(self, label: str, size: Size) -> list[Instance]:
        """Read back from the magenta, into a photo of `size`. A score is the share of the edge that is drawn,
        times the generator's own sureness where it has one.
        """
        back, found = cv2.invertAffineTransform(np.array(self.matrix)), []
        for drawn, support in read_polygons(strokes(self.drawn, self.plain)):
            outline = geometry.clip(geometry.move_outline(drawn, back), geometry.frame(size))
            if outline.area > 1:
                overlaps = [(geometry.iou(outline, region), sure) for region, sure in self.sureness]
                overlap, sure = max(overlaps, default=(1, 1))
                found.append(
                    Instance(
                        label, outline.bounds, outline, "model", score=support * sure * min(1, overlap / 0.7)
                    )
                )
        return found
