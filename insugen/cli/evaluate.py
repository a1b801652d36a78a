import json
from typing import Any

import click

import insugen
from insugen import choices
from insugen.cli import options


@click.command()
@click.argument("model")
@options.source
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
@click.option(
    "--report",
    metavar="FILE",
    help="The page with the worst cases. [default: evaluation.html, unless --json]",
)
@options.choice(
    "--split", ("test", "val", "train", "all"), "[default: test, else val, else all]", default=False
)
@click.option(
    "--min-score",
    type=float,
    help="Count predictions from this score. [default: the model's thresholds, or 0.5]",
)
@click.option("--trust-predictions", is_flag=True, help="Take unreviewed predictions in SRC as truth.")
@options.choice(
    "--class-numbers",
    choices.CLASS_NUMBERS,
    "How results number their classes, where that is in doubt.",
    default=False,
)
@click.option("--sweep", is_flag=True, help="Also turn each string through every angle.")
@options.sweeping
@options.tile
@options.features
@options.outlining
@options.reading
@options.skip_bad
@options.jobs
def evaluate(as_json: bool, **given: Any) -> None:
    """Score a model, or another one's results, on labelled photos.

    MODEL is a model folder, a COCO results file, or a folder of YOLO text with scores or of generated
    pictures. Photos that a model was trained on are left out, and so are their copies.

    \b
    Example:
      insugen evaluate model my-photos
    """
    given["report"] = given["report"] or (None if as_json else "evaluation.html")
    evaluation = insugen.evaluate(**given, progress=not as_json)
    if as_json:
        click.echo(json.dumps(evaluation.as_json(), indent=2))
    else:
        from insugen.cli import terminal

        terminal.print_problems(evaluation.scope.problems, most=5)
        terminal.print_tables(evaluation.tables())
        terminal.print_summary([*evaluation.summary(), ("Report", given["report"])])
