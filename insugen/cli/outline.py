from typing import Any

import click

import insugen
from insugen import choices
from insugen.cli import options


@click.command()
@options.source
@options.out
@options.label_format("the source's if it holds outlines, else coco", choices.OUTLINE_FORMATS)
@options.shared
@options.scheduler
def outline(**given: Any) -> None:
    """Recover the strings' outlines, to review and correct.

    The report shows the least confident first. Correct polygons in OUT, then give OUT to any other
    command: it uses the corrections and recovers nothing again.

    \b
    Example:
      insugen outline my-photos -o review --format labelme
    """
    from insugen.cli import terminal

    def next_step(result: Any) -> str:
        build = f"insugen build-pairs {terminal.quoted(given['out'])} -o pairs"
        if result.format != "labelme":
            return build
        return f"labelme {terminal.quoted(given['out'], result.manifest[0].split)}  # then: {build}"

    terminal.run_job(insugen.outline, given, next_step)
