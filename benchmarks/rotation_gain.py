"""Upright boxes after turning CPLID's strings to the sweep's 60 angles, against the reference's."""

import numpy as np
from common import arguments, cplid_strings, print_table

import albumentations  # isort: skip (after `common`, which turns its update check off)

from insugen import geometry, images
from insugen.operators import labels
from insugen.operators.effects import Warp
from insugen.operators.levelling import angles
from insugen.outlines.outliner import Outliner

CANVAS = 4000  # so large that no string is cut
METHODS = ("largest_box", "ellipse")


def by_albumentations(box, matrix, method):
    """The function that its Rotate and Affine apply to boxes."""
    shape = CANVAS, CANVAS
    square = np.vstack([matrix, [0, 0, 1]])
    move = albumentations.augmentations.geometric.functional.bboxes_affine
    return tuple(move(np.array([box]) / CANVAS, square, method, shape, 0, shape)[0] * CANVAS)


def main():
    given = arguments(__doc__).parse_args()
    scores = []
    for photo, rectangles in cplid_strings(given.data, given.half):
        data = photo.read()
        pixels = images.decode(data, images.read_header(data))
        strings = Outliner(("insulator",))(photo.instances, lambda pixels=pixels: pixels)
        for string, rectangle in zip(strings, rectangles, strict=True):
            corners = np.array(rectangle.exterior.coords)
            for angle in angles(3):
                turn = geometry.rotation(angle - geometry.long_axis(corners), (0, 0))
                matrix = geometry.compose(turn, geometry.shift(CANVAS / 2, CANVAS / 2))
                truth = geometry.box_outline(geometry.bounds(geometry.move_points(corners, matrix)))
                boxes = [labels.move(string, Warp(matrix, (CANVAS, CANVAS))).box]
                boxes += [by_albumentations(string.box, matrix, method) for method in METHODS]
                scores.append([angle, *(geometry.iou(geometry.box_outline(box), truth) for box in boxes)])
    table = np.array(scores)
    names = ["insugen", *(f"Albumentations `{method}`" for method in METHODS)]
    level = table[table[:, 0] == 0]
    print_table(
        [f"{len(level)} strings", "mean IoU, 60 angles", "mean IoU, string level"],
        *zip(names, table.mean(axis=0)[1:], level.mean(axis=0)[1:], strict=True),
    )


if __name__ == "__main__":
    main()
