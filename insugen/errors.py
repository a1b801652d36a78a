"""What can be wrong with users' input, and how it is put to them."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal

Severity = Literal["error", "warning", "repaired"]
UNREADABLE = "unreadable photo"  # the one kind of error that does not stop the other photos


@dataclass(frozen=True, slots=True)
class Problem:
    """One finding about one file. Findings of one `kind` are counted together in summaries."""

    severity: Severity
    kind: str
    file: str
    cause: str
    remedy: str = ""
    place: str = ""

    @property
    def leaves_out(self) -> bool:
        """Whether a photo or an object is missing from the output because of it."""
        return self.severity == "error" or self.kind in ("absent photo", "unlabelled photo", "shape left out")

    def __str__(self) -> str:
        where = f"{self.file}, {self.place}" if self.place else self.file
        return f"{where}: {self.cause}. {self.remedy}".rstrip()


class InsugenError(Exception):
    """A failure with a message meant for the user."""

    exit_code = 1


class UsageError(InsugenError):
    """An option, a recipe or the output folder is wrong."""

    exit_code = 2


class DataError(InsugenError):
    """The dataset is wrong. `problems` lists every fault that was found."""

    def __init__(self, message: str, problems: Sequence[Problem] = ()) -> None:
        super().__init__(message)
        self.problems = tuple(problems)

    def __str__(self) -> str:
        return "\n".join([self.args[0], *(f"  {problem}" for problem in self.problems)])


class Fault(InsugenError):
    """A fault raised where the file is not known. The caller that knows it makes a `Problem`."""

    def __init__(self, cause: str, remedy: str = "", place: str = "") -> None:
        super().__init__(cause, remedy, place)
        self.cause, self.remedy, self.place = cause, remedy, place

    def __str__(self) -> str:
        return f"{self.cause}. {self.remedy}".rstrip()

    def problem(self, kind: str, file: str) -> Problem:
        return Problem("error", kind, file, self.cause, self.remedy, self.place)


def refuse_unreadable(problems: Iterable[Problem], skip_bad: bool) -> None:
    failures = [problem for problem in problems if problem.kind == UNREADABLE]
    if failures and not skip_bad:
        message = f"{counted(len(failures), 'photo')} cannot be read. Pass --skip-bad to go on without them."
        raise DataError(message, failures)


def check_choice(option: str, value: str | None, valid: Sequence[str]) -> None:
    if value is not None and value not in valid:
        raise UsageError(f"--{option} cannot be '{value}'. {suggest(str(value), valid)}")


def check_number(option: str, value: float | None, low: float, high: float, whole: bool = False) -> None:
    if value is not None and not (low <= value <= high and (isinstance(value, int) or not whole)):
        kind = "whole number" if whole else "number"
        raise UsageError(f"--{option} must be a {kind} from {low:g} to {high:g}, not {value}.")


def check_device(name: str | None) -> None:
    if name is not None and not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9]\d?))?", str(name)):
        raise UsageError(f"--device cannot be '{name}'. Choose from: auto, cpu, cuda, cuda:N, mps.")


def require_extra(extra: str, what: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise UsageError(
            f"{what} needs the extra '{extra}'. In insugen's folder, run: pip install '.[{extra}]'"
        )


def require_training(what: str) -> None:
    require_extra("train", what, "torch", "torchvision", "timm", "onnx", "skimage")


def suggest(word: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `word`, or lists them when none is near."""
    names = list(valid)
    by_case = {name.casefold(): name for name in reversed(names)}
    near = difflib.get_close_matches(word.casefold(), by_case, n=1)
    if near:
        return f"Did you mean '{by_case[near[0]]}'?"
    return f"Choose from: {listed(names, 20)}." if names else "None is accepted here."


def listed(names: Iterable[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
