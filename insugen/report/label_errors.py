"""Crops of likely label errors, for the page of `insugen check --model`."""

from collections.abc import Sequence

import numpy as np

from insugen import geometry, images
from insugen.dataset import Instance, Photo
from insugen.manifest import InstanceRecord
from insugen.parallel import parallel_map
from insugen.report import parts
from insugen.report.findings import window

_SHOWN = 120


def error_sheet(
    errors: Sequence[tuple[Photo, Sequence[Instance], str]], jobs: int | None
) -> parts.ContactSheet:
    """Each error is a photo, the label and the prediction that disagree, and the cause."""
    shown = list(enumerate(errors[:_SHOWN], 1))
    tiles = parallel_map(lambda one: _tile(one[0], *one[1]), shown, jobs, threads=True)
    return f"{len(shown)} of the {len(errors):,} likely label errors, the likeliest first", list(tiles)


def _tile(number: int, photo: Photo, instances: Sequence[Instance], cause: str) -> parts.Tile:
    view = window(geometry.bounds(np.reshape([own.box for own in instances], (-1, 2))), photo.size, 1.4)
    data, (left, top, right, bottom) = photo.read(), view
    pixels = images.decode(data, images.read_header(data))[top:bottom, left:right]
    entries = [InstanceRecord.of(instance) for instance in instances]
    return parts.Tile(
        parts.data_url(images.shrink(pixels, parts.THUMBNAIL)),
        view,
        entries,
        f"{number}. {cause}",
        photo.source,
    )
