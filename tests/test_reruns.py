"""A command run again into its folder: on a grown source, with --overwrite, and with inputs in harm's way."""

import json
import os
from pathlib import Path

import pytest
from helpers import cli, contents, labelled, put

import insugen


def many(folder, numbers, *objects):
    for number in numbers:
        labelled(folder / f"{number:03}.jpg", *objects, seed=number)


def written_at(out):
    return {path.name: path.stat().st_mtime_ns for path in out.rglob("*.jpg")}


@pytest.mark.parametrize("change", ["gone", "other photos", "option"])
def test_another_run_is_refused_and_overwrite_starts_afresh(change, src, out, tmp_path):
    many(src, range(2))
    insugen.convert(src, out)
    before, format = contents(out), "coco" if change == "option" else "voc"
    if change == "gone":
        (src / "001.jpg").unlink(), (src / "001.xml").unlink()
    elif change == "other photos":
        labelled(src / "000.jpg", seed=7), labelled(src / "001.jpg", seed=8)
    refused = cli("convert", src, "-o", out, "--format", format)
    assert refused.exit_code == 2 and ("--format" if change == "option" else "source") in refused.output
    assert contents(out) == before
    put(out / "notes.md", "mine")
    insugen.convert(src, out, format, overwrite=True), insugen.convert(src, tmp_path / "fresh", format)
    assert contents(out) == contents(tmp_path / "fresh") | {"notes.md": b"mine"}


def test_only_new_and_changed_photos_are_done(src, out, tmp_path):
    many(src, range(4))
    insugen.convert(src, out, "coco")
    before = written_at(out)
    many(src, [4]), many(src, [0], ("insulator", (1, 2, 30, 40))), labelled(src / "001.jpg", seed=9)
    assert insugen.convert(src, out, "coco").resumed == 2
    assert {name for name, _ in written_at(out).items() & before.items()} == {"002.jpg", "003.jpg"}
    insugen.convert(src, tmp_path / "fresh", "coco")
    assert contents(out) == contents(tmp_path / "fresh")


@pytest.mark.parametrize("seed", range(3))
def test_a_grown_source_keeps_sides_class_numbers_and_edits(seed, src, out):
    many(src, range(8))
    first = insugen.augment(src, out, "none", format="yolo", seed=seed).manifest
    [edited] = out.glob("labels/*/000*.txt")
    put(edited, "0 0.5 0.5 0.2 0.2\n")
    many(src, [0], ("insulator", (1, 1, 9, 9))), many(src, range(8, 14), ("damper", (1, 1, 9, 9)))
    for record in first:
        labelled(src / f"copy-of-{record.source}", seed=int(record.source[:3]), size=(200, 160))
    second = insugen.augment(src, out, "none", format="yolo", seed=seed)
    sides = {record.source: record.split for record in second.manifest}
    assert all(sides[old.source] == sides[f"copy-of-{old.source}"] == old.split for old in first)
    assert edited.read_text() == "0 0.5 0.5 0.2 0.2\n" and edited.name in second.notes[-1]
    read = insugen.load(out)
    assert read.classes == ("insulator", "damper") and read.counts() == {"insulator": 16, "damper": 6}


def test_a_photo_that_changes_side_leaves_nothing_behind(src, out, tmp_path):
    many(src, range(8))
    insugen.augment(src, out, "none", format="yolo")
    many(src, range(8, 18))
    for folder in (out, tmp_path / "fresh"):
        insugen.augment(src, folder, "none", format="yolo", overwrite=True)
    assert contents(out) == contents(tmp_path / "fresh")


def outside_state(out):
    return {name: data for name, data in contents(out).items() if not name.startswith(".insugen/next")}


def test_the_earlier_run_stays_until_its_replacement_is_complete(src, out, tmp_path):
    many(src, range(3))
    insugen.convert(src, out)
    before, whole = contents(out), (src / "002.jpg").read_bytes()
    put(src / "002.jpg", whole[:-300])
    failed = cli("convert", src, "-o", out, "--format", "coco", "--overwrite")
    assert failed.exit_code == 1 and "left as it was" in failed.output and outside_state(out) == before
    put(src / "002.jpg", whole)
    insugen.convert(src, out, "coco", overwrite=True), insugen.convert(src, tmp_path / "fresh", "coco")
    assert contents(out) == contents(tmp_path / "fresh")


def test_a_replacement_that_was_cut_off_while_moving_in_is_finished(src, out, tmp_path, monkeypatch):
    many(src, range(3))
    insugen.convert(src, out)
    replace = os.replace

    def failing(source, target):
        if Path(source).name == "001.jpg":
            raise KeyboardInterrupt
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", failing)
        insugen.convert(src, out, "coco", overwrite=True)
    assert insugen.convert(src, out, "coco").resumed == 3
    insugen.convert(src, tmp_path / "fresh", "coco")
    assert contents(out) == contents(tmp_path / "fresh")


def test_overwrite_writes_an_older_versions_run_again(src, out, monkeypatch):
    many(src, range(3))
    insugen.convert(src, out)
    assert insugen.convert(src, out, overwrite=True).resumed == 3
    monkeypatch.setattr(insugen, "__version__", "9.0.0")
    assert insugen.convert(src, out, overwrite=True).resumed == 0
    assert json.loads((out / "run.json").read_text())["insugen_version"] == "9.0.0"


@pytest.mark.parametrize("way", ["yaml", "linked files", "linked folders", "linked labels", "link in out"])
def test_an_input_inside_the_output_is_refused_before_anything_is_touched(way, src, out, tmp_path):
    many(src, range(3))
    insugen.convert(src, out, "yolo")
    mine = tmp_path / "mine"
    put(mine / "data.yaml", f"path: {out if way == 'yaml' else '.'}\ntrain: images/train\nnames: [insulator]")
    for kind in ("images", "labels"):
        if way == "linked folders":
            (mine / kind).symlink_to(out / kind)
        elif way == "link in out":
            (out / kind).rename(mine / kind), (out / kind).symlink_to(mine / kind)
        elif way != "yaml":
            for file in (out / kind / "train").iterdir():
                copy = put(mine / kind / "train" / file.name, file.read_bytes())
                if way == "linked files" or kind == "labels":
                    copy.unlink(), copy.symlink_to(file)
    before = contents(tmp_path)
    refused = cli("convert", mine / "data.yaml", "-o", out, "--format", "voc", "--overwrite")
    assert refused.exit_code == 2 and "holds the source" in refused.output
    assert contents(tmp_path) == before
