"""Partly observed worlds: beliefs over time, and alpha vectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from mdpkit.errors import ModelError
from mdpkit.model.validation import as_floats
from mdpkit.pomdp.solution import BeliefSolution
from mdpkit.views.plot import canvas, lines, style
from mdpkit.views.plot.subjects import Subject, model_of, value_word

DRAWN_VECTORS = 300


def beliefs(
    model: Subject, beliefs: ArrayLike, *, ax: Axes | None = None, observations: Sequence[Any] = ()
) -> Axes:
    """Beliefs by step, as `POMDP.filter` gives them: a line for each state, or a heat map if they are many.

    The `observations` that led to each belief after the first are written under the steps.
    """
    states, probabilities = model_of(model).states, as_floats(beliefs, "the beliefs")
    if probabilities.ndim != 2 or probabilities.shape[1] != len(states) or not len(probabilities):
        raise ModelError(
            f"the beliefs have shape {probabilities.shape}; "
            f"give a row for each step, of {len(states):,} probabilities"
        )
    steps = np.arange(len(probabilities))
    if len(observations) not in (0, len(steps) - 1):
        raise ModelError(f"{len(steps)} beliefs need {len(steps) - 1} observations, not {len(observations)}")
    if len(states) <= len(style.COLOURS):
        ax = lines.curves(
            steps, dict(zip(map(str, states), probabilities.T, strict=True)), "step", "belief", ax=ax
        )
        ax.set_ylim(-0.03, 1.03)
    else:
        ax, shades = (
            style.axes(ax),
            canvas.colour_scale(probabilities, "linear", (0, probabilities.max()), "magma"),
        )
        ax.imshow(probabilities.T, cmap=shades.cmap, norm=shades.norm, aspect="auto", interpolation="nearest")
        ax.set(xlabel="step", ylabel="state")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        style.name_ticks(ax.yaxis, states)
        canvas.colour_bar(ax, shades, "belief")
        by_row = {"step": steps.repeat(len(states)), "state": lambda: list(states) * len(steps)}
        style.record(ax, by_row | {"belief": probabilities.ravel()})
    if 0 < len(observations) <= style.LISTED:
        texts = [f"{style.literal(seen, 14)}  {step}" for step, seen in enumerate(observations, 1)]
        ax.set_xticks(steps, ["0", *texts], rotation=90, fontsize=style.SMALL)
        ax.set_xlabel("step, and what was observed")
    return ax


def alpha_vectors(
    solution: BeliefSolution, *, ax: Axes | None = None, between: tuple[Any, Any] | None = None, step: int = 0
) -> Axes:
    """Each vector's value along a line of beliefs, by action, with the best of them in bold.

    The line runs `between` two states or beliefs: by default the two likeliest states at the start.
    """
    if not hasattr(solution, "vectors_at"):
        raise ModelError(f"a {type(solution).__name__} has no alpha vectors; solve a POMDP to get them")
    model, (vectors, actions) = solution.model, solution.vectors_at(step)
    if between is None:
        likeliest = np.sort(np.argsort(-model.start, kind="stable")[:2])
        between = model.states[int(likeliest[-1])], model.states[int(likeliest[0])]
    ends = vectors @ np.column_stack([model.belief(end) for end in between])
    left, right = (str(end) if end in model.states else "the belief given" for end in between)
    is_pair = len(model.states) == 2 and all(end in model.states for end in between)
    xlabel = f"belief in {right}" if is_pair else f"belief, from all in {left} (0) to all in {right} (1)"
    ax = style.chart(ax, xlabel, value_word(model.mdp))
    x = np.linspace(0, 1, 501)
    along = ends[:, :1] * (1 - x) + ends[:, 1:] * x
    leaders = (model.mdp.sign * along).argmax(axis=0)
    top = along[leaders, np.arange(len(x))]
    shown = np.union1d(leaders, np.arange(min(len(vectors), DRAWN_VECTORS)))
    for position, action in enumerate(np.unique(actions[leaders]).tolist()):
        colour, leads = style.line_style(position)["color"], actions[leaders] == action
        ax.plot([0, 1], ends[shown[actions[shown] == action]].T, color=colour, linewidth=0.7, alpha=0.45)
        leads[1:] |= leads[:-1].copy()
        label = style.literal(model.actions[action])
        ax.plot(x, np.where(leads, top, np.nan), color=colour, linewidth=3, label=label, zorder=3)
    if len(idle := shown[~np.isin(actions[shown], actions[leaders])]):
        ax.plot([0, 1], ends[idle].T, color="#999999", linewidth=0.7, alpha=0.45)
    room = (np.ptp(top) or np.ptp(ends) or 1.0) * np.array([1.2, 0.15])[:: int(model.mdp.sign)]
    ax.set(xlim=(0, 1), ylim=(top.min() - room[0], top.max() + room[1]))
    style.legend(ax, title="best action", title_fontsize=style.SMALL)
    columns = {"action": style.named(model.actions, actions), "at 0": ends[:, 0], "at 1": ends[:, 1]}
    style.record(ax, {"vector": np.arange(len(vectors)), **columns})
    return ax
