"""A model folder, ready to run. Importing this module imports torch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, TypeVar

from torch import nn

from insugen.dataset import Instance
from insugen.detector import tiling
from insugen.detector.base import Config
from insugen.detector.train import build
from insugen.errors import DataError, Fault, UsageError, check_number
from insugen.formats.listing import absolute
from insugen.formats.sheets import expecting_structure
from insugen.gan import task as gan
from insugen.gan.config import Config as GanConfig
from insugen.geometry import Size
from insugen.images import Pixels
from insugen.training.store import CARD_FILE, StoredModel

_Network = TypeVar("_Network", bound=nn.Module)


def open_model(folder: str | Path, tile: int | None = None) -> DetectorModel | GanModel:
    stored = StoredModel.open(absolute(folder))
    if stored.kind == "gan" and tile is not None and tile is not False:
        raise UsageError("--tile is for detectors, and this model is a GAN.")
    return GanModel(stored) if stored.kind == "gan" else DetectorModel(stored, tile)


def _loaded(stored: StoredModel, make: Callable[[], _Network]) -> _Network:
    try:
        with expecting_structure():
            network = make()
    except Fault as fault:
        raise DataError(f"{stored.folder / CARD_FILE} is damaged: {fault.cause}.") from None
    stored.load_into(network)
    return network.eval()


class GanModel:
    kind: Literal["gan"] = "gan"
    tile = None

    def __init__(self, stored: StoredModel) -> None:
        self.stored = stored
        self.network = _loaded(stored, lambda: gan.build(GanConfig(**stored.config), None))
        self.classes: tuple[str, ...] = (self.network.config.label,)


class DetectorModel:
    """`tile` is a side in pixels, or 0 or True for the usual one. A model trained on tiles uses them."""

    kind: Literal["detector"] = "detector"

    def __init__(self, stored: StoredModel, tile: int | None) -> None:
        self.stored = stored
        self.network = _loaded(stored, lambda: build(Config(**stored.config), None))
        config = self.network.config
        self.classes, self.oriented = tuple(config.classes), tuple(config.oriented)
        if tile is None or tile is False:
            self.tile = config.tile
        else:
            self.tile = (config.tile or 2 * config.size) if tile in (0, 1) else tile
        check_number("tile", self.tile, 32, 32_000, whole=True)

    def find(self, pixels: Pixels, zoom: float = 1) -> list[Instance]:
        """`zoom` says how far `pixels` have been reduced already."""
        return tiling.find(self.network, pixels, self.tile and round(self.tile * zoom))

    def find_all(self, pictures: Sequence[Pixels], zoom: float) -> list[list[Instance]]:
        return [self.find(pixels, zoom) for pixels in pictures] if self.tile else self.network.find(pictures)

    def zoom_for(self, size: Size) -> float:
        """How far a photo can be reduced without the network seeing less."""
        return min(1.0, self.network.config.size / min(self.tile or max(size), max(size)))
