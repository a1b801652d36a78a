"""synthesize: a labelled dataset of renders, from nothing or over the user's photos."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.random import Generator

from insugen import choices, images
from insugen.dataset import Dataset, Photo
from insugen.engine.guards import check_apart
from insugen.engine.job import Job
from insugen.engine.layouts import DatasetLayout, Output
from insugen.engine.planning import Planned
from insugen.engine.result import Result
from insugen.engine.runner import run
from insugen.errors import DataError, Fault, UsageError, check_choice, check_number, counted
from insugen.files import absolute
from insugen.geometry import Size
from insugen.images import Pixels
from insugen.operators.sample import Sample
from insugen.options import Names, Options, name_list
from insugen.outlines.outliner import Outliner
from insugen.parallel import Cores
from insugen.sources.fingerprints import fingerprints
from insugen.sources.loading import load_photos, scan
from insugen.synthesis import GAP_CLASS, STRING_CLASS, Style, random_scene
from insugen.synthesis.backgrounds import view_of, without_strings


def synthesize(
    out: str | Path,
    *,
    backgrounds: str | Path | Dataset | None = None,
    count: int = 1000,
    kinds: Names | None = None,
    size: Size | str = (1024, 768),
    thermal: float = 0.0,
    format: str | None = None,
    image_format: str | None = None,
    skip_bad: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Result:
    """Write `count` rendered training pictures with exact labels, of classes `insulator` and `missing-disc`.

    Args:
        backgrounds: photos to draw over, which need no labels. Strings in them are covered up first.
        kinds: the kinds of insulator to draw; all by default.
        size: the pictures' width and height, or text such as "1024x768".
        thermal: the share of pictures that look as a thermal camera's do.
    """
    shared, out, size = Options.among(locals()), absolute(out), _size(size)
    check_number("count", count, 1, 1e6, whole=True)
    check_number("thermal", thermal, 0, 1)
    asked = name_list(kinds, choices.KINDS)
    for kind in asked:
        check_choice("kinds", kind, choices.KINDS)
    style = Style(kinds=tuple(kind for kind in choices.KINDS if kind in asked or not asked))
    photos = _training_photos(backgrounds, out) if backgrounds is not None else None
    behind = _identified(photos.photos) if photos else []
    # Pictures over one photo follow each other, so that a worker prepares each photo once.
    shown = {
        f"render-{n + 1:05}.jpg": behind[n * len(behind) // count] if behind else None for n in range(count)
    }
    digests = {name: str(photo and photo.identity) for name, photo in shown.items()}
    pictures = []
    for name, photo in shown.items():
        identity = xxhash.xxh3_128_hexdigest(ascii((seed, name, digests[name], style, size)).encode())
        path = photo.path if photo else Path(os.devnull)
        pictures.append(Photo(path, name, size, split="train", identity=identity, group=identity))
    classes = (STRING_CLASS, GAP_CLASS) if style.has_gaps else (STRING_CLASS,)
    dataset = Dataset(out, "renders", classes, tuple(pictures), photos.problems if photos else ())
    job = Synthesize(DatasetLayout(dataset, format, image_format), style, size, thermal, shown, seed)
    used = len({photo.source for photo in shown.values() if photo})
    notes = [f"The backgrounds are {counted(used, 'photo')}, with whatever looked like a string covered up."]
    return run(job, Planned(dataset, digests, notes if behind else []), out, shared)


def _size(size: Size | str) -> Size:
    sides = re.fullmatch(r"\s*(\d+)\s*[xX,]\s*(\d+)\s*", size) if isinstance(size, str) else None
    pair: Sequence[Any] = [int(side) for side in sides.groups()] if sides else size
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise UsageError(f"--size must be a width and a height, such as 1024x768, not {size!r}.")
    for side in pair:
        check_number("size", side, 64, 4096, whole=True)
    return int(pair[0]), int(pair[1])


def _training_photos(source: str | Path | Dataset, out: Path) -> Dataset:
    """Labels are not needed. Where there are some, they tell of splits and of strings to cover."""
    if not isinstance(source, Dataset):
        check_apart(out, [folder := absolute(source)])
        try:
            source = scan(folder, unlabelled="background")
        except DataError:
            source = load_photos(folder)
    photos = tuple(photo for photo in source.photos if photo.split in (None, "train"))
    if not photos:
        raise DataError(
            "The backgrounds have no training photo. Validation and test photos are never borrowed."
        )
    return replace(source, photos=photos)


def _identified(photos: Sequence[Photo]) -> list[Photo]:
    """With their files' digests, so that a changed photo is noticed."""
    return [
        Photo(photo.path, photo.source, photo.size, photo.instances, identity=found.digest, part=photo.part)
        for photo, found in zip(photos, fingerprints(photos, False, Cores(1)), strict=True)
    ]


def _random(seed: int, name: str) -> Generator:
    return np.random.default_rng(xxhash.xxh3_64_intdigest(ascii((seed, name)).encode()))


@lru_cache(4)
def _background(photo: Photo, longest: int, seed: int) -> Pixels:
    try:
        pixels = images.thumbnail(photo.read(), longest)
    except Fault as fault:
        raise Fault(f"its background {photo.source} cannot be used: {fault.cause}", fault.remedy) from None
    boxes = [np.multiply(i.box, pixels.shape[1] / photo.size[0]).tolist() for i in photo.instances]
    return without_strings(pixels, _random(seed, photo.source), boxes)


class Synthesize(Job):
    command = "synthesize"
    layout: DatasetLayout
    strings = (STRING_CLASS,)

    def __init__(
        self,
        layout: DatasetLayout,
        style: Style,
        size: Size,
        thermal: float,
        backgrounds: dict[str, Photo | None],
        seed: int,
    ) -> None:
        self.layout, self.style, self.size, self.thermal = layout, style, size, thermal
        self.backgrounds, self.seed = backgrounds, seed

    def settings(self) -> dict[str, Any]:
        return self.layout.settings() | {
            "kinds": self.style.kinds,
            "size": self.size,
            "thermal": float(self.thermal),
        }

    def needs_outlines(self, photo: Photo) -> bool:
        return False

    def read(self, photo: Photo, outliner: Outliner | None) -> Sample:
        random, behind = _random(self.seed, photo.source), self.backgrounds[photo.source]
        style = replace(self.style, thermal=random.random() < self.thermal)
        view = (
            view_of(_background(behind, 2 * max(self.size), self.seed), self.size, random) if behind else None
        )
        scene = random_scene(random, self.size, style, view)
        return Sample(scene.pixels, scene.instances, matrix=None)

    def outputs(self, photo: Photo, sample: Sample, dropped: Counter[str]) -> Iterator[Output]:
        yield Output(sample, len(sample.instances), "render")
