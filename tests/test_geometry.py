import numpy as np
import pytest
import shapely
from helpers import apply, bar, outlined, painted, sample_of, texture, white_share

from insugen import geometry
from insugen.dataset import Instance
from insugen.operators.effects import Blackout, Warp


def test_a_diagonal_bar_turned_level_gets_a_box_that_hugs_it():
    corners = bar((150, 150), 210, 15, 45)
    turned = apply("rotate", sample_of(painted((300, 300), corners), outlined(corners)), angle=-45)
    assert turned.instances[0].box == pytest.approx((45, 142.5, 255, 157.5), abs=0.01)
    assert white_share(turned.picture.pixels, shapely.box(*turned.instances[0].box)) > 0.9


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_quarter_turns_are_exact_and_anticlockwise(quarters):
    pixels = texture(size=(100, 100))
    turned = apply("rotate", sample_of(pixels, Instance("a", (40, 40, 60, 60))), angle=90 * quarters)
    assert turned.instances[0].box == (40, 40, 60, 60)
    assert np.array_equal(turned.picture.pixels, np.rot90(pixels, quarters))


def test_turning_leaves_zeros_in_the_corners():
    pixels = apply("rotate", sample_of(np.full((80, 100, 3), 255, np.uint8)), angle=30).picture.pixels
    assert not pixels[[0, 0, -1, -1], [0, -1, 0, -1]].any()


def test_a_bar_with_every_vertex_outside_keeps_the_part_inside():
    sample = sample_of(texture(size=(100, 100)), outlined([(5, 48), (95, 48), (95, 52), (5, 52)]))
    [kept] = apply("scale", sample, factor=2).instances
    assert kept.box == (0, 46, 100, 54)


def test_an_empty_corner_of_a_box_gives_no_label():
    string = outlined(bar((22, 22), 55, 4, 45))
    assert string.box[2] > 40  # the box itself does reach into the view
    assert apply("scale", sample_of(texture(size=(100, 100)), string), factor=2).instances == ()


def test_a_u_whose_base_leaves_the_frame_is_one_instance_in_two_parts():
    u = outlined([(30, 40), (36, 40), (36, 85), (64, 85), (64, 40), (70, 40), (70, 95), (30, 95)])
    [cut] = apply("scale", sample_of(texture(size=(100, 100)), u), factor=2).instances
    assert sorted(part.bounds for part in cut.outline.geoms) == [(10, 30, 22, 100), (78, 30, 90, 100)]


def test_a_stub_keeps_the_direction_of_its_string():
    sample = sample_of(texture(size=(300, 300)), outlined(bar((150, 150), 200, 30, 10)))
    [stub] = sample.warped(Warp(geometry.shift(-240, 0), (300, 300))).instances
    assert stub.box[2] < 15 < stub.box[3] - stub.box[1]
    assert geometry.direction(*(stub.rectangle[1] - stub.rectangle[0])) == pytest.approx(10, abs=0.01)


@pytest.mark.parametrize("shift", [(-50, 0), (-49.7, 0), (-48, -39)])
def test_a_line_or_two_pixels_are_dropped(shift):
    sample = sample_of(texture(), Instance("a", (20, 20, 50, 40)))
    assert sample.warped(Warp(geometry.shift(*shift), (100, 80))).instances == ()


def test_only_an_object_that_is_all_but_hidden_is_dropped():
    hidden, half = Instance("a", (20, 20, 30, 30)), Instance("b", (40, 20, 60, 30))
    hole = (10, 10, 50, 50)
    assert sample_of(texture(), hidden, half).filtered(Blackout(hole)).hiding(
        shapely.box(*hole)
    ).instances == (half,)


def test_a_large_frame_turned_and_shrunk_does_not_alias():
    stripes = np.zeros((2000, 4000, 3), np.uint8)
    stripes[:, ::2] = 255
    small = apply("scale", apply("rotate", sample_of(stripes), angle=17), factor=0.2).picture.pixels
    assert np.abs(small[950:1050, 1900:2100] - 127.5).max() < 30  # sampling alone gives 0 to 255


def test_a_box_only_object_turns_as_its_ellipse():
    [turned] = apply("rotate", sample_of(texture(), Instance("defect", (40, 30, 60, 50))), angle=45).instances
    assert turned.box == pytest.approx((40, 30, 60, 50), abs=0.1)
    assert (turned.origin, turned.angle) == ("box", None)


def test_a_drawn_box_stays_while_the_axes_do():
    corners = bar((50, 40), 40, 6, 20)
    loose = Instance("a", (25.5, 22, 75, 58), shapely.Polygon(corners), "fit")
    sample = sample_of(texture(), loose)
    assert apply("flip", sample, direction="horizontal").instances[0].box == (25, 22, 74.5, 58)
    assert apply("scale", sample, factor=0.5).instances[0].box == (37.75, 31, 62.5, 49)
    assert apply("rotate", sample, angle=-20).instances[0].box == pytest.approx((30, 37, 70, 43), abs=0.01)


def test_warps_in_a_row_resample_once():
    pixels = texture()
    there_and_back = apply("rotate", apply("rotate", sample_of(pixels), angle=33), angle=-33)
    assert np.array_equal(there_and_back.picture.pixels, pixels)


@pytest.mark.parametrize("seed", range(25))
def test_outlines_follow_the_pixels_through_any_chain(seed):
    random = np.random.default_rng(seed)
    corners = bar(random.uniform(110, 150, 2), 150, 40, random.uniform(-90, 90))
    sample = sample_of(painted((280, 240), corners), outlined(corners))
    steps = [
        ("rotate", {"angle": random.uniform(-180, 180)}),
        ("scale", {"factor": random.uniform(0.6, 1.6)}),
        ("flip", {"direction": random.choice(["horizontal", "vertical"])}),
        ("resize", {"width": 300, "height": 200, "mode": random.choice(["pad", "stretch"])}),
        ("translate", {}),
    ]
    for index in random.permutation(5):
        sample = apply(steps[index][0], sample, seed, **steps[index][1])
    [moved] = sample.instances
    assert white_share(sample.picture.pixels, moved.outline) > 0.95
    expected = shapely.Polygon(corners @ sample.matrix[:, :2].T + sample.matrix[:, 2])
    assert geometry.iou(moved.outline, expected & shapely.box(0, 0, 300, 200)) > 0.9999


@pytest.mark.parametrize("seed", range(20))
def test_the_rectangle_is_the_minimal_one(seed):
    hull = shapely.multipoints(np.random.default_rng(seed).uniform(0, 1, (12, 2)) * (300, 90)).convex_hull
    rectangle = shapely.Polygon(outlined(hull.exterior.coords).rectangle)
    assert rectangle.buffer(1e-3).contains(hull)
    assert rectangle.area == pytest.approx(shapely.oriented_envelope(hull).area, rel=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_a_traced_mask_holds_exactly_its_pixels(seed):
    mask = (texture(seed, (50, 40))[..., 0] > 140).view(np.uint8)
    outline = geometry.trace(mask)
    assert outline.area == pytest.approx(mask.sum(), rel=0.02)
    assert white_share(np.dstack([mask * 255] * 3), outline) > 0.99


@pytest.mark.parametrize("seed", range(20))
def test_a_rectangle_cut_to_the_frame_keeps_its_direction(seed):
    random = np.random.default_rng(seed)
    whole = outlined(bar(random.uniform(10, 70, 2), 120, 10, angle := random.uniform(-89, 89))).rectangle
    cut = geometry.rectangle_within(whole, (100, 80))
    assert geometry.is_inside(geometry.bounds(cut), (100, 80), 0.01)
    assert geometry.direction(*(cut[1] - cut[0])) == pytest.approx(angle, abs=0.01)
    assert shapely.Polygon(whole).buffer(0.01).contains(shapely.Polygon(cut))
