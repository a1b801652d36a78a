"""Small inputs that tests build themselves, without insugen's writers."""

import json
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from random import Random
from xml.sax.saxutils import escape

import cv2
import numpy as np
import psutil
import shapely
from click.testing import CliRunner
from PIL import Image

from insugen.cli import main
from insugen.dataset import Instance
from insugen.operators.context import Context
from insugen.operators.picture import Picture
from insugen.operators.sample import Sample
from insugen.operators.step import find_step

ROOT = Path(__file__).parent.parent
INSUGEN = [sys.executable, "-m", "insugen"]
# A detector that trains in a second.
TINY = {"backbone": "test_resnet", "pretrained": False, "size": 64, "batch": 2}
TINY_OPTIONS = ["--backbone", "test_resnet", "--no-pretrained", "--size", 64, "--batch", 2]


def texture(seed=0, size=(100, 80)):
    """A smooth picture that is like no other seed's, and has no black."""
    coarse = np.random.default_rng(seed).integers(40, 230, (15, 20, 3), np.uint8)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_LINEAR)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict | list):
        content = json.dumps(content)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def put_photo(path, pixels=None, seed=0, size=(100, 80), **saving):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(texture(seed, size) if pixels is None else pixels).save(path, **saving)
    return path


def pixels_of(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def voc(*objects, size=(100, 80), head=""):
    """Each object is a class and a box, and may add XML of its own."""
    body = "".join(
        f"<object><name>{escape(name)}</name>{''.join(more)}<bndbox><xmin>{box[0]}</xmin><ymin>{box[1]}</ymin>"
        f"<xmax>{box[2]}</xmax><ymax>{box[3]}</ymax></bndbox></object>\n"
        for name, box, *more in objects
    )
    frame = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>\n{head}{frame}\n{body}</annotation>\n"


def labelled(path, *objects, seed=0, size=(100, 80), **saving):
    """A photo with LabelImg's XML beside it."""
    put(path.with_suffix(".xml"), voc(*objects or [("insulator", (10, 20, 60, 40))], size=size))
    return put_photo(path, seed=seed, size=size, **saving)


def labelme(*shapes, **more):
    """Each shape is a class, a type and points, and may add fields of its own."""
    entries = [
        {"label": label, "shape_type": kind, "points": np.asarray(points).tolist(), **dict(*extra)}
        for label, kind, points, *extra in shapes
    ]
    return {"shapes": entries, **more}


def bar(centre, length, width, angle):
    """The corners of a bar, turned anticlockwise on screen."""
    return cv2.boxPoints((tuple(centre), (length, width), -angle)).astype(float)


def painted(size, *polygons):
    """White where a pixel's centre is in a polygon, and black elsewhere."""
    x, y = np.meshgrid(np.arange(size[0]) + 0.5, np.arange(size[1]) + 0.5)
    inside = shapely.contains_xy(shapely.union_all([shapely.Polygon(p) for p in polygons]), x, y)
    return np.repeat(inside[..., None] * np.uint8(255), 3, axis=2)


def white_share(pixels, outline):
    """The IoU of an outline with the picture's bright pixels."""
    x, y = np.meshgrid(np.arange(pixels.shape[1]) + 0.5, np.arange(pixels.shape[0]) + 0.5)
    inside, bright = shapely.contains_xy(outline, x, y), pixels[..., 1] > 127
    return (inside & bright).sum() / (inside | bright).sum()


def outlined(points, label="insulator"):
    polygon = shapely.Polygon(points)
    return Instance(label, polygon.bounds, polygon, "label")


def sample_of(pixels, *instances):
    return Sample(Picture.of(pixels), instances)


def apply(name, sample, seed=0, **values):
    step = find_step(name)(**values)
    return step.apply(sample, step.draw(sample, Random(seed), Context()))


def contents(folder):
    """Every file's bytes, by relative path."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.name != "lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def boxes(dataset):
    return {
        photo.source: [(i.label, tuple(round(side, 3) for side in i.box)) for i in photo.instances]
        for photo in dataset.photos
    }


def described(model):
    return json.loads(Path(model, "model.json").read_text())


def splits_of(trained):
    """The number of photos in each split, from a trainer's summary."""
    return {
        name: int(n) for n, name in re.findall(r"(\d+) (train|val|test)", dict(trained.summary())["Split"])
    }


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def run_insugen(*arguments, **more):
    return subprocess.run(
        [*INSUGEN, *map(str, arguments)], capture_output=True, text=True, timeout=120, **more
    )


def assert_resumes_to_the_same_weights(command, out):
    """Kills a trainer part-way, runs it again, and compares it with an unbroken run in `out/whole`."""
    killed, whole, arguments = out / "killed", out / "whole", [*map(str, command), "-o"]
    log = killed / "metrics.jsonl"
    with subprocess.Popen([*INSUGEN, *arguments, killed]) as process:
        while process.poll() is None and not (log.exists() and log.read_text().count("validation") > 1):
            time.sleep(0.005)
        process.kill()
    first_line = log.read_text().splitlines()[0]
    assert not json.loads((killed / "model.json").read_text())["training"]["finished"]
    assert cli(*arguments, killed).exit_code == cli(*arguments, whole).exit_code == 0
    assert log.read_text().splitlines()[0] == first_line  # with its time, so it was not done again
    assert (killed / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()


def sweep(scenes, out, *more):
    """A command that runs long enough to be interrupted."""
    return list(map(str, ["rotation-sweep", scenes, "-o", out, "--test-share", 1, "--step", 6, *more]))


@contextmanager
def part_way(scenes, out, *more, photos=1):
    """A running sweep that has wholly written some photos, and perhaps part of the next."""
    journal = out / ".insugen/journal.jsonl"
    command = [*INSUGEN, *sweep(scenes, out, *more)]
    # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with psutil.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True, preexec_fn=heed_ctrl_c
    ) as process:
        # A photo is entered before its files are moved, so only the next entry proves it whole.
        while not (journal.exists() and journal.read_bytes().count(b'{"key":"scene') > photos):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.002)
        yield process
