"""How many of 100 label errors, planted in CPLID's held-out photos, are among the first 120 shown.

A quarter each are deleted labels, invented ones, wrong classes and loose boxes. CPLID's own errors compete
with them, and count as wrong answers.
"""

from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
from common import arguments, print_table

import insugen
from insugen import geometry
from insugen.models.classes import model_classes, renamed
from insugen.models.label_errors import errors_in
from insugen.models.seen import seen_photos

KINDS = ("missing", "no object", "class", "loose")
PLANTED, SHOWN = 100, 120


def iou(first, second):
    return float(geometry.box_ious(np.array([first]), np.array([second]))[0, 0])


def loosened(box, size, random):
    """Grown, shrunk or shifted until its IoU with the true box is from 0.3 to 0.6."""
    sides = np.tile(np.subtract(box[2:], box[:2]), 2)
    while True:
        moves = random.choice([(-1, -1, 1, 1), (1, 1, -1, -1), (1, 1, 1, 1), (-1, -1, -1, -1)])
        new = geometry.clamp_box(
            tuple(box + sides * moves * [random.uniform(0, 0.45) for _ in range(4)]), size
        )
        if 0.3 <= iou(new, box) <= 0.6:
            return new


def invented(photos, labels, random):
    """A photo, and a copy of some label at a place in it that is clear of all its objects."""
    while True:
        photo, like = random.choice(photos), random.choice(random.choice(photos).instances)
        width, height = np.subtract(like.box[2:], like.box[:2])
        left, top = random.uniform(0, photo.size[0] - width), random.uniform(0, photo.size[1] - height)
        box = left, top, left + width, top + height
        if all(iou(box, own.box) < 0.05 for own in (*photo.instances, *filter(None, labels[photo.source]))):
            return photo, replace(like, box=box)


def plant(photos, classes, count, random):
    """The photos with errors, and each error as (photo, kind, the object's true box, the wrong label)."""
    labels, planted = {photo.source: list(photo.instances) for photo in photos}, []
    objects = [(photo, index) for photo in photos for index in range(len(photo.instances))]
    for number, (photo, index) in enumerate(random.sample(objects, count)):
        kind, true, wrong = KINDS[number % 4], photo.instances[index], None
        if kind == "no object":
            photo, wrong = invented(photos, labels, random)
            true, index = wrong, len(labels[photo.source])
            labels[photo.source].append(None)
        elif kind == "class":
            wrong = replace(true, label=random.choice([name for name in classes if name != true.label]))
        elif kind == "loose":
            wrong = replace(true, box=loosened(true.box, photo.size, random))
        labels[photo.source][index] = wrong
        planted.append((photo.source, kind, true.box, wrong))
    return [replace(photo, instances=tuple(filter(None, labels[photo.source]))) for photo in photos], planted


def points_at(error, source, box, wrong):
    if error.photo.source != source:
        return False
    if wrong is not None:
        return error.instances[0] is wrong
    return error.kind == "missing" and iou(error.prediction.box, box) >= 0.5


def trial(photos, found, classes, seed, count=PLANTED, shown=SHOWN):
    """The planted errors that are shown, by kind; and how many of them are shown as that kind."""
    changed, planted = plant(photos, classes, count, Random(seed))
    errors = [error for photo in changed for error in errors_in(photo, found[photo.source], classes)]
    first = sorted(errors, key=lambda error: -error.score)[:shown]
    hits = [(kind, {e.kind for e in first if points_at(e, source, *rest)}) for source, kind, *rest in planted]
    return Counter(kind for kind, named in hits if named), sum(kind in named for kind, named in hits)


def main():
    parser = arguments(__doc__, halves=False)
    parser.add_argument("model", help="trained on CPLID, whose held-out photos are then used")
    parser.add_argument("--trials", type=int, default=10)
    given = parser.parse_args()
    dataset, model = insugen.load(given.data / "cplid"), insugen.load_model(given.model)
    seen, (names, _) = seen_photos(model.folder, dataset), model_classes(model.classes, dataset)
    photos = [photo for photo in dataset.photos if photo.source not in seen]
    found = {photo.source: renamed(model.find(photo.sample().picture), names) for photo in photos}
    print(f"{len(photos)} photos with {sum(len(photo.instances) for photo in photos)} labels\n")
    rows = []
    for seed in range(given.trials):
        hits, named = trial(photos, found, dataset.classes, seed)
        rows.append([seed, hits.total(), *(hits[kind] for kind in KINDS), named])
    mean = [f"{value:.1f}" for value in np.mean(rows, axis=0)[1:]]
    print_table(
        ["seed", f"of {PLANTED} in the first {SHOWN}", *KINDS, "with the right kind"], *rows, ["mean", *mean]
    )


if __name__ == "__main__":
    main()
