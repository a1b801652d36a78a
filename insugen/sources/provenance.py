"""What insugen's own output knows beyond its label files, read back from its manifest."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from insugen import geometry, limits
from insugen.dataset import Dataset, Instance, Photo, SweepView
from insugen.errors import DataError, Fault
from insugen.formats.base import class_name
from insugen.formats.registry import MAIN_NAME, WRITERS
from insugen.formats.writing import Writer
from insugen.geometry import Box, Outline, Size
from insugen.manifest import (
    FORMAT_VERSION,
    MANIFEST_FILE,
    RUN_FILE,
    STATE_FOLDER,
    ImageRecord,
    InstanceRecord,
    read_records,
)
from insugen.sources.decisions import Decisions, read_decisions
from insugen.textfiles import expecting_structure, read_bytes, read_json

_UNTOUCHED = 0.05  # pixels: more than a label format's rounding, less than any edit
_CROPS = "crops"  # the folder of `predict`'s findings


@dataclass(frozen=True)
class Provenance:
    folder: Path
    command: str
    format: str
    classes: list[str]
    options: dict[str, Any]
    tile: float | None
    records: dict[Path, ImageRecord]  # by image
    decisions: Decisions

    @property
    def _writer(self) -> Writer:
        return WRITERS.get(self.format, WRITERS["coco"])  # which pairs have beside them

    def photos_among(self, pictures: Iterable[Path]) -> list[Path]:
        """Without those that insugen has drawn magenta on, or cut from its photos."""
        drawn = {
            file.rpartition("/")[0] for r in self.records.values() for file in (r.target, r.generated) if file
        }
        made = {self.folder / name for name in (*drawn, _CROPS)}
        return [one for one in pictures if one in self.records or made.isdisjoint(one.parents)]

    def identify(self, photo: Photo) -> Photo:
        """The photo with all that is known of it but its labels."""
        if (record := self.records.get(photo.path)) is None:
            return photo
        whole_pair = self.format == "pix2pix" and photo.part == "whole"
        return replace(
            photo,
            size=(photo.size[0] // 2, photo.size[1]) if whole_pair else photo.size,
            part="left" if whole_pair else photo.part,
            split=photo.split or record.split,
            identity=record.photo,
            group=record.group,
            augmented=record.variant not in ("original", "render") or record.angle is not None,
            reviewed=record.reviewed,
            made_from=record.source,
            variant=record.variant,
            sweep=_sweep_view(record),
        )

    def restore(self, dataset: Dataset) -> Dataset:
        """With all that the format could not hold, of each label that nobody has edited."""
        names = {self._writer.spelling(name): name for name in self.classes}
        photos = [self._restored(photo, names) for photo in dataset.photos]
        stated = [names.get(name, name) for name in dataset.classes]
        # Labels that were read without their class list come in the alphabet's order.
        order = [*self.classes, *stated] if set(stated) < set(self.classes) else stated
        used = (instance.label for photo in photos for instance in photo.instances)
        same_format = MAIN_NAME.get(self.format) == MAIN_NAME.get(dataset.format)
        return replace(
            self._described(dataset, photos),
            format=self.format if same_format else dataset.format,
            classes=tuple(dict.fromkeys([*order, *self.decisions.classes, *used])),
        )

    def recognise(self, pairs: Dataset) -> Dataset:
        """For polygons read from pairs' pixels: each takes the origin of the one that was drawn there."""

        def marked(read: Instance, photo: Photo) -> Instance:
            record = self.records.get(photo.path)
            drawn = [entry.instance() for entry in record.instances] if record else []
            best = max(drawn, key=lambda other: geometry.iou(read.polygon, other.polygon), default=read)
            same = geometry.iou(read.polygon, best.polygon) > 0.5
            return (
                replace(read, origin=best.origin, confidence=best.confidence, score=best.score)
                if same
                else read
            )

        photos = [replace(p, instances=tuple(marked(i, p) for i in p.instances)) for p in pairs.photos]
        return self._described(pairs, list(map(self.identify, photos)))

    def _described(self, dataset: Dataset, photos: list[Photo]) -> Dataset:
        return replace(
            dataset,
            photos=tuple(photos),
            inputs=(*dataset.inputs, self.folder / RUN_FILE, self.folder / MANIFEST_FILE),
            stated_splits=tuple({record.split for record in self.records.values()}),
            pair_options=self.options if self.format.startswith("pix2pix") else dataset.pair_options,
            tile=self.tile,
        )

    def _restored(self, photo: Photo, names: dict[str, str]) -> Photo:
        if (record := self.records.get(photo.path)) is None:
            return photo
        try:
            with expecting_structure():
                entries = list(record.instances)
                instances = [
                    self._instance(i, names.get(i.label, i.label), entries, photo.size)
                    for i in photo.instances
                ]
        except (Fault, shapely.errors.ShapelyError) as error:
            raise DataError(f"{MANIFEST_FILE} is damaged at {record.file}: {error}") from None
        emptied = bool(record.instances) and not instances  # by a person
        predicted = (record.predicted or self.command == "predict") and not emptied
        photo = replace(self.identify(photo), instances=tuple(instances), predicted=predicted)
        return self.decisions.catch_up(photo, record)

    def _instance(self, read: Instance, label: str, entries: list[InstanceRecord], size: Size) -> Instance:
        """Takes its entry out of `entries`. That is the first one, unless the file was edited."""
        writer, found = self._writer, None
        for index, entry in enumerate(entries):
            if self._is_as_written(read, entry, size) and (found is None or entry.label == label):
                found = index
                if entry.label == label:  # two objects may have one shape
                    break
        if found is None:
            return replace(read, label=label, origin="label", confidence=None, score=None)
        entry = entries.pop(found)
        if read.outline is not None and "box" in writer.holds and not _same_box(read.box, entry.box):
            # The box was corrected, so an outline recovered from the old one no longer holds.
            outline = read.outline if entry.origin == "label" else None
            return Instance(label, read.box, outline, difficult=read.difficult, crowd=read.crowd)
        return replace(
            entry.instance(),
            label=label,
            difficult=read.difficult if "difficult" in writer.holds else entry.difficult,
            crowd=read.crowd if "iscrowd" in writer.holds else entry.crowd,
        )

    def _is_as_written(self, read: Instance, entry: InstanceRecord, size: Size) -> bool:
        if read.outline is None and _same_box(read.box, entry.box):
            return True
        if min(read.box[2], entry.box[2]) + 1 < max(read.box[0], entry.box[0]):
            return False
        written = self._writer.shape(entry, size)
        return _same_box(read.box, written.bounds) if read.outline is None else _alike(read.outline, written)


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


def _same_box(first: Box, second: Box) -> bool:
    return all(abs(a - b) < _UNTOUCHED for a, b in zip(first, second, strict=True))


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
            folder,
            run["command"],
            run["format"],
            list(map(class_name, run["classes"])),
            dict(run["options"]),
            _tile(run),
            {folder / record.file: record for record in found},
            read_decisions(folder),
        )
