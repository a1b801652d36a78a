"""What the page is told: objects and photos that pass its filters, the most doubtful first."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec

from insugen import geometry
from insugen.dataset import SPLITS, Instance
from insugen.review.labels import Item, kind_of
from insugen.review.session import Entry, Session

_ODD_SIZE = 4  # times the class's median side, or as many times smaller


class Query(msgspec.Struct, rename={"label": "class"}):
    view: Literal["objects", "photos"] = "objects"
    state: Literal["open", "accepted", "rejected"] | None = None  # an accepted photo is one marked done
    label: str | None = None
    split: str | None = None
    origin: str | None = None  # as `kind_of` names it
    flagged: bool = False  # only what the model doubts
    low: float = 0  # of a prediction's score, or a recovered outline's confidence
    high: float = 1
    order: Literal["doubtful", "sure", "name"] = "doubtful"
    offset: Annotated[int, msgspec.Meta(ge=0)] = 0
    limit: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 20

    @property
    def picks_objects(self) -> bool:
        return bool(self.label or self.origin or self.flagged or self.low > 0 or self.high < 1)


def _certainty(instance: Instance) -> float | None:
    return instance.confidence if instance.score is None and instance.outline else instance.score


def _side(instance: Instance, entry: Entry) -> float:
    """The logarithm of the box's diagonal, as a share of the photo's."""
    left, top, right, bottom = instance.box
    return math.log((math.hypot(right - left, bottom - top) + 1e-9) / math.hypot(*entry.photo.size))


class Views:
    def __init__(self, session: Session) -> None:
        self._session = session
        sides = defaultdict(list)
        for entry in session.entries:
            for instance in entry.photo.instances:
                sides[instance.label].append(_side(instance, entry))
        self._usual_side = {label: statistics.median(values) for label, values in sides.items()}

    def _oddness(self, entry: Entry, instance: Instance) -> float:
        side = _side(instance, entry)
        return side - self._usual_side.get(instance.label, side)

    def _doubt(self, entry: Entry, item: Item) -> float:
        """A model's doubts come first, then predictions, recovered outlines, and last what was drawn."""
        instance = item.instance
        if hint := entry.hints.get(item.id):
            return 3 + hint.rank
        if instance.score is not None:
            return 3 - instance.score
        if instance.confidence is not None:
            return 2 - instance.confidence
        return math.tanh(abs(self._oddness(entry, instance)))

    def _passing(self, entry: Entry, query: Query, state: str | None) -> Iterator[Item]:
        scored = query.low > 0 or query.high < 1
        for item in entry.items():
            instance = item.instance
            if (
                (state is None or item.state == state)
                and query.label in (None, instance.label)
                and (query.origin is None or query.origin == kind_of(instance))
                and (not query.flagged or item.id in entry.hints)
                and (not scored or ((c := _certainty(instance)) is not None and query.low <= c <= query.high))
            ):
                yield item

    def _ranked(self, query: Query) -> list[tuple[float, Entry, Item | None]]:
        found: list[tuple[float, Entry, Item | None]] = []
        for entry in self._session.entries:
            if query.split and query.split != entry.photo.split:
                continue
            if query.view == "objects":
                found += [(self._doubt(entry, i), entry, i) for i in self._passing(entry, query, query.state)]
            elif query.state != ("open" if entry.labels.done else "accepted"):
                rejected = "rejected" if query.state == "rejected" else None
                doubts = [self._doubt(entry, item) for item in self._passing(entry, query, rejected)]
                if doubts or not (query.picks_objects or rejected):
                    # A photo without any object is where a missed one is likeliest.
                    found.append((max(doubts, default=3), entry, None))
        if query.order != "name":
            found.sort(key=lambda row: row[0], reverse=query.order == "doubtful")
        return found

    def page(self, query: Query) -> dict[str, Any]:
        found = self._ranked(query)
        rows = found[query.offset : query.offset + query.limit]
        photos = {entry.number: entry for _, entry, _ in rows}
        return {
            "total": len(found),
            "cards": [{"photo": entry.number, "id": item.id if item else None} for _, entry, item in rows],
            "photos": list(map(self.photo, photos.values())),
        }

    def queue(self, query: Query) -> list[int]:
        """The photos in the order in which the grid first shows them."""
        return list(dict.fromkeys(entry.number for _, entry, _ in self._ranked(query)))

    def counts(self) -> dict[str, Any]:
        entries = self._session.entries
        items = [item for entry in entries for item in entry.items()]
        labels = Counter(item.instance.label for item in items if not item.rejected)
        splits = Counter(entry.photo.split for entry in entries)
        return {
            "classes": [
                {"name": name, "count": labels[name], "string": name in self._session.strings}
                for name in self._session.classes
            ],
            "states": Counter(item.state for item in items),
            "origins": Counter(kind_of(item.instance) for item in items),
            "splits": {split: splits[split] for split in SPLITS if splits[split]},
            "scored": any(_certainty(item.instance) is not None for item in items),
            "flagged": sum(len(entry.hints) for entry in entries),
            "photos": len(entries),
            "done": sum(entry.labels.done for entry in entries),
        }

    def photo(self, entry: Entry) -> dict[str, Any]:
        # Read first: a change that comes in between then shows as a conflict instead of being lost.
        revision = entry.revision
        return {
            "number": entry.number,
            "revision": revision,
            "name": entry.photo.source,
            "size": entry.photo.size,
            "split": entry.photo.split,
            "done": entry.labels.done,
            "objects": [self._object(entry, item) for item in entry.items()],
        }

    def _note(self, entry: Entry, item: Item) -> str | None:
        instance = item.instance
        if item.state != "open" or _certainty(instance) is not None:
            return None
        if instance.confidence is not None:
            return "No outline could be recovered."
        if abs(oddness := self._oddness(entry, instance)) > math.log(_ODD_SIZE):
            return f"Unusually {'large' if oddness > 0 else 'small'} for its class."
        return None

    def _object(self, entry: Entry, item: Item) -> dict[str, Any]:
        instance, hint = item.instance, entry.hints.get(item.id) if item.state == "open" else None
        return _shape(instance) | {
            "id": item.id,
            "state": item.state,
            "origin": kind_of(instance),
            "score": _certainty(instance),
            "difficult": instance.difficult,
            "note": hint.text if hint else self._note(entry, item),
            "suggested": bool(hint and hint.missing),
            "fix": _shape(hint.fix) if hint and hint.fix and not hint.missing else None,
        }


def _shape(instance: Instance) -> dict[str, Any]:
    outline = instance.outline
    return {
        "class": instance.label,
        "box": list(map(float, instance.box)),
        "outline": None if outline is None else [ring.tolist() for ring in geometry.rings_of(outline)],
        "rectangle": None if outline is None else instance.rectangle.tolist(),
    }
