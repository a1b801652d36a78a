"""Smooth drawing in insugen's continuous coordinates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import cv2
import numpy as np

from insugen.geometry import Points
from insugen.images import Pixels

Colour: TypeAlias = Sequence[float] | np.ndarray

_SUBPIXEL_BITS = 4


def _fixed(points: Points) -> np.ndarray:
    return np.rint((np.asarray(points) - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)


def _ink(colour: Colour) -> list[float]:
    return np.clip(colour, 0, 255).astype(float).tolist()


def fill(pixels: Pixels, points: Points, colour: Colour) -> None:
    cv2.fillPoly(pixels, [_fixed(points)], _ink(colour), cv2.LINE_AA, _SUBPIXEL_BITS)


def line(pixels: Pixels, points: Points, colour: Colour, width: float = 1) -> None:
    cv2.polylines(
        pixels, [_fixed(points)], False, _ink(colour), max(1, round(width)), cv2.LINE_AA, _SUBPIXEL_BITS
    )
