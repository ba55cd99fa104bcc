"""Between values, Q-values and greedy policies."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from mdpkit.model.arrays import Floats, Integers, row_sums
from mdpkit.model.mdp import Specification, checked_model
from mdpkit.model.parsing import Result, Values, state_values
from mdpkit.model.policy import PolicyLike, as_policy, pair_values
from mdpkit.planning.backup import best_by_state
from mdpkit.planning.operator import SparseOperator


def q_from_values(model: Specification, values: Values) -> Floats:
    """Q = r + discount * P V, as a (states, actions) table. An unavailable action has -inf, or for costs inf.

    Examples
    --------
    >>> import mdpkit as mk
    >>> mk.q_from_values(mk.worlds.circle(), 0)[0]
    array([4096., 4096.])
    """
    T = SparseOperator(model)
    return T.model.by_state_and_action(
        T.q(state_values(model.states, values, "values")), -model.sign * np.inf
    )


def values_from_q(model: Specification, q: ArrayLike | Result, policy: PolicyLike = None) -> Floats:
    """Each state's best Q-value, or its mean Q-value under `policy`.

    Examples
    --------
    >>> import mdpkit as mk
    >>> mk.values_from_q(mk.worlds.circle(), [[1, 3]] * 8, "uniform")[:2]
    array([2., 2.])
    """
    by_pair, first_pair = pair_values(checked_model(model), q, "q"), model.pairs.first_pair
    if policy is None:
        return best_by_state(first_pair, by_pair, model.sign)
    return row_sums(by_pair * as_policy(model, policy).probabilities, first_pair)


def greedy_policy(model: Specification, values: Values, *, keep: PolicyLike = None) -> Integers:
    """The best action of each state by one look ahead. A tie goes to the policy `keep`, else to the first.

    Examples
    --------
    >>> import mdpkit as mk
    >>> mk.greedy_policy(mk.worlds.circle(), {1: 100})[:2]
    array([0, 1], dtype=int32)
    """
    T = SparseOperator(model)
    kept = None if keep is None else T.policy_of(T.choices_of(keep, "keep"))
    return T.actions_of(T.greedy(state_values(model.states, values, "values"), kept).choices)
