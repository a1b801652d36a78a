"""Draws the README's picture from a synthetic scene: python docs/draw_turning.py"""

from pathlib import Path

import cv2
import numpy as np

from insugen import geometry, images
from insugen.dataset import Instance
from insugen.operators.effects import Warp
from insugen.operators.picture import Picture
from insugen.operators.sample import Sample
from insugen.outlines.magenta import draw
from insugen.outlines.outliner import Outliner
from insugen.synthesis import draw_scene

SIZE = 880, 660


def panel(title, pixels, boxes=(), outlines=()):
    pixels = draw(pixels, outlines, 5)
    for box in boxes:
        cv2.polylines(pixels, [geometry.corners(box).round().astype(np.int32)], True, (255, 212, 0), 4)
    framed = cv2.copyMakeBorder(pixels, 70, 0, 6, 6, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    return cv2.putText(framed, title, (10, 48), cv2.FONT_HERSHEY_SIMPLEX, 1.5, (30, 30, 30), 2, cv2.LINE_AA)


scene = draw_scene(17, SIZE, angle=35)
drawn = [Instance("insulator", instance.box) for instance in scene.instances]
strings = Outliner(("insulator",))(drawn, lambda: scene.pixels)
level = Warp(geometry.rotation(-35, geometry.centre_of(SIZE)), SIZE)
turned = Sample(Picture.of(scene.pixels), strings).warped(level)
panels = [
    panel("Your boxes", scene.pixels, [i.box for i in drawn]),
    panel("Recovered outlines", scene.pixels, outlines=[i.outline for i in strings]),
    panel(
        "Turning the corners", turned.picture.pixels, [geometry.move_box(i.box, level.matrix) for i in drawn]
    ),
    panel("Turning with insugen", turned.picture.pixels, [i.box for i in turned.instances]),
]
Path(__file__).with_name("turning.jpg").write_bytes(
    images.encode_jpeg(images.shrink(np.hstack(panels), 1700), 88)
)
