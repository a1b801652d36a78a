"""Load insugen's output in the tools that people train with, and count what arrives.

Run it in an environment of its own, which has pycocotools, torchvision, supervision and ultralytics:
    python benchmarks/consumers.py PATH/TO/insugen SRC
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=tempfile.mkdtemp())

import supervision
import ultralytics
from pycocotools.coco import COCO
from torchvision.datasets import CocoDetection, VOCDetection
from ultralytics.data import YOLODataset
from ultralytics.data.utils import check_det_dataset

ultralytics.settings.update(sync=False)
JSON = "annotations/instances_train.json"


def by_pycocotools(out):
    coco = COCO(out / JSON)
    return [sum(coco.annToMask(a).any() for a in coco.imgToAnns[image]) for image in coco.imgs]


def by_supervision(dataset):
    return [len(detections) for _, _, detections in dataset]


def supervision_yolo(**options):
    return lambda out: by_supervision(
        supervision.DetectionDataset.from_yolo(
            str(out / "images/train"), str(out / "labels/train"), str(out / "data.yaml"), **options
        )
    )


def supervision_voc(out):
    dataset = supervision.DetectionDataset.from_pascal_voc(str(out / "JPEGImages"), str(out / "Annotations"))
    return by_supervision(dataset)


def by_ultralytics(task):
    def load(out):
        data = check_det_dataset(str(out / "data.yaml"), autodownload=False)
        return [len(item["cls"]) for item in YOLODataset(data["train"], data=data, task=task, augment=False)]

    return load


CONSUMERS = [
    ("pycocotools", "coco", by_pycocotools),
    (
        "torchvision CocoDetection",
        "coco",
        lambda out: [len(t) for _, t in CocoDetection(out / "images/train", out / JSON)],
    ),
    (
        "torchvision VOCDetection",
        "voc",
        lambda out: [
            len(t["annotation"]["object"]) for _, t in VOCDetection(out.parent.parent, "2012", "train")
        ],
    ),
    (
        "supervision",
        "coco",
        lambda out: by_supervision(
            supervision.DetectionDataset.from_coco(str(out / "images/train"), str(out / JSON))
        ),
    ),
    ("supervision", "voc", supervision_voc),
    ("supervision", "yolo", supervision_yolo()),
    ("supervision", "yolo-seg", supervision_yolo(force_masks=True)),
    ("supervision", "yolo-obb", supervision_yolo(is_obb=True)),
    ("Ultralytics detect", "yolo", by_ultralytics("detect")),
    ("Ultralytics segment", "yolo-seg", by_ultralytics("segment")),
    ("Ultralytics obb", "yolo-obb", by_ultralytics("obb")),
]


def main(insugen, source, scratch):
    rows = []
    for name, format, load in CONSUMERS:
        out = Path(scratch, format, "VOCdevkit", "VOC2012")
        command = [insugen, "augment", source, "-o", out, "--recipe", "robust", "--format", format]
        subprocess.run([*command, "--test-share", "0"], check=True, capture_output=True)
        written = [len(json.loads(line)["instances"]) for line in (out / "manifest.jsonl").open()]
        loaded = load(out)
        rows.append((name, format, f"{len(loaded)} of {len(written)}", f"{sum(loaded)} of {sum(written)}"))
        if sorted(loaded) != sorted(written):
            sys.exit(f"Something was dropped: {rows[-1]}")
    for row in [("consumer", "format", "images", "objects"), ["---"] * 4, *rows]:
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(*sys.argv[1:], folder)
