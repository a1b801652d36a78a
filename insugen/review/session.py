"""A dataset under review: every photo's labels as they stand, and the only way to change them."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import msgspec

from insugen.dataset import Instance, Photo
from insugen.errors import InsugenError, UsageError
from insugen.review import labels, pictures
from insugen.review.folder import ReviewFolder
from insugen.review.labels import Edit, Hint, Item, Labels


class Conflict(InsugenError):
    """The page that asked for a change was showing labels that have changed since."""


class Change(msgspec.Struct, forbid_unknown_fields=True):
    photo: int
    revision: int  # the one that the person was looking at
    edits: list[Edit] = []
    done: bool | None = None
    restore: int | None = None  # another revision, for undo and redo


@dataclass(slots=True)
class Entry:
    """A photo with every state that its labels have had. A revision is a place in `history`."""

    number: int
    photo: Photo
    history: list[Labels]
    revision: int = 0
    hints: dict[int, Hint] = field(default_factory=dict)  # by item

    @property
    def labels(self) -> Labels:
        return self.history[self.revision]

    def items(self) -> Sequence[Item]:
        """With the model's suggestions, which join the labels only once someone decides on them."""
        items = self.labels.items
        if not self.hints or self.labels.done:
            return items
        decided = {item.id for item in items}
        hints = self.hints.items()
        return [*items, *(Item(n, h.fix) for n, h in hints if h.missing and h.fix and n not in decided)]

    def item(self, number: int) -> Item:
        for item in self.items():
            if item.id == number:
                return item
        raise UsageError(f"{self.photo.source} has no such object.")


class Session:
    def __init__(self, strings: tuple[str, ...], folder: ReviewFolder) -> None:
        self.strings, self.folder = strings, folder
        self.entries = [
            Entry(number, photo, [folder.labels_of(photo)])
            for number, photo in enumerate(folder.dataset.photos)
        ]
        self._ids = count(max(len(entry.labels.items) for entry in self.entries))
        self._lock = threading.Lock()

    @property
    def classes(self) -> tuple[str, ...]:
        return self.folder.classes

    def entry(self, number: int) -> Entry:
        if not 0 <= number < len(self.entries):
            raise UsageError("The dataset has no such photo.")
        return self.entries[number]

    def add_hints(self, entry: Entry, hints: Sequence[tuple[int | None, Hint]]) -> None:
        """Each hint comes with its item's id, or with None where the object has no label."""
        entry.hints = {next(self._ids) if number is None else number: hint for number, hint in hints}

    def decide(self, changes: Sequence[Change]) -> list[Entry]:
        """Make all of the changes and save them, or make none."""
        with self._lock:
            entries = [self.entry(change.photo) for change in changes]
            if len({entry.number for entry in entries}) < len(entries):
                raise UsageError("A request may change each photo once.")
            for entry, change in zip(entries, changes, strict=True):
                if change.revision != entry.revision:
                    raise Conflict(
                        f"{entry.photo.source} was changed in another tab, so nothing was saved here. "
                        "You now see it as it stands."
                    )
            changed = list(map(self._changed, entries, changes, strict=True))
            self.folder.save([(entry.photo, new) for entry, new in zip(entries, changed, strict=True)])
            for entry, change, new in zip(entries, changes, changed, strict=True):
                if change.restore is None:
                    entry.history.append(new)
                entry.revision = len(entry.history) - 1 if change.restore is None else change.restore
            return [replace(entry) for entry in entries]

    def _changed(self, entry: Entry, change: Change) -> Labels:
        if change.restore is not None:
            if not 0 <= change.restore < len(entry.history):
                raise UsageError(f"{entry.photo.source} has no such revision.")
            return entry.history[change.restore]
        new = entry.labels
        for edit in change.edits:
            new = new.with_item(self._edited(entry, edit))
        return new if change.done is None else new.marked(change.done)

    def _edited(self, entry: Entry, edit: Edit) -> Item:
        if edit.id is None:
            instance = labels.reshaped(Instance(edit.label or "", (0, 0, 0, 0)), edit, entry.photo.size)
            item = Item(next(self._ids), instance)
        else:
            item = entry.item(edit.id)
            if edit.reject:
                return replace(item, rejected=True)
            instance = self._corrected(entry, item, edit)
        if instance.label not in self.classes:
            raise UsageError(f"The dataset has no class '{instance.label}'.")
        return Item(item.id, labels.accepted(instance))

    def _corrected(self, entry: Entry, item: Item, edit: Edit) -> Instance:
        instance, hint = item.instance, entry.hints.get(item.id)
        if edit.action == "fix" and hint and hint.fix:
            instance = hint.fix
        elif edit.action == "unfit":
            instance = labels.without_outline(instance)
        elif edit.action == "fit":
            instance = labels.with_outline(instance, pictures.fit_in(entry.photo, instance.box))
        elif edit.box or edit.outline:
            instance = labels.reshaped(instance, edit, entry.photo.size)
        return replace(instance, label=edit.label or instance.label)
