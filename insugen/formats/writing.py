"""What a writer states about its format: the layout, and what the files can hold."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from insugen import geometry
from insugen.errors import UsageError, counted
from insugen.geometry import Outline, Size
from insugen.manifest import ImageRecord, InstanceRecord

type Files = dict[str, str]  # text by path, relative to the dataset
type Splits = Mapping[str, Sequence[ImageRecord]]

_FEATURES = {
    "box": "the drawn box beside the outline",
    "outline": "the outline's shape",
    "parts": "separate parts",
    "holes": "holes",
    "difficult": "the difficult flag",
    "iscrowd": "the iscrowd flag",
    "score": "the score",
}


def lines(items: Iterable[str]) -> str:
    return "".join(f"{item}\n" for item in items)


def class_list(splits: Splits, classes: Sequence[str]) -> Files:
    return {"classes.txt": lines(classes)}


@dataclass(frozen=True)
class Writer:
    image_folder: str  # may hold {split}
    holds: frozenset[str]  # of "rectangle", "upright" for an object that has only a box, and _FEATURES
    # Each takes the classes too. They give the files of one image, and those of the whole dataset.
    image_files: Callable[[ImageRecord, Sequence[str]], Files] = lambda record, classes: {}
    dataset_files: Callable[[Splits, Sequence[str]], Files] = class_list
    # An object's shape as the file holds it. By this, reading back tells an edit from what the format lost.
    shape: Callable[[InstanceRecord, Size], Outline] = lambda entry, _: geometry.from_rings(entry.boundaries)
    spelling: Callable[[str], str] = lambda name: name  # of a class in the files
    image_format: str | None = None  # where the format's loaders take no other

    @property
    def needs_outlines(self) -> bool:
        """Whether its files would show a string's outline."""
        return "rectangle" in self.holds

    def check(self, classes: Sequence[str]) -> None:
        seen: dict[str, str] = {}
        for name in classes:
            if (other := seen.setdefault(self.spelling(name), name)) != name:
                raise UsageError(
                    f"This format would spell '{other}' and '{name}' alike. Use --rename on one."
                )

    def losses(self, records: Sequence[ImageRecord], classes: Sequence[str]) -> list[str]:
        """What these images' labels have, and the format cannot hold."""
        lost = Counter(key for record in records for entry in record.instances for key in self._lost(entry))
        notes = [f"{what} ({counted(lost[key], 'object')})" for key, what in _FEATURES.items() if lost[key]]
        if respelled := sum(self.spelling(name) != name for name in classes):
            notes.append(f"spaces in class names ({counted(respelled, 'name')})")
        return notes

    def _lost(self, entry: InstanceRecord) -> set[str]:
        """A recovered outline is no loss, but the drawn box that it replaces is."""
        drawn = entry.origin == "label"
        has = {
            "box": entry.origin in ("fit", "sam"),
            "outline": drawn and ("rectangle" not in self.holds or len(entry.outline[0]) != 4),
            "parts": drawn and len(entry.outline) > 1 and not entry.holes,
            "holes": entry.holes,
            "difficult": entry.difficult,
            "iscrowd": entry.crowd,
            "score": entry.score is not None,
        }
        return {key for key, present in has.items() if present} - self.holds
