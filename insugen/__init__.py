"""Dataset toolkit and augmentation engine for insulator detection in power-line inspection photos."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from insugen.errors import DataError, InsugenError, UsageError, require_training

if TYPE_CHECKING:
    from insugen.dataset import Instance
    from insugen.jobs.augment import augment
    from insugen.jobs.check import check
    from insugen.jobs.convert import convert, save
    from insugen.jobs.frames import frames
    from insugen.jobs.merge import merge
    from insugen.jobs.outline import outline
    from insugen.jobs.pairs import build_pairs
    from insugen.jobs.predict import predict as predict
    from insugen.jobs.preview import preview
    from insugen.jobs.sweep import rotation_sweep
    from insugen.jobs.synthesize import synthesize
    from insugen.models.loading import load_model
    from insugen.operators.recipe_file import load_recipe
    from insugen.operators.sample import Sample
    from insugen.operators.step import Step, step
    from insugen.outlines.outliner import recover_outlines
    from insugen.scoring.evaluate import evaluate
    from insugen.sources.loading import load
    from insugen.studies.run import study as study
    from insugen.training.detector import train_detector as train_detector
    from insugen.training.gan import train_gan as train_gan
    from insugen.training.stream import stream as stream

__version__ = "0.5.0"
__all__ = [
    "DataError",
    "Instance",
    "InsugenError",
    "Sample",
    "Step",
    "UsageError",
    "augment",
    "build_pairs",
    "check",
    "convert",
    "evaluate",
    "frames",
    "load",
    "load_model",
    "load_recipe",
    "merge",
    "outline",
    "preview",
    "recover_outlines",
    "rotation_sweep",
    "save",
    "step",
    "synthesize",
]

# Imported on first use, so that `insugen --help` does not wait for OpenCV.
_HOMES = {
    "load": "sources.loading",
    "Instance": "dataset",
    "Sample": "operators.sample",
    "Step": "operators.step",
    "step": "operators.step",
    "load_recipe": "operators.recipe_file",
    "recover_outlines": "outlines.outliner",
    "preview": "jobs.preview",
    "augment": "jobs.augment",
    "check": "jobs.check",
    "frames": "jobs.frames",
    "merge": "jobs.merge",
    "outline": "jobs.outline",
    "convert": "jobs.convert",
    "save": "jobs.convert",
    "build_pairs": "jobs.pairs",
    "rotation_sweep": "jobs.sweep",
    "synthesize": "jobs.synthesize",
    "evaluate": "scoring.evaluate",
    "predict": "jobs.predict",
    "load_model": "models.loading",
}
_TRAINING_HOMES = {
    "stream": "training.stream",
    "train_detector": "training.detector",
    "train_gan": "training.gan",
    "study": "studies.run",
}


def __getattr__(name: str) -> Any:
    if name in _TRAINING_HOMES:
        require_training(name.replace("_", "-"))
    elif name not in _HOMES:
        raise AttributeError(f"module 'insugen' has no attribute '{name}'")
    return getattr(import_module(f"insugen.{(_HOMES | _TRAINING_HOMES)[name]}"), name)


def __dir__() -> list[str]:
    return __all__
