"""Groups of photos that must stay in one split."""

import re
from collections.abc import Hashable, Iterable, Sequence
from datetime import timedelta
from itertools import filterfalse, pairwise
from pathlib import PurePosixPath

import numpy as np
import xxhash

from insugen import images
from insugen.dataset import Photo, split_named
from insugen.errors import UsageError, counted, listed
from insugen.parallel import parallel_map
from insugen.sources import similarity
from insugen.sources.fingerprints import Fingerprint, fingerprint

FLIGHT_GAP = timedelta(minutes=2)  # a longer pause between two photos starts a new group

_ROUGHNESS = 0.03  # several times what rough fingerprints change a likeness by
_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]+")
_VIDEO_FRAME = re.compile(r"(.+__clip\d+)_\d+ms.*")
# A variant's name, a tile or a sweep's angle. A camera's serial number, as in "line3__DJI_0042", is none.
_VARIANT_TAG = re.compile(r"(?!.*\d{3})[^\W\d].*|.+-\d+|[+-][\d.]+")


class Groups:
    """Disjoint sets of photos, by index."""

    def __init__(self, count: int) -> None:
        self._leader = list(range(count))
        self.names: dict[int, str] = {}  # for photos whose group has a name, such as its folder's

    def leader(self, photo: int) -> int:
        while self._leader[photo] != photo:
            self._leader[photo] = self._leader[self._leader[photo]]
            photo = self._leader[photo]
        return photo

    def join(self, first: int, second: int) -> None:
        low, high = sorted((self.leader(first), self.leader(second)))
        self._leader[high] = low

    def join_equal(self, keys: Iterable[Hashable | None]) -> None:
        firsts: dict[Hashable, int] = {}
        for photo, key in enumerate(keys):
            if key:
                self.join(firsts.setdefault(key, photo), photo)

    def join_named(self, names: Sequence[str | None]) -> None:
        self.join_equal(names)
        self.names |= {photo: name for photo, name in enumerate(names) if name}

    def members(self) -> list[list[int]]:
        groups: dict[int, list[int]] = {}
        for photo in range(len(self._leader)):
            groups.setdefault(self.leader(photo), []).append(photo)
        return list(groups.values())


def duplicate_groups(photos: Sequence[Photo], prints: Sequence[Fingerprint], jobs: int | None) -> Groups:
    """Copies and near-copies, told by their bytes, their history, their names and their looks."""
    groups = Groups(len(photos))
    groups.join_equal(found.identity for found in prints)
    groups.join_equal(_named_group(_ROBOFLOW_COPY, photo) for photo in photos)
    groups.join_equal(_variant_origins(photos))
    looked = [index for index, found in enumerate(prints) if found.signature is not None]
    signatures = [found.signature for found in prints if found.signature is not None]
    table = np.array([prints[index].descriptor for index in looked], np.float32)

    def exact(place: int) -> np.ndarray:
        again = fingerprint(photos[looked[place]], True).signature if prints[looked[place]].rough else None
        return signatures[place] if again is None else again

    def is_near(first: int, second: int, flip: int) -> bool:
        score = similarity.likeness(similarity.flipped(signatures[first], flip), signatures[second])
        if abs(score - similarity.NEAR) < _ROUGHNESS:  # so that every command finds the same groups
            score = similarity.likeness(similarity.flipped(exact(first), flip), exact(second))
        return score >= similarity.NEAR

    def near_pairs(block: range) -> list[tuple[int, int]]:
        found = similarity.candidates(table, block)
        return [
            (looked[first], looked[second]) for first, second, flip in found if is_near(first, second, flip)
        ]

    for pairs in parallel_map(near_pairs, similarity.blocks(len(table)), jobs, in_order=False):
        for first, second in pairs:
            groups.join(first, second)
    return groups


def _named_group(pattern: re.Pattern[str], photo: Photo) -> str | None:
    match = pattern.fullmatch(photo.path.stem)
    return match and match.group(1)


def _variant_origins(photos: Sequence[Photo]) -> list[str | None]:
    """PHOTO for each file named PHOTO__VARIANT, and for PHOTO itself. A manifest knows better."""
    stems = [None if photo.identity else photo.path.stem for photo in photos]
    origins = [stem and _without_tags(stem) for stem in stems]
    varied = {origin for stem, origin in zip(stems, origins, strict=True) if origin != stem}
    return [origin if origin in varied else None for origin in origins]


def _without_tags(stem: str) -> str:
    origin, _, tag = stem.rpartition("__")
    return _without_tags(origin) if origin and _VARIANT_TAG.fullmatch(tag) else stem


def join_related(groups: Groups, photos: Sequence[Photo], group_by: str | None) -> None:
    """Add what else belongs together: an earlier run's groups, video clips, `--group-by`."""
    groups.join_equal(photo.group for photo in photos)
    groups.join_named([_named_group(_VIDEO_FRAME, photo) for photo in photos])
    if group_by == "folder":
        folders = (PurePosixPath(photo.source).parent.parts for photo in photos)
        groups.join_named(["/".join([".", *filterfalse(split_named, parts)]) for parts in folders])
    elif group_by == "time":
        _join_by_time(groups, photos)
    elif group_by:
        groups.join_named(_pattern_keys(group_by, photos))


def group_keys(groups: Groups, photos: Sequence[Photo]) -> list[str]:
    """For each photo, the text from which its group's side of a split follows. Photos have identities.

    It changes as seldom as can be when a group gains a photo: it is the group's name, or the key that
    a manifest gave it, or else the identity of the picture that is likeliest to be the original.
    """

    def claim(index: int) -> tuple[int, int, str]:
        photo = photos[index]
        if name := groups.names.get(index):
            return 0, 0, xxhash.xxh3_128_hexdigest(name.encode(errors="backslashreplace"))
        if photo.group:
            return 1, 0, photo.group
        stem = photo.path.stem.removesuffix("__original")
        return 2 if stem == _without_tags(stem) else 3, -photo.size[0] * photo.size[1], photo.identity or ""

    keys = {groups.leader(members[0]): min(map(claim, members))[2] for members in groups.members()}
    return [keys[groups.leader(index)] for index in range(len(photos))]


def _join_by_time(groups: Groups, photos: Sequence[Photo]) -> None:
    times = [images.capture_time(photo.path) if photo.part == "whole" else None for photo in photos]
    if missing := [photo.source for photo, time in zip(photos, times, strict=True) if time is None]:
        remedy = (
            "insugen removes the times, with all other EXIF, from the photos that predict or any other "
            "command writes. Give --group-by time to the command that reads the camera's files: its output "
            "then keeps the groups"
            if any(photo.identity for photo in photos)
            else "Group by folder or by a pattern"
        )
        raise UsageError(
            f"--group-by time needs each photo's EXIF capture time, which {counted(len(missing), 'photo')} "
            f"lack ({listed(missing)}). {remedy}."
        )
    order = sorted((time, index) for index, time in enumerate(times) if time)
    for (earlier, first), (later, second) in pairwise(order):
        if later - earlier <= FLIGHT_GAP:
            groups.join(first, second)


def _pattern_keys(pattern: str, photos: Sequence[Photo]) -> list[str | None]:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise UsageError(
            f"--group-by '{pattern}' is not folder, time or a regular expression ({error})."
        ) from None
    matches = [compiled.search(photo.path.name) or compiled.search(photo.source) for photo in photos]
    if not any(matches):
        raise UsageError(
            f"--group-by '{pattern}' matches no photo's name, such as {photos[0].source}. "
            "Give folder, time or a regular expression such as '^tower\\d+'."
        )
    return [match and repr(match.groups() or match.group()) for match in matches]
