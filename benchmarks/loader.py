"""How fast workers make a detector's batches, as they do for a GPU: forked as on Linux, and as threads."""

import time

import torch
from common import arguments, print_table

import insugen
from insugen.options import Options
from insugen.parallel import core_count, parallel_map
from insugen.training.data import TrainingData
from insugen.training.detector import config_for
from insugen.training.detector_task import TASKS, DetectorSettings
from insugen.training.stream import Stream

BATCHES, CHUNK = 192, 8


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
        for threads in (False, True):
            task = TASKS["oriented"](
                settings, Stream(photos, config.classes, data.recipe, data.canvas(usual.size), 0)
            )
            start = time.monotonic()
            count = sum(1 for _ in parallel_map(task.batch, range(BATCHES), core_count(), CHUNK, threads))
            rates.append(count / (time.monotonic() - start))
        rows.append([recipe, *(f"{rate:.1f}" for rate in rates), f"{rates[1] / rates[0]:.2f}"])
    print_table(["recipe", "batches a second, forked", "threads", "ratio"], *rows)


if __name__ == "__main__":
    main()
