"""Where a job's pictures and labels go."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from insugen import choices
from insugen.dataset import SPLITS, Dataset, Photo
from insugen.errors import check_choice
from insugen.formats.registry import WRITERS
from insugen.formats.writing import Files
from insugen.images import Pixels, encode_png
from insugen.manifest import ImageRecord
from insugen.operators.picture import Picture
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

    def shown(self, output: Output) -> Picture | None:
        """What the report shows of it. None leaves the report to read the file."""

    def dataset_files(self, records: Sequence[ImageRecord]) -> Files: ...

    def losses(self, records: Sequence[ImageRecord]) -> list[str]:
        """What the format could not hold."""


def by_split(records: Sequence[ImageRecord]) -> dict[str, list[ImageRecord]]:
    splits = {split: [record for record in records if record.split == split] for split in SPLITS}
    return {split: members for split, members in splits.items() if members}


class DatasetLayout:
    """Photos and labels as the trainers of one label format expect them."""

    def __init__(self, dataset: Dataset, format: str | None, image_format: str | None) -> None:
        check_choice("format", format, choices.WRITTEN_FORMATS)
        check_choice("image-format", image_format, choices.IMAGE_FORMATS)
        self.format = format or (dataset.format if dataset.format in WRITERS else "coco")
        self.writer = WRITERS[self.format]
        # A source keeps its lossless photos so, unless a format was asked for whose loaders take none.
        lossless = format is not None and any(photo.lossless for photo in dataset.photos)
        self.image_format = image_format or (self.writer.image_format if lossless else None)
        self._classes = dataset.classes
        self.writer.check(dataset.classes)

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

    def shown(self, output: Output) -> Picture | None:
        return output.sample.picture if output.generated is None else None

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
        return self.writer.losses(records, self._classes)
