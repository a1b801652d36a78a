"""Parse every possible label file once, and choose the one format to use."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from insugen import limits
from insugen.errors import Fault, Problem
from insugen.formats.registry import READ_AS, READERS
from insugen.formats.sheets import Reader, Reading, Sheet, expecting_structure
from insugen.sources.listing import Listing
from insugen.sources.lists import is_list
from insugen.sources.matching import Matches, PhotoIndex
from insugen.textfiles import read_json, read_lines, read_xml

_PARSERS = {".xml": read_xml, ".json": read_json, ".txt": lambda path: read_lines(path) or None}


@dataclass
class Labels:
    """All that one format's files say."""

    format: str
    matches: Matches = field(default_factory=Matches)
    classes: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    labelled_otherwise: dict[Path, str] = field(
        default_factory=dict
    )  # photos that only another format labels

    @property
    def sheets(self) -> list[Sheet]:
        return [sheet for sheets in self.matches.sheets.values() for sheet in sheets]


def survey(listing: Listing, index: PhotoIndex, wanted: str | None) -> Labels | None:
    """The labels in the `wanted` format, or in the one that covers the most photos."""
    wanted = READ_AS.get(wanted or "", wanted)
    readers = [reader for reader in READERS if wanted in (None, reader.name)]
    readings: dict[str, dict[Path, Reading]] = defaultdict(dict)
    unclaimed: dict[str, dict[Path, Any]] = defaultdict(dict)  # by suffix: content, None if empty, or a fault
    for path in listing.labels:
        suffix = path.suffix.lower()
        if all(reader.suffix != suffix for reader in readers) or (suffix == ".txt" and is_list(path, index)):
            continue
        try:
            content = _PARSERS[suffix](path)
        except Fault as fault:
            unclaimed[suffix][path] = fault
            continue
        reader = next(
            (r for r in READERS if r.suffix == suffix and content is not None and r.recognises(content)), None
        )
        if reader:
            readings[reader.name][path] = _read(reader, path, content, index)
        elif index.named(path.name):
            unclaimed[suffix][path] = content

    found = [
        _collect(reader, readings[reader.name], unclaimed[reader.suffix], listing, index)
        for reader in readers
        if readings[reader.name]
    ]
    # With no file recognised, broken or empty ones still show what the labels were meant to be.
    found = found or [
        _collect(reader, {}, unclaimed[reader.suffix], listing, index)
        for reader in readers
        if unclaimed[reader.suffix] and (wanted or reader.name in ("coco", "voc", "yolo"))
    ]
    if not found:
        return None
    best = max(found, key=lambda labels: len(labels.matches.sheets))
    for other in found:
        if other is not best and (sheets := other.sheets):
            cause = f"the folder also has {other.format} labels; the {best.format} ones are used"
            remedy = f"Pass --from {other.format} to use the others."
            best.problems.append(
                Problem("warning", "second format", listing.name(sheets[0].file), cause, remedy)
            )
            best.labelled_otherwise |= {
                p: other.format for p in other.matches.sheets if p not in best.matches.sheets
            }
    return best


def _read(reader: Reader, path: Path, content: Any, index: PhotoIndex) -> Reading:
    try:
        with expecting_structure():
            reading = reader.read(path, content)
    except Fault as fault:
        return _failed(path, fault, index)
    for sheet in reading.sheets:
        if len(sheet.shapes) > limits.OBJECTS_PER_PHOTO:
            sheet.shapes, sheet.faults = (
                [],
                [Fault(f"the photo has over {limits.OBJECTS_PER_PHOTO:,} objects")],
            )
    return reading


def _failed(path: Path, fault: Fault, index: PhotoIndex) -> Reading:
    """A fault in a photo's own file costs that photo; one in a file for many costs them all."""
    if index.named(path.name):
        return Reading([Sheet(path, path.name, faults=[fault])])
    return Reading([], faults=[fault])


def _collect(
    reader: Reader,
    readings: dict[Path, Reading],
    unclaimed: dict[Path, Any],
    listing: Listing,
    index: PhotoIndex,
) -> Labels:
    # Files that no reader recognises are this format's business if they lie among its own.
    folders = {path.parent for path in readings}
    claimed = (
        set(index.match(s for reading in readings.values() for s in reading.sheets).sheets)
        if unclaimed
        else set()
    )
    readings = dict(readings)
    for path, content in unclaimed.items():
        photos = index.named(path.name)
        if photos and (path.parent in folders or not claimed.issuperset(photos)):
            if content is None:
                readings[path] = Reading([Sheet(path, path.name)])
            elif isinstance(content, Fault):
                readings[path] = _failed(path, content, index)
            elif reader.suffix == ".txt":
                readings[path] = _read(reader, path, content, index)
            else:
                fault = Fault(f"the file does not hold {reader.name} labels", "Save it again, or remove it.")
                readings[path] = _failed(path, fault, index)
        elif (
            not photos
            and reader.suffix != ".txt"
            and (reader.name in ("coco", "cvat", "createml") or not folders)
        ):
            readings[path] = _failed(path, content, index)
    labels = Labels(
        reader.name, index.match(sheet for reading in readings.values() for sheet in reading.sheets)
    )
    for path, reading in readings.items():
        labels.classes += reading.classes
        labels.problems += [fault.problem("label fault", listing.name(path)) for fault in reading.faults]
    return labels
