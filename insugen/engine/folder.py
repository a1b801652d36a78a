"""An output folder that survives kills and full disks, and never loses a file that a user changed.

Files are written under temporary names, entered in a journal with their digests, and only then
renamed. So every file with a final name is whole, and the journal knows whether it is still ours.
"""

from __future__ import annotations

import os
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import filelock
import orjson
import xxhash

from insugen.errors import InsugenError, UsageError, counted, listed
from insugen.manifest import STATE_FOLDER, json_lines


class Staged(NamedTuple):
    name: str  # relative to the output folder
    temporary: str
    digest: str


def stage(scratch: Path, name: str, data: bytes | str) -> Staged:
    """Write under a temporary name. Workers call this; only the parent commits."""
    data = data.encode() if isinstance(data, str) else data
    temporary = f"{scratch}{os.sep}{uuid.uuid4().hex}"
    with open(temporary, "wb") as file:  # noqa: PTH123 (pathlib is slow at this rate)
        file.write(data)
    return Staged(name, temporary, xxhash.xxh3_64_hexdigest(data))


def check_apart(out: Path, sources: Sequence[Path]) -> None:
    """An output may lie inside its source only in a folder of its own, which reading then passes over."""
    if out.exists() and not out.is_dir():
        raise UsageError(f"-o: {out} is a file, not a folder.")
    for source in sources:
        if source.resolve().is_relative_to(out.resolve()):
            raise UsageError(f"-o: {out} holds the source, which is never changed. Choose another folder.")
        if out.resolve().is_relative_to(source.resolve()) and _has_files(out) and not _is_ours(out):
            raise UsageError(
                f"-o: {out} is a part of the source, which is never changed. Choose a new folder."
            )


def _has_files(folder: Path) -> bool:
    return any(folder.glob("[!.]*"))


def _is_ours(folder: Path) -> bool:
    return (folder / STATE_FOLDER / "journal.jsonl").exists()


def check_report_path(path: Path) -> None:
    """A page may replace an earlier page of insugen's, but no other file."""
    if path.exists() and not (
        path.is_file() and b'name="generator" content="insugen"' in path.read_bytes()[:1000]
    ):
        raise UsageError(f"--report: {path} exists and is not one of insugen's reports. Choose another name.")


def write_report(path: Path, page: str) -> None:
    temporary = path.with_name(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.write_text(page, "utf-8", "backslashreplace")
        temporary.replace(path)
    except OSError as error:
        with suppress(OSError):
            temporary.unlink()
        raise InsugenError(f"Cannot write {path}: {error.strerror}.") from None


def free_bytes(out: Path) -> int:
    return shutil.disk_usage(next(folder for folder in (out, *out.parents) if folder.exists())).free


@contextmanager
def open_output(path: Path, run: Mapping[str, Any], overwrite: bool) -> Iterator[OutputFolder]:
    """Lock the folder for the run that `run` describes: start it, resume it, or replace another."""
    try:
        if _has_files(path) and not _is_ours(path) and not overwrite:
            raise UsageError(
                f"{path} holds files that insugen did not write. Choose an empty folder, or pass --overwrite "
                "to write beside them."
            )
        (path / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path / STATE_FOLDER / "lock", timeout=0.5):
            folder = OutputFolder(path)
            try:
                folder.start(orjson.loads(orjson.dumps(run)), overwrite)
                yield folder
                folder.tidy_journal()
            finally:
                shutil.rmtree(folder.scratch, ignore_errors=True)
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


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.scratch = path / STATE_FOLDER / "partial"
        self.edited: list[str] = []  # files left alone because someone changed them
        self._journal = path / STATE_FOLDER / "journal.jsonl"
        self._run: Mapping[str, Any] = {}
        self._entries: dict[str, dict[str, Any]] = {}
        self._digests: dict[str, set[str]] = defaultdict(set)
        self._made: set[str] = set()

    def start(self, run: Mapping[str, Any], overwrite: bool) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(exist_ok=True)  # a cluster's workers may still be writing for a killed run
        if self._journal.exists():
            self._load()
        if {**self._run, "insugen_version": None} != {**run, "insugen_version": None}:  # an upgrade resumes
            if self._entries and not overwrite:
                raise UsageError(
                    f"{self.path} holds a run that differs from this one in: {_difference(self._run, run)}. "
                    "Pass --overwrite to replace it, or choose another folder."
                )
            self._clear()
            self._run = run
            self.tidy_journal()

    def _load(self) -> None:
        data = self._journal.read_bytes()
        whole = data[: data.rfind(b"\n") + 1]
        if len(whole) < len(data):
            os.truncate(self._journal, len(whole))  # a kill cut the last line short
        try:
            self._run, *entries = map(orjson.loads, whole.splitlines())
            for entry in entries:
                self._remember(entry)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UsageError(f"{self._journal} is damaged. Choose another folder.") from None

    def _remember(self, entry: dict[str, Any]) -> None:
        self._entries[entry["key"]] = entry
        for name, digest in entry["files"].items():
            self._digests[name].add(digest)

    def _is_unedited(self, name: str) -> bool:
        path = self.path / name
        return path.is_file() and xxhash.xxh3_64_hexdigest(path.read_bytes()) in self._digests.get(name, ())

    def _clear(self) -> None:
        inside = (name for name in self._digests if not {"..", "/"} & set(PurePosixPath(name).parts))
        present = [name for name in inside if (self.path / name).exists()]
        # New pictures under a corrected label would make it wrong, so nothing is touched.
        if edited := [name for name in present if not self._is_unedited(name)]:
            raise UsageError(
                f"{counted(len(edited), 'file')} in {self.path} changed after insugen wrote there, and "
                f"edits are never replaced: {listed(edited)}. Choose another folder, or move them away."
            )
        for name in present:
            (self.path / name).unlink()
        for folder in sorted(
            {parent for name in present for parent in PurePosixPath(name).parents[:-1]}, reverse=True
        ):
            with suppress(OSError):  # the user's own files are in it
                (self.path / folder).rmdir()
        self._entries.clear()
        self._digests.clear()

    def is_finished(self, key: str) -> bool:
        """Whether `key` was committed and all of its files are still there."""
        return key in self._entries and all(
            (self.path / name).exists() for name in self._entries[key]["files"]
        )

    def note(self, key: str) -> Any:
        return self._entries[key]["note"] if key in self._entries else None

    def commit(self, key: str, files: Sequence[Staged], note: Any = None) -> None:
        moves = []
        for file in files:
            target = f"{self.path}{os.sep}{file.name}"
            if os.path.lexists(target) and not self._is_unedited(file.name):
                if file.name not in self._digests:
                    raise UsageError(
                        f"{target} was not written by insugen and is never replaced. Move it away."
                    )
                self.edited.append(file.name)
            else:
                moves.append((file, target))
        entry = {"key": key, "files": {file.name: file.digest for file in files}, "note": note}
        with self._journal.open("ab") as journal:
            journal.write(json_lines([entry]))
        self._remember(entry)
        for file, target in moves:
            if (folder := file.name.rpartition("/")[0]) not in self._made:
                (self.path / folder).mkdir(parents=True, exist_ok=True)
                self._made.add(folder)
            os.replace(file.temporary, target)  # noqa: PTH105

    def write(self, files: Mapping[str, bytes | str]) -> None:
        for name, data in files.items():
            self.commit(f"/{name}", [stage(self.scratch, name, data)])

    def tidy_journal(self) -> None:
        """One line a key, in order, so that a resumed run ends with the same bytes as an unbroken one."""
        temporary = self.scratch / "journal"
        with temporary.open("wb") as journal:
            for line in [self._run, *(self._entries[key] for key in sorted(self._entries))]:
                journal.write(json_lines([line]))
        temporary.replace(self._journal)


def _difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    def flat(run: Mapping[str, Any]) -> dict[str, Any]:
        options = {
            f"--{name.replace('_', '-')}": value
            for name, value in (run.get("options", {}) | run.get("data_options", {})).items()
        }
        return {
            name.replace("_", " "): value for name, value in run.items() if "options" not in name
        } | options

    before, after = flat(old), flat(new)
    changed = [
        name for name in after | before if before.get(name) != after.get(name) and name != "insugen version"
    ]
    return "command" if "command" in changed else listed(changed)
