"""A solution as text: a table, a map with arrows, or a summary."""

from typing import Any

import numpy as np

from mdpkit.model.mdp import MDP, NO_ACTION
from mdpkit.model.types import Floats, Integers
from mdpkit.planning.solution import Solution
from mdpkit.views.text import counted, numbers, printable, some, table, upper_bound

ARROWS = {(0, 1): "↑", (0, -1): "↓", (1, 0): "→", (-1, 0): "←"}
LISTED_STATES, SAMPLED_STATES = 100, 10
LINE_WIDTH, MAP_ROWS = 120, 100


def solution_text(solution: Solution, *, every_state: bool = False) -> str:
    model = solution.model
    parts = [_problem(solution)]
    if every_state or not has_map(model):
        count = len(model.states)
        shown = count if every_state or count <= LISTED_STATES else SAMPLED_STATES
        parts.append(_state_table(solution, shown))
        if shown < count:
            parts[-1] += f"\n... and {count - shown:,} more; --all, --csv or --json gives every state"
            parts.append(_summary(solution))
    else:
        values = value_map(model, solution.values if solution.gain is None else solution.gain)
        parts += [policy_map(model, solution.policy), values or _summary(solution)]
    return "\n\n".join([*parts, _verdict(solution)])


def policy_map(model: MDP, policy: Integers) -> str:
    """A grid's map with an arrow in each cell where there is a choice to make."""
    layout = model.layout
    picture = np.array(layout.symbols)[layout.kinds]
    plain = np.array([not cell.absorbing for cell in layout.legend])[layout.kinds[~layout.walls]]
    moving = (policy != NO_ACTION) & plain
    picture.flat[layout.cells[moving]] = np.array([ARROWS[step] for step in layout.directions])[
        policy[moving]
    ]
    gap = " " if 2 * layout.shape[1] <= LINE_WIDTH else ""
    return "\n".join(gap.join(row) for row in picture.tolist())


def value_map(model: MDP, values: Floats) -> str | None:
    """A grid's values in their places, with x and y along the edges, if they fit on a line."""
    layout = model.layout
    rows, columns = layout.shape
    if columns > LINE_WIDTH // 6:
        return None
    picture: Any = np.array(layout.symbols, dtype=object)[layout.kinds]
    picture[~layout.walls] = numbers(values, 4)
    x, y = layout.coordinates(0)
    lines = ([y - row, *picture[row]] for row in range(rows))
    text = table(["y\\x", *(str(x + column) for column in range(columns))], lines, ">" * (columns + 1))
    return text if text.index("\n") <= LINE_WIDTH else None


def has_map(model: MDP) -> bool:
    return (
        model.layout is not None and model.layout.shape[0] <= MAP_ROWS and model.layout.shape[1] <= LINE_WIDTH
    )


def _problem(solution: Solution) -> str:
    model, horizon = solution.model, getattr(solution, "horizon", None)
    aim = "Minimising {}cost" if model.minimize else "Maximising {}reward"
    if solution.gain is not None:
        aim = aim.format("average ") + " a step"
    else:
        aim = aim.format("total " if model.discount in (None, 1) else "")
        aim += "" if model.discount in (None, 1) else f" at discount {model.discount}"
        aim += "" if horizon is None else f" over {counted(horizon, 'step')}"
    return f"{aim}: {counted(len(model.states), 'state')}, {counted(len(model.actions), 'action')}."


def _state_table(solution: Solution, count: int) -> str:
    model = solution.model
    columns = {"state": model.states[:count]}
    if solution.gain is None:
        columns["cost" if model.minimize else "value"] = numbers(solution.values[:count])
    else:
        columns |= {"gain": numbers(solution.gain[:count]), "bias": numbers(solution.values[:count])}
    actions = [*model.actions, "(terminal)"]
    columns["action"] = [actions[action] for action in solution.policy[:count].tolist()]
    if solution.converged and len(model.states) <= LISTED_STATES and isinstance(model, MDP):
        ties = [
            [other for other in solution.optimal_actions(state) if other != action]
            for state, action in zip(columns["state"], columns["action"], strict=True)
        ]
        if any(ties):
            columns["as good"] = [some(others, len(others)) for others in ties]
    align = "".join("<" if heading in ("state", "action", "as good") else ">" for heading in columns)
    return table(list(columns), zip(*columns.values(), strict=True), align)


def _summary(solution: Solution) -> str:
    model = solution.model
    values, word = (solution.values, "Values") if solution.gain is None else (solution.gain, "Gains")
    low, high = (
        f"{values[at]:.7g} in {printable(model.states[at])}" for at in (values.argmin(), values.argmax())
    )
    uses = np.bincount(solution.policy[solution.policy != NO_ACTION])
    order = np.argsort(-uses, kind="stable")[: np.count_nonzero(uses)]
    shares = some((f"{model.actions[action]} ({uses[action]:,})" for action in order), len(order))
    return f"{word} run from {low} to {high}.\nActions taken, with their numbers of states: {shares}."


def _verdict(solution: Solution) -> str:
    model, lines = solution.model, []
    word = "gain" if solution.gain is not None else "cost" if model.minimize else "value"
    if (horizon := getattr(solution, "horizon", 0)) > 1:
        lines.append(f"The actions are for the first of {horizon:,} steps; later ones may differ.")
    if model.given_start is not None:
        starts = np.flatnonzero(model.start)
        where = printable(model.states[starts[0]]) if len(starts) == 1 else f"over {len(starts):,} states"
        lines.append(f"The {word} at the start ({where}) is {solution.start_value:.7g}.")
    status = "Error bound" if solution.converged else "NOT CONVERGED: the error bound is"
    work = f"{solution.method}, {counted(solution.iterations, 'iteration')}"
    lines.append(f"{status} {upper_bound(solution.error_bound)} ({work}).")
    return "\n".join(
        [
            *lines,
            *(f"Note: {printable(note)}." for note in getattr(model, "notes", ()) if isinstance(model, MDP)),
        ]
    )
