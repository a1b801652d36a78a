"""Precision and recall of `insugen check` on copies planted among CPLID's photos."""

import shutil
import tempfile
from collections import Counter
from itertools import combinations
from pathlib import Path
from random import Random

import cv2
from common import arguments, half_of, print_table

import insugen


def next_frame(pixels, random, shift, zoom, turn):
    """The view after the drone has drifted, come closer and rolled."""
    height, width = pixels.shape[:2]
    matrix = cv2.getRotationMatrix2D(
        (width / 2, height / 2), random.uniform(-turn, turn), 1 + random.uniform(0, zoom)
    )
    matrix[:, 2] += random.uniform(-shift, shift) * width, random.uniform(-shift, shift) * height
    return cv2.warpAffine(pixels, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)


def resized(pixels, random):
    factor = random.uniform(0.2, 0.8)
    return cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


COPIES = {
    "resized to 20-80%": resized,
    "stretched to 640x640": lambda pixels, random: cv2.resize(pixels, (640, 640)),
    "recompressed at JPEG 15-40": lambda pixels, random: cv2.imdecode(
        cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, random.randint(15, 40)])[1], cv2.IMREAD_COLOR
    ),
    "flipped and resized": lambda pixels, random: resized(cv2.flip(pixels, random.randint(-1, 1)), random),
    "lighter or darker by up to 30%": lambda pixels, random: cv2.convertScaleAbs(
        pixels, alpha=random.uniform(0.7, 1.3)
    ),
    "next frame: up to 3% shift, 2% zoom, 1°": lambda pixels, random: next_frame(
        pixels, random, 0.03, 0.02, 1
    ),
    "later frame: up to 8% shift, 8% zoom, 3°": lambda pixels, random: next_frame(
        pixels, random, 0.08, 0.08, 3
    ),
}


def main():
    given = arguments(__doc__).parse_args()
    distinct = {photo.read(): photo for photo in insugen.load(given.data / "cplid").photos}
    photos, random = half_of(list(distinct.values()), given.half), Random(given.half)
    # Shuffled names, so that a copy never lies beside its original.
    names = [f"{number:04}.jpg" for number in random.sample(range(10_000), 2 * len(photos))]
    planted = {}
    with tempfile.TemporaryDirectory() as folder:
        for number, photo in enumerate(photos):
            original, copy = names[2 * number : 2 * number + 2]
            kind = planted[frozenset((original, copy))] = list(COPIES)[number % len(COPIES)]
            shutil.copyfile(photo.path, Path(folder, original))
            cv2.imwrite(str(Path(folder, copy)), COPIES[kind](cv2.imread(str(photo.path)), random))
        for name in names:
            Path(folder, name).with_suffix(".txt").touch()
        groups = insugen.check(folder).as_json()["duplicates"]
    found = {frozenset(pair) for group in groups for pair in combinations(group, 2)}
    hits = Counter(planted[pair] for pair in found if pair in planted)
    print_table(
        ["copy", "found"], *([kind, f"{hits[kind]} of {n}"] for kind, n in Counter(planted.values()).items())
    )
    print(f"Recall {hits.total() / len(planted):.3f}, precision {hits.total() / len(found):.3f}")
    print(f"over {len(planted)} planted and {len(found)} reported pairs.")


if __name__ == "__main__":
    main()
