import click

from insugen.errors import UsageError, suggest


@click.command()
@click.argument("name", required=False)
def recipes(name: str | None) -> None:
    """List the built-in recipes, or print one to copy.

    \b
    Example:
      insugen recipes robust > mine.yaml
    """
    from insugen.operators.recipe_file import built_in

    texts = built_in()
    if name is None:
        for known, text in texts.items():
            click.echo(f"{known:<8} {text.splitlines()[0].removeprefix('# ')}")
    elif name in texts:
        click.echo(texts[name], nl=False)
    else:
        raise UsageError(f"There is no built-in recipe '{name}'. {suggest(name, texts)}")
