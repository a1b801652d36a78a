"""What a loaded detector and a loaded GAN have in common."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from insugen.dataset import Instance
from insugen.errors import check_number
from insugen.images import Pixels
from insugen.models.description import DESCRIPTION_FILE, Description
from insugen.operators.picture import Picture
from insugen.operators.sample import Sample

# From uint8 pictures of shape (count, 3, height, width) to float outputs, in onnxruntime or in torch.
type Network = Callable[[np.ndarray], Sequence[np.ndarray]]

UNCALIBRATED_THRESHOLD = 0.25


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


class Model:
    """A model folder, ready to run. Call it on a picture.

    Attributes:
        classes: the names of the classes that it finds.
        oriented: those of them that get outlines. The others get boxes only.
        thresholds: by class, the score from which a prediction is reported.
        tile: the side of the tiles that it also looks in, in a photo's pixels.
        finished: whether its training ran to the end.
    """

    tile: int | None = None
    reopen: Callable[[], Model]  # how a cluster's worker gets its own copy

    def __init__(self, folder: Path, description: Description) -> None:
        self.folder, self.description, self.finished = folder, description, description.training.finished
        self.classes, self.oriented = description.config.classes, description.config.oriented
        self.thresholds = dict.fromkeys(self.classes, UNCALIBRATED_THRESHOLD) | description.thresholds

    def __repr__(self) -> str:
        return f"<{type(self).__name__} in {self.folder}: {', '.join(self.classes)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.reopen, ()

    def __call__(self, image: Pixels, min_score: float | None = None) -> list[Instance]:
        """The objects in a uint8 RGB array of shape (height, width, 3), surest first.

        `min_score` replaces the model's own threshold for each class.
        """
        check_number("min-score", min_score, 0, 1)
        return self.confident(self.find(Sample(image).picture), min_score)

    def find(self, picture: Picture) -> list[Instance]:
        """Every prediction, however unsure."""
        raise NotImplementedError

    def confident(self, found: Iterable[Instance], min_score: float | None = None) -> list[Instance]:
        least = self.thresholds if min_score is None else dict.fromkeys(self.classes, min_score)
        return sorted((i for i in found if (i.score or 0) >= least[i.label]), key=lambda i: -(i.score or 0))

    @property
    def notes(self) -> list[str]:
        """What a user should know before trusting its results."""
        if self.finished:
            return []
        return [
            f"The training in {self.folder} is unfinished, and this is its model of step "
            f"{self.description.training.kept_step:,}. Run the same training command again to finish it."
        ]

    @cached_property
    def digest(self) -> str:
        return model_digest(self.folder)


def model_digest(folder: Path) -> str:
    """Of the files that decide a model's results."""
    digest = xxhash.xxh3_64()
    for path in sorted(folder.iterdir()):
        if path.suffix in (".onnx", ".safetensors") or path.name == DESCRIPTION_FILE:
            digest.update(path.read_bytes())
    return digest.hexdigest()
