"""Model folders and checkpoints. Both are safetensors and JSON, so loading one never runs code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from insugen.dataset import Photo
from insugen.errors import DataError, Fault, UsageError
from insugen.formats.sheets import expecting_structure
from insugen.manifest import STATE_FOLDER
from insugen.sources import similarity
from insugen.sources.groups import Fingerprint
from insugen.textfiles import read_json
from insugen.training.pool import Ready

MODEL_VERSION = 1
CARD_FILE, WEIGHTS_FILE, LOG_FILE = "model.json", "model.safetensors", "metrics.jsonl"
IMPRINTS_FILE = "photos.safetensors"
CHECKPOINT_FILE = f"{STATE_FOLDER}/checkpoint.safetensors"


def _packed(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    return safetensors.torch.save(
        {name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()}, metadata
    )


def weights_file(model: nn.Module) -> bytes:
    return _packed(model.state_dict())


def imprints_file(photos: Sequence[Ready]) -> bytes:
    imprints = [similarity.imprint(similarity.signature(ready.sample().picture.pixels)) for ready in photos]
    return _packed({"imprints": torch.from_numpy(np.array(imprints))})


def checkpoint_file(networks: nn.Module, optimizers: Sequence[torch.optim.Optimizer], state: Any) -> bytes:
    tensors = {f"networks/{name}": tensor for name, tensor in networks.state_dict().items()}
    for number, optimizer in enumerate(optimizers):
        for parameter, moments in optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{parameter}/{name}": tensor for name, tensor in moments.items()}
    return _packed(tensors, {"state": orjson.dumps(state).decode()})


def restore(path: Path, networks: nn.Module, optimizers: Sequence[torch.optim.Optimizer]) -> Any:
    """The inverse of `checkpoint_file`. Gives its `state`."""
    weights, moments = {}, [dict[int, dict[str, Tensor]]() for _ in optimizers]
    try:
        with safetensors.safe_open(path, "pt") as file:
            for key in file.keys():  # noqa: SIM118 (it is no dict)
                owner, *place = key.split("/")
                if owner == "networks":
                    weights[place[0]] = file.get_tensor(key)
                else:
                    moments[int(owner)].setdefault(int(place[0]), {})[place[1]] = file.get_tensor(key).clone()
            state = orjson.loads(file.metadata()["state"])
    except FileNotFoundError:
        raise DataError(f"{path} cannot be seen from every rank. Resume on a shared file system.") from None
    except safetensors.SafetensorError:
        raise DataError(f"{path} is damaged. Delete it to train from the start.") from None
    networks.load_state_dict(weights)
    for optimizer, own in zip(optimizers, moments, strict=True):
        optimizer.load_state_dict({"state": own, "param_groups": optimizer.state_dict()["param_groups"]})
        # Fused optimizers walk a parameter and its moments in memory order, so their layouts must agree.
        for parameter, kept in optimizer.state.items():
            kept |= {
                n: torch.empty_like(parameter).copy_(t) for n, t in kept.items() if t.shape == parameter.shape
            }
    return state


@dataclass(frozen=True)
class StoredModel:
    folder: Path
    kind: str
    config: dict[str, Any]
    seen: frozenset[str]  # identities of the photos that it was trained and chosen on

    @staticmethod
    def open(folder: Path) -> StoredModel:
        if not (folder / CARD_FILE).is_file():
            raise UsageError(f"{folder} is not a model folder: it has no {CARD_FILE}.")
        try:
            with expecting_structure():
                card = read_json(folder / CARD_FILE)
                if card["format_version"] > MODEL_VERSION:
                    raise DataError(
                        f"{folder} was written by insugen {card['insugen_version']}. Upgrade to use it."
                    )
                return StoredModel(folder, card["kind"], dict(card["config"]), frozenset(card["photos"]))
        except Fault as fault:
            raise DataError(f"{folder / CARD_FILE} is damaged: {fault.cause}.") from None

    def has_seen(self, photo: Photo, found: Fingerprint) -> bool:
        """By its bytes, by the photo that insugen made it from, or by its looks."""
        if {found.digest, photo.identity, photo.group} & self.seen:
            return True
        return found.signature is not None and similarity.is_copy(
            similarity.imprint(found.signature), self._imprints
        )

    @cached_property
    def _imprints(self) -> np.ndarray:
        try:
            return similarity.unit_rows(
                safetensors.torch.load_file(self.folder / IMPRINTS_FILE)["imprints"].numpy()
            )
        except (OSError, KeyError, safetensors.SafetensorError):
            raise DataError(
                f"{self.folder / IMPRINTS_FILE} is missing or damaged, so seen photos cannot be told."
            ) from None

    def load_into(self, model: nn.Module) -> None:
        try:
            model.load_state_dict(safetensors.torch.load_file(self.folder / WEIGHTS_FILE))
        except (OSError, RuntimeError, safetensors.SafetensorError):
            raise DataError(f"{self.folder / WEIGHTS_FILE} is missing, damaged or another model's.") from None
