from typing import Any

import click

import insugen
from insugen.cli import options


@click.command()
@click.argument("model")
@click.argument("photos")
@options.out
@options.tile
@click.option("--min-score", type=float, default=0.25, help="Leave out predictions under this score.")
@options.label_format("coco")
@options.skip_bad
@options.device
@options.jobs
@options.scheduler
@options.overwrite
def predict(**given: Any) -> None:
    """Label photos with a trained model. Needs the extra `train`.

    \b
    Example:
      insugen predict model new-flight -o pre-labelled --format labelme
    """
    from insugen.cli import terminal

    def next_step(result: Any) -> str:
        if result.format == "labelme":
            return f"labelme {terminal.quoted(given['out'], result.manifest[0].split)}"
        return f"insugen convert {terminal.quoted(given['out'])} -o to-correct --format labelme"

    terminal.run_job(insugen.predict, given, next_step)
