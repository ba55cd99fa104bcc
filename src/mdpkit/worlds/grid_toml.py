"""A grid's description as TOML, in both directions."""

import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.worlds.grid import Cell, Grid, check_keys

SLIPS = {
    "[\u201c\u201d\u2018\u2019]": "use straight quotation marks",
    "\N{NO-BREAK SPACE}": "retype the no-break space in it",
    r"\\": "write a backslash twice",
    r"\b(True|False|TRUE|FALSE)\b": "write true and false in small letters",
    r"=\s*([\u2212\u2013.]|-?[\d.]+(%|/|,\d))": 'write numbers as -0.25, or in quotes: "25%", "1/4"',
    r"^[^\w\s\"'\[] *=": "put quotation marks around the symbol",
    r"^\w+ *= *[A-Za-z]": "put quotation marks around text",
}


def from_toml(text: str, **overrides: Any) -> Grid:
    """The grid that TOML text describes, with some settings replaced."""
    import tomllib

    try:
        settings = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"this is not valid TOML: {error}{_culprit(text, str(error))}") from None
    check_keys(settings, Grid)
    if "map" not in settings:
        raise ModelError('a grid needs `map = """..."""`, above any [table]')
    return Grid(**settings).changed(**overrides) if overrides else Grid(**settings)


def _culprit(text: str, message: str) -> str:
    """The line that the parser's message points to, and a remedy for the usual slips."""
    if not (number := re.search(r"at line (\d+)", message)):
        return ""
    line = text.split("\n")[int(number[1]) - 1].strip()[:120]
    remedy = next((remedy for pattern, remedy in SLIPS.items() if re.search(pattern, line)), None)
    return f": {line!r}" + (f"; {remedy}" if remedy else "")


def to_toml(grid: Grid) -> str:
    """TOML that `from_toml` reads back as the same grid. Settings at their defaults are left out."""
    settings = _given(grid)
    rows = _escaped(settings.pop("map"))
    tables = {name: settings.pop(name) for name in ("legend", "moves")}
    lines = [*(f"{key} = {_value(value)}" for key, value in settings.items()), f'map = """\n{rows}\n"""']
    for name, table in tables.items():
        if table:
            lines += ["", f"[{name}]", *map(_entry, table.items())]
    return "\n".join(lines) + "\n"


def _given(settings: Grid | Cell) -> dict[str, Any]:
    values = ((setting, getattr(settings, setting.name)) for setting in fields(settings))
    return {setting.name: value for setting, value in values if value != setting.default}


def _entry(item: tuple[str, Any]) -> str:
    key, value = item
    return f"{key if key.isascii() and key.isidentifier() else _value(key)} = {_value(value)}"


def _value(value: Any) -> str:
    if isinstance(value, Cell):
        value = _given(value)
    if isinstance(value, Mapping):
        return "{ " + ", ".join(map(_entry, value.items())) + " }" if value else "{}"
    if isinstance(value, str):
        letters = (letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in _escaped(value))
        return f'"{"".join(letters)}"'
    return str(value).lower()


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')
