"""Polygons back from magenta strokes that may cross, have gaps or be blurred.

Following a stroke fails at the first crossing or gap. So polygons are proposed freely, from the
cells that the strokes enclose, and the few that best explain all the stroke are kept.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product

import cv2
import numpy as np
import shapely

from insugen import geometry
from insugen.geometry import Outline, Points
from insugen.images import Pixels

_FAINTEST = 55  # added magenta
_GAPS = (0, 2, 4, 7)  # radii by which strokes are thickened, to close gaps of twice that
_LEAST_SUPPORT = 0.6  # the share of a polygon's edge that must be drawn
_LEAST_OWN = 0.3  # the share of its stroke that no other polygon accounts for
_NEAR = 1.5  # pixels from a stroke, within which an edge counts as drawn
_MOST_SEEDS = 48  # bounds the search in a tangle of strokes
_MOST_PROPOSALS = 300
_SAME_SEED = 0.88  # IoU
_SPECK, _SHORT_EDGE = 16, 24  # pixels across, and around
_MANY_PIECES = 60
# Costs, in pixels of stroke left unexplained.
_PER_POLYGON = 14
_PER_EDGE_PIXEL = 0.3  # so that no stroke is used twice without need
_PER_UNDRAWN_PIXEL = 1.0


def added_magenta(drawn: Pixels, plain: Pixels | None = None) -> np.ndarray:
    """How much more magenta each pixel is than in the `plain` photo, from 0 to 255."""
    tint = _tint(drawn)
    return np.minimum(tint + 35, tint - (0 if plain is None else _tint(plain))).clip(0, 255).astype(np.uint8)


def strokes(drawn: Pixels, plain: Pixels | None = None, haze: float = 0) -> np.ndarray:
    """A uint8 mask of the magenta in `drawn` that is not in the `plain` photo.

    What is under the share `haze` of the picture's strongest magenta is left out.
    """
    added = added_magenta(drawn, plain)
    # JPEG spreads a stroke's colour, so each pixel is held against the strongest one near it.
    peak = cv2.dilate(added, np.ones((5, 5), np.uint8))
    return ((added > max(_FAINTEST, haze * added.max())) & (added > peak // 2)).view(np.uint8)


def _tint(pixels: Pixels) -> np.ndarray:
    red, green, blue = cv2.split(pixels)
    return np.minimum(red, blue).astype(np.int16) - green


def read_polygons(mask: np.ndarray) -> list[tuple[Outline, float]]:
    """Each polygon in a mask of strokes, with the share of its edge that is drawn."""
    mask, reach = _without_specks(mask), _GAPS[-1] + 2
    count, clusters, stats, _ = cv2.connectedComponentsWithStats(_thickened(mask, reach))
    frame = geometry.frame((mask.shape[1], mask.shape[0]))
    found = []
    for label in range(1, count):
        left, top, width, height = stats[label, :4].tolist()
        window = np.s_[top : top + height, left : left + width]
        own = mask[window] & (clusters[window] == label)
        if cv2.countNonZero(own) > _PER_POLYGON and not _is_ragged(own):
            offset = geometry.shift(left, top)
            cluster = _Cluster(own, geometry.move_box(frame, geometry.shift(-left, -top)))
            found += [
                (
                    geometry.clip(geometry.move_outline(cluster.centred(proposal), offset), frame),
                    proposal.support,
                )
                for proposal in cluster.polygons()
            ]
    return [(outline, round(support, 3)) for outline, support in found if outline.area > 4]


def _without_specks(mask: np.ndarray) -> np.ndarray:
    """A weak generator sprinkles magenta, and thickened specks would enclose polygons anywhere."""
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(mask)
    long = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1) > _SPECK
    return mask & long[pieces] if np.count_nonzero(~long) > _MANY_PIECES else mask


def _is_ragged(mask: np.ndarray) -> bool:
    """Strokes have few and long edges, even where they cross. Blotches have many short ones."""
    edges = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    return len(edges) > _MANY_PIECES and np.median([len(edge) for edge in edges]) < _SHORT_EDGE


def _thickened(mask: np.ndarray, radius: int) -> np.ndarray:
    return cv2.dilate(mask, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2))


@dataclass(frozen=True)
class _Proposal:
    polygon: Outline
    explains: np.ndarray  # for each stroke pixel, the length of stroke that the polygon accounts for
    cost: float
    support: float


class _Cluster:
    """Strokes that lie near one another, in a window of their own."""

    def __init__(self, mask: np.ndarray, frame: geometry.Box) -> None:
        self._mask, self._frame = mask, frame
        self._rows, self._columns = np.nonzero(mask)
        self._distance = cv2.distanceTransform(1 - mask, cv2.DIST_L2, 3)
        edges = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        self._width = min(2 * len(self._rows) / (sum(cv2.arcLength(edge, True) for edge in edges) + 1), 40)

    def polygons(self) -> list[_Proposal]:
        shapes = list(self._seeds())
        hulls = _unlike([shape.convex_hull for shape in shapes])
        found = self._proposals(hulls)
        if (
            found
            and max(proposal.explains.sum() for proposal in found) > 0.98 * len(self._rows) / self._width
        ):
            best = max(found, key=lambda proposal: proposal.explains.sum() - proposal.cost)
            if best.support > 0.97:
                return [best]  # the usual case: one convex polygon, alone
        # A string that others cut into cells is the hull of two or three of them.
        pairs = self._proposals(_distinct([_hull(*pair) for pair in combinations(hulls, 2)]))
        larger = [_hull(pair.polygon, hull) for pair, hull in product(pairs[:12], hulls[:12])]
        concave = _unlike([shape for shape in shapes if shape.area < 0.97 * shape.convex_hull.area])
        convex = [*found, *pairs, *self._proposals(_distinct(larger))]
        # Convex ones alone first: the outer edge of a whole tangle is a trap that the search cannot leave.
        readings = [_choose(convex)]
        if others := self._proposals(concave, concave=True):
            readings.append(_choose(convex + others))
        return max(readings, key=_worth)

    def _seeds(self) -> Iterator[Outline]:
        """Enclosed cells and whole pieces of stroke, each with its edge moved to the stroke's middle."""
        for gap in _GAPS:
            contours, tree = cv2.findContours(
                _thickened(self._mask, gap), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
            )
            links = sorted(zip(contours, tree[0, :, 3], strict=True), key=lambda link: -len(link[0]))
            for contour, parent in links[:_MOST_SEEDS]:
                if len(contour) < 3:
                    continue
                shape, inset = (
                    geometry.valid(shapely.Polygon(contour[:, 0] + 0.5)),
                    gap + self._width / 2 - 0.5,
                )
                shapes = (
                    [shape.buffer(inset)]
                    if parent >= 0
                    else [shape.convex_hull.buffer(-inset), shape.buffer(-inset)]
                )
                yield from (shape for shape in shapes if shape.area > 4)

    def _proposals(self, polygons: list[Outline], concave: bool = False) -> list[_Proposal]:
        scored = (self._proposal(polygon, concave) for polygon in polygons)
        return sorted(filter(None, scored), key=lambda p: p.cost - p.explains.sum())[:_MOST_PROPOSALS]

    def _proposal(self, polygon: Outline, concave: bool) -> _Proposal | None:
        edge = self._edge_points(polygon)
        columns, rows = edge.astype(int).clip(0, np.subtract(self._mask.shape[::-1], 1)).T
        # Where the frame cuts a string, its stroke may end there.
        open_ended = (np.minimum(edge - self._frame[:2], self._frame[2:] - edge) < self._width + 1).any(
            axis=1
        )
        undrawn = int(np.count_nonzero((self._distance[rows, columns] > _NEAR) & ~open_ended))
        support = 1 - undrawn / len(edge)
        if support < _LEAST_SUPPORT:
            return None
        band = np.zeros_like(self._mask)
        rings = [np.rint((ring - 0.5) * 8).astype(np.int32) for ring in geometry.rings_of(polygon)]
        cv2.polylines(band, rings, True, 1, round(self._width) + 2, shift=3)
        explains = band[self._rows, self._columns].astype(np.float32) / self._width
        # Of two readings that explain the same strokes, take the one with polygons of like size.
        cost = _PER_POLYGON + _PER_EDGE_PIXEL * len(edge) + _PER_UNDRAWN_PIXEL * undrawn
        cost += 4 * (polygon.area / self._mask.size) ** 2
        # The outer edge of two strings that touch is a concave shape too, and must not win.
        return _Proposal(polygon, explains, cost + concave * (_PER_POLYGON + 0.03 * len(edge)), support)

    @staticmethod
    def _edge_points(polygon: Outline) -> Points:
        """About one point for each pixel of the edge."""
        parts = []
        for ring in geometry.rings_of(polygon):
            closed = np.concatenate([ring, ring[:1]])
            along = np.concatenate([[0], np.linalg.norm(np.diff(closed, axis=0), axis=1).cumsum()])
            parts.append([np.interp(np.arange(0, along[-1]), along, axis) for axis in closed.T])
        return np.concatenate(parts, axis=1).T

    def centred(self, proposal: _Proposal) -> Outline:
        """The polygon, grown or shrunk until its stroke lies as much inside it as outside."""
        own = np.flatnonzero(proposal.explains)
        own = own[:: 1 + len(own) // 400]
        polygon, x, y = proposal.polygon, self._columns[own] + 0.5, self._rows[own] + 0.5
        distances = shapely.distance(shapely.points(x, y), polygon.boundary)
        outward = np.where(shapely.contains_xy(polygon, x, y), -distances, distances)
        return shapely.simplify(polygon.buffer(outward.mean(), join_style="mitre"), 0.3)


def _hull(first: Outline, second: Outline) -> Outline:
    points = shapely.get_coordinates([first, second]).astype(np.float32)
    return shapely.Polygon(cv2.convexHull(points)[:, 0])


def _unlike(seeds: list[Outline]) -> list[Outline]:
    """The largest seeds. Each width of gap finds a cell again, and the first finding is the sharpest."""
    kept: list[Outline] = []
    for seed in seeds:
        rivals = (other for other in kept if 0.8 < seed.area / other.area < 1.25 and seed.intersects(other))
        if all(geometry.iou(seed, other) < _SAME_SEED for other in rivals):
            kept.append(seed)
    return sorted(kept, key=lambda seed: -seed.area)[:_MOST_SEEDS]


def _distinct(polygons: list[Outline]) -> list[Outline]:
    keyed = {(*np.rint(polygon.bounds).tolist(), round(polygon.area / 8)): polygon for polygon in polygons}
    return list(keyed.values())


def _worth(chosen: list[_Proposal]) -> float:
    if not chosen:
        return 0.0
    return float(np.max([p.explains for p in chosen], axis=0).sum()) - sum(p.cost for p in chosen)


def _choose(proposals: list[_Proposal]) -> list[_Proposal]:
    """The set that explains the most stroke for its cost, found by exchanging up to two at a time."""
    if not proposals:
        return []
    # The last row stands for no polygon.
    explains = np.array([*(p.explains for p in proposals), np.zeros_like(proposals[0].explains)])
    costs, none = np.array([*(p.cost for p in proposals), 0]), len(proposals)

    def worth(chosen: list[int]) -> float:
        return _worth([proposals[index] for index in chosen])

    def with_best_two(kept: list[int]) -> list[int]:
        new = explains[:, ~explains[[*kept, none]].any(axis=0)]
        gains = new.sum(axis=1) - costs
        both = gains[:, None] + gains - new @ (new > 0).T.astype(np.float32)
        return kept + [int(index) for index in np.unravel_index(both.argmax(), both.shape) if index != none]

    chosen: list[int] = []
    while True:
        removals = [(), *combinations(chosen[-8:], 1), *combinations(chosen[-8:], 2)]
        best = max(
            (with_best_two([i for i in chosen if i not in removed]) for removed in removals), key=worth
        )
        if worth(best) < worth(chosen) + 0.01:
            return _without_patches([proposals[index] for index in sorted(chosen)])
        chosen = best


def _without_patches(chosen: list[_Proposal]) -> list[_Proposal]:
    """A polygon made mostly of other polygons' strokes only patches a place where those fit badly."""
    for proposal in sorted(chosen, key=lambda p: p.explains.sum()):
        others = [other for other in chosen if other is not proposal]
        own = _worth(chosen) - _worth(others) + proposal.cost
        if own < _LEAST_OWN * proposal.explains.sum():
            chosen = others
    return chosen
