"""demo: synthetic scenes with LabelImg boxes, and the three main commands run on them."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import insugen
from insugen import images, progress
from insugen.engine.folder import open_output
from insugen.engine.guards import check_apart
from insugen.engine.result import Result
from insugen.files import absolute
from insugen.formats import coco, voc
from insugen.jobs.augment import augment
from insugen.jobs.pairs import build_pairs
from insugen.jobs.sweep import rotation_sweep
from insugen.manifest import ImageRecord, InstanceRecord
from insugen.options import Options
from insugen.parallel import parallel_map
from insugen.synthesis import draw_scene

SCENES = 24


def run_demo(out: str | Path, **options: Any) -> Iterator[Result]:
    """Yields each command's result as it finishes."""
    out = absolute(out)
    _write_scenes(out, Options(**options))
    yield build_pairs(out / "scenes", out / "pairs", **options)
    yield augment(out / "scenes", out / "augmented", "paper", **options)
    yield rotation_sweep(out / "scenes", out / "sweep", **options)


def _write_scenes(out: Path, options: Options) -> None:
    def draw(number: int) -> tuple[bytes, ImageRecord]:
        scene = draw_scene(options.seed % 2**32 * SCENES + number)
        height, width = scene.pixels.shape[:2]
        instances = [InstanceRecord.of(instance) for instance in scene.instances]
        file = f"scenes/scene{number:02}.jpg"
        record = ImageRecord(
            file=file,
            source=file,
            split="train",
            variant="original",
            matrix=None,
            width=width,
            height=height,
            photo=file,
            group=file,
            instances=instances,
        )
        return images.encode_jpeg(scene.pixels), record

    check_apart(out, [])
    run = {"command": "demo", "insugen_version": insugen.__version__, "seed": options.seed}
    with open_output(out, run, options.overwrite) as folder, progress.shown(options.progress):
        drawn = []
        for picture, record in progress.track(
            parallel_map(draw, range(SCENES), options.jobs), SCENES, "Drawing scenes"
        ):
            boxes = voc.annotation(record)
            folder.write({record.file: picture, f"scenes/{record.stem}.xml": boxes})
            drawn.append(record)
        [exact] = coco.dataset_files({"all": drawn}, ["insulator"]).values()
        folder.write({"exact_outlines.json": exact})
