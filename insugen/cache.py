"""What earlier commands worked out about a photo, kept in the user's cache folder by the photo's content."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from insugen.files import write_atomically


def entry(kind: str, photo: bytes, *asked: Any) -> Path:
    """The file for a result that follows from a photo's file and from what is `asked`, and from no more."""
    digest = xxhash.xxh3_128(photo)
    digest.update(msgspec.json.encode(asked, enc_hook=float))
    return Path(os.environ.get("INSUGEN_CACHE") or _users_folder(), kind, f"{digest.hexdigest()}.json")


def recall(file: Path, shape: Any) -> Any:
    """None if it is not there, or is not of that type."""
    with suppress(OSError, ValueError):
        return msgspec.json.decode(file.read_bytes(), type=shape)
    return None


def remember(file: Path, value: Any) -> None:
    with suppress(OSError):  # a cache that cannot be written only costs time
        write_atomically(file, msgspec.json.encode(value, enc_hook=float))


@cache
def _users_folder() -> str:
    import platformdirs

    return platformdirs.user_cache_dir("insugen")
