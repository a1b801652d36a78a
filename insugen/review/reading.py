"""Reads the output folder that is to be reviewed in place."""

import os
from dataclasses import replace
from pathlib import Path

from insugen import images
from insugen.dataset import Dataset, Photo
from insugen.engine.folder import OutputFolder
from insugen.errors import UsageError, listed
from insugen.sources.loading import load
from insugen.sources.provenance import Provenance, find_provenance

ELSEWHERE = "Pass -o with a folder for the reviewed copy."


def read_output(path: Path) -> Dataset:
    """Its `format` is the one that the folder was written in."""
    provenance = find_provenance(path)
    if provenance is None:
        raise UsageError(f"{path} has no manifest of labelled pictures. {ELSEWHERE}")
    if provenance.format.startswith("pix2pix"):
        raise UsageError(f"The labels in {path} are drawn into its pictures. {ELSEWHERE}")
    dataset = _from_manifest(provenance) or load(path)
    if added := [photo.source for photo in dataset.photos if photo.made_from is None]:
        raise UsageError(
            f"{path} holds pictures that insugen did not put there ({listed(added)}). {ELSEWHERE}"
        )
    return replace(dataset, format=provenance.format)


def _from_manifest(provenance: Provenance) -> Dataset | None:
    """While nobody else has touched the folder, its manifest gives what `load` would, five times as soon."""
    root, output = provenance.folder, OutputFolder(provenance.folder, provenance.folder)
    names = _file_names(root)
    labels = [name for name in names if f".{name.rpartition('.')[2]}" not in images.SUFFIXES]
    if not provenance.records or names != output.journal.digests.keys() or output.edits(labels):
        return None
    photos = []
    for path, record in provenance.records.items():
        instances = tuple(entry.instance() for entry in record.instances)
        photo = provenance.identify(Photo(path, record.file, record.size, instances))
        photos.append(provenance.decisions.catch_up(photo, record))
    photos.sort(key=lambda photo: photo.source)
    inputs = tuple(root / name for name in labels)
    return Dataset(root, provenance.format, tuple(provenance.classes), tuple(photos), inputs=inputs)


def _file_names(root: Path) -> set[str]:
    """Relative, and without hidden ones."""
    found = set()
    for top, folders, files in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(".")]
        prefix = "".join(f"{part}/" for part in Path(top).relative_to(root).parts)
        found |= {prefix + name for name in files if not name.startswith(".")}
    return found
