"""Runs every code block of the README and the docs. A page's blocks run in order, in one folder."""

import inspect
import re
import shlex
import shutil
import subprocess
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cv2
import pytest
import yaml
from helpers import ROOT, cli, put, put_photo, voc

import insugen
from insugen.synthesis import draw_scene

PAGES = [ROOT / "README.md", ROOT / "annotations/README.md", *sorted((ROOT / "docs").glob("*.md"))]
SIZE = 256, 192
# Enough to prove that the words are right. Other tests show that models learn.
TINY = {
    "train_detector": {"epochs": 1, "size": 64},
    "train_gan": {"epochs": 1, "size": 256, "levels": 1},
    "study": {"steps": 1, "size": 64, "step": 90},
    "synthesize": {"count": 12},
}
NEEDS_MODEL = re.compile(r"train[-_]|predict|evaluate|load_model|--model|study|stream|torch")


def blocks(page):
    return re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)


def shrunk(function, tiny, *arguments, **given):
    parameters = inspect.signature(function).parameters
    unset = {name: parameters[name].default for name in ("minutes",) if name in parameters}
    if "pretrained" in parameters and not given.get("init"):
        unset["pretrained"] = False
    return function(*arguments, **given | unset | tiny)


@pytest.fixture(scope="module")
def readers_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    shutil.copytree(ROOT / "annotations", folder / "annotations")
    video = cv2.VideoWriter(str(folder / "flight.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 2, SIZE)
    for number in range(14):
        scene = draw_scene(900 + number, SIZE, gaps=0.7)
        if number < 10:
            photo = put_photo(folder / f"photos/{number}.jpg", scene.pixels, quality=92)
            put(photo.with_suffix(".xml"), voc(*((i.label, i.box) for i in scene.instances), size=SIZE))
        else:
            put_photo(folder / f"new-photos/{number}.jpg", scene.pixels, quality=92)
            video.write(scene.pixels[..., ::-1].copy())
    video.release()
    return folder


@pytest.fixture(scope="module")
def model(readers_folder, tmp_path_factory):
    pytest.importorskip("timm", reason="needs the extra train")
    folder = tmp_path_factory.mktemp("model")
    shrunk(insugen.train_detector, TINY["train_detector"], readers_folder / "photos", folder, jobs=1)
    return folder


def run_line(line):
    words = shlex.split(line, comments=True)
    if not words:
        return
    if words[0] == "make":  # CI itself runs these, and pip
        subprocess.run([*words, "--dry-run"], cwd=ROOT, check=True, capture_output=True)
    elif words[0] == "pip":
        for extra in re.findall(r"(?<=[\[,])\w+", line):
            assert f"\n{extra} = [" in (ROOT / "pyproject.toml").read_text()
    elif words[0] == "insugen":
        target = words[-1] if words[-2:-1] == [">"] else None
        result = cli(*words[1 : -2 if target else None])
        assert result.exit_code == 0, f"{line}\n{result.output}"
        if target:
            put(Path(target), result.stdout)
    else:
        subprocess.run(["sh", "-ec", line], check=True)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_every_block_runs(page, readers_folder, tmp_path, monkeypatch, request):
    monkeypatch.chdir(shutil.copytree(readers_folder, tmp_path / "reader"))
    code = "".join(text for language, text in blocks(page) if language in ("sh", "python"))
    if NEEDS_MODEL.search(code):
        pytest.importorskip("timm", reason="needs the extra train")
        if not re.search(r"train[-_]detector.*(-o model\s|\"model\")", code):
            shutil.copytree(request.getfixturevalue("model"), "model")
    for name, tiny in TINY.items():
        if name == "synthesize" or find_spec("timm"):
            monkeypatch.setitem(vars(insugen), name, partial(shrunk, getattr(insugen, name), tiny))
    monkeypatch.setattr("insugen.review.server.Server.serve", lambda *_: None)  # as if Ctrl-C came at once
    monkeypatch.setattr("insugen.outlines.sam.Sam.outlined", lambda _, photos, __: photos)  # see test_sam.py
    monkeypatch.setattr("webbrowser.open", lambda address: None)
    names = {"__name__": "__main__"}
    for language, text in blocks(page):
        assert language in ("sh", "python", "yaml", "text"), f"a block of '{language}' cannot be run"
        if language == "sh":
            for line in text.replace("\\\n", " ").splitlines():
                run_line(line)
        elif language == "python":
            exec(compile(text, str(page), "exec"), names)
        elif language == "yaml":
            content = yaml.safe_load(text)
            if named := re.match(r"# (\S+\.yaml)", text):
                put(Path(named[1]), text)
            if {"variants", "steps"} & set(content):
                insugen.load_recipe(content)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
