"""The pretrained classifier behind IS and FID. Importing this module imports torch."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import safetensors.torch
import timm
import torch
import torchvision
from torch import Tensor

from insugen import hub
from insugen.devices import choose_device
from insugen.errors import Fault
from insugen.images import Pixels
from insugen.models.backbone import MEAN, SPREAD

NAMES = {
    "inception": "timm's Inception v3, so they cannot be set beside published values",
    "reference": "the reference Inception v3 of 2015",
    "alexnet": "AlexNet",
}


class Classifier:
    """Raises a `Fault` if there are no weights: scores of random features would mean nothing."""

    def __init__(self, kind: str, weights: str | Path | None, device: str | None) -> None:
        self.name, self._kind, self._device = NAMES[kind], kind, choose_device(device)
        hub.bound_timeouts()
        try:
            self._network = _network(kind, _state(weights) if weights else None)
        except Exception as error:  # the hub client, urllib, pickle and torch share no base class
            cause = f"the weights for --features {kind} cannot be loaded ({str(error).splitlines()[0]})"
            raise Fault(cause, "Pass --feature-weights with their file.") from None
        self._network.to(self._device).eval()

    @torch.inference_mode()
    def __call__(self, pictures: Sequence[Pixels]) -> tuple[np.ndarray, np.ndarray]:
        """Each picture's features, and its class probabilities."""
        network = self._network
        if self._kind == "reference":  # it resizes as TensorFlow did, which is part of the measure
            features, logits = network(
                torch.tensor(np.stack(pictures), device=self._device).permute(0, 3, 1, 2)
            )
        elif self._kind == "inception":
            features = network.forward_features(self._batch(pictures, 299, 0.5, 0.5))
            features = network.forward_head(features, pre_logits=True)
            logits = network.fc(features)
        else:  # the second fully connected layer's 4096
            features = network.features(self._batch(pictures, 224, MEAN, SPREAD))
            features = network.classifier[:-1](network.avgpool(features).flatten(1))
            logits = network.classifier[-1](features)
        return features.cpu().numpy(), logits.softmax(dim=1).cpu().numpy()

    def _batch(self, pictures: Sequence[Pixels], side: int, mean: Any, spread: Any) -> Tensor:
        small = np.stack([cv2.resize(one, (side, side), interpolation=cv2.INTER_AREA) for one in pictures])
        batch = torch.tensor((small / 255 - mean) / spread, dtype=torch.float32, device=self._device)
        return batch.permute(0, 3, 1, 2)


def _state(file: str | Path) -> dict[str, Tensor]:
    safe = Path(file).suffix == ".safetensors"
    state = safetensors.torch.load_file(file) if safe else torch.load(file, "cpu", weights_only=True)
    return {name: tensor for name, tensor in state.items() if not name.startswith("AuxLogits")}


def _network(kind: str, state: dict[str, Tensor] | None) -> Any:
    """Without a `state`, each library fetches its own weights."""
    if kind == "reference":
        from torch_fidelity import FeatureExtractorInceptionV3

        # It unpickles whatever it is given, so it gets these tensors and never the user's file.
        torch.save(state, file := io.BytesIO())
        file.seek(0)
        return FeatureExtractorInceptionV3(kind, ["2048", "logits_unbiased"], None if state is None else file)
    if kind == "inception":
        network = timm.create_model("inception_v3.tv_in1k", pretrained=state is None)
    else:
        network = torchvision.models.alexnet(weights="IMAGENET1K_V1" if state is None else None)
    if state is not None:
        network.load_state_dict(state)
    return network
