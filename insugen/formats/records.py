"""What writers take: an output image's manifest line, which holds all that is known of its labels."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import shapely

from insugen import geometry
from insugen.dataset import Instance

Record: TypeAlias = dict[str, Any]  # docs/formats.md lists the fields
Files: TypeAlias = dict[str, str]  # text by path, relative to the dataset

DECIMALS = 3


@dataclass(frozen=True)
class Writer:
    image_folder: str  # may hold {split}
    # (record, image file name, classes) to the files that belong to one image
    image_files: Callable[[Record, str, Sequence[str]], Files]
    # (records by split, classes) to the files that belong to the whole dataset
    dataset_files: Callable[[Mapping[str, Sequence[Record]], Sequence[str]], Files]
    # Of "box", "rectangle", "outline", "parts", "holes", "difficult", "iscrowd" and "score".
    holds: frozenset[str]

    @property
    def needs_outlines(self) -> bool:
        return "rectangle" in self.holds


def plain(value: float) -> float:
    """Without float noise, and without ".0", so that numbers come out as they were written."""
    value = round(float(value), 10)
    return int(value) if value == int(value) else value


def describe(instance: Instance) -> Record:
    """An instance as it stands in the manifest."""
    polygon, angle = instance.polygon, instance.angle
    rings = geometry.rings_of(polygon)
    rectangle = rings[0] if angle is None else geometry.rectangle_along(np.concatenate(rings), angle)
    entry = {
        "class": instance.label,
        "box": [plain(side) for side in instance.box],
        "outline": [ring.round(DECIMALS).tolist() for ring in rings],
        "rectangle": rectangle.round(DECIMALS).tolist(),
        "angle": None if angle is None else round(angle, 6),
        "origin": instance.origin,
        "confidence": instance.confidence,
    }
    if instance.score is not None:
        entry["score"] = round(float(instance.score), 4)
    flags = {
        "holes": len(rings) > 1 and len(rings) > shapely.get_num_geometries(polygon),
        "difficult": instance.difficult,
        "iscrowd": instance.crowd,
        "levelled": instance.levelled,
    }
    return entry | {name: True for name, value in flags.items() if value}


def restore(entry: Record) -> Instance:
    """The inverse of `describe`."""
    left, top, right, bottom = map(float, entry["box"])
    return Instance(
        label=entry["class"],
        box=(left, top, right, bottom),
        outline=None if entry["origin"] == "box" else geometry.from_rings(entry["outline"]),
        origin=entry["origin"],
        confidence=entry["confidence"],
        axis=entry["angle"],
        difficult=entry.get("difficult", False),
        crowd=entry.get("iscrowd", False),
        score=entry.get("score"),
    )


def boundaries(entry: Record) -> list[list[list[float]]]:
    """The outline's parts without their holes."""
    if not entry.get("holes"):
        return entry["outline"]
    parts = shapely.get_parts(geometry.from_rings(entry["outline"]))
    return [shapely.get_coordinates(part.exterior)[:-1].tolist() for part in parts]


def file_name(record: Record) -> str:
    return record["file"].rpartition("/")[2]


def stem(name: str) -> str:
    return name.rpartition(".")[0]


def lines(items: Sequence[str]) -> str:
    return "".join(f"{item}\n" for item in items)
