import json
import shutil
from collections import Counter

import cv2
import numpy as np
import pytest
from helpers import cli, contents, labelled, put, put_photo, texture, voc
from PIL import ExifTags, Image

import insugen
from insugen.synthesis import draw_scene


def many(folder, count, first=0):
    for number in range(first, first + count):
        labelled(folder / f"{number:03}.jpg", seed=number)


def sides(result):
    return {photo.source: photo.split for photo in result.source.photos}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"train": 14, "val": 2, "test": 4}),
        ({"test_share": 0}, {"train": 20}),
        ({"test_share": 1}, {"test": 20}),
        ({"test_share": 0, "val_share": 0.25}, {"train": 15, "val": 5}),
    ],
)
def test_shares(options, expected, src, out):
    many(src / "train", 20)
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


@pytest.mark.parametrize("seed", range(4))
def test_a_rare_class_gets_its_share(seed, src, out):
    many(src, 40)
    for number in range(10):
        labelled(src / f"rare{number}.jpg", ("defect", (1, 1, 9, 9)), seed=100 + number)
    found = sides(insugen.augment(src, out, "none", seed=seed))
    assert Counter(split for name, split in found.items() if "rare" in name) == {
        "train": 7,
        "val": 1,
        "test": 2,
    }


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
            put(src / f"test/{kind}.xml", ""),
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
