"""Recipes from YAML. The parser's nodes are read directly, since they know their line."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from insugen import limits
from insugen.dataset import SPLITS, split_named
from insugen.errors import Fault, UsageError, suggest
from insugen.operators.builtin import OPERATORS, Operator
from insugen.operators.recipe import NO_RECIPE, Recipe, Step, Variant
from insugen.operators.values import Choice, Number, Parameter, Range, Value
from insugen.textfiles import read_text, yaml_fault

_PROBABILITY = Number(0, 1)
_COPIES = Number(1, limits.OUTPUTS_PER_PHOTO, step=1)
# Names go into file names after "__", and must not make two of those alike.
_VARIANT_NAME = re.compile(r"(?!.*__)[^\W_][\w.+ -]{0,39}")


def built_in() -> dict[str, str]:
    """The text of each built-in recipe, by name."""
    files = sorted(resources.files("insugen_recipes").iterdir(), key=lambda file: file.name)
    return {f.name.removesuffix(".yaml"): f.read_text("utf-8") for f in files if f.name.endswith(".yaml")}


def load_recipe(recipe: str | Path | Recipe | None) -> Recipe:
    """A built-in recipe by its name, or a recipe file by its path."""
    if recipe is None or recipe == "none":
        return NO_RECIPE
    if isinstance(recipe, Recipe):
        return recipe
    texts, path = built_in(), Path(recipe).expanduser()
    if recipe not in texts and not path.is_file():
        raise UsageError(
            f"'{recipe}' is neither a recipe file nor a built-in recipe. {suggest(path.stem, texts)}"
        )
    try:
        return _parse(
            path.name, texts[str(recipe)] if recipe in texts else read_text(path, limits.YAML_BYTES)
        )
    except Fault as fault:
        raise UsageError(str(fault.problem("recipe", str(recipe)))) from None


@contextmanager
def _at(node: Node, place: str) -> Iterator[None]:
    """Give a fault raised inside the innermost place that is known."""
    try:
        yield
    except Fault as fault:
        fault.place = fault.place or f"line {node.start_mark.line + 1}" + (f" ({place})" if place else "")
        raise


def _is_empty(node: Node) -> bool:
    return node.tag.endswith(":null")


def _text(node: Node) -> str:
    if not isinstance(node, ScalarNode):
        raise Fault("one value is expected here, not a list or a mapping")
    return str(node.value)


def _entries(node: Node, place: str, allowed: Collection[str] | None = None) -> dict[str, Node]:
    entries: dict[str, Node] = {}
    with _at(node, place):
        if not isinstance(node, MappingNode):
            raise Fault(
                "'name: value' entries are expected here", "See `insugen recipes robust` for an example."
            )
        for key, value in node.value:
            with _at(key, place):
                name = _text(key)
                if allowed is not None and name not in allowed:
                    raise Fault(f"'{name}' is not a setting here", suggest(name, allowed))
                if name in entries:
                    raise Fault(f"'{name}' is given twice", "Remove or rename one.")
            entries[name] = value
    return entries


def _setting(entries: dict[str, Node], name: str, number: Number, place: str) -> float:
    """Take out a setting whose default is 1."""
    if name not in entries:
        return 1
    with _at(entries[name], f"{place}, {name}"):
        return number.parse(_text(entries.pop(name)))


def _parse(name: str, text: str) -> Recipe:
    try:
        # YAML forbids tabs after a colon or at the end of a line, and the no-break spaces of web pages.
        root = yaml.compose(re.sub(r"(?<=\S)[ \t]*\t|\xa0", " ", text), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise yaml_fault(error) from None
    entries = {} if root is None else _entries(root, "", ("splits", "variants", "name", "description"))
    named = _entries(entries["variants"], "variants") if "variants" in entries else {}
    if not named:
        raise Fault("the recipe has no variants", "See `insugen recipes robust` for an example.")
    variants, tags = [], set[str]()
    for variant_name, node in named.items():
        with _at(node, f"variant '{variant_name}'"):
            variants.append(_variant(variant_name, node))
            new_tags = {tag.casefold() for tag in variants[-1].tags()}
            if tags & new_tags:
                raise Fault("its files would have the same names as another variant's", "Rename it.")
            tags |= new_tags
            if len(tags) > limits.OUTPUTS_PER_PHOTO:
                raise Fault(f"the recipe makes over {limits.OUTPUTS_PER_PHOTO:,} copies of each photo")
    return Recipe(name, tuple(variants), _splits(entries["splits"]) if "splits" in entries else ("train",))


def _splits(node: Node) -> tuple[str, ...]:
    found = set[str | None]()
    for item in node.value if isinstance(node, SequenceNode) else [node]:
        with _at(item, "splits"):
            name = _text(item)
            if name != "all" and not split_named(name):
                raise Fault(f"'{name}' is not a split", suggest(name, (*SPLITS, "all")))
            found.update(SPLITS if name == "all" else [split_named(name)])
    return tuple(split for split in SPLITS if split in found)


def _variant(name: str, node: Node) -> Variant:
    place = f"variant '{name}'"
    if not _VARIANT_NAME.fullmatch(name):
        raise Fault(
            "the name cannot be part of a file name",
            "Start with a letter or digit, and use up to 40 of those, '.', '+', '-' or single '_'.",
        )
    entries = (
        _entries(node, place, ("steps", "copies", "p")) if isinstance(node, MappingNode) else {"steps": node}
    )
    chain = entries.get("steps")
    if chain is not None and not _is_empty(chain) and not isinstance(chain, SequenceNode):
        raise Fault("the steps are not a list", "Put each on its own line, after '- '.")
    items = chain.value if isinstance(chain, SequenceNode) else []
    if len(items) > limits.STEPS:
        raise Fault(f"the variant has over {limits.STEPS} steps")
    steps = tuple(_step(item, f"{place}, step {number}") for number, item in enumerate(items, 1))
    if sum(step.name == "tile" for step in steps) > 1:
        raise Fault("the variant tiles twice", "Keep one tile step.")
    copies = int(_setting(entries, "copies", _COPIES, place))
    return Variant(name, steps, copies, _setting(entries, "p", _PROBABILITY, place))


def _step(node: Node, place: str) -> Step:
    with _at(node, place):
        if isinstance(node, ScalarNode):
            name, given = _text(node), dict[str, Node]()
        else:
            name, given = _name_and_values(_entries(node, place), place)
        p = _setting(given, "p", _PROBABILITY, place)
        if name not in OPERATORS:
            return _albumentations_step(name, given, p, place)
        operator = OPERATORS[name]
        values = dict(operator.defaults)
        for key, value in given.items():
            with _at(value, f"{place}, {key}"):
                if key not in operator.parameters:
                    raise Fault(f"{name} has no parameter '{key}'", suggest(key, [*operator.parameters, "p"]))
                values[key] = _value(value, operator.parameters[key], place)
        if missing := [key for key in operator.parameters if key not in values]:
            raise Fault(f"{name} needs '{missing[0]}'")
        return Step(name, operator, values, p)


def _name_and_values(entries: dict[str, Node], place: str) -> tuple[str, dict[str, Node]]:
    beside = {"p": entries.pop("p")} if "p" in entries else {}
    if len(entries) != 1:
        raise Fault(
            f"a step has one name, but this one has {len(entries)}",
            "Write it as '- rotate: {angle: 30, p: 0.5}'.",
        )
    [(name, node)] = entries.items()
    if _is_empty(node):
        return name, beside
    if (
        name in OPERATORS
        and OPERATORS[name].parameters
        and (_drawn(node) or not isinstance(node, MappingNode))
    ):
        return name, {next(iter(OPERATORS[name].parameters)): node} | beside
    given = _entries(node, place)
    if beside and "p" in given:
        raise Fault("'p' is given twice", "Remove one.")
    return name, given | beside


def _drawn(node: Node) -> bool:
    return isinstance(node, MappingNode) and any(key.value in ("choice", "range") for key, _ in node.value)


def _value(node: Node, parameter: Parameter | None, place: str) -> Value:
    """Without a `parameter` the value is for Albumentations, and lists are passed on as they are."""

    def parse(item: Node) -> Any:
        return parameter.parse(_text(item)) if parameter else _plain(item, depth=3)

    if parameter and isinstance(node, SequenceNode):
        raise Fault("a bare list may mean a choice or a range", "Write {choice: [a, b]} or {range: [a, b]}.")
    if not _drawn(node) and not (parameter and isinstance(node, MappingNode)):
        return Choice((parse(node),))
    entries = _entries(node, place, ("choice", "range"))
    kind, items = next(iter(entries.items()), ("", node))
    if len(entries) != 1 or not isinstance(items, SequenceNode) or not items.value:
        raise Fault("one list of values is expected", "Write {choice: [a, b]} or {range: [a, b]}.")
    options = tuple(parse(item) for item in items.value)
    if kind == "choice":
        return Choice(options)
    if (
        len(options) != 2
        or not all(isinstance(end, int | float) for end in options)
        or options[0] > options[1]
    ):
        raise Fault("a range is two numbers, the lower first")
    whole = all(isinstance(end, int) for end in options)
    return Range(options[0], options[1], parameter.step if isinstance(parameter, Number) else int(whole))


def _plain(node: Node, depth: int) -> Any:
    if isinstance(node, ScalarNode):
        try:
            return yaml.SafeLoader("").construct_object(node) if node.tag.endswith(_TYPED) else node.value
        except (ValueError, KeyError):
            raise Fault(f"'{node.value}' does not fit its tag") from None
    if not depth or len(node.value) > 16:
        raise Fault("the value is nested too deeply, or too long")
    if isinstance(node, SequenceNode):
        return [_plain(item, depth - 1) for item in node.value]
    return {_text(key): _plain(item, depth - 1) for key, item in node.value}


_TYPED = (":int", ":float", ":bool", ":null")


def _albumentations_step(name: str, given: dict[str, Node], p: float, place: str) -> Step:
    from insugen.operators import albumentations_step as library

    if name not in library.TRANSFORMS:
        names = [*OPERATORS, *library.TRANSFORMS] if name[:1].islower() else [*library.TRANSFORMS, *OPERATORS]
        raise Fault(f"'{name}' is neither an operator nor an Albumentations transform", suggest(name, names))
    library.check_name(name)
    values = {}
    for key, node in given.items():
        with _at(node, f"{place}, {key}"):
            library.check_parameter(name, key)
            values[key] = _value(node, None, place)
    # Try every option and both ends of every range now, not part-way through a run.
    tried = {key: v.options if isinstance(v, Choice) else (v.low, v.high) for key, v in values.items()}
    for index in range(max(map(len, tried.values()), default=1)):
        library.build(name, {key: options[index % len(options)] for key, options in tried.items()})
    return Step(
        name,
        Operator(partial(library.apply, name), needs_outlines=library.needs_outlines(name), zooms=False),
        values,
        p,
    )
