"""Any Albumentations transform as a recipe step, with outlines that follow it.

Albumentations' keypoints mix two pixel conventions and are approximate under distortions. So a
picture of coordinates goes through the same transform as the photo, and tells where each output
pixel came from. Importing this module is slow: do it only when a recipe needs it.
"""

import inspect
import os
import re
import warnings
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

import cv2
import numpy as np
import shapely

from insugen import geometry, limits
from insugen.dataset import Instance
from insugen.errors import Fault, suggest
from insugen.geometry import Matrix, Size
from insugen.operators import labels
from insugen.operators.context import Context
from insugen.operators.definitions import Definition, is_whole
from insugen.operators.effects import Warp
from insugen.operators.picture import Picture
from insugen.operators.sample import Sample
from insugen.operators.step import Step, known_steps
from insugen.operators.values import Anything

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # importing would otherwise ask PyPI for a newer release

import albumentations
from albumentations.augmentations.dropout.transforms import BaseDropout

_REFUSED = {
    "tears objects apart, so outlines cannot follow it": ["RandomGridShuffle"],
    "pastes in other pictures, so outlines cannot follow it": ["Mosaic", "OverlayElements"],
    "reshapes objects in a way that outlines cannot follow": ["Morphological"],
    "needs masks or other inputs that a recipe cannot give": [
        *("CropNonEmptyMaskIfExists", "MaskDropout", "ConstrainedCoarseDropout", "RandomCropNearBBox"),
        *("FDA", "HistogramMatching", "PixelDistributionAdaptation", "TextImage", "Lambda"),
    ],
    "does not give an 8-bit picture": ["Normalize", "ToFloat", "FromFloat"],
}
_ABSTRACT = ("BasicTransform", "DualTransform", "ImageOnlyTransform")

TRANSFORMS: dict[str, Any] = {
    name: kind
    for name, kind in vars(albumentations).items()
    if inspect.isclass(kind)
    and issubclass(kind, albumentations.BasicTransform)
    and not issubclass(kind, albumentations.Transform3D)
    and name not in _ABSTRACT
}


def define(name: str) -> Definition:
    if name not in TRANSFORMS:
        raise Fault(f"'{name}' is neither a step nor an Albumentations transform", _suggestion(name))
    for reason, names in _REFUSED.items():
        if name in names:
            raise Fault(f"{name} {reason}", "Remove the step.")
    own = inspect.signature(TRANSFORMS[name]).parameters.values()
    parameters = {p.name: Anything(whole=is_whole(p)) for p in own if p.name != "p"}
    return Definition(partial(_step, name), parameters, {})


def _suggestion(name: str) -> str:
    """A part of a name, such as "shadow" in RandomShadow, says more than likeness of spelling does."""
    own, word = list(known_steps()), name.casefold()
    holding = [known for known in TRANSFORMS if word.capitalize() in re.findall("[A-Z][^A-Z]*", known)]
    if near := [known for known in own if known == word] + sorted(holding, key=len):
        return f"Did you mean {' or '.join(near[:3])}?"
    return suggest(name, [*own, *TRANSFORMS] if name[:1].islower() else [*TRANSFORMS, *own])


def _step(name: str, /, **values: Any) -> Step:
    if values.get("border_mode", cv2.BORDER_CONSTANT) != cv2.BORDER_CONSTANT:
        raise Fault(
            f"{name} with border_mode {values['border_mode']} repeats objects that outlines cannot follow",
            "Remove border_mode.",
        )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # advice about aliases and speed
            transform = TRANSFORMS[name](**values, p=1)
    except (ValueError, TypeError) as error:
        details = [line.partition(" [type=")[0].strip() for line in str(error).splitlines()]
        reason = " ".join(
            line for line in details if "errors.pydantic" not in line and "InitSchema" not in line
        )
        raise Fault(f"{name} rejects its values ({reason})") from None
    transform.mask_interpolation, transform.fill_mask = cv2.INTER_LINEAR, 0
    return (_PixelStep if isinstance(transform, albumentations.ImageOnlyTransform) else _Step)(transform)


class _Step(Step):
    transform: Any

    def draw(self, sample: Sample, random: Random, context: Context) -> int:
        return random.getrandbits(32)

    def apply(self, sample: Sample, drawn: int) -> Sample:
        transform, name = self.transform, type(self.transform).__name__
        transform.set_random_seed(drawn)
        inputs = {"image": sample.image.copy()}  # some transforms write in place
        moves = self.needs_outlines and not isinstance(transform, BaseDropout | albumentations.PixelDropout)
        if moves:
            inputs["mask"] = _coordinates(sample.size)
        if "BBox" in name:
            boxes = np.array([instance.box for instance in sample.instances], np.float32).reshape(-1, 4)
            inputs["bboxes"] = boxes / (sample.size * 2)
        try:
            result = transform(**inputs)
        except Exception as error:  # Albumentations has no common base class for its errors
            raise Fault(f"the recipe's step {name} failed ({error})", "Change the step's values.") from None
        pixels = result["image"]
        if pixels.ndim == 2 or pixels.shape[2] == 1:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
        if pixels.shape[2] != 3:
            raise Fault(f"the recipe's step {name} does not give an RGB picture", "Change the step's values.")
        if isinstance(transform, BaseDropout):
            holes = shapely.box(*transform.params["holes"].reshape(-1, 4).T)
            return sample.with_image(pixels).hiding(shapely.union_all(holes))
        return _follow(sample, Picture.of(pixels), result["mask"]) if moves else sample.with_image(pixels)


class _PixelStep(_Step):
    needs_outlines = False


def _coordinates(size: Size) -> np.ndarray:
    """Each pixel's centre as a share of the picture, and 1 to tell it from filling."""
    xs, ys = ((np.arange(side, dtype=np.float32) + 0.5) / side for side in size)
    return cv2.merge([*np.meshgrid(xs, ys), np.ones(size[::-1], np.float32)])


def _follow(sample: Sample, picture: Picture, origins: np.ndarray) -> Sample:
    limits.check_size(*picture.size)
    matrix = _matrix_of(origins, sample.size)
    if matrix is not None:
        moved = sample.cropped().warped(Warp(matrix, picture.size))
        return replace(moved, picture=picture, last_warp=None)
    across, down, weight = cv2.split(origins)
    filled = weight < 0.999
    maps = [
        np.where(filled, -9, axis * side - 0.5)
        for axis, side in zip((across, down), sample.size, strict=True)
    ]
    instances = (_distort(instance, sample.size, maps) for instance in sample.instances)
    return Sample(picture, tuple(filter(None, instances)), matrix=None)


def _matrix_of(origins: np.ndarray, size: Size) -> Matrix | None:
    """The affine map that explains every pixel's origin, if there is one."""
    stride = max(1, min(origins.shape[:2]) // 64)
    grid = origins[::stride, ::stride]
    rows, columns = np.indices(grid.shape[:2]).reshape(2, -1) * stride + 0.5
    targets, sources = (
        np.column_stack([columns, rows, np.ones_like(rows)]),
        grid[..., :2].reshape(-1, 2) * size,
    )
    covered = grid[..., 2].ravel() > 0.9999

    def well_inside(points: np.ndarray) -> np.ndarray:
        return np.minimum(points, np.subtract(size, points)).min(axis=1) > 2

    # Resizing repeats the edge of what it is given, which bends the outermost coordinates.
    usable = covered & well_inside(sources)
    usable &= (np.abs(targets[:, :2] / origins.shape[1::-1] - 0.5) < 0.45).all(axis=1)
    inverse, _, rank, _ = np.linalg.lstsq(targets[usable], sources[usable], rcond=None)
    if rank < 3:
        return None
    expected = targets @ inverse
    cropped = (well_inside(expected) & ~covered).any()
    if cropped or np.abs(expected - sources)[usable].max() > 0.1:
        return None
    matrix = cv2.invertAffineTransform(inverse.T)
    # Without its float noise, a flip or a crop keeps drawn boxes exactly.
    tidy = np.round(matrix * 2) / 2
    return np.where(np.abs(matrix - tidy) < (2e-5, 2e-5, 0.02), tidy, matrix)


def _distort(instance: Instance, size: Size, maps: list[np.ndarray]) -> Instance | None:
    shape = labels.turning_shape(instance)
    mask = geometry.rasterise(shape, size, exact=True)
    moved = cv2.remap(mask, maps[0], maps[1], cv2.INTER_LINEAR) > 127
    outline = geometry.trace(moved.view(np.uint8))
    if labels.is_sliver(outline, shape.area):
        return None
    return replace(instance, box=outline.bounds, outline=shapely.simplify(outline, 0.75), axis=None)
