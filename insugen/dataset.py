"""A dataset in memory: labels and where the photos are, but no pixels."""

import base64
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import shapely

from insugen import geometry, images, limits
from insugen.errors import UNREADABLE, DataError, Fault, Problem, UsageError, counted, listed, suggest
from insugen.geometry import Box, Outline, Points, Size
from insugen.options import Names, name_list
from insugen.textfiles import read_bytes, read_json

if TYPE_CHECKING:
    from insugen.operators.sample import Sample

Origin = Literal["label", "fit", "sam", "model", "box", "render", "paste"]
# Where in its file a photo is: all of it, inside LabelMe JSON, or one half of a pair.
Part = Literal["whole", "embedded", "left", "right"]
SPLITS = ("train", "val", "test")

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")
_SPLIT_WORD = re.compile(
    r"(?:(?P<train>train(?:ing|val)?|训练集?)|(?P<val>e?val(?:id|idation|uation)?|验证集?)"
    r"|(?P<test>test(?:ing)?|holdout|heldout|测试集?))(?:set|data|images?|imgs?|labels?)?"
)
_SPLIT_FILLER = re.compile(
    r"obj|\d{4}|(data)?set|data|split|list|files|dev|(image|img|photo|pic|label|ann|annotation|mask)s?"
)

_STRING_WORD = re.compile(
    r"insulators?|strings?|isola[td](or|eur|ore)|aislador|изолятор|[绝絕][缘緣]子串?|碍子|애자"
)
# Words that say which kind of string it is. With any other, the class may be a part or a defect.
_STRING_KIND = re.compile(
    r"glass|porcelain|ceramic|composite|polymer(ic)?|silicone?|rubber|suspension|tension|strain|pin|post|long|rod"
    r"|chain|whole|normal|good|intact|single|double|power|line|type|hv|kv|\d+|玻璃|陶?瓷|复合|正常"
)


def words(name: str) -> list[str]:
    """In lower case: "TestSet_2" is test, set and 2."""
    return [word.casefold() for word in _WORD.findall(name)]


@lru_cache(4096)
def split_named(name: str, loosely: bool = False) -> str | None:
    """The split that a name such as "Training", "val2017", "test_imgs" or "holdout" stands for.

    `loosely` allows any other words, as in "testA" or "instances_val". A name of two splits has none.
    """
    parts = words(re.sub(r"(?i)h(o|e)ld[-_ ]?out", "holdout", name))
    matches = [_SPLIT_WORD.fullmatch(word) for word in parts]
    splits = {match.lastgroup for match in matches if match}
    plain = all(match or _SPLIT_FILLER.fullmatch(word) for word, match in zip(parts, matches, strict=True))
    return splits.pop() if len(splits) == 1 and (plain or loosely) else None


def names_strings(name: str) -> bool:
    rest, count = _STRING_WORD.subn(" ", " ".join(words(name)))
    return count > 0 and all(map(_STRING_KIND.fullmatch, rest.split()))


@dataclass(frozen=True, slots=True)
class Instance:
    """One object, in the pixels of its upright picture.

    Attributes:
        label: its class's name.
        box: left, top, right, bottom.
        outline: its true shape, or None where only the box is known. Points of shape (n, 2) are accepted.
        origin: where it comes from. A person drew "box" and "label"; "fit" and "sam" are outlines that were
            recovered from a drawn box; "model" is a prediction; "render" and "paste" are synthetic.
        confidence: 0 to 1, of a recovered outline.
        axis: the long axis in degrees. It is kept once the outline is cut, since a stub no longer shows it.
        levelled: whether a rotation sweep turned the picture by this string.
        score: 0 to 1, of a prediction.
        footprint: for an object without an outline, the shape that turns with the picture and gives its
            new box. By default that is the ellipse in the box.
        reviewed: whether a person accepted or corrected it in `review`. Accepting keeps its origin.
        number: in a recipe's output, its place among the objects that the recipe was given.
    """

    label: str
    box: Box
    outline: Outline | None = None
    origin: Origin = "box"
    confidence: float | None = None
    axis: float | None = None
    difficult: bool = False
    crowd: bool = False
    levelled: bool = False
    score: float | None = None
    footprint: Outline | None = field(default=None, repr=False)
    reviewed: bool = False
    number: int | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.outline is None:
            if self.origin in ("label", "fit", "sam"):
                object.__setattr__(self, "origin", "box")
            return
        if not isinstance(self.outline, shapely.Polygon | shapely.MultiPolygon):
            object.__setattr__(self, "outline", geometry.from_points(self.outline))
        if self.origin == "box":
            object.__setattr__(self, "origin", "label")

    @property
    def predicted(self) -> bool:
        """Whether a model found it, and nobody has reviewed it since."""
        return not self.reviewed and (self.origin == "model" or self.score is not None)

    @property
    def synthetic(self) -> bool:
        return self.origin in ("render", "paste")

    @property
    def polygon(self) -> Outline:
        """The outline, or the box where no outline is known."""
        return geometry.box_outline(self.box) if self.outline is None else self.outline

    @property
    def angle(self) -> float | None:
        """The direction of the long axis in (-90, 90] degrees; None where only a box is known."""
        if self.outline is None:
            return None
        if self.axis is not None:
            return self.axis
        return geometry.long_axis(shapely.get_coordinates(self.outline))

    @property
    def rectangle(self) -> Points:
        """The minimal rectangle's corners, of shape (4, 2), with the first side along the axis."""
        angle = self.angle
        if angle is None:
            return geometry.corners(self.box)
        return geometry.rectangle_along(shapely.get_coordinates(self.outline), angle)


class SweepView(NamedTuple):
    """What a rotation sweep knows of one of its pictures."""

    angle: float  # of the levelled string
    aspect_class: str  # "L" or "S"
    boxes: tuple[Box, ...]  # of the levelled string; it equals that instance's `box` unless that was edited


@dataclass(frozen=True, slots=True)
class Photo:
    path: Path
    source: str  # the path relative to the dataset, with forward slashes
    size: Size
    instances: tuple[Instance, ...] = ()
    split: str | None = None
    lossless: bool = False
    identity: str | None = None  # of the photo that insugen made this one from
    group: str | None = None  # photos of one group stay in one split
    part: Part = "whole"
    augmented: bool = False  # whether insugen has changed or turned it
    reviewed: bool = False  # whether a person marked it done in `review`, so that no object is missing
    label_files: tuple[Path, ...] = ()
    image_id: str | None = None  # in its COCO file
    predicted: bool = False  # whether `predict` labelled it, even if that found nothing
    stem: str | None = None  # of its outputs' names, where its own is taken
    decodes: bool = field(default=False, repr=False, compare=False)  # whether this run has seen it do so
    # The next three are known for a picture in one of insugen's outputs.
    made_from: str | None = None  # the `source` of the photo that it was made from
    variant: str = "original"
    sweep: SweepView | None = None
    # Set by `load`, since samples are built above this module.
    to_sample: Callable[[Photo], Sample] | None = field(default=None, repr=False, compare=False)

    def sample(self) -> Sample:
        """Its picture and its objects, with the outlines of box-only strings recovered."""
        if self.to_sample is None:
            raise UsageError("This photo is not from insugen.load. Use insugen.Sample(image, instances).")
        try:
            return self.to_sample(self)
        except Fault as fault:
            raise DataError("The photo cannot be read.", [fault.problem(UNREADABLE, self.source)]) from None

    @property
    def unreviewed(self) -> bool:
        """Whether its labels, or the lack of any, are only a model's word."""
        if self.instances:
            return any(instance.predicted for instance in self.instances)
        return self.predicted and not self.reviewed

    def read(self) -> bytes:
        """The photo as an image file."""
        return read_photo(self.path, self.part)


def read_photo(path: Path, part: Part) -> bytes:
    if part == "embedded":
        try:
            return base64.b64decode(read_json(path)["imageData"])
        except KeyError, TypeError, ValueError:
            raise Fault("the embedded photo is damaged", "Put the photo beside the file.") from None
    data = read_bytes(path, limits.PHOTO_BYTES)
    return data if part == "whole" else images.half_of(data, left=part == "left")


@dataclass(frozen=True)
class Dataset:
    root: Path
    format: str
    classes: tuple[str, ...]
    photos: tuple[Photo, ...]
    problems: tuple[Problem, ...] = ()
    inputs: tuple[Path, ...] = ()  # every label file and list that was read; no run may replace these
    # The splits that the source states, also where only a part of it was read, such as OUT/train.
    stated_splits: tuple[str, ...] = ()
    pair_options: Mapping[str, Any] | None = None  # how its magenta pairs were drawn, if it holds any
    tile: float | None = None  # the side of its pictures, where a recipe cut them as tiles
    category_ids: Mapping[str, str] = field(default_factory=dict)  # COCO's, where all its files agree
    renamed: Mapping[str, str | None] = field(default_factory=dict)  # by --rename; None by --drop

    def __len__(self) -> int:
        return len(self.photos)

    def __repr__(self) -> str:
        return f"<Dataset {self.root}: {len(self)} photos, {self.format}, {self.counts()}>"

    def counts(self) -> dict[str, int]:
        """The number of objects of each class that has any, in class order."""
        found = Counter(instance.label for photo in self.photos for instance in photo.instances)
        return {name: found[name] for name in self.classes if found[name]}

    def description(self, format: bool = True) -> str:
        classes = ", ".join(f"{count:,} {name}" for name, count in self.counts().items())
        if self.format == "photos":
            return counted(len(self), "photo")
        stored = f" in {self.format}" if format else ""
        return f"{counted(len(self), 'photo')}{stored}: {classes or 'no objects'}"

    def string_classes(self, names: Names | None = None) -> tuple[str, ...]:
        """The classes that are insulator strings; empty where the names do not tell."""
        asked = name_list(names, self.classes)
        for name in asked:
            if name not in self.classes:
                raise UsageError(f"The dataset has no class '{name}'. {suggest(name, self.classes)}")
        if asked:
            return tuple(name for name in self.classes if name in asked)
        named = tuple(filter(names_strings, self.classes))
        used = tuple(self.counts())
        return named or (used if len(used) == 1 else ())

    def require_string_classes(self, names: Names | None = None) -> tuple[str, ...]:
        if strings := self.string_classes(names):
            return strings
        found = listed((f"{name} ({count:,})" for name, count in self.counts().items()), 40)
        raise UsageError(
            f"Which classes are insulator strings? Name them with --classes. Found: {found or 'none'}."
        )
