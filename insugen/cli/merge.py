from typing import Any

import click

import insugen
from insugen.cli import options


@click.command()
@click.argument("sources", metavar="SRC...", nargs=-1, required=True)
@options.out
@options.label_format("the first source's")
@options.shared
@options.scheduler
def merge(**given: Any) -> None:
    """Join several datasets into one.

    Give the oldest first. Its photos keep their splits and its classes their numbers, and new photos are
    split beside them. A photo that occurs twice is kept once.

    \b
    Example:
      insugen merge my-photos new-flight -o all --rename Isolator=insulator
    """
    from insugen.cli import terminal

    terminal.run_job(insugen.merge, given, lambda result: terminal.training_command(result, given["out"]))
