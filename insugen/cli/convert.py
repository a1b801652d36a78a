from typing import Any

import click

import insugen
from insugen.cli import options


@click.command()
@options.source
@options.out
@options.label_format()
@options.shared
@options.scheduler
def convert(**given: Any) -> None:
    """Write a dataset in another label format.

    \b
    Example:
      insugen convert my-photos -o for-ultralytics --format yolo-obb --val-share 0.2
    """
    from insugen.cli import terminal

    terminal.run_job(insugen.convert, given, lambda result: terminal.training_command(result, given["out"]))
