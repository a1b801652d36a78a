"""A model's networks in torch: built from their config, loaded, run, and written as safetensors or ONNX.

Each network is a module whose `forward` takes uint8 pictures of shape (count, 3, height, width), and
gives the tuple of tensors that its attribute `outputs` names.
"""

import io
import threading
import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from insugen.devices import as_tensor, choose_device, placed, without_spinning
from insugen.errors import DataError, UsageError
from insugen.models.base import Network
from insugen.models.detector.config import SECOND_LOOK, DetectorConfig
from insugen.models.detector.faster_rcnn import FasterRcnn
from insugen.models.detector.oriented import Oriented
from insugen.models.detector.strip_network import StripNetwork
from insugen.models.gan.config import GanConfig
from insugen.models.gan.networks import InsulatorGan
from insugen.models.gan.overlay import Overlay

_OPSET = 17


def build(name: str, config: DetectorConfig | GanConfig) -> nn.Module:
    """The network of that name in a model of that config, with random weights."""
    if isinstance(config, GanConfig):
        return Overlay(config) if config.architecture else InsulatorGan(config)
    if name == SECOND_LOOK and config.second_look:
        return StripNetwork(config.architecture, config.second_look)
    return Oriented(config) if config.model == "oriented" else FasterRcnn(config)


def device_for(model: str, name: str | None) -> torch.device:
    """For a detector of that kind."""
    device = choose_device(name)
    if device.type != "mps" or model != "faster-rcnn":
        return device
    if name == "mps":
        raise UsageError("Faster R-CNN needs roi_align, which is unsafe on MPS. Pass --device cpu.")
    return torch.device("cpu")


def open_network(folder: Path, name: str, config: DetectorConfig | GanConfig, device: str | None) -> Network:
    module = build(name, config)
    load_weights(module, folder / f"{name}.safetensors")
    where = device_for(config.model, device) if isinstance(config, DetectorConfig) else choose_device(device)
    return as_network(placed(module.eval(), where))


def as_network(module: nn.Module) -> Network:
    """In float32 on every device, so that its results are those of the ONNX file."""
    device = next(module.parameters()).device
    turn = threading.Lock() if device.type == "mps" else nullcontext()  # MPS cannot serve two threads

    def run(pictures: np.ndarray) -> list[np.ndarray]:
        with turn, without_spinning(device), torch.inference_mode():
            return [output.cpu().numpy() for output in module(as_tensor(pictures, device))]

    return run


def load_weights(module: nn.Module, path: Path) -> None:
    try:
        module.load_state_dict(safetensors.torch.load_file(path))
    except OSError, RuntimeError, safetensors.SafetensorError:
        raise DataError(f"{path} is missing, damaged or another model's.") from None


def to_safetensors(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    own = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    return safetensors.torch.save(own, metadata)


def to_onnx(module: nn.Module, example: np.ndarray) -> bytes:
    """The graph for pictures of any count and size. `example` is a batch that the network accepts."""
    copy: Any = deepcopy(module).cpu().eval()
    pictures, file = torch.from_numpy(example), io.BytesIO()
    axes = {"pictures": {0: "count", 2: "height", 3: "width"}}
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer's, on every shape that it meets
        for name, output in zip(copy.outputs, copy(pictures), strict=True):
            axes[name] = {axis: f"{name}_{axis}" for axis in range(output.ndim)}
        # The tracing exporter, since the newer one cannot follow torchvision's Faster R-CNN.
        torch.onnx.export(
            copy,
            (pictures,),
            file,
            input_names=["pictures"],
            output_names=list(copy.outputs),
            dynamic_axes=axes,
            opset_version=_OPSET,
            dynamo=False,
        )
    return file.getvalue()
