"""A model folder, ready to run. Importing this module imports torch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import torch
from torch import nn

from insugen import limits
from insugen.dataset import Instance
from insugen.errors import DataError, Fault, UsageError, check_number
from insugen.files import absolute
from insugen.formats.sheets import expecting_structure
from insugen.geometry import Size
from insugen.images import Pixels
from insugen.models.detector import tiling
from insugen.models.detector.base import Config, rescaled
from insugen.models.folder import CARD_FILE, StoredModel
from insugen.models.folding import fold_norms
from insugen.models.gan.config import Config as GanConfig
from insugen.operators.picture import Picture
from insugen.training import gan_task as gan
from insugen.training.detector import build
from insugen.training.pool import network_zoom

_Network = TypeVar("_Network", bound=nn.Module)


def open_model(
    folder: str | Path, tile: bool = False, tile_size: int | None = None
) -> DetectorModel | GanModel:
    stored = StoredModel.open(absolute(folder))
    if stored.kind == "gan" and (tile or tile_size):
        raise UsageError("--tile is for detectors, and this model is a GAN.")
    return GanModel(stored) if stored.kind == "gan" else DetectorModel(stored, tile, tile_size)


def _on_worker(folder: Path, tile_size: int | None) -> DetectorModel | GanModel:
    """A cluster's worker opens the folder itself, on its own best device."""
    torch.set_num_threads(1)
    return open_model(folder, tile_size=tile_size)


def _loaded(stored: StoredModel, make: Callable[[], _Network]) -> _Network:
    try:
        with expecting_structure():
            network = make()
    except Fault as fault:
        raise DataError(f"{stored.folder / CARD_FILE} is damaged: {fault.cause}.") from None
    stored.load_into(network)
    fold_norms(network.eval())
    return network


class GanModel:
    kind: Literal["gan"] = "gan"
    tile = None

    def __init__(self, stored: StoredModel) -> None:
        self.stored = stored
        self.network = _loaded(stored, lambda: gan.build(GanConfig(**stored.config), None))
        self.classes: tuple[str, ...] = (self.network.config.label,)

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_worker, (self.stored.folder, None)


class DetectorModel:
    """A model that was trained on tiles uses them unasked."""

    kind: Literal["detector"] = "detector"

    def __init__(self, stored: StoredModel, tile: bool, tile_size: int | None) -> None:
        self.stored = stored
        self.network = _loaded(stored, lambda: build(Config(**stored.config), None))
        config = self.network.config
        self.classes, self.oriented = tuple(config.classes), tuple(config.oriented)
        check_number("tile-size", tile_size, 32, limits.SIDE, whole=True)
        self.tile = tile_size or config.tile or (2 * config.size if tile else None)

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_worker, (self.stored.folder, self.tile)

    def find(self, picture: Picture) -> list[Instance]:
        coarse = Picture.of(picture.coarse(self.zoom_for(picture.size)))
        [found] = self.find_all([coarse.pixels], coarse.size[0] / picture.size[0])
        return found if coarse.size == picture.size else rescaled(found, coarse.size, picture.size)

    def find_all(self, pictures: Sequence[Pixels], zoom: float) -> list[list[Instance]]:
        """`zoom` says how far the pictures have been reduced already."""
        if not self.tile:
            return self.network.find(pictures)
        return [tiling.find(self.network, pixels, round(self.tile * zoom)) for pixels in pictures]

    def zoom_for(self, size: Size) -> float:
        """How far a photo can be reduced without the network seeing less."""
        return min(1.0, network_zoom(size, self.network.config.size, self.tile))
