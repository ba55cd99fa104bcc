"""Sampled episodes: where they went, and what they earned."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mdpkit.errors import ModelError
from mdpkit.simulation.result import Simulation
from mdpkit.views.plot import canvas, style
from mdpkit.views.plot.subjects import Subject, model_of, positions

JITTER = 0.17  # of a cell, so that a step taken twice shows twice


def paths(subject: Subject, episodes: int | Iterable[int] = 0, *, ax: Axes | None = None) -> Axes:
    """Episodes of a simulation, or of a run that kept its paths, from a dot to a cross."""
    model = model_of(subject)
    if not hasattr(subject, "path"):
        raise ModelError(f"a {type(subject).__name__} has no paths; make some with mk.simulate")
    ax = style.chart(ax, "step", "state") if model.layout is None else canvas.backdrop(model, ax)
    chosen: list[Any] = [episodes] if isinstance(episodes, Integral) else list(episodes)  # type: ignore[arg-type]
    shake = np.random.default_rng(0)
    for number, episode in enumerate(chosen):
        names = subject.path(episode).states
        states, steps = np.array(list(map(model.states.index, names))), np.arange(len(names))
        if model.layout is None:
            points = np.column_stack((steps, states + 0.3 * ((number + 0.5) / len(chosen) - 0.5)))
        else:
            points = np.column_stack(positions(model, states))
            points = points + shake.uniform(-JITTER, JITTER, points.shape)
            if len(points) > 1 and model.terminal[states[-1]]:  # stop short of the cell's label
                points[-1] += 0.4 * (points[-2] - points[-1])
        look: dict[str, Any] = {"color": style.COLOURS[number % len(style.COLOURS)], "zorder": 7}
        ax.plot(*points.T, linewidth=1.5 if len(chosen) < 4 else 1.0, alpha=0.85, **look)
        ax.plot(*points[0], "o", markersize=6, markeredgecolor="white", **look)
        ax.plot(*points[-1], "X", markersize=8, markeredgecolor="white", **look)
        style.record(ax, {"episode": int(episode), "step": steps, "state": names})
    if model.layout is None:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        style.name_ticks(ax.yaxis, model.states)
    return ax


def returns(simulation: Simulation, *, ax: Axes | None = None) -> Axes:
    """A histogram of a simulation's discounted returns, with their mean."""
    if not hasattr(simulation, "discounted_returns"):
        raise ModelError(f"this needs a simulation, but was given a {type(simulation).__name__}")
    model, earned = model_of(simulation), simulation.discounted_returns
    label = "discounted " * (model.discount not in (None, 1)) + ("cost" if model.minimize else "return")
    ax = style.chart(ax, label, "episodes")
    middle = float(earned.mean())
    reach = max(np.ptp(earned) * 0.02, abs(middle) * 1e-6) or 0.5  # all may be alike but for rounding
    ax.hist(earned, 30, range=(earned.min() - reach, earned.max() + reach), color=style.COLOURS[0])
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.axvline(middle, color=style.COLOURS[1], linestyle="--", label=f"mean {middle:.4g}")
    style.legend(ax)
    style.record(ax, {"episode": np.arange(len(earned)), label: earned})
    return ax
