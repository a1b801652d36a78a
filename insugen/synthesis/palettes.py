"""False colours, as thermal cameras show them."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from insugen.images import Pixels
from insugen.synthesis.chance import pick

# Colours at even steps from cold to hot.
_STOPS = {
    "ironbow": "000008 200082 8c009e cc1c78 ec5c0c fc9e00 ffd81e fffff0",
    "rainbow": "000000 0a148c 0078dc 28b450 e6dc0a fa6e14 eb1e3c fff5f0",
    "lava": "000000 143c96 0a8287 871e6e e6281e ffaa00 ffffff",
    "arctic": "05053c 0f1edc 32d2f0 5f6464 f06e0a ffeb6e",
    "red-hot": "000000 960a00 ff5a00 ffdc1e ffffff",
    "jet": "000080 0028ff 00e6ff 96ff64 ffc800 ff1e00 800000",
    "white-hot": "000000 ffffff",
    "black-hot": "ffffff 000000",
}
PALETTES = tuple(_STOPS)


@cache
def _table(palette: str) -> np.ndarray:
    stops = np.frombuffer(bytes.fromhex(_STOPS[palette]), np.uint8).reshape(-1, 3)
    levels = np.linspace(0, len(stops) - 1, 256)
    channels = [np.interp(levels, range(len(stops)), channel) for channel in stops.T]
    return np.rint(np.stack(channels, axis=1)).astype(np.uint8)[:, None]


def false_colour(grey: Pixels, palette: str, low: float = 0, high: float = 255) -> Pixels:
    """RGB for one plane, with the palette spread from the level `low` to `high`."""
    levels = np.rint(np.interp(np.arange(256), (low, max(high, low + 1)), (0, 255))).astype(int)
    return cv2.applyColorMap(grey, _table(palette)[levels])


def any_false_colour(grey: Pixels, random: Generator) -> tuple[Pixels, str]:
    """In some palette, which is named. A camera spreads it over the temperatures that it sees."""
    low, high = np.percentile(grey[::8, ::8], (random.uniform(0, 60), 99.9))
    palette = "ironbow" if random.random() < 0.4 else pick(random, PALETTES)
    low, high = low * random.uniform(0.3, 1), max(high, 130) * random.uniform(0.9, 1.4)
    return false_colour(grey, palette, low, high), palette
