"""What tells one photo from another: digests, and a thumbnail of its detail."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import xxhash

import insugen
from insugen import cache, images, progress
from insugen.dataset import Photo
from insugen.errors import Fault
from insugen.images import Pixels
from insugen.operators.picture import StoredPicture
from insugen.parallel import Workers
from insugen.sources import similarity

_LEAST_SIDE = similarity.SIDE * 3 // 2


@dataclass(frozen=True)
class Fingerprint:
    digest: str  # of the file's bytes
    identity: str  # of the picture alone, or of the photo that insugen made it from
    signature: np.ndarray | None = None
    descriptor: np.ndarray | None = None
    fault: Fault | None = None
    rough: bool = False  # reduced by us and not by the codec, which rounds otherwise


def fingerprint(photo: Photo, look: bool) -> Fingerprint:
    """With `look`, the photo is also decoded, at an eighth of its size where the codec can."""
    digest = ""
    try:
        data = photo.read()
        digest = xxhash.xxh3_128_hexdigest(data)
        if not look:
            return Fingerprint(digest, photo.identity or images.identity(data, images.read_header(data)))
        identity, signature, descriptor = _looked_at(data)
    except Fault as fault:
        return Fingerprint(digest, photo.identity or digest or photo.source, fault=fault)
    return Fingerprint(
        digest,
        photo.identity or identity,
        np.frombuffer(signature, np.int8).reshape(similarity.SIDE, -1),
        np.frombuffer(descriptor, np.float32),
    )


def _looked_at(data: bytes) -> tuple[str, bytes, bytes]:
    file = cache.entry("thumbnails", data, insugen.__version__)
    if not (found := cache.recall(file, tuple[str, bytes, bytes])):
        header = images.read_header(data)
        pixels = images.decode(data, header, at_least=_LEAST_SIDE)
        found = images.identity(data, header, pixels), *(part.tobytes() for part in _looks(pixels))
        cache.remember(file, found)
    return found


def _looks(pixels: Pixels) -> tuple[np.ndarray, np.ndarray]:
    return similarity.signature(pixels), similarity.descriptor(pixels)


def fingerprint_of_decoded(photo: Photo, picture: StoredPicture) -> Fingerprint:
    """For a caller that needs all the pixels anyway."""
    pixels, rough = picture.pixels, picture.header.plain_jpeg
    if rough and min(picture.size) < 8 * _LEAST_SIDE:
        return fingerprint(photo, look=True)
    identity = photo.identity or images.identity(picture.data, picture.header, pixels)
    if rough:
        pixels = images.area_resized(pixels, (math.ceil(picture.size[0] / 8), math.ceil(picture.size[1] / 8)))
    return Fingerprint(xxhash.xxh3_128_hexdigest(picture.data), identity, *_looks(pixels), rough=rough)


def fingerprints(photos: Sequence[Photo], look: bool, workers: Workers) -> list[Fingerprint]:
    if look:
        return looking(partial(fingerprint, look=True), photos, workers)
    return list(workers.map(partial(fingerprint, look=False), photos, max(1, min(256, len(photos) // 16))))


def looking[R](function: Callable[[Photo], R], photos: Sequence[Photo], workers: Workers) -> list[R]:
    found = workers.map(function, photos, max(1, min(16, len(photos) // 16)))
    return list(progress.track(found, len(photos), "Comparing photos"))
