"""Which photo a file's labels belong to."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from insugen.dataset import split_named
from insugen.errors import Fault, listed
from insugen.formats.base import Annotation
from insugen.images import SUFFIXES
from insugen.sources.folder import LABEL_FOLDER, LABEL_SUFFIXES, PHOTO_FOLDER, relative_name

ByPhoto = dict[Path, list[Annotation]]
Place = frozenset[str]  # the folder names that tell one part of a dataset from another

_UPLOAD_PREFIX = re.compile(r"^(?!20\d{6})[\da-f]{8}(-|__)")  # Label Studio's, as opposed to a date
_FEW = 16  # namesakes, which are simply all compared


def fold(name: str) -> str:
    """Windows ignores case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def _parts(name: str) -> list[str]:
    return name.replace("\\", "/").split("/")


def _stems(name: str) -> list[str]:
    """The photo's possible names without a suffix, likeliest first: "a.jpg.json" is "a.jpg" or "a"."""
    name, found = fold(_parts(name)[-1]), []
    for separator, suffixes in ((".", LABEL_SUFFIXES), (".", SUFFIXES), ("_", SUFFIXES)):
        stem, _, suffix = name.rpartition(separator)
        if stem and f".{suffix}" in suffixes:
            found.append(name := stem)
    return found or [name]


@lru_cache(65536)
def _place(*parts: str) -> Place:
    plain = (p for p in parts if not (PHOTO_FOLDER.fullmatch(p) or LABEL_FOLDER.fullmatch(p)))
    return frozenset(split_named(part) or fold(part) for part in plain if part.strip("."))


class PhotoIndex:
    def __init__(self, root: Path, photos: Iterable[Path]) -> None:
        self._root = root
        self._places = {photo: _place(*self._folders(photo)) for photo in photos}
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_folder: dict[tuple[str, str], list[Path]] = defaultdict(list)
        self._as_uploaded: dict[str, list[Path]] = defaultdict(list)
        for photo, place in self._places.items():
            self._by_stem[stem := fold(photo.stem)].append(photo)
            self._as_uploaded[stem.replace(" ", "_")].append(photo)
            for name in place:
                self._by_folder[stem, name].append(photo)

    def _folders(self, file: Path) -> list[str]:
        return relative_name(file, self._root).split("/")[:-1]

    def named(self, name: str | None, near: Place = frozenset()) -> list[Path]:
        """The photos of that name. Of very many, only those under the rarest of the folder names `near`."""
        stems = _stems(name or "")
        for stem in stems:
            if photos := self._by_stem.get(stem):
                narrowed = (self._by_folder.get((stem, folder)) for folder in sorted(near))
                return min(filter(None, narrowed), key=len, default=photos) if len(photos) > _FEW else photos
        return self._as_uploaded.get(_UPLOAD_PREFIX.sub("", stems[-1]), [])

    def match(self, annotations: Iterable[Annotation], each_alone: bool = False) -> ByPhoto:
        """By photo. With `each_alone`, those of one place may name photos anywhere, as a list does."""
        by_place: dict[Place, list[Annotation]] = defaultdict(list)
        for one in annotations:
            by_place[_place(*self._folders(one.file), *_parts(one.photo)[:-1], one.split or "")].append(one)
        matches: ByPhoto = {}
        distant = []
        for place, members in by_place.items():
            candidates = [
                self.named(one.photo, place) or self.named(one.other_name, place) for one in members
            ]
            shared = {photo: len(place & self._places[photo]) for photos in candidates for photo in photos}
            # Once a folder's labels have their own photos, one whose photo is gone must not take a namesake.
            most = max(shared.values(), default=0)
            for one, photos in zip(members, candidates, strict=True):
                if each_alone:
                    most = max((shared[photo] for photo in photos), default=0)
                if nearest := [photo for photo in photos if shared[photo] == most]:
                    photo = nearest[0] if len(nearest) == 1 else self._best(one, place, nearest)
                    if self._places[photo] - place and place - self._places[photo]:
                        distant.append((photo, one))
                    else:
                        matches.setdefault(photo, []).append(one)
        taken = set(matches)
        for photo, one in distant:
            if photo not in taken:
                matches.setdefault(photo, []).append(one)
        return matches

    def _best(self, annotation: Annotation, place: Place, photos: list[Path]) -> Path:
        *folders, name = _parts(annotation.photo)
        beside, stem = annotation.file.parent, name.rpartition(".")[0] or name
        ranks = {
            photo: (
                photo.parent == beside.joinpath(*folders),
                -len(self._places[photo] - place),
                photo.name in (name, stem),
                photo.stem == stem,
                photo.parent.parent == beside.parent,
            )
            for photo in photos
        }
        highest = max(ranks.values())
        best = [photo for photo in photos if ranks[photo] == highest]
        if len(best) > 1:
            names = listed(relative_name(photo, self._root) for photo in best)
            annotation.faults.append(
                Fault(f"the labels may belong to any of {names}", "Rename one, or pass --images.")
            )
        return best[0]
