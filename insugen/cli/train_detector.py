from typing import Any

import click

import insugen
from insugen import choices
from insugen.cli import options


@click.command("train-detector")
@options.source
@options.out
@options.budget
@options.choice(
    "--model",
    choices.DETECTORS,
    "Rectangles at any angle, or the study's baseline. [default: oriented]",
    default=False,
)
@click.option("--init", metavar="MODEL", help="Go on from this model, with the same or other classes.")
@click.option("--size", type=int, help="A picture's longer side, in pixels. [default: from the labels]")
@options.recipe("Or none. [default: expand for insulators, else robust; none if SRC is augmented]")
@click.option(
    "--second-look/--no-second-look",
    default=True,
    help="Also train a network that looks closely at each string.",
)
@options.network
@options.shared
def train_detector(**given: Any) -> None:
    """Train a detector. Needs the extra `train`.

    Where SRC has no splits, 0.2 of its photos are held out for test and 0.1 for validation first.

    \b
    Example:
      insugen train-detector my-photos -o model --minutes 30
    """
    from insugen.cli import terminal

    terminal.print_training(insugen.train_detector(**given, progress=True), given["source"], given["out"])
