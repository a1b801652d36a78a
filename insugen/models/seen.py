"""Which photos a model has seen, so that it is never scored on them or on their copies."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import safetensors.numpy

from insugen.dataset import Dataset
from insugen.engine.workers import open_workers
from insugen.errors import DataError
from insugen.models.description import IMPRINTS_FILE, read_description
from insugen.sources import similarity
from insugen.sources.groups import duplicate_groups, fingerprints


def read_imprints(folder: Path) -> np.ndarray:
    try:
        return safetensors.numpy.load_file(folder / IMPRINTS_FILE)["imprints"]
    except (OSError, KeyError, safetensors.SafetensorError):
        raise DataError(
            f"{folder / IMPRINTS_FILE} is missing or damaged, so the model's own photos cannot be told."
        ) from None


def seen_photos(folder: Path, dataset: Dataset, jobs: int | None = None) -> dict[str, str]:
    """The photos that the model in `folder` was trained or chosen on, and their copies.

    Each one's `source` maps to that of the photo which it repeats, or to itself. Give all of a dataset's
    splits: a changed copy may be known only through its original.
    """
    identities, photos = set(read_description(folder).photos), dataset.photos
    imprints = similarity.unit_rows(read_imprints(folder))
    with open_workers(photos, jobs) as workers:
        prints = fingerprints(photos, True, workers)

    def is_known(index: int) -> bool:
        photo, found = photos[index], prints[index]
        if {found.digest, found.identity, photo.group} & identities:
            return True
        if found.signature is None:
            return False
        imprint = similarity.imprint(found.signature)
        return similarity.is_copy(imprint, imprints) or similarity.is_copy(imprint.T, imprints)  # or turned

    seen = {}
    for members in duplicate_groups(photos, prints, jobs).members():
        if known := [photos[index] for index in members if is_known(index)]:
            original = min(known, key=lambda photo: photo.split not in (None, "train"))
            seen |= {photos[index].source: original.source for index in members}
    return seen
