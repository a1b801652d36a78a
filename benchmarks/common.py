"""What the benchmarks share: their arguments, the reference outlines, and Markdown tables."""

import argparse
import json
import os
import tempfile
from dataclasses import replace
from pathlib import Path

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import shapely

import insugen

_cache = tempfile.TemporaryDirectory()  # or a figure might rest on what older code left in the user's
os.environ["INSUGEN_CACHE"] = _cache.name


def arguments(description, halves=True):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that docs/performance.md describes")
    if halves:
        parser.add_argument("--half", choices=["report", "develop"], default="report")
    return parser


def half_of(items, half):
    """Constants are tuned on the even items only, and figures are reported on the odd ones."""
    return items[half == "report" :: 2]


def cplid_strings(data, half):
    """Each photo with only the strings that have a reference rectangle, and those rectangles."""
    reference = json.loads((data / "cplid-rectangles.json").read_text())
    photos = {photo.source: photo for photo in insugen.load(data / "cplid").photos}
    for source in half_of(sorted(reference), half):
        known = {tuple(entry["box"]): entry["rectangle"] for entry in reference[source] if entry["rectangle"]}
        strings = tuple(i for i in photos[source].instances if i.label == "insulator" and i.box in known)
        if strings:
            yield replace(photos[source], instances=strings), [shapely.Polygon(known[i.box]) for i in strings]


def cplid_with_reference(data):
    """All of CPLID, with the reference rectangles as outlines where there are any."""
    reference = json.loads((data / "cplid-rectangles.json").read_text())
    dataset, photos = insugen.load(data / "cplid"), []
    for photo in dataset.photos:
        known = {tuple(entry["box"]): entry["rectangle"] for entry in reference.get(photo.source, ())}
        instances = [
            replace(i, outline=shapely.Polygon(known[i.box]), origin="label") if known.get(i.box) else i
            for i in photo.instances
        ]
        photos.append(replace(photo, instances=tuple(instances)))
    return replace(dataset, photos=tuple(photos))


def glass_strings(data, half):
    """Difficult strings count too. The development frames are those that the renderer was designed on."""
    reference = json.loads((data / "glass-rectangles.json").read_text())
    for photo in half_of(insugen.load(data / "glass").photos, half):
        known = {tuple(entry["box"]): entry["rectangle"] for entry in reference[photo.source]}
        strings = tuple(i for i in photo.instances if i.label == "insulator" and known.get(i.box))
        yield replace(photo, instances=strings), [shapely.Polygon(known[i.box]) for i in strings]


def idd_strings(data, half):
    reference = json.loads((data / "idd-outlines.json").read_text())
    for photo in half_of(insugen.load(data / "idd").photos, half):
        strings = tuple(i for i in photo.instances if i.label == "insulator")
        yield (
            replace(photo, instances=strings),
            [shapely.make_valid(shapely.Polygon(reference[photo.source]))],
        )


def print_table(*rows):
    """The first row is the heading."""
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row), "|")
    print(flush=True)
