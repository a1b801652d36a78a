"""Which photo and which class each of another detector's results means. A doubtful match is refused."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from insugen import geometry
from insugen.dataset import Dataset, Instance, Photo, split_named
from insugen.errors import DataError, counted, listed
from insugen.models.classes import corresponding_classes, renamed
from insugen.scoring.metrics import IOUS, box_overlaps
from insugen.scoring.results import Reference, Results
from insugen.scoring.scope import Scope
from insugen.sources.fingerprints import Fingerprint
from insugen.sources.matching import PhotoIndex, fold

_NUMBERINGS = {"coco": "by the dataset's COCO ids", "from-1": "from 1", "from-0": "from 0"}
_AGREEING = 0.2  # the share of labels with a result on them, under which the photos may be other ones
_OUTSIDE = 0.1  # the share of results that may lie outside their photo, as those in a letterbox's bars do
# A class number is in doubt once it lies on this many labels, and this share of them are of one other class.
_SWAP_VOTES, _SWAP_SHARE = 5, 0.8


class PhotoFinder:
    def __init__(self, photos: Sequence[Photo]) -> None:
        self._photos = {photo.path: photo for photo in photos}
        self._index = PhotoIndex(Path(), list(self._photos))

    def named(self, name: str) -> list[Photo]:
        """Of namesakes, those that share the most folders with `name`, and then its suffix."""
        stated = PureWindowsPath(name)

        def folders(parts: Sequence[str]) -> set[str]:
            return {split_named(part) or fold(part) for part in parts[:-1]}

        def rank(photo: Photo) -> tuple[int, bool]:
            own = folders([photo.split or "", *photo.source.split("/")])
            return len(folders(stated.parts) & own), photo.path.name == stated.name

        namesakes = [self._photos[path] for path in self._index.named(name)]
        best = max(map(rank, namesakes), default=None)
        return [photo for photo in namesakes if rank(photo) == best]


def link(
    results: Results,
    dataset: Dataset,
    prints: Sequence[Fingerprint],
    scope: Scope,
    class_order: Sequence[str],
    class_numbers: str | None,
    skip_bad: bool,
) -> dict[str, list[Instance]]:
    """The results of each photo in `scope` that they name.

    `prints` are those of the dataset's photos, and `class_order` is what the results' class numbers count.
    """
    candidates, by_id = _candidates(list(results.by_photo), dataset.photos, prints)
    photos = _settle(candidates, scope)
    notes = scope.notes
    notes += _check_coverage(results, photos, dataset, scope, skip_bad)
    placed = [(photo, _in_pixels(results, reference, photo)) for reference, photo in photos.items()]
    _check_coordinates(placed)
    used = sorted({instance.label for _, found in placed for instance in found})
    votes = _votes(placed)
    if votes.total() < _AGREEING * (labels := sum(len(photo.instances) for photo, found in placed if found)):
        notes.append(
            f"A result lies on only {votes.total():,} of the {counted(labels, 'label')} in their photos. "
            "Check that the results are for these photos, at this size."
        )
    if results.numbered and used:
        names, note = _numbering(
            used, votes, dataset, class_order, class_numbers, "from-0" if results.yolo else None, by_id
        )
        notes.append(note)
    else:
        names = _named_classes(used, dataset)
    if unknown := [name for name in used if name not in names]:
        notes.append(f"Results of classes that the dataset lacks are not scored: {listed(unknown)}.")
    scored = {photo.source for photo in scope.photos}
    found = {photo.source: renamed(instances, names) for photo, instances in placed if photo.source in scored}
    if without := [photo.source for photo in scope.photos if photo.instances and photo.source not in found]:
        some = f"Only {len(found):,}" if found else "None"
        notes.append(
            f"{some} of the {counted(len(scored), 'photo')} {'have' if len(found) > 1 else 'has'} results. "
            f"The objects in {listed(without)} count as missed."
        )
    return found


def _candidates(
    references: Sequence[Reference], photos: Sequence[Photo], prints: Sequence[Fingerprint]
) -> tuple[dict[Reference, list[Photo]], bool]:
    """The photos that each reference may mean, and whether the references are the dataset's COCO ids."""
    finder, ids, numbers, pictures = (
        PhotoFinder(photos),
        defaultdict(list),
        defaultdict(list),
        defaultdict(list),
    )
    for photo, own in zip(photos, prints, strict=True):
        ids[photo.image_id].append(photo)
        if photo.path.stem.isdecimal():  # Ultralytics turns the name 0007 into the id 7
            numbers[str(int(photo.path.stem))].append(photo)
        for key in {own.identity, own.digest}:
            pictures[key].append(photo)

    def by_name(reference: Reference) -> list[Photo]:
        if reference.identity:
            same = pictures[reference.identity]  # several where they are copies, or variants of one photo
            exact = [photo for photo in same if reference.name == photo.source]
            return exact or PhotoFinder(same).named(reference.name) or same
        return (
            numbers[reference.name]
            if reference.is_id and numbers[reference.name]
            else finder.named(reference.name)
        )

    as_names = {reference: by_name(reference) for reference in references}
    as_ids = {reference: ids[reference.name] if reference.is_id else [] for reference in references}
    by_id = sum(map(bool, as_ids.values())) >= max(1, sum(map(bool, as_names.values())))
    return as_ids if by_id else as_names, by_id


def _settle(candidates: Mapping[Reference, Sequence[Photo]], scope: Scope) -> dict[Reference, Photo]:
    """One photo for each reference that has any. Only a split that the user named may decide."""
    photos, taken, decided = {}, dict[str, Reference](), False
    for reference, fitting in candidates.items():
        narrowed = [photo for photo in fitting if scope.asked and photo.split == scope.split]
        if len(fitting) > 1 and len(narrowed) != 1:
            apart = len({photo.split for photo in fitting}) == len(fitting)
            raise DataError(
                f"The results for {'image_id ' if reference.is_id else ''}{reference.name} fit several "
                f"photos: {listed(photo.source for photo in fitting)}. "
                + ("Pass --split with the one that they are for." if apart else "Score one folder at a time.")
            )
        if fitting:
            decided |= len(fitting) > 1
            photos[reference] = photo = (narrowed or fitting)[0]
            if (other := taken.setdefault(photo.source, reference)) != reference:
                raise DataError(
                    f"The results for both {other.name} and {reference.name} fit {photo.source}. Keep one."
                )
    if decided and (others := [p.source for p in photos.values() if p.split != scope.split]):
        raise DataError(
            f"The results seem to be for another split than {scope.split}: some fit only {listed(others)}."
        )
    return photos


def _check_coverage(
    results: Results, photos: Mapping[Reference, Photo], dataset: Dataset, scope: Scope, skip_bad: bool
) -> list[str]:
    unknown = [reference for reference in results.by_photo if reference not in photos]
    names = listed(reference.name for reference in unknown)
    if results.by_photo and not any(scope.split in ("all", photo.split) for photo in photos.values()):
        splits = listed(sorted({photo.split or "no split" for photo in photos.values()}))
        raise DataError(
            f"None of the results is for a photo of {scope.split}. They are for {splits}: pass --split."
            if photos
            else f"None of the results is for one of the dataset's photos. They name {names}."
        )
    if not unknown:
        return []
    cause = f"The results name {counted(len(unknown), 'photo')} that the dataset lacks ({names})"
    # A detector may well have been run on photos that have no labels.
    unexplained = len(unknown) > sum(problem.leaves_out for problem in dataset.problems)
    lacking = {photo.source for photo in scope.photos} - {photo.source for photo in photos.values()}
    if unexplained and not skip_bad and (lacking or any(reference.is_id for reference in unknown)):
        raise DataError(f"{cause}, so they may be for other photos. Pass --skip-bad to score the rest.")
    return [f"{cause}. Those are not scored."]


def _in_pixels(results: Results, reference: Reference, photo: Photo) -> list[Instance]:
    if not results.yolo:
        return results.by_photo[reference]
    matrix = geometry.scaling(*photo.size)
    return [
        replace(
            own,
            box=geometry.clamp_box(geometry.move_box(own.box, matrix), photo.size),
            outline=own.outline and geometry.move_outline(own.outline, matrix),
        )
        for own in results.by_photo[reference]
    ]


def _check_coordinates(placed: Sequence[tuple[Photo, list[Instance]]]) -> None:
    boxes = [(instance.box, photo.size) for photo, found in placed for instance in found]
    outside = sum(box[0] + box[2] > 2 * size[0] or box[1] + box[3] > 2 * size[1] for box, size in boxes)
    remedy = "A bbox must be x, y, width and height, in the pixels of the labelled photo."
    if outside > max(1, _OUTSIDE * len(boxes)):
        raise DataError(f"{outside:,} of the {len(boxes):,} results lie mostly outside their photo. {remedy}")
    if boxes and all(max(box) <= 2 for box, _ in boxes):
        raise DataError(f"The results' boxes are shares of the picture. {remedy}")


def _votes(placed: Sequence[tuple[Photo, list[Instance]]]) -> Counter[tuple[str, str]]:
    """How many labels there are of each (class of the surest result on it, own class)."""
    votes = Counter[tuple[str, str]]()
    for photo, found in placed:
        ranked = sorted(found, key=lambda own: -(own.score or 0))
        for truth, on_it in zip(
            photo.instances, box_overlaps(photo.instances, ranked) >= IOUS[0], strict=True
        ):
            if on_it.any():
                votes[ranked[on_it.argmax()].label, truth.label] += 1
    return votes


def _numbering(
    used: Sequence[str],
    votes: Counter[tuple[str, str]],
    dataset: Dataset,
    order: Sequence[str],
    asked: str | None,
    customary: str | None,
    by_id: bool,
) -> tuple[Mapping[str, str], str]:
    """The class of each number, and a note that says so.

    The labels never choose a numbering, since that would flatter a detector. They can only cast doubt on it.
    """
    from_1, from_0 = ({str(n): name for n, name in enumerate(order, first)} for first in (1, 0))
    numberings = {"coco": dataset.category_ids, "from-1": from_1, "from-0": from_0}
    if "0" in dataset.category_ids and not by_id:  # as from Ultralytics, which counts from 1 regardless
        numberings["coco"] = numberings.pop("coco")
    fitting = {key: names for key, names in numberings.items() if set(used) <= set(names)}
    chosen = asked or customary or next(iter(fitting), "from-1")
    if chosen not in fitting:
        raise DataError(
            f"The results' class numbers ({listed(used, 20)}) go past the dataset's {len(order)} "
            f"classes, counted {_NUMBERINGS[chosen]}. Name the detector's classes with --class-order."
        )
    names = fitting[chosen]
    meaning = f"counted {_NUMBERINGS[chosen]}: {listed((f'{n} is {names[n]}' for n in used), 10)}"

    def agreement(key: str) -> int:
        return sum(count for (number, label), count in votes.items() if fitting[key][number] == label)

    cast = Counter(number for number, _ in votes.elements())
    wrong = Counter({pair: count for pair, count in votes.items() if names[pair[0]] != pair[1]})
    reordered = 2 * wrong.total() > votes.total() or any(
        count >= max(_SWAP_VOTES, _SWAP_SHARE * cast[number]) for (number, _), count in wrong.items()
    )
    better = [key for key in fitting if agreement(key) > agreement(chosen)]
    if not asked and (better or (reordered and chosen != "coco")):
        [((number, label), _)] = wrong.most_common(1)
        remedy = (
            f"If they count {_NUMBERINGS[better[0]]}, pass --class-numbers {better[0]}."
            if better
            else "If the detector has another class order, give it with --class-order."
        )
        raise DataError(
            f"The results' class numbers are in doubt. They were {meaning}; but results of class {number} "
            f"lie on {label} labels. {remedy} To score them as they are, pass --class-numbers {chosen}."
        )
    return {
        n: name for n, name in names.items() if name in dataset.classes
    }, f"The results' classes are {meaning}."


def _named_classes(used: Sequence[str], dataset: Dataset) -> Mapping[str, str]:
    names = corresponding_classes(used, dataset)
    unknown = [name for name in used if name not in names and dataset.renamed.get(name, name)]
    unfound = [name for name in dataset.counts() if name not in names.values()]
    if unknown and unfound:
        raise DataError(
            f"The results have the class {listed(unknown)}, and the dataset has {listed(unfound)}. If those "
            f"are the same, pass --rename '{unfound[0]}={unknown[0]}'. If not, --drop the dataset's."
        )
    return names
