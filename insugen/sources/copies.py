"""Copies that do not look alike as a whole: turned or cropped photos, and one object pasted into many.

Corners (ORB) propose pairs and the map between them. The pixels then decide: under that map a copy agrees in
its fine detail, whereas another view of the same place, or another string of the same make, does not.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import simplejpeg

from insugen import images, progress
from insugen.dataset import Photo
from insugen.errors import Fault, Problem, counted, listed
from insugen.images import Pixels
from insugen.parallel import Workers, parallel_map
from insugen.sources.groups import Groups

MANY = 3  # photos that must share an object before it is reported

_PHOTO_SIDE, _OBJECT_DIAGONAL = 400, 400  # pixels, at which they are compared
_SMALLEST_OBJECT = 96  # pixels of diagonal; a smaller one has too little detail to be told from its like
_OBJECTS_PER_PHOTO = 2  # the largest
_PHOTO_CORNERS, _OBJECT_CORNERS = 300, 120
_EDGE, _MARGIN = 16, 20  # pixels: no corner is found this near a picture's edge, so objects get a margin
_SORTINGS, _NEAR_BITS = 10, 48
_CANDIDATES, _FEWEST_VOTES, _FEWEST_INLIERS = 5, 2, 8
_SAME, _UNRELATED = 0.85, 0.3  # correlations of detail
_OVERLAP = 0.6  # of the smaller photo, that a copy shares with its original
_EXTENT = 0.25  # of an object's length, that the shared corners span
_BLACK = 8  # grey levels; turning leaves black corners
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).sum(axis=1, dtype=np.uint8)


def find_copies(
    photos: Sequence[Photo], groups: Groups, workers: Workers, jobs: int | None
) -> tuple[list[tuple[int, int]], list[Problem]]:
    """The pairs of photos that are copies, beyond those in `groups`, and a warning of each finding."""
    # One picture stands for all that insugen made of a photo.
    standing: dict[str, int] = {}
    for number in sorted(range(len(photos)), key=lambda number: photos[number].augmented):
        standing.setdefault(photos[number].identity or photos[number].source, number)
    numbers = sorted(standing.values())
    if len(numbers) < 2:
        return [], []
    made = workers.map(_views, [photos[number] for number in numbers], max(1, min(16, len(numbers) // 16)))
    views = list(zip(numbers, progress.track(made, len(numbers), "Looking for copies"), strict=True))
    wholes = [(number, view) for number, own in views for view in own[:1]]
    copies = [(wholes[a][0], wholes[b][0]) for a, b in _pairs(wholes, groups, _is_copy, jobs)]
    problems = [_copy_warning(photos[first], photos[second]) for first, second in sorted(copies)]
    objects = [(number, view) for number, own in views for view in own[1:]]
    same_object = Groups(len(objects))
    for first, second in _pairs(objects, groups, _is_pasted, jobs):
        same_object.join(first, second)
    for members in same_object.members():
        hosts = sorted({objects[member][0] for member in members})
        if len(set(map(groups.leader, hosts))) >= MANY:
            problems.append(_pasted_warning(objects[members[0]][1].label, [photos[host] for host in hosts]))
    return copies, problems


def _copy_warning(first: Photo, second: Photo) -> Problem:
    cause = f"it and {first.source} are one picture, turned or cropped"
    if (first.split or "train") != (second.split or "train"):
        cause += f", but lie in {second.split or 'train'} and {first.split or 'train'}"
    remedy = "Remove one, or name it ORIGINAL__copy so that every split keeps the two together."
    return Problem("warning", "turned or cropped copy", second.source, cause, remedy)


def _pasted_warning(label: str, hosts: Sequence[Photo]) -> Problem:
    splits = Counter(photo.split for photo in hosts if photo.split)
    where = f" ({', '.join(f'{count:,} in {split}' for split, count in splits.items())})" if splits else ""
    others = listed(photo.source for photo in hosts[1:])
    cause = f"one '{label}' is pasted into {counted(len(hosts), 'photo')}{where}: this one, {others}"
    remedy = "A detector learns it by heart, so scores on these photos flatter. Keep them in train."
    return Problem("warning", "pasted object", hosts[0].source, cause, remedy)


@dataclass(frozen=True)
class _View:
    """A photo or an object, reduced and grey."""

    jpeg: bytes  # a tenth of the pixels' memory
    points: np.ndarray  # (n, 2)
    descriptors: np.ndarray  # (2, n, 32): as it is, and mirrored
    label: str = ""

    @property
    def pixels(self) -> Pixels:
        return simplejpeg.decode_jpeg(self.jpeg, "GRAY")[..., 0]


def _view(grey: Pixels, corners: int, levels: int, label: str = "") -> _View:
    orb = cv2.ORB.create(corners, 1.25, levels, _EDGE, scoreType=cv2.ORB_FAST_SCORE, fastThreshold=12)
    jpeg = simplejpeg.encode_jpeg(np.ascontiguousarray(grey)[..., None], 92, "GRAY")
    found, plain = orb.detectAndCompute(grey, None) if min(grey.shape) > 2 * _EDGE else ((), np.zeros(0))
    last = grey.shape[1] - 1
    opposite = [
        cv2.KeyPoint(last - k.pt[0], k.pt[1], k.size, (180 - k.angle) % 360, 0, k.octave, number)
        for number, k in enumerate(found)
    ]
    kept, mirrored = orb.compute(cv2.flip(grey, 1), opposite) if found else ((), np.zeros(0))
    if not (both := [k.class_id for k in kept]):
        return _View(jpeg, np.zeros((0, 2), np.float32), np.zeros((2, 0, 32), np.uint8), label)
    points = np.array([found[number].pt for number in both], np.float32)
    return _View(jpeg, points, np.stack([plain[both], mirrored]), label)


def _views(photo: Photo) -> list[_View]:
    """The photo's own, then those of its largest real objects."""
    diagonals = [
        (math.dist(i.box[:2], i.box[2:]), n) for n, i in enumerate(photo.instances) if not i.synthetic
    ]
    largest = [
        one for one in sorted(diagonals, reverse=True)[:_OBJECTS_PER_PHOTO] if one[0] >= _SMALLEST_OBJECT
    ]
    zoom = max([_PHOTO_SIDE / max(photo.size), *(0.8 * _OBJECT_DIAGONAL / length for length, _ in largest)])
    try:
        data = photo.read()
        pixels = images.decode(
            data, images.read_header(data), at_least=math.ceil(min(zoom, 1) * min(photo.size))
        )
    except Fault:
        return []
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    views, zoom = [_view(images.shrink(grey, _PHOTO_SIDE), _PHOTO_CORNERS, 5)], grey.shape[1] / photo.size[0]
    for length, number in largest:
        instance, scale = photo.instances[number], min(1.0, _OBJECT_DIAGONAL / (length * zoom))
        left, top, right, bottom = (
            (np.multiply(instance.box, zoom) + np.array([-1, -1, 1, 1]) * _MARGIN / scale)
            .clip(0)
            .round()
            .astype(int)
        )
        crop = grey[top:bottom, left:right]
        if crop.size:
            crop = images.shrink(crop, round(max(crop.shape) * scale))
            views.append(_view(crop, _OBJECT_CORNERS, 2, instance.label))
    return views


def _pairs(
    owned: Sequence[tuple[int, _View]], groups: Groups, test: Callable[[_Overlay], bool], jobs: int | None
) -> list[tuple[int, int]]:
    """The pairs of views that pass the test. Each view comes with its photo's number."""
    views = [view for _, view in owned]

    def passes(candidate: tuple[int, int, bool]) -> bool:
        overlay = _overlay(views[candidate[0]], views[candidate[1]], candidate[2])
        return overlay is not None and test(overlay)

    candidates = _candidates(views, np.array([groups.leader(number) for number, _ in owned])) if views else []
    results = parallel_map(passes, candidates, jobs, threads=True)
    return list(dict.fromkeys(pair[:2] for pair, passed in zip(candidates, results, strict=True) if passed))


def _candidates(views: Sequence[_View], kin: np.ndarray) -> list[tuple[int, int, bool]]:
    """For each view, those of another `kin` with most corners like its own, and whether mirrored."""
    counts = [len(view.points) for view in views]
    descriptors = np.concatenate([view.descriptors for view in views], axis=1).reshape(-1, 32)
    owners = np.tile(np.repeat(np.arange(len(views)), counts), 2)
    found = []
    # Like descriptors agree in some few bytes, so sorting by those brings them next to each other.
    for sorting in range(_SORTINGS):
        keys = np.ascontiguousarray(descriptors[:, (sorting + 11 * np.arange(8)) % 32]).view(">u8").ravel()
        order = np.argsort(keys := keys.astype(np.uint64))
        first_bytes = keys[order] >> np.uint64(40)
        for step in (1, 2, 3):
            same = np.flatnonzero(first_bytes[step:] == first_bytes[:-step])
            a, b = np.sort([order[same], order[same + step]], axis=0)
            usable = (kin[owners[a]] != kin[owners[b]]) & (a < sum(counts))
            a, b = a[usable], b[usable]
            near = _BITS[descriptors[a] ^ descriptors[b]].sum(axis=1) < _NEAR_BITS
            found.append(a[near] * len(owners) + b[near])
    a, b = np.divmod(np.unique(np.concatenate(found)), max(1, len(owners)))
    low, high = np.sort([owners[a], owners[b]], axis=0)
    pairs, votes = np.unique((low * len(views) + high) * 2 + (b >= sum(counts)), return_counts=True)
    chosen, taken = [], Counter[int]()
    for pair in pairs[np.argsort(-votes, kind="stable")[: np.count_nonzero(votes >= _FEWEST_VOTES)]].tolist():
        first, second = divmod(pair // 2, len(views))
        if min(taken[first], taken[second]) < _CANDIDATES:
            taken.update((first, second))
            chosen.append((first, second, bool(pair % 2)))
    return chosen


@dataclass(frozen=True)
class _Overlay:
    """Two views, one laid on the other."""

    details: tuple[np.ndarray, np.ndarray]
    shared: np.ndarray  # where both have picture
    overlap: float  # the share of the smaller that this is
    corners: np.ndarray  # those that they have in common

    def correlation(self, where: np.ndarray | bool = True) -> float:
        a, b = (detail[self.shared & where] for detail in self.details)
        return float(a @ b / np.sqrt((a @ a) * (b @ b) + 1e-6))


def _overlay(first: _View, second: _View, mirrored: bool) -> _Overlay | None:
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, True).match(
        first.descriptors[int(mirrored)], second.descriptors[0]
    )
    pairs = np.array([(m.queryIdx, m.trainIdx) for m in matches if m.distance < 64]).reshape(-1, 2)
    if len(pairs) < _FEWEST_INLIERS:
        return None
    sign = np.array([-1 if mirrored else 1, 1], np.float32)
    here, there = first.points[pairs[:, 0]], second.points[pairs[:, 1]]
    matrix, inliers = cv2.estimateAffinePartial2D(here * sign, there, ransacReprojThreshold=3, maxIters=300)
    if matrix is None or inliers.sum() < _FEWEST_INLIERS:
        return None
    matrix[:, :2] *= sign
    scale, corners = math.hypot(*matrix[:, 0]), there[inliers.ravel() > 0]
    if not 0.3 < scale < 3:
        return None
    moving, still = first.pixels, second.pixels
    if scale > 1:  # compared in the coarser of the two
        moving, still, scale, corners = still, moving, 1 / scale, here[inliers.ravel() > 0]
        matrix = cv2.invertAffineTransform(matrix)
    size, seen = still.shape[::-1], [_seen(pixels) for pixels in (moving, still)]
    moved = cv2.warpAffine(_detail(moving, 1 / scale), matrix, size)
    shared = cv2.warpAffine(seen[0], matrix, size, flags=cv2.INTER_NEAREST) & seen[1]
    overlap = shared.sum() / max(1, min(seen[0].sum() * scale**2, seen[1].sum()))
    shared = cv2.erode(shared, np.ones((9, 9), np.uint8), borderValue=0)
    return _Overlay((moved, _detail(still, 1)), shared > 0, overlap, corners)


def _seen(pixels: Pixels) -> np.ndarray:
    return cv2.morphologyEx((pixels > _BLACK).view(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))


def _detail(pixels: Pixels, coarseness: float) -> np.ndarray:
    fine, broad = (
        cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), sigma * coarseness) for sigma in (1, 3)
    )
    return fine - broad


def _is_copy(overlay: _Overlay) -> bool:
    return overlay.overlap > _OVERLAP and overlay.correlation() > _SAME


def _is_pasted(overlay: _Overlay) -> bool:
    """The same along much of its length, on another background."""
    length = math.hypot(*np.subtract(overlay.shared.shape, 2 * _MARGIN))
    centre, sides, angle = cv2.minAreaRect(overlay.corners)
    if max(sides) < _EXTENT * length:
        return False
    # The string goes on past the corners, so the background lies only beside them.
    band = [4 * length if side == max(sides) else side + 16 for side in sides]
    body, near = (
        cv2.fillConvexPoly(np.zeros(overlay.shared.shape, np.uint8), points.round().astype(np.int32), 1)
        for points in (cv2.convexHull(overlay.corners), cv2.boxPoints((centre, band, angle)))
    )
    ground = overlay.shared & (near == 0)
    # Plain sky says nothing either way.
    textured = ground.any() and max(np.abs(detail[ground]).mean() for detail in overlay.details) > 1
    return (
        bool(textured) and overlay.correlation(body > 0) > _SAME and overlay.correlation(ground) < _UNRELATED
    )
