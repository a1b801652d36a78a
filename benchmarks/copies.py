"""What `insugen check` finds of pasted objects and of turned or cropped copies, and its false alarms."""

import re
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from random import Random

import cv2
from common import arguments, half_of, print_table

import insugen
from insugen.dataset import Photo
from insugen.parallel import Cores
from insugen.sources.copies import find_copies
from insugen.sources.fingerprints import fingerprints
from insugen.sources.groups import Groups, duplicate_groups


def turned(pixels, random):
    height, width = pixels.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), random.uniform(10, 350), 1)
    return cv2.warpAffine(pixels, matrix, (width, height))


def cropped(pixels, random):
    height, width = (round(side * random.uniform(0.5, 0.9)) for side in pixels.shape[:2])
    top, left = random.randrange(pixels.shape[0] - height), random.randrange(pixels.shape[1] - width)
    return pixels[top : top + height, left : left + width]


COPIES = {
    "quarter turn": lambda pixels, random: cv2.rotate(pixels, cv2.ROTATE_90_CLOCKWISE),
    "turned by any angle": turned,
    "cropped to 50-90%": cropped,
    "flipped, turned and cropped": lambda pixels, random: cropped(
        turned(pixels[:, ::-1].copy(), random), random
    ),
}


def planted(photos, folder):
    """Each original's number, the kind of its copy, and the copy."""
    random = Random(0)
    for count, number in enumerate(random.sample(range(len(photos)), min(len(photos), 120))):
        kind = list(COPIES)[count % len(COPIES)]
        pixels, path = (
            COPIES[kind](cv2.imread(str(photos[number].path)), random),
            Path(folder, f"{number}.jpg"),
        )
        cv2.imwrite(str(path), pixels, [cv2.IMWRITE_JPEG_QUALITY, 80])
        yield number, kind, Photo(path, path.name, pixels.shape[1::-1])


def main():
    given, workers = arguments(__doc__).parse_args(), Cores(1)
    cv2.setNumThreads(1)
    found, alarms = (
        [("set", *COPIES)],
        [("set", "photos", "CPU ms each", "copies", "pasted strings", "in photos")],
    )
    for name in ("cplid", "glass", "idd-defects"):
        photos = insugen.load(given.data / name).photos
        groups = duplicate_groups(photos, fingerprints(photos, True, workers), 1)
        start = time.process_time()
        copies, problems = find_copies(photos, groups, workers, 1)
        each = round(1000 * (time.process_time() - start) / len(photos))
        strings = (re.search(r"'insulator' is pasted into (\d+)", problem.cause) for problem in problems)
        pasted = [int(match[1]) for match in strings if match]
        alarms.append((name, len(photos), each, len(copies), len(pasted), sum(pasted)))
        print(*problems, sep="\n")
        half = [replace(photo, instances=()) for photo in half_of(photos, given.half)]
        with tempfile.TemporaryDirectory() as folder:
            made = list(planted(half, folder))
            together = Groups(len(half) + len(made))
            for pair in find_copies(half + [copy for _, _, copy in made], together, workers, 1)[0]:
                together.join(*pair)
        hits = [
            (kind, together.leader(n) == together.leader(len(half) + k))
            for k, (n, kind, _) in enumerate(made)
        ]
        by_kind = ([hit for one, hit in hits if one == kind] for kind in COPIES)
        found.append((name, *(f"{sum(own)} of {len(own)}" for own in by_kind)))
    print_table(*alarms)
    print_table(*found)


if __name__ == "__main__":
    main()
