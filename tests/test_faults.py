"""Kills, full disks and edits, with real processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from random import Random

import psutil
import pytest
from helpers import cli, contents, labelled, part_way, put, run_insugen, sweep

import insugen

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")


def assert_only_whole_files(out, unbroken):
    assert {
        (name, data) for name, data in contents(out).items() if ".insugen" not in name
    } <= unbroken.items()


def assert_resumes(scenes, out, unbroken):
    times = {path: path.stat().st_mtime_ns for path in out.glob("?/JPEGImages/*")}
    assert run_insugen(*sweep(scenes, out)).returncode == 0
    assert contents(out) == unbroken
    redone = {path.name[:7] for path, before in times.items() if path.stat().st_mtime_ns != before}
    assert len(redone) <= 1 and {path.name[:7] for path in times} - redone  # names begin with the photo's


@pytest.mark.parametrize("seed", range(3))
def test_sigkill_at_a_random_moment(seed, scenes, out, unbroken):
    random = Random(seed)
    with part_way(scenes, out, "--jobs", 2, photos=random.randrange(1, 5)) as process:
        time.sleep(random.uniform(0, 0.03))
        workers = process.children()
        process.kill()
    psutil.wait_procs(workers, timeout=5)
    assert len(workers) == 2
    assert not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers)
    assert_only_whole_files(out, unbroken)
    with pytest.raises(insugen.DataError, match="unfinished"):
        insugen.load(out)
    assert_resumes(scenes, out, unbroken)


def test_ctrl_c(scenes, out, unbroken):
    with part_way(scenes, out, "--jobs", 2) as process:
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate()[1]
    assert process.returncode == 130 and "Traceback" not in errors and "same command" in errors
    assert_only_whole_files(out, unbroken)
    assert_resumes(scenes, out, unbroken)


def test_a_killed_worker(scenes, out, unbroken):
    with part_way(scenes, out, "--jobs", 2) as process:
        process.children()[0].kill()
        errors = process.communicate()[1]
    assert process.returncode == 1 and "Traceback" not in errors and "A worker was killed" in errors
    assert_resumes(scenes, out, unbroken)


def test_a_write_that_fails_part_way(scenes, out, unbroken):
    import resource

    limit = len(unbroken[".insugen/journal.jsonl"]) // 2
    result = run_insugen(
        *sweep(scenes, out), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr and "Cannot write" in result.stderr
    assert_only_whole_files(out, unbroken)
    assert_resumes(scenes, out, unbroken)


@contextmanager
def mounted(folder, options):
    folder.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder], capture_output=True
    ).returncode:
        pytest.skip("mounting needs root")
    try:
        yield folder / "out"
    finally:
        subprocess.run(["umount", folder], check=True)


def test_a_disk_that_fills_during_the_run(scenes, tmp_path, unbroken):
    with mounted(tmp_path / "disk", "size=100m") as out:
        with part_way(scenes, out, "--jobs", 2) as process:
            process.suspend()
            subprocess.run(["dd", "if=/dev/zero", f"of={out.parent}/filler", "bs=1M"], capture_output=True)
            process.resume()
            errors = process.communicate()[1]
        assert process.returncode == 1 and "Traceback" not in errors and "No space left" in errors
        assert_only_whole_files(out, unbroken)
        (out.parent / "filler").unlink()
        assert_resumes(scenes, out, unbroken)


def test_a_read_only_folder(scenes, tmp_path):
    with mounted(tmp_path / "disk", "ro") as out:
        result = run_insugen(*sweep(scenes, out))
    assert result.returncode == 1 and "Traceback" not in result.stderr and "Read-only" in result.stderr


def test_a_second_run_into_the_folder_is_refused(scenes, out, unbroken):
    with part_way(scenes, out) as process:
        process.suspend()
        second = run_insugen(*sweep(scenes, out))
        process.resume()
        process.communicate()
    assert second.returncode == 2 and "Another insugen run" in second.stderr
    assert process.returncode == 0 and contents(out) == unbroken


def test_an_output_inside_the_source_is_never_read_as_source(scenes, src):
    before = contents(shutil.copytree(scenes, src))
    for name in ("one", "one", "two"):
        assert len(insugen.augment(src, src / name, "paper").records) == 90
    assert before.items() < contents(src).items()
    labelled(src / "more/a.jpg")
    for place in (src, src.parent, src / "more"):
        assert cli("convert", src, "-o", place, "--overwrite").exit_code == 2


def test_a_corrected_label_is_never_replaced(src, out):
    labelled(src / "a.jpg")
    insugen.convert(src, out, "labelme")
    corrected = json.dumps(json.loads((out / "train/a.json").read_text()) | {"shapes": []})
    put(out / "train/a.json", corrected)
    (out / "train/a.jpg").unlink()
    assert "train/a.json" in insugen.convert(src, out, "labelme", overwrite=True).notes[-1]
    refused = cli("convert", src, "-o", out, "--format", "yolo", "--overwrite")
    assert refused.exit_code == 2 and "train/a.json" in refused.output
    assert (out / "train/a.json").read_text() == corrected and (out / "train/a.jpg").exists()


def test_files_that_insugen_did_not_write_are_never_replaced(src, out):
    labelled(src / "a.jpg")
    mine = put(out / "classes.txt", "mine")
    assert (
        cli("convert", src, "-o", out).exit_code
        == cli("convert", src, "-o", out, "--overwrite").exit_code
        == 2
    )
    assert mine.read_text() == "mine"


def test_a_run_is_finished_by_a_later_version(src, out, monkeypatch):
    labelled(src / "a.jpg"), labelled(src / "b.jpg", seed=1)
    insugen.convert(src, out)
    (out / "JPEGImages/b.jpg").unlink()
    monkeypatch.setattr(insugen, "__version__", "9.0.0")
    assert insugen.convert(src, out).resumed == 1 and len(insugen.load(out)) == 2
