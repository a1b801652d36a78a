from typing import Any

import click

import insugen
from insugen.cli import options
from insugen.errors import UsageError


@click.command()
@click.argument("name", required=False, metavar="[NAME|FILE]")
@click.option("--preview", "source", metavar="SRC", help="Show the recipe on a few of this dataset's photos.")
@click.option("-o", "--out", default="preview.html", metavar="PAGE", help="The preview's page.")
@options.classes
@options.reading
@options.seed
def recipes(name: str | None, source: str | None, out: str, **given: Any) -> None:
    """List the built-in recipes, print one to copy, or preview one on your photos.

    A recipe file is checked, and printed with every default filled in.

    \b
    Example:
      insugen recipes robust > mine.yaml
      insugen recipes mine.yaml --preview my-photos -o preview.html
    """
    import yaml

    from insugen.operators.recipe_file import built_in, load_recipe

    texts = built_in()
    if source is not None:
        if name is None:
            raise UsageError(f"Name the recipe to preview: {', '.join(texts)}, or a file.")
        insugen.preview(source, out, name, **given)
        click.echo(f"Wrote {click.format_filename(out)}. Open it in a browser.")
    elif name is None:
        for known, text in texts.items():
            click.echo(f"{known:<8} {text.splitlines()[0].removeprefix('# ')}")
    else:
        text = texts.get(name) or yaml.safe_dump(load_recipe(name).describe(), sort_keys=False)
        click.echo(text, nl=False)
