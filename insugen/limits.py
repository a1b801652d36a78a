"""Bounds on input, far above real use, past which insugen refuses instead of exhausting memory."""

from insugen.errors import Fault

PIXELS = 160_000_000
SIDE = 32_000  # OpenCV's warps hold coordinates in 16 bits
PHOTO_BYTES = 1_000_000_000
LABEL_FILE_BYTES = 512_000_000  # one COCO or CVAT file holds a whole dataset
TEXT_FILE_BYTES = 16_000_000
YAML_BYTES = 1_000_000
OBJECTS_PER_PHOTO = 20_000
VERTICES = 100_000
CLASSES = 10_000
OUTPUTS_PER_PHOTO = 10_000
STEPS = 100


def check_size(width: int, height: int) -> None:
    if max(width, height) > SIDE or width * height > PIXELS:
        raise Fault(
            f"{width}x{height} pixels is over the limit of {PIXELS:,} pixels, or {SIDE:,} a side",
            "Shrink the picture or cut it into tiles.",
        )
