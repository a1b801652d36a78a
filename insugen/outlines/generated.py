"""A generator's picture, and the strings that its magenta shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from insugen import geometry
from insugen.dataset import Instance
from insugen.geometry import Matrix, Outline, Size
from insugen.images import Pixels
from insugen.outlines.magenta_reading import added_magenta, read_polygons, strokes

_HAZE = 0.45  # of the strongest magenta; a generator tints all that it has doubts about
_PURE = 230  # the added magenta from which a stroke counts in full


@dataclass(frozen=True)
class GeneratedPicture:
    drawn: Pixels
    plain: Pixels  # the photo, at the same size
    matrix: Matrix  # from the photo's own pixels
    sureness: Sequence[tuple[Outline, float]] = ()  # where the generator can tell, in the photo's pixels

    def strings(self, label: str, size: Size) -> list[Instance]:
        """Read back from the magenta, into a photo of `size`. A score is the share of the edge that is drawn,
        times the strength of its magenta, and the generator's own sureness where it has one.
        """
        back, found = cv2.invertAffineTransform(np.array(self.matrix)), []
        for drawn, support in read_polygons(strokes(self.drawn, self.plain, _HAZE)):
            outline = geometry.clip(geometry.move_outline(drawn, back), geometry.frame(size))
            if outline.area > 1:
                overlaps = [(geometry.iou(outline, region), sure) for region, sure in self.sureness]
                overlap, sure = max(overlaps, default=(1, 1))
                sure *= self._strength(drawn)
                found.append(
                    Instance(
                        label, outline.bounds, outline, "model", score=support * sure * min(1, overlap / 0.7)
                    )
                )
        return found

    def _strength(self, polygon: Outline) -> float:
        """1 for pure magenta all round. A generator in doubt draws faintly."""
        edge = shapely.get_coordinates(shapely.segmentize(polygon, 2)).astype(int)
        near = edge[:, None] + np.indices((3, 3)).reshape(2, -1).T - 1
        columns, rows = near.clip(0, np.subtract(self.drawn.shape[1::-1], 1)).transpose(2, 0, 1)
        added = added_magenta(self.drawn[rows, columns], self.plain[rows, columns]).max(axis=1)
        return float(np.minimum(added / _PURE, 1).mean())
