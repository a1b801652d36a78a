"""Pictures that are decoded or computed only when their pixels are asked for, and then once."""

import math
from collections.abc import Callable, Sequence

import cv2

from insugen import images
from insugen.geometry import Size
from insugen.images import Pixels
from insugen.operators.effects import Effect, Plane


class Picture:
    """An RGB picture. Its pixels are shared between variants, so nothing may change them in place."""

    def __init__(self, size: Size, pixels: Pixels | None = None) -> None:
        self.size = size
        self._pixels = pixels
        self._planes: tuple[Plane, Plane, Plane] | None = None
        self._encoded_planes: list[Pixels] = []

    @staticmethod
    def of(pixels: Pixels) -> Picture:
        return Picture((pixels.shape[1], pixels.shape[0]), pixels)

    @property
    def pixels(self) -> Pixels:
        if self._pixels is None:
            self._pixels = self._render()
        return self._pixels

    @property
    def planes(self) -> tuple[Plane, Plane, Plane]:
        """Luma, blue chroma and red chroma, as JPEG defines them."""
        if self._planes is None:
            luma, red, blue = cv2.split(cv2.cvtColor(self.pixels, cv2.COLOR_RGB2YCrCb))
            self._planes = Plane(luma), Plane(blue, step=2, black=128), Plane(red, step=2, black=128)
        return self._planes

    def coarse(self, zoom: float) -> Pixels:
        """For a network that sees the picture at `zoom`: with at least twice that detail, if not all."""
        return self.pixels

    def encode(self, image_format: str) -> bytes:
        return images.encode_png(self.pixels) if image_format == "png" else self._jpeg()

    def thumbnail(self, longest: int) -> Pixels:
        """From whatever form the picture was encoded in, so that it is not made again."""
        if not self._encoded_planes:
            return images.shrink(self.pixels, longest)
        luma = images.shrink(self._encoded_planes[0], longest)
        blue, red = (images.area_resized(plane, luma.shape[::-1]) for plane in self._encoded_planes[1:])
        return cv2.cvtColor(cv2.merge([luma, red, blue]), cv2.COLOR_YCrCb2RGB)

    def jpeg_planes(self) -> list[Pixels]:
        """Luma, and half-size blue and red chroma. None at all, unless they cost less than the pixels."""
        return []

    def _render(self) -> Pixels:
        raise NotImplementedError

    def _jpeg(self) -> bytes:
        self._encoded_planes = planes = self.jpeg_planes()
        return images.encode_jpeg_planes(*planes) if planes else images.encode_jpeg(self.pixels)


class StoredPicture(Picture):
    """The picture in an image file."""

    def __init__(self, data: bytes, decodes: bool = False) -> None:
        self.data = data
        self.header = images.read_header(data)
        self._decodes = decodes
        super().__init__(self.header.size)

    def coarse(self, zoom: float) -> Pixels:
        if zoom > 1 / 4 or not self.header.plain_jpeg:
            return self.pixels
        halvings = min(3, math.floor(-math.log2(2 * zoom)))
        return self._decoded(at_least=max(1, min(self.size) >> halvings))

    def thumbnail(self, longest: int) -> Pixels:
        return images.thumbnail(self.data, longest)

    def _decoded(self, at_least: int = 0) -> Pixels:
        pixels = images.decode(self.data, self.header, at_least)
        self._decodes = True
        return pixels

    def _render(self) -> Pixels:
        return self._decoded()

    def _jpeg(self) -> bytes:
        if not self.header.plain_jpeg or self.header.orientation != 1:
            return super()._jpeg()
        if not self._decodes:
            self._decoded(at_least=1)  # a damaged file must not be passed on
        return images.bare_jpeg(self.data)


class DerivedPicture(Picture):
    """Another picture after one effect."""

    def __init__(self, parent: Picture, effect: Effect, size: Size) -> None:
        super().__init__(size)
        self._parent, self._effect = parent, effect
        # Half-size planes need even sides, and converting a much larger parent costs more than it saves.
        even = size[0] % 2 == size[1] % 2 == 0
        self.in_planes = even and math.prod(parent.size) <= 2 * math.prod(size)

    def jpeg_planes(self) -> list[Pixels]:
        return list(map(self._effect, self._parent.planes)) if self.in_planes else []

    def _render(self) -> Pixels:
        return self._effect(Plane(self._parent.pixels))


class CutPicture(Picture):
    """The picture `plain`, whose JPEG is cut from the planes of a square that other pictures share."""

    def __init__(self, plain: Picture, square: Callable[[], Sequence[Pixels]], quarter_turn: bool) -> None:
        super().__init__(plain.size)
        self._plain, self._square, self._quarter_turn = plain, square, quarter_turn

    def _render(self) -> Pixels:
        return self._plain.pixels

    def jpeg_planes(self) -> list[Pixels]:
        return list(map(self._middle, self._square(), (1, 2, 2), strict=True))

    def _middle(self, plane: Pixels, step: int) -> Pixels:
        width, height = (side // step for side in self.size[:: -1 if self._quarter_turn else 1])
        left, top = (len(plane) - width) // 2, (len(plane) - height) // 2
        middle = plane[top : top + height, left : left + width]
        return cv2.rotate(middle, cv2.ROTATE_90_COUNTERCLOCKWISE) if self._quarter_turn else middle
