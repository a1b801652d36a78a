"""frames: photos to label from an inspection video."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from insugen import choices, images
from insugen import progress as bars
from insugen.engine.folder import open_output
from insugen.engine.guards import check_apart
from insugen.engine.planning import safe_stem
from insugen.errors import DataError, UsageError, check_choice, check_number, counted
from insugen.files import absolute, printable
from insugen.manifest import (
    MANIFEST_FILE,
    RUN_FILE,
    indented_json,
    json_lines,
    run_header,
)
from insugen.report.run_page import frames_page
from insugen.sources import similarity
from insugen.sources.folder import LABEL_SUFFIXES
from insugen.video import Frame, Video, sharpest

# A split keeps each clip whole. One clip for the whole video would leave nothing to split.
CLIP_MILLISECONDS = 30_000
_REPEAT = 0.8  # `likeness` from which a frame shows nothing new
_REPEAT_SHIFT = 4  # within this many thumbnail pixels, a sixteenth of the picture


@dataclass
class Frames:
    out: Path
    records: list[dict[str, Any]] = field(default_factory=list)  # the manifest's lines
    frames_read: int = 0
    repeats: int = 0

    def summary(self) -> list[tuple[str, str]]:
        clips = counted(len({record["clip"] for record in self.records}), "clip")
        return [
            ("Read", counted(self.frames_read, "frame")),
            ("Dropped", counted(self.repeats, "near-repeat")),
            ("Written", f"{counted(len(self.records), 'photo')} in {clips}"),
        ]


def frames(
    video: str | Path,
    out: str | Path,
    *,
    every: float = 1.0,
    image_format: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Frames:
    """Write the sharpest frame of every `every` seconds, unless it repeats an earlier one."""
    check_number("every", every, 0.001, 3600)
    check_choice("image-format", image_format, choices.IMAGE_FORMATS)
    path, result, suffix = absolute(video), Frames(absolute(out)), image_format or "jpg"
    source, name = Video(path), printable(path.name)
    check_apart(result.out, [path])
    if overwrite:
        _refuse_if_labelled(result.out)
    run = run_header("frames") | {
        "options": {"every": float(every), "image_format": suffix},
        "source": {"name": name, "digest": _digest(path)},
    }
    with open_output(result.out, run, overwrite) as folder, bars.shown(progress):
        folder.write({RUN_FILE: indented_json(run)})
        read = bars.track(source.frames(), source.stated_frames or None, "frames", "frames")
        for frame, clip in _new_views(sharpest(read, every), result):
            file = f"{safe_stem(name)[:40]}__clip{clip:03}_{frame.milliseconds:08}ms.{suffix}"
            if not folder.is_finished(f"/{file}"):
                folder.write(
                    {file: (images.encode_png if suffix == "png" else images.encode_jpeg)(frame.pixels)}
                )
            height, width = frame.bgr.shape[:2]
            place = {"time": frame.milliseconds / 1000, "clip": clip, "sharpness": round(frame.sharpness, 2)}
            result.records.append({"file": file, "source": name, **place, "width": width, "height": height})
        result.frames_read = source.frames_read
        folder.write({"report.html": frames_page(result.summary(), result.records, folder.path)})
        folder.write({MANIFEST_FILE: json_lines(result.records)})
    if source.ended_early:
        raise DataError(
            f"{video} is truncated or damaged: it ends after {source.frames_read:,} of its "
            f"{source.stated_frames:,} frames. The photos from before that are in {out}."
        )
    return result


def _digest(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            digest.update(block)
    return digest.hexdigest()


def _refuse_if_labelled(out: Path) -> None:
    for file in out.rglob("*__clip*ms*"):
        if file.suffix.lower() in LABEL_SUFFIXES:
            raise UsageError(f"{file} labels a photo that --overwrite would delete. Choose another folder.")


def _new_views(candidates: Iterator[Frame], result: Frames) -> Iterator[tuple[Frame, int]]:
    """The frames that repeat no earlier one, each with its clip's number."""
    signatures, descriptors = list[np.ndarray](), list[np.ndarray]()
    clip, clip_start = 1, 0
    for frame in candidates:
        small = images.shrink(frame.pixels, 256)
        signature, descriptor = similarity.signature(small), similarity.descriptor(small)
        # A drone may come back to a view, so the most alike earlier frames count beside the last one.
        earlier = [-1, *np.argsort(np.array(descriptors) @ descriptor)[-3:]] if descriptors else []
        if any(
            similarity.likeness(signature, signatures[index], _REPEAT_SHIFT) >= _REPEAT
            or np.array_equal(signature, signatures[index])
            for index in earlier
        ):
            result.repeats += 1
            continue
        # A clip ends only where the view has moved on, or else after twice its time.
        overdue = (frame.milliseconds - clip_start) / CLIP_MILLISECONDS
        if signatures and overdue >= 1 + (similarity.likeness(signature, signatures[-1]) >= similarity.NEAR):
            clip, clip_start = clip + 1, frame.milliseconds
        signatures.append(signature)
        descriptors.append(descriptor)
        yield frame, clip
