"""Options that mean the same wherever they apply."""

from collections.abc import Callable
from typing import Any

import click

from insugen import choices

Decorator = Callable[[Any], Any]


def _all_of(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def choice(name: str, values: tuple[str, ...], help: str, default: bool = True, **more: Any) -> Decorator:
    """The first value is the default, unless there is to be none."""
    if default:
        more["default"] = values[0]
    return click.option(*name.split(), type=click.Choice(values, case_sensitive=False), help=help, **more)


source = click.argument("source", metavar="SRC")
out = click.option("-o", "--out", required=True, metavar="OUT", help="The output folder.")
jobs = click.option("--jobs", type=int, metavar="N", help="Workers. [default: all cores]")
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Do the photos on this Dask cluster. Needs the extra `cluster`."
)
group_by = click.option("--group-by", metavar="folder|time|PATTERN", help="Such photos belong in one split.")
device = click.option(
    "--device", metavar="cpu|cuda|cuda:N|mps", help="Where networks run. [default: a GPU, if torch is used]"
)
seed = click.option("--seed", type=int, default=0, help="Seed of every random choice.")
overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace an earlier run in OUT, but never an edited file."
)


def recipe(help: str, required: bool = False) -> Decorator:
    return click.option(
        "--recipe", required=required, metavar="NAME|FILE", help=f"{help} See `insugen recipes`."
    )


def label_format(
    default: str = "the source's", values: tuple[str, ...] = choices.WRITTEN_FORMATS
) -> Decorator:
    return _all_of(
        choice("--format", values, f"Label format. [default: {default}]", default=False),
        choice(
            "--image-format",
            choices.IMAGE_FORMATS,
            "[default: png for lossless photos, else jpg]",
            default=False,
        ),
    )


def _names(name: str, help: str) -> Decorator:
    """Given twice, it adds to the list instead of replacing it."""
    return click.option(
        name, multiple=True, metavar="A,B", help=help, callback=lambda _, __, given: ",".join(given)
    )


reading = _all_of(
    click.option("--images", metavar="DIR", help="The photos' folder, where it is not found."),
    choice(
        "--from from_format",
        choices.READ_FORMATS,
        "The labels to read, where SRC has several formats.",
        default=False,
        metavar="FORMAT",
    ),
    choice(
        "--unlabelled", choices.UNLABELLED, "What to do with photos that have no label file.", default=False
    ),
    click.option("--rename", multiple=True, metavar="OLD=NEW", help="Rename a class. May be repeated."),
    _names("--drop", "Leave out these classes' objects."),
    _names("--class-order", "Number the classes in this order."),
)

skip_bad = click.option("--skip-bad", is_flag=True, help="Go on without photos that have faults.")

classes = click.option(
    "--classes", metavar="A,B", help="The classes that are strings. [default: insulator, or the only one]"
)

outlining = _all_of(
    classes,
    choice("--outline", choices.OUTLINE_METHODS, "Where outlines for box-only strings come from."),
    click.option("--sam-model", metavar="DIR|NAME", default=choices.SAM_MODEL, help="For --outline sam."),
    device,
)

shared = _all_of(
    outlining,
    click.option(
        "--test-share",
        type=float,
        metavar="SHARE",
        help="Photos to hold out for test, where SRC has no splits.",
    ),
    click.option("--val-share", type=float, metavar="SHARE", help="Photos to hold out for validation."),
    click.option("--resplit", is_flag=True, help="Drop the source's own splits."),
    group_by,
    reading,
    skip_bad,
    seed,
    jobs,
    overwrite,
)

sweeping = _all_of(
    click.option("--step", type=float, default=3, help="Degrees between the test angles."),
    click.option(
        "--aspect-threshold", type=float, default=8, help="Strings above this ratio are class L, the rest S."
    ),
)

tile = _all_of(
    click.option("--tile", is_flag=True, help="Also look in tiles, for small objects."),
    click.option(
        "--tile-size", type=int, metavar="SIDE", help="[default: as trained, else twice the model's size]"
    ),
)

network = _all_of(
    click.option("--batch", type=int, metavar="N", help="Pictures a step. [default: the model's]"),
    click.option("--learning-rate", type=float, metavar="RATE", help="[default: the model's]"),
    click.option("--backbone", metavar="NAME|DIR", help="A timm model, from the hub or a folder."),
    click.option("--pretrained/--no-pretrained", default=True, help="Start from the backbone's weights."),
)

budget = _all_of(
    click.option("--minutes", type=float, help="Time to train. [default: 30, or the usual epochs if sooner]"),
    click.option("--epochs", type=int, help="Passes over the training photos."),
)

features = _all_of(
    choice("--features", choices.FEATURES, "The network behind IS and FID, for generated pictures."),
    click.option("--feature-weights", metavar="FILE", help="Its weights, where they cannot be downloaded."),
)
