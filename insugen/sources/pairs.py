"""Magenta pairs as labels: a photo and its drawn-on copy, side by side or in two folders."""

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
from insugen.sources.folder import relative_name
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
    same_view: bool = False
    problem: Problem | None = None

    @property
    def folders(self) -> tuple[Path, ...]:
        return tuple(file.parent for file in self.files)


def read_pairs(root: Path, pictures: list[Path], jobs: int | None, insist: bool) -> Dataset | None:
    """None if the pictures are not pairs. Unless told to `insist`, a few of them decide that."""
    groups = _partners(pictures, root)
    tried = (
        _read(files, root) for files in (groups if insist else groups[:: 1 + len(groups) // _TRIED_FIRST])
    )
    if not any(pair.instances and (pair.same_view or insist) for pair in tried):
        return None
    found = parallel_map(lambda files: _read(files, root), groups, jobs, chunk=4)
    pairs = list(progress.track(found, len(groups), "Reading pairs"))
    # A pair without strokes cannot tell which side is the photo, so it follows the others.
    votes = Counter[tuple[Path, ...]]()
    for pair in pairs:
        votes[pair.folders] += {0: -1, 1: 1, None: 0}[pair.drawn]
    photos = [
        _photo(pair, int(votes[pair.folders] < 0) if pair.drawn is None else 1 - pair.drawn, root)
        for pair in pairs
        if not pair.problem
    ]
    problems = tuple(pair.problem for pair in pairs if pair.problem)
    photos.sort(key=lambda photo: photo.source)
    return Dataset(root, "pairs", (CLASS,), tuple(photos), problems, pair_options={"polygon": "hull"})


def _split(file: Path, root: Path) -> str | None:
    folders = relative_name(file, root).split("/")[-2::-1]
    return next(filter(None, (split_named(folder, loosely=True) for folder in folders)), None)


def _partners(pictures: list[Path], root: Path) -> list[tuple[Path, ...]]:
    """Two files of one name and split make a pair. Any other file must hold both halves."""
    named = defaultdict(list)
    for file in pictures:
        named[_split(file, root), _SIDE_MARK.sub("", fold(file.stem))].append(file)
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


def _same_view(first: Pixels, second: Pixels, strokes: np.ndarray) -> bool:
    """Whether their detail agrees. The halves of one wide photo share only a horizon and its colours."""
    details = []
    for pixels in (first, second):
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
        small = cv2.resize(grey, (48, 48), interpolation=cv2.INTER_AREA)
        detail = small - cv2.GaussianBlur(small, (0, 0), 2)
        details.append(detail - np.median(detail, axis=1, keepdims=True))
    inked = cv2.resize((strokes > 0).astype(np.float32), (48, 48), interpolation=cv2.INTER_AREA)
    a, b = (detail[cv2.dilate(inked, np.ones((3, 3))) == 0] for detail in details)
    return bool(a @ b > 0.5 * np.sqrt((a @ a + a.size) * (b @ b + b.size)))


def _read(files: tuple[Path, ...], root: Path) -> _Pair:
    sides, lossless = [], []
    for file in files:
        try:
            data = read_photo(file, "whole")
            header = images.read_header(data)
            sides.append(images.decode(data, header))
            lossless.append(header.lossless)
        except Fault as fault:
            return _Pair(files, problem=fault.problem(UNREADABLE, relative_name(file, root)))
    name = relative_name(files[-1], root)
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
    pair = _Pair(
        files,
        drawn if instances else None,
        size,
        tuple(lossless),
        instances,
        _same_view(sides[0], sides[1], masks[drawn]),
    )
    if not instances and cv2.countNonZero(masks[drawn]) > 100:
        cause, remedy = "its magenta forms no closed polygon", "Close the stroke around each string."
        return replace(pair, problem=Problem("error", "label fault", name, cause, remedy))
    return pair


def _photo(pair: _Pair, plain: int, root: Path) -> Photo:
    file = pair.files[plain % len(pair.files)]
    part: Part = "whole" if len(pair.files) == 2 else "right" if plain else "left"
    split = _split(file, root)
    return Photo(
        file, relative_name(file, root), pair.size, pair.instances, split, pair.lossless[plain], part=part
    )
