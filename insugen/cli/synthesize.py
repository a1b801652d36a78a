from typing import Any

import click

import insugen
from insugen import choices
from insugen.cli import options


@click.command()
@options.out
@click.option("--backgrounds", metavar="PHOTOS", help="Draw over these photos, which need no labels.")
@click.option("--count", type=int, default=1000, metavar="N", help="Pictures to write.")
@click.option("--kinds", metavar="A,B", help=f"Some of {', '.join(choices.KINDS)}. [default: all]")
@click.option("--size", default="1024x768", metavar="WxH", help="The pictures' size.")
@click.option(
    "--thermal", type=float, default=0.0, metavar="SHARE", help="Pictures in a thermal camera's look."
)
@options.label_format("coco")
@options.skip_bad
@options.seed
@options.jobs
@options.overwrite
@options.scheduler
def synthesize(**given: Any) -> None:
    """Render training pictures of strings and missing discs, with exact labels.

    \b
    Example:
      insugen synthesize -o rendered --backgrounds my-flight --count 2000
    """
    from insugen.cli import terminal

    terminal.run_job(
        insugen.synthesize, given, lambda result: terminal.training_command(result, given["out"])
    )
