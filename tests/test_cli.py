import subprocess
import sys

import pytest
from helpers import cli, labelled, put

import insugen
from insugen.cli import main


@pytest.mark.parametrize("command", main.commands)
def test_help_has_an_example(command):
    assert f"Example:\n    insugen {command}" in cli(command, "--help").output


def imported_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        ).stdout.split()
    )


def test_help_imports_nothing_heavy():
    assert not imported_by("import insugen.cli") & {"numpy", "cv2", "shapely", "rich"}


def test_data_commands_import_neither_torch_nor_albumentations(scenes, out):
    modules = imported_by(f"import insugen; insugen.augment({str(scenes)!r}, {str(out)!r}, 'paper', jobs=1)")
    assert "cv2" in modules and not modules & {"torch", "albumentations", "transformers"}


def test_the_demo_runs_the_main_commands(out):
    result = cli("demo", "-o", out)
    assert result.exit_code == 0 and result.output.count("Written") == 4
    scenes = insugen.load(out / "scenes")
    assert len(scenes) == 24 and scenes.counts()["missing-disc"] > 5
    assert len(insugen.load(out / "augmented")) == 24 * 9
    for name in ("pairs", "augmented", "sweep", "rendered"):
        page = (out / name / "report.html").read_text()
        assert "data:image/jpeg" in page and "Aspect ratio" in page and "://" not in page


def test_the_summary_ends_with_the_next_command(scenes, out):
    lines = cli("augment", scenes, "-o", out, "--recipe", "paper", "--format", "yolo-obb").stdout.splitlines()
    assert [line.split()[0] for line in lines if "Note" not in line] == [
        *("Read", "Split", "Outlines", "Repaired", "Dropped", "Written", "Report", "Next")
    ]
    assert lines[-1].endswith(f"yolo obb train data={out / 'data.yaml'}")


def test_a_printed_recipe_can_be_used(src, out, tmp_path):
    labelled(src / "a.jpg")
    assert [line.split()[0] for line in cli("recipes").output.splitlines()] == [
        "expand",
        "paper",
        "robust",
        "weather",
    ]
    assert (
        len(insugen.augment(src, out, put(tmp_path / "mine.yaml", cli("recipes", "paper").output)).records)
        == 9
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--test-share", 20), "from 0 to 1"),
        (("--test-share", "nan"), "from 0 to 1"),
        (("--test-share", 0.8, "--val-share", 0.5), "more than 1"),
        (("--jobs", 0), "--jobs"),
        (("--classes", "insulatr"), "Did you mean 'insulator'"),
        (("--group-by", "("), "regular expression"),
        (("--group-by", "time"), "capture time"),
        (("--images", "nowhere"), "not a folder"),
    ],
)
def test_bad_usage_exits_with_two_and_writes_nothing(options, message, src, out):
    labelled(src / "a.jpg")
    result = cli("convert", src, "-o", out, *options)
    assert result.exit_code == 2 and message in result.output and not out.exists()


def test_a_folder_without_labels_exits_with_one(src, out):
    labelled(src / "a.jpg").with_suffix(".xml").unlink()
    result = cli("convert", src, "-o", out)
    assert result.exit_code == 1 and "1 photo, but no labels" in result.output


def test_a_misspelt_keyword_is_refused(tmp_path):
    with pytest.raises(TypeError, match="test_shares"):
        insugen.convert(tmp_path, tmp_path / "out", test_shares=0.5)
