from typing import Any

import click

import insugen
from insugen import choices
from insugen.cli import options


@click.command("rotation-sweep")
@options.source
@options.out
@options.sweeping
@options.choice(
    "--canvas", choices.CANVASES, "A square that keeps the string whole, or the photo's own size."
)
@options.recipe("Expand the level photos.")
@click.option("--expand-test", is_flag=True, help="Expand the test photos too, at every angle.")
@options.label_format()
@options.shared
@options.scheduler
def rotation_sweep(**given: Any) -> None:
    """Write level training sets, and test sets at every angle.

    OUT/L holds the photos with a long string and OUT/S those with a short one. Where SRC has no
    splits, 0.2 of its photos are held out for test and 0.1 for validation first.

    \b
    Example:
      insugen rotation-sweep my-photos -o sweep --format yolo
    """
    from insugen.cli import terminal

    def next_step(result: Any) -> str:
        return terminal.training_command(result, given["out"], min(r.aspect_class for r in result.manifest))

    terminal.run_job(insugen.rotation_sweep, given, next_step)
