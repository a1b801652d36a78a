"""The options that mean the same in every command that reads a dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from insugen import choices
from insugen.errors import check_choice, check_number

type Names = Sequence[str] | str  # a list, or "a,b"
type Renames = Mapping[str, str] | Sequence[str] | str  # {"old": "new"}, or "old=new"


@dataclass(frozen=True)
class Options:
    """Named as on the command line, with `from_format` for `--from`. docs/commands.md explains each."""

    images: str | Path | None = None
    from_format: str | None = None
    unlabelled: str | None = None
    skip_bad: bool = False
    rename: Renames = ()
    drop: Names = ()
    class_order: Names = ()
    classes: Names | None = None
    outline: str = "fit"
    sam_model: str | Path = choices.SAM_MODEL
    device: str | None = None
    test_share: float | None = None
    val_share: float | None = None
    resplit: bool = False
    group_by: str | None = None
    seed: int = 0
    jobs: int | None = None
    scheduler: str | None = None
    overwrite: bool = False
    progress: bool = False

    def __post_init__(self) -> None:
        check_choice("from", self.from_format, choices.READ_FORMATS)
        check_choice("unlabelled", self.unlabelled, choices.UNLABELLED)
        check_choice("outline", self.outline, choices.OUTLINE_METHODS)
        check_number("test-share", self.test_share, 0, 1)
        check_number("val-share", self.val_share, 0, 1)
        check_number("jobs", self.jobs, 1, 1024, whole=True)
        check_number("seed", self.seed, -(2**63), 2**63 - 1, whole=True)

    @staticmethod
    def among(arguments: Mapping[str, Any]) -> Options:
        """From a public function's `locals()`. Those spell their keywords out, for editors to complete."""
        return Options(**{f.name: arguments[f.name] for f in fields(Options) if f.name in arguments})

    def deciding(self) -> dict[str, Any]:
        """Those in which a run may not differ from the one that it continues."""
        names = ("outline", "test_share", "val_share", "resplit", "group_by")
        given = [name for name in ("rename", "drop") if getattr(self, name)]
        return {name: getattr(self, name) for name in (*names, *given)}


def name_list(names: Names | None, known: Sequence[str]) -> list[str]:
    """Text is cut at its commas, unless all of it is a known name."""
    if isinstance(names, str) and names not in known:
        return [name.strip() for name in names.split(",") if name.strip()]
    return [names] if isinstance(names, str) else list(names or ())
