"""Which photos a model has seen, so that it is never scored on them or on their copies."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from insugen.dataset import Dataset
from insugen.engine.workers import open_workers
from insugen.errors import DataError
from insugen.models.description import IMPRINTS_FILE, read_description
from insugen.sources import similarity
from insugen.sources.fingerprints import fingerprints
from insugen.sources.groups import duplicate_groups


@dataclass(frozen=True)
class SeenPhotos:
    """What a model folder keeps of the photos that it was trained and chosen on."""

    identities: frozenset[str]
    imprints: np.ndarray

    @staticmethod
    def read(folder: Path) -> SeenPhotos:
        identities, path = frozenset(read_description(folder).photos), folder / IMPRINTS_FILE
        try:
            return SeenPhotos(identities, safetensors.numpy.load_file(path)["imprints"])
        except OSError, KeyError, safetensors.SafetensorError:
            raise DataError(
                f"{path} is missing or damaged, so the model's own photos cannot be told."
            ) from None

    def __or__(self, other: SeenPhotos) -> SeenPhotos:
        imprints = np.unique(np.concatenate([self.imprints, other.imprints]), axis=0)
        return SeenPhotos(self.identities | other.identities, imprints)


def seen_photos(folder: Path, dataset: Dataset, jobs: int | None = None) -> dict[str, str]:
    """The photos that the model in `folder` was trained or chosen on, and their copies.

    Each one's `source` maps to that of the photo which it repeats, or to itself. Give all of a dataset's
    splits: a changed copy may be known only through its original.
    """
    own, photos = SeenPhotos.read(folder), dataset.photos
    imprints = similarity.unit_rows(own.imprints)
    with open_workers(photos, jobs) as workers:
        prints = fingerprints(photos, True, workers)

    def is_known(index: int) -> bool:
        photo, found = photos[index], prints[index]
        if {found.digest, found.identity, photo.group} & own.identities:
            return True
        if found.signature is None:
            return False
        imprint = similarity.imprint(found.signature)
        return similarity.is_copy(imprint, imprints) or similarity.is_copy(imprint.T, imprints)  # or turned

    seen: dict[str, str] = {}
    for members in duplicate_groups(photos, prints, jobs).members():
        if known := [photos[index] for index in members if is_known(index)]:
            original = min(known, key=lambda photo: photo.split not in (None, "train"))
            seen |= {photos[index].source: original.source for index in members}
    return seen
