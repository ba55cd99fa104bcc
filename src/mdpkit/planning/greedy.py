"""Between values, Q-values and greedy policies.

Two actions are tied if rounding could explain the gap between them. That is judged state by state,
against the size of the numbers in the state's own backup, so it serves values of 1e-30 and 1e30 alike.
"""

from typing import Any

import numpy as np

from mdpkit.jit import in_parallel, inline, kernel
from mdpkit.model.mdp import MDP
from mdpkit.model.parsing import state_values
from mdpkit.model.policy import as_policy, pair_values
from mdpkit.model.rows import Rows
from mdpkit.model.types import Flags, Floats, Indices, Integers
from mdpkit.model.validation import row_sums
from mdpkit.planning import settings
from mdpkit.planning.backup import Bellman, Change, action_value, action_values
from mdpkit.planning.bounds import backup_noise


def q_from_values(model: MDP, values: Any) -> Floats:
    """Q = R + discount * P V, as a (states, actions) table. Unavailable actions hold the worst infinity."""
    ahead = model.sign * state_values(model.states, values, "values")
    return q_table(model, action_values(model.rows, settings.discount_of(model), ahead))


def values_from_q(model: MDP, q: Any, policy: Any = None) -> Floats:
    """Each state's best Q-value, or its mean Q-value under `policy`."""
    by_pair = pair_values(model, q, "q")
    if policy is None:
        return optimum_by_state(model, by_pair)
    return row_sums(by_pair * as_policy(model, policy).probabilities, model.first_pair)


def greedy_policy(model: MDP, values: Any, *, keep: Any = None) -> Integers:
    """The best action of each state by one look ahead. A tie goes to the policy `keep`, else to the first."""
    ahead = model.sign * state_values(model.states, values, "values")
    bellman = Bellman(model.rows, settings.discount_of(model))
    choices, _ = greedy(
        model, bellman, ahead, None if keep is None else as_policy(model, keep).deterministic("keep")
    )
    return model.pair_actions.take(choices)


def greedy(
    model: MDP, bellman: Bellman, values: Floats, keep: Indices | None = None, slack: float = 0.0
) -> tuple[Indices, Change]:
    """Each state's greedy pair, and the change that a backup would make. `slack` widens ties."""
    best, choices = np.empty_like(values), np.zeros(len(values), np.uint32)
    change = bellman.backup(values, best, choices)
    work = len(model.next_states) + len(values)
    kept = choices[:0] if keep is None else keep
    arguments = bellman.rows, bellman.discount, values, best, _tie_ratio(model), slack, kept, choices
    in_parallel(_break_ties, len(values), work, *arguments)
    return choices, change


def tied_pairs(model: MDP, discount: float, values: Floats, q: Floats, slack: float = 0.0) -> Flags:
    """Which pairs are the best of their state in `q`, the backup of `values`, or tied with it."""
    best = best_by_state(model, q)
    leaders = first_by_state(model, q == best[model.pair_states])
    widths = np.empty(len(values))
    _tie_widths(model.rows, discount, values, best, leaders, _tie_ratio(model), widths)
    tied: Flags = q >= (best - widths - slack)[model.pair_states]
    return tied


def best_by_state(model: MDP, by_pair: Floats) -> Floats:
    """The greatest number among each state's pairs."""
    best: Floats = np.maximum.reduceat(by_pair, model.first_pair[:-1].astype(np.intp))
    return best


def optimum_by_state(model: MDP, by_pair: Floats) -> Floats:
    """The same for numbers in the model's own sign: the least, if they are costs."""
    return signed(model, best_by_state(model, model.sign * by_pair))


def first_by_state(model: MDP, marked: Flags) -> Indices:
    """Each state's first marked pair. It is meaningless for a state that has none."""
    pairs = np.where(marked, np.arange(len(marked), dtype=np.uint32), np.uint32(len(marked) - 1))
    first: Indices = np.minimum.reduceat(pairs, model.first_pair[:-1].astype(np.intp))
    return first


def signed(model: MDP, maximised: Floats) -> Floats:
    """A copy of a planner's numbers in the model's own sign, with no -0.0."""
    return 0.0 - maximised if model.minimize else maximised + 0.0


def q_table(model: MDP, maximised: Floats) -> Floats:
    return model.by_state_and_action(signed(model, maximised), -model.sign * np.inf)


def _tie_ratio(model: MDP) -> float:
    return 2 * backup_noise(model.longest_row, 1.0)


@inline
def _size(rows: Rows, pair: int, discount: float, values: Floats, q: float) -> float:
    """The size of the numbers in a pair's backup, whose result `q` may have lost it by cancellation."""
    total = 0.0
    for entry in range(rows.first_transition[pair], rows.first_transition[pair + 1]):
        total += rows.weights[entry] * abs(values[rows.next_states[entry]])
    return max(abs(q), discount * total)


@kernel
def _tie_widths(
    rows: Rows, discount: float, values: Floats, best: Floats, leaders: Indices, ratio: float, widths: Floats
) -> None:
    for state in range(len(values)):
        widths[state] = ratio * _size(rows, leaders[state], discount, values, best[state])


@kernel
def _break_ties(
    low: int,
    high: int,
    rows: Rows,
    discount: float,
    values: Floats,
    best: Floats,
    ratio: float,
    slack: float,
    keep: Indices,
    choices: Indices,
) -> None:
    for state in range(low, high):
        leader = choices[state]
        if len(keep) and keep[state] == leader:
            continue
        enough = best[state] - ratio * _size(rows, leader, discount, values, best[state]) - slack
        if len(keep) and action_value(rows, keep[state], discount, values) >= enough:
            choices[state] = keep[state]
            continue
        for pair in range(rows.first_pair[state], leader):
            if action_value(rows, pair, discount, values) >= enough:
                choices[state] = pair
                break
