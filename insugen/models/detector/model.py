"""A detector that is ready to run: all that happens before and after its network, in numpy."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from insugen import geometry
from insugen.dataset import Instance
from insugen.geometry import Size
from insugen.images import Pixels, area_resized
from insugen.models.base import Model, Network, sigmoid
from insugen.models.description import DetectorDescription
from insugen.models.detector import tiling, votes
from insugen.models.detector.config import DetectorConfig, network_zoom, padded, unasked_tile
from insugen.models.detector.second_look import SecondLook
from insugen.operators import labels
from insugen.operators.effects import Warp
from insugen.operators.picture import Picture


class Detector(Model):
    kind: Literal["detector"] = "detector"
    second_look: SecondLook | None = None

    def __init__(
        self, folder: Path, description: DetectorDescription, network: Network, tile: int | None
    ) -> None:
        super().__init__(folder, description)
        self.config, self.tile, self._calibration = description.config, tile, description.calibration
        self._detect = partial(detect, network, self.config)

    def find(self, picture: Picture, zoom: float = 1.0) -> list[Instance]:
        """`zoom` says how far the picture has been reduced from its photo already."""
        tile = self._tile_for(max(picture.size) / zoom)
        tile = tile and tile * zoom
        coarse = Picture.of(picture.coarse(network_zoom(picture.size, self.config.size, tile)))
        side = round(tile * coarse.size[0] / picture.size[0]) if tile else None
        found = rescaled(tiling.find(self._detect, coarse.pixels, side), coarse.size, picture.size)
        if self.second_look and found:
            found = self.second_look(picture.pixels, found)
        return [self._calibrated(instance) for instance in found]

    def find_all(self, pictures: Sequence[Pixels], zoom: float = 1.0) -> list[list[Instance]]:
        return [self.find(Picture.of(pixels), zoom) for pixels in pictures]

    def zoom_for(self, size: Size) -> float:
        """How far a photo can be reduced without the network seeing less."""
        return min(1.0, network_zoom(size, self.config.size, self._tile_for(max(size))))

    def _tile_for(self, side: float) -> float | None:
        return self.tile or unasked_tile(self.config, side)

    def _calibrated(self, instance: Instance) -> Instance:
        calibration = self._calibration.get(instance.label)
        return (
            replace(instance, score=float(calibration(np.array(instance.score)))) if calibration else instance
        )


def detect(
    network: Network, config: DetectorConfig, pixels: Pixels, side: int | None = None
) -> list[Instance]:
    """One pass of the network over a picture, with the objects in the picture's own pixels.

    The network sees `side` pixels, by default the picture's longer side, as its size.
    """
    height, width = pixels.shape[:2]
    zoom = config.size / (side or max(width, height))
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    canvas = np.zeros((padded(size[1]), padded(size[0]), 3), np.uint8)
    canvas[: size[1], : size[0]] = area_resized(pixels, size)
    outputs = network(canvas.transpose(2, 0, 1)[None])
    if config.model == "oriented":
        [logits], [voted] = outputs
        found = votes.decode(sigmoid(logits), voted, size, config.classes, config.oriented)
    else:
        found = [
            Instance(config.classes[label], geometry.clamp_box(box, size), score=score)
            for box, label, score in zip(*(output.tolist() for output in outputs), strict=True)
            if box[0] < min(box[2], size[0]) and box[1] < min(box[3], size[1])
        ]
    return rescaled(found, size, (width, height))


def rescaled(instances: list[Instance], old: Size, new: Size) -> list[Instance]:
    if old == new:
        return instances
    return list(labels.move_all(instances, Warp(geometry.scaling(new[0] / old[0], new[1] / old[1]), new)))
