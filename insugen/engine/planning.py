"""Before anything is written: read the source, split it, and name its outputs."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType

import xxhash

from insugen import progress
from insugen.dataset import Dataset, Photo
from insugen.engine.earlier import Placement, with_earlier_class_order
from insugen.engine.guards import check_apart
from insugen.files import absolute
from insugen.options import Options
from insugen.parallel import Workers
from insugen.sources.classes import relabel
from insugen.sources.fingerprints import Fingerprint, fingerprints
from insugen.sources.groups import duplicate_groups, group_keys, join_related
from insugen.sources.loading import load
from insugen.sources.matching import fold
from insugen.sources.splitting import Shares, assign, leaks, shares_for

_LONGEST_STEM = 130  # bytes, which leaves room for a job's tags in a 255-byte file name


def read_source(source: str | Path | Dataset, out: str | Path | None, options: Options) -> Dataset:
    """With `out`, also make sure that nothing which was read lies inside it."""
    if out is None:
        return _read(source, options)
    out, root = absolute(out), source.root if isinstance(source, Dataset) else absolute(source)
    check_apart(out, [root, absolute(options.images or root)])
    dataset = _read(source, options)
    check_inputs_apart(out, dataset)
    return dataset if options.class_order else with_earlier_class_order(dataset, out)


def check_inputs_apart(out: Path, dataset: Dataset) -> None:
    check_apart(out, [*dataset.inputs, *(photo.path for photo in dataset.photos)])


def _read(source: str | Path | Dataset, options: Options) -> Dataset:
    if isinstance(source, Dataset):
        used = sorted({instance.label for photo in source.photos for instance in photo.instances})
        whole = replace(source, classes=tuple(dict.fromkeys([*source.classes, *used])))
        return relabel(whole, options.rename, options.drop, options.class_order)
    with progress.shown(options.progress):
        return load(
            source,
            images=options.images,
            from_format=options.from_format,
            unlabelled=options.unlabelled,
            skip_bad=options.skip_bad,
            rename=options.rename,
            drop=options.drop,
            class_order=options.class_order,
            jobs=options.jobs,
        )


@dataclass(frozen=True)
class Planned:
    dataset: Dataset  # each photo with its split, identity and group
    files: dict[str, str]  # each photo's file's digest, by source
    notes: list[str]

    @cached_property
    def stems(self) -> dict[str, str]:
        return dict(zip(self.files, output_stems(self.dataset.photos), strict=True))

    @cached_property
    def digests(self) -> dict[str, str]:
        """Of all that a photo brings to its outputs, by source, to notice that it changed."""

        def digest(photo: Photo) -> str:
            labels = [
                (replace(i, outline=None, footprint=None), None if i.outline is None else i.outline.wkb)
                for i in photo.instances
            ]
            names = self.stems[photo.source], self.files[photo.source], photo.source, photo.group
            return xxhash.xxh3_64_hexdigest(ascii((names, photo.split, photo.reviewed, labels)).encode())

        return {photo.source: digest(photo) for photo in self.dataset.photos}

    @property
    def digest(self) -> str:
        return xxhash.xxh3_128_hexdigest("".join(self.digests.values()).encode())


def plan(
    dataset: Dataset,
    options: Options,
    holds_out: bool,
    workers: Workers,
    extends: bool = False,
    earlier: Mapping[str, Placement] = MappingProxyType({}),
    look: Callable[[Sequence[Photo], Workers], list[Fingerprint]] | None = None,
) -> Planned:
    """`earlier` says where a run that this one continues has put photos. They stay there.

    `look` takes the place of `fingerprints` where the photos' pictures must be compared.
    """
    shares = shares_for(dataset, options, holds_out, extends)
    may_leak = holds_out and len({photo.split or "train" for photo in dataset.photos}) > 1
    compares = shares.divides or may_leak
    prints = (
        look(dataset.photos, workers)
        if look and compares
        else fingerprints(dataset.photos, compares, workers)
    )
    groups = duplicate_groups(dataset.photos, prints, options.jobs)
    join_related(groups, dataset.photos, options.group_by)
    photos = [
        replace(photo, identity=found.identity, decodes=found.signature is not None)
        for photo, found in zip(dataset.photos, prints, strict=True)
    ]
    photos = [
        replace(photo, group=key) for photo, key in zip(photos, group_keys(groups, photos), strict=True)
    ]
    assigned, notes = assign(photos, shares, options.seed)
    if earlier and shares.divides:
        drawn, assigned = assigned, _as_earlier(photos, assigned, shares, earlier)
        if any(a.split != b.split for a, b in zip(drawn, assigned, strict=True)):
            notes = ["Photos keep the sides that the earlier run gave them."]
    return Planned(
        replace(dataset, photos=tuple(assigned), problems=(*dataset.problems, *leaks(assigned, groups))),
        {photo.source: found.digest for photo, found in zip(photos, prints, strict=True)},
        notes + _split_notes(assigned, shares, options),
    )


def _as_earlier(
    photos: Sequence[Photo], assigned: Sequence[Photo], shares: Shares, earlier: Mapping[str, Placement]
) -> list[Photo]:
    """A new photo follows the earlier photos of its group. What the source states comes first."""
    followed = {photo.group: earlier[photo.source] for photo in photos if photo.source in earlier}
    placed = []
    for stated, photo in zip(photos, assigned, strict=True):
        place = earlier.get(photo.source) or followed.get(photo.group)
        is_free = place and stated.split not in shares.kept and shares.of(place.split) > 0
        placed.append(replace(photo, split=place.split, group=place.group) if place and is_free else photo)
    return placed


def _split_notes(photos: Sequence[Photo], shares: Shares, options: Options) -> list[str]:
    counts = Counter(photo.split for photo in photos)
    if shares.kept and not counts["train"]:
        return ["The source's own splits have no training photos. Pass --resplit to split it afresh."]
    if shares.kept and options.test_share and not shares.test:
        return [
            "The source's own splits are kept, so --test-share does not apply. Pass --resplit to drop them."
        ]
    largest = max(Counter(photo.group for photo in photos).values(), default=0)
    is_off = abs(counts["test"] - shares.test * len(photos)) > 0.5 + 0.05 * len(photos)
    if not shares.kept and is_off and largest > 1 + 0.03 * len(photos):
        return [
            f"The test share is off, because up to {largest:,} photos belong together and stay on one side."
        ]
    return []


def safe_stem(name: str) -> str:
    stem = re.sub(r"[\\\x00-\x1f\x7f-\x9f\u2028\u2029]", "_", name.rpartition(".")[0] or name)
    return stem.strip().lstrip(".") or "photo"


def output_stems(photos: Sequence[Photo]) -> list[str]:
    """Each photo's own name, with a digest of its path where two would otherwise collide."""
    stems = [
        safe_stem(f"{photo.stem}." if photo.stem else photo.source.rpartition("/")[2]) for photo in photos
    ]
    uses = Counter(fold(stem) for stem in stems)
    return [
        stem if uses[fold(stem)] == 1 and len(stem.encode()) <= _LONGEST_STEM else _unique(stem, photo)
        for photo, stem in zip(photos, stems, strict=True)
    ]


def _unique(stem: str, photo: Photo) -> str:
    short = stem.encode()[:_LONGEST_STEM].decode(errors="ignore")
    return f"{short}-{xxhash.xxh32_hexdigest(photo.source.encode())}"
