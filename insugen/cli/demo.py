from pathlib import Path

import click

from insugen.cli import options


@click.command()
@options.out
@options.seed
@options.jobs
@options.overwrite
def demo(out: str, seed: int, jobs: int | None, overwrite: bool) -> None:
    """Run the three main commands on synthetic scenes.

    \b
    Example:
      insugen demo -o demo
    """
    from insugen.cli import terminal
    from insugen.jobs.demo import run_demo

    for result in run_demo(out, seed=seed, jobs=jobs, overwrite=overwrite, progress=True):
        folder = Path(out, result.out.name)
        command = f"insugen {result.command} {terminal.quoted(out, 'scenes')} -o {terminal.quoted(folder)}"
        terminal.say("Ran", command + " --recipe paper" * (result.command == "augment"), "bold magenta")
        terminal.print_summary([*result.summary(), ("Report", str(folder / "report.html"))])
        click.echo()
    terminal.say("Next", "insugen augment YOUR-PHOTOS -o augmented --recipe robust", "bold green")
