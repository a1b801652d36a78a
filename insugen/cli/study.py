from pathlib import Path
from typing import Any

import click

import insugen
from insugen import choices
from insugen.cli import options


@click.command()
@options.source
@options.out
@click.option("--minutes", type=float, default=120, help="Time for the whole study.")
@click.option("--steps", type=int, help="Steps for each model, instead of a time.")
@click.option("--seeds", type=int, default=1, help="How often each model is trained.")
@options.choice("--model", choices.DETECTORS, "The detector to study.")
@click.option("--size", type=int, help="A picture's longer side, in pixels. [default: 448; with --gan 192]")
@options.sweeping
@click.option("--gan", is_flag=True, help="Run InsulatorGAN's ablation and sensitivity tables instead.")
@options.choice(
    "--table tables",
    choices.GAN_TABLES,
    "With --gan, only this table. Repeatable.",
    default=False,
    multiple=True,
)
@options.features
@options.network
@options.shared
def study(**given: Any) -> None:
    """Measure which augmentations help on your photos. Needs the extra `train`.

    Trains detectors with and without each operator, and on level strings, then recommends a recipe.

    \b
    Example:
      insugen study my-photos -o study --minutes 240
    """
    from insugen.cli import terminal

    result = insugen.study(**given, progress=True)
    terminal.print_tables(result.tables)
    terminal.print_summary([*result.summary, ("Report", str(Path(given["out"], "report.html")))])
    if result.recipe:
        source, recipe = terminal.quoted(given["source"]), terminal.quoted(given["out"], "recipe.yaml")
        terminal.say("Next", f"insugen train-detector {source} -o model --recipe {recipe}", "bold green")
