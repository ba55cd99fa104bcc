"""What the textbook methods need at discount 1, where the books assume that every policy ends.

A policy that loops for ever has values only if the loop pays nothing. Staying in such a loop can
tie with leaving for a reward, so a greedy policy need not earn its values. It can also beat leaving
at a cost, which one look ahead does not show.
"""

import warnings

import numpy as np

from mdpkit.errors import ModelWarning
from mdpkit.jit import kernel
from mdpkit.model.mdp import MDP
from mdpkit.model.rows import Rows, expectation
from mdpkit.model.types import Flags, Floats, Indices
from mdpkit.planning.backup import action_values
from mdpkit.planning.graph import model_graph, policy_graph
from mdpkit.planning.greedy import first_by_state, tied_pairs
from mdpkit.planning.reach import ending_pairs, reaching, search_backwards


def idle(model: MDP, choices: Indices) -> Flags:
    """The states from which a policy is never paid again."""
    return ~reaching(policy_graph(model.rows, choices), model.rewards[choices] != 0)


def resting_pairs(model: MDP) -> Flags:
    """The pairs that pay nothing, and after which there is always another such pair."""
    resting = model.rewards == 0
    _prune(model.rows, resting, np.zeros(len(model.states)))
    return resting  # type: ignore[no-any-return]


def first_policy(model: MDP, choices: Indices, *, warn: bool) -> Indices:
    """The policy, led out of any loop in which its values would be infinite."""
    repaired = _led_out(model, choices, np.ones(len(model.rewards), bool), np.ones(len(choices), bool))
    changed = np.flatnonzero(repaired != choices)
    if warn and len(changed):
        warnings.warn(
            f"initial_policy never ends from state {model.states[int(changed[0])]!r}, so it has no value at "
            f"discount 1; in {len(changed):,} of the states it was changed to lead towards an end",
            ModelWarning,
            stacklevel=2,
        )
    return repaired


def improved(model: MDP, old: Indices, greedy: Indices, values: Floats) -> Indices:
    """Finish an improvement step. Rough values may suggest an endless loop, and hide a free one."""
    stuck = ~_finishing(model, greedy, np.ones(len(old), bool))
    choices = np.where(stuck, old, greedy)
    if (choices != old).any():
        return choices
    resting = resting_pairs(model)
    return np.where(_has(model, resting) & (values < 0), first_by_state(model, resting), old)


def earning(model: MDP, choices: Indices, values: Floats, error: float) -> Indices:
    """The policy, with ties broken so that it earns `values` rather than waits for them."""
    q = action_values(model.rows, 1.0, values)
    for slack in (0.0, 2 * error):
        choices = _led_out(model, choices, tied_pairs(model, 1.0, values, q, slack), values <= error)
    return choices


def _finishing(model: MDP, choices: Indices, may_rest: Flags) -> Flags:
    """The states from which a policy can end, or come to rest."""
    finished = ending_pairs(model)[choices] | (idle(model, choices) & may_rest)
    return reaching(policy_graph(model.rows, choices), finished)


def _led_out(model: MDP, choices: Indices, allowed: Flags, may_rest: Flags) -> Indices:
    """Where a policy cannot finish, take the allowed pair most likely to get nearer to finishing."""
    fine = _finishing(model, choices, may_rest)
    if fine.all():
        return choices
    exits = allowed & (ending_pairs(model) | (resting_pairs(model) & may_rest[model.pair_states]))
    choices = np.where(~fine & _has(model, exits), first_by_state(model, exits), choices)
    fine |= _has(model, exits)
    weights = model.rows.weights * np.repeat(allowed, np.diff(model.first_transition))
    order = search_backwards(model_graph(model.rows._replace(weights=weights)), fine)
    _choose_in_order(model.rows, allowed, order[np.count_nonzero(fine) :], fine.astype(float), choices)
    return choices


def _has(model: MDP, marked: Flags) -> Flags:
    """The states that have a marked pair."""
    return np.bincount(model.pair_states[marked], minlength=len(model.states)) > 0


@kernel
def _prune(rows: Rows, resting: Flags, restless: Floats) -> None:
    """Unmark each pair that can lead to a state with no marked pair, until there is none left."""
    states, quiet, forwards = len(restless), False, True
    while not quiet:
        quiet, forwards = True, not forwards
        for count in range(states):
            state, can_rest = count if forwards else states - 1 - count, False
            for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
                resting[pair] = resting[pair] and expectation(rows, pair, restless) == 0
                can_rest |= resting[pair]
            if not can_rest and not restless[state]:
                restless[state], quiet = 1.0, False


@kernel
def _choose_in_order(rows: Rows, allowed: Flags, order: Indices, nearer: Floats, choices: Indices) -> None:
    for state in order:
        best = 0.0
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            chance = expectation(rows, pair, nearer)
            if allowed[pair] and chance > best:
                best, choices[state] = chance, pair
        nearer[state] = 1.0
