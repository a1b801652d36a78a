"""demo: rendered scenes with LabelImg boxes, and the main commands run on them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import insugen
from insugen import images
from insugen import progress as bars
from insugen.engine.folder import open_output
from insugen.engine.guards import check_apart
from insugen.engine.result import Result
from insugen.files import absolute
from insugen.formats import coco, voc
from insugen.jobs.augment import augment
from insugen.jobs.pairs import build_pairs
from insugen.jobs.sweep import rotation_sweep
from insugen.jobs.synthesize import synthesize
from insugen.manifest import ImageRecord, InstanceRecord
from insugen.options import Options
from insugen.parallel import parallel_map
from insugen.synthesis import GAP_CLASS, STRING_CLASS, draw_scene

SCENES = 24


def run_demo(
    out: str | Path,
    *,
    seed: int = 0,
    jobs: int | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Iterator[Result]:
    """Yields each command's result as it finishes."""
    out, scenes = absolute(out), absolute(out) / "scenes"
    _write_scenes(out, Options.among(locals()))
    for command in (
        partial(build_pairs, scenes, out / "pairs"),
        partial(augment, scenes, out / "augmented", "paper"),
        partial(rotation_sweep, scenes, out / "sweep"),
        partial(synthesize, out / "rendered", count=SCENES),
    ):
        yield command(seed=seed, jobs=jobs, overwrite=overwrite, progress=progress)


def _write_scenes(out: Path, options: Options) -> None:
    def draw(number: int) -> tuple[bytes, ImageRecord]:
        scene = draw_scene(options.seed % 2**32 * SCENES + number, gaps=0.7)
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
    with open_output(out, run, options.overwrite) as folder, bars.shown(options.progress):
        drawn = []
        for picture, record in bars.track(
            parallel_map(draw, range(SCENES), options.jobs), SCENES, "Drawing scenes"
        ):
            boxes = voc.annotation(record)
            folder.write({record.file: picture, f"scenes/{record.stem}.xml": boxes})
            drawn.append(record)
        [exact] = coco.dataset_files({"all": drawn}, [STRING_CLASS, GAP_CLASS]).values()
        folder.write({"exact_outlines.json": exact})
