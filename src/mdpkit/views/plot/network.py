"""A small model as a graph: its states around a ring, with an arrow for each transition."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.path import Path

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Flags
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import PolicyLike
from mdpkit.views.plot import canvas, style
from mdpkit.views.plot.subjects import Subject, chosen_pairs, has_policy, model_of

MAX_STATES, MAX_ARROWS, LABELLED_ARROWS = 30, 400, 60
SIZE = 6.4, 6.4


def graph(subject: Subject, policy: PolicyLike = None, *, ax: Axes | None = None) -> Axes:
    """A model's transitions, coloured by action and labelled with their probabilities.

    Rewards are shown in the states if they belong to them, and otherwise after each probability.
    With a solution or a `policy` only the actions taken are drawn, and a solution's values are shown.
    A terminal state has a double ring, and an arrow that ends the episode has a bar for its head.
    """
    model = model_of(subject).stored()
    count = len(model.states)
    if count > MAX_STATES:
        raise ModelError(f"a graph shows at most {MAX_STATES} states, not {count:,}; try plot.values")
    is_given = policy is not None or has_policy(subject)
    edges = _edges(model, chosen_pairs(subject, policy) if is_given else model.pair_actions >= 0)
    if len(edges) > MAX_ARROWS:
        raise ModelError(f"a graph shows at most {MAX_ARROWS} arrows, not {len(edges):,}; try plot.values")
    ax = style.axes(ax, SIZE)
    places = 1j * np.exp(-2j * np.pi * np.arange(count) / count)
    radius = min(0.24, 1.3 / count)
    word, paid = "cost" if model.minimize else "reward", model.rewards[model.first_pair[:-1]]
    by_state = model.transition_rewards is None and (model.rewards == paid[model.pair_states]).all()
    if hasattr(subject, "values"):
        notes = [f"V = {text}" for text in style.short_numbers(subject.values, 4)]
    else:
        notes = [
            f"{word[0].upper()} = {r:.4g}" if r and (by_state or end) else ""
            for r, end in zip(paid, model.terminal, strict=True)
        ]
    _draw_states(ax, model, places, radius, notes)
    linked = {(state, target) for state, _, target, _ in edges}
    lanes: defaultdict[tuple[int, int], int] = defaultdict(int)
    for (state, action, target, ends), (probability, earned) in edges.items():
        lane = lanes[state, target] = lanes[state, target] + 1
        # An arrow with none coming back keeps to the inside of the ring, where there is room.
        inward = (target, state) not in linked and (target - state) % count < count / 2
        curve = _curve(places[state], places[target], radius, lane, -1 if inward else 1)
        corners = np.column_stack((curve.real, curve.imag))
        head = "|-|,widthA=0,widthB=0.35" if ends else "-|>"
        look: dict[str, Any] = style.line_style(action) | {
            "linestyle": "-",
            "linewidth": 0.6 + 1.3 * probability,
        }
        ax.add_artist(FancyArrowPatch(path=Path(corners), arrowstyle=head, mutation_scale=11, **look))
        if len(edges) <= LABELLED_ARROWS:
            x, y = corners[len(corners) // 2 if state == target else len(corners) * (5 + lane % 2 * 2) // 16]
            box = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
            text = f"{probability:.2g}" + ("" if by_state else f": {earned / probability:.4g}")
            ax.text(x, y, text, size=7.5, color=look["color"], ha="center", va="center", bbox=box)
        ax.update_datalim(corners)
    handles = [
        Line2D([], [], color=style.line_style(action)["color"], label=style.literal(model.actions[action]))
        for action in sorted({action for _, action, _, _ in edges})[:16]
    ]
    place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 4}
    title = "an arrow shows its probability" + ("" if by_state else f": {word}")
    place |= {"title": title * (len(edges) <= LABELLED_ARROWS), "title_fontsize": style.SMALL}
    ax.legend(handles=handles, frameon=False, fontsize=style.SMALL, **place)
    ax.set_aspect("equal")
    ax.autoscale()
    ax.set_axis_off()
    rows = [
        (model.states[s], model.actions[a], model.states[t], p, r / p)
        for (s, a, t, _), (p, r) in edges.items()
    ]
    headings = "state", "action", "next_state", "probability", word
    style.record(ax, {heading: [row[at] for row in rows] for at, heading in enumerate(headings)})
    return ax


def _edges(model: MDP, shown: Flags) -> dict[tuple[int, int, int, bool], list[float]]:
    """By state, action, next state and whether the episode ends: the probability, and probability times
    reward.
    """
    edges: defaultdict[tuple[int, int, int, bool], Any] = defaultdict(float)
    for pair in np.flatnonzero(shown).tolist():
        state, action = int(model.pair_states[pair]), int(model.pair_actions[pair])
        for entry in range(model.first_transition[pair], model.first_transition[pair + 1]):
            ends = model.ends is not None and bool(model.ends[entry])
            paid = (
                model.rewards[pair] if model.transition_rewards is None else model.transition_rewards[entry]
            )
            edge = state, action, int(model.next_states[entry]), ends
            edges[edge] += model.probabilities[entry] * np.array([1.0, paid])
    return {edge: sums.tolist() for edge, sums in edges.items() if sums[0] > 0}


def _draw_states(ax: Axes, model: MDP, places: Any, radius: float, notes: list[str]) -> None:
    for x, y, is_terminal in zip(places.real, places.imag, model.terminal, strict=True):
        for size in (1.0, 0.88)[: 1 + int(is_terminal)]:
            ax.add_patch(Circle((x, y), radius * size, fc="#f3f3f3", ec=style.INK, zorder=3))
    names, inks = [style.literal(name, 12) for name in model.states], [style.INK] * len(notes)
    rise = 0.27 * radius * np.array(list(map(bool, notes)))
    ax.add_artist(canvas.Labels(places.real, places.imag + rise, names, inks, 1.7 * radius))
    ax.add_artist(canvas.Labels(places.real, places.imag - rise, notes, inks, 1.55 * radius))


def _curve(source: complex, target: complex, radius: float, lane: int, side: int) -> Any:
    """Points from the rim of one state to the rim of another. Each lane bends further to one side."""
    t = np.linspace(0, 1, 200)
    if source == target:
        size = radius * (0.3 + 0.3 * lane)
        points = source * (1 + 0.6 * radius + size - size * np.exp(-2j * np.pi * t))
    else:
        left = side * 1j * (target - source) / abs(target - source)
        points = source + (target - source) * t + left * (0.105 * lane - 0.05) * 4 * t * (1 - t)
        points += left * radius * min(0.25 * lane - 0.15, 0.8)
    return points[(abs(points - source) > radius) & (abs(points - target) > 1.04 * radius)]
