"""The model folder of a training in progress: the best weights, the log, the report and a checkpoint."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy

from insugen.engine.folder import OutputFolder, open_output
from insugen.errors import counted
from insugen.manifest import STATE_FOLDER, indented_json, json_lines
from insugen.models.description import (
    DESCRIPTION_FILE,
    IMPRINTS_FILE,
    LOG_FILE,
    MAIN_NETWORK,
    Description,
    DetectorDescription,
    GanDescription,
    Run,
    TrainingRecord,
    read_description,
)
from insugen.models.detector.config import DetectorConfig
from insugen.models.gan.config import GanConfig
from insugen.models.seen import SeenPhotos
from insugen.models.torch_runtime import load_weights, to_onnx, to_safetensors
from insugen.onnx_runtime import onnx_network
from insugen.report import parts
from insugen.report.chart import line_chart
from insugen.training import ranks
from insugen.training.checkpoints import to_checkpoint
from insugen.training.task import State, Task, Validation

Lines = list[tuple[str, str]]


@contextmanager
def open_writer(out: Path, run: Run, overwrite: bool) -> Iterator[ModelWriter | None]:
    """None on every rank but the leader. A model that is overwritten stays until the block has ended."""
    if not ranks.is_leader():
        yield None
        return
    with open_output(out, msgspec.to_builtins(run), overwrite) as folder:
        yield ModelWriter(folder, run)


class ModelWriter:
    description: Description

    def __init__(self, folder: OutputFolder, run: Run) -> None:
        self._folder, self._run, self.path = folder, run, folder.path
        self._data_lines: Lines = []
        self._states: dict[str, State] = {}  # by task, in the order in which they ran
        self._validations: dict[str, Validation] = {}

    @property
    def finished(self) -> bool:
        return self.description.training.finished

    def begin(self, config: DetectorConfig | GanConfig, seen: SeenPhotos, data_lines: Lines) -> None:
        kind: Any = GanDescription if isinstance(config, GanConfig) else DetectorDescription
        description = kind(**msgspec.structs.asdict(self._run), config=config, photos=sorted(seen.identities))
        self.description, self._untrained, self._data_lines = description, description, data_lines
        if self._folder.is_finished(f"/{DESCRIPTION_FILE}"):
            self.description = read_description(self.path)
        self._folder.write({IMPRINTS_FILE: safetensors.numpy.save({"imprints": seen.imprints})})

    def weights(self, task: Task) -> Path:
        return self.path / f"{task.name}.safetensors"

    def checkpoint(self, task: Task) -> Path:
        return self.path / _checkpoint_file(task)

    def completed(self, task: Task) -> State | None:
        """The task's last state, if an earlier run took it to the end."""
        note = self._folder.note(f"completed {task.name}")
        if not note or not self.weights(task).exists():
            return None
        self._states[task.name] = msgspec.convert(note, State)
        return self._states[task.name]

    def save(self, task: Task, state: State, validates: bool, last: bool) -> None:
        """Keep the weights if they are the best so far, and write a checkpoint unless the task is done."""
        scores = dict[str, float]()
        if validates:
            task.networks.eval()
            self._validations[task.name] = task.validate()
            scores = self._validations[task.name].scores
        if scores:
            state.record("validation", scores)
        if not state.best or (scores and next(iter(scores.values())) >= next(iter(state.best.values()))):
            state.best, state.best_step = scores, state.steps
            self._folder.write({self.weights(task).name: to_safetensors(task.model.state_dict())})
        self._states[task.name] = state
        main = self._states[MAIN_NETWORK]
        record = TrainingRecord(main.steps, main.best_step, main.best)
        self.description = msgspec.structs.replace(self._untrained, training=record)
        self._write_description()
        if last:
            self._export(task)
            self._folder.commit(f"completed {task.name}", [], msgspec.to_builtins(state))
            self.checkpoint(task).unlink(missing_ok=True)
        else:
            self._folder.write({_checkpoint_file(task): to_checkpoint(task, state)})

    def reconfigure(self, config: DetectorConfig) -> None:
        self.description = msgspec.structs.replace(self.description, config=config)
        self._write_description()

    def finish(self) -> None:
        if not self.finished:
            self.description.training.finished = True
            self._write_description()

    def summary(self) -> Lines:
        lines = list(self._data_lines)
        for name, state in self._states.items():
            if name == MAIN_NETWORK:
                lines += [("Trained", state.length()), ("Kept", state.kept())]
            else:
                lines.append(("Then", f"{name}: {state.length()}; kept {state.kept()}"))
            if cause := self._folder.note(f"unexported {name}"):
                lines.append(("Note", f"It has no {name}.onnx, so it needs torch to run: {cause}"))
        if isinstance(self.description, DetectorDescription) and self.description.thresholds:
            lines.append(("Threshold", _thresholds(self.description)))
        return lines

    def _export(self, task: Task) -> None:
        if task.onnx_example is None:
            return
        load_weights(task.model, self.weights(task))
        try:
            graph = to_onnx(task.model, task.onnx_example)
            onnx_network(graph, 1)(np.tile(task.onnx_example, 2))  # tracing may have fixed the size
        except Exception as error:  # an unusual backbone must not cost the user a training
            self._folder.commit(f"unexported {task.name}", [], str(error).partition("\n")[0] or repr(error))
        else:
            self._folder.write({f"{task.name}.onnx": graph})

    def _write_description(self) -> None:
        log, charts = [], []
        for name, state in self._states.items():
            own = {} if name == MAIN_NETWORK else {"network": name}
            log += [own | line for line in state.log]
            for kind, top in (("losses", None), ("validation", 1)):
                series = defaultdict(list)
                for line in state.log:
                    for key, value in line.get(kind, {}).items():
                        series[key].append((line["step"], value))
                if series:
                    title = f"{kind.capitalize()} by step" + (f" ({name})" if own else "")
                    charts.append(line_chart(title, series, top=top))
        page = parts.render(
            title=f"insugen {self.description.command}",
            summary=self.summary(),
            charts=charts,
            sheets=[(v.heading, v.pictures) for v in self._validations.values() if v.pictures],
        )
        self._folder.write(
            {
                DESCRIPTION_FILE: indented_json(self.description),
                LOG_FILE: json_lines(log),
                "report.html": page,
            }
        )


def _thresholds(description: DetectorDescription) -> str:
    texts = []
    for name, threshold in description.thresholds.items():
        basis = "not calibrated: no validation photo has one"
        if fitted := description.calibration.get(name):
            kind = "real" if fitted.real else "synthetic"
            basis = f"calibrated on {counted(fitted.objects, f'{kind} object')}"
        texts.append(f"{name} {threshold:.2f} ({basis})")
    return ", ".join(texts)


def _checkpoint_file(task: Task) -> str:
    return f"{STATE_FOLDER}/{task.name}.checkpoint"
