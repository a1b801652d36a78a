"""SAM 2.1 through transformers. Importing this module imports torch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
import transformers

from insugen import geometry, hub
from insugen.devices import autocast, choose_device
from insugen.errors import UsageError
from insugen.geometry import Box, Matrix, Points
from insugen.images import Pixels

_MEAN, _SPREAD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32) * 255
_CONTEXT = 1.5  # the encoded window, in sizes of the bounds of all the photo's boxes
_LEAST_WINDOW = 512


class RawMask(NamedTuple):
    logits: np.ndarray
    to_photo: Matrix
    score: float  # the IoU that the model expects


class Segmenter:
    def __init__(self, model: str, device: str | None = None) -> None:
        transformers.logging.set_verbosity_error()  # the checkpoint also holds the video model's weights
        transformers.logging.disable_progress_bar()
        self._device = choose_device(device)
        hub.bound_timeouts()
        try:
            network: Any = transformers.Sam2Model.from_pretrained(
                model, use_safetensors=True, output_loading_info=True
            )
        except (OSError, ValueError, RuntimeError) as error:
            raise UsageError(
                f"The SAM model '{model}' cannot be loaded ({str(error).splitlines()[0]}). Offline, pass "
                "--sam-model with a folder that holds its config.json and model.safetensors."
            ) from None
        self._network, loading = network
        if loading["missing_keys"]:
            raise UsageError(f"'{model}' is not a SAM 2 model. Leave out --sam-model for the default one.")
        self._network.to(self._device, torch.float32).eval()
        self._side = int(self._network.config.prompt_encoder_config.image_size)

    @torch.inference_mode()
    def masks(self, pixels: Pixels, prompts: Sequence[tuple[Box, Points]]) -> list[RawMask]:
        """One encoding serves all prompts. Each is a box and any number of points on the string."""
        left, top, right, bottom = _window([box for box, _ in prompts], pixels)
        shrinks = min(right - left, bottom - top) > self._side
        square = cv2.resize(
            pixels[top:bottom, left:right],
            (self._side, self._side),
            interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR,
        )

        def from_window(side: int) -> Matrix:
            stretch = geometry.scaling((right - left) / side, (bottom - top) / side)
            return geometry.compose(stretch, geometry.shift(left, top))

        def prompt(points: Points) -> torch.Tensor:
            moved = geometry.move_points(points, cv2.invertAffineTransform(from_window(self._side)))
            return torch.tensor(moved - 0.5, dtype=torch.float32, device=self._device)[None, None]

        picture = torch.from_numpy((square - _MEAN) / _SPREAD).permute(2, 0, 1)[None].to(self._device)
        with autocast(self._device, on_cpu=True):
            encoding = self._network.get_image_embeddings(picture)
        encoding, masks = [level.float() for level in encoding], []
        for box, points in prompts:
            output = self._network(
                image_embeddings=encoding,
                input_boxes=prompt(np.reshape(box, (2, 2))).flatten(2),
                input_points=prompt(points) if len(points) else None,
                multimask_output=False,
            )
            logits = output.pred_masks[0, 0, 0].cpu().numpy()
            masks.append(RawMask(logits, from_window(len(logits)), float(output.iou_scores)))
        return masks


def _window(boxes: Sequence[Box], pixels: Pixels) -> tuple[int, int, int, int]:
    """The part of the photo to encode. In a whole drone frame, a string would be a few mask cells wide."""
    low, high = np.min(boxes, axis=0)[:2], np.max(boxes, axis=0)[2:]
    size = np.minimum(max(_CONTEXT * (high - low).max(), _LEAST_WINDOW), pixels.shape[1::-1]).astype(int)
    left, top = ((low + high - size) / 2).clip(0, pixels.shape[1::-1] - size).astype(int).tolist()
    return left, top, left + int(size[0]), top + int(size[1])
