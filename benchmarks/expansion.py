"""The paper's data expansion: with 20 labelled photos, does it pay to let a GAN label the others?

Each detector gets the same number of steps, and is scored on CPLID's test photos. Finished models are reused.
"""

from dataclasses import replace
from pathlib import Path
from random import Random

from common import arguments, cplid_with_reference, print_table
from synthesis_gain import ap50, cases_of

import insugen
from insugen.models.loading import model_for_threads
from insugen.operators.sample import Sample
from insugen.options import Options
from insugen.scoring.metrics import Case, match
from insugen.training.data import TrainingData

BATCH = 8
ARMS = {"alone": "robust", "expand": "expand", "gan-labels": "robust"}  # with their recipes


def labelled_by(folder, photos):
    """Those in which the model finds a string. The others have strings too, and would teach to miss them."""
    with model_for_threads(folder) as model:
        found = [tuple(model(Sample.of(photo).image)) for photo in photos]
    cases = [Case(p.source, p.instances, own) for p, own in zip(photos, found, strict=True)]
    quality = match(cases, "insulator").at(0)
    print(
        f"{folder.name}'s labels: precision {quality.precision:.3f}, recall {quality.recall:.3f}", flush=True
    )
    return [replace(p, instances=own) for p, own in zip(photos, found, strict=True) if own]


def main():
    parser = arguments(__doc__, halves=False)
    parser.add_argument("models", type=Path, help="the folder to train in")
    parser.add_argument("--labelled", type=int, default=20)
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--jobs", type=int)
    given, rows = parser.parse_args(), []
    whole = insugen.load(given.data / "cplid")
    split = TrainingData.of(whole, "none", Options(jobs=given.jobs))
    training = [
        replace(photo, instances=tuple(i for i in photo.instances if i.label == "insulator"))
        for photo in split.photos("train")
    ]
    Random(0).shuffle(training)
    few, others = training[: given.labelled], training[given.labelled :]
    tested = {photo.source for photo in split.photos("test")}
    tests = [photo for photo in cplid_with_reference(given.data).photos if photo.source in tested]

    def train(trainer, name, photos, **options):
        dataset = replace(whole, classes=("insulator",), photos=tuple(photos))
        options |= {"epochs": round(given.steps * BATCH / len(photos)), "batch": BATCH, "jobs": given.jobs}
        return trainer(dataset, given.models / name, test_share=0, val_share=0, **options)

    for arm in given.arms:
        photos = few
        if arm == "gan-labels":
            photos = few + labelled_by(train(insugen.train_gan, "gan", few).out, others)
        trained = train(insugen.train_detector, arm, photos, recipe=ARMS[arm], second_look=False)
        with model_for_threads(trained.out) as model:
            cases = cases_of(model, tests)
        real = [case for case, photo in zip(cases, tests, strict=True) if "Normal" in photo.source]
        scores = [ap50(own, shape=shape) for own in (cases, real) for shape in ("upright", "rectangle")]
        rows.append([arm, len(photos), trained.state.steps, *scores])
    print_table(
        ["", "photos", "steps", "upright AP50", "rectangle AP50", "real: upright", "rectangle"], *rows
    )


if __name__ == "__main__":
    main()
