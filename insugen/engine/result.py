"""What a job tells its caller."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from insugen.dataset import SPLITS, Dataset
from insugen.errors import DataError, Problem, counted
from insugen.manifest import ImageRecord


@dataclass(repr=False)
class Result:
    command: str
    out: Path
    source: Dataset  # as it was read and split
    strings: tuple[str, ...]
    format: str
    manifest: list[ImageRecord] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    origins: Counter[str] = field(default_factory=Counter)  # of the source's string outlines
    dropped: Counter[str] = field(default_factory=Counter)
    resumed: int = 0  # photos that an earlier run had finished
    thumbnails: dict[str, str] = field(default_factory=dict)  # of some pictures, as data URLs by file
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<{self.command}: {counted(len(self.manifest), 'image')} in {self.out}>"

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        """The manifest's lines as plain dicts, as they stand in the file."""
        return msgspec.json.decode(msgspec.json.encode(self.manifest))

    def __fspath__(self) -> str:
        return str(self.out)

    def summary(self) -> list[tuple[str, str]]:
        """Headed lines, for the terminal and the report."""
        lines = [("Read", self.source.description())]
        lines.append(("Split", by_split(Counter(photo.split for photo in self.source.photos))))
        if self.source.format == "renders":
            lines.clear()
        if self.origins:
            lines.append(("Outlines", by_origin(self.origins)))
        repairs = Counter(problem.kind for problem in self.problems if problem.severity == "repaired")
        lines.append(("Repaired", ", ".join(f"{kind} ({n:,})" for kind, n in repairs.items()) or "nothing"))
        dropped = self.dropped + Counter(
            p.kind for p in self.problems if p.severity != "repaired" and p.leaves_out
        )
        lines.append(("Dropped", ", ".join(f"{kind} ({n:,})" for kind, n in dropped.items()) or "nothing"))
        objects = sum(len(record.instances) for record in self.manifest)
        written = f"{counted(len(self.manifest), 'image')} with {counted(objects, 'label')} in {self.format}"
        lines.append(("Written", f"{written}: {by_split(Counter(record.split for record in self.manifest))}"))
        origins = Counter(entry.origin for record in self.manifest for entry in record.instances)
        if origins["render"] or origins["paste"]:
            lines.append(("Synthetic", f"{origins['render']:,} labels rendered, {origins['paste']:,} pasted"))
        return lines + [("Note", note) for note in self.notes]


def by_origin(counts: Counter[str]) -> str:
    words = {
        "label": "from the labels",
        "fit": "by fit",
        "sam": "by SAM",
        "model": "by a model",
        "box": "left as boxes",
    }
    return ", ".join(f"{counts[key]:,} {text}" for key, text in words.items() if counts[key])


def by_split(counts: Counter[str | None]) -> str:
    return ", ".join(f"{counts[split]:,} {split}" for split in SPLITS if counts[split]) or "none"


class IncompleteRun(DataError):
    """Some photos could not be done, or none gave an output. `result` holds the rest."""

    def __init__(self, message: str, result: Result, problems: list[Problem]) -> None:
        super().__init__(message, problems)
        self.result = result
