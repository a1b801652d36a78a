"""The command line. Commands import their jobs when they run, so that `--help` answers at once."""

import atexit
import gc
import os
import sys
from typing import Any

import click

from insugen import __version__
from insugen.cli.augment import augment
from insugen.cli.build_pairs import build_pairs
from insugen.cli.check import check
from insugen.cli.convert import convert
from insugen.cli.demo import demo
from insugen.cli.evaluate import evaluate
from insugen.cli.frames import frames
from insugen.cli.merge import merge
from insugen.cli.outline import outline
from insugen.cli.predict import predict
from insugen.cli.recipes import recipes
from insugen.cli.review import review
from insugen.cli.rotation_sweep import rotation_sweep
from insugen.cli.study import study
from insugen.cli.synthesize import synthesize
from insugen.cli.train_detector import train_detector
from insugen.cli.train_gan import train_gan
from insugen.errors import InsugenError


def _skip_last_collection() -> None:
    if "torch" not in sys.modules:  # whose extensions would print a page about leaks
        gc.freeze()


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        # The workers use every core already. This must be set before NumPy is imported.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # Torch's threads would spin while they wait, and crawl as soon as anything else runs.
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        # Looking for cycles among the imports, and again at the exit, is a fifth of a short command.
        gc.set_threshold(20_000)
        atexit.register(_skip_last_collection)
        try:
            return super().invoke(ctx)
        except InsugenError as error:
            from insugen.cli.terminal import print_error

            print_error(error)
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            click.echo("\nStopped. The same command finishes the job.", err=True)
            ctx.exit(130)


@click.group(
    cls=_Commands,
    commands=[
        demo,
        build_pairs,
        augment,
        synthesize,
        rotation_sweep,
        outline,
        convert,
        merge,
        check,
        review,
        recipes,
        frames,
        train_detector,
        train_gan,
        predict,
        evaluate,
        study,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100, "show_default": True},
)
@click.version_option(__version__, prog_name="insugen")
def main() -> None:
    """Datasets for insulator detection, with labels that stay tight around long, diagonal strings.

    \b
    Example:
      insugen demo -o demo
      insugen augment my-photos -o augmented --recipe robust
    """
