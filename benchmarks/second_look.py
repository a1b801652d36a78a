"""Trains a detector on CPLID or on the close-ups, and scores what the second look is meant to improve.

CPLID's model is scored on CPLID's real test photos, and on the glass frames at its own thresholds.
"""

import time
from pathlib import Path

from common import arguments, cplid_with_reference, half_of, print_table
from synthesis_gain import ap50, cases_of, gap_ap, gap_outcomes

import insugen
from insugen.models.loading import model_for_threads
from insugen.options import Options
from insugen.scoring.metrics import match
from insugen.synthesis.naming import gap_class
from insugen.training.data import TrainingData


def tested(dataset, seed):
    return TrainingData.of(dataset, "none", Options(jobs=1, seed=seed)).photos("test")


def on_cplid(model, data, seed):
    sources = {photo.source for photo in tested(insugen.load(data / "cplid"), seed)}
    real = [p for p in cplid_with_reference(data).photos if p.source in sources and "Normal" in p.source]
    start = time.process_time()
    cases = cases_of(model, real)
    cost = (time.process_time() - start) / len(real) * 1000
    upright, turned = (
        match(cases, "insulator", shape).average_precision() for shape in ("upright", "rectangle")
    )
    print_table(
        ["real CPLID photos", "upright AP50", "AP70", "rectangle AP50", "AP70", "AP90", "CPU ms a photo"],
        [len(real), upright.ap50, upright.ap70, turned.ap50, turned.ap70, turned.ap90, round(cost)],
    )


def on_glass(model, data):
    frames, gap, rows = cases_of(model, insugen.load(data / "glass").photos), gap_class(model.classes), []
    for name, cases in (("all", frames), ("unseen half", half_of(frames, "report"))):
        strings = match(cases, "insulator").at(model.thresholds["insulator"])
        outcomes, wanted = gap_outcomes(cases, gap)
        right = [hit for score, hit in outcomes if score >= model.thresholds[gap]]
        gaps = gap_ap(cases, gap), sum(right) / max(len(right), 1), sum(right) / wanted
        rows.append([name, ap50(cases), strings.precision, strings.recall, *map(float, gaps)])
    print_table(
        ["glass", "strings AP50", "precision", "recall", "missing discs AP25", "precision", "recall"], *rows
    )


def on_close_ups(model, data, seed):
    dataset = insugen.load(data / "idd-defects")
    cases = cases_of(model, tested(dataset, seed))
    print_table(
        ["close-ups", *(f"{name} AP50" for name in dataset.classes)],
        [len(cases), *(ap50(cases, name) for name in dataset.classes)],
    )


def main():
    parser = arguments(__doc__, halves=False)
    parser.add_argument("source", choices=("cplid", "idd-defects"))
    parser.add_argument("model", type=Path, help="the folder to train in; a finished model is only scored")
    parser.add_argument("--without", action="store_true", help="give the first look the whole budget")
    parser.add_argument("--epochs", type=int, help="by default, it trains for 30 minutes")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device")
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    if not (given.model / "model.json").exists() or not insugen.load_model(given.model).finished:
        options = {name: getattr(given, name) for name in ("epochs", "minutes", "seed", "device", "jobs")}
        trained = insugen.train_detector(
            given.data / given.source, given.model, second_look=not given.without, **options
        )
        print(*(f"{name}: {text}" for name, text in trained.summary()), sep="\n", end="\n\n")
    with model_for_threads(given.model) as model:
        if given.source == "cplid":
            on_cplid(model, given.data, given.seed)
            on_glass(model, given.data)
        else:
            on_close_ups(model, given.data, given.seed)


if __name__ == "__main__":
    main()
