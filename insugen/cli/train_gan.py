from typing import Any

import click

import insugen
from insugen import choices
from insugen.cli import options


@click.command("train-gan")
@options.source
@options.out
@options.budget
@options.choice("--preset", choices.GAN_PRESETS, "The options below default to the preset's values.")
@click.option("--size", type=int, help="The pairs' side, in pixels.")
@click.option("--width", type=int, help="Channels after the generator's stem.")
@click.option("--stages", type=int, help="Generators from coarse to fine, 1 to 3.")
@click.option("--samples", type=int, help="Monte Carlo samples; 0 for no search.")
@click.option("--levels", type=int, help="Discriminators, 1 to 4.")
@click.option("--g-steps", type=int, help="Generator updates on each batch.")
@click.option("--d-steps", type=int, help="Discriminator updates on each batch.")
@click.option("--l1-weight", type=float, help="The weight of the distance to the target.")
@options.choice(
    "--polygon", choices.POLYGONS, "[default: as the pairs have it, else rectangle]", default=False
)
@options.choice("--resize", choices.RESIZE_MODES, "[default: likewise, else stretch]", default=False)
@click.option("--stroke", type=int, help="[default: likewise, else the preset's]")
@options.recipe(
    "[default: robust for overlay, none for paper, else a mild one; none if SRC is augmented already]"
)
@options.network
@options.shared
def train_gan(**given: Any) -> None:
    """Train a generator that outlines strings in magenta. Needs the extra `train`.

    SRC is a folder of pairs, or any labelled dataset. Where it has no splits, 0.2 of its photos are held
    out for test and 0.1 for validation first.

    \b
    Example:
      insugen train-gan my-photos -o gan --minutes 30
    """
    from insugen.cli import terminal

    terminal.print_training(insugen.train_gan(**given, progress=True), given["source"], given["out"])
