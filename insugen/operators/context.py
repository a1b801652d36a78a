"""What a step may know of the dataset that its sample comes from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
import xxhash

from insugen import geometry
from insugen.dataset import Photo
from insugen.errors import Fault
from insugen.operators.sample import Sample
from insugen.outlines.outliner import Outliner

_MEASURED = 16  # photos, whose strings stand for the dataset's


class TrainingPhotos:
    """The photos that steps may paste from or borrow. Validation and test photos are never among them.

    It is hashed by identity, so a step can cache what it derives from it with `lru_cache`.

    Attributes:
        photos: their labels, as they were read. Only `sample` gives recovered outlines.
    """

    def __init__(
        self,
        photos: Sequence[Photo] = (),
        outliner: Outliner | None = None,
        prepared: Mapping[str, Callable[[], Sample]] | None = None,
    ) -> None:
        self.photos, self.outliner, self._prepared = tuple(photos), outliner or Outliner(()), prepared or {}

    def __len__(self) -> int:
        return len(self.photos)

    def using(self, prepared: Mapping[str, Callable[[], Sample]]) -> TrainingPhotos:
        """The same photos, taken from a trainer's memory where it has them, by their `source`."""
        return TrainingPhotos(self.photos, self.outliner, prepared)

    def sample(self, index: int) -> Sample | None:
        """One photo with its outlines, perhaps reduced to `zoom`. None if it is damaged."""
        prepared = self._prepared.get(self.photos[index].source)
        return prepared() if prepared else _read(self, index)

    @property
    def digest(self) -> str:
        labels = [(p.source, p.identity, [(i.label, i.box) for i in p.instances]) for p in self.photos]
        return xxhash.xxh32_hexdigest(ascii(labels).encode())

    @cached_property
    def string_sizes(self) -> np.ndarray:
        """(n, 2) lengths and widths of some outlined strings, as shares of their photos' longer sides."""
        strings = self.outliner.strings
        having = [n for n, p in enumerate(self.photos) if any(i.label in strings for i in p.instances)]
        # By a hash of the name, so that adding a photo seldom changes the choice.
        having.sort(key=lambda index: xxhash.xxh32_intdigest(self.photos[index].source.encode()))
        sizes = [
            np.divide(geometry.sides(instance.rectangle), max(sample.size))
            for sample in filter(None, map(self.sample, having[:_MEASURED]))
            for instance in sample.instances
            if instance.label in strings and instance.outline is not None
        ]
        return np.array(sizes).reshape(-1, 2)


@lru_cache(4)
def _read(training: TrainingPhotos, index: int) -> Sample | None:
    try:
        sample = Sample.of(training.photos[index], training.outliner)
        return sample.with_image(sample.image)
    except Fault:  # the run meets the same fault, and names the photo
        return None


@dataclass(frozen=True)
class Context:
    """For a lone sample, `training` is empty, and the classes are those of the sample's objects.

    Attributes:
        classes: the dataset's classes, and those that the recipe adds.
        strings: the classes that are insulator strings.
        training: the training photos, if a step of the recipe sets `needs_photos`.
        source: the path of the sample's own photo in the dataset.
        split: that photo's split.
    """

    classes: tuple[str, ...] = ()
    strings: tuple[str, ...] = ()
    training: TrainingPhotos = field(default_factory=TrainingPhotos)
    source: str = ""
    split: str | None = "train"
