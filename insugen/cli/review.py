from contextlib import closing
from threading import Thread
from typing import Any

import click

from insugen import choices
from insugen.cli import options
from insugen.errors import counted

_WARNINGS_SHOWN = 5  # of each kind


@click.command()
@options.source
@click.option("-o", "--out", metavar="OUT", help="The reviewed copy. [default: SRC, if insugen wrote it]")
@click.option("--model", metavar="MODEL", help="Open on the labels that this detector doubts.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    show_default="any free one",
    metavar="N",
    help="On 127.0.0.1.",
)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@options.choice(
    "--format", choices.WRITTEN_FORMATS, "The copy's label format. [default: the source's]", default=False
)
@click.option(
    "--classes", metavar="A,B", help="The classes that are strings. [default: insulator, or the only one]"
)
@options.reading
@options.skip_bad
@options.device
def review(
    source: str,
    out: str | None,
    model: str | None,
    port: int,
    no_browser: bool,
    format: str | None,
    **given: Any,
) -> None:
    """Look at labels and correct them, in the browser.

    Each decision is saved at once. Your own folder is never changed: its reviewed copy goes to OUT.
    A folder that insugen wrote, such as that of `predict`, is reviewed in place. Ctrl-C finishes.

    \b
    Example:
      insugen review predicted
      insugen review my-photos -o reviewed --model model
    """
    from insugen.cli import terminal
    from insugen.options import Options
    from insugen.review.opening import open_review
    from insugen.review.server import Server

    folder = terminal.quoted(out or source)
    with (
        closing(Server(port)) as server,
        open_review(source, out, Options(**given, progress=True), format, model) as opened,
    ):
        terminal.print_problems([p for p in opened.problems if p.severity != "repaired"], _WARNINGS_SHOWN)
        terminal.print_summary([("Note", note) for note in opened.notes])
        terminal.say("Labels", opened.session.folder.dataset.description())
        terminal.say("Saving", f"each decision at once, in {folder}. Ctrl-C finishes.")
        terminal.say("Open", server.address, "bold green")
        if not no_browser:
            import webbrowser

            Thread(target=webbrowser.open, args=[server.address], daemon=True).start()  # some browsers block
        server.serve(opened)
        if opened.copy and opened.copy.task.running:
            terminal.say(
                "Copying", f"the rest of the photos to {folder}. Ctrl-C leaves that for the next start."
            )
    terminal.print_problems(opened.copy.left_out if opened.copy else ())
    entries = opened.session.entries
    left = sum(item.state == "open" for entry in entries for item in entry.labels.items)
    done = sum(entry.labels.done for entry in entries)
    terminal.say(
        "Reviewed", f"{done:,} of {counted(len(entries), 'photo')} done, {counted(left, 'object')} still open"
    )
    following = f"insugen review {folder}" if left else f"insugen train-detector {folder} -o model"
    terminal.say("Next", following, "bold green")
