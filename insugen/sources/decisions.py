"""The log of what a person decided in `insugen review`, kept in the reviewed output folder.

A decision reaches the log before the page calls it saved. The label files and the manifest follow a moment
later, and a `Written` line then says how far they have come. So readers need only the decisions after it.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from insugen.dataset import Photo
from insugen.errors import DataError
from insugen.manifest import STATE_FOLDER, ImageRecord, InstanceRecord

DECISIONS_FILE = f"{STATE_FOLDER}/review.jsonl"


class Decision(msgspec.Struct, tag="decision", omit_defaults=True, kw_only=True):
    """All of one picture's labels after a change. A later decision replaces an earlier one."""

    number: int
    file: str | None  # as in the manifest; None while `review -o` has yet to copy the photo
    source: str
    reviewed: bool
    instances: list[InstanceRecord]
    rejected: list[InstanceRecord] = []  # kept so that they can be brought back

    def applied_to(self, record: ImageRecord) -> ImageRecord:
        return msgspec.structs.replace(record, instances=self.instances, reviewed=self.reviewed)

    def labelling(self, photo: Photo) -> Photo:
        instances = tuple(entry.instance() for entry in self.instances)
        return replace(photo, instances=instances, reviewed=self.reviewed)


class NewClass(msgspec.Struct, tag="class"):
    name: str


class Written(msgspec.Struct, tag="written"):
    """The label files and the manifest hold every decision up to this one."""

    number: int


@dataclass
class Decisions:
    latest: dict[tuple[str | None, str], Decision] = field(default_factory=dict)  # by file and source
    classes: list[str] = field(default_factory=list)  # those added in review, in their order
    count: int = 0
    written: int = 0

    def add(self, line: Decision | NewClass | Written) -> None:
        if isinstance(line, Decision):
            self.latest[line.file, line.source] = line
            self.count = line.number
        elif isinstance(line, NewClass):
            self.classes.append(line.name)
        else:
            self.written = line.number

    def on(self, file: str | None, source: str) -> Decision | None:
        return self.latest.get((file, source)) or self.latest.get((None, source))

    def of(self, record: ImageRecord) -> Decision | None:
        return self.on(record.file, record.source)

    def applied_to(self, record: ImageRecord) -> ImageRecord:
        decision = self.of(record)
        return decision.applied_to(record) if decision else record

    def catch_up(self, photo: Photo, record: ImageRecord) -> Photo:
        """The photo as read from its label files, with a decision that has not reached them yet."""
        decision = self.of(record)
        return decision.labelling(photo) if decision and decision.number > self.written else photo


def read_decisions(folder: Path) -> Decisions:
    """Empty for a folder that nobody has reviewed."""
    path, decisions = folder / DECISIONS_FILE, Decisions()
    if not path.exists():
        return decisions
    try:
        # A line without its end was cut short by a kill, and was never reported as saved.
        whole = path.read_bytes().rpartition(b"\n")[0]
        for line in msgspec.json.Decoder(Decision | NewClass | Written).decode_lines(whole):
            decisions.add(line)
    except (OSError, msgspec.DecodeError) as error:
        raise DataError(f"The review's decisions in {path} cannot be read: {error}.") from None
    return decisions
