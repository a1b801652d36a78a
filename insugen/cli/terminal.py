"""Summaries and errors. Users' text is printed as text, never as markup or control codes."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

from insugen.errors import DataError, InsugenError, Problem

if TYPE_CHECKING:
    from insugen.engine.result import Result
    from insugen.report.parts import Table
    from insugen.training.result import TrainingResult

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_COLOURS = {"error": "red", "warning": "yellow", "repaired": "cyan"}
_WARNINGS_SHOWN = 5  # of each kind


def say(head: str, text: str, style: str = "bold", stderr: bool = False) -> None:
    console = Console(stderr=stderr, soft_wrap=True)
    text = _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], text)
    text = text.encode(console.encoding, "backslashreplace").decode(console.encoding)
    console.print(Text.assemble((f"{head:<9} ", style), text))


def print_problems(problems: Sequence[Problem], most: int | None = None, stderr: bool = False) -> None:
    """Every error, and the `most` first of each other kind."""
    seen = Counter[str]()
    for problem in sorted(problems, key=lambda p: (list(_COLOURS).index(p.severity), p.kind)):
        seen[problem.kind] += problem.severity != "error"
        if most is None or seen[problem.kind] <= most:
            say(problem.severity, str(problem), _COLOURS[problem.severity], stderr)
    for kind, count in seen.items():
        if most is not None and count > most:
            say("", f"and {count - most:,} more: {kind}", stderr=stderr)


def print_error(error: InsugenError) -> None:
    if isinstance(error, DataError):
        print_problems(error.problems, stderr=True)
    say("Error", error.args[0] if isinstance(error, DataError) else str(error), "bold red", stderr=True)


def print_summary(lines: Sequence[tuple[str, str]]) -> None:
    for head, text in lines:
        say(head, text)


def print_tables(tables: Sequence[Table]) -> None:
    for table in tables:
        rows = [(table.title, table.columns), *table.rows.items()]
        widths = [max(len(str(cells[n])) for _, cells in rows) for n in range(len(table.columns))]
        first = max(len(name) for name, _ in rows)
        for number, (name, cells) in enumerate(rows):
            text = "  ".join(
                [name.ljust(first), *(str(c).rjust(w) for c, w in zip(cells, widths, strict=True))]
            )
            say("" if number else "Table", text)


def print_training(result: TrainingResult, source: str, out: str) -> None:
    if not result.leader:
        return
    print_problems(
        [problem for problem in result.problems if problem.severity != "repaired"], _WARNINGS_SHOWN
    )
    print_summary([*result.summary(), ("Report", str(Path(out, "report.html")))])
    say("Next", f"insugen evaluate {quoted(out)} {quoted(source)}", "bold green")


def quoted(*parts: str | Path) -> str:
    return shlex.quote(str(Path(*parts)))


def run_job(job: Callable[..., Result], options: dict[str, Any], next_step: Callable[[Result], str]) -> None:
    """Run a job with progress bars, and close with what it did and what to run next."""
    from insugen.engine.result import IncompleteRun

    def summarise(result: Result, raised: Sequence[Problem] = ()) -> None:
        print_problems(
            [p for p in result.problems if p.severity != "repaired" and p not in raised], _WARNINGS_SHOWN
        )
        print_summary([*result.summary(), ("Report", str(Path(options["out"], "report.html")))])

    try:
        result = job(**options, progress=True)
    except IncompleteRun as error:
        summarise(error.result, error.problems)
        raise
    summarise(result)
    say("Next", next_step(result), "bold green")


def training_command(result: Result, *folder: str) -> str:
    """How to train on a dataset in `folder`."""
    if task := {"yolo": "detect", "yolo-seg": "segment", "yolo-obb": "obb"}.get(result.format):
        return f"yolo {task} train data={quoted(*folder, 'data.yaml')}"
    return f"insugen train-detector {quoted(*folder)} -o model"
