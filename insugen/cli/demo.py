from pathlib import Path

import click

from insugen.cli import options


@click.command()
@options.out
@options.seed
@options.jobs
@options.overwrite
def demo(out: str, seed: int, jobs: int | None, overwrite: bool) -> None:
    """Run the main commands on rendered scenes, some with missing discs.

    \b
    Example:
      insugen demo -o demo
    """
    from insugen.cli import terminal
    from insugen.jobs.demo import SCENES, run_demo

    scenes = terminal.quoted(out, "scenes")
    arguments = {"augment": f"{scenes} --recipe paper", "synthesize": f"--count {SCENES}"}
    for result in run_demo(out, seed=seed, jobs=jobs, overwrite=overwrite, progress=True):
        folder = Path(out, result.out.name)
        command = (
            f"insugen {result.command} {arguments.get(result.command, scenes)} -o {terminal.quoted(folder)}"
        )
        terminal.say("Ran", command, "bold magenta")
        terminal.print_summary([*result.summary(), ("Report", str(folder / "report.html"))])
        click.echo()
    terminal.say("Next", "insugen augment YOUR-PHOTOS -o augmented --recipe expand", "bold green")
