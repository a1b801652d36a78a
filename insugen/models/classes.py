"""Which of a dataset's classes a detector's class stands for."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from insugen.dataset import Dataset, Instance
from insugen.errors import UsageError, listed
from insugen.sources.matching import fold
from insugen.synthesis.naming import gap_class


def corresponding_classes(names: Iterable[str], dataset: Dataset) -> dict[str, str]:
    """By name, after the dataset's `--rename`. Case and spacing do not count, where that is unambiguous."""

    def bare(name: str) -> str:
        return re.sub(r"[\s_-]", "", fold(name))

    found = {}
    for name in names:
        if own := dataset.renamed.get(name, name):
            alike = [own] if own in dataset.classes else [c for c in dataset.classes if bare(c) == bare(own)]
            if len(alike) == 1:
                found[name] = alike[0]
    return found


def model_classes(names: Iterable[str], dataset: Dataset) -> tuple[dict[str, str], list[str]]:
    """The dataset's class for each of a model's that it has, and notes on those that differ."""
    names = [name for name in names if dataset.renamed.get(name, name)]
    found, notes = corresponding_classes(names, dataset), []
    own, labelled = gap_class(names), gap_class(dataset.counts())
    if own and labelled and own not in found and labelled not in found.values():
        found[own] = labelled
        notes.append(f"The model's {own} is taken to be the dataset's {labelled}.")
    spare = [name for name in names if name not in found]
    unknown = [name for name in dataset.counts() if name not in found.values()]
    hint = f" If they are the same, pass --rename '{unknown[0]}={spare[0]}'." if spare and unknown else ""
    if unknown and len(unknown) == len(dataset.counts()):
        raise UsageError(f"The model finds {listed(names)}, but the dataset labels {listed(unknown)}.{hint}")
    if unknown:
        notes.append(f"Left aside, because the model does not find them: {listed(unknown)}.")
    if spare:
        notes.append(f"Left aside, because the dataset does not label them: {listed(spare)}.{hint}")
    return found, notes


def renamed(found: Iterable[Instance], names: Mapping[str, str]) -> list[Instance]:
    """Without those whose class is not among `names`."""
    return [replace(instance, label=names[instance.label]) for instance in found if instance.label in names]
