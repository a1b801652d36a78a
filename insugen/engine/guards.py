"""Checks, before anything is written, that a run cannot harm its own inputs or a user's files."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from insugen.errors import InsugenError, UsageError
from insugen.files import write_atomically
from insugen.manifest import STATE_FOLDER


def check_apart(out: Path, sources: Iterable[Path]) -> None:
    """Refuse an `out` that holds any of these files or folders, however they are linked or spelled.

    An output may lie inside its source only in a folder of its own, which reading then passes over.
    """
    if not out.exists():
        return
    if not out.is_dir():
        raise UsageError(f"-o: {out} is a file, not a folder.")
    linked = (Path(top, name) for top, folders, _ in os.walk(out) for name in folders)
    outputs = {_file_number(folder) for folder in (out, *filter(Path.is_symlink, linked))}
    # Photos share few folders, so each folder is followed once.
    places = {path if path.is_symlink() or path.is_dir() else path.parent: path for path in sources}
    is_foreign = holds_foreign_files(out)
    for place, source in places.items():
        real = place.resolve()
        if any(_file_number(folder) in outputs for folder in (real, *real.parents) if folder.exists()):
            raise UsageError(
                f"-o: {out} holds the source ({source.resolve()}), which is never changed. "
                "Choose another folder."
            )
        if is_foreign and place == source and out.resolve().is_relative_to(real):
            raise UsageError(
                f"-o: {out} is a part of the source, which is never changed. Choose a new folder."
            )


def _file_number(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def holds_foreign_files(folder: Path) -> bool:
    """Whether the folder has files, and is not one of insugen's."""
    return any(folder.glob("[!.]*")) and not (folder / STATE_FOLDER / "journal.jsonl").exists()


def check_report_path(path: Path) -> None:
    """A page may replace an earlier page of insugen's, but no other file."""
    if path.exists() and not (
        path.is_file() and b'name="generator" content="insugen"' in path.read_bytes()[:1000]
    ):
        raise UsageError(f"{path} exists and is not one of insugen's reports. Choose another name.")


def write_report(path: Path, page: str) -> None:
    try:
        write_atomically(path, page)
    except OSError as error:
        raise InsugenError(f"Cannot write {path}: {error.strerror}.") from None


def nearest_folder(out: Path) -> Path:
    """`out`, or if that is yet to be made, the one that it will lie in."""
    return next(folder for folder in (out, *out.parents) if folder.exists())


def free_bytes(out: Path) -> int:
    return shutil.disk_usage(nearest_folder(out)).free
