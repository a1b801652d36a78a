from typing import Any

import click

import insugen
from insugen.cli import options


@click.command()
@click.argument("model")
@click.argument("photos", metavar="PHOTOS|VIDEO")
@options.out
@click.option(
    "--min-score",
    type=float,
    help="Leave out predictions under this score. [default: each class's threshold]",
)
@click.option("--defects", metavar="A,B", help="The classes to list as findings. [default: all but strings]")
@click.option("--locations", is_flag=True, help="Also write where the camera was for each finding.")
@click.option("--every", type=float, metavar="SECONDS", help="Between a video's frames. [default: 1]")
@options.tile
@options.label_format("coco")
@options.skip_bad
@options.group_by
@options.device
@options.jobs
@options.scheduler
@options.overwrite
def predict(**given: Any) -> None:
    """Find strings and defects in new photos, or in a video.

    OUT gets the photos with the model's labels, a row for each defect in findings.csv, and their crops.

    \b
    Example:
      insugen predict model new-flight -o found
    """
    from insugen.cli import terminal

    terminal.run_job(insugen.predict, given, lambda _: f"insugen review {terminal.quoted(given['out'])}")
