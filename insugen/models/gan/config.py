"""One set of settings serves every preset."""

import math
from typing import Any

import msgspec
from msgspec.structs import replace

from insugen import choices
from insugen.errors import UsageError, check_choice, check_number
from insugen.geometry import Size

_OVERLAY_ZOOM = 0.75  # the overlay generator sees the pair at this share of its size


class GanConfig(msgspec.Struct, frozen=True):
    """The defaults are the paper's."""

    size: int = 512
    width: int = 64  # channels after the generator's stem
    residuals: int = 9
    stages: int = 2
    samples: int = 5  # of the Monte Carlo search; 0 turns it off
    levels: int = 3  # discriminators
    discriminator_width: int = 64
    l1_weight: float = 1
    matching_weight: float = 10
    learning_rate: float = 1e-4
    g_steps: int = 1
    d_steps: int = 1
    batch: int = 1
    quick: bool | None = None  # the changes with which it learns in hours on a CPU; docs/gan.md lists them
    architecture: str | None = None  # the overlay generator's encoder; None for the paper's generator
    # How the pairs are drawn.
    label: str = "insulator"
    polygon: str = "rectangle"
    resize: str = "stretch"
    stroke: int = 2

    @property
    def classes(self) -> tuple[str, ...]:
        return (self.label,)

    oriented = classes

    @property
    def canvas(self) -> Size:
        """The size of the pictures that its generator takes."""
        side = round(self.size * _OVERLAY_ZOOM) if self.architecture else self.size
        return side, side


# L1 is weighted 100, as in pix2pix.
_SMALL = GanConfig(
    size=192,
    width=8,
    residuals=4,
    discriminator_width=16,
    l1_weight=100,
    learning_rate=1e-3,
    quick=True,
    stroke=3,
)

PRESETS = {
    "overlay": replace(
        _SMALL,
        size=512,
        width=16,
        quick=None,
        stroke=2,
        levels=2,
        stages=1,
        samples=0,
        learning_rate=3e-3,
        batch=8,
        architecture="mobilenetv3_large_100.ra_in1k",
    ),
    "paper": GanConfig(),
    "pix2pix": replace(_SMALL, stages=1, samples=0, levels=1),
    "two-stage": replace(_SMALL, samples=0, levels=1),
    "multi-scale": replace(_SMALL, samples=0),
    "full": _SMALL,
}


def configured(preset: str, **settings: Any) -> GanConfig:
    """The preset, with these settings changed."""
    check_choice("preset", preset, choices.GAN_PRESETS)
    config = replace(PRESETS[preset], **settings)
    bounds = {
        "stages": (1, 3),
        "samples": (0, 32),
        "levels": (1, 4),
        "g_steps": (1, 100),
        "d_steps": (1, 100),
    }
    bounds |= {"size": (32, 4096), "width": (1, 512), "stroke": (1, 64), "batch": (1, 4096)}
    for name, (low, high) in bounds.items():
        check_number(name.replace("_", "-"), getattr(config, name), low, high, whole=True)
    check_number("learning-rate", config.learning_rate, 1e-9, 1e9)
    check_number("l1-weight", config.l1_weight, 0, 1e6)
    check_choice("polygon", config.polygon, choices.POLYGONS)
    check_choice("resize", config.resize, choices.RESIZE_MODES)
    if config.architecture and (
        config.stages > 1 or config.samples or {"width", "l1_weight"} & set(settings)
    ):
        raise UsageError(
            "The preset overlay has no stages, samples, width or L1 weight. Choose another, such as "
            "--preset full."
        )
    # Every network halves four times, and instance normalisation needs more than one pixel.
    unit, least = 16 * 2 ** (config.stages - 1), 32 * 2 ** (max(config.stages, config.levels) - 1)
    if config.architecture:  # its discriminators see 3/16 of the size
        unit, least = 128, 128 * math.ceil(least * 16 / 3 / 128)
    if config.size % unit or config.size < least:
        raise UsageError(f"With these stages and levels, --size must be a multiple of {unit} from {least}.")
    return config
