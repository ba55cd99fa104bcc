"""The Bellman backup of a stored model, as kernels. `operator` is the way to call them.

`Transitions` holds rewards to maximise. To back up costs, a kernel is given `sign` = -1: it negates the
values that it reads, through the discount, and those that it writes.
"""

import math

import numpy as np

from mdpkit.jit import in_parallel, inline, kernel
from mdpkit.model.arrays import Flags, Floats, Indices, owners, read_only
from mdpkit.model.graph import UNSET
from mdpkit.model.transitions import Transitions, expectation

Extremes = tuple[float, float, float]  # the first three fields of a `Residual`
Part = tuple[float, float, float, int]  # all of them, for some of the states


@inline
def action_value(rows: Transitions, pair: int, discount: float, values: Floats) -> float:
    """Q(s, a) = r(s, a) + discount * Σ P(s' | s, a) V(s')"""
    return rows.rewards[pair] + discount * expectation(rows, pair, values)  # type: ignore[no-any-return]


@inline
def best_action(rows: Transitions, state: int, discount: float, values: Floats) -> tuple[float, int]:
    """(T V)(s) = max over a of Q(s, a), and the first pair that attains it."""
    best, choice = -math.inf, rows.first_pair[state]
    for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
        q = action_value(rows, pair, discount, values)
        best, choice = larger(q, best), pair if q > best else choice
    return best, choice


@inline
def best_reward(rows: Transitions, state: int) -> tuple[float, int]:
    """The same where nothing lies ahead."""
    best, choice = -math.inf, rows.first_pair[state]
    for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
        best, choice = larger(rows.rewards[pair], best), pair if rows.rewards[pair] > best else choice
    return best, choice


@kernel
def back_up(
    low: int,
    high: int,
    rows: Transitions,
    discount: float,
    sign: float,
    values: Floats,
    old: Floats,
    out: Floats,
    choices: Indices,
) -> Part:
    """Back up the states from `low` up to `high`, whose own values are `old`."""
    extremes, switches = (math.inf, -math.inf, 0.0), 0
    for state in range(max(low, 0), high):  # the compiler need then not test for negative indices
        best, choice = (
            best_action(rows, state, sign * discount, values) if discount else best_reward(rows, state)
        )
        switches += choice != choices[state]
        out[state], choices[state] = sign * best + 0.0, choice
        extremes = widened(extremes, old[state], sign * best)
    return extremes[0], extremes[1], extremes[2], switches


@inline
def back_up_in_place(
    rows: Transitions, discount: float, gain: float, order: Indices, values: Floats
) -> tuple[float, float]:
    """Back up the states in `order`, each from the newest values, less a gain.

    Returns the greatest change and value.
    """
    change, size = 0.0, 0.0
    for state in order:
        best = -math.inf
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            best = larger(action_value(rows, pair, discount, values), best)
        change, size = (
            larger(abs(best - values[state]), change),
            larger(larger(abs(best), abs(values[state])), size),
        )
        values[state] = best - gain
    return change, size


@kernel
def gauss_seidel_sweep(
    rows: Transitions, discount: float, gain: float, order: Indices, values: Floats
) -> tuple[float, float]:
    return back_up_in_place(rows, discount, gain, order, values)


def action_values(rows: Transitions, discount: float, values: Floats, sign: float = 1.0) -> Floats:
    """Q for every pair."""
    q = np.empty(len(rows.rewards))
    work = int(rows.first_transition[-1] - rows.first_transition[0])
    in_parallel(_action_values, len(q), work, rows, discount, sign, values, q)
    return q


def expectations(rows: Transitions, values: Floats) -> Floats:
    """Σ P(s' | s, a) V(s') for every pair."""
    return action_values(rows._replace(rewards=read_only(np.zeros(len(rows.rewards)))), 1.0, values)


def best_by_state(first_pair: Indices, by_pair: Floats, sign: float = 1.0) -> Floats:
    """The greatest number among each state's pairs, or with `sign` = -1 the least."""
    return (np.maximum if sign > 0 else np.minimum).reduceat(by_pair, first_pair[:-1].astype(np.intp))


def first_by_state(first_pair: Indices, marked: Flags) -> Indices:
    """Each state's first marked pair, or UNSET."""
    pairs = np.where(marked, np.arange(len(marked), dtype=np.uint32), np.uint32(UNSET))
    return np.minimum.reduceat(pairs, first_pair[:-1].astype(np.intp))


def tied_pairs(first_pair: Indices, q: Floats, sizes: Floats, ratio: float, slack: float = 0.0) -> Flags:
    """Which pairs have their state's greatest `q`, or are tied with it.

    `sizes` has each pair's discount * Σ P |V|, which its `q` may have lost by cancellation.
    """
    states, best = owners(first_pair), best_by_state(first_pair, q)
    leaders = first_by_state(first_pair, q == best[states])
    return q >= (best - ratio * np.maximum(np.abs(best), sizes[leaders]) - slack)[states]


@kernel
def break_ties(
    low: int,
    high: int,
    rows: Transitions,
    discount: float,
    values: Floats,
    ratio: float,
    slack: float,
    keep: Indices,
    choices: Indices,
) -> None:
    """The rule of `tied_pairs`, without a table of Q: move each choice to the tied pair in `keep`, or the
    first.
    """
    for state in range(low, high):
        leader = choices[state]
        if keep[state] == leader if len(keep) else leader == rows.first_pair[state]:
            continue
        best, size = action_value(rows, leader, discount, values), 0.0
        for entry in range(rows.first_transition[leader], rows.first_transition[leader + 1]):
            size += rows.weights[entry] * abs(discount * values[rows.next_states[entry]])
        enough = best - ratio * max(abs(best), size) - slack
        if len(keep) and action_value(rows, keep[state], discount, values) >= enough:
            choices[state] = keep[state]
            continue
        for pair in range(rows.first_pair[state], leader):
            if action_value(rows, pair, discount, values) >= enough:
                choices[state] = pair
                break


@inline
def larger(one: float, other: float) -> float:
    """One instruction when compiled, where `max` also looks for NaN."""
    return one if one > other else other


@inline
def smaller(one: float, other: float) -> float:
    return one if one < other else other


@inline
def widened(extremes: Extremes, old: float, new: float) -> Extremes:
    """The extremes so far, with one more state's."""
    low, high, size = extremes
    return smaller(new - old, low), larger(new - old, high), larger(larger(abs(old), abs(new)), size)


@kernel
def _action_values(
    low: int, high: int, rows: Transitions, discount: float, sign: float, values: Floats, q: Floats
) -> None:
    for pair in range(low, high):
        q[pair] = sign * action_value(rows, pair, sign * discount, values) + 0.0
