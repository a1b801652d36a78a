"""Which photos are scored. Only real ones count, labelled by a person and never seen in training."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from insugen.dataset import Dataset, Photo
from insugen.errors import DataError, Problem, UsageError, counted, listed
from insugen.sources.fingerprints import Fingerprint
from insugen.sources.groups import duplicate_groups

SEEN, COPY = "seen in training", "copy of a training photo"
_UNREVIEWED, _SYNTHETIC = "labelled by unreviewed predictions", "synthetic objects"


@dataclass
class Scope:
    photos: Sequence[Photo]
    split: str = "all"
    asked: bool = False  # whether the user named the split
    left_out: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: Sequence[Problem] = ()  # of the dataset, such as photos without labels

    def leave_out(self, kind: str, causes: Mapping[str, str]) -> None:
        """`causes` are by photo."""
        sources = [photo.source for photo in self.photos if photo.source in causes]
        self.left_out += [Problem("warning", kind, source, causes[source]) for source in sources]
        self.photos = [photo for photo in self.photos if photo.source not in causes]

    def leave_out_seen(self, repeats: Mapping[str, str]) -> None:
        """`repeats` gives the training photo that each photo shows, which may be itself."""
        self.leave_out(SEEN, {own: "the model has seen it" for own, other in repeats.items() if own == other})
        self.leave_out(COPY, {own: f"repeats {other}" for own, other in repeats.items()})
        if not self.photos:
            raise DataError(
                "Every photo to score was used in training, or repeats one that was. Score on others.",
                [problem for problem in self.left_out if problem.kind == COPY],
            )

    def described(self) -> str:
        photos = counted(len(self.photos), "photo")
        return photos if self.split == "all" else f"{photos} of {self.split}"

    def summary(self) -> list[tuple[str, str]]:
        lines = [("Scored", self.described())]
        for kind, count in Counter(problem.kind for problem in self.left_out).items():
            names = (
                f"{p.file} {p.cause}" if kind == COPY else p.file for p in self.left_out if p.kind == kind
            )
            cause = (
                "that the model was trained or chosen on" if kind == SEEN else f"({kind}): {listed(names)}"
            )
            lines.append(("Left out", f"{counted(count, 'photo')} {cause}"))
        return lines

    def as_json(self) -> dict[str, Any]:
        return {
            "images": len(self.photos),
            "split": self.split,
            "left_out": len(self.left_out),
            "left_out_photos": {problem.file: problem.cause for problem in self.left_out},
            "notes": self.notes,
            "problems": [asdict(problem) for problem in self.problems],
        }


def choose_photos(dataset: Dataset, split: str | None, trust_predictions: bool) -> Scope:
    present = {photo.split for photo in dataset.photos}
    chosen = split or next((name for name in ("test", "val") if name in present), "all")
    scope = Scope([photo for photo in dataset.photos if chosen in ("all", photo.split)], chosen, bool(split))
    if not scope.photos:
        raise UsageError(f"--split: the dataset has no {chosen} photos.")
    if chosen == "val" and not split:
        scope.notes.append("There is no test split, so val is scored.")
    scope.problems = [problem for problem in dataset.problems if problem.severity != "repaired"]

    unreviewed = [photo.source for photo in scope.photos if photo.unreviewed]
    if unreviewed and trust_predictions:
        scope.notes.append(
            f"The labels of {counted(len(unreviewed), 'photo')} are unreviewed predictions, so the scores "
            "show agreement with the model that made them."
        )
    elif len(unreviewed) == len(scope.photos):
        raise DataError(
            "These labels are a model's unreviewed predictions, so they are not truth. Go through them with "
            "`insugen review`, or pass --trust-predictions."
        )
    else:
        scope.leave_out(_UNREVIEWED, dict.fromkeys(unreviewed, "its labels are unreviewed predictions"))

    synthetic = {p.source for p in scope.photos if any(i.synthetic for i in p.instances)}
    if any(photo.instances for photo in scope.photos if photo.source not in synthetic):
        scope.leave_out(_SYNTHETIC, dict.fromkeys(synthetic, "it holds rendered or pasted objects"))
    elif synthetic:
        scope.notes.append(
            "These objects are rendered or pasted, so the scores say little about real photos."
        )
    return scope


def training_photos(
    dataset: Dataset, prints: Sequence[Fingerprint], seen: Collection[str], jobs: int | None
) -> dict[str, str]:
    """What `leave_out_seen` needs for results: the photos whose identity is `seen`, and copies of `train`.

    Photos of `train` itself are in scope only where the user asks for them, or the dataset has no others.
    """
    repeats: dict[str, str] = {}
    for members in duplicate_groups(dataset.photos, prints, jobs).members():
        photos = [dataset.photos[index] for index in members]
        if known := [dataset.photos[index] for index in members if prints[index].identity in seen]:
            repeats |= {photo.source: (photo if photo in known else known[0]).source for photo in photos}
        elif original := next((photo for photo in photos if photo.split == "train"), None):
            repeats |= {photo.source: original.source for photo in photos if photo.split != "train"}
    return repeats
