"""Trains one detector, and scores it on CPLID's test photos and on lines that it has never seen.

Each arm up to `clutter`, which is the recipe `expand`, adds its steps to the arm before. `nothing` and
`backgrounds` learn from `synthesize` alone, the second over the glass photos without their labels.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from common import arguments, cplid_with_reference, half_of, print_table

import insugen
from insugen.operators.recipe_file import load_recipe
from insugen.operators.sample import Sample
from insugen.options import Options
from insugen.scoring.metrics import Case, box_overlaps, match
from insugen.synthesis.naming import GAP_CLASS, gap_class
from insugen.training.data import TrainingData

ADDED = {
    "colour": ("colour", "motion", "noise", "jpeg"),
    "render": ("render",),
    "paste": ("paste",),
    "clutter": ("clutter",),
}
ARMS = ("robust", *ADDED, "nothing", "backgrounds")


def recipe_of(arm):
    if arm not in ADDED:
        return "robust" if arm == "robust" else "expand"
    later = {name for part in list(ADDED.values())[list(ADDED).index(arm) + 1 :] for name in part}
    recipe = load_recipe("expand").describe()
    for name, variant in list(recipe["variants"].items()):
        if "render" in later and "render" in variant["steps"][0]:  # a wholly drawn scene
            del recipe["variants"][name]
        variant["steps"] = [step for step in variant["steps"] if not later & step.keys()]
    return recipe


def source_of(arm, data, scratch, jobs):
    if arm not in ("nothing", "backgrounds"):
        return data / "cplid"
    unlabelled = shutil.ignore_patterns("*.xml")
    photos = (
        shutil.copytree(data / "glass", scratch / "photos", ignore=unlabelled)
        if arm == "backgrounds"
        else None
    )
    return insugen.synthesize(scratch / "rendered", backgrounds=photos, jobs=jobs).out


def cases_of(model, photos):
    return [Case(photo.source, photo.instances, model.find(Sample.of(photo).picture)) for photo in photos]


def ap50(cases, label="insulator", shape="upright"):
    return match(cases, label, shape).average_precision().ap50


def gap_outcomes(cases, label, iou=0.25):
    """For missing discs, whose extent is a matter of taste: each prediction's score and whether it is
    right, and how many there are to find. Difficult ones count neither way."""
    outcomes, wanted = [], 0
    for case in cases:
        truths, taken = [i for i in case.truths if i.label == GAP_CLASS], set()
        wanted += sum(not truth.difficult for truth in truths)
        for found in sorted((i for i in case.found if i.label == label), key=lambda i: -i.score):
            overlaps = box_overlaps([found], truths)[0] if truths else np.zeros(1)
            best = overlaps.argmax() if overlaps.max() >= iou else None
            if best is None or not truths[best].difficult:
                outcomes.append((found.score, best is not None and best not in taken))
                taken.add(best)
    return outcomes, wanted


def gap_ap(cases, label):
    outcomes, wanted = gap_outcomes(cases, label)
    right = np.array([hit for _, hit in sorted(outcomes, reverse=True)], bool)
    precision = right.cumsum() / np.arange(1, len(right) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][right].sum() / wanted)


def scores(folder, data, device):
    model = insugen.load_model(folder, device=device)
    split = TrainingData.of(insugen.load(data / "cplid"), "none", Options(jobs=1))
    tested = {photo.source for photo in split.photos("test")}
    cplid = cases_of(model, [photo for photo in cplid_with_reference(data).photos if photo.source in tested])
    glass, gaps = cases_of(model, insugen.load(data / "glass").photos), gap_class(model.classes)
    unseen = half_of(glass, "report")
    return {
        "CPLID": ap50(cplid),
        "rectangles": ap50(cplid, shape="rectangle"),
        "defects": ap50(cplid, "defect") if "defect" in model.classes else "",
        "glass": ap50(glass),
        "glass, unseen half": ap50(unseen),
        "missing discs": gap_ap(glass, gaps),
        "missing discs, unseen half": gap_ap(unseen, gaps),
        "close-ups": ap50(cases_of(model, insugen.load(data / "idd-defects").photos)),
    }


def main():
    parser = arguments(__doc__, halves=False)
    parser.add_argument("arm", choices=ARMS)
    parser.add_argument("model", type=Path, help="the folder to train in")
    parser.add_argument("--epochs", type=int, help="by default, it trains for 30 minutes")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--recipe", help="a file, in place of the arm's")
    parser.add_argument("--device")
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        trained = insugen.train_detector(
            source_of(given.arm, given.data, Path(scratch), given.jobs),
            given.model,
            recipe=given.recipe or recipe_of(given.arm),
            epochs=given.epochs,
            minutes=given.minutes,
            device=given.device,
            jobs=given.jobs,
        )
    print(dict(trained.summary())["Trained"], flush=True)
    found = scores(given.model, given.data, given.device)
    print_table(["arm", *found], [given.arm, *found.values()])


if __name__ == "__main__":
    main()
