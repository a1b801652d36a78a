"""One photo's labels under review, and what each of a person's actions does to them."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import msgspec
import numpy as np

from insugen import geometry
from insugen.dataset import Instance, Photo
from insugen.errors import UsageError
from insugen.geometry import Box, Size
from insugen.manifest import InstanceRecord
from insugen.outlines.fit import Fit
from insugen.sources.decisions import Decision

State = Literal["open", "accepted", "rejected"]
Ring = Annotated[list[tuple[float, float]], msgspec.Meta(min_length=3)]


class Edit(msgspec.Struct, forbid_unknown_fields=True, rename={"label": "class"}):
    """A decision about one object. Whatever is corrected is accepted too."""

    id: int | None = None  # None draws a new object
    reject: bool = False
    label: str | None = None
    box: Box | None = None
    outline: Annotated[list[Ring], msgspec.Meta(min_length=1)] | None = None
    # "fix" takes the model's correction, "fit" recovers an outline from the box, and "unfit" drops one.
    action: Literal["fix", "fit", "unfit"] | None = None


@dataclass(frozen=True, slots=True)
class Item:
    id: int  # unique in its photo for as long as the page is served
    instance: Instance
    rejected: bool = False

    @property
    def state(self) -> State:
        return "rejected" if self.rejected else "accepted" if self.instance.reviewed else "open"


@dataclass(frozen=True, slots=True)
class Hint:
    """A model's doubt about a label, or an object that it found where there is no label."""

    rank: float  # 0 to 1
    text: str
    fix: Instance | None  # the label as the model would have it
    missing: bool = False


@dataclass(frozen=True, slots=True)
class Labels:
    items: tuple[Item, ...]
    done: bool

    @staticmethod
    def of(photo: Photo, decision: Decision | None) -> Labels:
        levelled = photo.sweep.boxes if photo.sweep else ()
        instances = (replace(i, levelled=True) if i.box in levelled else i for i in photo.instances)
        kept = [Item(number, instance) for number, instance in enumerate(instances)]
        entries = enumerate(decision.rejected if decision else (), len(kept))
        rejected = [Item(number, entry.instance(), rejected=True) for number, entry in entries]
        return Labels((*kept, *rejected), photo.reviewed)

    def with_item(self, item: Item) -> Labels:
        items = {old.id: old for old in self.items} | {item.id: item}
        return replace(self, items=tuple(items.values()))

    def marked(self, done: bool) -> Labels:
        """Marking a photo done accepts all of its objects that are still open."""
        items = (
            replace(i, instance=accepted(i.instance)) if done and i.state == "open" else i for i in self.items
        )
        return Labels(tuple(items), done)

    def records(self, rejected: bool) -> list[InstanceRecord]:
        """An accepted prediction is stored without its score, by which other tools tell predictions."""
        instances = (item.instance for item in self.items if item.rejected == rejected)
        return [InstanceRecord.of(replace(i, score=None) if i.reviewed else i) for i in instances]


def kind_of(instance: Instance) -> str:
    """The origin, as coarsely as the page filters by it."""
    if instance.synthetic:
        return "synthetic"
    if instance.origin == "model" or instance.score is not None:
        return "predicted"
    return "recovered" if instance.origin in ("fit", "sam") else "drawn"


def accepted(instance: Instance) -> Instance:
    origin = "model" if kind_of(instance) == "predicted" else instance.origin
    return replace(instance, origin=origin, reviewed=True)


def without_outline(instance: Instance) -> Instance:
    return replace(instance, outline=None, axis=None, confidence=None, footprint=None)


def with_outline(instance: Instance, found: Fit) -> Instance:
    """Even an unsure fit is taken, since the person sees it and can move its ends."""
    return replace(
        instance,
        outline=geometry.clip(geometry.from_points(found.rectangle), instance.box),
        origin="fit" if kind_of(instance) == "drawn" else instance.origin,
        confidence=round(float(found.confidence), 3),
        axis=found.axis,
    )


def reshaped(instance: Instance, edit: Edit, size: Size) -> Instance:
    """The object with the box or outline that a person gave it, cut to the picture."""
    box = None if edit.box is None else geometry.clamp_box(geometry.bounds(geometry.corners(edit.box)), size)
    outline, axis = instance.outline, instance.axis
    if edit.outline is not None:
        whole = geometry.from_rings(edit.outline)
        outline = geometry.clip(whole, geometry.frame(size))
        if outline.area < 1:
            raise UsageError("The outline is too small, or lies outside the photo.")
        axis = geometry.long_axis(np.concatenate(geometry.rings_of(whole)))
        # A drawn box outlives corrections to the outline within it, but not a move away from it.
        if box is None or geometry.box_ious(np.array([box]), np.array([outline.bounds]))[0, 0] < 0.5:
            box = outline.bounds
    elif instance.origin != "label" and not instance.synthetic:
        outline = axis = None  # it was worked out for the old box
    if box is None or min(box[2] - box[0], box[3] - box[1]) < 1:
        raise UsageError("The box is too small, or lies outside the photo.")
    return Instance(
        instance.label,
        box,
        outline,
        origin=instance.origin if instance.synthetic else "box",
        axis=axis,
        difficult=instance.difficult,
        crowd=instance.crowd,
        levelled=instance.levelled,
    )
