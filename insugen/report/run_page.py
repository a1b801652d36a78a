"""report.html for a run: what was made, to look at."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path
from random import Random

import cv2

from insugen import geometry, images
from insugen.dataset import SPLITS, read_photo
from insugen.errors import Fault, Problem
from insugen.formats.records import Record
from insugen.geometry import Box
from insugen.parallel import parallel_map
from insugen.report import parts
from insugen.report.parts import Sheet, Tile

_TILES = 36
_CROPS = 120


def run_page(
    command: str,
    summary: Sequence[tuple[str, str]],
    problems: Sequence[Problem],
    records: Sequence[Record],
    sheets: Sequence[Sheet],
) -> str:
    entries = [entry for record in records for entry in record["instances"]]
    marked = [entry for entry in entries if "levelled" in entry]
    return parts.render(
        title=f"insugen {command}",
        summary=summary,
        tables=_tables(records),
        histograms=parts.histograms(marked or entries),
        sheets=sheets,
        problems=parts.problem_groups(problems),
    )


def frames_page(summary: Sequence[tuple[str, str]], records: Sequence[Record], out: Path) -> str:
    shown = [
        _Wanted(record, [], record["file"], f"{record['time']} s · clip {record['clip']}")
        for record in records[:: 1 + len(records) // _CROPS]
    ]
    sheet = f"{len(shown)} of the {len(records):,} photos", _tiles(shown, out)
    return parts.render(title="insugen frames", summary=summary, sheets=[sheet])


def contact_sheets(records: Sequence[Record], out: Path) -> list[Sheet]:
    """A fixed random sample that shows every kind of output."""
    kinds = defaultdict(list)
    for record in records:
        kinds[record["variant"], record.get("aspect_class"), bool(record.get("angle"))].append(record)
    random = Random(0)
    samples = [random.sample(members, min(len(members), _TILES)) for members in kinds.values()]
    shown = []
    for record in islice(filter(None, chain.from_iterable(zip_longest(*samples))), _TILES):
        details = [record["split"], record["variant"]]
        if "angle" in record:
            details += [f"class {record['aspect_class']}", f"{record['angle']}°"]
        shown.append(_Wanted(record, record["instances"], record["source"], " · ".join(details)))
    return [(f"{len(shown)} of the {len(records):,} images", _tiles(shown, out))]


def review_sheets(records: Sequence[Record], strings: Sequence[str], out: Path) -> list[Sheet]:
    """A crop of each string, the least confident first."""
    found = [
        (record, entry) for record in records for entry in record["instances"] if entry["class"] in strings
    ]
    found.sort(key=lambda pair: 2 if pair[1]["origin"] == "label" else pair[1]["confidence"] or 0)
    shown = []
    for record, entry in found[:_CROPS]:
        details = [{"box": "left as a box", "label": "from the labels"}.get(entry["origin"], entry["origin"])]
        details += [] if entry["confidence"] is None else [f"confidence {entry['confidence']:.2f}"]
        left, top, right, bottom = entry["box"]
        margin = 0.08 * max(right - left, bottom - top) + 4
        around = left - margin, top - margin, right + margin, bottom + margin
        view = geometry.clamp_box(around, (record["width"], record["height"]))
        shown.append(_Wanted(record, [entry], record["file"], " · ".join(details), view))
    return [(f"{len(shown)} of the {len(found):,} strings, least confident first", _tiles(shown, out))]


@dataclass(frozen=True)
class _Wanted:
    record: Record
    entries: Sequence[Record]
    title: str
    caption: str
    view: Box | None = None  # the whole picture if None


def _tiles(wanted: Sequence[_Wanted], out: Path) -> list[Tile]:
    return list(filter(None, parallel_map(lambda one: _tile(one, out), wanted, threads=True)))


def _tile(wanted: _Wanted, out: Path) -> Tile | None:
    record = wanted.record
    left, top, right, bottom = map(round, wanted.view or (0, 0, record["width"], record["height"]))
    try:
        data = read_photo(out / (record.get("target") or record.get("generated") or record["file"]), "whole")
        if wanted.view:
            pixels = images.decode(data, images.read_header(data))[top:bottom, left:right]
        else:
            pixels = images.thumbnail(data, parts.THUMBNAIL)
    except Fault:
        return None  # the user has replaced the file
    if "generated" in record:  # a pair's square, shown in the photo's shape
        zoom = parts.THUMBNAIL / max(right, bottom)
        pixels = cv2.resize(pixels, (max(1, round(right * zoom)), max(1, round(bottom * zoom))))
    picture = parts.data_url(images.shrink(pixels, parts.THUMBNAIL)) if pixels.size else ""
    return Tile(picture, (left, top, right, bottom), wanted.entries, wanted.title, wanted.caption)


def _tables(records: Sequence[Record]) -> list[parts.Table]:
    splits = [split for split in SPLITS if any(record["split"] == split for record in records)]
    labels = Counter((entry["class"], r["split"]) for r in records for entry in r["instances"])
    kinds = Counter((f"{r.get('aspect_class', '')} {r['variant']}".strip(), r["split"]) for r in records)
    return [parts.table("Labels", labels, splits), parts.table("Images", kinds, splits)]
