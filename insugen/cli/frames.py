from pathlib import Path
from typing import Any

import click

import insugen
from insugen import choices
from insugen.cli import options


@click.command()
@click.argument("video")
@options.out
@click.option(
    "--every", type=float, default=1.0, metavar="SECONDS", help="The interval that gives one photo."
)
@options.choice("--image-format", choices.IMAGE_FORMATS, "The photos' format.")
@options.overwrite
def frames(**given: Any) -> None:
    """Turn an inspection video into photos to label.

    Keeps the sharpest frame of each interval, unless it repeats an earlier one. Keep the file names:
    they tell a later split which photos are neighbours.

    \b
    Example:
      insugen frames flight.mp4 -o to-label --every 2
    """
    from insugen.cli import terminal

    result = insugen.frames(**given, progress=True)
    terminal.print_summary([*result.summary(), ("Report", str(Path(given["out"], "report.html")))])
    terminal.say(
        "Next", f"insugen check {terminal.quoted(given['out'])}  # once they are labelled", "bold green"
    )
