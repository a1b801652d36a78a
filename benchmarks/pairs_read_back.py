"""How well polygons come back from the magenta of `build-pairs`, clean and damaged."""

import tempfile
import time
from pathlib import Path
from random import Random

import cv2
import numpy as np
import shapely
from common import arguments, half_of, print_table

import insugen
from insugen import geometry


def with_gaps(pair, random):
    """Six holes of 5x5 pixels in the strokes."""
    half = pair.shape[1] // 2
    stroke = np.argwhere((pair[:, half:] != pair[:, :half]).any(axis=2)).tolist()
    for row, column in random.sample(stroke, min(6, len(stroke))):
        window = np.s_[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3]
        pair[:, half:][window] = pair[:, :half][window]
    return pair


def main():
    given = arguments(__doc__).parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        built = insugen.build_pairs(given.data / "cplid", Path(scratch, "pairs"), test_share=0)
        records = half_of(built.records, given.half)
        for title, quality, gaps in (
            ("PNG", None, False),
            ("JPEG 75", 75, False),
            ("JPEG 75 and gaps", 75, True),
        ):
            folder, random = Path(scratch, title), Random(0)
            folder.mkdir()
            for number, record in enumerate(records):
                pair = cv2.imread(str(built.out / record["file"]))
                cv2.imwrite(
                    str(folder / f"{number}.{'jpg' if quality else 'png'}"),
                    with_gaps(pair, random) if gaps else pair,
                    [cv2.IMWRITE_JPEG_QUALITY, quality] if quality else [],
                )
            start = time.perf_counter()
            read = {int(p.path.stem): p.instances for p in insugen.load(folder, skip_bad=True).photos}
            seconds = time.perf_counter() - start
            ious, extra = [], 0
            for number, record in enumerate(records):
                found = [instance.outline for instance in read.get(number, ())]
                drawn = [shapely.Polygon(entry["outline"][0]) for entry in record["instances"]]
                ious += [max((geometry.iou(truth, f) for f in found), default=0) for truth in drawn]
                extra += max(0, len(found) - len(drawn))
            missed = sum(iou < 0.5 for iou in ious)
            rows.append(
                [title, len(ious), float(np.mean(ious)), missed, extra, round(len(records) / seconds)]
            )
    print_table(["pairs", "polygons", "mean IoU", "missed", "extra", "pairs a second"], *rows)


if __name__ == "__main__":
    main()
