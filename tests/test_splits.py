import json
import shutil
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import cli, contents, labelled, put, put_photo, texture, voc
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

import insugen
from insugen.dataset import Instance, Photo
from insugen.sources.splitting import Shares, assign
from insugen.synthesis import draw_scene


def many(folder, count, first=0):
    for number in range(first, first + count):
        labelled(folder / f"{number:03}.jpg", seed=number)


def sides(result):
    return {photo.source: photo.split for photo in result.source.photos}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"train": 11, "val": 2, "test": 3}),
        ({"test_share": 0}, {"train": 16}),
        ({"test_share": 1}, {"test": 16}),
        ({"test_share": 0, "val_share": 0.25}, {"train": 12, "val": 4}),
    ],
)
def test_few_photos_meet_the_shares(options, expected, src, out):
    many(src / "train", 16)
    assert Counter(sides(insugen.augment(src, out, "none", **options)).values()) == expected


def test_convert_holds_out_nothing_unasked(src, out):
    many(src, 10)
    assert set(sides(insugen.convert(src, out)).values()) == {"train"}


def test_own_splits_are_kept_and_val_is_carved_from_train(src, out):
    many(src / "train", 10), many(src / "test", 3, first=10)
    found = Counter(
        (source.split("/")[0], split) for source, split in sides(insugen.augment(src, out, "none")).items()
    )
    assert found == {("train", "train"): 9, ("train", "val"): 1, ("test", "test"): 3}


def made_up(*sizes, classes=lambda group: ["insulator"], origin="box"):
    """Photos without files, in groups of these sizes."""
    return [
        Photo(
            Path(f"{group}-{n}"),
            f"{group}-{n}",
            (9, 9),
            tuple(Instance(name, (1, 1, 5, 5), origin=origin) for name in classes(group)),
            group=f"{origin}{group}",
        )
        for group, size in enumerate(sizes)
        for n in range(size)
    ]


def split(photos, seed=0, test=0.2, val=0.1):
    return [photo.split for photo in assign(photos, Shares(test, val), seed)[0]]


@pytest.mark.parametrize("seed", range(3))
def test_a_side_does_not_depend_on_other_photos_and_the_shares_come_out(seed):
    photos = made_up(*[1] * 3000)
    whole = split(photos, seed)
    assert split(photos[:150], seed) == whole[:150] and split(photos[::-7], seed) == whole[::-7]
    assert abs(whole.count("test") - 600) < 70 and abs(whole.count("val") - 300) < 55
    assert whole != split(photos, seed + 1)
    more_test = split(photos, seed, test=0.3)
    assert all(new == old for old, new in zip(whole, more_test, strict=True) if old != "train")


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("count", "expected"), [(1, ["train"]), (2, ["test", "train"]), (3, ["test", "train", "val"])]
)
def test_a_rare_class_reaches_every_side_that_it_can_and_nothing_else_moves(count, expected, seed):
    photos = made_up(*[1] * 100, classes=lambda group: ["insulator", "defect"][: 1 + (group < count)])
    assigned, notes = assign(photos, Shares(0.2, 0.1), seed)
    found, drawn = [photo.split for photo in assigned], split(made_up(*[1] * 100), seed)
    assert sorted(found[:count]) == expected and found[count:] == drawn[count:]
    moved = sum(a != b for a, b in zip(found, drawn, strict=True))
    assert moved == len(set(expected) - set(drawn[:count]))
    assert bool(moved) == any("no defect" in note for note in notes)


@settings(derandomize=True, deadline=None)
@example([1, 2, 3], 0)
@given(st.lists(st.integers(1, 40), min_size=3, max_size=19), st.integers(0, 99))
def test_few_groups_of_any_size_leave_no_side_empty(sizes, seed):
    photos = made_up(*sizes)
    found = split(photos, seed)
    assert len(set(zip((photo.group for photo in photos), found, strict=True))) == len(sizes)
    assert set(found) >= ({"train", "test", "val"} if len(photos) > 5 else {"train", "test"})
    assert found.count("train") >= found.count("test")


def test_synthetic_photos_stay_in_train():
    found = split(made_up(*[1] * 60, origin="render") + made_up(*[1] * 10))
    assert set(found[:60]) == {"train"} and Counter(found[60:]) == {"train": 7, "val": 1, "test": 2}


@settings(derandomize=True, deadline=None, max_examples=8)
@given(
    st.integers(5, 30),
    st.integers(0, 99),
    st.randoms(use_true_random=False),
    st.sampled_from(["coco", "voc", "yolo", "labelme"]),
    st.sampled_from(["jpg", "png"]),
)
def test_renaming_moving_or_converting_changes_no_side(tmp_path_factory, count, seed, random, format, suffix):
    top = tmp_path_factory.mktemp("moved")
    numbers = random.sample(range(count), count)
    for n in range(count):
        labelled(top / f"src/{n}.{suffix}", seed=n)
        # With other metadata, or in another lossless format.
        labelled(top / f"renamed/f{n % 3}/{numbers[n]}.{suffix.replace('png', 'bmp')}", seed=n, comment="x")
    insugen.convert(top / "src", top / "converted", format, jobs=1)
    shutil.copytree(
        top / "converted", top / "bare", ignore=shutil.ignore_patterns(".insugen", "run.json", "*.jsonl")
    )

    def by_number(name):
        found = sides(insugen.augment(top / name, top / f"{name}-out", "none", seed=seed, jobs=1))
        return [found[source] for source in sorted(found, key=lambda source: int(Path(source).stem))]

    first, renamed = by_number("src"), by_number("renamed")
    assert first == [renamed[number] for number in numbers] == by_number("converted") == by_number("bare")


def test_a_part_of_a_split_output_is_not_split_again(src, out, tmp_path):
    many(src, 10)
    insugen.augment(src, out, "none", format="labelme")
    assert Counter(sides(insugen.augment(out / "train", tmp_path / "again", "none")).values()) == {"train": 7}


def test_variants_without_a_manifest_follow_their_photo(src, out, tmp_path):
    many(tmp_path / "plain", 10)
    for number in range(10):
        labelled(src / f"{number:03}__original.jpg", seed=number)
        for step, tag in enumerate(["turned-1", "scale0.5", "+03__blur3"]):
            labelled(src / f"{number:03}__{tag}.jpg", seed=100 + 10 * number + step)
    plain = sides(insugen.augment(tmp_path / "plain", tmp_path / "first", "none"))
    found = sides(insugen.augment(src, out, "none"))
    assert {(f"{name[:3]}.jpg", side) for name, side in found.items()} == set(plain.items())


def test_serial_numbers_after_two_underscores_are_no_variants(src, out):
    for number in range(10):
        labelled(src / f"line__DJI_{number:04}.jpg", seed=number)
    assert len({record.group for record in insugen.augment(src, out, "none").manifest}) == 10


def test_capture_times_that_an_earlier_command_removed_are_explained(src, out, tmp_path):
    many(src, 3)
    insugen.convert(src, out)
    with pytest.raises(insugen.UsageError, match="removes the times"):
        insugen.convert(out, tmp_path / "again", group_by="time")


COPIES = {
    "resized": lambda p: cv2.resize(p, (200, 200), interpolation=cv2.INTER_AREA),
    "flipped": lambda p: p[:, ::-1],
    "upside down": lambda p: p[::-1],
    "next frame": lambda p: p[6:, 10:],
    "darker": lambda p: p // 4 * 3,
}
PAIRS = [[f"test/{kind}.jpg", f"train/scene{number:02}.jpg"] for number, kind in enumerate(COPIES)]


@pytest.fixture
def planted(scenes, truths, src):
    shutil.copytree(scenes, src / "train")
    for scene, (kind, change) in zip(truths.values(), COPIES.items(), strict=False):
        (
            put_photo(src / f"test/{kind}.jpg", change(scene.pixels), quality=40),
            put(src / f"test/{kind}.xml", voc(size=(0, 0))),
        )
    return src


def test_check_finds_planted_copies_and_their_leaks(planted, tmp_path):
    before = contents(planted)
    result = cli("check", planted, "--json", "--report", tmp_path / "check.html")
    found = json.loads(result.stdout)
    assert sorted(found["duplicates"]) == sorted(PAIRS)
    assert [problem["kind"] for problem in found["problems"]] == ["leak between splits"] * 5
    assert (found["images"], list(found["instances"]), result.exit_code) == (15, ["insulator"], 0)
    assert (tmp_path / "check.html").read_text().count("photos alike, across splits") == 5
    assert contents(planted) == before


def test_a_copy_across_the_sources_own_splits_is_named(planted, out):
    many(planted / "val", 1)
    causes = [str(problem) for problem in insugen.augment(planted, out, "none").problems]
    assert all(any(copy in cause and original in cause for cause in causes) for copy, original in PAIRS)


@pytest.mark.parametrize("seed", range(3))
def test_resplit_mends_leaks(seed, planted, out):
    found = sides(insugen.convert(planted, out, resplit=True, seed=seed))
    assert all(found[copy] == found[original] for copy, original in PAIRS)
    assert Counter(found.values()) == {"train": 10, "test": 5}
    assert insugen.check(out).problems == ()


def test_a_shared_horizon_or_black_frame_makes_no_duplicates(src):
    for seed in range(6):
        ground = texture(seed, (320, 240)) // 5 + 40
        ground[:110] = 215 + texture(seed + 9, (320, 110)) // 40
        framed = cv2.warpAffine(
            draw_scene(seed, (320, 240)).pixels, cv2.getRotationMatrix2D((160, 120), 30, 0.6), (320, 240)
        )
        for name, pixels in (("horizon", ground), ("framed", framed)):
            put_photo(src / f"{name}{seed}.jpg", pixels), put(src / f"{name}{seed}.txt", "")
    assert insugen.check(src).duplicates == ()


@pytest.mark.parametrize(
    ("name", "group_by"),
    [
        ("p{group}_jpg.rf.{n:032x}.jpg", None),
        ("flight__clip00{group}_{n:08}ms.jpg", None),
        ("flight{group}/{n}.jpg", "folder"),
        ("{n}-tower{group}.jpg", r"tower\d+"),
        ("{n}.jpg", "time"),
    ],
)
def test_groups_stay_on_one_side(name, group_by, src, out):
    groups = {}
    for n in range(30):
        exif = Image.Exif()
        exif[ExifTags.Base.DateTime] = f"2024:05:01 1{n % 10}:00:{n:02}"
        file = name.format(group=n % 10, n=n)
        labelled(src / file, seed=n, exif=exif)
        groups[file] = n % 10
    found = sides(insugen.convert(src, out, test_share=0.2, group_by=group_by))
    assert len({(groups[file], split) for file, split in found.items()}) == 10
    assert Counter(found.values()) == {"train": 24, "test": 6}


def test_check_lists_faults_and_similar_names_and_exits_with_one(src):
    labelled(src / "a.jpg", ("Glass cap", (1, 1, 9, 9)), ("glasscap", (20, 20, 30, 30)))
    put_photo(src / "b.jpg", np.zeros((5, 5, 3), np.uint8)), put(src / "b.xml", voc(("x", (1, 1, 3, 3))))
    result = cli("check", src)
    assert result.exit_code == 1
    assert "b.xml" in result.output and "'glasscap' differs from 'Glass cap'" in result.output


def test_check_never_replaces_a_users_file(src, tmp_path):
    labelled(src / "a.jpg")
    mine = put(tmp_path / "mine.html", "mine")
    assert cli("check", src, "--report", mine).exit_code == 2
    assert mine.read_text() == "mine"
