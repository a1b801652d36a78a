"""What a worker does with one photo."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import xxhash

from insugen.dataset import Photo
from insugen.engine.ahead import Ahead
from insugen.engine.folder import Staged, stage
from insugen.engine.guards import free_bytes
from insugen.engine.job import Job
from insugen.engine.layouts import Output
from insugen.errors import UNREADABLE, Fault, InsugenError, Problem
from insugen.manifest import ImageRecord, InstanceRecord
from insugen.outlines.outliner import Outliner
from insugen.report import parts

LOST_LABELS = "labels out of frame or hidden"


@dataclass
class Done:
    source: str
    files: list[Staged] = field(default_factory=list)
    records: list[ImageRecord] = field(default_factory=list)
    origins: Counter[str] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)
    thumbnails: dict[str, str] = field(default_factory=dict)
    failure: Problem | None = None


class Named(NamedTuple):
    photo: Photo
    stem: str  # of its outputs' names


@dataclass(frozen=True)
class Work:
    """A cluster is sent it, so it holds other photos only if a step needs them."""

    job: Job
    outliner: Outliner
    shown: float  # the share of the outputs that get a thumbnail for the report
    ahead: Ahead | None = None

    def process(self, scratch: Path, named: Named) -> Done:
        photo, done = named.photo, Done(named.photo.source)
        try:
            for files in self._files(*named, done):
                done.files += [stage(scratch, name, data) for name, data in files.items()]
        except Fault as fault:
            return Done(photo.source, failure=fault.problem(UNREADABLE, photo.source))
        except MemoryError:
            cause, remedy = "there is too little memory for this photo", "Run again with fewer --jobs."
            return Done(photo.source, failure=Problem("error", UNREADABLE, photo.source, cause, remedy))
        done.records.sort(key=self.job.place)
        return done

    def _files(self, photo: Photo, stem: str, done: Done) -> Iterator[dict[str, bytes | str]]:
        """One output's at a time, so that a worker holds few pictures."""
        layout = self.job.layout
        made = (self.ahead and self.ahead.recall(photo)) or self.job.make(photo, self.outliner)
        for output in made.outputs:
            done.records.append(record := _record(photo, output))
            made.dropped[LOST_LABELS] += output.expected - len(output.sample.instances)
            yield layout.image_files(photo, "__".join([stem, *output.tags]), output, record)
            is_shown = xxhash.xxh32_intdigest(record.file.encode()) < self.shown * 2**32
            if is_shown and (picture := layout.shown(output)):
                done.thumbnails[record.file] = parts.data_url(picture.thumbnail(parts.THUMBNAIL))
        done.origins, done.dropped = made.origins, made.dropped

    def check_space(self, photos: Sequence[Photo], out: Path) -> None:
        """Refuse a run that cannot fit. Only where that is in doubt are a few outputs made to measure."""
        pixels, free = sum(map(self.job.planned_pixels, photos)), free_bytes(out)
        if 3 * pixels < free:
            return
        size = area = 0
        for photo in photos[:: max(1, len(photos) // 6)]:
            done = Done(photo.source)
            try:
                for files in islice(self._files(photo, "sample", done), 9):
                    size += sum(map(len, files.values()))
                    area += done.records[-1].width * done.records[-1].height
            except Fault:
                continue
        if area and (needed := pixels * size / area) > free:
            raise InsugenError(
                f"The output needs about {needed / 1e6:,.0f} MB, but the disk of {out} has "
                f"{free / 1e6:,.0f} MB free. Free some space, choose another disk, or ask for fewer pictures."
            )


def _record(photo: Photo, output: Output) -> ImageRecord:
    """Without its `file`, which the layout gives it."""
    assert photo.split and photo.identity and photo.group
    sample = output.sample
    return ImageRecord(
        file="",
        source=photo.source,
        split=photo.split,
        variant=output.variant,
        matrix=None if sample.matrix is None else (sample.matrix.round(10) + 0.0).tolist(),
        **output.fields,
        width=sample.size[0],
        height=sample.size[1],
        photo=photo.identity,
        group=photo.group,
        reviewed=photo.reviewed,
        predicted=photo.predicted,
        instances=[InstanceRecord.of(instance) for instance in sample.instances],
    )
