"""What `evaluate` found: as lines, tables, JSON and a page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from insugen.dataset import Photo
from insugen.engine.result import by_origin
from insugen.errors import counted
from insugen.report import parts
from insugen.report.check_page import photo_tile
from insugen.scoring.metrics import DEFAULT_THRESHOLD, Case, match
from insugen.scoring.rotation import Curve, curve_chart, curve_lines

_WORST = 24
_COLUMNS = ["AP50", "AP70", "AP90", "AP50-95"]


@dataclass(repr=False)
class Evaluation:
    photos: Sequence[Photo]
    cases: Sequence[Case]  # one for each photo
    classes: dict[str, dict[str, dict[str, float] | None]]  # by class, then "upright" and "rectangle"
    origins: Counter[str]  # of the truth's string outlines
    sweep: dict[str, Curve] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    split: str = "all"
    left_out: int = 0  # photos that the model has seen

    def __repr__(self) -> str:
        return f"<evaluation of {counted(len(self.cases), 'photo')}: {self.classes}>"

    def _objects(self) -> Counter[str]:
        return Counter(truth.label for case in self.cases for truth in case.truths)

    def as_json(self) -> dict[str, Any]:
        objects = self._objects()
        return {
            "images": len(self.cases),
            "split": self.split,
            "left_out": self.left_out,
            "truth_outlines": dict(self.origins),
            "classes": {name: {"objects": objects[name], **scores} for name, scores in self.classes.items()},
            "sweep": msgspec.to_builtins(self.sweep),
            "notes": self.notes,
        }

    def summary(self) -> list[tuple[str, str]]:
        lines = scope_lines(len(self.cases), self.split, self.left_out)
        if self.origins:
            lines.append(("Truth", f"outlines: {by_origin(self.origins)}"))
        return lines + curve_lines(self.sweep) + [("Note", note) for note in self.notes]

    def tables(self) -> list[parts.Table]:
        objects, tables = self._objects(), []
        for shape, title in (("upright", "Upright boxes"), ("rectangle", "Rectangles")):
            rows: dict[str, list[int | str]] = {
                name: [objects[name], *(f"{scores[column]:.3f}" for column in _COLUMNS)]
                for name, both in self.classes.items()
                if (scores := both[shape])
            }
            tables += [parts.Table(title, ["objects", *_COLUMNS], rows)] * bool(rows)
        return tables

    def page(self) -> str:
        faults = []
        for photo, case in zip(self.photos, self.cases, strict=True):
            outcomes = [match([case], name).at(DEFAULT_THRESHOLD) for name in self.classes]
            faults.append((sum(o[1] for o in outcomes), sum(o[2] for o in outcomes), photo, case))
        tiles = []
        for missed, false, photo, case in sorted(faults, key=lambda f: -f[0] - f[1])[:_WORST]:
            shown = (
                *case.truths,
                *(found for found in case.found if (found.score or 0) >= DEFAULT_THRESHOLD),
            )
            caption = f"{missed} missed, {counted(false, 'false alarm')}"
            tiles.append(photo_tile(replace(photo, instances=shown), caption))
        return parts.render(
            title="insugen evaluate",
            summary=self.summary(),
            tables=self.tables(),
            charts=[curve_chart(self.sweep)] if self.sweep else [],
            sheets=[("The worst cases first, by upright box at IoU and score 0.5", tiles)],
        )


def scope_lines(photos: int, split: str, left_out: int) -> list[tuple[str, str]]:
    seen = [("Left out", f"{counted(left_out, 'photo')} that the model was trained or chosen on")]
    return [("Scored", counted(photos, "photo") + f" of {split}" * (split != "all")), *seen * bool(left_out)]
