"""What a recipe needs to know about a step's class or function: its parameters, and how to make it."""

import dataclasses
import inspect
import marshal
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import xxhash

from insugen.errors import Fault
from insugen.operators.step import FunctionStep, Step, is_built_in
from insugen.operators.values import Accepted, Anything, Choice, Number, Range, Value

_LARGEST = 1e15


class Definition(NamedTuple):
    make: Callable[..., Step]
    parameters: Mapping[str, Accepted]
    defaults: Mapping[str, Value]
    required: tuple[str, ...] = ()
    code: str = ""


def define(source: Callable[..., Any] | Step) -> Definition:
    """From a subclass of Step, an object of one, or a function."""
    if isinstance(source, Step):
        return Definition(partial(_same, source), {}, {}, code=_digest(type(source), repr(vars(source))))
    is_class = inspect.isclass(source) and issubclass(source, Step)
    if not is_class and not inspect.isfunction(source):
        raise Fault(f"{source!r} is not a step", "Give a name, a function, or a subclass of insugen.Step.")
    listed = list(inspect.signature(source).parameters.values())
    if not is_class and len(listed) < 2:
        raise Fault(f"{source.__name__} must take a sample and a random generator, then its parameters")
    own = [p for p in listed[0 if is_class else 2 :] if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    fields = dataclasses.fields(source) if dataclasses.is_dataclass(source) else ()
    declared = {field.name: field.metadata.get("accepted") for field in fields}
    return Definition(
        source if is_class else partial(_function_step, source),
        {p.name: declared.get(p.name) or _accepted_by(p) for p in own},
        {p.name: _value(p.default) for p in own if isinstance(p.default, _PLAIN)},
        tuple(p.name for p in own if p.default is p.empty),
        "" if is_built_in(source) else _digest(source),
    )


_PLAIN = (Choice, Range, str, int, float, tuple, type(None))


def _value(default: Any) -> Value:
    return default if isinstance(default, Choice | Range) else Choice((default,))


def _type_name(parameter: inspect.Parameter) -> str:
    """By its annotation or, without one, by its default."""
    kind = type(parameter.default) if parameter.annotation is parameter.empty else parameter.annotation
    return kind.__name__ if type(kind) is type else str(kind)


def is_whole(parameter: inspect.Parameter) -> bool:
    """Whether it takes whole numbers and no others."""
    return set(re.findall(r"\b(int|float)\b", _type_name(parameter))) == {"int"}


def _accepted_by(parameter: inspect.Parameter) -> Accepted:
    name = _type_name(parameter)
    if name == "float" or (name == "int" and parameter.annotation is not parameter.empty):
        return Number(-_LARGEST, _LARGEST, step=int(name == "int"))
    return Anything(is_whole(parameter))


def _same(step: Step) -> Step:
    return step


def _function_step(function: Callable[..., Any], /, **values: Any) -> Step:
    return FunctionStep(function, values)


def _digest(source: Any, values: str = "") -> str:
    """Of the step's own text. What it calls elsewhere is not covered."""
    try:
        text = inspect.getsource(source).encode()
    except OSError, TypeError:  # typed at a prompt
        functions = filter(inspect.isfunction, vars(source).values()) if inspect.isclass(source) else [source]
        text = b"".join(marshal.dumps((f.__code__.co_code, f.__code__.co_consts), 0) for f in functions)
    return xxhash.xxh32_hexdigest(text + re.sub(r" at 0x\w+", "", values).encode())
