"""Names, numbers and tables for a terminal."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

SIGNIFICANT_DIGITS = 7


def printable(name: Any) -> str:
    """A name with its control characters spelt out, so that it cannot steer the terminal."""
    text = str(name)
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[Any], count: int, shown: int = 8) -> str:
    """The first few of `count` names."""
    listed = [printable(name) for name in islice(names, shown)]
    return ("; " if "," in "".join(listed) else ", ").join(listed + ["..."] * (count > shown))


def upper_bound(bound: float) -> str:
    """Two digits, rounded up so that the bound stays true."""
    text = f"{bound:.1e}"
    if float(text) < bound:
        text = repr(float(text) + 10.0 ** (int(text.partition("e")[2]) - 1))
    return f"{float(text):.2g}"


def numbers(values: ArrayLike, digits: int = SIGNIFICANT_DIGITS) -> list[str]:
    """Numbers with their points aligned, and `digits` digits for a typical one."""
    array = np.asarray(values, dtype=np.float64).ravel() + 0.0
    sizes = np.sort(np.abs(array[np.isfinite(array) & (array != 0)]))
    typical = float(sizes[len(sizes) // 2]) if len(sizes) else 1.0
    if not 1e-4 <= typical < 1e12:
        return [f"{value:.{digits - 1}e}" if value else "0" for value in array.tolist()]
    decimals = max(digits - 1 - math.floor(math.log10(max(typical, min(sizes[-1:].sum(), 0.1)))), 0)
    fixed = {value: f"{value:z.{decimals}f}" for value in array[np.isfinite(array)].tolist()}
    spare = min((len(text) - len(text.rstrip("0")) for text in fixed.values()), default=0)
    cut = decimals + 1 if spare >= decimals > 0 else min(spare, decimals)
    tiny = 10.0**-decimals if digits >= SIGNIFICANT_DIGITS else 0  # not to be shown as 0
    return [
        fixed[value][: -cut or None] if value in fixed and not 0 < abs(value) < tiny else f"{value:.3e}"
        for value in array.tolist()
    ]


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]], align: str | None = None) -> str:
    """Columns aligned by `align`, a "<" or ">" for each; by default numbers to the right."""
    lines = [[f"{cell:.7g}" if isinstance(cell, float) else printable(cell) for cell in row] for row in rows]
    if align is None:
        align = "".join(">" if _is_number(cell) else "<" for cell in (lines or [list(headings)])[0])
    lines.insert(0, list(map(printable, headings)))
    columns = [_padded(column, side) for column, side in zip(zip(*lines, strict=True), align, strict=True)]
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True)).strip("\n")


def _padded(cells: Sequence[str], side: str) -> list[str]:
    widths = list(map(len if "".join(cells).isascii() else _width, cells))
    widest, pad = max(widths), str.ljust if side == "<" else str.rjust
    return [pad(cell, widest - width + len(cell)) for cell, width in zip(cells, widths, strict=True)]


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide - sum(unicodedata.combining(letter) > 0 for letter in text)


def _is_number(text: str) -> bool:
    try:
        float(text.replace(",", ""))
    except ValueError:
        return False
    return True
