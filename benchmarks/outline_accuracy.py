"""How well outlines are recovered from upright boxes, scored as minimal rectangles."""

import time

import cv2
import numpy as np
import shapely
from common import arguments, cplid_strings, glass_strings, idd_strings, print_table

import insugen
from insugen import geometry, images
from insugen.synthesis import Style, string_scene
from insugen.synthesis.palettes import PALETTES, false_colour

FAILURE = 0.6  # IoU
UNSEEN = 10**6  # the first seed of scenes that the network was not trained on


def decoded(strings):
    for photo, truths in strings:
        data = photo.read()
        yield images.decode(data, images.read_header(data)), [i.box for i in photo.instances], truths


def false_coloured(examples):
    """Real strings with a thermal camera's palettes and softness. They are no real thermal pictures."""
    for number, (pixels, boxes, truths) in enumerate(examples):
        grey = cv2.GaussianBlur(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (0, 0), 1.5)
        yield false_colour(grey, PALETTES[number % len(PALETTES)]), boxes, truths


def rendered(style, half):
    for number in range(150):
        scene = string_scene(
            np.random.default_rng(UNSEEN + 2 * number + (half == "report")), (320, 320), style
        )
        data, strings = images.encode_jpeg(scene.pixels), scene.instances[:1]
        truths = [shapely.Polygon(string.rectangle) for string in strings]
        yield images.decode(data, images.read_header(data)), [string.box for string in strings], truths


def score(examples):
    rows = []
    for pixels, boxes, truths in examples:
        for box, outline in zip(boxes, truths, strict=True):
            start = time.process_time()
            [found] = insugen.recover_outlines(pixels, [box])
            seconds = time.process_time() - start
            truth = insugen.Instance("insulator", box, outline)
            exact, rectangle = shapely.Polygon(truth.rectangle), found.rectangle
            rows.append(
                {
                    "iou": geometry.iou(shapely.Polygon(rectangle), exact),
                    "box": geometry.iou(shapely.box(*box), exact),
                    "axis": abs((geometry.long_axis(rectangle) - truth.angle + 90) % 180 - 90),
                    "long": geometry.aspect_ratio(truth.rectangle) > 8,
                    "found long": geometry.aspect_ratio(rectangle) > 8,
                    "confidence": found.confidence,
                    "boxed": found.origin == "box",
                    "seconds": seconds,
                }
            )
    column = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    failed = column["iou"] < FAILURE
    doubted = np.argsort(column["confidence"], kind="stable")[: round(len(rows) / 10)]
    return {
        "strings": len(rows),
        "mean IoU of the box itself": column["box"].mean(),
        "mean IoU": column["iou"].mean(),
        "axis within 3°": f"{(column['axis'] <= 3).mean():.0%}",
        "class L or S right": f"{(column['long'] == column['found long']).mean():.0%}",
        "left as a box": int(column["boxed"].sum()),
        f"IoU under {FAILURE}": int(failed.sum()),
        "of those, in the least confident tenth": int(failed[doubted].sum()),
        "ms a box": f"{1000 * column['seconds'].mean():.1f}",
    }


def main():
    given = arguments(__doc__).parse_args()
    cv2.setNumThreads(1)
    sets = {
        "CPLID": decoded(cplid_strings(given.data, given.half)),
        "glass": decoded(glass_strings(given.data, given.half)),
        "IDD close-ups": decoded(idd_strings(given.data, given.half)),
        "CPLID in false colour": false_coloured(decoded(cplid_strings(given.data, given.half))),
        "rendered thermal": rendered(Style(thermal=True), given.half),
        "rendered pins": rendered(Style(kinds=("pin",)), given.half),
    }
    scores = [score(examples) for examples in sets.values()]
    print_table(["", *sets], *([key, *(s[key] for s in scores)] for key in scores[0]))


if __name__ == "__main__":
    main()
