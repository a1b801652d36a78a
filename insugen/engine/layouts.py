"""Where a job's pictures and labels go."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from insugen import choices
from insugen.dataset import SPLITS, Dataset, Photo
from insugen.errors import check_choice, counted
from insugen.formats import dota
from insugen.formats.records import Files
from insugen.formats.registry import WRITERS
from insugen.images import Pixels, encode_png
from insugen.manifest import ImageRecord, InstanceRecord
from insugen.operators.sample import Sample


@dataclass(frozen=True)
class Output:
    """One picture that a job makes of a photo."""

    sample: Sample
    expected: int  # the labels that it would have if none had left the frame or been hidden
    variant: str = "original"
    tags: tuple[str, ...] = ()  # added to the photo's name
    subset: str = ""  # the folder of a dataset of its own, such as a sweep's "L/"
    fields: dict[str, Any] = field(default_factory=dict)  # added to the manifest line
    generated: Pixels | None = None  # a GAN's picture of it


class Layout(Protocol):
    @property
    def format(self) -> str: ...

    def image_files(
        self, photo: Photo, name: str, output: Output, record: ImageRecord
    ) -> dict[str, bytes | str]:
        """The files of one output. This also sets the record's `file`."""

    def dataset_files(self, records: Sequence[ImageRecord]) -> Files: ...

    def losses(self, records: Sequence[ImageRecord]) -> list[str]:
        """What the format could not hold."""


def by_split(records: Sequence[ImageRecord]) -> dict[str, list[ImageRecord]]:
    splits = {split: [record for record in records if record.split == split] for split in SPLITS}
    return {split: members for split, members in splits.items() if members}


_LOSSES = {
    "box": "the drawn box beside the outline",
    "outline": "the outline's shape",
    "parts": "separate parts",
    "holes": "holes",
    "difficult": "the difficult flag",
    "iscrowd": "the iscrowd flag",
    "score": "the score",
}


class DatasetLayout:
    """Photos and labels as the trainers of one label format expect them."""

    def __init__(self, dataset: Dataset, format: str | None, image_format: str | None) -> None:
        check_choice("format", format, choices.WRITTEN_FORMATS)
        check_choice("image-format", image_format, choices.IMAGE_FORMATS)
        self.format = format or (dataset.format if dataset.format in WRITERS else "coco")
        self.writer = WRITERS[self.format]
        self.image_format = image_format
        self._classes = dataset.classes
        if self.format == "dota":
            dota.check_classes(dataset.classes)

    def settings(self) -> dict[str, Any]:
        return {"format": self.format, "image_format": self.image_format}

    def image_files(
        self, photo: Photo, name: str, output: Output, record: ImageRecord
    ) -> dict[str, bytes | str]:
        image_format = self.image_format or ("png" if photo.lossless else "jpg")
        name = f"{name}.{image_format}"
        record.file = f"{output.subset}{self.writer.image_folder.format(split=photo.split)}/{name}"
        labels = self.writer.image_files(record, self._classes)
        picture = {record.file: output.sample.picture.encode(image_format)}
        if output.generated is not None:
            record.generated = f"generated/{record.stem}.png"
            picture[record.generated] = encode_png(output.generated)
        return picture | {output.subset + path: text for path, text in labels.items()}

    def label_files(self, record: ImageRecord) -> Files:
        """The files that hold this picture's labels and no other's."""
        subset = f"{record.aspect_class}/" if record.aspect_class else ""
        return {subset + path: text for path, text in self.writer.image_files(record, self._classes).items()}

    def dataset_files(self, records: Sequence[ImageRecord]) -> Files:
        subsets = defaultdict(list)
        for record in records:
            subsets[f"{record.aspect_class}/" if record.aspect_class else ""].append(record)
        return {
            subset + path: text
            for subset, members in sorted(subsets.items())
            for path, text in self.writer.dataset_files(by_split(members), self._classes).items()
        }

    def losses(self, records: Sequence[ImageRecord]) -> list[str]:
        lost = Counter(
            feature
            for record in records
            for entry in record.instances
            for feature in _features(entry, self.writer.holds)
            if feature not in self.writer.holds
        )
        notes = [f"{what} ({counted(lost[key], 'object')})" for key, what in _LOSSES.items() if lost[key]]
        if self.format == "dota" and (
            spaced := sum(dota.column_name(name) != name for name in self._classes)
        ):
            notes.append(f"spaces in class names ({counted(spaced, 'name')})")
        return notes


def _features(entry: InstanceRecord, holds: frozenset[str]) -> list[str]:
    """What a person put into a label. A recovered outline is no loss, but the box that it replaces is."""
    flags = {"holes": entry.holes, "difficult": entry.difficult, "iscrowd": entry.crowd, "score": entry.score}
    features = [key for key, value in flags.items() if value]
    if entry.origin in ("fit", "sam"):
        features.append("box")
    elif entry.origin == "label":
        if len(entry.outline) > 1 and not entry.holes:
            features.append("parts")
        if "rectangle" not in holds or len(entry.outline[0]) != 4:
            features.append("outline")
    return features
