"""The options that every job on a dataset shares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from insugen import choices
from insugen.errors import check_choice, check_number, suggest


@dataclass(frozen=True)
class Options:
    """Named as on the command line, with `from_format` for `--from`. See docs/commands.md."""

    images: str | Path | None = None
    from_format: str | None = None
    unlabelled: str | None = None
    skip_bad: bool = False
    classes: Sequence[str] | str | None = None
    outline: str = "fit"
    sam_model: str | Path = choices.SAM_MODEL
    test_share: float | None = None
    val_share: float | None = None
    resplit: bool = False
    group_by: str | None = None
    seed: int = 0
    jobs: int | None = None
    scheduler: str | None = None
    overwrite: bool = False
    progress: bool = False

    @staticmethod
    def of(given: dict[str, Any]) -> Options:
        known = [field.name for field in fields(Options)]
        for name in given:
            if name not in known:
                raise TypeError(f"unexpected keyword argument '{name}'. {suggest(name, known)}")
        options = Options(**given)
        check_choice("outline", options.outline, choices.OUTLINE_METHODS)
        check_number("test-share", options.test_share, 0, 1)
        check_number("val-share", options.val_share, 0, 1)
        check_number("jobs", options.jobs, 1, 1024, whole=True)
        check_number("seed", options.seed, -(2**63), 2**63 - 1, whole=True)
        return options

    def deciding(self) -> dict[str, Any]:
        """Those that change a run's result without changing the dataset that is read."""
        return {
            name: getattr(self, name)
            for name in ("outline", "test_share", "val_share", "resplit", "group_by")
        }

    def class_names(self, known: Sequence[str]) -> list[str]:
        if isinstance(self.classes, str) and self.classes not in known:
            return [name.strip() for name in self.classes.split(",") if name.strip()]
        return [self.classes] if isinstance(self.classes, str) else list(self.classes or ())
