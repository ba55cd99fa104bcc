"""Numbers as people type them: 0.25, 0,25, 25%, 1/4, 1,250.5, $12 and typographic minus signs."""

import math
import re
from collections.abc import Iterable
from functools import cache

from mdpkit.errors import ModelError

MARKS = (".", ",")
CURRENCIES = "$€£¥"
_SIGNS_AND_SPACES = str.maketrans(
    dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}\N{HYPHEN}\N{NON-BREAKING HYPHEN}", "-")
    | dict.fromkeys("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}", " ")
    | {"\N{RIGHT SINGLE QUOTATION MARK}": "'", "\N{FRACTION SLASH}": "/"}
    | {"½": "1/2", "¼": "1/4", "¾": "3/4"}
)


def parse_number(text: str, decimal: str | None = None) -> float:
    """A finite number. The `decimal` mark settles text that can be read in two ways, such as 1,250."""
    found = readings(text)
    if not found:
        raise ModelError(f"{text!r} is not a number; write it like 0.25, 1/4 or 25%")
    if decimal in found:
        return found[decimal]
    if len(set(found.values())) > 1:
        one, other = sorted(found.values(), key=abs)
        raise ModelError(f"{text!r} could be {one:g} or {other:g}; write it without a thousands separator")
    return next(iter(found.values()))


def decimal_marks(cells: Iterable[object]) -> set[str]:
    """The decimal marks that these cells prove, by having no other reading."""
    marked = (cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell))
    return {mark for found in map(readings, marked) if len(found) == 1 for mark in found}


def readings(text: str) -> dict[str, float]:
    """The text's value under each decimal mark with which it makes sense."""
    if re.search(r"\d[½¼¾]", text):
        return {}
    text = text.translate(_SIGNS_AND_SPACES).strip()
    if text.startswith("(") and text.endswith(")"):  # as accountants write a loss
        text = "-" + text[1:-1].strip()
    sign = text[:1] if text[:1] in ("+", "-") else ""
    text = sign + text.removeprefix(sign).strip(CURRENCIES + " ")
    top, slash, bottom = text.removesuffix("%").partition("/")
    found = {}
    for mark in MARKS:
        number = _plain(top, mark, percent=text.endswith("%"))
        divisor = _plain(bottom, mark) if slash else 1.0
        if divisor and math.isfinite(divisor) and math.isfinite(number / divisor):
            found[mark] = number / divisor
    return found


def _plain(text: str, mark: str, percent: bool = False) -> float:
    match = _pattern(mark).fullmatch(text.strip())
    if match is None or not (match["whole"] or match["fraction"]):
        return math.nan
    whole = match["whole"].replace(match["separator"] or " ", "")
    exponent = int(match["exponent"] or 0) - 2 * percent  # so that 70.1% is exactly 0.701
    return float(f"{match['sign']}0{whole}.{match['fraction'] or 0}e{exponent}")


@cache
def _pattern(mark: str) -> re.Pattern[str]:
    separator = "[, '_]" if mark == "." else "[. '_]"
    grouped = rf"[1-9]\d{{0,2}}(?P<separator>{separator})\d{{3}}(?:(?P=separator)\d{{3}})*"
    return re.compile(
        rf"(?P<sign>[+-]?)(?P<whole>{grouped}|\d*)(?:[{mark}](?P<fraction>\d*))?"
        r"(?:[eE](?P<exponent>[+-]?\d{1,4}))?"
    )
