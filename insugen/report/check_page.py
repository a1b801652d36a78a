"""The page of `insugen check`: counts, problems, duplicates and a sample of the labels."""

from collections import Counter
from collections.abc import Sequence
from random import Random

from insugen import geometry, images
from insugen.dataset import SPLITS, Dataset, Photo
from insugen.errors import counted
from insugen.manifest import InstanceRecord
from insugen.parallel import parallel_map
from insugen.report import parts
from insugen.report.parts import Tile

_TILES = 24
_GROUPS, _PER_GROUP = 20, 4


def check_page(
    summary: Sequence[tuple[str, str]],
    dataset: Dataset,
    duplicates: Sequence[Sequence[Photo]],
    label_errors: parts.ContactSheet,
) -> str:
    photos = dataset.photos
    labels = Counter((i.label, photo.split or "unsplit") for photo in photos for i in photo.instances)
    splits = [name for name in (*SPLITS, "unsplit") if any(split == name for _, split in labels)]
    sample = Random(0).sample(photos, min(len(photos), _TILES))
    outlined = [i for photo in photos for i in photo.instances if i.outline is not None]
    sheets = [label_errors]
    # Groups that cross splits come first: they spoil scores.
    for group in sorted(duplicates, key=lambda group: -len({photo.split for photo in group}))[:_GROUPS]:
        by_split = {photo.split: photo for photo in reversed(group)}
        shown = list(dict.fromkeys(photo.source for photo in [*by_split.values(), *group]))[:_PER_GROUP]
        heading = f"{counted(len(group), 'photo')} alike{', across splits' if len(by_split) > 1 else ''}"
        sheets.append((heading, _tiles([photo for photo in group if photo.source in shown])))
    sheets.append((f"{len(sample)} of the {len(photos):,} photos", _tiles(sample)))
    return parts.render(
        title="insugen check",
        summary=summary,
        tables=[parts.table("Labels", labels, splits)],
        histograms=parts.histograms([InstanceRecord.of(i) for i in outlined[:: 1 + len(outlined) // 20_000]]),
        sheets=sheets,
        problems=parts.problem_groups(dataset.problems),
    )


def _tiles(photos: Sequence[Photo]) -> list[Tile]:
    return list(parallel_map(photo_tile, photos, threads=True))


def photo_tile(photo: Photo, caption: str = "") -> Tile:
    picture = parts.data_url(images.thumbnail(photo.read(), parts.THUMBNAIL))
    entries = [InstanceRecord.of(instance) for instance in photo.instances]
    caption = caption or " · ".join(filter(None, [photo.split, counted(len(entries), "label")]))
    return Tile(picture, geometry.frame(photo.size), entries, photo.source, caption)
