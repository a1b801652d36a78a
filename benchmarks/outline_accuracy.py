"""How well outlines are recovered from upright boxes, scored as minimal rectangles."""

import time

import cv2
import numpy as np
import shapely
from common import arguments, cplid_strings, idd_strings, print_table

from insugen import geometry, images
from insugen.dataset import Instance
from insugen.outlines.outliner import Outliner
from insugen.synthesis import draw_scene

FAILURE = 0.6  # IoU


def decoded(strings):
    for photo, truths in strings:
        data = photo.read()
        yield images.decode(data, images.read_header(data)), photo.instances, truths


def scenes(half):
    for number in range(180):
        scene = draw_scene(number + 10_000 * (half == "report"), angle=number - 89)
        data = images.encode_jpeg(scene.pixels)
        boxes = [Instance(instance.label, instance.box) for instance in scene.instances]
        yield images.decode(data, images.read_header(data)), boxes, [i.outline for i in scene.instances]


def score(examples):
    rows = []
    for pixels, boxes, truths in examples:
        for box, outline in zip(boxes, truths, strict=True):
            start = time.perf_counter()
            [found] = Outliner(("insulator",))([box], lambda pixels=pixels: pixels)
            seconds = time.perf_counter() - start
            truth = Instance("insulator", box.box, outline, "label")
            exact, rectangle = shapely.Polygon(truth.rectangle), found.rectangle
            rows.append(
                {
                    "iou": geometry.iou(shapely.Polygon(rectangle), exact),
                    "box": geometry.iou(box.polygon, exact),
                    "axis": abs((geometry.long_axis(rectangle) - truth.angle + 90) % 180 - 90),
                    "long": geometry.aspect_ratio(truth.rectangle) > 8,
                    "found long": geometry.aspect_ratio(rectangle) > 8,
                    "confidence": found.confidence,
                    "boxed": found.origin == "box",
                    "seconds": seconds,
                }
            )
    column = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    long, right = column["long"], column["long"] == column["found long"]
    failed = column["iou"] < FAILURE
    doubted = np.argsort(column["confidence"], kind="stable")[: round(len(rows) / 10)]
    return {
        "strings": len(rows),
        "mean IoU of the box itself": column["box"].mean(),
        "mean IoU": column["iou"].mean(),
        "axis within 3°": f"{(column['axis'] <= 3).mean():.1%}",
        "class L right": f"{right[long].sum()} of {long.sum()}",
        "class S right": f"{right[~long].sum()} of {(~long).sum()}",
        "0.1 worse than the box": int((column["iou"] < column["box"] - 0.1).sum()),
        "left as a box": int(column["boxed"].sum()),
        f"IoU under {FAILURE}: in the least confident tenth": f"{failed[doubted].sum()} of {failed.sum()}",
        "ms a box: mean, 99th percentile": "{:.1f}, {:.1f}".format(
            *(1000 * value for value in (column["seconds"].mean(), np.percentile(column["seconds"], 99)))
        ),
    }


def main():
    given = arguments(__doc__).parse_args()
    cv2.setNumThreads(1)
    scores = [
        score(decoded(cplid_strings(given.data, given.half))),
        score(decoded(idd_strings(given.data, given.half))),
        score(scenes(given.half)),
    ]
    print_table(["", "CPLID", "IDD", "synthetic"], *([key, *(s[key] for s in scores)] for key in scores[0]))


if __name__ == "__main__":
    main()
