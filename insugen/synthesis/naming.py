"""The classes that rendered objects get."""

import re
from collections.abc import Iterable, Sequence

STRING_CLASS, GAP_CLASS = "insulator", "missing-disc"

_PART = r"(dis[ck]|cap|shed|shell|glass|piece|plate)s?"
# Surest first. A name with "insulator" or "string" in it may mean the whole string, so it is none of these.
_GAP_NAMES = (
    rf"({_PART})?(missing|gaps?|absent|lost|drop(ped)?|self(explo|blast|shatter)[a-z]*|自爆|缺失|掉串)({_PART})?",
    r"defects?|faults?|缺陷",
    rf"({_PART})?(broken|breakage|damaged?|破损)({_PART})?",
)


def gap_class(classes: Iterable[str]) -> str | None:
    """The class that a missing disc would have among these, going by their names."""
    names = {name: re.sub(r"[\W_]", "", name.casefold()) for name in classes}
    return next(
        (name for pattern in _GAP_NAMES for name, bare in names.items() if re.fullmatch(pattern, bare)), None
    )


def kinds_named(name: str, kinds: Sequence[str]) -> tuple[str, ...]:
    """The kinds that may get this class: glass alone for "glass insulator", and all for "insulator"."""
    spelt = re.sub("polymer|silicon|rubber", "composite", name.casefold().replace("ceramic", "porcelain"))
    return tuple(kind for kind in kinds if kind in spelt) or tuple(kinds)


def is_faulty_string(name: str) -> bool:
    """Whether a class, such as "defective insulator", is for whole strings that have a defect."""
    return bool(
        re.search("insulator|string", name, re.I) and re.search("defect|broke|miss|fault|damage", name, re.I)
    )
