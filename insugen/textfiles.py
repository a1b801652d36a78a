"""Reading users' text, XML, JSON and YAML, with faults that name the cause."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from lxml import etree

from insugen import limits
from insugen.errors import Fault

type Lines = list[tuple[int, str]]  # each with its number

EXPORT_AGAIN = "Export the labels again."
_EMPTY = "the file is empty", "It was probably cut short while it was saved. Save it again, or remove it."
_NOT_UTF8 = "the text is not UTF-8", "Save the file as UTF-8."
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_bytes(path: Path, most: int) -> bytes:
    try:
        if path.stat().st_size > most:
            raise Fault(f"the file is over the limit of {most // 1_000_000:,} MB")
        return path.read_bytes()
    except OSError as error:
        raise Fault(f"the file cannot be read ({error.strerror})") from None


def read_text(path: Path, most: int = limits.TEXT_FILE_BYTES) -> str:
    try:
        return read_bytes(path, most).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Fault(*_NOT_UTF8) from None


def read_lines(path: Path) -> Lines:
    """The lines that are not blank, stripped."""
    lines = enumerate(read_text(path).splitlines(), 1)
    return [(number, stripped) for number, line in lines if (stripped := line.strip())]


def read_json(path: Path) -> Any:
    """By the standard library: unlike msgspec, it takes a BOM, UTF-16 and NaN, and names the broken line."""
    data = read_bytes(path, limits.LABEL_FILE_BYTES)
    if not data.strip():
        raise Fault(*_EMPTY)
    try:
        return json.loads(data)
    except UnicodeDecodeError:
        raise Fault(*_NOT_UTF8) from None
    except json.JSONDecodeError as error:
        raise Fault(f"the JSON is broken ({error.msg})", "Export it again.", f"line {error.lineno}") from None
    except RecursionError, ValueError:
        raise Fault("the JSON is nested too deeply, or holds an endless number") from None


def read_xml(path: Path) -> Any:
    """The root element. Entities are never expanded or fetched."""
    data = read_bytes(path, limits.LABEL_FILE_BYTES).lstrip()
    if not data:
        raise Fault(*_EMPTY)
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        place = f"line {error.lineno}"
        if error.code in (etree.ErrorTypes.ERR_INVALID_CHAR, etree.ErrorTypes.ERR_INVALID_ENCODING):
            raise Fault(
                f"the text is not UTF-8, or not what it declares ({error.msg})", _NOT_UTF8[1], place
            ) from None
        raise Fault(f"the XML is broken ({error.msg})", "Mend it, or save it again.", place) from None
    declarations = root.getroottree().docinfo.internalDTD
    if declarations is not None and declarations.entities():
        raise Fault("the XML declares entities, which are not expanded", "Write their text in place.")
    return root


def read_yaml(path: Path) -> Any:
    """With every value as text, so that a class named "no" or "007" keeps its name."""
    try:
        return yaml.load(
            read_text(path, limits.YAML_BYTES).expandtabs(2).replace("\xa0", " "), yaml.BaseLoader
        )
    except (yaml.YAMLError, RecursionError) as error:
        raise yaml_fault(error) from None


def yaml_fault(error: Exception) -> Fault:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        place = f"line {error.problem_mark.line + 1}"
        return Fault(
            f"the YAML is broken ({error.problem})", "Check indentation, brackets and quotes.", place
        )
    return Fault("the YAML is nested too deeply, or holds control characters")


@contextmanager
def expecting_structure() -> Iterator[None]:
    """Lets readers index parsed JSON plainly: a missing or mistyped entry becomes a fault."""
    try:
        yield
    except KeyError as error:
        raise Fault(f"{error} is missing", EXPORT_AGAIN) from None
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError) as error:
        raise Fault(f"an entry does not have the expected form ({error})", EXPORT_AGAIN) from None


def number(value: Any, what: str) -> float:
    """A finite number from JSON or text. A decimal comma is read unless it may separate thousands."""
    if value is None:
        raise Fault(f"{what} is missing", "Add it, or draw the object again.")
    if isinstance(value, str) and "," in value and _THOUSANDS.fullmatch(value.strip()):
        raise Fault(
            f"{what} is '{value}', where the comma may mean decimals or thousands", "Write it without."
        )
    try:
        result = float(value.replace(",", ".") if isinstance(value, str) else value)
    except TypeError, ValueError, OverflowError:
        result = math.nan
    if isinstance(value, bool) or not abs(result) < 1e9:
        raise Fault(f"{what} is '{str(value)[:40]}', not a usable number", "Correct it.")
    return result
