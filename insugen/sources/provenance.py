"""What insugen's own output knows beyond its label files, read back from its manifest."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from insugen import geometry, limits
from insugen.dataset import SPLITS, Dataset, Instance, Photo, SweepView
from insugen.errors import DataError, Fault
from insugen.formats import dota, yolo
from insugen.formats.sheets import expecting_structure
from insugen.geometry import Outline, Size
from insugen.manifest import (
    FORMAT_VERSION,
    MANIFEST_FILE,
    RUN_FILE,
    STATE_FOLDER,
    ImageRecord,
    InstanceRecord,
    read_records,
)
from insugen.textfiles import read_bytes, read_json

_UNTOUCHED = 0.05  # pixels: more than a label format's rounding, less than any edit


@dataclass(frozen=True)
class Provenance:
    format: str
    classes: list[str]
    records: dict[Path, ImageRecord]  # by image
    options: dict[str, Any]
    tile: float | None

    def describe(self, dataset: Dataset) -> Dataset:
        stated = {record.split for record in self.records.values()}
        return replace(
            dataset,
            stated_splits=tuple(split for split in SPLITS if split in stated),
            pair_options=self.options if self.format.startswith("pix2pix") else dataset.pair_options,
            tile=self.tile,
        )

    def class_name(self, label: str) -> str:
        """With the spaces that DOTA could not hold."""
        names = {dota.column_name(name): name for name in self.classes} if self.format == "dota" else {}
        return names.get(label, label)

    def restore(self, photo: Photo) -> Photo:
        """The photo with its identity, and with all that is known of each label that nobody has edited."""
        record = self.records.get(photo.path)
        if record is None:
            return photo
        try:
            with expecting_structure():
                unmatched = list(record.instances)
                instances = tuple(
                    self._instance(instance, unmatched, photo.size) for instance in photo.instances
                )
                photo = replace(
                    photo,
                    instances=instances,
                    identity=str(record.photo),
                    group=str(record.group),
                    augmented=record.variant not in ("original", "render") or record.angle is not None,
                    reviewed=record.reviewed,
                    made_from=record.source,
                    variant=record.variant,
                    sweep=_sweep_view(record),
                )
        except (Fault, shapely.errors.ShapelyError) as error:
            raise DataError(f"{MANIFEST_FILE} is damaged at {record.file}: {error}") from None
        if self.format == "pix2pix":
            return replace(photo, size=(photo.size[0] // 2, photo.size[1]), part="left")
        return photo

    def recognise(self, photo: Photo) -> Photo:
        """For polygons read from a pair's pixels: each takes the origin of the one that was drawn there."""
        if (record := self.records.get(photo.path)) is None:
            return photo
        known = self.restore(replace(photo, instances=()))
        drawn = [entry.instance() for entry in record.instances]

        def marked(read: Instance) -> Instance:
            best = max(drawn, key=lambda other: geometry.iou(read.polygon, other.polygon), default=read)
            same = geometry.iou(read.polygon, best.polygon) > 0.5
            return replace(read, origin=best.origin, confidence=best.confidence) if same else read

        instances = tuple(map(marked, photo.instances))
        return replace(known, instances=instances, size=photo.size, part=photo.part)

    def _instance(self, read: Instance, entries: list[InstanceRecord], size: Size) -> Instance:
        read = replace(read, label=self.class_name(read.label))
        # The same class first, in case two objects have one shape.
        for entry in sorted(entries, key=lambda entry: entry.label != read.label):
            same_box = max(abs(a - b) for a, b in zip(read.box, entry.box, strict=True)) < _UNTOUCHED
            if read.outline is None:
                untouched = same_box
            else:
                untouched = _alike(read.outline, self._as_written(entry, size))
                if untouched and self.format in ("coco", "pix2pix", "pix2pixhd") and not same_box:
                    # The box was corrected, so an outline recovered from the old one no longer holds.
                    stale = entry.origin != "label"
                    return (
                        replace(read, outline=None, origin="box", confidence=None, axis=None)
                        if stale
                        else read
                    )
            if untouched:
                entries.remove(entry)
                known = entry.instance()
                return replace(
                    known,
                    label=read.label,
                    difficult=read.difficult if self.format in _HOLD_DIFFICULT else known.difficult,
                    crowd=read.crowd if self.format in _HOLD_CROWD else known.crowd,
                )
        return replace(read, origin="box" if read.outline is None else "label", confidence=None)

    def _as_written(self, entry: InstanceRecord, size: Size) -> Outline:
        if self.format == "yolo-obb":
            return shapely.Polygon(yolo.oriented_points(entry, size))
        if self.format == "dota":
            return geometry.clip(shapely.Polygon(entry.rectangle), geometry.frame(size))
        return geometry.from_rings(entry.boundaries if self.format != "coco" else entry.outline)


def _sweep_view(record: ImageRecord) -> SweepView | None:
    if record.aspect_class is None or record.angle is None:
        return None
    return SweepView(record.angle, record.aspect_class, tuple(e.box for e in record.instances if e.levelled))


def _tile(run: dict[str, Any]) -> float | None:
    """Version 0.3.0 states it only in the recipe, where it may be a range or a choice."""
    if "tile" in run:
        return run["tile"]
    variants = (run.get("recipe") or {}).get("variants", {}).values()
    sizes = (step["tile"]["size"] for variant in variants for step in variant["steps"] if "tile" in step)
    size = next(sizes, None)
    if isinstance(size, dict):
        [size] = size.values()
    return float(np.mean(size)) if isinstance(size, list) else size


_HOLD_DIFFICULT = ("coco", "voc", "dota", "labelme")
_HOLD_CROWD = ("coco", "labelme")


def _alike(read: Outline, written: Outline) -> bool:
    if np.abs(np.subtract(read.bounds, written.bounds)).max() > 1:
        return False
    return shapely.symmetric_difference(read, written).area < _UNTOUCHED / 10 * written.length


def find_provenance(root: Path) -> Provenance | None:
    """For an output folder, or a part of one such as a sweep's `L` or its `annotations`."""
    for folder in (root, *root.parents[:3]):
        if not (folder / RUN_FILE).is_file():
            continue
        try:
            run = read_json(folder / RUN_FILE)
            if isinstance(run, dict) and "insugen_version" in run:
                return None if run.get("command") == "frames" else _read(folder, run)
        except Fault as fault:
            if (folder / MANIFEST_FILE).exists():
                raise DataError(
                    f"The {RUN_FILE} or {MANIFEST_FILE} in {folder} is damaged: {fault}"
                ) from None
    return None


def _read(folder: Path, run: dict[str, Any]) -> Provenance | None:
    if not (folder / MANIFEST_FILE).exists():
        if (folder / STATE_FOLDER).exists():
            raise DataError(f"{folder} holds an unfinished run. Finish it by running its command again.")
        return None
    with expecting_structure():
        if run["format_version"] > FORMAT_VERSION:
            raise DataError(f"{folder} was written by insugen {run['insugen_version']}. Upgrade to read it.")
        found = read_records(
            read_bytes(folder / MANIFEST_FILE, 8 * limits.LABEL_FILE_BYTES).removeprefix(b"\xef\xbb\xbf")
        )
        return Provenance(
            run["format"],
            list(map(str, run["classes"])),
            {folder / r.file: r for r in found},
            dict(run["options"]),
            _tile(run),
        )
