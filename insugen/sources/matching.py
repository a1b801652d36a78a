"""Which photo a sheet of labels belongs to."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PureWindowsPath

from insugen.dataset import split_named
from insugen.errors import Fault, listed
from insugen.formats.sheets import Sheet
from insugen.images import SUFFIXES
from insugen.sources.listing import LABEL_FOLDER, LABEL_SUFFIXES, PHOTO_FOLDER, Listing

Place = frozenset[str]


def fold(name: str) -> str:
    """Windows ignores case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def stems(name: str) -> list[str]:
    """The photo's possible names without a suffix, likeliest first: "a.jpg.json" is "a.jpg" or "a"."""
    name = fold(PureWindowsPath(name).name)
    found = []
    for suffixes in (LABEL_SUFFIXES, SUFFIXES):
        stem, dot, suffix = name.rpartition(".")
        if dot + suffix in suffixes:
            found.append(name := stem)
    return found or [name]


@lru_cache(4096)
def _place(parts: tuple[str, ...]) -> Place:
    """The folder names that tell one part of a dataset from another; "images" and "labels" do not."""
    telling = (p for p in parts if not (PHOTO_FOLDER.fullmatch(p) or LABEL_FOLDER.fullmatch(p) or p == ".."))
    return frozenset(split_named(part) or fold(part) for part in telling)


@dataclass
class Matches:
    sheets: dict[Path, list[Sheet]] = field(default_factory=dict)  # by photo
    absent: list[Sheet] = field(default_factory=list)


class PhotoIndex:
    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._folders: dict[Path, tuple[str, ...]] = {}
        for photo in listing.photos:
            self._by_stem[fold(photo.stem)].append(photo)

    def named(self, name: str | None) -> list[Path]:
        return next((self._by_stem[stem] for stem in stems(name or "") if stem in self._by_stem), [])

    def _folder(self, file: Path) -> tuple[str, ...]:
        folder = file.parent
        if folder not in self._folders:
            self._folders[folder] = tuple(
                part for part in self._listing.name(folder).split("/") if part != "."
            )
        return self._folders[folder]

    def match(self, sheets: Iterable[Sheet], each_alone: bool = False) -> Matches:
        """With `each_alone`, sheets from one place may name photos anywhere, as a split's list does."""
        by_place: dict[Place, list[Sheet]] = defaultdict(list)
        for sheet in sheets:
            stated = PureWindowsPath(sheet.photo).parts[:-1]
            by_place[_place((*self._folder(sheet.file), *stated, *filter(None, [sheet.split])))].append(sheet)
        matches, distant = Matches(), []
        for place, members in by_place.items():
            candidates = [self.named(sheet.photo) or self.named(sheet.other_name) for sheet in members]
            shared = {p: len(place & _place(self._folder(p))) for photos in candidates for p in photos}
            # Once a folder's labels have their own photos, one whose photo is gone must not take a namesake.
            most = max(shared.values(), default=0)
            for sheet, photos in zip(members, candidates, strict=True):
                if each_alone:
                    most = max((shared[photo] for photo in photos), default=0)
                photo = self._best(sheet, place, [photo for photo in photos if shared[photo] == most])
                if photo is None:
                    matches.absent.append(sheet)
                elif _place(self._folder(photo)) - place and place - _place(self._folder(photo)):
                    distant.append((photo, sheet))
                else:
                    matches.sheets.setdefault(photo, []).append(sheet)
        taken = set(matches.sheets)
        for photo, sheet in distant:
            (matches.absent if photo in taken else matches.sheets.setdefault(photo, [])).append(sheet)
        return matches

    def _best(self, sheet: Sheet, place: Place, photos: list[Path]) -> Path | None:
        if len(photos) < 2:
            return photos[0] if photos else None
        stated = PureWindowsPath(sheet.photo)

        def rank(photo: Path) -> tuple[int, ...]:
            return (
                photo.parent == sheet.file.parent.joinpath(*stated.parts[:-1]),
                -len(_place(self._folder(photo)) - place),
                photo.name in (stated.name, stated.stem),
                photo.stem == stated.stem,
                photo.parent.parent == sheet.file.parent.parent,
            )

        ranks = {photo: rank(photo) for photo in photos}
        best = [photo for photo in photos if ranks[photo] == max(ranks.values())]
        if len(best) > 1:
            names = listed(map(self._listing.name, best))
            sheet.faults.append(
                Fault(f"the labels may belong to any of {names}", "Rename one, or pass --images.")
            )
        return best[0]
