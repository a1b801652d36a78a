"""A model folder whose predictions are known beforehand: it finds patches of pure colour."""

import cv2
import msgspec
import numpy as np
import safetensors.numpy
from helpers import put, texture

from insugen import geometry
from insugen.dataset import Instance
from insugen.models import loading
from insugen.models.description import DetectorDescription
from insugen.models.detector.model import Detector

SIZE = (320, 240)
# Colour, class and score. The threshold of both classes is 0.5.
PATCHES = {
    "string": ((255, 255, 255), "insulator", 0.95),
    "sure": ((255, 0, 0), "defect", 0.9),
    "likely": ((0, 0, 255), "defect", 0.6),
    "unsure": ((0, 255, 0), "defect", 0.3),
}


def picture(seed, *patches):
    """Each patch is a key of PATCHES and a box."""
    pixels = texture(seed, SIZE) // 2 + 60
    for name, (left, top, right, bottom) in patches:
        pixels[top:bottom, left:right] = PATCHES[name][0]
    return pixels


def _find(model, picture, zoom=1.0):
    found = []
    for colour, label, score in PATCHES.values():
        mask = np.abs(picture.pixels.astype(int) - colour).max(axis=2) < 50
        for left, top, width, height, area in cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][
            1:
        ].tolist():
            box = left, top, left + width, top + height
            outline = geometry.corners(box) if label == "insulator" else None
            name = model.classes[label == "defect"]
            found += [Instance(name, box, outline, "model", score=score)] if area > 30 else []
    return found


def install(folder, monkeypatch, classes=("insulator", "defect"), finished=True, tile=None, seen=()):
    config = {"model": "oriented", "architecture": "", "size": 64, "tile": tile}
    description = {
        **{"format_version": 1, "insugen_version": "0.4.0", "command": "train-detector", "kind": "detector"},
        **{"options": {}, "recipe": None, "seed": 0, "data_options": {}, "source": {}},
        "config": config | {"classes": classes, "oriented": classes[:1]},
        "thresholds": dict.fromkeys(classes, 0.5),
        "photos": seen,
        "training": {"finished": finished},
    }
    put(folder / "model.json", msgspec.json.encode(msgspec.convert(description, DetectorDescription)))
    put(folder / "model.onnx", b"")
    safetensors.numpy.save_file({"imprints": np.zeros((1, 24, 24), np.int8)}, folder / "photos.safetensors")
    monkeypatch.setattr(loading, "onnx_network", lambda *_: None)
    monkeypatch.setattr(Detector, "find", _find)
    return folder
