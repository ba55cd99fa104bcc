"""Policy iteration in rational arithmetic, for small processes whose episodes are too long for float64."""

from collections.abc import Generator
from fractions import Fraction

import numpy as np

from mdpkit.model.types import ROUNDOFF, Indices
from mdpkit.planning.graph import components, policy_graph
from mdpkit.planning.undiscounted.bracket import Estimate
from mdpkit.planning.undiscounted.loops import Process

MOST_TRANSITIONS = 20_000
EFFORT = 2e6  # about a few seconds, in operations on numbers of a few machine words

Row = dict[int, Fraction]


class TooHard(Exception):
    """The effort is spent."""


class ExactProcess:
    def __init__(self, process: Process) -> None:
        """Each row, with its chance of ending, is made to sum to exactly 1."""
        self.process, self.effort = process, 0.0
        rows = process.rows
        self.rewards = list(map(Fraction, rows.rewards.tolist()))
        self.moves: list[Row] = []
        for pair, ending in enumerate(process.endings.tolist()):
            entries = slice(rows.first_transition[pair], rows.first_transition[pair + 1])
            row: Row = {}
            for state, weight in zip(rows.next_states[entries].tolist(), rows.weights[entries], strict=True):
                row[state] = row.get(state, 0) + Fraction(weight)
            total = sum(row.values()) + Fraction(ending)
            self.moves.append({state: weight / total for state, weight in row.items() if weight})

    def solved(self, meanwhile: Estimate) -> Generator[Estimate, None, Estimate]:
        """Raises TooHard."""
        choices = self.process.way_out.copy()
        first_pair, stable = self.process.rows.first_pair.tolist(), False
        while not stable:
            yield meanwhile
            values, stable = self._evaluated(choices), True
            for state, best in enumerate(values):
                for pair in range(first_pair[state], first_pair[state + 1]):
                    q = self._expected(self.rewards[pair], self.moves[pair], values)
                    if q > best:
                        best, choices[state], stable = q, pair, False
        rounded = np.array([float(value) for value in values])
        return Estimate(rounded, choices, 2 * ROUNDOFF * float(np.abs(rounded).max()))

    def _evaluated(self, choices: Indices) -> list[Fraction]:
        """Eliminate the states one by one: whoever went to one goes where it leads instead."""
        order = components(policy_graph(self.process.rows, choices)).order.tolist()
        moves = [dict(self.moves[pair]) for pair in choices]
        rewards = [self.rewards[pair] for pair in choices]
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
            rewards[state] = self._expected(rewards[state], moves[state], rewards)
        return rewards

    def _expected(self, reward: Fraction, row: Row, values: list[Fraction]) -> Fraction:
        total = reward + sum(weight * values[target] for target, weight in row.items())
        self._spend(total, len(row))
        return total

    def _spend(self, number: Fraction, operations: int) -> None:
        self.effort += operations * (2 + number.denominator.bit_length() / 400) ** 2
        if self.effort > EFFORT:
            raise TooHard
