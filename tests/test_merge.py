import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import boxes, cli, contents, labelled, labelme, pixels_of, put, put_photo, texture, voc

import insugen
from insugen import UsageError

BOX, MOVED = (10, 20, 60, 40), (30, 40, 90, 70)


def batch(folder, seeds, label="insulator", box=BOX):
    for seed in seeds:
        labelled(folder / f"p{seed}.jpg", (label, box), seed=seed)
    return folder


def sides(result):
    return {record.photo: record.split for record in result.manifest}


def kinds(result):
    return [problem.kind for problem in result.problems]


def predictions(source, out, box=MOVED):
    dataset = insugen.load(source)
    guess = (insugen.Instance("insulator", box, origin="model", score=0.6),)
    photos = tuple(replace(photo, instances=guess, predicted=True) for photo in dataset.photos)
    return insugen.save(replace(dataset, photos=photos), out, "labelme")


def test_formats_join_and_earlier_classes_keep_their_numbers(src, out):
    put(src / "old/classes.txt", "nest\ninsulator")
    put_photo(src / "old/a.jpg"), put(src / "old/a.txt", "1 0.35 0.375 0.5 0.25")
    put_photo(src / "new/a.jpg", seed=1)
    shapes = [(name, "rectangle", [MOVED[:2], MOVED[2:]]) for name in ("damper", "Isolator", "bird")]
    put(src / "new/a.json", labelme(*shapes))
    options = ["--rename", "Isolator=insulator", "--drop", "bird", "--test-share", 0]
    result = cli("merge", src / "old", src / "new", "-o", out, *options)
    assert result.exit_code == 0 and "old (1 photo) has no damper" in result.output
    merged = insugen.load(out)
    assert (merged.format, merged.classes) == ("yolo", ("nest", "insulator", "damper"))
    assert boxes(merged) == {
        "images/train/a.jpg": [("insulator", BOX)],
        "images/train/a-new.jpg": [("damper", MOVED), ("insulator", MOVED)],
    }


def test_names_that_differ_in_case_are_pointed_out(src, out):
    result = insugen.merge([batch(src / "a", [0]), batch(src / "b", [1], "Insulators")], out)
    assert "--rename 'Insulators=insulator'" in str(result.problems[0])


@pytest.mark.parametrize("copy", ["renamed", "png", "recompressed", "halved"])
def test_the_same_photo_is_kept_once(copy, src, out):
    original = labelled(src / "a/x.jpg", ("insulator", (20, 40, 120, 80)), size=(200, 160), quality=95)
    size, box = ((100, 80), BOX) if copy == "halved" else ((200, 160), (20, 40, 120, 80))
    put(src / "b/y.xml", voc(("insulator", box), size=size))
    if copy == "renamed":
        shutil.copy(original, src / "b/y.jpg")
    else:
        pixels = (
            pixels_of(original).reshape(size[1], -1, size[0], 200 // size[0], 3).mean((1, 3)).astype(np.uint8)
        )
        put_photo(src / f"b/y.{'png' if copy == 'png' else 'jpg'}", pixels, quality=60)
    result = insugen.merge([src / "a", src / "b"], out)
    assert ([record.source for record in result.manifest], result.problems) == (["a/x.jpg"], [])


def test_a_photo_that_differs_in_one_spot_is_another_photo_on_the_same_side(src, out):
    batch(src / "a", range(10))
    for seed in range(10):
        pixels = texture(seed)
        pixels[30:36, 40:46] = 0
        put_photo(src / f"b/q{seed}.jpg", pixels), put(src / f"b/q{seed}.xml", voc(("insulator", BOX)))
    found = [record.split for record in insugen.merge([src / "a", src / "b"], out).manifest]
    assert found[:10] == found[10:] and len(set(found)) == 3


def test_of_two_peoples_labels_the_first_win_and_the_conflict_is_named(src, out):
    result = insugen.merge([batch(src / "ana", [0, 1]), batch(src / "bo", [1], box=MOVED)], out)
    assert [record.instances[0].box for record in result.manifest] == [BOX, BOX]
    [conflict] = result.problems
    assert (conflict.kind, conflict.file) == (
        "conflicting labels",
        "bo/p1.jpg",
    ) and "ana/p1.jpg" in conflict.cause


@pytest.mark.parametrize("order", [1, -1])
def test_a_persons_labels_win_over_predictions_in_any_order(order, src, out):
    guessed = predictions(batch(src / "flight", [0, 1]), src / "guessed")
    result = insugen.merge([guessed, batch(src / "drawn", [1])][::order], out)
    assert kinds(result) == ["unreviewed predictions"]
    found = {
        photo.path.stem: (photo.instances[0].box, photo.unreviewed) for photo in insugen.load(out).photos
    }
    assert found == {"p0": (MOVED, True), "p1": (BOX, False)}


def test_reviewed_predictions_win_and_stay_reviewed(src, out):
    guessed = predictions(batch(src / "flight", [0]), src / "guessed")
    [photo] = (dataset := insugen.load(guessed)).photos
    accepted = replace(photo.instances[0], box=BOX, score=None, reviewed=True)
    reviewed = replace(dataset, photos=(replace(photo, instances=(accepted,), reviewed=True),))
    assert insugen.merge([guessed, reviewed], out).problems == []
    [photo] = insugen.load(out).photos
    assert (photo.reviewed, photo.instances) == (True, (accepted,))


def test_earlier_photos_keep_their_split_and_a_predicted_flight_is_split_beside_them(src, out):
    old = insugen.convert(batch(src / "old", range(20)), src / "split", test_share=0.3, val_share=0.2, seed=5)
    guessed = predictions(batch(src / "flight", range(15, 45)), src / "guessed")
    merged = sides(insugen.merge([old, guessed], out))
    assert sides(old).items() < merged.items() and len(merged) == 45
    assert {split for photo, split in merged.items() if photo not in sides(old)} == {"train", "val", "test"}


def test_a_source_without_splits_keeps_those_that_a_trainer_gave_it(src, out):
    alone = insugen.augment(batch(src / "old", range(10)), src / "alone", "none")
    assert (
        sides(alone).items()
        < sides(insugen.merge([src / "old", batch(src / "new", range(10, 40))], out)).items()
    )


def test_a_copy_in_another_split_stays_where_it_was_first(src, out):
    batch(src / "a/train", [0]), batch(src / "a/test", [1]), batch(src / "b/train", [1, 2])
    result = insugen.merge([src / "a", src / "b"], out)
    assert {record.stem: record.split for record in result.manifest} == {
        "p0": "train",
        "p1": "test",
        "p2": "train",
    }
    assert kinds(result) == ["conflicting splits"]


def test_a_new_photo_that_is_like_photos_on_two_sides_is_left_out(src, out):
    wide = texture(3, (340, 240))
    for name, left in (("a/train/x", 0), ("a/test/y", 80), ("b/z", 40)):
        put_photo(src / f"{name}.jpg", wide[:, left : left + 260].copy())
        put(src / f"{name}.xml", voc(("insulator", BOX), size=(260, 240)))
    result = insugen.merge([src / "a", src / "b"], out)
    assert ([record.stem for record in result.manifest], kinds(result)) == (
        ["y", "x"],
        ["photo between splits"],
    )


def test_variants_of_one_photo_survive_two_merges_on_one_side(src, out):
    recipe = {"variants": {"original": {"steps": []}, "turned": {"steps": [{"rotate": 20}]}}}
    varied = insugen.augment(batch(src / "a", range(5)), src / "varied", recipe, outline="box")
    first = insugen.merge([varied, src / "a"], src / "first")
    second = insugen.merge([first, batch(src / "b", [9])], out)
    before, after = ({(r.photo, r.variant, r.split) for r in run.manifest} for run in (varied, second))
    assert before < after and len(second.manifest) == len(varied.manifest) + 1


def test_another_flight_is_added_in_place_and_edits_stay(src, out):
    sources = [batch(src / "a", range(6)), batch(src / "b", range(6, 9))]
    first = insugen.merge(sources, out)
    put(out / "Annotations/p1.xml", voc(("insulator", MOVED)))
    before = contents(out / "Annotations")
    labelled(src / "c/p0.jpg", ("damper", BOX), seed=20)
    second = insugen.merge([*sources, src / "c"], out)
    assert second.resumed == 9 and sides(first).items() < sides(second).items()
    assert before.items() < contents(out / "Annotations").items()
    assert json.loads((out / "run.json").read_text())["classes"] == ["insulator", "damper"]


def test_no_source_may_be_replaced(src, out):
    insugen.merge([batch(src / "a", [0]), batch(src / "b", [1])], out)
    before = contents(out)
    for sources, place in (([src / "a", out], out), ([src / "a", src / "b"], src / "b"), (src / "a", out)):
        with pytest.raises(UsageError):
            insugen.merge(sources, place, overwrite=True)
    assert contents(out) == before and (src / "b/p1.xml").exists()


def test_a_fault_names_its_source(src, out):
    put(batch(src / "b", [1, 2]) / "p1.xml", "<annotation>")
    result = cli("merge", batch(src / "a", [0]), src / "b", "-o", out)
    assert result.exit_code == 1 and "b/p1.xml, line 1" in result.output and not out.exists()
