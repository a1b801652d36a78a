"""All that a detector is built from."""

from typing import Annotated, Literal

import msgspec

from insugen import limits
from insugen.geometry import Size

MULTIPLE = 32  # of a network's input sides
SECOND_LOOK = "second-look"  # that network's name in a model folder


class SecondLookConfig(msgspec.Struct, frozen=True):
    height: Annotated[int, msgspec.Meta(ge=MULTIPLE, le=512, multiple_of=MULTIPLE)]  # of a strip
    strings: tuple[str, ...]
    defects: tuple[str, ...]  # in the order of the network's logits
    strays: tuple[str, ...] = ()  # the defect classes that also occur away from strings
    # By class, the second look's share in a score. It leaves the other classes as they are.
    weights: dict[str, Annotated[float, msgspec.Meta(gt=0, le=1)]] = {}


class DetectorConfig(msgspec.Struct, frozen=True):
    model: Literal["oriented", "faster-rcnn"]
    architecture: str  # timm's name for the backbone
    size: Annotated[int, msgspec.Meta(ge=MULTIPLE, le=4096)]  # a picture's longer side, in the network
    classes: tuple[str, ...]
    oriented: tuple[str, ...]  # the classes that get rectangles
    tile: Annotated[int, msgspec.Meta(ge=1, le=limits.SIDE)] | None = None  # in the photos' pixels
    tile_above: int | None = None  # without `tile`, photos with a longer side than this are tiled even so
    second_look: SecondLookConfig | None = None


def unasked_tile(config: DetectorConfig, side: float) -> float | None:
    """For a photo with this longer side. Twice the detail, or for huge photos more."""
    return min(side / 2, 3.2 * config.size) if config.tile_above and side > config.tile_above else None


def network_zoom(photo: Size, size: int, tile: float | None) -> float:
    """The scale at which a network of `size` sees a photo, or its tiles."""
    return size / min(tile or max(photo), max(photo))


def padded(side: float) -> int:
    return max(1, int(-(-side // MULTIPLE))) * MULTIPLE
