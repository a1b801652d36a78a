"""The pieces that pages are built from."""

import base64
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import jinja2
import numpy as np

from insugen import images
from insugen.dataset import Instance
from insugen.errors import Problem
from insugen.geometry import Box
from insugen.images import Pixels
from insugen.manifest import InstanceRecord

THUMBNAIL = 400
_PROBLEMS_SHOWN = 500  # of each kind


@dataclass(frozen=True)
class Tile:
    """A thumbnail of the part `view` of a picture. Its labels are drawn over it as vectors."""

    picture: str
    view: Box
    instances: Sequence[InstanceRecord]
    title: str
    caption: str = ""


type ContactSheet = tuple[str, Sequence[Tile]]  # with its heading


def data_url(pixels: Pixels) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(images.encode_jpeg(pixels, 75)).decode()


@dataclass(frozen=True)
class Histogram:
    title: str
    bars: list[tuple[float, float, int]]  # from, to, count
    ticks: list[tuple[float, str]]  # share of the width, text


def _histogram(title: str, values: Sequence[float], edges: np.ndarray, ticks: dict[float, str]) -> Histogram:
    counts, _ = np.histogram(np.clip(values, edges[0], edges[-1]), edges)
    bars = list(zip(edges[:-1].tolist(), edges[1:].tolist(), counts.tolist(), strict=True))
    return Histogram(
        title, bars, [((at - edges[0]) / (edges[-1] - edges[0]), text) for at, text in ticks.items()]
    )


def histograms(entries: Sequence[InstanceRecord]) -> list[Histogram]:
    """The spread of angles and aspect ratios, over the objects that have an outline."""
    outlined = [entry for entry in entries if entry.angle is not None]
    if not outlined:
        return []
    edges = np.linalg.norm(np.diff(np.array([entry.rectangle[:3] for entry in outlined]), axis=1), axis=2)
    ratios = edges.max(axis=1) / np.maximum(edges.min(axis=1), 1e-6)
    # Bins are centred on multiples of three, so that a sweep's angles do not fall on their edges.
    angles = [((entry.angle or 0) + 88.5) % 180 - 88.5 for entry in outlined]
    degrees: dict[float, str] = {at: f"{at}°" for at in (-60, -30, 0, 30, 60, 90)}
    return [
        _histogram("Angle of the long axis", angles, np.arange(-88.5, 92, 3), degrees),
        _histogram(
            "Aspect ratio", ratios.tolist(), np.arange(1, 32), {1: "1", 8: "8", 16: "16", 24: "24", 30: "30+"}
        ),
    ]


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: Mapping[str, Sequence[int | str]]


def table(title: str, counts: Counter[tuple[str, str]], columns: list[str]) -> Table:
    """From counts by (row, column)."""
    return Table(title, columns, {row: [counts[row, column] for column in columns] for row, _ in counts})


def problem_groups(problems: Sequence[Problem]) -> list[tuple[str, str, int, list[Problem]]]:
    """(severity, kind, count, the first of them), errors first."""
    groups = defaultdict(list)
    for problem in sorted(problems, key=lambda p: ("error", "warning", "repaired").index(p.severity)):
        groups[problem.severity, problem.kind].append(problem)
    return [(*key, len(members), members[:_PROBLEMS_SHOWN]) for key, members in groups.items()]


def tile_of(pixels: Pixels, instances: Sequence[Instance], title: str, caption: str = "") -> Tile:
    view = 0, 0, pixels.shape[1], pixels.shape[0]
    return Tile(
        data_url(images.shrink(pixels, THUMBNAIL)),
        view,
        list(map(InstanceRecord.of, instances)),
        title,
        caption,
    )


def render(file: str = "page.html", **content: Any) -> str:
    template = (resources.files("insugen.report") / file).read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, optimized=False)
    return environment.from_string(template).render(content)
