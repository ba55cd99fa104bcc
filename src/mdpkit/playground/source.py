"""Write Python for export. Whatever came from a scene goes through `repr`, so it stays data."""

import re
from typing import Any

from mdpkit.learning.settings import PARTS, as_text

WIDTH = 76


class Code(str):
    """An expression of our own, written as it stands."""


def call(function: str, *arguments: Any, **keywords: Any) -> str:
    parts = [*map(_literal, arguments), *(f"{name}={_literal(value)}" for name, value in keywords.items())]
    return _bracketed(f"{function}(", parts, ")")


def listed(expressions: list[str]) -> str:
    return _bracketed("[", expressions, "]")


def part(rule: Any, model: Any) -> Code:
    """A learning rule, strategy or schedule."""
    return Code(re.sub(r"\w+(?=\()", r"mk.\g<0>", as_text(rule, model)))


def _literal(value: Any) -> str:
    if isinstance(value, Code):
        return value
    if type(value) in PARTS.values():
        return part(value, None)
    if isinstance(value, list):
        rows = len(value) > 1 and all(isinstance(item, str) for item in value)  # a map, which keeps its shape
        return _bracketed("[", list(map(_literal, value)), "]", tall=rows)
    if isinstance(value, dict):
        return _bracketed("{", [f"{key!r}: {_literal(item)}" for key, item in value.items()], "}")
    return repr(value)


def _bracketed(opening: str, parts: list[str], closing: str, *, tall: bool = False) -> str:
    line = f"{opening}{', '.join(parts)}{closing}"
    if len(line) <= WIDTH and "\n" not in line and not tall:
        return line
    inner = (part.replace("\n", "\n    ") for part in parts)
    return "\n".join([opening, *(f"    {part}," for part in inner), closing])
