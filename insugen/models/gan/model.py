"""A GAN that is ready to run: from a photo to the photo with magenta, and to the strings that shows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import shapely

from insugen import geometry
from insugen.dataset import Instance
from insugen.geometry import Matrix, Outline
from insugen.images import Pixels
from insugen.models.base import Model, Network, sigmoid
from insugen.models.description import GanDescription
from insugen.models.gan.config import GanConfig
from insugen.operators.builtin import resizing
from insugen.operators.effects import Plane, Warp
from insugen.operators.picture import Picture
from insugen.outlines.generated import GeneratedPicture
from insugen.outlines.magenta import draw

_LEAST_CELLS = 24  # at half the size that the overlay generator sees
_LEAST_SURE = 0.6  # a region's mean probability, below which it is not drawn


class Gan(Model):
    kind: Literal["gan"] = "gan"

    def __init__(self, folder: Path, description: GanDescription, network: Network) -> None:
        super().__init__(folder, description)
        self.config, self._network = description.config, network

    def generate(self, pixels: Pixels, square: bool) -> GeneratedPicture:
        return generate(self._network, self.config, pixels, square)

    def find(self, picture: Picture) -> list[Instance]:
        return self.generate(picture.pixels, square=False).strings(self.config.label, picture.size)


def generate(network: Network, config: GanConfig, pixels: Pixels, square: bool) -> GeneratedPicture:
    """The photo with magenta. With `square` it has a pair's size; else its own, if the generator can."""
    size = pixels.shape[1], pixels.shape[0]
    to_input = resizing(size, config.canvas, config.resize)
    small = to_input(Plane(pixels))
    [[output]] = network(small.transpose(2, 0, 1)[None])
    if not config.architecture:
        drawn = output.transpose(1, 2, 0).round().astype(np.uint8, order="C")
        return GeneratedPicture(drawn, small, to_input.matrix)
    fill, edges = (sigmoid(cv2.resize(logits, None, fx=2, fy=2)) for logits in output)
    to_photo = cv2.invertAffineTransform(to_input.matrix * len(fill) / len(small))
    regions = list(_regions(fill, edges, to_photo, config.polygon))
    shown = resizing(size, (config.size,) * 2, config.resize) if square else Warp(geometry.IDENTITY, size)
    outlines = [
        geometry.clip(geometry.move_outline(outline, shown.matrix), geometry.frame(shown.size))
        for outline, _ in regions
    ]
    stroke = max(config.stroke, round(config.stroke * min(shown.size) / config.size))
    plain = shown(Plane(pixels))
    return GeneratedPicture(
        draw(plain, [o for o in outlines if o.area], stroke), plain, shown.matrix, regions
    )


def _regions(
    fill: np.ndarray, edges: np.ndarray, to_photo: Matrix, polygon: str
) -> Iterator[tuple[Outline, float]]:
    """Each string's polygon in the photo's pixels, and how sure it is."""
    filled = fill > 0.5
    _, patches = cv2.connectedComponents(filled.view(np.uint8))
    count, cores, stats, _ = cv2.connectedComponentsWithStats(
        (filled & (edges < 0.5)).view(np.uint8), connectivity=4
    )
    large = np.append(False, stats[1:count, cv2.CC_STAT_AREA] >= _LEAST_CELLS)[cores.astype(int)]
    for patch in np.flatnonzero(np.bincount(patches.ravel())[1:] >= _LEAST_CELLS) + 1:
        own, owners = patches == patch, np.zeros_like(patches)
        if len(np.unique(cores[own & large])) > 1:  # each cell goes to the nearest core
            outside = (~(own & large)).view(np.uint8)
            owners = cv2.distanceTransformWithLabels(outside, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_CCOMP)[
                1
            ]
        for owner in np.unique(owners[own]):
            region = own & (owners == owner)
            cells = np.count_nonzero(region)
            sure = float(fill[region].mean()) * min(1, cells / (10 * _LEAST_CELLS)) ** 0.1
            if sure >= _LEAST_SURE and cells >= _LEAST_CELLS:
                yield _polygon(region, to_photo, polygon), sure


def _polygon(region: np.ndarray, to_photo: Matrix, polygon: str) -> Outline:
    if polygon != "rectangle":
        outline = geometry.move_outline(
            shapely.simplify(geometry.trace(region.view(np.uint8)), 0.8), to_photo
        )
        return outline.convex_hull if polygon == "hull" else outline
    # The rectangle with the region's moments, which a bump on its side hardly changes.
    points = geometry.move_points(np.argwhere(region)[:, ::-1] + 0.5, to_photo)
    spreads, axes = np.linalg.eigh(np.cov(points.T) + to_photo[:, :2] @ to_photo[:, :2].T / 12)
    offsets = (points - points.mean(axis=0)) @ axes[:, 1]
    start, end = np.percentile(offsets, [1, 99]) + np.array([-0.01, 0.01]) * np.ptp(offsets)
    half = (3 * spreads[0]) ** 0.5
    return shapely.polygons(geometry.corners((-half, start, half, end)) @ axes.T + points.mean(axis=0))
