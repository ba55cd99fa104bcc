"""Actions: a policy as arrows, and Q-values as wedges."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Colormap
from numpy.typing import ArrayLike

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Flags, Floats
from mdpkit.model.mdp import StateActionPairs
from mdpkit.model.parsing import Result
from mdpkit.model.policy import PolicyLike
from mdpkit.model.validation import as_floats
from mdpkit.views.plot import canvas, style
from mdpkit.views.plot.subjects import (
    Subject,
    chosen_pairs,
    model_of,
    positions,
    source_of,
    state_columns,
    value_word,
)

# Shapes that point right, in a cell of side 1 around (0, 0).
ARROW = [(-0.36, 0.07), (0, 0.07), (0, 0.25), (0.4, 0), (0, -0.25), (0, -0.07), (-0.36, -0.07)]
SPOKE = [(0, 0.04), (0.2, 0.04), (0.2, 0.15), (0.45, 0), (0.2, -0.15), (0.2, -0.04), (0, -0.04)]
TIP = [(0.33, 0.13), (0.48, 0), (0.33, -0.13)]
POINTER = [(0, 0.055), (0.13, 0), (0, -0.055)]
WEDGE = [(0, 0), (0.5, 0.5), (0.5, -0.5)]


def policy(subject: Subject, policy: PolicyLike = None, *, ax: Axes | None = None) -> Axes:
    """An arrow for the action in each cell, and one for each that ties with it. It can overlay `values`."""
    model, chosen = model_of(subject).pairs, chosen_pairs(subject, policy)
    if model.layout is not None:
        ax = canvas.backdrop(model, ax)
        arrows(ax, model, chosen)
        return ax
    ax = style.chart(ax, "action", "state", canvas.size_for(model))
    marker = "o" if len(model.states) <= style.LISTED else "." if len(model.states) < 5000 else "_"
    ax.plot(model.pair_actions[chosen], model.pair_states[chosen], marker, color=style.COLOURS[0])
    _name_table(ax, model)
    style.record(ax, {"state": model.states, "actions": lambda: names_of(model, chosen)})
    return ax


def arrows(ax: Axes, model: StateActionPairs, chosen: Flags) -> None:
    blocks = canvas.Blocks.of(model)
    votes = blocks.totals(model, chosen)
    shown = (votes > 0) & (votes == votes.max(axis=1, keepdims=True))
    alone = shown.sum(axis=1, keepdims=True) == 1
    numbered = any(isinstance(artist, canvas.Labels) and artist.zorder > 1 for artist in ax.artists)
    for tags in [artist for artist in ax.artists if artist.get_gid() == "other"]:
        tags.remove()  # the arrow needs their place
    fills = _fills(ax, model, blocks)
    arrow = np.array(ARROW) * (0.65 if max(model.layout.shape) <= canvas.NUMBERED // 2 else 1)
    for shape, where in [(TIP, shown)] if numbered else [(arrow, shown & alone), (SPOKE, shown & ~alone)]:
        outlines = _placed(shape, model, blocks, where)
        ax.add_collection(PolyCollection(outlines, color=fills[where.nonzero()[0]], lw=0.2, zorder=5))
    blocks.explain(ax, "an arrow is the commonest action")
    style.record(ax, state_columns(model) | {"actions": lambda: names_of(model, chosen)})


def q_values(
    subject: Subject,
    q: ArrayLike | Result | None = None,
    *,
    ax: Axes | None = None,
    label: str | None = None,
    limits: tuple[float, float] | None = None,
    colours: str | Colormap | None = None,
    colour_bar: bool = True,
    digits: int = 3,
) -> Axes:
    """A wedge for each action of each cell, or a table if it is no grid. The best actions are marked."""
    model = model_of(subject).pairs
    by_pair, live = _pair_values(subject, q), model.pair_actions >= 0
    label = label or f"Q-{value_word(model)}"
    shades = canvas.colour_scale(by_pair[live], "linear", limits, colours)
    ax = (_table if model.layout is None else _wedges)(model, by_pair, ax, shades, digits)
    if colour_bar:
        canvas.colour_bar(ax, shades, label)
    states = partial(style.named, model.states, model.pair_states[live])
    actions = partial(style.named, model.actions, model.pair_actions[live])
    style.record(ax, {"state": states, "action": actions, label: by_pair[live]})
    return ax


def names_of(model: StateActionPairs, chosen: Flags) -> list[str]:
    """Each state's chosen actions, as text."""
    names: list[list[str]] = [[] for _ in range(len(model.states))]
    for state, action in zip(model.pair_states[chosen].tolist(), model.pair_actions[chosen], strict=True):
        names[state].append(str(model.actions[action]))
    return [" | ".join(listed) for listed in names]


def _fills(ax: Axes, model: StateActionPairs, blocks: canvas.Blocks) -> Any:
    """For each block, a colour that shows on what is already there."""
    image: Any = max((image for image in ax.images if image.zorder <= 1), key=lambda image: image.zorder)
    cells = np.zeros(len(blocks.centres), np.intp)
    cells[blocks.of_state] = model.layout.cells
    return np.array(canvas.ink_on(image, image.get_array().ravel()[cells].filled(np.nan)))


def _pair_values(subject: Any, q: Any) -> Floats:
    model = model_of(subject).pairs
    subject, q = source_of(subject, q)
    if q is None and model_of(subject).pairs is model and getattr(subject, "pair_values", None) is not None:
        return subject.pair_values  # type: ignore[no-any-return]
    if q is None and (q := getattr(subject, "q", None)) is None:
        raise ModelError(f"this {type(subject).__name__} has no Q-values; give a solution, or a table too")
    table, shape = as_floats(q, "q"), (len(model.states), len(model.actions))
    if table.shape != shape:
        raise ModelError(f"q has shape {table.shape}; it must be {shape}, by state and action")
    return table[model.pair_states, model.pair_actions]


def _wedges(model: StateActionPairs, by_pair: Floats, ax: Axes | None, shades: Any, digits: int) -> Axes:
    numbered = digits > 0 and max(model.layout.shape) <= canvas.NUMBERED // 2
    ax, blocks = canvas.backdrop(model, ax, only_terminals=numbered), canvas.Blocks.of(model)
    counts = blocks.totals(model, 1.0)
    means, present = blocks.totals(model, by_pair) / counts.clip(1), counts > 0
    small = max(model.layout.shape) <= canvas.NUMBERED
    look: dict[str, Any] = {"cmap": shades.cmap, "norm": shades.norm, "ec": "white", "lw": 0.4 * small}
    ax.add_collection(PolyCollection(_placed(WEDGE, model, blocks, present), array=means[present], **look))
    best = _best(model, means, present)
    pointers = _placed(np.array(POINTER) * (1 if numbered else 3.2), model, blocks, best)
    inks = ["white"] if numbered else canvas.ink_on(shades, means[best])
    ax.add_collection(PolyCollection(pointers, fc=inks, ec=style.INK, lw=0.7 * bool(numbered), zorder=5))
    if small:
        squares: Any = np.column_stack(positions(model))[:, None] + canvas.SQUARE * 0.5 / canvas.SQUARE.max()
        ax.add_collection(PolyCollection(squares, fc="none", ec=style.INK, lw=0.8, zorder=3))
    if numbered:
        x, y = _placed([(0.31, 0)], model, blocks, present)[:, 0].T
        texts, inks = style.short_numbers(means[present], digits), canvas.ink_on(shades, means[present])
        ax.add_artist(canvas.Labels(x, y, texts, inks, 0.29))
    blocks.explain(ax, "a wedge is the mean")
    return ax


def _table(model: StateActionPairs, by_pair: Floats, ax: Axes | None, shades: Any, digits: int) -> Axes:
    if len(model.states) * len(model.actions) > 10**8:
        raise ModelError("there are too many states and actions for a table of Q-values; try plot.values")
    ax = style.axes(ax, canvas.size_for(model))
    table = model.by_state_and_action(by_pair, np.nan)
    table[model.terminal] = np.nan
    ax.imshow(table, cmap=shades.cmap, norm=shades.norm, aspect="auto", interpolation="nearest")
    ax.set(xlabel="action", ylabel="state")
    ax.grid(False)
    _name_table(ax, model)
    if max(table.shape) <= style.LISTED:
        present = ~np.isnan(table)
        boxes = np.argwhere(_best(model, table, present))[:, None, ::-1] + canvas.SQUARE * (1.05, 0.97)
        ax.add_collection(PolyCollection(boxes, fc="none", ec="#d55e00", lw=2))
        if digits:
            y, x = present.nonzero()
            texts, inks = style.short_numbers(table[present], digits), canvas.ink_on(shades, table[present])
            ax.add_artist(canvas.Labels(x, y, texts, inks, 0.8))
    return ax


def _best(model: StateActionPairs, table: Floats, present: Flags) -> Flags:
    """The entries that lead their row, to within rounding."""
    gains = np.where(present, model.sign * table, -np.inf)
    best: Flags = present & np.isclose(gains, gains.max(axis=1, keepdims=True), rtol=1e-12, atol=0)
    return best


def _name_table(ax: Axes, model: StateActionPairs) -> None:
    ax.set(xlim=(-0.5, len(model.actions) - 0.5), ylim=(len(model.states) - 0.5, -0.5))
    style.name_ticks(ax.xaxis, model.actions)
    style.name_ticks(ax.yaxis, model.states)
    if sum(len(label.get_text()) + 2 for label in ax.get_xticklabels()) > 60:
        ax.tick_params("x", labelrotation=90)


def _placed(shape: Any, model: StateActionPairs, blocks: canvas.Blocks, where: Flags) -> Any:
    """The shape's corners, turned to each marked action and moved to its block."""
    places, actions = where.nonzero()
    turns = np.array([complex(*step) for step in model.layout.directions])
    corners = turns[actions, None] * np.array([complex(*corner) for corner in shape]) * blocks.side
    return np.stack((corners.real, corners.imag), axis=-1) + blocks.centres[places, None]
