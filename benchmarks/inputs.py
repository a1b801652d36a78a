"""LabelImg folders of any size, made from the 16 camera files and the drone frame."""

import os
from xml.etree import ElementTree

import cv2
import numpy as np

JPEG = [cv2.IMWRITE_JPEG_QUALITY, 95]
FRAMES = {"cplid": None, "drone": (4000, 2250), "48mp": (8000, 6000)}


def originals(data, kind):
    """(JPEG, XML) pairs. A frame is the drone's, shifted, with a camera file and its boxes pasted in."""
    photos = sorted((data / "cplid-camera").glob("*.jpg"))
    if FRAMES[kind] is None:
        return [(photo.read_bytes(), photo.with_suffix(".xml").read_bytes()) for photo in photos]
    width, height = FRAMES[kind]
    drone = cv2.imread(str(next((data / "dji").iterdir())))
    drone = np.tile(drone, (-(-height // 2250), width // 4000, 1))[:height]
    found = []
    for number, photo in enumerate(photos[: 16 if kind == "drone" else 8]):
        frame = np.roll(drone, (height * (number // 4) // 4, 1000 * (number % 4)), (0, 1))
        left, top = width // 2 - 576, height // 2 - 432
        frame[top : top + 864, left : left + 1152] = cv2.imread(str(photo))
        labels = ElementTree.parse(photo.with_suffix(".xml")).getroot()
        labels.find("size/width").text, labels.find("size/height").text = str(width), str(height)
        for side in labels.iterfind("object/bndbox/*"):
            side.text = str(int(side.text) + (left if side.tag[0] == "x" else top))
        found.append((cv2.imencode(".jpg", frame, JPEG)[1].tobytes(), ElementTree.tostring(labels)))
    return found


def repeated(pairs, count, folder):
    """A trailing byte or two makes each file its own, and changes no pixel."""
    folder.mkdir()
    for number in range(count):
        photo, labels = pairs[number % len(pairs)]
        labels = ElementTree.fromstring(labels)
        labels.find("filename").text = f"{number:05}.jpg"
        (folder / f"{number:05}.jpg").write_bytes(photo + str(number).encode())
        (folder / f"{number:05}.xml").write_bytes(ElementTree.tostring(labels))
    return folder


def in_voc_layout(folder):
    """The layout that other converters insist on."""
    names = sorted(photo.stem for photo in folder.glob("*.jpg"))
    for place, suffix in (("JPEGImages", ".jpg"), ("Annotations", ".xml")):
        (folder / place).mkdir()
        for name in names:
            (folder / f"{name}{suffix}").rename(folder / place / f"{name}{suffix}")
    (folder / "ImageSets/Main").mkdir(parents=True)
    (folder / "ImageSets/Main/train.txt").write_text("\n".join(names))
    (folder / "labelmap.txt").write_text("insulator:255,0,255::\n")
    os.sync()
    return folder


def unlike(count, planted, folder):
    """Small photos of random texture. The last `planted` are resized copies of the first ones."""
    folder.mkdir()
    for number in range(count):
        seed = number if number < count - planted else number - (count - planted)
        random, picture = np.random.default_rng(seed), np.zeros((3, 4, 3), np.float32)
        for cells in (8, 24, 64):
            picture = cv2.resize(picture, (cells, cells)) + random.normal(0, 24, (cells, cells, 1))
        size = (192, 144) if seed == number else (160, 120)
        cv2.imwrite(
            str(folder / f"{number:05}.jpg"), cv2.resize((picture + 128).clip(0, 255).astype(np.uint8), size)
        )
        (folder / f"{number:05}.txt").write_text("0 0.5 0.5 0.4 0.2\n")
    return folder


def video(data, seconds, path):
    """A 1920x1080 pan across the drone frame, at 25 frames a second."""
    drone = cv2.imread(str(next((data / "dji").iterdir())))
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 25, (1920, 1080))
    for number in range(25 * seconds):
        left, top = 8 * number % 2080, 2 * number % 1170
        writer.write(np.ascontiguousarray(drone[top : top + 1080, left : left + 1920]))
    writer.release()
    return path
