"""Recipes from YAML and from dicts. The parser's nodes are read directly, since they know their line."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module, resources
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from insugen import limits
from insugen.dataset import SPLITS, split_named
from insugen.errors import Fault, UsageError, suggest
from insugen.operators.definitions import define
from insugen.operators.recipe import NO_RECIPE, Recipe, RecipeStep, Variant
from insugen.operators.step import find_step
from insugen.operators.values import Accepted, Anything, Choice, Number, Range, Several, Value, Word
from insugen.textfiles import read_text, yaml_fault

type RecipeSource = str | Path | Mapping[str, Any] | Recipe

_PROBABILITY = Number(0, 1)
_COPIES = Number(1, limits.OUTPUTS_PER_PHOTO, step=1)
# Names go into file names after "__", and must not make two of those alike.
_VARIANT_NAME = re.compile(r"(?!.*__)[^\W_][\w.+ -]{0,39}")


def built_in() -> dict[str, str]:
    """The text of each built-in recipe, by name."""
    files = sorted(resources.files("insugen_recipes").iterdir(), key=lambda file: file.name)
    return {f.name.removesuffix(".yaml"): f.read_text("utf-8") for f in files if f.name.endswith(".yaml")}


def load_recipe(recipe: RecipeSource | None) -> Recipe:
    """A built-in recipe by its name, a recipe file by its path, or a dict in the shape of such a file.

    In a dict, a step may also be a function or a subclass of `Step`, or an object of one.
    """
    if recipe is None or recipe == "none":
        return NO_RECIPE
    if isinstance(recipe, Recipe):
        return recipe
    if isinstance(recipe, Mapping):
        try:
            return _recipe("dict", _node(recipe))
        except Fault as fault:
            raise UsageError(str(fault.problem("recipe", "The recipe"))) from None
    if not isinstance(recipe, str | Path):
        raise UsageError(f"A recipe is a name, a path or a dict, not a {type(recipe).__name__}.")
    texts, path = built_in(), Path(recipe).expanduser()
    if recipe not in texts and not path.is_file():
        raise UsageError(
            f"'{recipe}' is neither a recipe file nor a built-in recipe. {suggest(path.stem, texts)}"
        )
    try:
        text = texts[str(recipe)] if recipe in texts else read_text(path, limits.YAML_BYTES)
        return _recipe(path.name, _compose(text))
    except Fault as fault:
        raise UsageError(str(fault.problem("recipe", str(recipe)))) from None


def _node(value: Any) -> Node:
    """A Python value as the YAML parser would give it, so that one reader serves both."""
    if isinstance(value, Mapping):
        return MappingNode("map", [(_node(key), _node(item)) for key, item in value.items()])
    if isinstance(value, list | tuple):
        return SequenceNode("seq", list(map(_node, value)))
    if isinstance(value, np.ndarray | np.generic):
        return _node(value.tolist())
    if isinstance(value, str | int | float | None):
        return yaml.representer.SafeRepresenter().represent_data(value)
    return _Object("object", value)


class _Object(ScalarNode):
    """Holds a step itself. No YAML text gives one."""


@contextmanager
def _at(node: Node, place: str) -> Iterator[None]:
    """Give a fault raised inside the innermost place that is known."""
    try:
        yield
    except Fault as fault:
        if node.start_mark:
            place = f"line {node.start_mark.line + 1}" + (f" ({place})" if place else "")
        fault.place = fault.place or place
        raise


def _is_empty(node: Node) -> bool:
    return node.tag.endswith(":null")


def _text(node: Node) -> str:
    if not isinstance(node, ScalarNode):
        raise Fault("one value is expected here, not a list or a mapping")
    if isinstance(node, _Object):
        return getattr(node.value, "__name__", type(node.value).__name__)
    return str(node.value)


def _items(node: Node) -> list[Node]:
    """One value stands for a list of it."""
    return node.value if isinstance(node, SequenceNode) else [node]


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


def _compose(text: str) -> Node | None:
    try:
        # YAML forbids tabs after a colon or at the end of a line, and the no-break spaces of web pages.
        return yaml.compose(re.sub(r"(?<=\S)[ \t]*\t|\xa0", " ", text), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise yaml_fault(error) from None


def _recipe(name: str, root: Node | None) -> Recipe:
    entries = {} if root is None else _entries(root, "", ("splits", "variants", "name", "description"))
    named = _entries(entries["variants"], "variants") if "variants" in entries else {}
    if not named:
        raise Fault("the recipe has no variants", "See `insugen recipes robust` for an example.")
    splits = _splits(entries["splits"]) if "splits" in entries else ("train",)
    variants, tags = [], set[str]()
    for variant_name, node in named.items():
        with _at(node, f"variant '{variant_name}'"):
            variants.append(_variant(variant_name, node, splits))
            new_tags = {tag.casefold() for tag in variants[-1].tags()}
            if tags & new_tags:
                raise Fault("its files would have the same names as another variant's", "Rename it.")
            tags |= new_tags
            if len(tags) > limits.OUTPUTS_PER_PHOTO:
                raise Fault(f"the recipe makes over {limits.OUTPUTS_PER_PHOTO:,} copies of each photo")
    return Recipe(name, tuple(variants), splits)


def _splits(node: Node) -> tuple[str, ...]:
    found = set[str | None]()
    for item in _items(node):
        with _at(item, "splits"):
            name = _text(item)
            if name != "all" and not split_named(name):
                raise Fault(f"'{name}' is not a split", suggest(name, (*SPLITS, "all")))
            found.update(SPLITS if name == "all" else [split_named(name)])
    return tuple(split for split in SPLITS if split in found)


def _variant(name: str, node: Node, splits: tuple[str, ...]) -> Variant:
    place = f"variant '{name}'"
    if not _VARIANT_NAME.fullmatch(name):
        raise Fault(
            "the name cannot be part of a file name",
            "Start with a letter or digit, and use up to 40 of those, '.', '+', '-' or single '_'.",
        )
    allowed = ("steps", "copies", "p", "splits", "with_class")
    entries = _entries(node, place, allowed) if isinstance(node, MappingNode) else {"steps": node}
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
    classes = tuple(map(_text, _items(entries["with_class"]))) if "with_class" in entries else ()
    variant = Variant(name, steps, copies, _setting(entries, "p", _PROBABILITY, place), with_class=classes)
    if "splits" in entries:
        own = _splits(entries["splits"])
        if not own or set(own) - set(splits):
            raise Fault("its splits must be some of the recipe's", "Add them to the recipe's own 'splits'.")
        return replace(variant, splits=own)
    # Stated here, so that it holds where a command applies the recipe to another split.
    return replace(variant, splits=splits) if any(step.example.synthetic for step in steps) else variant


def _step(node: Node, place: str) -> RecipeStep:
    with _at(node, place):
        entries = {} if isinstance(node, ScalarNode) else _entries(node, place)
        settings = {"p": entries.pop("p")} if "p" in entries else {}
        if isinstance(node, ScalarNode):
            key, given = node, None
        elif len(entries) == 1:
            [(key, given)] = [pair for pair in node.value if pair[0].value != "p"]
        else:
            raise Fault(
                f"a step has one name, but this one has {len(entries)}",
                "Write it as '- rotate: {angle: 30, p: 0.5}'.",
            )
        name = _text(key)
        own = key.value if isinstance(key, _Object) else find_step(name)
        definition = define(own) if own else _albumentations().define(name)
        if given is not None and not _is_empty(given):
            is_first_value = _drawn(given) or not isinstance(given, MappingNode)
            if own and definition.parameters and is_first_value:
                entries = {next(iter(definition.parameters)): given}
            else:
                entries = _entries(given, place)
            if settings and "p" in entries:
                raise Fault("'p' is given twice", "Remove one.")
            settings |= entries
        p = _setting(settings, "p", _PROBABILITY, place)
        values = dict(definition.defaults)
        for setting, value in settings.items():
            with _at(value, f"{place}, {setting}"):
                if setting not in definition.parameters:
                    raise Fault(
                        f"{name} has no parameter '{setting}'",
                        suggest(setting, [*definition.parameters, "p"]),
                    )
                values[setting] = _value(value, definition.parameters[setting], place)
        if missing := [setting for setting in definition.required if setting not in values]:
            raise Fault(f"{name} needs '{missing[0]}'")
        # Try every option and both ends of every range now, not part-way through a run.
        tried = {k: v.options if isinstance(v, Choice) else (v.low, v.high) for k, v in values.items()}
        for index in range(max(map(len, tried.values()), default=1)):
            definition.make(**{k: options[index % len(options)] for k, options in tried.items()})
        return RecipeStep(name, definition.make, values, p, definition.code)


def _albumentations() -> ModuleType:
    return import_module("insugen.operators.albumentations_step")


def _drawn(node: Node) -> bool:
    return isinstance(node, MappingNode) and any(key.value in ("choice", "range") for key, _ in node.value)


def _value(node: Node, accepted: Accepted, place: str) -> Value:
    def parse(item: Node) -> Any:
        if isinstance(accepted, Anything):
            return _plain(item, depth=3)
        if isinstance(accepted, Several):
            return tuple(accepted.each.parse(_text(one)) for one in _items(item))
        return accepted.parse(_text(item))

    if isinstance(accepted, Number | Word) and isinstance(node, SequenceNode):
        raise Fault("a bare list may mean a choice or a range", "Write {choice: [a, b]} or {range: [a, b]}.")
    if not _drawn(node) and (isinstance(accepted, Anything) or not isinstance(node, MappingNode)):
        return Choice((parse(node),))
    entries = _entries(node, place, ("choice", "range"))
    kind, items = next(iter(entries.items()), ("", node))
    if len(entries) != 1 or not isinstance(items, SequenceNode) or not items.value:
        raise Fault("one list of values is expected", "Write {choice: [a, b]} or {range: [a, b]}.")
    options = tuple(parse(item) for item in items.value)
    if kind == "choice":
        return Choice(options)
    low, high = options[0], options[-1]
    if len(options) != 2 or not all(isinstance(end, int | float) for end in options) or low > high:
        raise Fault("a range is two numbers, the lower first")
    whole = isinstance(accepted, Anything) and accepted.whole and isinstance(low + high, int)
    return Range(low, high, accepted.step if isinstance(accepted, Number) else int(whole))


def _plain(node: Node, depth: int) -> Any:
    if isinstance(node, ScalarNode):
        try:
            return yaml.SafeLoader("").construct_object(node) if node.tag.endswith(_TYPED) else node.value
        except ValueError, KeyError:
            raise Fault(f"'{node.value}' does not fit its tag") from None
    if not depth or len(node.value) > 16:
        raise Fault("the value is nested too deeply, or too long")
    if isinstance(node, SequenceNode):
        return [_plain(item, depth - 1) for item in node.value]
    return {_text(key): _plain(item, depth - 1) for key, item in node.value}


_TYPED = (":int", ":float", ":bool", ":null")
