"""A picture with its labels, on its way through a chain of steps."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
import shapely
from numpy.typing import ArrayLike

from insugen import geometry, images, limits
from insugen.arrays import check_image, check_instances
from insugen.dataset import Instance, Photo
from insugen.errors import Fault, UsageError, counted
from insugen.geometry import Matrix, Outline, Size
from insugen.images import Pixels
from insugen.operators import labels
from insugen.operators.effects import Effect, Warp
from insugen.operators.picture import DerivedPicture, Picture, StoredPicture
from insugen.outlines import magenta
from insugen.outlines.outliner import Outliner

_SHOWN = 800  # pixels across a picture in a notebook
_YELLOW = (255, 212, 0)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Sample:
    """A picture and the objects in it. Its methods return new samples, and leave this one as it is.

    Attributes:
        picture: the pixels, computed when `image` is first read.
        instances: the objects, in this picture's pixels.
        matrix: (2, 3), from the source photo to this picture; None after a distortion.
        holes: the region that steps have hidden so far.
        last_warp: the sample before the last warp, and that warp, while another can fold into it.
        zoom: under 1 where a reduced copy stands in for the photo. Lengths in recipes shrink with it.
        name: which of a recipe's outputs this is, such as "turned-2".
    """

    picture: Picture
    instances: tuple[Instance, ...]
    matrix: Matrix | None
    holes: Outline | None
    last_warp: tuple[Sample, Warp] | None
    zoom: float
    name: str

    def __init__(
        self,
        image: Pixels | Picture | None = None,
        instances: Iterable[Instance] | None = (),
        *,
        picture: Picture | None = None,
        matrix: Matrix | None = geometry.IDENTITY,
        holes: Outline | None = None,
        last_warp: tuple[Sample, Warp] | None = None,
        zoom: float = 1.0,
        name: str = "",
    ) -> None:
        """`image` is a uint8 RGB array of height x width x 3. It is not copied, and never changed."""
        if isinstance(image, Picture):
            picture, last_warp = image, None
        elif image is not None or picture is None:
            picture, last_warp = Picture.of(check_image(image)), None
            instances = check_instances(() if instances is None else instances, picture.size)
        vars(self).update(
            picture=picture, matrix=matrix, holes=holes, last_warp=last_warp, zoom=zoom, name=name
        )
        if not (last_warp and instances is None):
            vars(self)["instances"] = tuple(instances or ())

    @cached_property  # type: ignore[no-redef]
    def instances(self) -> tuple[Instance, ...]:
        """After a warp they are moved only when asked for, since a further warp moves them afresh."""
        assert self.last_warp
        return labels.move_all(self.last_warp[0].instances, self.last_warp[1])

    @staticmethod
    def of(photo: Photo, outliner: Outliner | None = None) -> Sample:
        """A dataset's photo. It is decoded only once an outline or a step needs its pixels."""
        picture = StoredPicture(photo.read(), photo.decodes)
        if picture.size != photo.size:
            raise Fault("the photo changed after its labels were read", "Run the command again.")
        if not outliner:
            return Sample(picture, photo.instances)
        return Sample(picture, outliner(photo.instances, lambda: picture.pixels, picture.data))

    @property
    def image(self) -> Pixels:
        """uint8 RGB, height x width x 3."""
        return self.picture.pixels

    @property
    def size(self) -> Size:
        """Width and height."""
        return self.picture.size

    def __repr__(self) -> str:
        size, objects = "{}x{}".format(*self.size), counted(len(self.instances), "object")
        return f"<Sample {self.name}: {size}, {objects}>" if self.name else f"<Sample {size}, {objects}>"

    def _repr_png_(self) -> bytes:
        """How a notebook shows it."""
        return images.encode_png(self.reduced(_SHOWN / max(self.size)).annotated())

    def annotated(self) -> Pixels:
        """A copy of the image, with outlines drawn in magenta, and boxes and class names in yellow."""
        pixels = magenta.draw(self.image, [i.outline for i in self.instances if i.outline is not None], 2)
        for instance in self.instances:
            left, top, right, bottom = map(round, instance.box)
            cv2.rectangle(pixels, (left, top), (right - 1, bottom - 1), _YELLOW)
            place = left, max(top - 4, 12)
            cv2.putText(
                pixels, instance.label, place, cv2.FONT_HERSHEY_SIMPLEX, 0.45, _YELLOW, 1, cv2.LINE_AA
            )
        return pixels

    def with_image(self, image: Pixels) -> Sample:
        """The same objects on other pixels of the same size."""
        picture = Picture.of(check_image(image, self.size))
        return replace(self, picture=picture, last_warp=None)

    def with_instances(self, instances: Iterable[Instance]) -> Sample:
        """The same pixels with other labels."""
        return replace(self, instances=check_instances(instances, self.size, self.instances), last_warp=None)

    def hiding(self, region: Outline) -> Sample:
        """Without the objects that this shapely region, with those hidden earlier, all but covers."""
        holes = shapely.union_all([self.holes, region])
        visible = tuple(instance for instance in self.instances if not labels.is_hidden(instance, holes))
        return replace(self, instances=visible, holes=holes, last_warp=None)

    def adding(self, instances: Iterable[Instance]) -> Sample:
        """With objects that were drawn on top. Earlier ones that they all but cover lose their labels."""
        added = check_instances(instances, self.size)
        region = shapely.union_all([geometry.valid(instance.polygon) for instance in added])
        under = self.hiding(region)
        return replace(
            under, instances=under.instances + added, holes=shapely.difference(under.holes, region)
        )

    def transformed(self, matrix: ArrayLike, size: Size | None = None) -> Sample:
        """Pixels and labels moved by a 2x3 matrix, into a frame of the same size or of `size`."""
        affine = np.array(matrix, float)
        if affine.shape != (2, 3) or not np.isfinite(affine).all() or not np.linalg.det(affine[:, :2]):
            raise UsageError("The matrix must be 2x3 finite numbers that do not flatten the picture.")
        return self.warped(Warp(affine, size or self.size))

    def warped(self, warp: Warp) -> Sample:
        """Warps in a row fold into one, so pixels are resampled and labels are cut only once."""
        limits.check_size(*warp.size)
        start = self
        if self.last_warp:
            start, earlier = self.last_warp
            warp = earlier.then(warp)
        unchanged = warp.size == start.size and np.abs(warp.matrix - geometry.IDENTITY).max() < 1e-9
        return Sample(
            picture=start.picture
            if unchanged
            else DerivedPicture(start.picture, replace(warp, rough=self.zoom < 1), warp.size),
            instances=None,
            matrix=None if start.matrix is None else geometry.compose(start.matrix, warp.matrix),
            holes=None if start.holes is None else geometry.move_outline(start.holes, warp.matrix),
            last_warp=(start, warp),
            zoom=self.zoom,
        )

    def cropped(self) -> Sample:
        """Without what lies outside the frame, which a further warp would otherwise bring back."""
        return replace(self, last_warp=None)

    def numbered(self) -> Sample:
        """With each object's `number` set to its place, by which it is known after any step."""
        if not self.last_warp:
            return replace(self, instances=tuple(replace(i, number=n) for n, i in enumerate(self.instances)))
        start, warp = self.last_warp
        start = start.numbered()
        return replace(self, instances=labels.move_all(start.instances, warp), last_warp=(start, warp))

    def detached(self, source: Sample) -> Sample:
        """With its pixels computed, and in an array of their own."""
        pixels = self.image
        is_shared = pixels.base is not None or pixels is source.image
        return self.with_image(pixels.copy() if is_shared else pixels)

    def filtered(self, effect: Effect) -> Sample:
        return replace(self, picture=DerivedPicture(self.picture, effect, self.size), last_warp=None)

    def reduced(self, zoom: float) -> Sample:
        """A smaller stand-in, on which a recipe gives about what it would give on this one, sooner."""
        if zoom >= 1:
            return self
        width, height = (max(1, round(side * zoom)) for side in self.size)
        scaling = geometry.scaling(width / self.size[0], height / self.size[1])
        small = self.cropped().warped(Warp(scaling, (width, height)))
        pixels = images.area_resized(self.picture.coarse(zoom), (width, height))
        return replace(small.with_image(pixels), zoom=self.zoom * zoom)
