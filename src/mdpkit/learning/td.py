"""One-step temporal-difference rules (Sutton and Barto, chapter 6).

Each moves an estimate toward `reward + discount * (what comes next)`, and they differ in what that is.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mdpkit.jit import record
from mdpkit.learning.agent import Agent, Experience
from mdpkit.learning.keywords import checks_keywords
from mdpkit.model.arrays import Floats, Integers
from mdpkit.planning.backup import action_value


@record
@checks_keywords
class QLearning(NamedTuple):
    """Learns the optimal Q, however it explores (Watkins, 1989; Sutton and Barto, section 6.5)."""

    def update(self, agent: Agent, step: Experience) -> None:
        ahead = agent.best(step.next_state)
        agent.update_q(step.pair, step.reward + step.discount * ahead)


@record
@checks_keywords
class Sarsa(NamedTuple):
    """Learns the Q of its own behaviour, exploration included (Sutton and Barto, section 6.4)."""

    def is_on_policy(self) -> bool:
        return True

    def update(self, agent: Agent, step: Experience) -> None:
        ahead = agent.q[agent.commit(step.next_state)]
        agent.update_q(step.pair, step.reward + step.discount * ahead)


@record
@checks_keywords
class ExpectedSarsa(NamedTuple):
    """SARSA without the noise of the next choice (Sutton and Barto, section 6.6)."""

    def is_on_policy(self) -> bool:
        return True

    def update(self, agent: Agent, step: Experience) -> None:
        ahead = agent.explore.expected(agent, step.next_state)
        agent.update_q(step.pair, step.reward + step.discount * ahead)


@record
@checks_keywords
class TD(NamedTuple):
    """TD(0): learns the state values of a given policy (Sutton and Barto, section 6.1)."""

    def learns_values(self) -> bool:
        return True

    def update(self, agent: Agent, step: Experience) -> None:
        ahead = agent.values[step.next_state]
        agent.update_value(step.state, step.reward + step.discount * ahead)


@record
@checks_keywords
class GreedyTD(NamedTuple):
    """TD(0) for a walker that heads for the best expected utility, which takes a model of its moves.

    Russell and Norvig describe it as the active TD agent.
    """

    model: Any  # an MDP, which kernels see as its `rows`

    def learns_values(self) -> bool:
        return True

    def is_on_policy(self) -> bool:
        return True

    def look(self, agent: Agent, state: int) -> None:
        for pair in agent.pairs(state):
            agent.q[pair] = action_value(self.model, pair, agent.discount, agent.values)

    def update(self, agent: Agent, step: Experience) -> None:
        ahead = agent.values[step.next_state]
        agent.update_value(step.state, step.reward + step.discount * ahead)


class TwoTables(NamedTuple):
    first: Floats
    second: Floats
    first_updates: Integers  # by pair; the other visits updated the second table


@record
@checks_keywords
class DoubleQLearning(NamedTuple):
    """One table picks the best next action and the other values it, which removes the max's upward bias.

    The agent acts on, and reports, their mean.
    """

    def memory(self, q: Floats, values: Floats, room: int) -> TwoTables:
        return TwoTables(q.copy(), q.copy(), np.zeros(len(q), np.int64))

    def update(self, agent: Agent, step: Experience) -> None:
        first, second, first_updates = agent.memory
        heads = agent.rng.random() < 0.5
        first_updates[step.pair] += heads
        picker, scorer = (first, second) if heads else (second, first)
        count = first_updates[step.pair] if heads else agent.visits[step.pair] - first_updates[step.pair]
        best, ahead = -math.inf, 0.0
        for pair in agent.pairs(step.next_state):
            if picker[pair] > best:
                best, ahead = picker[pair], scorer[pair]
        error = step.reward + step.discount * ahead - picker[step.pair]
        agent.adjust(picker, step.pair, error, agent.step_size(count))
        agent.q[step.pair] = (first[step.pair] + second[step.pair]) / 2
        agent.ranking.changed(step.pair, agent.q[step.pair])
