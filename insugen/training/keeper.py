"""The model folder of a training in progress: the best weights, the log, the report and a checkpoint."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from insugen.engine.folder import OutputFolder, open_output
from insugen.manifest import indented_json, json_lines
from insugen.models import folder as store
from insugen.report import parts
from insugen.report.chart import line_chart
from insugen.training import ranks
from insugen.training.pool import Ready
from insugen.training.task import State, Task


@contextmanager
def open_keeper(out: Path, run: dict[str, Any], overwrite: bool) -> Iterator[Keeper | None]:
    """None on every rank but the leader."""
    if not ranks.is_leader():
        yield None
        return
    with open_output(out, run, overwrite) as folder:
        yield Keeper(folder, run)


@dataclass
class Keeper:
    folder: OutputFolder
    run: dict[str, Any]
    _card: dict[str, Any] = field(default_factory=dict)
    _summary: Sequence[tuple[str, str]] = ()
    _sheets: Sequence[parts.Sheet] = ()

    @property
    def has_model(self) -> bool:
        return (self.folder.path / store.WEIGHTS_FILE).exists()

    def finished(self) -> State | None:
        note = self.folder.note("finished")
        return State(**note) if note and self.has_model else None

    def checkpoint(self) -> Path | None:
        path = self.folder.path / store.CHECKPOINT_FILE
        return path if path.exists() else None

    def begin(self, task: Task, seen: Sequence[Ready], summary: Sequence[tuple[str, str]]) -> None:
        self.folder.write({store.IMPRINTS_FILE: store.imprints_file(seen)})
        digests = {digest for ready in seen for digest in (ready.photo.identity, ready.photo.group) if digest}
        model = {"kind": task.kind, "config": asdict(task.config), "training": {}, "photos": sorted(digests)}
        self._card, self._summary = self.run | model, summary

    def save(self, task: Task, state: State, validates: bool, last: bool) -> None:
        scores = dict[str, float]()
        if validates:
            task.networks.eval()
            scores, self._sheets = task.validate()
        if scores:
            state.note("validation", scores)
        if not state.best or (scores and next(iter(scores.values())) >= next(iter(state.best.values()))):
            state.best, state.best_step = scores, state.steps
            self.folder.write({store.WEIGHTS_FILE: store.weights_file(task.model)})
        outcome = {"steps": state.steps, "kept_step": state.best_step, "validation": state.best}
        self.folder.write(
            {
                store.CARD_FILE: indented_json(self._card | {"training": outcome | {"finished": last}}),
                store.LOG_FILE: json_lines(state.log),
                "report.html": self._page(state),
            }
        )
        if last:
            self.folder.commit("finished", [], asdict(state))
            (self.folder.path / store.CHECKPOINT_FILE).unlink(missing_ok=True)
        else:
            checkpoint = store.checkpoint_file(task.networks, task.optimizers, asdict(state))
            self.folder.write({store.CHECKPOINT_FILE: checkpoint})

    def _page(self, state: State) -> str:
        charts = []
        for kind, title, top in (("losses", "Losses", None), ("validation", "Validation", 1)):
            series = defaultdict(list)
            for line in state.log:
                for name, value in line.get(kind, {}).items():
                    series[name].append((line["step"], value))
            charts += [line_chart(f"{title} by step", series, top=top)] * bool(series)
        summary = [*self._summary, *state.summary()]
        return parts.render(
            title=f"insugen {self.run['command']}", summary=summary, charts=charts, sheets=self._sheets
        )
