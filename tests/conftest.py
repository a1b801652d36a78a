import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, bar, cli, contents, labelme, painted, put, put_photo, sweep, texture, voc

from insugen.synthesis import draw_scene

os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # as the command line does, before torch is imported
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # there is a worker for each core already


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", ())
    reasons = Counter(f"{one.fspath}: {one.longrepr[2].removeprefix('Skipped: ')}" for one in skipped)
    if reasons:
        terminalreporter.section("skipped")
        for reason, count in reasons.most_common():
            terminalreporter.line(f"{count:4}  {reason}")
        terminalreporter.line(
            "For the tests of the extras, run: .venv/bin/pip install -e '.[cluster,sam,train]'\n"
            "For those on real photos, set INSUGEN_DATA as docs/performance.md says."
        )


@pytest.fixture(scope="session", autouse=True)
def no_users_cache(tmp_path_factory):
    os.environ["INSUGEN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("INSUGEN_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def truths():
    return {f"scene{seed:02}.jpg": draw_scene(700 + seed, (480, 360)) for seed in range(10)}


@pytest.fixture(scope="session")
def scenes(tmp_path_factory, truths):
    """Ten synthetic photos with LabelImg boxes. Tests must not change them."""
    folder = tmp_path_factory.mktemp("scenes")
    for name, scene in truths.items():
        photo = put_photo(folder / name, scene.pixels, quality=92)
        put(photo.with_suffix(".xml"), voc(*((i.label, i.box) for i in scene.instances), size=(480, 360)))
    return folder


@pytest.fixture(scope="session")
def unbroken(scenes, tmp_path_factory):
    """The files of a local sweep that nothing interrupted."""
    out = tmp_path_factory.mktemp("unbroken")
    assert cli(*sweep(scenes, out)).exit_code == 0
    return contents(out)


@pytest.fixture
def src(tmp_path):
    return tmp_path / "src"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("INSUGEN_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "cplid").is_dir():
        pytest.skip("INSUGEN_DATA does not name the real data")
    return folder


@pytest.fixture(scope="session")
def outlined_scenes(tmp_path_factory):
    """Sixty small photos of plain bars, which a tiny model learns in seconds."""
    folder, random = tmp_path_factory.mktemp("many"), np.random.default_rng(0)
    for number in range(60):
        corners = bar(random.uniform((70, 60), (122, 84)), *random.uniform((80, 9, -90), (115, 16, 90)))
        pixels = np.maximum(texture(3000 + number, (192, 144)) // 2, painted((192, 144), corners))
        put_photo(folder / f"{number:02}.jpg", pixels, quality=95)
        put(folder / f"{number:02}.json", labelme(("insulator", "polygon", corners)))
    return folder
