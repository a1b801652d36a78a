"""The base class of every recipe step, and the names that recipes know steps by."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from importlib import import_module
from random import Random
from typing import Any, ClassVar, dataclass_transform

from insugen.errors import UsageError
from insugen.operators.context import Context
from insugen.operators.sample import Sample
from insugen.operators.values import Accepted

# The modules of this package that define steps. Each is imported only if the earlier ones lack a name.
_BUILT_IN = ("builtin", "weather", "synthetic", "paste")
_STEPS: dict[str, Callable[..., Any]] = {}


def parameter(accepted: Accepted, default: Any = dataclasses.MISSING) -> Any:
    """A step's field, with the values that a recipe may give it. The default may be a Choice or a Range."""
    return dataclasses.field(default=default, metadata={"accepted": accepted})


@dataclass_transform()
class Step:
    """One change to a sample. Extend it, and give it a `name` for recipes to use:

        class Darken(Step, name="darken"):
            most: float = 0.5

            def draw(self, sample, random, context):
                return random.uniform(0, self.most)

            def apply(self, sample, drawn):
                return sample.with_image((sample.image * (1 - drawn)).astype("uint8"))

    Its annotated attributes are its parameters. Where a recipe gives one a choice or a range, the step
    is made anew for each sample, with one value of it.

    Attributes:
        needs_outlines: whether it can turn, cut or hide an object, or looks at outlines.
        needs_photos: whether it reads `context.training`.
        reducible: whether it works on a reduced copy of a photo, scaling its lengths by `sample.zoom`.
        synthetic: whether it adds objects. It then runs only on the splits that the recipe itself names.
    """

    needs_outlines: ClassVar[bool] = True
    needs_photos: ClassVar[bool] = False
    reducible: ClassVar[bool] = False
    synthetic: ClassVar[bool] = False

    def __init_subclass__(cls, name: str | None = None) -> None:
        if inspect.get_annotations(cls):
            dataclasses.dataclass(cls, eq=False)
        if name is not None:
            _register(name, cls)

    def draw(self, sample: Sample, random: Random, context: Context) -> Any:
        """All that is left to chance, taken from `random` alone. `apply` is given the result."""
        return None

    def apply(self, sample: Sample, drawn: Any) -> Sample | Sequence[Sample]:
        """The changed sample, or its tiles. A user's step is given its own copy of the pixels."""
        raise NotImplementedError

    def added_classes(self, context: Context) -> Sequence[str]:
        """The classes of the objects that it adds. Those that the dataset lacks join its list."""
        return ()


class FunctionStep(Step):
    """A function of a sample, a `random.Random` and parameters of its own."""

    function: Callable[..., Any]
    values: dict[str, Any]

    def draw(self, sample: Sample, random: Random, context: Context) -> int:
        return random.getrandbits(64)

    def apply(self, sample: Sample, drawn: int) -> Sample | Sequence[Sample]:
        return self.function(sample, Random(drawn), **self.values)


def step[F: Callable[..., Any]](function: F) -> F:
    """Lets recipes use `function(sample, random, **parameters)` by its name."""
    if not inspect.isfunction(function):
        raise UsageError('@step is for functions. Name a class like this: class Mine(Step, name="mine").')
    _register(function.__name__, function)
    return function


def is_built_in(definition: Callable[..., Any]) -> bool:
    return definition.__module__.startswith("insugen.")


def _register(name: str, definition: Callable[..., Any]) -> None:
    # A user's own name may be taken again, since a notebook runs a cell many times.
    if not is_built_in(definition) and (taken := find_step(name)) and is_built_in(taken):
        raise UsageError(f"'{name}' is the name of a built-in step. Give yours another.")
    _STEPS[name] = definition


def find_step(name: str) -> Callable[..., Any] | None:
    """The class or function of that name. No code is imported for it but insugen's own."""
    for module in _BUILT_IN:
        if name not in _STEPS:
            import_module(f"{__package__}.{module}")
    return _STEPS.get(name)


def known_steps() -> dict[str, Callable[..., Any]]:
    find_step("")
    return dict(_STEPS)
