import json
from typing import Any

import click

import insugen
from insugen.cli import options
from insugen.errors import listed

_GROUPS_SHOWN, _LABELS_SHOWN = 10, 20


@click.command()
@options.source
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@click.option("--report", metavar="FILE", help="Also write them as an HTML page with thumbnails.")
@click.option("--model", metavar="MODEL", help="Also rank the labels that this model disagrees with.")
@options.device
@options.group_by
@options.reading
@options.jobs
@options.scheduler
def check(as_json: bool, **given: Any) -> None:
    """Audit a dataset without changing it.

    Lists counts, label faults, similar class names, duplicates and leaks between splits. Exits with 1
    if there are errors.

    \b
    Example:
      insugen check my-photos --report check.html
    """
    audit = insugen.check(**given, progress=not as_json)
    if as_json:
        click.echo(json.dumps(audit.as_json(), indent=2))
    else:
        from insugen.cli import terminal

        terminal.print_problems(audit.problems)
        for group in audit.duplicates[:_GROUPS_SHOWN]:
            terminal.say("alike", listed(photo.source for photo in group), "cyan")
        if (more := len(audit.duplicates) - _GROUPS_SHOWN) > 0:
            terminal.say("", f"and {more:,} more groups, which --json lists")
        for error in (audit.label_errors or ())[:_LABELS_SHOWN]:
            box = ", ".join(f"{side:.0f}" for side in error.instances[0].box)
            terminal.say(error.kind, f"{error.photo.source}, at {box}: {error.cause}.", "yellow")
        if (more := len(audit.label_errors or ()) - _LABELS_SHOWN) > 0:
            terminal.say(
                "", f"and {more:,} more doubts, which --json lists and `insugen review --model` shows"
            )
        terminal.print_summary(audit.summary())
        if given["report"]:
            terminal.say("Report", given["report"])
    click.get_current_context().exit(1 if audit.errors else 0)
