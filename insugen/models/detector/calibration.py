"""Scores that mean something: of the predictions that score 0.8, about eight in ten are right."""

import msgspec
import numpy as np

_MARGIN = 1e-4  # keeps the logits of 0 and 1 finite


def logit(scores: np.ndarray) -> np.ndarray:
    clipped = np.clip(scores, _MARGIN, 1 - _MARGIN)
    return np.log(clipped / (1 - clipped))


class Calibration(msgspec.Struct, frozen=True):
    """Platt's scaling of one class's scores. It keeps their order, so AP does not change."""

    slope: float = 1.0
    offset: float = 0.0
    objects: int = 0  # the validation objects that it was fitted on
    real: bool = True  # false where those were rendered or pasted

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(-(self.slope * logit(scores) + self.offset)))
