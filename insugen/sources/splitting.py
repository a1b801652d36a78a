"""Which photos go to train, val and test. A group's side follows from its key and the seed alone."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import xxhash

from insugen.dataset import SPLITS, Dataset, Photo
from insugen.errors import Problem, UsageError, counted, listed
from insugen.options import Options
from insugen.sources.groups import Groups

TEST_SHARE, VAL_SHARE = 0.2, 0.1
FEW_GROUPS = 20  # under this many, chance alone misses the shares by too much

_ANY_CLASS = ""
_BY_NEED = ("train", "test", "val")  # where a rare class goes first


@dataclass(frozen=True)
class Shares:
    """Of the photos that are free to move. Those that the source puts in a `kept` split are not."""

    test: float
    val: float
    kept: tuple[str, ...] = ()
    asked: bool = False  # whether the user named a share

    def of(self, split: str) -> float:
        return {"train": 1 - self.test - self.val, "val": self.val, "test": self.test}[split]

    @property
    def divides(self) -> bool:
        return 0 < self.test < 1 or 0 < self.val < 1


def shares_for(dataset: Dataset, options: Options, holds_out: bool, extends: bool = False) -> Shares:
    """`holds_out`: the command makes test and validation sets unasked. `extends`: it moves no photo."""
    test, val, resplit = options.test_share, options.val_share, options.resplit
    own = Counter(photo.split or "train" for photo in dataset.photos)
    stated = {*own, *dataset.stated_splits}
    is_split = stated != {"train"}
    # With no share and no splits to keep, --group-by can only be asking for the usual split.
    holds_out = holds_out or bool(options.group_by and test is None and val is None and not is_split)
    default_test, default_val = (TEST_SHARE, VAL_SHARE) if holds_out or resplit else (0.0, 0.0)
    if is_split and len(own) > 1 and own["train"] and ((resplit and not holds_out) or extends):
        placed = sum(photo.split is not None or resplit for photo in dataset.photos)
        default_test, default_val = own["test"] / placed, own["val"] / placed
    keeps, asked = is_split and not resplit, bool(test or val)
    if val is None:
        is_part = keeps and stated != set(own)  # such as OUT/train, whose other splits lie beside it
        val = 0.0 if test == 0 or is_part else min(default_val, 1 - (test or 0))
    if keeps and not extends:
        return Shares(0.0, 0.0 if own["val"] else val, ("val", "test"), asked)
    test = min(default_test, 1 - val) if test is None else test
    if test + val > 1 + 1e-9:
        raise UsageError("--test-share and --val-share add up to more than 1.")
    return Shares(test, val, SPLITS if keeps else (), asked)


@dataclass
class _Group:
    key: str
    draw: float  # 0 to 1
    side: str
    size: int = 0
    classes: set[str] = field(default_factory=lambda: {_ANY_CLASS})


def _drawn(key: str, shares: Shares, seed: int) -> _Group:
    draw = xxhash.xxh3_64_intdigest(f"{seed}/{key}".encode()) / 2**64
    # From opposite ends, so that changing one share moves no photo of the other.
    return _Group(key, draw, "test" if draw < shares.test else "val" if draw >= 1 - shares.val else "train")


def assign(photos: Sequence[Photo], shares: Shares, seed: int) -> tuple[list[Photo], list[str]]:
    """The photos, which have their groups' keys, each with its side; and notes for the summary."""
    kept = [photo for photo in photos if photo.split in shares.kept]
    synthetic = {photo.group: "train" for photo in photos if _is_synthetic(photo)}
    if shares.asked and all(photo.group in synthetic for photo in photos):
        synthetic = {}
    anchors = synthetic | {photo.group: photo.split or "train" for photo in kept}
    groups: dict[str | None, _Group] = {}
    for photo in photos:
        if photo.group not in anchors:
            group = groups.get(photo.group) or _drawn(photo.group or "", shares, seed)
            group.size += 1
            group.classes.update(instance.label for instance in photo.instances)
            groups[photo.group] = group
    notes = _Mending(list(groups.values()), kept, shares).notes() if shares.divides and groups else []
    if synthetic and shares.divides:
        notes.append("Photos with synthetic objects stay in train, so that scores are on real photos.")
    sides = anchors | {key: group.side for key, group in groups.items()}

    def side(photo: Photo) -> str:
        """A group that the source spreads over its splits stays as it is, and is reported as a leak."""
        return photo.split if shares.kept and photo.split and photo.group in anchors else sides[photo.group]

    return [replace(photo, split=side(photo)) for photo in photos], notes


def _is_synthetic(photo: Photo) -> bool:
    return photo.variant == "render" or any(instance.synthetic for instance in photo.instances)


class _Mending:
    """Moves the fewest groups: to meet the shares where groups are few, and to give each side every class."""

    def __init__(self, groups: list[_Group], kept: Sequence[Photo], shares: Shares) -> None:
        self.groups = sorted(groups, key=lambda group: group.key)
        self.few = len(groups) + len({photo.group for photo in kept if photo.split == "train"}) < FEW_GROUPS
        total = sum(group.size for group in groups)
        self.quotas = {"test": round(shares.test * total)}
        self.quotas["val"] = min(round(shares.val * total), total - self.quotas["test"])
        self.quotas["train"] = total - sum(self.quotas.values())
        self.sides = [side for side in _BY_NEED if self.quotas[side]]
        self.sizes = Counter[str]()
        self.holders: dict[str, Counter[str]] = defaultdict(Counter)  # groups with each class, by side
        for group in groups:
            self._count(group, 1)
        for photo in kept:
            self.holders[photo.split or ""].update({_ANY_CLASS, *(i.label for i in photo.instances)})

    def notes(self) -> list[str]:
        drawn = [group.side for group in self.groups]
        if self.few:
            self._meet_shares(sparing=False)
        lacking = self._spread_classes()
        if self.few:
            self._meet_shares(sparing=True)
            self._keep_train_larger()
        moved = sum(group.size for group, side in zip(self.groups, drawn, strict=True) if group.side != side)
        reasons = [f"to meet the shares with under {FEW_GROUPS} groups"] if self.few else []
        if lacking:
            reasons.append(f"because a side would have had no {listed(lacking)}")
        note = f"The split moved {counted(moved, 'photo')} {' and '.join(reasons)}."
        return [f"{note} More photos may undo that."] if moved and len(self.sides) > 1 else []

    def _count(self, group: _Group, times: int) -> None:
        self.sizes[group.side] += times * group.size
        self.holders[group.side].update(dict.fromkeys(group.classes, times))

    def _move(self, group: _Group, side: str) -> None:
        self._count(group, -1)
        group.side = side
        self._count(group, 1)

    def _cost(self, group: _Group, side: str) -> tuple[int, float]:
        """How much further from the shares a move leads, and then how far the group's draw is from there."""
        change = sum(
            abs(self.sizes[one] + step - self.quotas[one]) - abs(self.sizes[one] - self.quotas[one])
            for one, step in ((group.side, -group.size), (side, group.size))
        )
        return change, abs(group.draw - {"test": 0, "train": 0.5, "val": 1}[side])

    def _need(self, group: _Group) -> int:
        """0 unless the group is its side's last of some class; then higher for a side that matters more."""
        is_last = group.side in self.sides and any(self.holders[group.side][n] == 1 for n in group.classes)
        return len(self.sides) - self.sides.index(group.side) if is_last else 0

    def _meet_shares(self, sparing: bool) -> None:
        while moves := [
            (cost, number, side)
            for number, group in enumerate(self.groups)
            for side in self.sides
            if side != group.side
            and (cost := self._cost(group, side))[0] < 0
            and not (sparing and self._need(group))
        ]:
            _, number, side = min(moves)
            self._move(self.groups[number], side)

    def _keep_train_larger(self) -> None:
        """With three groups no single move may help, as each is the last of its side."""
        is_reversed = self.sizes["test"] > self.sizes["train"] and self.quotas["test"] < self.quotas["train"]
        if is_reversed and set(+self.holders["train"]) <= set(+self.holders["test"]):
            for group in self.groups:
                self._move(group, {"train": "test", "test": "train"}.get(group.side, group.side))

    def _spread_classes(self) -> list[str]:
        """Returns the classes for which a group moved."""
        mended = []
        for rank, side in enumerate(self.sides):
            for name in sorted({name for group in self.groups for name in group.classes}):
                # A long tail of rare classes must not drain the training set.
                is_full = side != "train" and self.sizes[side] >= 2 * self.quotas[side]
                if self.holders[side][name] or is_full:
                    continue
                donors = [
                    g for g in self.groups if name in g.classes and self._need(g) < len(self.sides) - rank
                ]
                if donors:
                    self._move(min(donors, key=lambda g: (self._need(g), self._cost(g, side))), side)
                    mended.append(name or "photo")
        return list(dict.fromkeys(mended))


def leaks(photos: Sequence[Photo], groups: Groups) -> list[Problem]:
    """A problem for each group that lies in more than one split."""
    problems = []
    for members in groups.members():
        if len({photos[index].split or "train" for index in members}) > 1:
            first, *others = (photos[index] for index in members)
            others.sort(key=lambda other: other.split == first.split)
            names = listed(f"{other.source} ({other.split or 'train'})" for other in others)
            cause = f"it is in {first.split or 'train'}, but repeats {names}"
            problems.append(Problem("warning", "leak between splits", first.source, cause, "Pass --resplit."))
    return problems
