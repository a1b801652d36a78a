"""An output folder that survives kills and full disks, and never loses a file that a user changed.

Files are written under temporary names, entered in the journal with their digests, and only then
renamed. So every file with a final name is whole, and the journal knows whether it is still ours.
A run that replaces another is written aside, and takes its place once it is complete.
"""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import filelock
import msgspec
import xxhash

from insugen.engine.guards import holds_foreign_files
from insugen.engine.journal import Entry, Journal
from insugen.errors import InsugenError, UsageError, counted, listed
from insugen.files import write_temporary
from insugen.manifest import MANIFEST_FILE, STATE_FOLDER
from insugen.sources.decisions import read_decisions

_VERSION = "insugen_version"


class Staged(NamedTuple):
    name: str  # relative to the output folder
    temporary: str
    digest: str


def stage(scratch: Path, name: str, data: bytes | str) -> Staged:
    """Write under a temporary name. Workers call this; only the parent commits."""
    data = data.encode() if isinstance(data, str) else data
    return Staged(name, write_temporary(scratch, data), xxhash.xxh3_64_hexdigest(data))


@contextmanager
def open_output(
    path: Path, run: Mapping[str, Any] | None, overwrite: bool = False, may_differ: Collection[str] = ()
) -> Iterator[OutputFolder]:
    """Lock the folder for the run that `run` describes: start it, continue it, or replace another.

    Args:
        run: all that decides the output's bytes. None opens the folder's own run, whatever it is.
        may_differ: the keys of `run` in which the run that is continued may differ.
    """
    try:
        if holds_foreign_files(path) and not overwrite:
            raise UsageError(
                f"{path} holds files that insugen did not write. Choose an empty folder, or pass --overwrite "
                "to write beside them."
            )
        (path / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path / STATE_FOLDER / "lock", timeout=0.5):
            folder, aside = OutputFolder(path, path), OutputFolder(path / STATE_FOLDER / "next", path)
            if aside.journal.run and aside.journal.run == folder.journal.run:
                folder.move_in(aside)  # a kill came while it was being moved
            run = msgspec.json.decode(msgspec.json.encode(folder.journal.run if run is None else run))
            # A later version finishes a run, but --overwrite asks for that version's own pictures.
            changed = differences(folder.journal.run, run, {*may_differ, *(() if overwrite else [_VERSION])})
            if not changed or folder.is_empty:
                with folder.writing(run, afresh=bool(changed)):
                    yield folder
                return
            if not overwrite:
                raise UsageError(
                    f"{path} holds a run that differs from this one in: {listed(changed)}. "
                    "Pass --overwrite to replace it, or choose another folder."
                )
            folder.check_replaceable()
            with aside.writing(run, afresh=aside.journal.run != run):
                yield aside
            folder.replace_with(aside)
    except filelock.Timeout:
        raise UsageError(
            f"Another insugen run is writing to {path}. Wait for it, or choose another folder."
        ) from None
    except UnicodeEncodeError:
        raise InsugenError("A file name cannot be written in this locale. Set PYTHONUTF8=1.") from None
    except OSError as error:
        raise InsugenError(
            f"Cannot write to {path}: {error.strerror or error}. Once that is mended, the same command "
            "finishes the job."
        ) from None


def differences(old: Mapping[str, Any], new: Mapping[str, Any], but: Collection[str] = ()) -> list[str]:
    """In users' words. An option that one side lacks counts as not given."""

    def flat(run: Mapping[str, Any]) -> dict[str, Any]:
        options = run.get("options", {}) | run.get("data_options", {})
        facts = {name: value for name, value in run.items() if "options" not in name and name not in but}
        return {name.replace("_", " "): value for name, value in facts.items()} | {
            f"--{name.replace('_', '-')}": value for name, value in options.items()
        }

    before, after = flat(old), flat(new)
    changed = [name for name in after | before if before.get(name) != after.get(name)]
    return ["command"] if "command" in changed else changed


class OutputFolder:
    def __init__(self, path: Path, out: Path) -> None:
        self.path = path  # where the files are while the run lasts
        self.out = out  # where they end up
        self.scratch = path / STATE_FOLDER / "partial"
        self.journal = Journal(path)
        self.edited: list[str] = []  # files left alone because someone changed them
        self._made: set[str] = set()

    @property
    def is_empty(self) -> bool:
        return not self.journal.entries

    @contextmanager
    def writing(self, run: Mapping[str, Any], afresh: bool) -> Iterator[None]:
        shutil.rmtree(self.scratch, ignore_errors=True)
        # A cluster's workers may still be writing there for a killed run.
        self.scratch.mkdir(parents=True, exist_ok=True)
        try:
            if afresh:
                self._remove(self.journal.digests)
                self.journal.restart(run, {})
            else:
                self.journal.drop_torn_line()
            yield
            self.journal.restart(run, self.journal.entries)
        finally:
            shutil.rmtree(self.scratch, ignore_errors=True)

    def is_finished(self, key: str, made_of: str | None = None) -> bool:
        """Whether `key` was committed from the same input, and all of its files are still there."""
        entry = self.journal.entries.get(key)
        if entry is None or entry.made_of != made_of:
            return False
        return all((self.path / name).exists() for name in entry.files)

    def note(self, key: str) -> Any:
        entry = self.journal.entries.get(key)
        return entry and entry.note

    def edits(self, names: Iterable[str]) -> list[str]:
        """Those of these files that are there, and are not as insugen wrote them."""

        def is_ours(name: str) -> bool:
            path, digests = self.path / name, self.journal.digests.get(name, ())
            return path.is_file() and xxhash.xxh3_64_hexdigest(path.read_bytes()) in digests

        return [name for name in names if os.path.lexists(f"{self.path}{os.sep}{name}") and not is_ours(name)]

    def commit(self, key: str, files: Sequence[Staged], note: Any = None, made_of: str | None = None) -> None:
        entry = Entry(key, {file.name: file.digest for file in files}, note, made_of)
        self._check_not_foreign(edited := self.edits(entry.files))
        self.edited += edited
        if earlier := self.journal.entries.get(key):
            self._remove(earlier.files.keys() - entry.files.keys())
        self.journal.append(entry)
        for file in files:
            if file.name not in edited:
                self._move(file.temporary, file.name)

    def write(self, files: Mapping[str, bytes | str]) -> None:
        for name, data in files.items():
            self.commit(f"/{name}", [stage(self.scratch, name, data)])

    def withdraw(self, names: Iterable[str]) -> None:
        """Remove files that `write` made, unless they were edited."""
        for name in names:
            if f"/{name}" in self.journal.entries and not self.edits([name]):
                self._remove([name])
                del self.journal.entries[f"/{name}"]

    def check_replaceable(self) -> None:
        if read_decisions(self.path).latest:
            raise UsageError(
                f"{self.path} holds reviewed labels, which are never replaced. Choose another folder."
            )
        # New pictures under a corrected label would make it wrong, so nothing is touched.
        if edited := self.edits(self.journal.digests):
            raise UsageError(
                f"{counted(len(edited), 'file')} in {self.path} changed after insugen wrote there, and "
                f"edits are never replaced: {listed(edited)}. Choose another folder, or move them away."
            )

    def replace_with(self, complete: OutputFolder) -> None:
        self.check_replaceable()
        self._check_not_foreign(self.edits(complete.journal.digests.keys() - self.journal.digests.keys()))
        self._remove([MANIFEST_FILE, *self.journal.digests])
        self.journal.restart(complete.journal.run, complete.journal.entries)
        self.move_in(complete)

    def move_in(self, complete: OutputFolder) -> None:
        # The manifest comes last, because its presence says that the run is complete.
        for name in sorted(complete.journal.digests, key=MANIFEST_FILE.__eq__):
            if (complete.path / name).exists():
                self._move(complete.path / name, name)
        shutil.rmtree(complete.path)

    def _check_not_foreign(self, edited: Iterable[str]) -> None:
        for name in edited:
            if name not in self.journal.digests:
                raise UsageError(
                    f"{self.path / name} was not written by insugen and is never replaced. Move it away."
                )

    def _move(self, source: str | Path, name: str) -> None:
        if (folder := name.rpartition("/")[0]) not in self._made:
            (self.path / folder).mkdir(parents=True, exist_ok=True)
            self._made.add(folder)
        os.replace(source, f"{self.path}{os.sep}{name}")  # noqa: PTH105 (pathlib is slow at this rate)

    def _remove(self, names: Iterable[str]) -> None:
        """Only the journal's own files, and none that a forged journal places outside the folder."""
        inside = [
            n for n in names if n in self.journal.digests and not {"..", "/"} & set(PurePosixPath(n).parts)
        ]
        for name in inside:
            (self.path / name).unlink(missing_ok=True)
        for folder in sorted(
            {up for name in inside for up in PurePosixPath(name).parents[:-1]}, reverse=True
        ):
            with suppress(OSError):  # other files are in it
                (self.path / folder).rmdir()
                self._made.discard(str(folder))
