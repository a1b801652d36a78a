"""Paths, and writing a file so that it is never seen half done."""

import os
import uuid
from pathlib import Path


def absolute(path: str | Path) -> Path:
    # Links stay as they are: labels may lie beside a link to their photo.
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


def printable(name: str) -> str:
    """A file name with the bytes that are not UTF-8 escaped."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def write_temporary(folder: Path, data: bytes | str) -> str:
    """Write a hidden file with a fresh name, and return its path. `os.replace` then puts it in place."""
    temporary = f"{folder}{os.sep}.{uuid.uuid4().hex}"
    try:
        with open(temporary, "wb") as file:  # noqa: PTH123 (pathlib is slow at thousands a second)
            file.write(data.encode(errors="backslashreplace") if isinstance(data, str) else data)
    except BaseException:
        Path(temporary).unlink(missing_ok=True)
        raise
    return temporary


def write_atomically(path: Path, data: bytes | str) -> None:
    """After a kill or a full disk, `path` holds either its old content or all of the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Path(write_temporary(path.parent, data)).replace(path)
