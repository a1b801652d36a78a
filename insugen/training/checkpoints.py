"""A training's networks, optimizers and state in one safetensors file, so that loading it runs no code."""

from collections import defaultdict
from pathlib import Path

import msgspec
import safetensors
import torch
from torch import Tensor

from insugen.errors import DataError
from insugen.models.torch_runtime import to_safetensors
from insugen.training.task import State, Task


def to_checkpoint(task: Task, state: State) -> bytes:
    tensors = {f"networks/{name}": tensor for name, tensor in task.networks.state_dict().items()}
    for number, optimizer in enumerate(task.optimizers):
        for parameter, moments in optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{parameter}/{name}": tensor for name, tensor in moments.items()}
    return to_safetensors(tensors, {"state": msgspec.json.encode(state).decode()})


def restore(task: Task, path: Path) -> State:
    weights, moments = {}, [defaultdict[int, dict[str, Tensor]](dict) for _ in task.optimizers]
    try:
        with safetensors.safe_open(path, "pt") as file:
            for key in file.keys():  # noqa: SIM118 (it is no dict)
                owner, *place = key.split("/")
                if owner == "networks":
                    weights[place[0]] = file.get_tensor(key)
                else:
                    moments[int(owner)][int(place[0])][place[1]] = file.get_tensor(key).clone()
            state = msgspec.json.decode(file.metadata()["state"], type=State)
    except FileNotFoundError:
        raise DataError(f"{path} cannot be seen from every rank. Resume on a shared file system.") from None
    except safetensors.SafetensorError, msgspec.DecodeError:
        raise DataError(f"{path} is damaged. Delete it to train from the start.") from None
    task.networks.load_state_dict(weights)
    for optimizer, own in zip(task.optimizers, moments, strict=True):
        optimizer.load_state_dict({"state": own, "param_groups": optimizer.state_dict()["param_groups"]})
        # Fused optimizers walk a parameter and its moments in memory order, so their layouts must agree.
        for parameter, kept in optimizer.state.items():
            kept |= {
                n: torch.empty_like(parameter).copy_(t) for n, t in kept.items() if t.shape == parameter.shape
            }
    return state
