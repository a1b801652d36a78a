"""An output folder's journal: a line that describes the run, then a line for each piece of finished work."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from insugen.errors import UsageError
from insugen.files import write_atomically
from insugen.manifest import STATE_FOLDER, json_lines


class Entry(msgspec.Struct, omit_defaults=True):
    key: str  # a photo's source, or "/" and the name of a file that belongs to the whole run
    files: dict[str, str]  # each file's digest, by name
    note: Any = None
    made_of: str | None = None  # a digest of the input, to notice that it changed


class Journal:
    def __init__(self, folder: Path) -> None:
        self.path = folder / STATE_FOLDER / "journal.jsonl"
        self.run: Mapping[str, Any] = {}
        self.entries: dict[str, Entry] = {}
        # A file is entered before it is renamed, so after a kill it may still have an earlier digest.
        self.digests: dict[str, set[str]] = defaultdict(set)
        self._whole = 0  # bytes, up to a last line that a kill cut short
        if self.path.exists():
            self._read()

    def _read(self) -> None:
        data = self.path.read_bytes()
        self._whole = data.rfind(b"\n") + 1
        first, _, rest = data[: self._whole].partition(b"\n")
        try:
            self.run = msgspec.json.decode(first, type=dict)
            for entry in msgspec.json.Decoder(Entry).decode_lines(rest):
                self._remember(entry)
        except msgspec.DecodeError:
            raise UsageError(f"{self.path} is damaged. Choose another folder.") from None

    def drop_torn_line(self) -> None:
        if self.path.exists():
            os.truncate(self.path, self._whole)

    def _remember(self, entry: Entry) -> None:
        self.entries[entry.key] = entry
        for name, digest in entry.files.items():
            self.digests[name].add(digest)

    def append(self, entry: Entry) -> None:
        with self.path.open("ab") as file:
            file.write(json_lines([entry]))
        self._remember(entry)

    def restart(self, run: Mapping[str, Any], entries: Mapping[str, Entry]) -> None:
        """One line a key, in order, so that a resumed run ends with the same bytes as an unbroken one."""
        lines = [entries[key] for key in sorted(entries)]
        write_atomically(self.path, json_lines([run, *lines]))
        self.run, self.entries, self.digests = run, {}, defaultdict(set)
        for entry in lines:
            self._remember(entry)
