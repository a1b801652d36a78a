"""The same work as insugen's commands, scripted with other libraries. `speed.py` runs this.

Peers get for free what they cannot do: the split, the classes and the levelling angles come from
insugen's manifest, and no outlines are recovered.
"""

import json
import os
import shutil
import sys
from collections import defaultdict
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from xml.etree import ElementTree

os.environ.update(NO_ALBUMENTATIONS_UPDATE="1", ALBUMENTATIONS_NO_TELEMETRY="1", ALBUMENTATIONS_OFFLINE="1")

import cv2
import numpy as np

SIDES = ("xmin", "ymin", "xmax", "ymax")
JPEG = [cv2.IMWRITE_JPEG_QUALITY, 95]


def read_boxes(photo):
    objects = ElementTree.parse(photo.with_suffix(".xml")).findall("object")
    boxes = [[float(o.findtext(f"bndbox/{side}")) for side in SIDES] for o in objects]
    return {"bboxes": np.array(boxes, np.float32), "names": [o.findtext("name") for o in objects]}


def write_boxes(path, size, sample):
    objects = "".join(
        f"<object><name>{name}</name><bndbox>"
        + "".join(f"<{side}>{value:.1f}</{side}>" for side, value in zip(SIDES, box, strict=True))
        + "</bndbox></object>"
        for name, box in zip(sample["names"], sample["bboxes"], strict=True)
    )
    frame = f"<size><width>{size[1]}</width><height>{size[0]}</height></size>"
    path.with_suffix(".xml").write_text(f"<annotation>{frame}{objects}</annotation>")


def write(path, sample):
    cv2.imwrite(str(path), sample["image"], JPEG)
    write_boxes(path, sample["image"].shape, sample)


def albumentations():
    """Only the work that uses it pays for its import."""
    import albumentations

    return albumentations


def box_parameters():
    return albumentations().BboxParams("pascal_voc", label_fields=["names"])


def gaussian(kernels, sigma, p):
    """AlbumentationsX has renamed the parameters."""
    blur = albumentations().GaussianBlur
    end = "limit" if albumentations().__version__ == "2.0.8" else "range"
    return blur(**{f"blur_{end}": kernels, f"sigma_{end}": (sigma, sigma)}, p=p)


def with_boxes(transform):
    A = albumentations()
    return A.Compose([transform], box_parameters(), seed=0)


@cache
def paper_variants():
    A = albumentations()
    return {
        "equalize": A.Equalize(by_channels=False, p=1),
        **{f"blur{k}": gaussian((k, k), 5, 1) for k in (3, 7, 11)},
        "translate": with_boxes(A.Affine(translate_px=(-100, 100), interpolation=cv2.INTER_NEAREST, p=1)),
        "scale0.5": with_boxes(A.Affine(scale=(0.5, 0.5), p=1)),
        "scale2": with_boxes(A.Affine(scale=(2, 2), p=1)),
        "cutout": A.CoarseDropout((1, 1), (100, 100), (100, 100), p=1),
    }


def augment(out, photo, records):
    image, labels = cv2.imread(str(photo)), read_boxes(photo)
    shutil.copyfile(photo, out / photo.name)
    write_boxes(out / photo.name, image.shape, labels)
    for name, transform in paper_variants().items():
        moves = hasattr(transform, "processors") and "bboxes" in transform.processors
        sample = transform(image=image, **labels) if moves else labels | transform(image=image)
        write(out / f"{photo.stem}_{name}.jpg", sample)


@cache
def turner():
    A = albumentations()
    return with_boxes(A.Rotate(p=1))


def sweep(out, photo, records):
    image, labels = cv2.imread(str(photo)), read_boxes(photo)
    for number, record in enumerate(records):
        (cos, sin, _), _ = record["matrix"]
        turner().transforms[0].limit = (np.degrees(np.arctan2(sin, cos)),) * 2
        write(out / f"{photo.stem}_{number}.jpg", turner()(image=image, **labels))


def pairs(out, photo, records):
    image = cv2.imread(str(photo))
    plain = cv2.resize(image, (512, 512), interpolation=cv2.INTER_AREA)
    drawn = plain.copy()
    for box in read_boxes(photo)["bboxes"] * 512 / (image.shape[1::-1] * 2):
        cv2.rectangle(drawn, box[:2].astype(int), box[2:].astype(int), (255, 0, 255), 2)
    cv2.imwrite(str(out / f"{photo.stem}.png"), np.hstack([plain, drawn]))


def floor(out, photo, records):
    """Only the codecs: decode the photo once, and encode a picture of each output's size."""
    image = cv2.imread(str(photo))
    for record in records:
        if record["variant"] != "original" or "angle" in record or record["file"].endswith(".png"):
            picture = image[: record["height"], : record["width"]]
            cv2.imencode(record["file"][-4:], picture, JPEG if record["file"].endswith(".jpg") else [])


def check(out, photo, records):
    """The least decoding that shows a damaged JPEG."""
    cv2.imread(str(photo), cv2.IMREAD_REDUCED_GRAYSCALE_8)


def main(work, source, manifest, out, workers):
    plan = defaultdict(list)
    for record in map(json.loads, Path(manifest).read_text().splitlines()):
        plan[Path(source, record["source"])].append(
            {key: record[key] for key in record.keys() - {"instances"}}
        )
    Path(out).mkdir()
    function = partial(
        {"augment": augment, "sweep": sweep, "pairs": pairs, "floor": floor, "check": check}[work], Path(out)
    )
    if work in ("augment", "sweep"):
        paper_variants()  # imported once, before the fork
    if workers == "1":
        for photo, records in plan.items():
            function(photo, records)
    else:
        cv2.setNumThreads(1)
        with get_context("fork").Pool(int(workers)) as pool:
            pool.starmap(function, plan.items(), chunksize=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
