"""From a model folder to a model that runs. Torch is imported only where no ONNX file serves."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from insugen import limits
from insugen.errors import UsageError, check_device, check_number, require_training
from insugen.files import absolute
from insugen.models.base import Network
from insugen.models.description import MAIN_NETWORK, Description, GanDescription, read_description
from insugen.models.detector.config import SECOND_LOOK
from insugen.models.detector.model import Detector
from insugen.models.detector.second_look import SecondLook
from insugen.models.gan.model import Gan
from insugen.onnx_runtime import onnx_network
from insugen.parallel import core_count


def load_model(
    path: str | Path, *, device: str | None = None, tile: bool = False, tile_size: int | None = None
) -> Detector | Gan:
    """A trained model. Call it on a uint8 RGB array to get a list of `Instance`.

    Args:
        path: the folder that `train_detector` or `train_gan` wrote.
        device: "cuda", "cuda:1" or "mps" run it there, with torch. By default it runs on the CPU.
        tile: also look in tiles, for small objects. A model that was trained on tiles does so unasked.
        tile_size: the tiles' side, in a photo's pixels.
    """
    model = _load(absolute(path), device, tile, tile_size, core_count(), lambda: None)
    for note in model.notes:
        warnings.warn(note, stacklevel=2)
    return model


@contextmanager
def model_for_threads(
    path: str | Path, *, device: str | None = None, tile: bool = False, tile_size: int | None = None
) -> Iterator[Detector | Gan]:
    """A model that uses one core for each call. A picture for each thread is faster than sharing each."""
    with ExitStack() as stack:

        def limit_torch() -> None:
            from insugen.devices import torch_threads

            stack.enter_context(torch_threads(1))

        yield _load(absolute(path), device, tile, tile_size, 1, limit_torch)


def _on_worker(folder: Path, device: str | None, tile_size: int | None) -> Detector | Gan:
    def limit_torch() -> None:
        import torch

        torch.set_num_threads(1)

    return _load(folder, device, False, tile_size, 1, limit_torch)


def _load(
    folder: Path,
    device: str | None,
    tile: bool,
    tile_size: int | None,
    threads: int,
    before_torch: Callable[[], None],
) -> Detector | Gan:
    check_device(device)
    check_number("tile-size", tile_size, 32, limits.SIDE, whole=True)
    description = read_description(folder)

    def network(name: str) -> Network:
        if device in (None, "auto", "cpu") and (folder / f"{name}.onnx").exists():
            return onnx_network(folder / f"{name}.onnx", threads)
        require_training(_why_torch(description, device))
        from insugen.models import torch_runtime

        before_torch()
        return torch_runtime.open_network(folder, name, description.config, device)

    model: Detector | Gan
    if not isinstance(description, GanDescription):
        config = description.config
        side = tile_size or config.tile or (2 * config.size if tile else None)
        model = Detector(folder, description, network(MAIN_NETWORK), side)
        if config.second_look and config.second_look.weights:
            model.second_look = SecondLook(config.second_look, network(SECOND_LOOK))
    elif tile or tile_size:
        raise UsageError("--tile is for detectors, and this model is a GAN.")
    else:
        model = Gan(folder, description, network(MAIN_NETWORK))
    model.reopen = partial(_on_worker, folder, device, model.tile)
    return model


def _why_torch(description: Description, device: str | None) -> str:
    if device not in (None, "auto", "cpu"):
        return f"--device {device}"
    return "A model without ONNX files" if description.training.finished else "An unfinished model"
