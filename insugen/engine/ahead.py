"""Small outputs, made while each photo is decoded for the split, so that it is decoded only once.

They wait in a temporary file, which nothing that stops the run can leave behind.
"""

import os
import pickle
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from insugen.dataset import Photo
from insugen.engine.guards import free_bytes, holds_foreign_files, nearest_folder
from insugen.engine.job import Job, Made
from insugen.errors import Fault
from insugen.operators.picture import StoredPicture
from insugen.outlines.outliner import Outliner
from insugen.parallel import Workers, pool_lock
from insugen.sources.fingerprints import Fingerprint, fingerprint, fingerprint_of_decoded, looking

_MOST_PIXELS = 1_500_000_000  # of all outputs; a longer run must not lose its work to a kill

type _Place = tuple[int, int]  # the start and the length of a photo's part of the file


class Ahead:
    def __init__(self, job: Job, outliner: Outliner, file: IO[bytes]) -> None:
        self._job, self._outliner, self._file = job, outliner, file
        self._turn = pool_lock()  # workers share the file's position
        self._places: dict[str, _Place | None] = {}

    @staticmethod
    def open(
        job: Job, outliner: Outliner, photos: Sequence[Photo], out: Path, stack: ExitStack
    ) -> Ahead | None:
        """None where it would not pay, or could not be done."""
        with suppress(OSError):
            fits = sum(map(job.planned_pixels, photos)) < min(_MOST_PIXELS, free_bytes(out) / 6)
            if fits and outliner.method != "sam" and not holds_foreign_files(out):
                # Hidden, since on Windows it has a name for as long as it is open.
                file = TemporaryFile(buffering=0, prefix=".", dir=nearest_folder(out))  # noqa: SIM115
                return Ahead(job, outliner, stack.enter_context(file))
        return None

    def fingerprints(self, photos: Sequence[Photo], workers: Workers) -> list[Fingerprint]:
        found = looking(self._look, photos, workers)
        self._places = {photo.source: place for photo, (_, place) in zip(photos, found, strict=True)}
        return [one for one, _ in found]

    def recall(self, photo: Photo) -> Made | None:
        if not (place := self._places.get(photo.source)):
            return None
        with self._turn:
            self._file.seek(place[0])
            data = self._file.read(place[1])
        return pickle.loads(data)

    def _look(self, photo: Photo) -> tuple[Fingerprint, _Place | None]:
        with suppress(Fault, MemoryError, OSError):  # the usual way meets the same, and names the photo
            made = self._job.make(photo, self._outliner)
            assert made.source and isinstance(made.source.picture, StoredPicture)
            outputs = [replace(one, sample=one.sample.with_image(one.sample.image)) for one in made.outputs]
            data = pickle.dumps(made._replace(source=None, outputs=outputs))
            with self._turn:
                start, length = self._file.seek(0, os.SEEK_END), self._file.write(data)
            place = (start, length) if length == len(data) else None  # a full disk cuts a write short
            return fingerprint_of_decoded(photo, made.source.picture), place
        return fingerprint(photo, look=True), None
