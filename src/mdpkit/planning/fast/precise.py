"""Policy iteration beyond float64, for small systems whose episodes or mixing times are too long for it."""

from collections.abc import Callable, Generator
from decimal import Context, Decimal, getcontext, localcontext
from fractions import Fraction
from typing import Any

import numpy as np

from mdpkit.model.arrays import Floats, Indices
from mdpkit.model.graph import components, policy_graph
from mdpkit.planning.driver import report
from mdpkit.planning.end_components import TransitionSystem

MAX_EXACT_TRANSITIONS = 20_000
EFFORT = 2e6  # about a few seconds, in operations on fractions of a few machine words
DIGITS = (120, 360, 1080)

Number = Any  # a Fraction or a Decimal
Row = dict[int, Number]


class TooHard(Exception):
    """The effort is spent."""


def exact_total(system: TransitionSystem) -> Generator[None, None, tuple[Floats, Indices]]:
    """V* of a system whose endless policies all lose without limit, rounded once, and a policy for it."""
    report("rational arithmetic")
    exact, choices = PreciseSystem(system, Fraction), system.proper_policy.copy()
    while exact.improved(choices, values := exact.evaluated(choices)):
        yield
    return np.array(values, np.float64), choices


def precise_gains(
    system: TransitionSystem, choices: Indices, digits: int
) -> Generator[None, None, tuple[Floats, Floats, Indices]]:
    """T V - V, the bias and a greedy policy, for a system made of end components.

    At a discount near enough to 1 the optimal values V are a bias plus a constant (Blackwell, 1962;
    Puterman, section 8.2). Decimals give the digits that this needs.
    """
    report("decimal arithmetic")
    choices, precision, leak = choices.copy(), Context(digits), Decimal(f"1e-{digits // 3}")
    with localcontext(precision):
        exact = PreciseSystem(system, Decimal, 1 - leak, leak**2)
    while True:
        with localcontext(precision):
            if not exact.improved(choices, values := exact.evaluated(choices)):
                means = exact.evaluated(choices, [leak * value for value in values])
                bias = [value - mean for value, mean in zip(values, means, strict=True)]
                q = [
                    r + exact.expected(0, row, values) / (1 - leak)
                    for r, row in zip(exact.rewards, exact.moves, strict=True)
                ]
                best = np.maximum.reduceat(np.array(q), system.transitions.first_pair[:-1].astype(np.intp))
                return np.array(best - np.array(values), np.float64), np.array(bias, np.float64), choices
        yield


class PreciseSystem:
    def __init__(
        self,
        system: TransitionSystem,
        number: Callable[[float], Number],
        discount: Number = 1,
        tie: Number = 0,
    ) -> None:
        """Each row, with its probability of ending, is made to sum to 1. `tie` is relative to the rewards."""
        self.system, self.effort = system, 0.0
        rows = system.transitions
        self.rewards = list(map(number, rows.rewards.tolist()))
        self.tie = tie * 1000 * max(map(abs, self.rewards))
        self.moves: list[Row] = []
        for pair, ending in enumerate(system.exit_probabilities.tolist()):
            entries = slice(rows.first_transition[pair], rows.first_transition[pair + 1])
            row: Row = {}
            for state, weight in zip(rows.next_states[entries].tolist(), rows.weights[entries], strict=True):
                row[state] = row.get(state, 0) + number(weight)
            total = sum(row.values()) + number(ending)
            self.moves.append({state: discount * weight / total for state, weight in row.items() if weight})

    def improved(self, choices: Indices, values: list[Number]) -> bool:
        """Make `choices` greedy in their own `values`, and return whether that changed any."""
        first_pair, changed = self.system.transitions.first_pair.tolist(), False
        for state, best in enumerate(values):
            for pair in range(first_pair[state], first_pair[state + 1]):
                q = self.expected(self.rewards[pair], self.moves[pair], values)
                if q > best + self.tie and pair != choices[state]:
                    best, choices[state], changed = q, pair, True
        return changed

    def evaluated(self, choices: Indices, rewards: list[Number] | None = None) -> list[Number]:
        """Eliminate the states one by one: whoever went to one goes where it leads instead."""
        order = components(policy_graph(self.system.transitions, choices)).order.tolist()
        moves = [dict(self.moves[pair]) for pair in choices]
        rewards = rewards or [self.rewards[pair] for pair in choices]
        sources: list[set[int]] = [set() for _ in order]
        for state, row in enumerate(moves):
            for target in row:
                sources[target].add(state)
        for state in order:
            leaving = 1 - moves[state].pop(state, 0)
            row = moves[state] = {target: weight / leaving for target, weight in moves[state].items()}
            rewards[state] /= leaving
            for target in row:
                sources[target].discard(state)
            for source in sources[state] - {state}:
                through = moves[source].pop(state)
                self._spend(through, len(row) + 1)
                rewards[source] += through * rewards[state]
                for target, weight in row.items():
                    moves[source][target] = moves[source].get(target, 0) + through * weight
                    sources[target].add(source)
        for state in reversed(order):
            rewards[state] = self.expected(rewards[state], moves[state], rewards)
        return rewards

    def expected(self, reward: Number, row: Row, values: list[Number]) -> Number:
        total = reward + sum(weight * values[target] for target, weight in row.items())
        self._spend(total, len(row))
        return total

    def _spend(self, number: Number, operations: int) -> None:
        words = (
            2 + number.denominator.bit_length() / 400
            if isinstance(number, Fraction)
            else getcontext().prec / 300
        )
        self.effort += operations * words**2
        if self.effort > EFFORT:
            raise TooHard
