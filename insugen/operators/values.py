"""The values that a recipe may give a step: fixed, a choice or a range."""

from dataclasses import dataclass
from random import Random
from typing import Any

from insugen.errors import Fault, suggest


@dataclass(frozen=True)
class Choice:
    """One of the options, each as likely. A fixed value is a choice of one."""

    options: tuple[Any, ...]

    def draw(self, random: Random) -> Any:
        return self.options[0] if len(self.options) == 1 else random.choice(self.options)

    def describe(self) -> Any:
        return self.options[0] if len(self.options) == 1 else {"choice": list(self.options)}


@dataclass(frozen=True)
class Range:
    """Uniform between both ends, in whole steps if `step` is set."""

    low: float
    high: float
    step: int = 0

    def draw(self, random: Random) -> Any:
        if self.step:
            return random.randrange(int(self.low), int(self.high) + 1, self.step)
        return random.uniform(self.low, self.high)

    def describe(self) -> Any:
        return {"range": [self.low, self.high]}


type Value = Choice | Range


@dataclass(frozen=True)
class Number:
    """A number within limits. `step` is 1 for whole numbers and 2 for odd ones."""

    low: float
    high: float
    step: int = 0

    def parse(self, text: str) -> float:
        kind = ("a number", "a whole number", "an odd whole number")[self.step]
        fault = Fault(f"'{text}' is not {kind} from {self.low:g} to {self.high:g}")
        try:
            number = float(text)
        except ValueError:
            raise fault from None
        if not self.low <= number <= self.high or (self.step and (number - self.low) % self.step):
            raise fault
        return int(number) if self.step else number


@dataclass(frozen=True)
class Word:
    """One of the options, or without options any text, such as a class's name."""

    options: tuple[str, ...] = ()

    def parse(self, text: str) -> str:
        if self.options and text not in self.options:
            raise Fault(f"'{text}' is not valid here", suggest(text, self.options))
        return text


@dataclass(frozen=True)
class Several:
    """A list of values, all of which the step gets as a tuple. One value stands for a list of it."""

    each: Number | Word


@dataclass(frozen=True)
class Anything:
    """Whatever YAML holds. A range gives whole numbers if the parameter takes no others."""

    whole: bool = False


type Accepted = Number | Word | Several | Anything
