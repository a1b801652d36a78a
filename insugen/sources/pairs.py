"""Magenta pairs as labels: a photo and its drawn-on copy, side by side or in two folders."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from insugen import images, progress
from insugen.dataset import Dataset, Instance, Part, Photo, read_photo, split_named
from insugen.errors import UNREADABLE, Fault, Problem
from insugen.images import Pixels
from insugen.outlines.magenta_reading import read_polygons, strokes
from insugen.parallel import parallel_map
from insugen.sources.listing import Listing
from insugen.sources.matching import fold

CLASS = "insulator"
_SIDE_MARK = re.compile(r"[-_]((real|fake)_)?[ab]$")
_TRIED_FIRST = 12  # pictures that must show a pair before a folder is decoded whole


@dataclass(frozen=True)
class _Pair:
    files: tuple[Path, ...]
    drawn: int | None = None  # which of the two has the strokes; None if neither has any
    size: tuple[int, int] = (0, 0)
    lossless: tuple[bool, ...] = ()
    instances: tuple[Instance, ...] = ()
    problem: Problem | None = None

    @property
    def folders(self) -> tuple[Path, ...]:
        return tuple(file.parent for file in self.files)


def read_pairs(listing: Listing, jobs: int | None, insist: bool) -> Dataset | None:
    """None if the pictures are not pairs. Unless told to `insist`, a few of them decide that."""
    groups = _partners(listing)
    tried = groups if insist else groups[:: 1 + len(groups) // _TRIED_FIRST]
    if not any(_read(files, listing).instances for files in tried):
        return None
    found = parallel_map(lambda files: _read(files, listing), groups, jobs, chunk=4)
    pairs = list(progress.track(found, len(groups), "Reading pairs"))
    # A pair without strokes cannot tell which side is the photo, so it follows the others.
    votes = Counter[tuple[Path, ...]]()
    for pair in pairs:
        votes[pair.folders] += {0: -1, 1: 1, None: 0}[pair.drawn]
    photos = [
        _photo(pair, int(votes[pair.folders] < 0) if pair.drawn is None else 1 - pair.drawn, listing)
        for pair in pairs
        if not pair.problem
    ]
    problems = tuple(pair.problem for pair in pairs if pair.problem)
    return Dataset(listing.root, "pairs", (CLASS,), tuple(sorted(photos, key=lambda p: p.source)), problems)


def _split(file: Path, listing: Listing) -> str | None:
    folders = listing.name(file).split("/")[-2::-1]
    words = (word for folder in folders for word in (re.sub("[AB]$", "", folder), *re.split("[-_]", folder)))
    return next(filter(None, map(split_named, words)), None)


def _partners(listing: Listing) -> list[tuple[Path, ...]]:
    """Two files of one name and split make a pair. Any other file must hold both halves."""
    named = defaultdict(list)
    for file in listing.photos:
        named[_split(file, listing), _SIDE_MARK.sub("", fold(file.stem))].append(file)
    groups: list[tuple[Path, ...]] = []
    for files in named.values():
        nearby = defaultdict(list)
        for file in files:
            nearby[file.parent.parent if len(files) > 2 else None].append(file)
        for members in nearby.values():
            groups += [tuple(members)] if _are_partners(members) else [(file,) for file in members]
    return groups


def _are_partners(files: list[Path]) -> bool:
    if len(files) != 2:
        return False
    try:
        return _alike(*(images.thumbnail(read_photo(file, "whole"), 64) for file in files))
    except Fault:
        return True  # reported when the pair is read


def _alike(first: Pixels, second: Pixels) -> bool:
    """Loosely, since a generator repaints the photo."""
    a, b = (cv2.resize(p, (24, 24), interpolation=cv2.INTER_AREA).astype(np.float32) for p in (first, second))
    difference = np.abs(a - b)
    return bool(np.median(difference) < 6 or np.median(difference) < 0.5 * min(a.std(), b.std()))


def _read(files: tuple[Path, ...], listing: Listing) -> _Pair:
    sides, lossless = [], []
    for file in files:
        try:
            data = read_photo(file, "whole")
            header = images.read_header(data)
            sides.append(images.decode(data, header))
            lossless.append(header.lossless)
        except Fault as fault:
            return _Pair(files, problem=fault.problem(UNREADABLE, listing.name(file)))
    name = listing.name(files[-1])
    if len(files) == 1:
        half = sides[0].shape[1] // 2
        sides, lossless = [sides[0][:, :half], sides[0][:, -half:]], lossless * 2
        if not half or not _alike(*sides):
            cause, remedy = "left out: it has no partner, and its halves differ", "Add its partner."
            return _Pair(files, problem=Problem("warning", "unlabelled photo", name, cause, remedy))
    if sides[0].shape != sides[1].shape:
        cause = "it is {1}x{0}, but its partner is {4}x{3}".format(*sides[1].shape, *sides[0].shape)
        return _Pair(files, problem=Problem("error", "label fault", name, cause, "Resize one of them."))
    masks = [strokes(sides[0], sides[1]), strokes(sides[1], sides[0])]
    drawn = int(cv2.countNonZero(masks[1]) >= cv2.countNonZero(masks[0]))
    instances = tuple(
        Instance(CLASS, outline.bounds, outline, "label") for outline, _ in read_polygons(masks[drawn])
    )
    size = sides[0].shape[1], sides[0].shape[0]
    pair = _Pair(files, drawn if instances else None, size, tuple(lossless), instances)
    if not instances and cv2.countNonZero(masks[drawn]) > 100:
        cause, remedy = "its magenta forms no closed polygon", "Close the stroke around each string."
        return replace(pair, problem=Problem("error", "label fault", name, cause, remedy))
    return pair


def _photo(pair: _Pair, plain: int, listing: Listing) -> Photo:
    file = pair.files[plain % len(pair.files)]
    part: Part = "whole" if len(pair.files) == 2 else "right" if plain else "left"
    split = _split(file, listing)
    return Photo(file, listing.name(file), pair.size, pair.instances, split, pair.lossless[plain], part=part)
