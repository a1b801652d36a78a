from collections import Counter
from random import Random

import numpy as np
import pytest
import yaml
from helpers import bar, outlined, painted, put, sample_of, texture, white_share

import insugen
from insugen import UsageError
from insugen.dataset import Instance
from insugen.operators.recipe_file import built_in, load_recipe


@pytest.fixture
def recipe(tmp_path):
    return lambda text: load_recipe(put(tmp_path / "recipe.yaml", text))


def made(recipe, sample, split="train", seed=0):
    return list(recipe.expand(sample, split, seed, "photo"))


def test_paper_makes_the_nine_variants_in_every_split():
    names = ["original", "equalize", "blur3", "blur7", "blur11", "translate", "scale0.5", "scale2", "cutout"]
    for split in ("train", "val", "test"):
        assert [copy.variant for copy in made(load_recipe("paper"), sample_of(texture()), split)] == names


def test_only_train_is_expanded_by_default(recipe):
    flips = recipe("variants: {a: {copies: 3, steps: [flip]}}")
    assert [copy.tag for copy in made(flips, sample_of(texture()))] == ["a-1", "a-2", "a-3"]
    assert [copy.tag for copy in made(flips, sample_of(texture()), "test")] == ["original"]


def test_choices_ranges_and_probabilities_are_drawn(recipe):
    text = """
    variants:
      choice: {copies: 200, steps: [{scale: {factor: {choice: [0.5, 2]}, p: 0.5}}]}
      range: {copies: 200, p: 0.5, steps: [{scale: {factor: {range: [0.6, 0.8]}}}]}
    """
    copies = made(recipe(text), sample_of(texture()))
    chosen = Counter(c.sample.matrix[0, 0] for c in copies if c.variant == "choice")
    assert chosen == pytest.approx({1: 100, 0.5: 50, 2: 50}, abs=20)
    ranged = [c.sample.matrix[0, 0] for c in copies if c.variant == "range"]
    assert 80 < len(ranged) < 120
    assert 0.6 <= min(ranged) < 0.62 and 0.78 < max(ranged) <= 0.8


def test_another_variant_does_not_change_the_draws(recipe):
    alone, beside = (
        made(recipe(f"variants: {{{other}b: [rotate]}}"), sample_of(texture()))[-1]
        for other in ("", "a: [rotate], ")
    )
    assert np.array_equal(alone.sample.matrix, beside.sample.matrix)


@pytest.mark.parametrize("name", built_in())
def test_the_recipe_in_run_json_is_a_recipe(name, recipe):
    described = load_recipe(name).describe()
    assert recipe(yaml.safe_dump(described)).describe() == described


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text.replace(" ", "\xa0"),
        lambda text: text.replace("\n", " \t\n\n"),
        lambda text: text.replace("0.5]", "5e-1]").replace("[0.5", "[.5").replace("copies: 4", "copies: '4'"),
    ],
)
def test_a_recipe_as_people_save_it_means_the_same(change, recipe):
    assert recipe(change(built_in()["robust"])).describe() == load_recipe("robust").describe()


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("rotat", "line 4.*step 2.*Did you mean 'rotate'"),
        ("rotate: {angel: 3}", "line 4.*Did you mean 'angle'"),
        ("blur: {kernel: 4}", "line 4.*odd whole number"),
        ("scale: {factor: [1, 2]}", "a choice or a range"),
        ("scale: {factor: {range: [2, 1]}}", "the lower first"),
        ("flip: {p: 2}", "from 0 to 1"),
        ("resize", "needs 'width'"),
        ("Rain", "Did you mean rain or RandomRain"),
        ("shadow", "Did you mean .*RandomShadow"),
        ("HorizontalFlop", "Did you mean 'HorizontalFlip'"),
        ("GaussNoise: {std_rang: [0, 1]}", "Did you mean 'std_range'"),
        ("RandomGridShuffle", "outlines cannot follow"),
        ("Rotate: {border_mode: 4}", "outlines cannot follow"),
        ("RandomCrop: {height: -1, width: 4}", "rejects its values"),
        ("!!python/object/apply:os.getcwd []", "line 4"),
        ("rotate: {angle: 3", "YAML is broken"),
    ],
)
def test_a_mistake_is_reported_with_its_place(step, message, recipe):
    with pytest.raises(UsageError, match=message):
        recipe(f"variants:\n  mine:\n    - flip\n    - {step}\n")


def test_a_misspelt_built_in_is_suggested():
    with pytest.raises(UsageError, match="Did you mean 'paper'"):
        load_recipe("papr")


@pytest.mark.parametrize(
    "step",
    [
        "HorizontalFlip",
        "Transpose",
        "RandomRotate90",
        "Rotate: {limit: [20, 70]}",
        "SafeRotate",
        "Affine: {shear: [10, 20], scale: [0.7, 1.2]}",
        "RandomCrop: {height: 150, width: 170}",
        "RandomResizedCrop: {size: [200, 200], scale: [0.5, 1]}",
        "RandomSizedBBoxSafeCrop: {height: 200, width: 200}",
        "LongestMaxSize: {max_size: 400}",
        "PadIfNeeded: {min_height: 300, min_width: 300}",
        "Perspective",
        "ElasticTransform: {alpha: 200, sigma: 12}",
        "GridDistortion",
        "OpticalDistortion",
        "ThinPlateSpline: {scale_range: [0.05, 0.1]}",
    ],
)
def test_outlines_follow_albumentations(step, recipe):
    corners = bar((130, 95), 150, 44, 25)
    sample = sample_of(painted((240, 200), corners), outlined(corners))
    for copy in made(recipe(f"variants:\n  a:\n    copies: 3\n    steps:\n      - {step}"), sample):
        assert white_share(copy.sample.picture.pixels, copy.sample.instances[0].outline) > 0.93


def test_an_albumentations_flip_keeps_the_drawn_box_exactly(recipe):
    [copy] = made(
        recipe("variants: {a: [HorizontalFlip]}"), sample_of(texture(), Instance("a", (10, 20, 30, 45)))
    )
    assert copy.sample.instances[0].box == (70, 20, 90, 45)


def test_albumentations_draws_from_the_seed_and_leaves_labels_to_colour_steps(recipe):
    noisy, sample = recipe("variants: {a: [GaussNoise]}"), sample_of(texture(), Instance("a", (1, 2, 30, 40)))
    first, again, other = (made(noisy, sample, seed=seed)[0].sample for seed in (0, 0, 1))
    assert np.array_equal(first.picture.pixels, again.picture.pixels)
    assert not np.array_equal(first.picture.pixels, other.picture.pixels)
    assert first.instances == sample.instances


def test_an_albumentations_dropout_drops_what_it_hides(recipe):
    step = "CoarseDropout: {num_holes_range: [1, 1], hole_height_range: [70, 70], hole_width_range: [90, 90]}"
    [copy] = made(
        recipe(f"variants: {{a: [{{{step}}}]}}"), sample_of(texture(), Instance("a", (40, 30, 60, 50)))
    )
    assert copy.sample.instances == ()


@pytest.mark.parametrize(
    ("step", "kinds"), [("Affine: {rotate: RANGE}", 20), ("Blur: {blur_limit: RANGE}", 3)]
)
def test_a_range_of_whole_numbers_is_whole_only_where_the_parameter_is(step, kinds, recipe):
    loaded = recipe(f"variants: {{a: [{{{step.replace('RANGE', '{range: [3, 5]}')}}}]}}")
    [value] = loaded.variants[0].steps[0].values.values()
    assert len({value.draw(Random(seed)) for seed in range(20)}) == kinds


def test_a_tile_does_not_regain_what_lay_outside_it(recipe):
    corners = bar((150, 150), 60, 20, 0)
    sample = sample_of(painted((300, 300), corners) | 40, outlined(corners))
    tiles = made(recipe("variants: {a: [{tile: {size: 100, overlap: 0}}, {scale: 0.5}]}"), sample)
    assert [len(tile.sample.instances) for tile in tiles] == [0, 0, 0, 0, 1, 0, 0, 0, 0]
    assert [tile.sample.image.max() for tile in tiles] == [40] * 4 + [255] + [40] * 4
    assert all(tile.sample.image.any(axis=2).sum() == 50 * 50 for tile in tiles)


def test_a_label_is_lost_only_if_no_tile_has_it(recipe):
    corner, middle = Instance("a", (1, 1, 15, 15)), Instance("a", (80, 80, 120, 120))
    sample = sample_of(texture(size=(200, 200)), corner, middle)
    for steps, lost in (("", 0), ("{scale: 2}, ", 1)):
        tiles = made(recipe(f"variants: {{a: [{steps}{{tile: 100}}]}}"), sample)
        assert len(tiles) == 9 and sum(tile.lost for tile in tiles) == lost


def test_a_variant_can_be_limited_to_a_class_or_a_split(recipe, scenes, out):
    limited = recipe("{splits: all, variants: {a: {with_class: [x, y]}, b: {splits: val}, c: []}}")
    having, lacking = (sample_of(texture(), Instance(label, (1, 1, 9, 9))) for label in "yz")
    assert [copy.variant for copy in made(limited, having)] == ["a", "c"]
    assert [copy.variant for copy in made(limited, lacking, "val")] == ["b", "c"]
    with pytest.raises(UsageError, match="Did you mean 'insulator'"):
        insugen.augment(scenes, out, {"variants": {"a": {"with_class": "insulater"}}})
    with pytest.raises(UsageError, match="some of the recipe's"):
        recipe("variants: {a: {splits: test}}")
