"""A result as text: a table, a map with arrows, or a summary."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.learning.results import Run
from mdpkit.learning.scoring import Scores
from mdpkit.model.arrays import Coded, Floats, Integers
from mdpkit.model.mdp import MDP, NO_ACTION, Specification
from mdpkit.planning.evaluation import Evaluation
from mdpkit.planning.results import Solution, ValueFunction
from mdpkit.planning.steps import Step
from mdpkit.views.text import SIGNIFICANT_DIGITS, counted, numbers, printable, some, table, upper_bound

ARROWS = {(0, 1): "↑", (0, -1): "↓", (1, 0): "→", (-1, 0): "←"}
LISTED_STATES, SAMPLED_STATES = 100, 10
LINE_WIDTH, MAP_ROWS = 120, 100


def solution_text(solution: Solution | Evaluation | Step, *, every_state: bool = False) -> str:
    """What the command prints: a table, a grid's map, or for many states a summary.

    Examples
    --------
    >>> import mdpkit as mk
    >>> solution_text(mk.solve(mk.worlds.circle())).splitlines()[0]
    'Maximising reward at discount 0.5: 8 states, 2 actions.'
    """
    solution = solution.solution() if isinstance(solution, Step) else solution
    if not isinstance(solution, Solution | Evaluation):
        raise ModelError(f"this needs a solution, an evaluation or a step, not a {type(solution).__name__}")
    model, parts = solution.model, [_problem(solution)]
    if every_state or not has_map(model):
        count = len(model.states)
        shown = count if every_state or count <= LISTED_STATES else SAMPLED_STATES
        parts.append(_state_table(solution, range(shown)))
        if shown < count:
            parts[-1] += f"\n... and {count - shown:,} more; --all, --csv or --json gives every state"
            parts.append(_summary(solution))
    else:
        values = value_map(model, solution.values if solution.gain is None else solution.gain)
        parts += [policy_map(model, solution.policy)] if solution.policy.ndim == 1 else []  # type: ignore[arg-type]
        parts.append(values or _summary(solution))
    return "\n\n".join([*parts, _verdict(solution)])


def shown_columns(result: ValueFunction, states: Sequence[int]) -> dict[str, Any]:
    """Some rows of a result's table, under the headings that people read."""
    table = result.table(states)
    value = "bias" if "gain" in table else "cost" if result.specification.minimize else "value"
    headings = {"state": "state", "gain": "gain", "value": value, "visits": "visits"}
    columns = {heading: table[name] for name, heading in headings.items() if name in table}
    if isinstance(actions := table.get("action"), Coded):
        columns["action"] = [
            "(terminal)" if code == NO_ACTION else actions.cells[code] for code in actions.codes.tolist()
        ]
    return columns


def policy_map(model: Specification, policy: Integers) -> str:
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


def value_map(model: Specification, values: Floats) -> str | None:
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


def has_map(model: Specification) -> bool:
    return (
        model.layout is not None and model.layout.shape[0] <= MAP_ROWS and model.layout.shape[1] <= LINE_WIDTH
    )


def _problem(solution: Solution | Evaluation) -> str:
    model, horizon = solution.model, getattr(solution, "horizon", None) or getattr(solution, "steps", None)
    aim = "Minimising {}cost" if model.minimize else "Maximising {}reward"
    if isinstance(solution, Evaluation):
        aim = "The policy's " + aim.partition(" ")[2]
    if solution.gain is not None:
        aim = aim.format("average ") + " a step"
    else:
        aim = aim.format("total " if model.discount in (None, 1) else "")
        aim += "" if model.discount in (None, 1) else f" at discount {model.discount}"
        aim += "" if horizon is None else f" over {counted(horizon, 'step')}"
    return f"{aim}: {counted(len(model.states), 'state')}, {counted(len(model.actions), 'action')}."


def _state_table(result: ValueFunction, states: Sequence[int], digits: int = SIGNIFICANT_DIGITS) -> str:
    columns = shown_columns(result, states)
    for heading in columns.keys() - {"state", "action"}:
        is_count = heading == "visits"
        columns[heading] = (
            [f"{count:,}" for count in columns[heading]] if is_count else numbers(columns[heading], digits)
        )
    if (
        isinstance(result, Solution)
        and result.converged
        and len(result.values) <= LISTED_STATES
        and isinstance(result.model, MDP)
    ):
        ties = [
            [other for other in result.optimal_actions(state) if other != action]
            for state, action in zip(columns["state"], columns["action"], strict=True)
        ]
        if any(ties):
            columns["as good"] = [some(others, len(others)) for others in ties]
    align = "".join("<" if heading in ("state", "action", "as good") else ">" for heading in columns)
    return table(list(columns), zip(*columns.values(), strict=True), align)


def _summary(solution: Solution | Evaluation) -> str:
    model = solution.model
    values, word = (solution.values, "Values") if solution.gain is None else (solution.gain, "Gains")
    low, high = (
        f"{values[at]:.7g} in {printable(model.states[at])}" for at in (values.argmin(), values.argmax())
    )
    if solution.policy.ndim > 1:
        return f"{word} run from {low} to {high}."
    uses = np.bincount(solution.policy[solution.policy != NO_ACTION].astype(int))
    order = np.argsort(-uses, kind="stable")[: np.count_nonzero(uses)]
    shares = some((f"{model.actions[action]} ({uses[action]:,})" for action in order), len(order))
    return f"{word} run from {low} to {high}.\nActions taken, with their numbers of states: {shares}."


def _verdict(solution: Solution | Evaluation) -> str:
    model, lines = solution.model, []
    word = "gain" if solution.gain is not None else "cost" if model.minimize else "value"
    if (horizon := getattr(solution, "horizon", None) or 0) > 1:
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
            *(f"Note: {printable(note)}." for note in getattr(model, "notes", ())),
        ]
    )


SHOWN_SCORES = 6


def run_text(run: Run, scores: Scores | str | None = None, *, every_state: bool = False) -> str:
    """`scores` may be the reason that there are none."""
    how = f"exploring by {run.explore}" if run.followed is None else "following the given policy"
    work = f"{counted(run.episodes, 'episode')}, {counted(run.steps, 'step')}"
    parts = [
        printable(f"{run.rule}, {how}, alpha {run.alpha}.")
        + f"\n{work}, discount {run.discount:g}, seed {run.seed}."
    ]
    spec = run.specification
    if has_map(spec) and not every_state:
        parts += [] if run.policy is None else [policy_map(spec, run.policy)]
        parts += [value_map(spec, run.values) or "--all, --csv or --json gives the values."]
    else:
        parts.append(_visited_table(run, every_state))
    lines = []
    if run.episodes:
        last = max(1, run.episodes // 10)
        word = "cost" if spec.minimize else "return"
        lines.append(
            f"The last {counted(last, 'episode')} had a mean {word} of {run.returns[-last:].mean():.5g}, "
            f"undiscounted and while exploring, in {run.lengths[-last:].mean():,.1f} steps."
        )
    if isinstance(scores, Scores):
        parts.append(_score_table(scores))
        if scores.policy_value is not None:
            worth = "costs" if spec.minimize else "is worth"
            lines.append(
                f"From the start, the learnt policy {worth} {scores.policy_value[-1]:.7g} "
                f"and an optimal one {scores.best:.7g}."
            )
    elif scores is not None:
        lines.append(f"There is no exact answer to score against: {printable(scores)}")
    lines += [f"Note: {printable(note)}." for note in run.notes]
    return "\n\n".join([*parts, "\n".join(lines)]).rstrip()


def _visited_table(run: Run, every_state: bool) -> str:
    shown = np.arange(count := len(run.values))
    if not every_state and count > LISTED_STATES:
        shown = np.sort(np.argsort(-run.state_visits, kind="stable")[:SAMPLED_STATES])
    rest = count - len(shown)
    more = f"\n... and {rest:,} less visited; --all, --csv or --json gives every state" * (rest > 0)
    return _state_table(run, shown.tolist(), 5) + more


def _score_table(scores: Scores) -> str:
    rows = np.unique(np.linspace(0, len(scores.steps) - 1, SHOWN_SCORES).round().astype(int))
    columns = {
        "episodes": [f"{count:,}" for count in scores.episodes[rows].tolist()],
        "steps": [f"{count:,}" for count in scores.steps[rows].tolist()],
        "max error": numbers(scores.max_error[rows], 3),
        "rms error": numbers(scores.rms_error[rows], 3),
    }
    if scores.policy_value is not None:
        columns["policy's exact value"] = numbers(scores.policy_value[rows], 5)
    return table(list(columns), zip(*columns.values(), strict=True), ">" * len(columns))
