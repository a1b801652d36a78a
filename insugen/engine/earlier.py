"""What a run keeps from an earlier one in the same folder, when the source has grown or changed."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from insugen.dataset import Dataset
from insugen.engine.journal import Journal
from insugen.manifest import RUN_FILE
from insugen.sources.decisions import read_decisions


class Placement(NamedTuple):
    split: str
    group: str
    identity: str


class _Classes(msgspec.Struct):
    classes: list[str] = []


def with_earlier_class_order(dataset: Dataset, out: Path) -> Dataset:
    """New classes come last, so that the label files that are already in `out` stay right."""
    with suppress(OSError, msgspec.DecodeError):  # no run, or one that the journal will refuse
        earlier = msgspec.json.decode((out / RUN_FILE).read_bytes(), type=_Classes).classes
        added = read_decisions(out).classes  # in review
        if added or set(earlier) < set(dataset.classes):
            return replace(dataset, classes=tuple(dict.fromkeys([*earlier, *added, *dataset.classes])))
    return dataset


class EarlierRun:
    def __init__(self, out: Path) -> None:
        journal = Journal(out)
        self.classes = tuple(journal.run.get("classes") or ())
        self.sources = {key for key in journal.entries if not key.startswith("/")}
        notes = {key: journal.entries[key].note for key in self.sources}
        self.placements = {
            source: Placement(first["split"], first["group"], first["photo"])
            for source, note in notes.items()
            if isinstance(note, dict)
            for first in note.get("records", ())[:1]
        }

    def has_grown_into(self, dataset: Dataset, files: Mapping[str, str]) -> bool:
        """Whether this is the same source: no photo is gone, and not every picture is another."""
        same = (
            self.placements[photo.source].identity in (photo.identity, files[photo.source])
            for photo in dataset.photos
            if photo.source in self.placements
        )
        return (
            self.sources <= files.keys()
            and dataset.classes[: len(self.classes)] == self.classes
            and any(same)
        )
