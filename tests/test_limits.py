"""Input past the limits is refused clearly, within a gigabyte and a half of address space."""

import io
import os
import struct
import sys
import zlib
from types import SimpleNamespace

import psutil
import pytest
from helpers import labelled, labelme, put, put_photo, run_insugen, voc
from PIL import Image

from insugen import parallel

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's memory limit")


def refused(*arguments):
    result = run_insugen(
        *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1_500_000_000,) * 2)
    )
    assert result.returncode in (1, 2) and "Traceback" not in result.stderr
    return result.stderr


def huge_png():
    Image.new("RGB", (1, 1)).save(file := io.BytesIO(), "PNG")
    header = b"IHDR" + struct.pack(">2I5B", 30_000, 30_000, 8, 2, 0, 0, 0)
    return file.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + file.getvalue()[33:]


LAUGHS = (
    '<!DOCTYPE a [<!ENTITY e0 "ha">'
    + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    + "]>"
)
HUGE_MASK = {"size": [10**5, 10**5], "counts": [10**10]}
FILES = {
    "entities": ("a.xml", lambda: LAUGHS + voc(("X", (1, 1, 5, 5))).replace(">X<", ">&e9;<"), "XML"),
    "XML nesting": ("a.xml", lambda: "<annotation>" * 100_000, "XML is broken"),
    "JSON nesting": ("a.json", lambda: "[" * 1_000_000, "nested too deeply"),
    "vertices": ("a.json", lambda: labelme(("a", "polygon", [[1, 2]] * 100_001)), "over 100,000 points"),
    "objects": ("a.txt", lambda: "0 .5 .5 .1 .1\n" * 20_001, "over 20,000 objects"),
    "class number": ("a.txt", lambda: "99999999 .5 .5 .1 .1", "class number"),
    "mask": (
        "labels.json",
        lambda: {
            "images": [{"id": 1, "file_name": "a.jpg"}],
            "categories": [{"id": 1, "name": "a"}],
            "annotations": [{"image_id": 1, "category_id": 1, "segmentation": HUGE_MASK}],
        },
        "over the limit",
    ),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_label_file_past_a_limit(kind, src, out):
    name, content, message = FILES[kind]
    put_photo(src / "a.jpg"), put(src / name, content())
    assert message in refused("convert", src, "-o", out)


def test_an_entity_never_reads_a_file(src, out, tmp_path):
    secret = put(tmp_path / "secret.txt", "SECRET")
    put_photo(src / "a.jpg")
    declaration = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{secret.as_uri()}">]>'
    put(src / "a.xml", declaration + voc(("X", (1, 1, 5, 5))).replace(">X<", ">&e;<"))
    message = refused("convert", src, "-o", out)
    assert "entities" in message and "SECRET" not in message


def test_a_huge_label_file(src, out):
    os.truncate(labelled(src / "a.jpg").with_suffix(".xml"), 3_000_000_000)
    assert "over the limit of 512 MB" in refused("convert", src, "-o", out)


def test_a_huge_picture(src, out):
    put(src / "a.png", huge_png()), put(src / "a.txt", "0 .5 .5 .1 .1")
    assert "over the limit" in refused("convert", src, "-o", out)


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        ("{a: {copies: 1000000000}}", "from 1 to 10000"),
        ("{a: {copies: 9000}, b: {copies: 9000}}", "over 10,000 copies"),
        ("{a: [{resize: {width: 30000}}]}", "over the limit"),
        ("[" * 50_000, "nested too deeply"),
    ],
    ids=["copies", "all copies", "size", "nesting"],
)
def test_a_recipe_past_a_limit(variants, message, src, out, tmp_path):
    labelled(src / "a.jpg")
    assert message in refused(
        "augment", src, "-o", out, "--recipe", put(tmp_path / "r.yaml", f"variants: {variants}")
    )


@pytest.mark.parametrize(("free", "workers"), [(1e12, 16), (8e9, 5), (1e8, 1)])
def test_workers_on_large_frames_fit_the_cores_and_the_memory(free, workers, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=int(free)))
    monkeypatch.setattr(parallel, "core_count", lambda: 16)
    assert parallel.jobs_for([(1152, 864), (8000, 6000)], 64) == workers
    assert parallel.jobs_for([(1152, 864)], 64) == 64
