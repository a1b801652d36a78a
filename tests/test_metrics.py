from dataclasses import replace

import numpy as np
import pytest
from helpers import bar, outlined

from insugen import geometry
from insugen.dataset import Instance
from insugen.scoring.precision import Case, class_precisions, rectangle_precision, upright_precision
from insugen.scoring.rotation import Turned, curves


def string(left, score=None, angle=0, **more):
    return replace(outlined(bar((left + 50, 100), 100, 10, angle)), score=score, **more)


@pytest.mark.parametrize("precision", [upright_precision, rectangle_precision])
def test_a_hit_a_false_alarm_and_a_hit(precision):
    case = Case("a", [string(0), string(200)], [string(0, 0.9), string(400, 0.8), string(200, 0.7)])
    assert precision([case], "insulator")["AP50"] == pytest.approx((51 + 50 * 2 / 3) / 101, abs=1e-4)


@pytest.mark.parametrize("precision", [upright_precision, rectangle_precision])
def test_an_overlap_of_0_78_passes_six_of_ten_thresholds(precision):
    case = Case("a", [string(0)], [string(12.36, 0.9)])
    assert precision([case], "insulator") == {"AP50": 1, "AP70": 1, "AP90": 0, "AP50-95": 0.6}


def test_the_other_diagonal_has_the_same_box_but_not_the_same_rectangle():
    scores = class_precisions([Case("a", [string(0, angle=30)], [string(0, 0.9, -30)])], "insulator")
    assert (scores["upright"]["AP90"], scores["rectangle"]["AP50"]) == (1, 0)


def test_difficult_and_box_only_strings_are_ignored():
    truths = [string(0), string(200, difficult=True), Instance("insulator", string(400).box)]
    case = Case("a", truths, [string(200, 0.9), string(400, 0.8), string(0, 0.7)])
    assert rectangle_precision([case], "insulator")["AP50"] == 1


def test_no_labels_give_no_score_and_no_predictions_give_zero():
    assert upright_precision([Case("a", [], [string(0, 0.9)])], "insulator") is None
    for precision in (upright_precision, rectangle_precision):
        assert precision([Case("a", [string(0)], [])], "insulator")["AP50"] == 0


@pytest.mark.parametrize("seed", range(8))
def test_upright_rectangles_score_as_pycocotools_scores_their_boxes(seed):
    random, cases = np.random.default_rng(seed), []
    for photo in range(6):
        boxes = np.sort(random.uniform(0, 300, (photo, 2, 2)), axis=1).reshape(-1, 4) + np.array(
            [0, 0, 40, 40]
        )
        guesses = np.repeat(boxes, random.integers(0, 3, photo), axis=0)
        guesses += random.normal(0, 5, guesses.shape)
        found = [replace(outlined(geometry.corners(box)), score=random.random()) for box in guesses]
        cases.append(Case(str(photo), [outlined(geometry.corners(box)) for box in boxes], found))
    assert rectangle_precision(cases, "insulator") == pytest.approx(
        upright_precision(cases, "insulator"), abs=2e-4
    )


def test_only_the_levelled_string_counts_in_a_curve():
    truths = [string(0, levelled=True), string(200)]
    found = {-3: [string(200, 0.9)], 0: [string(0, 0.9)], 3: [string(0, 0.4)]}
    curve = curves([Turned("a", truths, own, "L", angle) for angle, own in found.items()])["L"]
    assert (curve["strings"], curve["angles"], curve["recall"]) == (1, [-3, 0, 3], [0, 1, 0])
