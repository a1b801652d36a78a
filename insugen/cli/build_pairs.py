from typing import Any

import click

import insugen
from insugen import choices
from insugen.cli import options


@click.command("build-pairs")
@options.source
@options.out
@click.option("--size", type=int, default=512, help="The side of each half, in pixels.")
@options.choice("--resize", choices.RESIZE_MODES, "How a photo becomes square.")
@options.choice("--layout", choices.PAIR_LAYOUTS, "Side by side, or in two folders.")
@options.choice("--polygon", choices.POLYGONS, "What is drawn around each string.")
@click.option("--stroke", type=int, default=2, help="The line's width, in pixels.")
@options.recipe("Augment the photos before drawing.")
@options.shared
@options.scheduler
def build_pairs(**given: Any) -> None:
    """Pair each photo with its strings outlined in magenta.

    Where SRC has no splits, 0.2 of its photos are held out for test and 0.1 for validation first.

    \b
    Example:
      insugen build-pairs my-photos -o pairs --recipe paper
    """
    from insugen.cli import terminal

    arguments, project = {
        "pix2pix": ("--model pix2pix --direction AtoB", "pytorch-CycleGAN-and-pix2pix"),
        "pix2pixhd": (f"--label_nc 0 --no_instance --loadSize {given['size']}", "pix2pixHD"),
    }[given["layout"]]

    def next_step(result: Any) -> str:
        folder = terminal.quoted(result.out)
        return f"python train.py --dataroot {folder} --name insulators {arguments}  # in {project}"

    terminal.run_job(insugen.build_pairs, given, next_step)
