"""--init: a detector that goes on from an earlier one, with the same or other classes."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from insugen.errors import UsageError, counted
from insugen.files import absolute
from insugen.models.base import model_digest
from insugen.models.description import MAIN_NETWORK, DetectorDescription, read_description
from insugen.models.detector.config import DetectorConfig
from insugen.models.seen import SeenPhotos, seen_photos
from insugen.models.torch_runtime import build, load_weights
from insugen.synthesis.naming import gap_class
from insugen.training.data import TrainingData
from insugen.training.detector_task import DetectorTask


@dataclass(frozen=True)
class EarlierModel:
    folder: Path
    description: DetectorDescription
    seen: SeenPhotos
    digest: str

    @staticmethod
    def open(path: str | Path) -> EarlierModel:
        folder = absolute(path)
        description = read_description(folder)
        if not isinstance(description, DetectorDescription):
            raise UsageError(f"--init: {folder} is a GAN. Give a folder that train-detector wrote.")
        return EarlierModel(folder, description, SeenPhotos.read(folder), model_digest(folder))

    def holding_back(self, data: TrainingData) -> TrainingData:
        """Without the held-out photos that the earlier model has seen, which would flatter the new one."""
        if not self.description.training.finished:
            data.note(f"The training in {self.folder} is unfinished. This one starts from its best step.")
        seen = seen_photos(self.folder, data.dataset, data.options.jobs)
        known = {photo.source for photo in data.photos("val", "test") if photo.source in seen}
        if known:
            data.note(
                f"The model in {self.folder} has seen {counted(len(known), 'held-out photo')}, so the new "
                "one is neither validated nor scored on them."
            )
        return replace(data, held_back=data.held_back | known)

    @torch.no_grad()
    def copy_into(self, task: DetectorTask) -> None:
        """All its weights. A class that it has nothing like keeps the task's fresh rows."""
        earlier = build(MAIN_NETWORK, self.description.config)
        load_weights(earlier, self.folder / f"{MAIN_NETWORK}.safetensors")
        old, pairs = earlier.state_dict(), matching_classes(task.config, self.description.config)
        for name, weights in task.model.state_dict().items():
            if (rows := task.class_rows.get(name.rpartition(".")[0])) is None:
                weights.copy_(old[name])
                continue
            first, each = rows
            weights[:first] = old[name][:first]
            end, old_end = (first + each * len(c.classes) for c in (task.config, self.description.config))
            weights[end:] = old[name][old_end:]
            for ours, theirs in pairs.items():
                weights.narrow(0, first + each * ours, each).copy_(
                    old[name].narrow(0, first + each * theirs, each)
                )


def matching_classes(new: DetectorConfig, old: DetectorConfig) -> dict[int, int]:
    """For each new class, the old one of its name; or else the old strings, or the old missing discs."""
    by_name, pairs = {name.casefold(): name for name in old.classes}, {}
    for index, name in enumerate(new.classes):
        like = name if name in old.classes else by_name.get(name.casefold())
        if like is None and name in new.oriented:
            like = next(iter(old.oriented), None)
        elif like is None and name == gap_class(new.classes):
            like = gap_class(old.classes)
        if like is not None:
            pairs[index] = old.classes.index(like)
    return pairs
