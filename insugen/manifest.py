"""`run.json` and `manifest.jsonl`: what an output folder says about itself. See docs/formats.md."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
import shapely

import insugen
from insugen import geometry
from insugen.dataset import Instance, Origin
from insugen.geometry import Size

FORMAT_VERSION = 1
RUN_FILE, MANIFEST_FILE, STATE_FOLDER = "run.json", "manifest.jsonl", ".insugen"
SEEN_FILE = f"{STATE_FOLDER}/seen.json"  # of `predict`: identities of the photos that its model has seen

type Number = int | float  # so that 40 is not written back as 40.0
type Ring = list[list[float]]

_DECIMALS = 3


def plain(value: float) -> Number:
    """Without float noise, and without ".0", so that numbers come out as they were written."""
    value = round(float(value), 10)
    return int(value) if value == int(value) else value


class InstanceRecord(msgspec.Struct, omit_defaults=True, gc=False):
    """An `Instance` as it is stored, in plain numbers."""

    label: str = msgspec.field(name="class")
    box: tuple[Number, Number, Number, Number]
    outline: list[Ring]  # each part followed by its holes; the box's corners where `angle` is None
    rectangle: Ring
    angle: float | None  # None where only a box is known
    origin: Origin
    confidence: float | None
    score: float | None = None
    holes: bool = False
    difficult: bool = False
    crowd: bool = msgspec.field(default=False, name="iscrowd")
    levelled: bool = False
    reviewed: bool = False

    @staticmethod
    def of(instance: Instance) -> InstanceRecord:
        polygon, angle = instance.polygon, instance.angle
        rings = geometry.rings_of(polygon)
        rectangle = rings[0] if angle is None else geometry.rectangle_along(np.concatenate(rings), angle)
        left, top, right, bottom = map(plain, instance.box)
        return InstanceRecord(
            label=instance.label,
            box=(left, top, right, bottom),
            outline=[ring.round(_DECIMALS).tolist() for ring in rings],
            rectangle=rectangle.round(_DECIMALS).tolist(),
            angle=None if angle is None else round(float(angle), 6),
            origin=instance.origin,
            confidence=None if instance.confidence is None else float(instance.confidence),
            score=None if instance.score is None else round(float(instance.score), 4),
            holes=len(rings) > 1 and len(rings) > int(shapely.get_num_geometries(polygon)),
            difficult=bool(instance.difficult),
            crowd=bool(instance.crowd),
            levelled=instance.levelled,
            reviewed=instance.reviewed,
        )

    def instance(self) -> Instance:
        """Without `levelled`, which belongs to one sweep."""
        left, top, right, bottom = map(float, self.box)
        return Instance(
            label=self.label,
            box=(left, top, right, bottom),
            outline=geometry.from_rings(self.outline) if self.outlined else None,
            origin=self.origin,
            confidence=self.confidence,
            axis=self.angle,
            difficult=self.difficult,
            crowd=self.crowd,
            score=self.score,
            reviewed=self.reviewed,
        )

    @property
    def outlined(self) -> bool:
        return self.angle is not None

    @property
    def boundaries(self) -> list[Ring]:
        """The outline's parts without their holes."""
        if not self.holes:
            return self.outline
        parts = shapely.get_parts(geometry.from_rings(self.outline))
        return [shapely.get_coordinates(part.exterior)[:-1].tolist() for part in parts]


class ImageRecord(msgspec.Struct, omit_defaults=True, kw_only=True, gc=False):
    """One written picture: a line of the manifest."""

    file: str  # relative to the output folder
    source: str
    split: str
    variant: str
    matrix: list[list[float]] | None  # from the source photo to this picture
    angle: Number | None = None  # of a sweep's levelled string
    aspect_class: str | None = None
    width: int
    height: int
    photo: str  # the identity of the photo that this picture was first made from
    group: str
    instances: list[InstanceRecord]
    target: str | None = None  # the drawn half of a pair, where it is a file of its own
    generated: str | None = None  # a GAN's picture
    reviewed: bool = False  # a person marked its photo done
    predicted: bool = False  # `predict` labelled the photo that it was made from

    @property
    def size(self) -> Size:
        return self.width, self.height

    @property
    def name(self) -> str:
        return self.file.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0]


def run_header(command: str) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "insugen_version": insugen.__version__, "command": command}


def indented_json(content: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(content), indent=2) + b"\n"


def json_lines(lines: Iterable[Any]) -> bytes:
    return msgspec.json.Encoder().encode_lines(lines)


def read_records(data: bytes) -> list[ImageRecord]:
    return msgspec.json.Decoder(ImageRecord).decode_lines(data)
