"""A report: one HTML page that needs nothing else, with its figures as PNG and its data as CSV beside it."""

from __future__ import annotations

import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import style as matplotlib_style
from matplotlib.figure import Figure
from PIL import Image

from mdpkit.errors import ModelError
from mdpkit.formats.disk import FilePath, replacing
from mdpkit.formats.tables.writing import write_csv
from mdpkit.views import markup
from mdpkit.views.plot import data, graph, world
from mdpkit.views.plot.figures import png
from mdpkit.views.plot.network import MAX_ARROWS, MAX_STATES
from mdpkit.views.plot.subjects import model_of
from mdpkit.views.text_model import rules_text

if TYPE_CHECKING:
    from pandas import DataFrame

WIDTH = 9.0  # inches
LOOK = {
    "figure.constrained_layout.wspace": 0.05,
    "figure.constrained_layout.hspace": 0.05,
    "font.size": 9.5,
    "axes.titlesize": 10.5,
    "text.hinting": "none",
    "path.simplify_threshold": 0.3,
}
PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,"><title>{title}</title><style>{style}</style></head>
<body><h1>{title}</h1><nav>{contents}</nav>
{body}
</body></html>
"""


class Report:
    """Add parts in reading order, then `save`. All text is shown as typed, never as markup.

    settings: a dataclass or mapping, listed at the end.
    progress: called with each heading as it is added.
    """

    def __init__(
        self, title: str, settings: Any = None, progress: Callable[[str], object] | None = None
    ) -> None:
        self.title, self.progress = title, progress
        self.settings = asdict(settings) if is_dataclass(settings) else dict(settings or {})  # type: ignore[arg-type]
        self.files: dict[str, bytes] = {}
        self._parts: list[str] = []
        self._headings: list[str] = []
        self._counts: Counter[str] = Counter()

    def heading(self, text: str) -> None:
        self._headings.append(text)
        self._parts.append(f'<h2 id="part-{len(self._headings)}">{escape(text)}</h2>')
        if self.progress:
            self.progress(text)

    def text(self, *sentences: str) -> None:
        """A paragraph. Spacing is tidied, so a sentence may span lines, or be empty if it does not apply."""
        if words := _joined(sentences):
            self._parts.append(markup.tag("p", words))

    def finding(self, *sentences: str) -> None:
        """A paragraph that stands out."""
        self._parts.append(markup.tag("p", _joined(sentences), "finding"))

    def verbatim(self, text: str) -> None:
        """Equations or code, with their spacing."""
        self._parts.append(markup.tag("pre", text))

    def table(
        self,
        name: str,
        caption: str,
        content: Mapping[str, Any] | Iterable[Mapping[str, Any]] | DataFrame,
        digits: int = 5,
    ) -> None:
        """Columns by heading, a list of rows, or a pandas data frame. NAME.csv holds every digit."""
        columns = _columns(content)
        self._add_csv(name, columns)
        caption = self._caption("Table", caption, name, "csv")
        self._parts.append(f'<div class="table">{markup.table(columns, digits, caption)}</div>')

    @contextmanager
    def figure(
        self, name: str, caption: str, titles: Sequence[str] = ("",), *, across: int = 2, grid: Any = None
    ) -> Iterator[list[Any]]:
        """Axes to draw on with `mk.plot`, one for each title. Give the model as `grid` if they show its map.

        The figure becomes NAME.png, and the numbers drawn on it NAME.csv.
        """
        across = min(across, len(titles))
        down = -(-len(titles) // across)
        with matplotlib_style.context(["default", LOOK]):
            figure = Figure(_size(across, down, grid, "\n" in titles[0]), layout="compressed")
            axes = [figure.add_subplot(down, across, at) for at in range(1, len(titles) + 1)]
            for ax, title in zip(axes, titles, strict=True):
                ax.set_title(title, parse_math=False, y=1.0)
            yield axes
            picture = png(figure)
        width = f"width:{100 * figure.get_figwidth() / WIDTH:.0f}%;min-width:min(100%,24rem)"
        self._add_picture(name, caption, picture, data(figure), width)

    def image(self, name: str, caption: str, pixels: Any) -> None:
        """An array from `mk.plot.grey_image`, kept at one pixel a cell and enlarged only on the page."""
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "png")
        rows, columns = np.indices(pixels.shape)
        levels = {"row": rows.ravel(), "column": columns.ravel(), "grey level": pixels.ravel()}
        width = f"width:{min(60, 36 * pixels.shape[1] / pixels.shape[0]):.0f}%;image-rendering:pixelated"
        self._add_picture(name, caption, file.getvalue(), levels, width)

    def world(self, model: Any) -> None:
        """State a model's rules in words, and draw it if it is a grid or is small."""
        self.text(*rules_text(model))
        if model.layout is not None:
            with self.figure("world", "The world.", grid=model) as (ax,):
                world(model, ax=ax)
        elif len(model.states) <= MAX_STATES and len(model.next_states) <= MAX_ARROWS:
            with self.figure("world", "The states and their transitions.", grid=model) as (ax,):
                graph(model, ax=ax)

    def html(self) -> str:
        links = (f'<a href="#part-{at}">{escape(text)}</a>' for at, text in enumerate(self._headings, 1))
        given = {name.replace("_", " "): _setting(value) for name, value in self.settings.items()}
        listed = "; ".join(f"{name}: {value}" for name, value in given.items() if value)
        ending = ["<h2>Settings</h2>", markup.tag("p", f"{listed}.")] if listed else []
        return PAGE.format(
            title=escape(self.title),
            style=files("mdpkit.views").joinpath("report.css").read_text(encoding="utf-8"),
            contents="".join(links),
            body="\n".join(self._parts + ending),
        )

    def save(self, folder: FilePath) -> Path:
        """Write report.html and the files beside it, and return the page's path."""
        try:
            Path(folder).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ModelError(f"cannot make the folder {folder}: {error.strerror}") from None
        for name, content in (self.files | {"report.html": self.html().encode(errors="replace")}).items():
            with replacing(Path(folder, name)) as temporary:
                Path(temporary).write_bytes(content)
        return Path(folder, "report.html")

    def _add_picture(self, name: str, caption: str, picture: bytes, columns: Any, style: str) -> None:
        self._add_file(name, "png", picture)
        if columns:
            self._add_csv(name, columns)
        under = self._caption("Figure", caption, name, *["png", "csv"][: 1 + bool(columns)])
        image = markup.image(picture, _joined([caption]), style)
        self._parts.append(f"<figure>{image}<figcaption>{under}</figcaption></figure>")

    def _add_csv(self, name: str, columns: Mapping[str, Any]) -> None:
        file = io.StringIO()
        write_csv(columns, file)
        self._add_file(name, "csv", file.getvalue().encode(errors="replace"))

    def _add_file(self, name: str, suffix: str, content: bytes) -> None:
        if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
            raise ModelError(f"{name!r} cannot name a file; use letters, digits, dots and dashes")
        if f"{name}.{suffix}" in self.files:
            raise ModelError(f"the report already has a part called {name!r}; give each its own name")
        self.files[f"{name}.{suffix}"] = content

    def _caption(self, kind: str, caption: str, name: str, *suffixes: str) -> str:
        self._counts[kind] += 1
        links = " ".join(f'<a href="{name}.{suffix}">{suffix.upper()}</a>' for suffix in suffixes)
        words = escape(_joined([caption]))
        return f'<b>{kind} {self._counts[kind]}.</b> {words} <span class="files">{links}</span>'


def _joined(sentences: Iterable[str]) -> str:
    return " ".join(" ".join(sentences).split())


def _columns(content: Any) -> dict[str, list[Any]]:
    if hasattr(content, "reset_index"):
        content = _frame_columns(content)
    if not isinstance(content, Mapping):
        rows = list(content) if isinstance(content, Iterable) else [content]
        if not all(isinstance(row, Mapping) for row in rows):
            raise ModelError("a table must be a dict of columns, a list of dicts, or a pandas data frame")
        headings = dict.fromkeys(heading for row in rows for heading in row)
        content = {heading: [row.get(heading) for row in rows] for heading in headings}
    columns = {
        str(heading): [cell.item() if isinstance(cell, np.generic) else cell for cell in column]
        for heading, column in content.items()
    }
    if len(set(map(len, columns.values()))) != 1:
        raise ModelError("a table needs at least one column, and the same number of cells in each")
    return columns


def _frame_columns(frame: Any) -> dict[Any, Any]:
    """The index comes first, unless it only numbers the rows. Missing cells are empty."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    is_numbering = frame.index.names == [None] and frame.index.dtype.kind == "i"
    frame = frame.reset_index(drop=is_numbering, allow_duplicates=True)
    if not frame.columns.is_unique:
        raise ModelError("two of the data frame's columns, or one and its index, share a heading; rename one")
    return dict(frame.astype(object).where(frame.notna(), None).items())


def _size(across: int, down: int, grid: Any, tall_titles: bool) -> tuple[float, float]:
    if grid is None:
        return (7.2, 3.7 * down) if across == 1 else (WIDTH, 3.5 * down)
    if (layout := model_of(grid).layout) is None:
        return (6.4, 6.4 * down) if across == 1 else (WIDTH, 4.0 * down)
    rows, columns = layout.shape
    margin = 1.4 if across <= 2 else 0.65  # beside a panel, for its axis and colour bar
    cell = min(0.8, (WIDTH / across - margin) / columns, 4.4 / rows)
    width = across * (max(cell * columns, 3.2 * (across == 1)) + margin)
    height = down * (max(cell * rows, 1.0) + 0.8 + 0.3 * tall_titles) + 0.2 * (across == down == 1)
    return min(WIDTH, max(width, 2.2 * across)), height


def _setting(value: Any) -> str:
    return (
        ", ".join(map(str, value)) if isinstance(value, tuple | list) else "" if value is None else str(value)
    )
