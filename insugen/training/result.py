"""What a trainer tells its caller."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from insugen.errors import Problem
from insugen.training import ranks
from insugen.training.task import State


@dataclass(frozen=True, repr=False)
class TrainingResult:
    """It can stand for the model's path, as in `insugen.load_model(insugen.train_detector(...))`."""

    out: Path
    state: State  # of the main network
    lines: Sequence[tuple[str, str]]
    problems: Sequence[Problem]
    leader: bool = field(default_factory=ranks.is_leader)  # false on the other ranks under torchrun

    def __repr__(self) -> str:
        return f"<model in {self.out}: {self.state.length()}; {self.state.kept()}>"

    def __fspath__(self) -> str:
        return str(self.out)

    def summary(self) -> list[tuple[str, str]]:
        return list(self.lines)
