"""report.html for a run: what was made, to look at."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from random import Random

from insugen import images, limits
from insugen.dataset import SPLITS
from insugen.errors import Fault, Problem
from insugen.formats.records import Record
from insugen.report import parts
from insugen.report.parts import Tile
from insugen.textfiles import read_bytes

_TILES = 36


def run_page(
    command: str,
    summary: Sequence[tuple[str, str]],
    problems: Sequence[Problem],
    records: Sequence[Record],
    out: Path,
) -> str:
    entries = [entry for record in records for entry in record["instances"]]
    marked = [entry for entry in entries if "levelled" in entry]
    tiles = [tile for record in _chosen(records) if (tile := _tile(record, out))]
    return parts.render(
        title=f"insugen {command}",
        summary=summary,
        tables=_tables(records),
        histograms=parts.histograms(marked or entries),
        sheets=[(f"{len(tiles)} of the {len(records):,} images", tiles)],
        problems=parts.problem_groups(problems),
    )


def _chosen(records: Sequence[Record]) -> list[Record]:
    """A fixed random sample that shows every kind of output."""
    kinds = defaultdict(list)
    for record in records:
        kinds[record["variant"], record.get("aspect_class"), bool(record.get("angle"))].append(record)
    random = Random(0)
    samples = [random.sample(members, min(len(members), _TILES)) for members in kinds.values()]
    return list(islice(filter(None, chain.from_iterable(zip_longest(*samples))), _TILES))


def _tile(record: Record, out: Path) -> Tile | None:
    try:
        pixels = images.thumbnail(
            read_bytes(out / (record.get("target") or record["file"]), limits.PHOTO_BYTES), parts.THUMBNAIL
        )
    except Fault:
        return None  # the user has replaced the file
    details = [record["split"], record["variant"]]
    if "angle" in record:
        details += [f"class {record['aspect_class']}", f"{record['angle']}°"]
    view = 0, 0, record["width"], record["height"]
    return Tile(parts.data_url(pixels), view, record["instances"], record["source"], " · ".join(details))


def _tables(records: Sequence[Record]) -> list[parts.Table]:
    splits = [split for split in SPLITS if any(record["split"] == split for record in records)]
    labels = Counter((entry["class"], r["split"]) for r in records for entry in r["instances"])
    kinds = Counter((f"{r.get('aspect_class', '')} {r['variant']}".strip(), r["split"]) for r in records)
    return [parts.table("Labels", labels, splits), parts.table("Images", kinds, splits)]
