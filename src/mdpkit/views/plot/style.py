"""What all plots share: colours, axes, safe labels, and a record of the numbers drawn."""

from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mdpkit.errors import ModelError
from mdpkit.views.text import printable

# Okabe and Ito's colours, which stay apart under every common colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
DASHES: tuple[Any, ...] = ("-", (0, (5, 1.5)), (0, (4, 1, 1, 1)), (0, (1.5, 1)))
INK, FAINT = "#222222", "#e6e6e6"
SMALL = 8.5  # points
LISTED = 40  # names along an axis

_drawn: WeakKeyDictionary[Axes, list[dict[str, Any]]] = WeakKeyDictionary()


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(figsize=size, layout="compressed")[1]
    if not isinstance(ax, Axes):
        raise ModelError(f"ax is a {type(ax).__name__}; it must be one Matplotlib Axes")
    return ax


def chart(ax: Axes | None, xlabel: str, ylabel: str, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """Axes for lines or bars."""
    ax = axes(ax, size)
    ax.set(xlabel=literal(xlabel, 80), ylabel=literal(ylabel, 80), axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color=FAINT, linewidth=0.7)
    return ax


def line_style(position: int) -> dict[str, Any]:
    """Lines differ in their dashes too, so that they can be told apart in print."""
    return {"color": COLOURS[position % len(COLOURS)], "linestyle": DASHES[position % len(DASHES)]}


def legend(ax: Axes, **options: Any) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize=SMALL, framealpha=0.9, edgecolor=FAINT, **options)


def literal(name: Any, longest: int = 28) -> str:
    """A user's name, which Matplotlib must neither typeset as mathematics nor hide from a legend."""
    text = printable(name)
    text = text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"
    return " " * text.startswith("_") + text.replace("$", r"\$")


def name_ticks(axis: Any, names: Sequence[Any]) -> None:
    """Label positions 0, 1, 2, ... with all of the names, or with some if they are many."""
    if len(names) <= LISTED:
        axis.set_ticks(range(len(names)), list(map(literal, names)))
    else:
        axis.set_major_locator(MaxNLocator(6, integer=True))
        axis.set_major_formatter(lambda at, _: literal(names[int(at)], 14) if 0 <= at < len(names) else "")


def short_numbers(numbers: Any, digits: int = 3) -> list[str]:
    """Labels with `digits` digits in the largest, and the same decimals in all."""
    numbers = np.asarray(numbers, np.float64)
    largest = np.abs(numbers[np.isfinite(numbers)]).max(initial=0.0)
    if largest and not 0.01 <= largest < 1e6:
        return [f"{number:.2g}" for number in numbers.tolist()]
    whole = (numbers == numbers.round()).all()
    decimals = 0 if whole else max(digits - len(str(int(largest * 0.9999))), 0)
    return [f"{number:z.{decimals}f}" for number in numbers.tolist()]


def named(names: Sequence[Any], positions: Any) -> list[Any]:
    return [names[position] for position in positions.tolist()]


def check_choice(value: Any, choices: Sequence[str], name: str) -> None:
    if value not in choices:
        raise ModelError(f"{name} is {value!r}; choose from {', '.join(map(repr, choices))}")


def record(ax: Axes, columns: Mapping[str, Any]) -> None:
    """Note what was drawn. A string or a number fills its column, and a function makes one if asked."""
    tables = _drawn.setdefault(ax, [])
    same_rows = tables and "state" in columns and tables[-1].get("state") is columns["state"]
    if same_rows and set(columns) - set(tables[-1]):
        tables[-1].update(columns)
    else:
        tables.append(dict(columns))


def data(drawing: Axes | Figure) -> dict[str, list[Any]]:
    """The numbers that these functions drew on one axes or a whole figure, as tidy columns."""
    panels = [ax for ax in (drawing.axes if isinstance(drawing, Figure) else [drawing]) if ax in _drawn]
    tables: list[dict[str, Any]] = [
        ({"panel": ax.get_title() or number} if len(panels) > 1 else {})
        | {heading: column() if callable(column) else column for heading, column in table.items()}
        for number, ax in enumerate(panels, 1)
        for table in _drawn[ax]
    ]
    columns: dict[str, list[Any]] = {heading: [] for table in tables for heading in table}
    for table in tables:
        rows = max((len(column) for column in table.values() if not np.isscalar(column)), default=1)
        for heading, cells in columns.items():
            column = table.get(heading, "")
            if np.isscalar(column):
                cells += [column] * rows
            else:
                cells += column.tolist() if isinstance(column, np.ndarray) else column
    return columns


def forget(ax: Axes) -> None:
    _drawn.pop(ax, None)
