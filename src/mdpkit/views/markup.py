"""Text, tables and pictures as HTML. Whatever comes from a user is escaped here."""

from base64 import b64encode
from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np

from mdpkit.views.text import numbers, printable


def tag(name: str, text: Any, kind: str = "") -> str:
    return f"<{name}{f' class={kind!r}' if kind else ''}>{escape(str(text))}</{name}>"


def image(png: bytes, description: str, style: str = "max-width:100%") -> str:
    source = f"data:image/png;base64,{b64encode(png).decode()}"
    return f'<img src="{source}" alt="{escape(description)}" style="{style}">'


def table(columns: Mapping[str, Any], digits: int = 6, caption: str = "") -> str:
    """`caption` is HTML. Numbers have their points aligned."""
    kinds, cells = zip(*(_cells(list(column), digits) for column in columns.values()), strict=True)
    rows = [("th", list(map(printable, columns))), *(("td", row) for row in zip(*cells, strict=True))]
    head, *body = (
        f"<tr>{''.join(tag(name, text, kind) for text, kind in zip(row, kinds, strict=True))}</tr>"
        for name, row in rows
    )
    caption = caption and f"<caption>{caption}</caption>"
    return f"<table>{caption}<thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"


def _cells(column: list[Any], digits: int) -> tuple[str, list[str]]:
    present = [cell for cell in column if cell is not None]
    if all(isinstance(cell, int | np.integer) for cell in present):
        kind, texts = "number", [f"{cell:,}" for cell in present]
    elif all(isinstance(cell, int | float | np.number) for cell in present):
        kind, texts = "number", numbers(present, digits)
    else:
        kind, texts = "", list(map(printable, present))
    remaining = iter(texts)
    return kind, ["" if cell is None else next(remaining) for cell in column]
