"""Which photos go to train, val and test."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from insugen.dataset import SPLITS, Photo
from insugen.errors import Problem, UsageError, listed
from insugen.sources.groups import Groups

TEST_SHARE, VAL_SHARE = 0.2, 0.1


@dataclass(frozen=True)
class Plan:
    """The shares to hold out. With `keep`, the source's splits stay and only `train` is divided."""

    keep: bool
    test: float
    val: float

    @property
    def divides(self) -> bool:
        return 0 < self.test < 1 or 0 < self.val < 1


def plan_split(
    photos: Sequence[Photo], test: float | None, val: float | None, resplit: bool, holds_out: bool
) -> Plan:
    """`holds_out` says whether the command makes test and validation sets without being asked."""
    own = Counter(photo.split or "train" for photo in photos)
    has_own = set(own) != {"train"}
    default_test, default_val = (TEST_SHARE, VAL_SHARE) if holds_out or resplit else (0.0, 0.0)
    if resplit and has_own and own["train"] and not holds_out:
        default_test, default_val = own["test"] / len(photos), own["val"] / len(photos)
    if val is None:
        val = 0.0 if test == 0 else min(default_val, 1 - (test or 0))
    if has_own and not resplit:
        return Plan(keep=True, test=0.0, val=0.0 if own["val"] else val)
    test = min(default_test, 1 - val) if test is None else test
    if test + val > 1 + 1e-9:
        raise UsageError("--test-share and --val-share add up to more than 1.")
    return Plan(keep=False, test=test, val=val)


def assign(photos: Sequence[Photo], groups: Groups, plan: Plan, seed: int) -> list[Photo]:
    splits = [(photo.split or "train") if plan.keep else "train" for photo in photos]
    pool = splits.count("train")
    quotas = {"test": round(plan.test * pool), "val": round(plan.val * pool)}
    quotas["val"] = min(quotas["val"], pool - quotas["test"])
    quotas["train"] = pool - quotas["test"] - quotas["val"]
    free = [[index for index in members if splits[index] == "train"] for members in groups.members()]
    for members, split in _deal([members for members in free if members], photos, quotas, seed):
        for index in members:
            splits[index] = split
    return [replace(photo, split=split) for photo, split in zip(photos, splits, strict=True)]


def _deal(
    groups: list[list[int]], photos: Sequence[Photo], quotas: dict[str, int], seed: int
) -> list[tuple[list[int], str]]:
    """Large groups first, then rare classes, each to a split that lacks its share of that class."""
    contents = [
        Counter(label for index in members for label in {i.label for i in photos[index].instances} or {""})
        for members in groups
    ]
    totals = Counter[str]()
    for content in contents:
        totals.update(content)
    pool = sum(quotas.values())
    room, held = dict(quotas), {split: Counter[str]() for split in quotas}
    rarest = [min(content, key=lambda label: (totals[label], label)) for content in contents]
    luck = [Random(f"{seed}/{photos[members[0]].source}") for members in groups]
    order = [(-len(members), totals[rarest[n]], luck[n].random(), n) for n, members in enumerate(groups)]
    dealt = []
    for *_, n in sorted(order):
        size, label = len(groups[n]), rarest[n]
        fitting = [split for split in SPLITS if room[split] >= size] or [max(SPLITS, key=room.__getitem__)]
        # Drawn in proportion to need, so that large groups do not all land in train.
        needs = [max(quotas[split] / pool * totals[label] - held[split][label], 0) for split in fitting]
        wanting = [need if need >= min(contents[n][label], max(needs)) * 0.75 else 0 for need in needs]
        split = luck[n].choices(fitting, wanting if any(wanting) else [room[s] + 1e-9 for s in fitting])[0]
        room[split] -= size
        held[split].update(contents[n])
        dealt.append((groups[n], split))
    return dealt


def leaks(photos: Sequence[Photo], groups: Groups) -> list[Problem]:
    """A problem for each group that lies in more than one split."""
    problems = []
    for members in groups.members():
        if len({photos[index].split or "train" for index in members}) > 1:
            first, *others = (photos[index] for index in members)
            others.sort(key=lambda other: other.split == first.split)
            names = listed(f"{other.source} ({other.split or 'train'})" for other in others)
            cause = f"it is in {first.split or 'train'}, but shows the same as {names}"
            problems.append(Problem("warning", "leak between splits", first.source, cause, "Pass --resplit."))
    return problems
