"""Pictures that are decoded or computed only when their pixels are asked for, and then once."""

from __future__ import annotations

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

    def encode(self, image_format: str) -> bytes:
        return images.encode_png(self.pixels) if image_format == "png" else self._jpeg()

    def _render(self) -> Pixels:
        raise NotImplementedError

    def _jpeg(self) -> bytes:
        return images.encode_jpeg(self.pixels)


class StoredPicture(Picture):
    """The picture in an image file."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._header = images.read_header(data)
        super().__init__(self._header.size)

    def _render(self) -> Pixels:
        return images.decode(self._data, self._header)

    def _jpeg(self) -> bytes:
        if not self._header.plain_jpeg or self._header.orientation != 1:
            return super()._jpeg()
        if self._pixels is None:
            images.decode(self._data, self._header, at_least=1)  # a damaged file must not be passed on
        return images.bare_jpeg(self._data)


class DerivedPicture(Picture):
    """Another picture after one effect."""

    def __init__(self, parent: Picture, effect: Effect, size: Size) -> None:
        super().__init__(size)
        self._parent, self._effect = parent, effect

    def _render(self) -> Pixels:
        return self._effect(Plane(self._parent.pixels))

    def _jpeg(self) -> bytes:
        # Half-size planes need even sides, and converting a much larger parent costs more than it saves.
        (width, height), (parent_width, parent_height) = self.size, self._parent.size
        if width % 2 or height % 2 or parent_width * parent_height > 2 * width * height:
            return super()._jpeg()
        return images.encode_jpeg_planes(*map(self._effect, self._parent.planes))
