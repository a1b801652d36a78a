"""What holds for every step, and for steps that users write."""

import pickle
import subprocess
import sys
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from helpers import contents, put, texture

import insugen
from insugen import Instance, Sample, Step, UsageError, geometry, load_recipe
from insugen.operators.context import Context
from insugen.operators.step import is_built_in, known_steps
from insugen.outlines.outliner import Outliner
from insugen.synthesis import draw_scene

GIVEN = {"resize": {"width": 120}, "tile": {"size": 100}, "cutout": {"size": 30}}
EVERY = [name for name, source in known_steps().items() if is_built_in(source)]
EVERY += ["GaussNoise", "Rotate", "CoarseDropout"]


def one_step(step):
    return load_recipe({"variants": {"a": [step]}})


@pytest.fixture(scope="module")
def dataset(scenes):
    loaded = insugen.load(scenes)
    return replace(loaded, photos=tuple(replace(photo, split="train") for photo in loaded.photos[:3]))


@pytest.mark.parametrize("name", EVERY)
def test_the_contract_of_a_step(name, dataset):
    recipe = one_step({name: GIVEN.get(name)}).for_dataset(dataset, Outliner(("insulator",)))
    scene = draw_scene(1, (200, 150))
    sample = Sample(scene.pixels.copy(), [replace(i, difficult=True) for i in scene.instances]).numbered()
    seen = set()
    for seed in range(4):
        step = recipe.variants[0].steps[0].drawn(Random(seed))
        drawn = step.draw(sample, Random(seed), recipe.context)
        made, again = (
            one if isinstance(one, list) else [one] for one in (step.apply(sample, drawn) for _ in range(2))
        )
        for result, repeated in zip(made, again, strict=True):
            assert np.array_equal(result.image, repeated.image) and result.instances == repeated.instances
            assert result.image.dtype == np.uint8 and result.image.shape == (*result.size[::-1], 3)
            assert result.size == sample.size or name in ("resize", "tile")
            for instance in result.instances:
                assert geometry.is_inside(instance.box, result.size)
                assert instance.label in recipe.context.classes
                if instance.number is None:
                    assert step.synthetic and instance.synthetic
                else:
                    assert instance.difficult and instance.origin == "render"
            seen.add(result.image.tobytes())
    assert seen - {scene.pixels.tobytes()} or name == "light"  # whose defaults change nothing
    assert np.array_equal(sample.image, scene.pixels)

    copy = pickle.loads(pickle.dumps(recipe))
    first, second = (one.apply(sample, seed=3)[0] for one in (recipe, copy))
    assert np.array_equal(first.image, second.image)
    lone = load_recipe(recipe.describe())
    assert lone.describe()["variants"] == recipe.describe()["variants"]
    for size in ((40, 30), (1, 1)):  # with no dataset and no objects
        assert lone.apply(Sample(texture()[: size[1], : size[0]]))[0].image.size


class Darken(Step, name="darken"):
    most: int = 50

    def draw(self, sample, random, context):
        return random.randint(1, self.most)

    def apply(self, sample, drawn):
        return sample.with_image(np.maximum(sample.image, drawn) - np.uint8(drawn))


@insugen.step
def lift(sample, random, level=9.5):
    return sample.with_image(np.maximum(sample.image, np.uint8(level)))


class Sticker(Step):
    """Covers the left half with a new object, and tells which photos it could see."""

    synthetic = needs_photos = True

    def added_classes(self, context):
        return ["sticker"]

    def draw(self, sample, random, context):
        assert {photo.split for photo in context.training.photos} <= {"train"}
        return len(context.training), context.training and context.training.sample(0).instances[0].origin

    def apply(self, sample, drawn):
        assert drawn[1] == "fit" or not drawn[0]
        box = 0, 0, sample.size[0] / 2, sample.size[1]
        return sample.adding([Instance("sticker", box, geometry.corners(box), "paste", confidence=drawn[0])])


GREY = Sample(np.full((20, 30, 3), 100, np.uint8))


@pytest.mark.parametrize("step", ["darken: 1", "darken: {most: {range: [1, 1]}}", "lift: {level: 99}"])
def test_a_file_uses_a_registered_step_by_its_name(step, tmp_path):
    recipe = load_recipe(put(tmp_path / "r.yaml", f"variants:\n  a:\n    - {step}"))
    black = Sample(GREY.image * (step[0] == "d"))
    assert (recipe.apply(black)[0].image == 99).all()


def test_a_dict_also_takes_classes_objects_and_functions():
    def invert(sample, random):
        return sample.with_image(255 - sample.image)

    steps = [Darken(most=1), {Darken: {"most": 1}}, invert, {invert: None, "p": 0}]
    assert (load_recipe({"variants": {"a": steps}}).apply(GREY)[0].image == 157).all()


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"darken": {"mots": 1}}, "variant 'a', step 1, mots.*Did you mean 'most'"),
        ({"darken": 1.5}, "not a whole number"),
        (lambda sample: sample, "must take a sample and a random generator"),
        (lambda sample, random: sample.image, "returned a ndarray, but must return a Sample"),
        (lambda sample, random: sample.with_image(sample.image / 2), "float64"),
        (lambda sample, random: sample.with_image(sample.image[:5]), "30x5 pixels, but the labels are for"),
        (object(), "is not a step"),
    ],
)
def test_a_mistake_in_a_users_step_is_named(step, message):
    with pytest.raises(UsageError, match=message):
        one_step(step).apply(GREY)


def test_a_step_may_draw_on_the_pixels_that_it_is_given():
    def blacken(sample, random):
        sample.image.fill(0)
        return sample

    made = load_recipe({"variants": {"a": [blacken], "b": []}}).apply(GREY)
    assert [one.image.max() for one in (*made, GREY)] == [0, 100, 100]


def test_a_users_step_moves_labels_by_a_matrix_or_says_that_it_has_none():
    def shift(sample, random):
        return sample.transformed([[1, 0, 5], [0, 1, 0]])

    def afresh(sample, random):
        return Sample(sample.image[:10], [])

    recipe = load_recipe({"variants": {"a": ["flip", shift], "b": ["flip", afresh]}})
    moved, new = recipe.apply(GREY.with_instances([Instance("a", (10, 2, 28, 9))]))
    assert moved.instances[0].box == (7, 2, 25, 9) and not moved.image[:, :5].any()
    assert moved.matrix.tolist() == [[-1, 0, 35], [0, 1, 0]] and new.matrix is None


def test_a_class_that_a_step_does_not_declare_is_named(scenes, out):
    def add(sample, random):
        return sample.adding([Instance("bird", (0, 0, 9, 9))])

    with pytest.raises(UsageError, match=r"'bird'.*added_classes"):
        insugen.augment(scenes, out, {"variants": {"a": [add]}}, outline="box", jobs=1)


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(UsageError, match="name of a built-in step"):
        type("Mine", (Step,), {"__module__": __name__}, name="fog")


@pytest.mark.parametrize("name", ["mine", "mine.step", "'mine:step'", "mine.py", "!object mine"])
def test_a_recipe_file_runs_no_code(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path), monkeypatch.syspath_prepend(tmp_path)
    put(tmp_path / "mine.py", "open('ran', 'w').close()")
    with pytest.raises(UsageError, match="neither a step nor"):
        load_recipe(put(tmp_path / "r.yaml", f"variants:\n  a:\n    - {name}"))
    assert not (tmp_path / "ran").exists()


def test_added_objects_cover_others_and_a_lone_sample_has_no_photos():
    left, right = Instance("a", (2, 2, 12, 10)), Instance("a", (12, 2, 28, 10))
    [made] = one_step(Sticker).apply(GREY.with_instances([left, right]))
    assert [(i.label, i.number, i.confidence) for i in made.instances] == [
        ("a", 1, None),
        ("sticker", None, 0),
    ]
    assert Context().training.string_sizes.shape == (0, 2)


def test_augment_gives_steps_the_training_photos_and_lists_their_classes(scenes, out):
    recipe = {"variants": {"a": [Sticker, "darken"]}}
    result = insugen.augment(scenes, out / "two", recipe, format="yolo", jobs=2)
    stickers = {
        r["split"]: [i["confidence"] for i in r["instances"] if i["origin"] == "paste"]
        for r in result.records
    }
    assert stickers == {"train": [7], "val": [], "test": []}
    assert insugen.load(out / "two").classes == ("insulator", "sticker")
    insugen.augment(scenes, out / "one", recipe, format="yolo", jobs=1)
    assert contents(out / "one").items() >= {(k, v) for k, v in contents(out / "two").items() if k[0] != "."}


def test_synthetic_steps_stay_off_a_split_that_only_a_command_names():
    recipe = load_recipe({"variants": {"a": [Sticker], "b": ["flip"]}})
    assert [variant.name for variant in replace(recipe, splits=("test",)).variants_for("test")] == ["b"]
    named = load_recipe({"splits": ["train", "test"], "variants": {"a": [Sticker]}})
    assert [variant.name for variant in named.variants_for("test")] == ["a"]


def test_a_run_resumes_with_the_same_code_and_refuses_other_code(scenes, out):
    def first(sample, random):
        return sample

    def second(sample, random):
        return sample.with_image(255 - sample.image)

    second.__name__ = "first"
    insugen.augment(scenes, out, {"variants": {"a": [first]}}, jobs=1, outline="box")
    assert insugen.augment(scenes, out, {"variants": {"a": [first]}}, jobs=1, outline="box").resumed == 10
    with pytest.raises(UsageError, match="--overwrite"):
        insugen.augment(scenes, out, {"variants": {"a": [second]}}, jobs=1, outline="box")


def test_a_step_from_a_script_reaches_a_cluster(scenes, out, tmp_path):
    pytest.importorskip("distributed", reason="needs the extra cluster")
    script = f"""
import distributed, insugen

if __name__ == "__main__":
    def black(sample, random):
        return sample.with_image(sample.image * 0)

    local = dict(n_workers=1, host="127.0.0.1", dashboard_address=None)
    with distributed.LocalCluster(**local) as cluster:
        recipe = {{"variants": {{"a": ["paste", black]}}}}
        insugen.augment({str(scenes)!r}, {str(out)!r}, recipe, scheduler=cluster.scheduler_address)
"""
    subprocess.run([sys.executable, put(tmp_path / "script.py", script)], check=True, timeout=120)
    photos = [photo for photo in insugen.load(out).photos if photo.split == "train"]
    assert len(photos) == 7 and not any(photo.sample().image.any() for photo in photos)
    assert any(i.origin == "paste" for photo in photos for i in photo.instances)
