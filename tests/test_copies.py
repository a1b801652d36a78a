import cv2
import numpy as np
import pytest
from helpers import put, put_photo, voc

import insugen

SIZE = (400, 300)


def ground(seed, size=SIZE):
    """With detail at every scale, as land has."""
    random = np.random.default_rng(seed)
    layers = (cv2.resize(random.uniform(20, 240, (size[1] // n, size[0] // n)), size) for n in (4, 10, 25))
    return np.dstack([sum(layers) / 3] * 3).astype(np.uint8)


def save(path, pixels, box=(5, 5, 20, 20)):
    put_photo(path, np.ascontiguousarray(pixels), quality=85)
    put(path.with_suffix(".xml"), voc(("insulator", box), size=pixels.shape[1::-1]))


def turned(pixels, angle):
    return cv2.warpAffine(pixels, cv2.getRotationMatrix2D((200, 150), angle, 1), SIZE)


def found(src, kind):
    return [problem for problem in insugen.check(src, jobs=1).problems if problem.kind == kind]


@pytest.mark.parametrize(
    "change",
    [
        np.rot90,
        lambda p: turned(p, 37),
        lambda p: p[90:, 30:300],
        lambda p: turned(p[:, ::-1].copy(), 200)[40:, :330],
    ],
)
def test_a_turned_or_cropped_copy_is_named_with_its_splits(change, src):
    for seed in range(4):
        save(src / f"train/{seed}.jpg", ground(seed))
    save(src / "test/other.jpg", change(ground(2)))
    [problem] = found(src, "turned or cropped copy")
    assert all(text in str(problem) for text in ("test/other.jpg", "train/2.jpg", "lie in train and test"))
    assert [len(group) for group in insugen.check(src, jobs=1).duplicates] == [2]


def test_photos_that_merely_overlap_are_no_copies(src):
    wide = ground(0, (700, 300))
    save(src / "a.jpg", wide[:, :400]), save(src / "b.jpg", wide[:, 250:650])
    assert found(src, "turned or cropped copy") == []


def with_string(background, seed, angle):
    """Every string has the same sheds, and stains of its own."""
    string = np.zeros((300, 400, 3), np.uint8)
    sheds = 50 * np.sin(np.arange(280) / 2)[:, None]
    string[130:170, 60:340] = (128 + sheds + 2.5 * (ground(seed)[:40, :280] - 128.0)).clip(10, 255)
    string = turned(string, angle)
    left, top, width, height = cv2.boundingRect(string[..., 0])
    return np.where(string > 0, string, background), (left, top, left + width, top + height)


def test_one_string_on_many_backgrounds_is_named_and_strings_of_one_make_are_not(src):
    for n in range(8):
        save(
            src / f"{'train' if n else 'test'}/{n}.jpg",
            *with_string(ground(n), 100 + n * (n > 3), 15 * n - 20),
        )
    [problem] = found(src, "pasted object")
    assert "into 4 photos (1 in test, 3 in train): this one, train/1.jpg, train/2.jpg, train/3.jpg." in str(
        problem
    )


def test_one_string_seen_with_its_own_background_is_not_pasted(src):
    pixels, _ = with_string(ground(0), 100, 0)
    for n, turns in enumerate((0, 1, 3)):
        save(src / f"{n}.jpg", np.rot90(pixels, turns), (130, 60, 170, 340) if turns else (60, 130, 340, 170))
    assert found(src, "pasted object") == [] and found(src, "turned or cropped copy")


def test_blank_and_tiny_photos_have_no_copies(src):
    save(src / "a.jpg", np.full((300, 400, 3), 90, np.uint8), (0, 0, 400, 300))
    (
        save(src / "b.jpg", ground(0)[:1, :300], (0, 0, 300, 1)),
        save(src / "c.jpg", ground(0)[:8, :8], (1, 1, 5, 5)),
    )
    assert insugen.check(src, jobs=1).problems == ()
