"""From a detector's outputs to objects. None of this needs torch."""

import cv2
import numpy as np
import pytest
import shapely
from helpers import bar, outlined

from insugen import geometry
from insugen.dataset import Instance
from insugen.models.detector import tiling, votes

LAYOUTS = {
    "crossing": [bar((160, 128), 260, 20, 25), bar((160, 128), 220, 16, -40)],
    "touching": [bar((160, 100), 240, 22, 10), bar((164, 122), 240, 22, 10)],
    "in a row": [bar((80, 128), 120, 14, 0), bar((240, 128), 120, 14, 0)],
    "thin and upright": [bar((100, 128), 200, 5, 90), bar((200, 128), 60, 6, -88)],
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_exact_votes_give_back_their_objects(name):
    strings = [outlined(corners) for corners in LAYOUTS[name]]
    loose = [Instance(s.label, tuple(np.add(s.box, (-6, -2, 3, 5))), s.outline, "fit") for s in strings]
    defect, classes = Instance("defect", (150, 120, 163, 131)), ["insulator", "defect"]
    targets = votes.encode([*loose, defect], (320, 256), classes, classes[:1], turned=False)
    found = votes.decode(targets.present, targets.votes, (320, 256), classes, classes[:1])
    assert len(found) == 3 and found[-1].box == pytest.approx(defect.box, abs=0.01)
    for truth in loose:
        best = max(found[:2], key=lambda instance: geometry.iou(instance.polygon, truth.polygon))
        assert geometry.iou(best.polygon, truth.polygon) > 0.98
        assert best.box == pytest.approx(truth.box, abs=1)


def test_pieces_in_neighbouring_tiles_are_joined():
    string, windows = shapely.Polygon(bar((200, 100), 300, 16, 10)), [(0, 0, 200, 200), (160, 0, 400, 200)]
    pieces = [
        (Instance("a", (piece := geometry.clip(string, w)).bounds, piece, "model", score=0.9), w)
        for w in windows
    ]
    spots = [
        (Instance("b", (170, 10, 180 + n, 20), score=0.6 + n / 10), window)
        for n, window in enumerate(windows)
    ]
    sightings = [tiling.Sighting(found, window, windows.index(window)) for found, window in pieces + spots]
    joined, spot = tiling.merged(sightings, (0, 0, 400, 200))
    assert geometry.iou(joined.outline, string) > 0.99 and spot == spots[1][0]


def test_tiles_find_once_what_a_shrunk_frame_hides():
    def detector(pixels, side):
        small = cv2.resize(pixels[..., 0], None, fx=100 / side, fy=100 / side, interpolation=cv2.INTER_AREA)
        zoom = np.full(4, side / 100)
        stats = cv2.connectedComponentsWithStats((small > 200).view(np.uint8))[2][1:]
        return [Instance("a", tuple((x, y, x + w, y + h) * zoom), score=0.9) for x, y, w, h, _ in stats]

    frame = np.zeros((1200, 1600, 3), np.uint8)
    frame[500:512, 170:182] = 255
    assert tiling.find(detector, frame, None) == []
    [found] = tiling.find(detector, frame, 200)
    assert found.box == pytest.approx((170, 500, 182, 512), abs=2)
