"""Whether two photos show the same view: copies, flipped or not, and neighbouring video frames."""

import cv2
import numpy as np

from insugen.images import Pixels

SIDE = 64
NEAR = 0.6  # `likeness` from which two photos count as near-duplicates

_COPY = 0.8  # the correlation of two imprints from which one photo is a copy of the other
_BLACK = 3  # grey levels
_MARGIN = 10  # pixels of the thumbnail by which a neighbouring frame may be shifted
_TERMS = 8  # cosine terms each way in the coarse descriptor
_CANDIDATES = 3  # per photo and flip
_FLIPS = ((1, 1), (-1, 1), (1, -1), (-1, -1))
_BLOCK_PAIRS = 4_000_000  # scored at a time, so that memory does not grow with the square
_BLOCK_PHOTOS = 128  # so that a small set still keeps several cores busy


def signature(pixels: Pixels) -> np.ndarray:
    """A square grey thumbnail of the picture's detail, as (SIDE, SIDE) int8.

    Broad shading and whatever runs along a whole row or column are taken out, and contrast is
    evened: otherwise a shared horizon, or blank bars, would be most of what two photos have in common.
    """
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    grey = cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    # The black that turning or shrinking leaves is no part of the picture, and nor is its edge.
    seen = cv2.erode((grey > _BLACK).astype(np.float32), np.ones((3, 3), np.uint8))
    fine, broad = (
        cv2.GaussianBlur(grey * seen, (size, size), sigma)
        / (cv2.GaussianBlur(seen, (size, size), sigma) + 1e-6)
        for size, sigma in ((5, 0.7), (13, 2.5))
    )
    detail = (fine - broad) * seen
    for axis in (1, 0):
        detail -= seen * detail.sum(axis=axis, keepdims=True) / (seen.sum(axis=axis, keepdims=True) + 1e-6)
    detail /= cv2.blur(np.abs(detail), (9, 9)) + 0.5
    return np.rint(detail * 25).clip(-127, 127).astype(np.int8)


def likeness(first: np.ndarray, second: np.ndarray, shift: int = _MARGIN) -> float:
    """The correlation of two signatures at their best shift; 0 where one has no detail."""
    middle = first[shift:-shift, shift:-shift].astype(np.float32)
    if not middle.any():
        return 0.0
    return float(cv2.matchTemplate(second.astype(np.float32), middle, cv2.TM_CCORR_NORMED).max())


def flipped(thumbnail: np.ndarray, flip: int) -> np.ndarray:
    across, down = _FLIPS[flip]
    return thumbnail[::down, ::across]


def descriptor(pixels: Pixels) -> np.ndarray:
    """The picture's broad layout, as a unit vector that a small shift hardly changes."""
    grey = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (32, 32), interpolation=cv2.INTER_AREA)
    terms = cv2.dct(grey.astype(np.float32))[:_TERMS, :_TERMS]
    # Weighting by frequency stops the one or two strongest terms from deciding alone.
    terms = (terms * np.hypot(*np.indices(terms.shape, np.float32))).ravel()
    return terms / (np.linalg.norm(terms) + 1e-6)


def blocks(photos: int) -> list[range]:
    """The photos whose `candidates` are found at a time."""
    rows = max(1, min(_BLOCK_PAIRS // max(1, photos), _BLOCK_PHOTOS))
    return [range(start, min(start + rows, photos)) for start in range(0, photos, rows)]


def candidates(descriptors: np.ndarray, block: range) -> set[tuple[int, int, int]]:
    """(photo, other photo, flip) for each photo's most alike earlier ones, and the two just before it."""
    found = {(photo, photo - back, 0) for photo in block for back in (1, 2) if photo >= back}
    photos, rows = np.array(block), np.arange(len(block))
    down, across = np.indices((_TERMS, _TERMS)).reshape(2, -1)
    for flip, (x, y) in enumerate(_FLIPS):
        # Flipping a picture only changes the sign of its odd cosine terms.
        sign = (np.power(x, across) * np.power(y, down)).astype(np.float32)
        scores = (descriptors[photos] * sign) @ descriptors[: block.stop].T
        scores[:, block.start :][np.triu_indices(len(block))] = -1
        for _ in range(1 if flip else _CANDIDATES):
            best = scores.argmax(axis=1)
            close = scores[rows, best] > (0.9 if flip else 0.6)
            found.update(
                (a, b, flip) for a, b in zip(photos[close].tolist(), best[close].tolist(), strict=True)
            )
            scores[rows, best] = -1
    return found


def imprint(signature: np.ndarray) -> np.ndarray:
    """A (24, 24) int8 digest that tells a resized or recompressed copy, yet hardly shows the photo."""
    return (
        cv2.resize(signature.astype(np.float32), (24, 24), interpolation=cv2.INTER_AREA)
        .round()
        .astype(np.int8)
    )


def unit_rows(imprints: np.ndarray) -> np.ndarray:
    rows = imprints.reshape(len(imprints), -1).astype(np.float32)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)


def is_copy(one: np.ndarray, known: np.ndarray) -> bool:
    """Whether an imprint is among the `unit_rows` of known ones, flipped or not."""
    return bool((known @ unit_rows(np.array([flipped(one, n) for n in range(len(_FLIPS))])).T).max() >= _COPY)
