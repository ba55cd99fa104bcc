"""Rules that learn a model from their own experience, and plan on it.

Dyna is Sutton's (1990). Adaptive dynamic programming is in Russell and Norvig, on reinforcement learning.
"""

import math
from typing import NamedTuple

import numpy as np

from mdpkit.jit import record
from mdpkit.learning.agent import NONE, Agent, Experience
from mdpkit.learning.exploration import hope
from mdpkit.learning.keywords import checks_keywords
from mdpkit.model.arrays import Floats, Indices, Integers

OUTCOMES, TRIED, TURN = range(3)  # the entries of `LearntModel.counters`


@record
class LearntModel(NamedTuple):
    """What has followed each pair, as a linked list of distinct outcomes with their counts."""

    latest: Integers  # by pair: its newest outcome, or NONE
    earlier: Integers  # by outcome: the same pair's previous one, or NONE
    next_states: Indices
    discounts: Floats
    rewards: Floats  # the mean
    counts: Integers
    tried_states: Indices  # the pairs tried so far, and their states
    tried_pairs: Indices
    counters: Integers

    def is_full(self) -> bool:
        return self.counters[OUTCOMES] == len(self.counts)  # type: ignore[no-any-return]

    def add(self, step: Experience) -> None:
        outcome = self.latest[step.pair]
        if outcome == NONE:
            tried = self.counters[TRIED]
            self.tried_states[tried], self.tried_pairs[tried] = step.state, step.pair
            self.counters[TRIED] += 1
        while outcome != NONE:
            if self.next_states[outcome] == step.next_state and self.discounts[outcome] == step.discount:
                break
            outcome = self.earlier[outcome]
        if outcome == NONE:
            outcome = self.counters[OUTCOMES]
            self.counters[OUTCOMES] += 1
            self.earlier[outcome], self.latest[step.pair] = self.latest[step.pair], outcome
            self.next_states[outcome], self.discounts[outcome] = step.next_state, step.discount
        self.counts[outcome] += 1
        self.rewards[outcome] += (step.reward - self.rewards[outcome]) / self.counts[outcome]

    def recall(self, agent: Agent, pair: int) -> int:
        """One of a tried pair's outcomes, as likely as it has been frequent."""
        outcome, skip = self.latest[pair], agent.rng.below(agent.visits[pair])
        while skip >= self.counts[outcome] and self.earlier[outcome] != NONE:
            skip -= self.counts[outcome]
            outcome = self.earlier[outcome]
        return outcome  # type: ignore[no-any-return]

    def mean_return(self, agent: Agent, pair: int) -> float:
        """The Bellman backup of a tried pair, with frequencies for probabilities."""
        outcome, total = self.latest[pair], 0.0
        while outcome != NONE:
            ahead = self.discounts[outcome] * agent.values[self.next_states[outcome]]
            total += self.counts[outcome] * (self.rewards[outcome] + ahead)
            outcome = self.earlier[outcome]
        return total / agent.visits[pair]  # type: ignore[no-any-return]


def no_experience(pairs: int, room: int) -> LearntModel:
    return LearntModel(
        latest=np.full(pairs, NONE, np.int64),
        earlier=np.zeros(room, np.int64),
        next_states=np.zeros(room, np.uint32),
        discounts=np.zeros(room),
        rewards=np.zeros(room),
        counts=np.zeros(room, np.int64),
        tried_states=np.zeros(room, np.uint32),
        tried_pairs=np.zeros(room, np.uint32),
        counters=np.zeros(3, np.int64),
    )


@record
@checks_keywords
class DynaQ(NamedTuple):
    """Q-learning, and `planning` more updates a step from remembered ones (Sutton and Barto, section 8.2).

    The book remembers only a pair's last outcome. This remembers all, so it is right on random moves too.
    """

    planning: int = 10

    def memory(self, q: Floats, values: Floats, room: int) -> LearntModel:
        return no_experience(len(q), room)

    def is_full(self, agent: Agent) -> bool:
        return agent.memory.is_full()  # type: ignore[no-any-return]

    def update(self, agent: Agent, step: Experience) -> None:
        agent.update_q(step.pair, step.reward + step.discount * agent.best(step.next_state))
        past = agent.memory
        past.add(step)
        for _ in range(self.planning):
            pair = past.tried_pairs[agent.rng.below(past.counters[TRIED])]
            outcome = past.recall(agent, pair)
            ahead = agent.best(past.next_states[outcome])
            agent.update_q(pair, past.rewards[outcome] + past.discounts[outcome] * ahead)


@record
@checks_keywords
class ADP(NamedTuple):
    """Adaptive dynamic programming: value iteration on the learnt model, `planning` backups a step.

    The sweep goes round the tried pairs, and carries on from step to step. Under `Optimistic`
    exploration it spreads the optimism, so the agent travels to what it has not tried.
    """

    planning: int = 50

    def memory(self, q: Floats, values: Floats, room: int) -> LearntModel:
        return no_experience(len(q), room)

    def is_full(self, agent: Agent) -> bool:
        return agent.memory.is_full()  # type: ignore[no-any-return]

    def update(self, agent: Agent, step: Experience) -> None:
        past = agent.memory
        past.add(step)
        self.revalue(agent, step.next_state)
        self.back_up(agent, step.state, step.pair)
        turn = past.counters[TURN]
        for _ in range(self.planning):
            turn = turn - 1 if turn > 0 else past.counters[TRIED] - 1  # newest first: rewards flow back
            self.back_up(agent, past.tried_states[turn], past.tried_pairs[turn])
        past.counters[TURN] = turn

    def back_up(self, agent: Agent, state: int, pair: int) -> None:
        agent.adjust(agent.q, pair, agent.memory.mean_return(agent, pair) - agent.q[pair], 1.0)
        self.revalue(agent, state)

    def revalue(self, agent: Agent, state: int) -> None:
        best = -math.inf
        for pair in agent.pairs(state):
            best = max(best, hope(agent.explore, agent, pair))
        agent.values[state] = best
