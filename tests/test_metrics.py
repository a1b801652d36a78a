"""Matching and average precision, against pycocotools and sums done by hand."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from helpers import bar, outlined
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from insugen import geometry
from insugen.dataset import Instance
from insugen.scoring.metrics import AveragePrecision, Case, average_precisions, match, outcomes
from insugen.scoring.rotation import Turned, curves

both_shapes = pytest.mark.parametrize("shape", ["upright", "rectangle"])


def string(left, score=None, angle=0, length=100, **more):
    return replace(outlined(bar((left + length / 2, 100), length, 10, angle)), score=score, **more)


def precision(truths, found, shape="upright"):
    return match([Case("a", truths, found)], "insulator", shape).average_precision()


@both_shapes
def test_a_hit_a_false_alarm_and_a_hit(shape):
    found = [string(0, 0.9), string(400, 0.8), string(200, 0.7)]
    matches = match([Case("a", [string(0), string(200)], found)], "insulator", shape)
    assert matches.average_precision().ap50 == pytest.approx((51 + 50 * 2 / 3) / 101, abs=1e-4)
    assert [matches.at(score) for score in (0.95, 0.8, 0.7)] == [(0, 2, 0), (1, 1, 1), (2, 0, 1)]
    assert np.allclose(matches.curve(), [[0.9, 0.8, 0.7], [1, 1 / 2, 2 / 3], [0.5, 0.5, 1]])


@both_shapes
def test_an_overlap_of_0_78_passes_six_of_ten_thresholds(shape):
    assert precision([string(0)], [string(12.36, 0.9)], shape) == AveragePrecision(1, 1, 0, 0.6)


def test_the_other_diagonal_has_the_same_box_but_not_the_same_rectangle():
    case = Case("a", [string(0, angle=30)], [string(0, 0.9, -30)])
    upright, rectangle = average_precisions([case], "insulator")
    assert (upright.ap90, rectangle.ap50) == (1, 0)


def test_box_only_strings_are_ignored_by_rectangle():
    truths = [string(0), Instance("insulator", string(400).box)]
    assert precision(truths, [string(400, 0.8), string(0, 0.7)], "rectangle").ap50 == 1


@both_shapes
def test_difficult_follows_voc(shape):
    truths = [string(0), string(200, difficult=True), string(400), string(420, difficult=True)]
    found = [
        string(200, 0.9),  # on a difficult label: ignored
        string(205, 0.8),  # and so is a second one
        string(220, 0.7, length=20),  # inside it, at IoU 0.2: a false alarm
        string(415, 0.6),  # IoU 0.74 with a label, but 0.90 with a difficult one: ignored
        string(0, 0.5),
    ]
    matches = match([Case("a", truths, found)], "insulator", shape)
    assert matches.at(0) == (1, 1, 1)
    assert matches.average_precision().ap50 == pytest.approx(51 * 0.5 / 101, abs=1e-4)


@both_shapes
def test_no_labels_give_no_score_and_no_predictions_give_zero(shape):
    assert precision([], [string(0, 0.9)], shape) is None
    assert precision([string(0)], [], shape).ap50 == 0


def test_every_prediction_of_a_crowded_picture_counts():
    truths = [string(200 * n) for n in range(150)]
    assert precision(truths, [replace(truth, score=0.9) for truth in truths]).ap50 == 1


def random_cases(seed):
    """Labels that overlap, a fifth of them crowds, with none to two guesses at each and some inside them."""
    random, cases = np.random.default_rng(seed), []
    for photo in range(8):
        boxes = np.sort(random.uniform(0, 150, (photo, 2, 2)), axis=1).reshape(-1, 4) + np.array(
            [0, 0, 20, 20]
        )
        guesses = np.repeat(boxes, random.integers(0, 3, photo), axis=0)
        guesses += random.uniform(-8, 8, guesses.shape)
        inside = [[*box[:2], *(box[:2] + 12)] for box in boxes[::2] + 3]
        found = [
            replace(outlined(geometry.corners(box)), score=random.random()) for box in [*guesses, *inside]
        ]
        truths = [replace(outlined(geometry.corners(box)), crowd=random.random() < 0.2) for box in boxes]
        cases.append(Case(str(photo), truths, found))
    return cases


def by_pycocotools(cases):
    def entries(side):
        members = [(n, i) for n, case in enumerate(cases) for i in getattr(case, side)]
        return [
            {"id": number, "image_id": n, "category_id": 1, "iscrowd": int(i.crowd), "score": i.score}
            | {"bbox": [*i.box[:2], i.box[2] - i.box[0], i.box[3] - i.box[1]], "area": i.polygon.area}
            for number, (n, i) in enumerate(members, 1)
        ]

    truth = COCO()
    truth.dataset = {"info": {}, "images": [{"id": n} for n in range(len(cases))], "categories": [{"id": 1}]}
    truth.dataset["annotations"] = entries("truths")
    truth.createIndex()
    scoring = COCOeval(truth, truth.loadRes(entries("found")), "bbox")
    scoring.evaluate(), scoring.accumulate()
    return scoring.eval["precision"][:, :, 0, :, -1].mean(axis=1)  # by IoU, and by all, small, medium, large


@pytest.mark.parametrize("seed", range(12))
def test_scores_are_those_of_pycocotools(seed):
    cases = random_cases(seed)
    expected = by_pycocotools(cases)
    for shape in ("upright", "rectangle"):
        own = match(cases, "insulator", shape).average_precision()
        assert [own.ap50, own.ap70, own.ap90, own.ap50_95] == pytest.approx(
            [*expected[[0, 4, 8], 0], expected[:, 0].mean()], abs=1e-4
        )


def test_a_hit_has_the_size_of_its_label_and_a_false_alarm_its_own():
    truths = [string(0, length=100), string(400, length=300)]
    matches = match(
        [Case("a", truths, [string(0, 0.9, length=120), string(900, 0.8, length=120)])], "insulator"
    )
    assert (matches.sized(0, 1024).at(0), matches.sized(1024, 9216).at(0)) == ((1, 0, 0), (0, 1, 1))


def test_a_false_alarm_on_a_missed_label_is_one_confusion():
    truths = [string(0), string(200, label="damper"), string(400)]
    found = [string(0, 0.9), string(200, 0.9), string(600, 0.4, label="damper"), string(400, 0.4)]
    assert Counter(outcomes(Case("a", truths, found), {"insulator": 0.5, "damper": 0.3})) == Counter(
        [("insulator", "insulator"), ("damper", "insulator"), (None, "damper"), ("insulator", None)]
    )


def test_only_the_levelled_string_counts_in_a_curve_and_only_once():
    truths = [string(0, levelled=True), string(0, levelled=True), string(200)]
    found = {-3: [string(200, 0.9)], 0: [string(0, 0.9)], 3: [string(0, 0.4)]}
    curve = curves([Turned("a", truths, own, "L", angle) for angle, own in found.items()])["L"]
    assert (curve.strings, curve.angles, curve.recall) == (1, [-3, 0, 3], [0, 1, 0])
