"""A grid as a backdrop: its walls, its special cells, colours by cell and labels that fit them."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import Colormap, ListedColormap, Normalize, SymLogNorm
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path
from matplotlib.patheffects import withStroke
from matplotlib.textpath import TextPath
from matplotlib.ticker import MaxNLocator, NullLocator
from matplotlib.transforms import Affine2D

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, Integers
from mdpkit.model.mdp import Specification
from mdpkit.model.spaces import suggestion
from mdpkit.views.plot import style
from mdpkit.views.plot.subjects import DETAILED, positions

WALL, HATCH = "#ddd3c2", "#9c8f78"
NUMBERED = 16  # cells across, up to which each can show its number
MARKED = 50  # special cells of one kind that a larger grid still marks one by one
SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) * 0.46
CIRCLE = np.column_stack([turn(np.linspace(0, 2 * np.pi, 33)) for turn in (np.cos, np.sin)]) * 0.46
DIAMOND = CIRCLE[::8] * 1.06
ROLES: dict[str, tuple[str, Any, str]] = {  # colour, outline and marker
    "terminal": ("#d55e00", SQUARE, "s"),
    "start": ("#0072b2", CIRCLE, "o"),
    "other": ("#b0408a", DIAMOND, "D"),
}


def size_for(model: Specification) -> tuple[float, float]:
    """Inches for one panel that shows a number for each state."""
    if model.layout is None:
        return 6.4, 1.3 + 0.27 * len(model.states) if len(model.states) <= style.LISTED else 4.0
    rows, columns = model.layout.shape
    cell = min(0.95, 8.0 / columns, 6.5 / rows)
    return max(columns * cell, 2.6) + 1.7, max(rows * cell, 1.0) + 1.3


def backdrop(model: Specification, ax: Axes | None, *, only_terminals: bool = False) -> Axes:
    """Axes in the grid's own x and y, on which whatever is left uncovered shows as wall."""
    if model.layout is None:
        raise ModelError("this picture needs a grid world; for other models try plot.values or plot.graph")
    is_new, ax = ax is None, style.axes(ax, size_for(model))
    if ax.images:
        return ax
    across, (left, right, bottom, top) = max(model.layout.shape), _extent(model)
    cover(ax, model, np.zeros(len(model.states)), cmap=ListedColormap(["white"]))
    ax.set(xlabel="x", ylabel="y", facecolor=WALL, xlim=(left, right), ylim=(bottom, top))
    ax.grid(False)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    if across <= DETAILED:
        ax.patch.set(hatch="/////", edgecolor=HATCH)
    if across <= NUMBERED:
        ax.vlines(np.arange(left + 1, right), bottom, top, color="#999999", linewidth=0.5, zorder=2)
        ax.hlines(np.arange(bottom + 1, top), left, right, color="#999999", linewidth=0.5, zorder=2)
    for _, role, states, tag in _special_cells(model, only_terminals):
        _mark(ax, model, role, states, tag)
    if is_new:
        add_key(ax, model, only_terminals)
    return ax


def cover(ax: Axes, model: Specification, by_state: Floats, **options: Any) -> None:
    """Colour the free cells."""
    smooth = "antialiased" if max(model.layout.shape) > 400 else "nearest"
    image = model.layout.image(by_state)
    ax.imshow(image, extent=_extent(model), origin="upper", aspect="equal", interpolation=smooth, **options)


def paint(ax: Axes, model: Specification, by_state: Floats, colours: ScalarMappable) -> None:
    """Replace the blank floor with colours, unless it must show through where a number is missing."""
    if np.isfinite(by_state).all():
        ax.images[0].remove()
    cover(ax, model, by_state, cmap=colours.cmap, norm=colours.norm, zorder=1)


def tag_endings(ax: Axes, model: Specification, inks: Sequence[str]) -> None:
    """Write under a terminal cell's number what entering it pays, since a goal and a pit are both worth 0."""
    if model.layout.grid.reward_on == "entry":
        for _, _, states, tag in _special_cells(model, only_terminals=True):
            if tag:
                x, y = positions(model, states)
                ax.add_artist(Labels(x, y - 0.27, [tag] * len(x), [inks[state] for state in states], 0.4))


def add_key(ax: Axes, model: Specification, only_terminals: bool = False) -> None:
    handles: list[Artist] = []
    if model.layout.walls.any():
        hatch = "/////" if max(model.layout.shape) <= DETAILED else None
        handles.append(Patch(facecolor=WALL, edgecolor=HATCH, hatch=hatch, label="wall"))
    for name, role, *_ in _special_cells(model, only_terminals)[:11]:
        colour, _, marker = ROLES[role]
        handles.append(Line2D([], [], label=name, marker=marker, mec=colour, mfc="none", mew=2, ms=9, ls=""))
    place: dict[str, Any] = {
        "loc": "upper center",
        "bbox_to_anchor": (0.5, 0),
        "borderaxespad": 4.2,
        "ncols": 4,
    }
    ax.legend(
        handles=handles, frameon=False, fontsize=style.SMALL, columnspacing=1, handletextpad=0.3, **place
    )


def _extent(model: Specification) -> tuple[float, float, float, float]:
    (rows, columns), low = model.layout.shape, model.layout.grid.origin - 0.5
    return low, low + columns, low, low + rows


def _special_cells(model: Specification, only_terminals: bool) -> list[tuple[str, str, Integers, str]]:
    """The label, role, states and reward of each kind of cell that stands out."""
    layout, found = model.layout, []
    kinds = layout.kinds[~layout.walls]
    for kind, (symbol, cell) in enumerate(zip(layout.symbols, layout.legend, strict=True)):
        ends = cell.terminal or cell.absorbing
        if (ends or cell.reward is not None) and len(states := np.flatnonzero(kinds == kind)):
            reward = "" if cell.reward is None else f"{cell.reward:+g}"
            facts = ["terminal"] * cell.terminal + ["absorbing"] * cell.absorbing + [reward] * bool(reward)
            label = f"{style.literal(cell.name or symbol, 16)} ({', '.join(facts)})"
            found.append((label, "terminal" if ends else "other", states, reward))
    if model.given_start is not None and len(states := np.flatnonzero(model.start)) <= MARKED:
        found.append(("start", "start", states, ""))
    return [kind for kind in found if kind[1] == "terminal" or not only_terminals]


def _mark(ax: Axes, model: Specification, role: str, states: Integers, tag: str) -> None:
    (colour, outline, marker), across = ROLES[role], max(model.layout.shape)
    x, y = positions(model, states)
    look: dict[str, Any] = {"zorder": 4, "linewidths": 1.8, "clip_on": False, "in_layout": False}
    look["path_effects"] = [withStroke(linewidth=3.2, foreground="white")]
    if across > NUMBERED and len(states) <= MARKED:
        ax.scatter(x, y, 90, marker=marker, facecolors="none", edgecolors=colour, **look)
    elif across <= DETAILED:
        lines: Any = np.column_stack((x, y))[:, None] + outline
        ax.add_collection(LineCollection(lines, colors=colour, **look), autolim=False)
        if tag and across <= NUMBERED // 2:
            # Under the colours of a heat map, and so seen only where the cell has no number.
            tags = Labels(x, y, [tag] * len(x), [colour] * len(x), 0.5, zorder=0.5)
            ax.add_artist(tags).set_gid(role)
    elif role == "terminal":
        flags = np.where(np.bincount(states, minlength=len(model.states)), 0.0, np.nan)
        cover(ax, model, flags, cmap=ListedColormap([colour]), zorder=1.5)


def colour_scale(numbers: Floats, scale: str, limits: Any, colours: str | Colormap | None) -> Any:
    """A "log" scale goes by orders of magnitude on both sides of zero."""
    style.check_choice(scale, ("linear", "log"), "scale")
    if not (colours is None or isinstance(colours, Colormap) or colours in list(colormaps)):
        hint = suggestion(colours, colormaps)
        raise ModelError(f"colours is {colours!r}; it must be a Matplotlib Colormap or the name of one{hint}")
    finite = numbers[np.isfinite(numbers)]
    low, high = limits if limits is not None else (finite.min(), finite.max()) if len(finite) else (0, 1)
    if not low < high:
        low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2
    if scale == "linear":
        return ScalarMappable(Normalize(low, high), colours or "viridis")
    largest = max(-low, high)
    least = max(np.abs(finite[finite != 0]).min(initial=largest), largest * 1e-40)
    least = 10.0 ** math.floor(math.log10(least))
    signed = low < 0 < high
    norm = SymLogNorm(least, 0.6, vmin=-largest if signed else low, vmax=largest if signed else high)
    return ScalarMappable(norm, colours or ("RdBu" if signed else "viridis"))


def colour_bar(ax: Axes, colours: ScalarMappable, label: str) -> None:
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    width = float(np.clip(0.05 * (top - bottom) / (right - left), 0.025, 0.4))
    beside = ax.inset_axes((1 + 0.7 * width, 0, width, 1))
    bar = ax.figure.colorbar(colours, cax=beside, label=style.literal(label, 60))
    bar.ax.tick_params(labelsize=style.SMALL)
    bar.ax.yaxis.set_minor_locator(NullLocator())
    norm: Any = colours.norm
    if not isinstance(norm, SymLogNorm):
        bar.locator = MaxNLocator(5, steps=[1, 2, 5, 10])
        return
    low, high, signed = float(norm.vmin or 0), float(norm.vmax or 0), norm(0.0) == 0.5
    first, last = round(math.log10(norm.linthresh)), math.floor(math.log10(max(-low, high)))
    powers = 10.0 ** np.arange(last, first - 1 + signed, -max(1, (last - first + 2) // (3 if signed else 5)))
    ticks = [tick for tick in (*-powers, 0.0, *powers) if low <= tick <= high]
    bar.set_ticks(ticks, labels=[f"{tick:g}" for tick in ticks])


def ink_on(colours: Any, numbers: Floats) -> list[str]:
    """Black or white, whichever shows on each number's colour."""
    lightness = colours.to_rgba(numbers)[:, :3] @ (0.3, 0.59, 0.11)
    return np.where((lightness > 0.5) | ~np.isfinite(numbers), "black", "white").tolist()  # type: ignore[no-any-return]


class Labels(Artist):
    """Texts that take their size from the cells when drawn, and are left out where none could read them."""

    def __init__(
        self, x: Any, y: Any, texts: Sequence[str], inks: Sequence[str], room: float, zorder: float = 6
    ) -> None:
        super().__init__()
        self.places, self.texts, self.inks, self.room = np.column_stack((x, y)), texts, inks, room
        self.set(zorder=zorder, in_layout=False)

    def draw(self, renderer: Any) -> None:
        transform, point = self.get_transform(), renderer.points_to_pixels(1)
        width, height = np.ptp(transform.transform([(0, 0), (1, 1)]), axis=0) * self.room / point
        shapes = list(map(_lettering, self.texts))
        widest = max((np.ptp(np.asarray(shape.vertices)[:, 0]) for shape in shapes), default=0)
        size = min(11.0, width / max(widest, 1), 0.7 * height)
        if size >= 4 and self.get_visible():
            letters = PathCollection(
                shapes, offsets=self.places, offset_transform=transform, fc=self.inks, lw=0
            )
            letters.set(transform=Affine2D().scale(size * point), figure=self.figure, snap=False)
            letters.draw(renderer)


@lru_cache(4096)
def _lettering(text: str) -> Path:
    """Outlines of size 1 around (0, 0), which draw many times faster than text."""
    if not text.strip():
        return Path([(0.0, 0.0)])
    letters = TextPath((0, 0), text, size=1, usetex=False)
    corners = np.asarray(letters.vertices)
    inked = corners[np.asarray(letters.codes) != Path.CLOSEPOLY, 0]
    return Path(corners - ((inked.min(initial=1) + inked.max(initial=0)) / 2, 0.36), letters.codes)


class Blocks(NamedTuple):
    """Squares of cells, so that a large grid gets no more arrows or wedges than can be seen."""

    side: int
    centres: Floats
    of_state: Integers

    @staticmethod
    def of(model: Specification) -> "Blocks":
        across, origin = max(model.layout.shape), model.layout.grid.origin
        side = 1 if across <= DETAILED else math.ceil(across / 40)
        column, row = ((along - origin) // side for along in positions(model))
        corners = np.column_stack(np.divmod(np.arange((column.max() + 1) * across), across))
        return Blocks(side, corners * side + (side - 1) / 2 + origin, column * across + row)

    def totals(self, model: Specification, by_pair: Any) -> Floats:
        """Sums by block and action."""
        live, actions = model.pairs.pair_actions >= 0, len(model.actions)
        bins = self.of_state[model.pairs.pair_states] * actions + model.pairs.pair_actions * live
        sums = np.bincount(bins, np.where(live, by_pair, 0.0), len(self.centres) * actions)
        return np.asarray(sums, np.float64).reshape(-1, actions)

    def explain(self, ax: Axes, what: str) -> None:
        if self.side > 1:
            ax.set_xlabel(f"x  ({what} of {self.side} x {self.side} cells)")
