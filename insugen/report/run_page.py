"""report.html for a run: what was made, to look at."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path
from random import Random
from typing import Any

import cv2

from insugen import geometry, images
from insugen.dataset import SPLITS, read_photo
from insugen.errors import Fault, Problem
from insugen.geometry import Box, Size
from insugen.manifest import ImageRecord, InstanceRecord
from insugen.parallel import parallel_map
from insugen.report import parts
from insugen.report.parts import ContactSheet, Tile

_TILES = 36
THUMBNAILS = 54  # that workers make while they have the pictures, so that few need be read again
_CROPS = 120
_ORIGINS = {
    "box": "drawn box",
    "label": "drawn outline",
    "fit": "outline by fit",
    "sam": "outline by SAM",
    "model": "found by a model",
    "render": "rendered",
    "paste": "pasted",
}


def run_page(
    command: str,
    summary: Sequence[tuple[str, str]],
    problems: Sequence[Problem],
    records: Sequence[ImageRecord],
    sheets: Sequence[ContactSheet],
) -> str:
    entries = [entry for record in records for entry in record.instances]
    marked = [entry for entry in entries if entry.levelled]
    return parts.render(
        title=f"insugen {command}",
        summary=summary,
        tables=_tables(records),
        histograms=parts.histograms(marked or entries),
        sheets=sheets,
        problems=parts.problem_groups(problems),
    )


def frames_page(summary: Sequence[tuple[str, str]], records: Sequence[Mapping[str, Any]], out: Path) -> str:
    shown = [
        _Wanted(r["file"], (r["width"], r["height"]), [], r["file"], f"{r['time']} s · clip {r['clip']}")
        for r in records[:: 1 + len(records) // _CROPS]
    ]
    sheet = f"{len(shown)} of the {len(records):,} photos", _tiles(shown, out)
    return parts.render(title="insugen frames", summary=summary, sheets=[sheet])


def contact_sheets(
    records: Sequence[ImageRecord], out: Path, thumbnails: Mapping[str, str]
) -> list[ContactSheet]:
    """A fixed random sample that shows every kind of output, from those with `thumbnails` where it can."""
    kinds = defaultdict(list)
    for record in records:
        kinds[record.variant, record.aspect_class, bool(record.angle)].append(record)
    random = Random(0)
    samples = [
        [record for record in members if record.file in thumbnails]
        + [r for r in random.sample(members, min(len(members), _TILES)) if r.file not in thumbnails]
        for members in kinds.values()
    ]
    shown = []
    for record in islice(filter(None, chain.from_iterable(zip_longest(*samples))), _TILES):
        details = [record.split, record.variant]
        if record.angle is not None:
            details += [f"class {record.aspect_class}", f"{record.angle}°"]
        shown.append(
            _Wanted(
                _shown_file(record),
                record.size,
                record.instances,
                record.source,
                " · ".join(details),
                thumbnail=thumbnails.get(record.file),
            )
        )
    return [(f"{len(shown)} of the {len(records):,} images", _tiles(shown, out))]


def review_sheets(records: Sequence[ImageRecord], strings: Sequence[str], out: Path) -> list[ContactSheet]:
    """A crop of each string, the least confident first."""
    found = [(record, entry) for record in records for entry in record.instances if entry.label in strings]
    found.sort(key=lambda pair: 2 if pair[1].origin == "label" else pair[1].confidence or 0)
    shown = []
    for record, entry in found[:_CROPS]:
        details = [{"box": "left as a box", "label": "from the labels"}.get(entry.origin, entry.origin)]
        details += [] if entry.confidence is None else [f"confidence {entry.confidence:.2f}"]
        left, top, right, bottom = entry.box
        margin = 0.08 * max(right - left, bottom - top) + 4
        around = left - margin, top - margin, right + margin, bottom + margin
        view = geometry.clamp_box(around, (record.width, record.height))
        shown.append(_Wanted(record.file, record.size, [entry], record.file, " · ".join(details), view))
    return [(f"{len(shown)} of the {len(found):,} strings, least confident first", _tiles(shown, out))]


@dataclass(frozen=True)
class _Wanted:
    file: str
    size: Size
    entries: Sequence[InstanceRecord]
    title: str
    caption: str
    view: Box | None = None  # the whole picture if None
    thumbnail: str | None = None


def _shown_file(record: ImageRecord) -> str:
    return record.target or record.generated or record.file


def _tiles(wanted: Sequence[_Wanted], out: Path) -> list[Tile]:
    return list(filter(None, parallel_map(lambda one: _tile(one, out), wanted, threads=True)))


def _tile(wanted: _Wanted, out: Path) -> Tile | None:
    left, top, right, bottom = map(round, wanted.view or geometry.frame(wanted.size))
    if wanted.thumbnail:
        return Tile(
            wanted.thumbnail, (left, top, right, bottom), wanted.entries, wanted.title, wanted.caption
        )
    try:
        data = read_photo(out / wanted.file, "whole")
        if wanted.view:
            pixels = images.decode(data, images.read_header(data))[top:bottom, left:right]
        else:
            pixels = images.thumbnail(data, parts.THUMBNAIL)
    except Fault:
        return None  # the user has replaced the file
    if not wanted.view and wanted.file.startswith(
        "generated/"
    ):  # a pair's square, shown in the photo's shape
        zoom = parts.THUMBNAIL / max(right, bottom)
        pixels = cv2.resize(pixels, (max(1, round(right * zoom)), max(1, round(bottom * zoom))))
    picture = parts.data_url(images.shrink(pixels, parts.THUMBNAIL)) if pixels.size else ""
    return Tile(picture, (left, top, right, bottom), wanted.entries, wanted.title, wanted.caption)


def _tables(records: Sequence[ImageRecord]) -> list[parts.Table]:
    splits = [split for split in SPLITS if any(record.split == split for record in records)]
    labels = Counter((entry.label, r.split) for r in records for entry in r.instances)
    kinds = Counter((f"{r.aspect_class or ''} {r.variant}".strip(), r.split) for r in records)
    origins = Counter((_ORIGINS[entry.origin], r.split) for r in records for entry in r.instances)
    tables = {"Labels": labels, "Origin": origins, "Images": kinds}
    return [parts.table(title, counts, splits) for title, counts in tables.items()]
