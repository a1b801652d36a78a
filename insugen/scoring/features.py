"""The pretrained classifier behind IS and FID. Importing this module imports torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import safetensors.torch
import timm
import torch
import torchvision

from insugen import hub
from insugen.devices import choose_device
from insugen.errors import Fault
from insugen.images import Pixels
from insugen.models.backbone import MEAN, SPREAD

NAMES = {"inception": "Inception v3", "alexnet": "AlexNet"}


class Classifier:
    """Raises a `Fault` if there are no weights: scores of random features would mean nothing."""

    def __init__(self, kind: str, weights: str | Path | None, device: str | None) -> None:
        self.name, self._inception, self._device = NAMES[kind], kind == "inception", choose_device(device)
        hub.bound_timeouts()
        try:
            self._network: Any = (
                timm.create_model("inception_v3.tv_in1k", pretrained=weights is None)
                if self._inception
                else torchvision.models.alexnet(weights=None if weights else "IMAGENET1K_V1")
            )
            if weights:
                safe = Path(weights).suffix == ".safetensors"
                state = (
                    safetensors.torch.load_file(weights)
                    if safe
                    else torch.load(weights, "cpu", weights_only=True)
                )
                self._network.load_state_dict(
                    {k: v for k, v in state.items() if not k.startswith("AuxLogits")}
                )
        except Exception as error:  # the hub client, urllib, pickle and torch share no base class
            cause = f"the weights of {self.name} cannot be loaded ({str(error).splitlines()[0]})"
            raise Fault(cause, "Pass --feature-weights with their file.") from None
        self._network.to(self._device).eval()

    @torch.inference_mode()
    def __call__(self, pictures: Sequence[Pixels]) -> tuple[np.ndarray, np.ndarray]:
        """Each picture's features, and its class probabilities."""
        side = 299 if self._inception else 224
        # torchvision's Inception was trained on -1..1, and its AlexNet on standardised colours.
        mean, spread = (0.5, 0.5) if self._inception else (MEAN, SPREAD)
        small = np.stack(
            [cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA) for pixels in pictures]
        )
        batch = torch.tensor((small / 255 - mean) / spread, dtype=torch.float32, device=self._device).permute(
            0, 3, 1, 2
        )
        network = self._network
        if self._inception:
            features = network.forward_head(network.forward_features(batch), pre_logits=True)
            logits = network.fc(features)
        else:  # the second fully connected layer's 4096
            features = network.classifier[:-1](network.avgpool(network.features(batch)).flatten(1))
            logits = network.classifier[-1](features)
        return features.cpu().numpy(), logits.softmax(dim=1).cpu().numpy()
