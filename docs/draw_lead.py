"""Draws docs/lead.jpg from renders alone: python docs/draw_lead.py"""

from pathlib import Path

import cv2
import numpy as np

from insugen import images
from insugen.synthesis import STRING_CLASS, Style, string_scene

CELL = (320, 240)
# Each panel's seed, kind of insulator, and whether a thermal camera sees it.
PANELS = [
    (3, "glass", False),
    (5, "glass", False),
    (18, "porcelain", False),
    (35, "porcelain", True),
    (33, "composite", False),
    (16, "porcelain", False),
    (37, "porcelain", True),
    (47, "post", False),
]


def panel(seed, kind, thermal):
    size = CELL[0] * 2, CELL[1] * 2
    scene = string_scene(np.random.default_rng(seed), size, Style((kind,), gaps=1, thermal=thermal))
    pixels = scene.pixels.copy()
    for instance in scene.instances:
        colour = (255, 225, 0) if instance.label == STRING_CLASS else (255, 40, 40)
        cv2.polylines(pixels, [instance.rectangle.round().astype(np.int32)], True, colour, 2, cv2.LINE_AA)
    return cv2.copyMakeBorder(
        images.shrink(pixels, CELL[0]), 2, 2, 2, 2, cv2.BORDER_CONSTANT, value=(255,) * 3
    )


if __name__ == "__main__":
    panels = [panel(*arguments) for arguments in PANELS]
    sheet = np.vstack([np.hstack(panels[:4]), np.hstack(panels[4:])])
    Path(__file__).with_name("lead.jpg").write_bytes(images.encode_jpeg(sheet, 80))
