"""`--outline sam` against outlines that SAM had no part in, as contours and as minimal rectangles."""

import os
import tempfile
import time
from dataclasses import replace

import cv2
import numpy as np
import shapely
from common import arguments, idd_strings, print_table

import insugen
from insugen import choices, geometry
from insugen.outlines.sam import Sam


def masked_strings(data):
    photos = {photo.path.stem: photo for photo in insugen.load(data / "cplid").photos}
    for file in sorted((data / "cplid-masks").glob("*.png")):
        truth, photo = geometry.trace(cv2.imread(str(file)).max(axis=2)), photos[file.stem]
        string = max(photo.instances, key=lambda instance: geometry.iou(instance.polygon, truth.envelope))
        yield replace(photo, instances=(string,)), [truth]


def main():
    given = arguments(__doc__).parse_args()
    sets = {"IDD": list(idd_strings(given.data, given.half))}
    if given.half == "report":
        sets["CPLID masks"] = list(masked_strings(given.data))
    scores = {}
    with tempfile.TemporaryDirectory() as os.environ["INSUGEN_CACHE"]:
        sam = Sam(choices.SAM_MODEL)
        _ = sam.segmenter
        for name, examples in sets.items():
            for photo, [truth] in examples:
                start = time.perf_counter()
                [found] = sam.outlined([photo], ["insulator"])[0].instances
                seconds = time.perf_counter() - start
                exact = replace(found, outline=geometry.areas_of(truth), origin="label", axis=None)
                rectangles = (shapely.Polygon(instance.rectangle) for instance in (found, exact))
                row = geometry.iou(found.polygon, exact.outline), geometry.iou(*rectangles), seconds
                scores.setdefault(name, []).append((*row, found.origin != "sam"))
    scores["all"] = [row for rows in scores.values() for row in rows]
    print_table(
        ["data", "strings", "contour IoU", "rectangle IoU", "seconds a photo", "fell back"],
        *(
            [name, len(rows), *np.mean(rows, axis=0)[:3].tolist(), sum(row[3] for row in rows)]
            for name, rows in scores.items()
        ),
    )


if __name__ == "__main__":
    main()
