"""A model folder, ready to run. Importing this module imports torch."""

from __future__ import annotations

from pathlib import Path

from insugen.dataset import Instance
from insugen.detector import tiling
from insugen.detector.base import Config, Detector
from insugen.detector.train import build
from insugen.errors import DataError, Fault, check_number
from insugen.formats.listing import absolute
from insugen.formats.sheets import expecting_structure
from insugen.geometry import Size
from insugen.images import Pixels
from insugen.training.store import CARD_FILE, StoredModel


class Model:
    """`tile` is a side in pixels, or 0 or True for the usual one. A model trained on tiles uses them."""

    def __init__(self, folder: str | Path, tile: int | None = None) -> None:
        self.stored = StoredModel.open(absolute(folder))
        try:
            with expecting_structure():
                self.network: Detector = build(Config(**self.stored.config), None)
        except Fault as fault:
            raise DataError(f"{self.stored.folder / CARD_FILE} is damaged: {fault.cause}.") from None
        self.stored.load_into(self.network)
        self.network.eval()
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

    def zoom_for(self, size: Size) -> float:
        """How far a photo can be reduced without the network seeing less."""
        return min(1.0, self.network.config.size / min(self.tile or max(size), max(size)))
