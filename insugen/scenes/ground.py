"""Land seen from a drone: fields, trees, a road or a river, and sometimes a hazy horizon."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.random import Generator

from insugen.geometry import Size
from insugen.images import Pixels
from insugen.scenes import pen

_LANDS = (
    [(84, 116, 58), (108, 134, 66), (66, 98, 54), (140, 132, 92), (122, 146, 84)],  # farmland
    [(156, 134, 104), (176, 158, 124), (132, 112, 88), (120, 122, 84)],  # dry soil
    [(58, 84, 52), (74, 100, 58), (92, 108, 66), (48, 70, 48)],  # woodland
    [(150, 146, 96), (178, 162, 104), (112, 124, 76), (138, 110, 84)],  # stubble
    [(206, 210, 216), (186, 192, 200), (150, 146, 138), (222, 224, 228)],  # snow
)


def draw_ground(size: Size, random: Generator) -> Pixels:
    side = max(size)
    land = _land(side, random)
    width, height = size
    horizon = int(height * random.uniform(0.08, 0.45)) if random.random() < 0.45 else 0
    # The far edge of the land is squeezed towards the horizon, as a tilted camera sees it.
    spread = width * (random.uniform(1.0, 1.8) if horizon else random.uniform(0.0, 0.3))
    near = np.array([[0, horizon], [width, horizon], [width + spread, height], [-spread, height]], np.float32)
    corners = np.array([[0, 0], [side, 0], [side, side], [0, side]], np.float32)
    view = cv2.warpPerspective(
        land, cv2.getPerspectiveTransform(corners, near), size, borderMode=cv2.BORDER_REPLICATE
    )
    rows = np.arange(height, dtype=np.float32)[:, None]
    haze = np.where(
        rows < horizon, 1, 0.8 * np.exp(-np.abs(rows - horizon) / (0.12 * height)) * bool(horizon)
    )
    haze = np.broadcast_to(np.maximum(haze, random.uniform(0.02, 0.2)), (height, width)).astype(np.float32)
    zenith = np.array([(128, 170, 222), (190, 198, 210)][random.integers(2)])
    tint = (rows / max(horizon, 1)).clip(0, 1) if horizon else np.ones_like(rows)
    sky = cv2.resize((zenith + (np.array((216, 222, 230)) - zenith) * tint).astype(np.uint8)[:, None], size)
    return cv2.GaussianBlur(cv2.blendLinear(sky, view, haze, 1 - haze), (0, 0), random.uniform(0.5, 1.5))


def _land(side: int, random: Generator) -> Pixels:
    palette = np.array(_LANDS[random.integers(len(_LANDS))], float)
    land = np.full((side, side, 3), palette[0], np.uint8)
    turn = random.uniform(0, np.pi)
    basis = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    for _ in range(36):
        centre, (length, width) = random.uniform(0, side, 2), random.uniform(0.06, 0.26, 2) * side
        colour = random.choice(palette) + random.normal(0, 3, 3)
        pen.fill(
            land, np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (length, width) @ basis + centre, colour
        )
        if random.random() < 0.35:
            for offset in np.arange(-width, width, random.uniform(5, 12)):
                pen.line(
                    land, np.array([(-length, offset), (length, offset)]) @ basis + centre, colour * 0.86
                )
    for _ in range(random.integers(0, 3)):
        along = np.linspace(-side, side, 60)
        bends = (
            random.uniform(-0.3, 0.3) * side + np.sin(along / side * 4 + random.uniform(0, 6)) * side * 0.05
        )
        colour, width = [((176, 168, 152), 0.016), ((104, 124, 126), 0.06)][random.integers(2)]
        pen.line(
            land,
            np.column_stack([along, bends]) @ basis[:: random.choice([1, -1])] + side / 2,
            colour,
            width * side,
        )
    for grove in random.uniform(0, side, (random.integers(2, 9), 2)):
        for x, y in (grove + random.normal(0, side * 0.04, (40, 2))).astype(int).tolist():
            radius = max(2, int(side * random.uniform(0.004, 0.011)))
            cv2.circle(land, (x + 2, y + 2), radius, (34, 46, 34), -1, cv2.LINE_AA)
            cv2.circle(
                land,
                (x, y),
                radius,
                (np.array((58, 88, 50)) * random.uniform(0.8, 1.35)).tolist(),
                -1,
                cv2.LINE_AA,
            )
    grain: np.ndarray = np.zeros((4, 4), np.float32)
    for cells in (8, 24, 72, 200, side // 2):
        grain = cv2.resize(grain, (cells, cells), interpolation=cv2.INTER_CUBIC)
        grain = grain + random.standard_normal((cells, cells), np.float32) * 0.05
    shade = cv2.cvtColor(cv2.resize(1 + grain, (side, side)), cv2.COLOR_GRAY2RGB)
    return cv2.multiply(land, shade, dtype=cv2.CV_8U)
