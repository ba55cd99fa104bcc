"""A number for each state: on the map of a grid world, and otherwise as bars or points."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from numpy.typing import NDArray

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats
from mdpkit.model.mdp import Specification
from mdpkit.model.parsing import Values
from mdpkit.model.policy import PolicyLike
from mdpkit.views.plot import canvas, choices, style
from mdpkit.views.plot.subjects import (
    Subject,
    by_state,
    chosen_pairs,
    model_of,
    positions,
    source_of,
    state_columns,
    value_word,
)


def world(model: Subject, *, ax: Axes | None = None) -> Axes:
    """A grid's map, with a key to its walls and special cells."""
    model = model_of(model)
    ax = canvas.backdrop(model, ax)
    canvas.add_key(ax, model)
    layout = model.layout
    symbols = np.array(layout.symbols)[layout.kinds[~layout.walls]]
    style.record(ax, state_columns(model) | {"symbol": symbols})
    return ax


def values(
    subject: Subject,
    numbers: Values | None = None,
    *,
    ax: Axes | None = None,
    policy: PolicyLike = False,
    label: str | None = None,
    scale: str = "linear",
    limits: tuple[float, float] | None = None,
    colours: str | Colormap | None = None,
    colour_bar: bool = True,
    digits: int = 3,
) -> Axes:
    """A subject's values, or any `numbers` by state, as a heat map.

    policy: True adds the subject's own policy; any other policy is drawn as given.
    scale: "linear", or "log" for orders of magnitude on both sides of zero.
    limits, colours: the ends of the colour scale, and a Matplotlib colour map or its name.
    digits: of the number that each cell of a small grid shows; 0 for none.
    """
    source, given = source_of(subject, numbers)
    if policy is True and source is not subject:
        policy = source
    if label is None and given is None and getattr(source, "gain", None) is not None:
        label = "bias"
    model, numbers = model_of(subject), by_state(subject, numbers, "values")
    label, shades = label or value_word(model), canvas.colour_scale(numbers, scale, limits, colours)
    chosen = None if policy is False else chosen_pairs(subject, None if policy is True else policy)
    if model.layout is None:
        notes = (
            None if chosen is None or len(numbers) > style.LISTED else choices.names_of(model.pairs, chosen)
        )
        ax = _bars(model, numbers, ax, label, notes)
        if limits is not None:
            (ax.set_xlim if len(numbers) <= style.LISTED else ax.set_ylim)(*shades.get_clim())
        if scale == "log":
            (ax.set_xscale if len(numbers) <= style.LISTED else ax.set_yscale)("symlog")
        style.record(ax, state_columns(model) | {label: numbers} | ({"actions": notes} if notes else {}))
        return ax
    ax = canvas.backdrop(model, ax)
    canvas.paint(ax, model, numbers, shades)
    if colour_bar:
        canvas.colour_bar(ax, shades, label)
    if digits and max(model.layout.shape) <= canvas.NUMBERED:
        texts, inks = style.short_numbers(numbers, digits), canvas.ink_on(shades, numbers)
        texts = [text.replace("nan", "") for text in texts]
        ax.add_artist(canvas.Labels(*positions(model), texts, inks, 0.8 if chosen is None else 0.62))
        canvas.tag_endings(ax, model, inks)
    style.record(ax, state_columns(model) | {label: numbers})
    if chosen is not None:
        choices.arrows(ax, model.pairs, chosen)
    return ax


def grey_image(subject: Subject, numbers: Values | None = None) -> NDArray[np.uint8]:
    """One pixel a cell, top row first: round(255 (v - min) / (max - min)), and 0 for walls."""
    layout = model_of(subject).layout
    if layout is None:
        raise ModelError("only a grid world has an image; for other models try plot.values")
    numbers = by_state(subject, numbers, "values")
    if not np.isfinite(numbers).all():
        raise ModelError("some of the numbers are not finite, so they cannot be scaled to 0..255")
    levels = np.rint(255 * (numbers - numbers.min()) / (np.ptp(numbers) or 1))
    return layout.image(levels, wall=0).astype(np.uint8)  # type: ignore[no-any-return]


def grey(subject: Subject, numbers: Values | None = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """The levels of `grey_image`, with walls told apart from black. The options are those of `values`."""
    levels = grey_image(subject, numbers)[~model_of(subject).layout.walls]
    look: dict[str, Any] = {"label": "grey level", "limits": (0, 255), "colours": "gray"}
    return values(subject, levels, ax=ax, **look | options)


def visits(subject: Subject, counts: Values | None = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """How often a simulation or a learning run was in each state. The options are those of `values`."""
    source, _ = source_of(subject, counts)
    counts = by_state(subject, counts, "state_visits" if hasattr(source, "state_visits") else "visits")
    seen = counts[np.isfinite(counts) & (counts > 0)]
    uneven = len(seen) and seen.max() > 100 * seen.min()
    look: dict[str, Any] = {"label": "visits", "colours": "magma", "scale": "log" if uneven else "linear"}
    return values(subject, counts, ax=ax, **look | options)


def _bars(
    model: Specification, numbers: Floats, ax: Axes | None, label: str, notes: list[str] | None
) -> Axes:
    places = np.arange(len(numbers))
    if len(numbers) > style.LISTED:
        ax = style.chart(ax, "state", label)
        ax.plot(places, numbers, "." if len(numbers) < 5000 else ",", color=style.COLOURS[0], markersize=3)
        style.name_ticks(ax.xaxis, model.states)
        return ax
    ax = style.chart(ax, label, "state", canvas.size_for(model))
    bars = ax.barh(places, np.where(np.isfinite(numbers), numbers, 0), color=style.COLOURS[0], height=0.7)
    texts = style.short_numbers(numbers, 4)
    if notes:
        texts = [
            text + f"  →  {style.literal(note)}" * bool(note) for text, note in zip(texts, notes, strict=True)
        ]
    ax.bar_label(bars, texts, padding=3, fontsize=style.SMALL)
    ax.margins(x=0.15 + 0.015 * max(map(len, texts)))
    style.name_ticks(ax.yaxis, model.states)
    ax.yaxis.grid(False)
    ax.set_ylim(len(numbers) - 0.4, -0.6)
    return ax
