"""Before anything is written: read the source, split it, and name its outputs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import xxhash

from insugen import progress
from insugen.dataset import Dataset, Photo
from insugen.engine.folder import check_apart
from insugen.files import absolute
from insugen.options import Options
from insugen.parallel import Workers
from insugen.sources.groups import duplicate_groups, fingerprints, join_related
from insugen.sources.loading import load
from insugen.sources.matching import fold
from insugen.sources.splitting import Plan, assign, leaks, plan_split

_LONGEST_STEM = 130  # bytes, which leaves room for a job's tags in a 255-byte file name


def read_source(source: str | Path | Dataset, out: str | Path | None, options: Options) -> Dataset:
    if out is not None:
        root = source.root if isinstance(source, Dataset) else absolute(source)
        check_apart(absolute(out), [root, *([absolute(options.images)] if options.images else [])])
    if isinstance(source, Dataset):
        used = sorted({instance.label for photo in source.photos for instance in photo.instances})
        return replace(source, classes=tuple(dict.fromkeys([*source.classes, *used])))
    with progress.shown(options.progress):
        return load(
            source,
            images=options.images,
            from_format=options.from_format,
            unlabelled=options.unlabelled,
            skip_bad=options.skip_bad,
            jobs=options.jobs,
        )


@dataclass(frozen=True)
class Planned:
    dataset: Dataset  # each photo with its split, identity and group
    digest: str  # of the photos and labels, to notice a source that changed
    notes: list[str]


def plan(dataset: Dataset, options: Options, holds_out: bool, workers: Workers) -> Planned:
    photos = dataset.photos
    # With no share and no splits to keep, --group-by can only be asking for the usual split.
    unasked = options.test_share is None and options.val_share is None
    unsplit = all(photo.split in (None, "train") for photo in photos)
    wants_split = holds_out or bool(options.group_by and unasked and unsplit)
    split = plan_split(photos, options.test_share, options.val_share, options.resplit, wants_split)
    prints = fingerprints(photos, split.divides, workers)
    groups = duplicate_groups(photos, prints, options.jobs)
    join_related(groups, photos, options.group_by)
    identities = [found.identity for found in prints]
    assigned = [
        replace(photo, identity=identities[index], group=identities[groups.leader(index)])
        for index, photo in enumerate(assign(photos, groups, split, options.seed))
    ]
    digest = xxhash.xxh3_128()
    for photo, found in zip(photos, prints, strict=True):
        labels = [
            (replace(i, outline=None), None if i.outline is None else i.outline.wkb) for i in photo.instances
        ]
        digest.update(repr((photo.source, photo.split, photo.group, found.digest, labels)).encode())
    return Planned(
        replace(dataset, photos=tuple(assigned), problems=(*dataset.problems, *leaks(assigned, groups))),
        digest.hexdigest(),
        _split_notes(assigned, split, options, max(map(len, groups.members()), default=0)),
    )


def _split_notes(photos: Sequence[Photo], split: Plan, options: Options, largest: int) -> list[str]:
    counts = Counter(photo.split for photo in photos)
    if split.keep and not counts["train"]:
        return ["The source's own splits have no training photos. Pass --resplit to split it afresh."]
    if split.keep and options.test_share is not None:
        return [
            "The source's own splits are kept, so --test-share does not apply. Pass --resplit to drop them."
        ]
    if not split.keep and abs(counts["test"] - split.test * len(photos)) > 0.5 + 0.02 * len(photos):
        return [
            f"The test share is off, because up to {largest:,} photos belong together and stay on one side."
        ]
    return []


def safe_stem(name: str) -> str:
    stem = re.sub(r"[\\\x00-\x1f\x7f-\x9f\u2028\u2029]", "_", name.rpartition(".")[0] or name)
    return stem.strip().lstrip(".") or "photo"


def output_stems(photos: Sequence[Photo]) -> list[str]:
    """Each photo's own name, with a digest of its path where two would otherwise collide."""
    stems = [safe_stem(photo.source.rpartition("/")[2]) for photo in photos]
    uses = Counter(fold(stem) for stem in stems)
    return [
        stem if uses[fold(stem)] == 1 and len(stem.encode()) <= _LONGEST_STEM else _unique(stem, photo)
        for photo, stem in zip(photos, stems, strict=True)
    ]


def _unique(stem: str, photo: Photo) -> str:
    short = stem.encode()[:_LONGEST_STEM].decode(errors="ignore")
    return f"{short}-{xxhash.xxh32_hexdigest(photo.source.encode())}"
