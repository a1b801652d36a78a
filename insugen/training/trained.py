"""What both trainers do around the loop: claim the model's folder, and tell the caller how it went."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from insugen.engine.result import by_origin
from insugen.errors import Problem
from insugen.manifest import run_header
from insugen.models.folder import MODEL_VERSION
from insugen.training import ranks
from insugen.training.pool import Ready
from insugen.training.source import Source
from insugen.training.task import Budget, State


def run_description(command: str, source: Source, budget: Budget, settings: dict[str, Any]) -> dict[str, Any]:
    """A folder is resumed only by a run with the same description."""
    length = {"epochs": budget.epochs} if budget.epochs or not budget.steps else {"steps": budget.steps}
    options = settings | length | {"minutes": budget.minutes, "batch": budget.batch}
    if ranks.count() > 1:
        options["nproc"] = ranks.count()
    return run_header(command) | {"format_version": MODEL_VERSION, "options": options} | source.description()


def data_summary(source: Source, photos: Sequence[Ready]) -> list[tuple[str, str]]:
    origins = Counter[str](i.origin for r in photos for i in r.photo.instances if i.label in source.strings)
    outlines = [("Outlines", by_origin(origins))] * bool(origins)
    return [
        *source.summary(),
        *outlines,
        ("Recipe", source.recipe.name),
        *(("Note", n) for n in source.notes),
    ]


@dataclass(frozen=True, repr=False)
class Trained:
    out: Path
    state: State
    lines: Sequence[tuple[str, str]]
    problems: Sequence[Problem]
    leader: bool = field(default_factory=ranks.is_leader)  # false on the other ranks under torchrun

    def __repr__(self) -> str:
        return f"<model in {self.out}: {'; '.join(text for _, text in self.state.summary())}>"

    def __fspath__(self) -> str:
        return str(self.out)

    def summary(self) -> list[tuple[str, str]]:
        return [*self.lines, *self.state.summary()]
