"""How fast workers make a detector's batches, as they do for a GPU: forked, and as on Windows and macOS."""

import time

import torch
from common import arguments, print_table

import insugen
from insugen import parallel
from insugen.options import Options
from insugen.training.data import TrainingData
from insugen.training.detector import config_for
from insugen.training.detector_task import TASKS, DetectorSettings
from insugen.training.loop import made_by_workers
from insugen.training.stream import Stream

WARMING, BATCHES = 32, 192


def main():
    given, rows, usual = arguments(__doc__, halves=False).parse_args(), [], TASKS["oriented"].defaults
    for recipe in ("robust", "expand"):
        data = TrainingData.of(insugen.load(given.data / "cplid-camera"), recipe, Options())
        photos = data.prepared(usual.size, "train")
        config = config_for("oriented", usual.backbone, usual.size, data, photos)
        settings = DetectorSettings(
            config, None, False, usual.batch, usual.learning_rate, torch.device("cpu")
        )
        rates = []
        for forks in (True, False):
            parallel.forks = lambda forks=forks: forks
            task = TASKS["oriented"](
                settings, Stream(photos, config.classes, data.recipe, data.canvas(usual.size), 0)
            )
            made = made_by_workers(task, range(WARMING + BATCHES), parallel.core_count())
            times = [time.monotonic() for _ in made]
            rates.append(BATCHES / (times[-1] - times[WARMING - 1]))
        rows.append([recipe, *(f"{rate:.1f}" for rate in rates), f"{rates[1] / rates[0]:.2f}"])
    print_table(["recipe", "batches a second, forked", "spawned", "ratio"], *rows)


if __name__ == "__main__":
    main()
