from typing import Any

import click

import insugen
from insugen.cli import options


@click.command()
@options.source
@options.out
@options.recipe("A built-in recipe or a YAML file.", required=True)
@options.label_format()
@options.shared
@options.scheduler
def augment(**given: Any) -> None:
    """Write variants of every photo, with tight labels.

    Where SRC has no splits, 0.2 of its photos are held out for test and 0.1 for validation first.

    \b
    Example:
      insugen augment my-photos -o augmented --recipe robust --format yolo
    """
    from insugen.cli import terminal

    terminal.run_job(insugen.augment, given, lambda result: terminal.training_command(result, given["out"]))
