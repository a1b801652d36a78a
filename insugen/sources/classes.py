"""--rename, --drop and --class-order."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from insugen.dataset import Dataset
from insugen.errors import Fault, Problem, UsageError, listed, suggest
from insugen.formats.base import class_name
from insugen.options import Names, Renames, name_list


def relabel(dataset: Dataset, rename: Renames = (), drop: Names = (), class_order: Names = ()) -> Dataset:
    """Renames first. `drop` takes old names or new ones, and `class_order` new ones."""
    if not (rename or drop or class_order):
        return dataset
    new_names = _renames(rename, dataset.classes)
    after = {name: new_names.get(name, name) for name in dataset.classes}
    known = [*after.values(), *after]
    dropped = {_known(name, known, "drop") for name in name_list(drop, known)}
    kept = {
        old: new
        for old, new in after.items()
        if new not in dropped and (old not in dropped or old in after.values())
    }
    order = [_name(name, "class-order") for name in name_list(class_order, known)]
    if repeated := [name for name in dict.fromkeys(order) if order.count(name) > 1]:
        raise UsageError(f"--class-order names '{repeated[0]}' twice.")
    photos = tuple(
        replace(
            photo,
            instances=tuple(replace(i, label=kept[i.label]) for i in photo.instances if i.label in kept),
            predicted=photo.predicted or photo.unreviewed,
        )
        for photo in dataset.photos
    )
    # A class that a given order omits stays only if it has objects.
    used = {instance.label for photo in photos for instance in photo.instances}
    rest = [
        name for name in dict.fromkeys(kept.values()) if name not in order and (name in used or not order)
    ]
    problems = dataset.problems
    if order and rest:
        cause = (
            f"it omits {listed(rest)}, which {'follow' if len(rest) > 1 else 'follows'} the classes it names"
        )
        remedy = "Add the name there, or use --rename or --drop."
        problems += (Problem("warning", "class not in the order", "--class-order", cause, remedy),)
    earlier = {old: new and kept.get(new) for old, new in dataset.renamed.items()}
    return replace(
        dataset,
        classes=(*order, *rest),
        photos=photos,
        problems=problems,
        category_ids={key: kept.get(name, name) for key, name in dataset.category_ids.items()},
        renamed={old: kept.get(old) for old in after if kept.get(old) != old} | earlier,
    )


def _renames(rename: Renames, classes: Sequence[str]) -> dict[str, str]:
    pairs = list(rename.items()) if isinstance(rename, Mapping) else []
    for text in () if isinstance(rename, Mapping) else [rename] if isinstance(rename, str) else rename:
        pieces = text.split(",")
        several = all("=" in piece for piece in pieces) and text.rpartition("=")[0] not in classes
        for piece in pieces if several else [text]:
            # A class's own name may hold "=".
            old = max(
                (name for name in classes if piece.startswith(f"{name}=")),
                key=len,
                default=piece.partition("=")[0],
            )
            if "=" not in piece:
                raise UsageError(f"--rename takes old=new, not '{piece}'.")
            pairs.append((old, piece[len(old) + 1 :]))
    names: dict[str, str] = {}
    for old, new in pairs:
        old, new = _known(old, classes, "rename"), _name(new, "rename")
        if names.setdefault(old, new) != new:
            raise UsageError(f"--rename gives '{old}' two names: '{names[old]}' and '{new}'.")
    return names


def _name(text: str, option: str) -> str:
    try:
        return class_name(text)
    except Fault as fault:
        raise UsageError(f"--{option}: {fault.cause}.") from None


def _known(text: str, classes: Collection[str], option: str) -> str:
    name = text if text in classes else _name(text, option)
    if name not in classes:
        raise UsageError(
            f"--{option}: the dataset has no class '{name}'. {suggest(name, dict.fromkeys(classes))}"
        )
    return name
