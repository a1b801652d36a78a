"""What makes commands fast must not change what they give."""

import base64
import io
import os
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import contents, labelled, pixels_of, put, put_photo, texture, voc

import insugen
from insugen import geometry, images, parallel
from insugen.dataset import Photo
from insugen.operators.effects import Plane, Warp
from insugen.operators.picture import StoredPicture
from insugen.sources import similarity
from insugen.sources.fingerprints import fingerprint, fingerprint_of_decoded
from insugen.sources.groups import duplicate_groups
from insugen.synthesis import draw_scene

CAMERA = (1152, 864)


@pytest.fixture
def decoded(monkeypatch):
    """The sizes of the pictures that this process decodes."""
    sizes, decode = [], images.decode

    def counting(*given, **named):
        sizes.append((pixels := decode(*given, **named)).shape[1::-1])
        return pixels

    monkeypatch.setattr(images, "decode", counting)
    return sizes


@pytest.fixture(scope="module")
def camera_photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("camera")
    for seed in range(5):
        scene = draw_scene(700 + seed, CAMERA)
        put_photo(folder / f"{seed}.jpg", scene.pixels, quality=92)
        put(folder / f"{seed}.xml", voc(*((i.label, i.box) for i in scene.instances), size=CAMERA))
    return folder


def test_pairs_decode_each_photo_once_and_equal_those_made_in_two_passes(
    camera_photos, out, decoded, monkeypatch
):
    insugen.build_pairs(camera_photos, out / "once", jobs=1)
    assert decoded == [CAMERA] * 5
    insugen.build_pairs(camera_photos, out / "forked", jobs=3)
    monkeypatch.setattr(parallel, "forks", lambda: False)
    insugen.build_pairs(camera_photos, out / "threads", jobs=3)
    monkeypatch.setattr("insugen.engine.ahead._MOST_PIXELS", 0)
    decoded.clear()
    insugen.build_pairs(camera_photos, out / "twice", jobs=1)
    assert len(decoded) == 10
    assert all(contents(folder) == contents(out / "twice") for folder in out.iterdir())


@pytest.mark.parametrize("side", [-1, 1])
def test_a_likeness_on_the_threshold_is_judged_alike_in_every_command(side, src, monkeypatch):
    wide = draw_scene(3, (1200, 900)).pixels
    files = put_photo(src / "a.jpg", wide[:860, :1150]), put_photo(src / "b.jpg", wide[27:887, 31:1181])
    photos = [Photo(file, file.name, (1150, 860)) for file in files]
    exact = [fingerprint(photo, look=True) for photo in photos]
    rough = [fingerprint_of_decoded(photo, StoredPicture(photo.read())) for photo in photos]
    true, near = (similarity.likeness(b.signature, a.signature) for a, b in (exact, rough))
    assert 0 < abs(true - near) < 0.015 and [one.identity for one in exact] == [one.identity for one in rough]
    monkeypatch.setattr(similarity, "NEAR", true + side * abs(true - near) / 2)
    assert len(duplicate_groups(photos, rough, 1).members()) == (1 if side < 0 else 2)


def test_a_second_command_takes_thumbnails_and_outlines_from_the_cache(scenes, out, decoded, monkeypatch):
    def outline(name):
        decoded.clear()
        insugen.convert(scenes, out / name, "yolo-obb", test_share=0.2, jobs=1)
        return contents(out / name), len(decoded)

    cold, warm = outline("cold"), outline("warm")
    assert cold[0] == warm[0] and (cold[1], warm[1]) == (30, 10)  # the last ten are the report's
    for number, file in enumerate(Path(os.environ["INSUGEN_CACHE"]).glob("*/*")):
        file.write_bytes(b"[1]" if number % 2 else file.read_bytes()[:40])
    assert outline("damaged") == cold
    monkeypatch.setenv("INSUGEN_CACHE", str(put(out / "a file", "")))
    assert outline("unwritable") == cold


def test_a_moved_box_is_not_given_the_cached_outline(src):
    scene, found = draw_scene(700, (480, 360)), []
    put_photo(src / "a.jpg", scene.pixels)
    for shift in (0, 25):
        put(
            src / "a.xml",
            voc(("insulator", np.add(scene.instances[0].box, (shift, 0, 0, 0))), size=(480, 360)),
        )
        [photo] = insugen.load(src).photos
        found.append(photo.sample().instances[0])
        assert found[-1:] == insugen.recover_outlines(photo.sample().image, [photo.instances[0].box])
    assert found[0].outline != found[1].outline


def test_the_reports_thumbnails_show_the_files(camera_photos, out):
    made = insugen.augment(camera_photos, out, "paper")
    shown = re.findall(
        r'<img src="data:image/jpeg;base64,([^"]+)" alt="(\d)\.jpg">.*?· ([\w.]+)</span>',
        (out / "report.html").read_text(),
        re.DOTALL,
    )
    files = {(record.source[0], record.variant): out / record.file for record in made.manifest}
    assert len(shown) == 36
    for data, *key in shown:
        thumbnail = pixels_of(io.BytesIO(base64.b64decode(data)))
        whole = cv2.resize(pixels_of(files[tuple(key)]), (400, 300), interpolation=cv2.INTER_AREA)
        assert cv2.PSNR(thumbnail, whole) > 24


def test_workers_read_labels_and_headers_as_one_process_does(src, monkeypatch):
    for number in range(12):
        labelled(src / f"{number:02}.jpg", seed=number)
    put(src / "03.xml", "<annotation><object>"), put(src / "05.jpg", b"no picture")
    alone = insugen.load(src, skip_bad=True)
    monkeypatch.setattr(parallel, "_FILES_AT_ONCE", 2)
    assert insugen.load(src, skip_bad=True, jobs=2) == alone
    assert len(alone) == 10 and [problem.file for problem in alone.problems] == ["03.xml", "05.jpg"]


def test_shrinking_is_near_to_exact_area_averaging():
    pixels, random = draw_scene(1, (800, 600)).pixels, np.random.default_rng(0)
    for size in [(400, 300), (200, 150), (799, 599), (1, 1), *random.integers(20, 600, (40, 2)).tolist()]:
        exact = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        assert cv2.PSNR(images.area_resized(pixels, tuple(size)), exact) > 36, size


def test_a_table_is_looked_up_for_every_value_and_the_picture_is_left_alone():
    pixels, table = texture()[:, ::-1], np.random.default_rng(0).permutation(256).astype(np.uint8)
    assert np.array_equal(images.looked_up(pixels, table), table[texture()[:, ::-1]])
    assert np.array_equal(pixels, texture()[:, ::-1])


@pytest.mark.parametrize("channels", [np.s_[:], 1])
def test_a_large_frame_is_turned_as_in_one_piece(channels):
    pixels, size = np.ascontiguousarray(texture(size=(2900, 1800))[..., channels]), (2900, 1800)
    turned = Warp(geometry.rotation(50, (1450, 900)), size)(Plane(pixels))
    whole = cv2.warpAffine(pixels, cv2.getRotationMatrix2D((1449.5, 899.5), 50, 1), size)
    assert cv2.absdiff(turned, whole).max() <= 1
