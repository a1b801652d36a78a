"""The sharpest frame of each interval of a video."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import cv2

from insugen import images, limits
from insugen.errors import DataError, Fault, UsageError
from insugen.images import Pixels

_JUDGED_AT = 960  # pixels across: enough to show motion blur, and sensor noise is averaged away


@dataclass(frozen=True)
class Frame:
    milliseconds: int
    sharpness: float
    bgr: Pixels

    @property
    def pixels(self) -> Pixels:
        return cv2.cvtColor(self.bgr, cv2.COLOR_BGR2RGB)


class Video:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise UsageError(f"{path} is not a video file.")
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # faults are reported in plain words below
        level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        self._capture = cv2.VideoCapture(os.fspath(path), cv2.CAP_FFMPEG)
        cv2.utils.logging.setLogLevel(level)
        if not self._capture.isOpened() or path.suffix.lower() == ".txt":  # FFmpeg would draw the text
            raise DataError(f"{path} cannot be decoded as a video. Check that a player shows it.")
        try:
            limits.check_size(
                *(int(self._capture.get(p)) for p in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
            )
        except Fault as fault:
            raise DataError(f"{path}: {fault}") from None
        self.stated_frames = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        self._frame_time = 1000 / (self._capture.get(cv2.CAP_PROP_FPS) or 25)
        self.frames_read = self.last_time = 0

    @property
    def ended_early(self) -> bool:
        """By frames and by time, since the stated count is only an estimate where the rate varies."""
        reached = max(self.frames_read, self.last_time / self._frame_time + 1)
        return not self.frames_read or reached < 0.95 * self.stated_frames - 2

    def frames(self) -> Iterator[Frame]:
        while (read := self._capture.read())[0]:
            stated = round(self._capture.get(cv2.CAP_PROP_POS_MSEC))
            # Raw streams carry no times.
            counted = self.last_time + max(1, round(self._frame_time)) if self.frames_read else 0
            self.last_time = stated if stated > self.last_time else counted
            self.frames_read += 1
            yield Frame(self.last_time, sharpness(read[1]), read[1])
        self._capture.release()


def sharpness(bgr: Pixels) -> float:
    grey = images.shrink(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), _JUDGED_AT)
    return float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1][0, 0])


def sharpest(frames: Iterator[Frame], seconds: float) -> Iterator[Frame]:
    for _, interval in groupby(frames, lambda frame: frame.milliseconds // round(1000 * seconds)):
        yield max(interval, key=lambda frame: frame.sharpness)
