"""Brings an output folder's label files and manifest up to the review's decisions."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec
import xxhash

from insugen.dataset import Photo
from insugen.engine.folder import OutputFolder
from insugen.errors import InsugenError, listed
from insugen.files import write_atomically
from insugen.manifest import MANIFEST_FILE, STATE_FOLDER, ImageRecord, json_lines, read_records
from insugen.review.folder import ReviewFolder
from insugen.sources.decisions import Written

BACKUP_FOLDER = f"{STATE_FOLDER}/before-review"


def modified_times(paths: Iterable[Path]) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in paths if path.exists()}


class LabelFiles:
    """`times` says when each label file had last been changed as the review read it."""

    def __init__(self, folder: ReviewFolder, times: Mapping[Path, int]) -> None:
        self._folder, self._times = folder, dict(times)
        self._output = OutputFolder(folder.path, folder.path)
        self._output.journal.drop_torn_line()
        self._records = read_records((folder.path / MANIFEST_FILE).read_bytes())
        self._photos = {photo.source: photo for photo in folder.dataset.photos}
        self._ours: set[Path] = set()
        self._adopt_edits()

    def _photo(self, record: ImageRecord) -> Photo | None:
        return self._photos.get(record.file if self._folder.in_place else record.source)

    def _adopt_edits(self) -> None:
        """A file for many photos is written whole, so what other tools changed there must be known."""
        folder, layout = self._folder, self._folder.layout()
        shared = self._records and not layout.label_files(self._records[0])
        files = {file for photo in folder.dataset.photos for file in photo.label_files} if shared else ()
        if not folder.in_place or not self._output.edits(
            f.relative_to(folder.path).as_posix() for f in files
        ):
            return
        edited = [
            (photo, record)
            for record in self._records
            if (photo := self._photo(record))
            and photo.instances != tuple(e.instance() for e in record.instances)
        ]
        with folder.lock:
            folder.save([(p, folder.labels_of(p)) for p, record in edited if not self._is_pending(record)])

    def _is_pending(self, record: ImageRecord) -> bool:
        decision = self._folder.decisions.of(record)
        return decision is not None and decision.number > self._folder.decisions.written

    def update(self) -> None:
        folder = self._folder
        with folder.lock:
            number, layout = folder.decisions.count, folder.layout()
            pending = [folder.decisions.applied_to(r) for r in self._records if self._is_pending(r)]
        if not pending:
            return
        changed = {record.file: record for record in pending}
        records = [changed.get(record.file, record) for record in self._records]
        # The class list comes before the files that number by it. Pictures that were removed stay out.
        files = {
            f"/{n}": {n: text} for n, text in layout.dataset_files(list(filter(self._photo, records))).items()
        }
        for record in pending:
            files[record.source] = files.get(record.source, {}) | layout.label_files(record)
        files[f"/{MANIFEST_FILE}"] = {MANIFEST_FILE: json_lines(records).decode()}
        self._check_untouched(name for group in files.values() for name in group)
        for key, group in files.items():
            for name, text in group.items():
                self._replace(key, name, text.encode())
        self._records = records
        folder.append([Written(number)])

    def _check_untouched(self, names: Iterable[str]) -> None:
        now = modified_times(self._folder.path / name for name in names)
        if touched := [path.name for path, time in now.items() if self._times.get(path, time) != time]:
            raise InsugenError(
                f"Another program changed {listed(touched)} during this review, so the label files are left "
                "as they are. Your decisions are saved. Start the review again to join them with that change."
            )

    def _replace(self, key: str, name: str, data: bytes) -> None:
        path, journal = self._folder.path / name, self._output.journal
        old = path.read_bytes() if path.exists() else None
        if old == data:
            return
        if old is not None and path not in self._ours and self._output.edits([name]):
            # It may hold more than insugen reads.
            write_atomically(self._folder.path / BACKUP_FOLDER / xxhash.xxh32_hexdigest(old) / name, old)
        if entry := journal.entries.get(key):
            # So that a later run on a grown source knows the file as insugen's, and may add to it.
            journal.append(
                msgspec.structs.replace(entry, files=entry.files | {name: xxhash.xxh3_64_hexdigest(data)})
            )
        write_atomically(path, data)
        self._ours.add(path)
        self._times |= modified_times([path])
