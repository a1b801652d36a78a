"""What a format's writer is given, and gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from insugen.manifest import ImageRecord

Files: TypeAlias = dict[str, str]  # text by path, relative to the dataset


@dataclass(frozen=True)
class Writer:
    image_folder: str  # may hold {split}
    # (record, classes) to the files that belong to one image
    image_files: Callable[[ImageRecord, Sequence[str]], Files]
    # (records by split, classes) to the files that belong to the whole dataset
    dataset_files: Callable[[Mapping[str, Sequence[ImageRecord]], Sequence[str]], Files]
    # Of "box", "rectangle", "outline", "parts", "holes", "difficult", "iscrowd" and "score".
    holds: frozenset[str]

    @property
    def needs_outlines(self) -> bool:
        return "rectangle" in self.holds


def lines(items: Sequence[str]) -> str:
    return "".join(f"{item}\n" for item in items)
