"""How the second look's network learns."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from insugen.devices import autocast, placed
from insugen.models.backbone import Encoder
from insugen.models.detector import strips
from insugen.models.detector.config import SECOND_LOOK, SecondLookConfig
from insugen.models.detector.strip_network import StripNetwork
from insugen.training import optimizers, ranks
from insugen.training.detector_task import DetectorSettings
from insugen.training.task import Batch, Task

_LEAST_DEFECT_CELLS = 8
_ELLIPSES, _PLACING = 2.0, 0.5


class StripTask(Task):
    """Its backbone starts as the first look's `encoder`. Set `batches` before it trains."""

    name, title = SECOND_LOOK, "Second look"
    model: StripNetwork
    batches: Callable[[int], Batch]

    def __init__(
        self, config: SecondLookConfig, settings: DetectorSettings, encoder: Encoder, seed: int
    ) -> None:
        self.device, self.seed = settings.device, seed
        self.onnx_example = np.zeros((1, 3, config.height, 96), np.uint8)
        torch.manual_seed(seed)
        self.model = placed(StripNetwork(settings.config.architecture, config), self.device)
        self.model.encoder.load_state_dict(encoder.state_dict(), strict=False)  # it lacks the last layers
        if settings.pretrained:
            optimizers.freeze_early_layers(self.model.encoder)
        groups = optimizers.fine_tuning(self.model, self.model.encoder, settings.learning_rate)
        self.optimizers = [
            optimizers.Muon(self.model, groups, settings.learning_rate, optimizers.WEIGHT_DECAY)
        ]
        self._losses = ranks.averaging(self.model, self.losses)

    def batch(self, number: int) -> Batch:
        return self.batches(number)

    def step(self, batch: dict[str, Tensor], done: float) -> dict[str, float]:
        optimizers.settle_norms(self.model, done)
        optimizers.set_learning_rates(self.optimizers[0], optimizers.warm_cosine(done))
        with autocast(self.device):
            losses = self._losses(batch)
        optimizers.descend(self.optimizers[0], losses.values(), most_norm=10)
        return {name: loss.item() for name, loss in losses.items()}

    def losses(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        columns, cells = self.model(batch["pictures"])
        wanted, weight = batch["columns"], batch["column_weight"]
        presence = functional.binary_cross_entropy_with_logits(
            columns[:, strips.PRESENT], wanted[:, strips.PRESENT], weight[:, strips.PRESENT]
        )
        errors = functional.smooth_l1_loss(columns, wanted, reduction="none", beta=0.01) * weight
        edges = errors[:, strips.EDGES].sum() / weight[:, strips.EDGES].sum().clamp(min=1)

        wanted, weight = batch["cells"], batch["cell_weight"]
        votes, classes = slice(strips.VOTE_CHANNELS), slice(strips.VOTE_CHANNELS, None)
        # A defect's score learns how well it is placed, so that the best-placed ones rank first.
        present = wanted[:, classes] * (1 - _PLACING * (1 - _overlaps(cells.detach(), wanted)))
        misses = functional.binary_cross_entropy_with_logits(
            cells[:, classes], present, weight[:, classes], reduction="none"
        )
        # Each class against its own cells, or a rare one is never learnt.
        counts = (wanted * weight)[:, classes].sum(dim=(0, 2, 3)).clamp(min=_LEAST_DEFECT_CELLS)
        errors = functional.smooth_l1_loss(cells[:, votes], wanted[:, votes], reduction="none", beta=0.05)
        return {
            "presence": 2 * presence,
            "edges": 8 * edges,
            "defects": (misses.sum(dim=(0, 2, 3)) / counts).sum() / max(len(counts), 1) ** 0.5,
            "ellipses": (errors * weight[:, votes]).sum() / counts.sum().clamp(min=1) * _ELLIPSES,
        }


def _overlaps(cells: Tensor, wanted: Tensor) -> Tensor:
    """For each cell, the IoU of the level boxes around the two ellipses."""
    first, second = (votes[:, strips.LOG_REACH].clamp(-8, 8).exp() for votes in (cells, wanted))
    apart = (cells[:, strips.TO_CENTRE] * first - wanted[:, strips.TO_CENTRE] * second).abs()
    shared = ((first + second - apart) / 2).minimum(first.minimum(second)).clamp(min=0).prod(1, keepdim=True)
    return shared / (first.prod(1, keepdim=True) + second.prod(1, keepdim=True) - shared)
