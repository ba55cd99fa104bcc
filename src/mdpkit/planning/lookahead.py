"""One look ahead: between values, Q-values and greedy policies, and one state's backup written out."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mdpkit.model.arrays import Floats, Integers, row_sums
from mdpkit.model.mdp import MDP, Specification, checked_model
from mdpkit.model.parsing import Result, Values, state_values
from mdpkit.model.policy import PolicyLike, as_policy, pair_values
from mdpkit.planning.backup import action_values, best_by_state, expectations, tied_pairs
from mdpkit.planning.bounds import tie_ratio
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


MAX_TERMS_SHOWN = 12


class Term(NamedTuple):
    """One outcome of an action. It adds `contribution` = probability * (reward + discount * value)."""

    next_state: Any
    probability: float
    reward: float
    value: float  # of the next state, or 0 if the transition ends the episode
    ends: bool
    contribution: float


class ActionBackup(NamedTuple):
    action: Any
    q: float
    behind: float  # how much worse than the best action, or 0 if tied with it
    terms: tuple[Term, ...]


@dataclass(frozen=True, repr=False)
class Explanation:
    """Print it, or read its fields. A terminal state has no actions."""

    state: Any
    value: float  # the result of the backup
    best: tuple[Any, ...]  # the best action, and those tied with it
    margin: float  # of the best action over the runner-up: 0 in a tie, infinite with no choice
    actions: tuple[ActionBackup, ...]
    discount: float
    gain: float  # taken from each Q under the average criterion, and otherwise 0
    minimize: bool

    def __repr__(self) -> str:
        if not self.actions:
            return f"State {self.state!r} is terminal, and worth {self.value:.6g}."
        lines = [line for backup in self.actions for line in self._written_out(backup)]
        verdict = f"{self.best[0]!r} is the only action"
        if len(self.best) > 1:
            verdict = f"{', '.join(map(repr, self.best))} are tied"
        elif len(self.actions) > 1:
            verdict = f"{self.best[0]!r} is best by {self.margin:.6g}"
        lines.append(f"{'min' if self.minimize else 'max'} Q = {self.value:.6g}: {verdict}")
        return "\n".join(lines)

    def _written_out(self, backup: ActionBackup) -> list[str]:
        shown, rest = backup.terms, backup.terms[:0]
        if len(shown) > MAX_TERMS_SHOWN:
            ranked = tuple(sorted(shown, key=lambda term: -term.probability))
            shown, rest = ranked[: MAX_TERMS_SHOWN - 1], ranked[MAX_TERMS_SHOWN - 1 :]
        rows = [
            (
                f"{term.probability:.6g} * ({term.reward:.6g} + {self.discount:.10g} * {term.value:.6g})",
                f"to {term.next_state!r}" + (", which ends the episode" if term.ends else ""),
            )
            for term in shown
        ]
        if rest:
            rows.append(
                (f"{sum(term.contribution for term in rest):.6g}", f"from {len(rest):,} more outcomes")
            )
        if self.gain:
            rows.append((f"{-self.gain:.6g}", "less the gain"))
        width = max(len(sum_) for sum_, _ in rows)
        terms = [f"  {'+' if at else '='} {sum_:<{width}}   {note}" for at, (sum_, note) in enumerate(rows)]
        behind = f"   ({backup.behind:.6g} worse than the best)" if backup.behind else ""
        return [f"Q({self.state!r}, {backup.action!r})", *terms, f"  = {backup.q:.6g}{behind}"]


def explanation(model: MDP, state: Any, values: Floats, gain: Floats | None = None) -> Explanation:
    """The backup of `values`, which are in the model's own sign, at one state."""
    position = model.states.index(state)
    discount = 1.0 if gain is not None or model.discount is None else model.discount
    paid = 0.0 if gain is None else float(gain[position])
    pairs, setting = model.pairs_of(position), (discount, paid, model.minimize)
    if model.terminal[position]:
        return Explanation(state, float(model.rewards[pairs.start]), (), math.inf, (), *setting)

    terms = [_terms(model, pair, discount, values) for pair in range(pairs.start, pairs.stop)]
    _, rows = model.transitions_from(position)
    q = action_values(rows, discount, values, model.sign) - paid
    leader, sizes = int(np.argmax(model.sign * q)), discount * expectations(rows, np.abs(values))
    tied = tied_pairs(rows.first_pair, model.sign * q, sizes, tie_ratio(model.longest_row))
    behind = np.where(tied, 0.0, np.abs(q - q[leader]))
    actions = tuple(map(ActionBackup, model.available(state), q.tolist(), behind.tolist(), terms))
    best = tuple(backup.action for backup in actions if not backup.behind)
    margin = float(np.delete(behind, leader).min(initial=math.inf))
    return Explanation(state, float(q[leader]), best, margin, actions, *setting)


def _terms(model: MDP, pair: int, discount: float, values: Floats) -> tuple[Term, ...]:
    terms = []
    for entry in range(model.first_transition[pair], model.first_transition[pair + 1]):
        successor, probability = int(model.next_states[entry]), float(model.probabilities[entry])
        reward = model.rewards[pair] if model.transition_rewards is None else model.transition_rewards[entry]
        ends = model.ends is not None and bool(model.ends[entry])
        value = 0.0 if ends else float(values[successor])
        added = probability * (float(reward) + discount * value)
        if probability > 0:
            terms.append(Term(model.states[successor], probability, float(reward), value, ends, added))
    return tuple(terms)
