"""Eligibility traces (Sutton and Barto, chapter 12): each TD error also corrects the steps before it.

Only live traces are kept, in a short list, so a step costs their number and not the table's size.
"""

from typing import NamedTuple

import numpy as np

from mdpkit.jit import record
from mdpkit.learning.agent import Agent, Experience
from mdpkit.learning.keywords import checks_keywords
from mdpkit.model.arrays import Floats, Indices, Integers


@record
class Traces(NamedTuple):
    eligibility: Floats  # by state or pair, and 0 unless it is live
    step_sizes: Floats  # as of the latest visit
    live: Indices
    live_count: Integers  # one element

    def mark(self, index: int, step_size: float, replacing: bool) -> None:
        if self.eligibility[index] == 0:
            self.live[self.live_count[0]] = index
            self.live_count[0] += 1
        self.eligibility[index] = 1.0 if replacing else self.eligibility[index] + 1
        self.step_sizes[index] = step_size

    def spread(self, agent: Agent, table: Floats, error: float, decay: float, cutoff: float) -> None:
        """Share out the error, fade the traces, and drop those that fall to the cutoff."""
        kept = 0
        for position in range(self.live_count[0]):
            index = self.live[position]
            trace = self.eligibility[index]
            agent.adjust(table, index, error, self.step_sizes[index] * trace)
            alive = trace * decay > cutoff
            self.eligibility[index] = trace * decay if alive else 0.0
            self.live[kept] = index
            kept += alive
        self.live_count[0] = kept

    def forget(self) -> None:
        for position in range(self.live_count[0]):
            self.eligibility[self.live[position]] = 0.0
        self.live_count[0] = 0


def no_traces(size: int) -> Traces:
    return Traces(np.zeros(size), np.zeros(size), np.zeros(size, np.uint32), np.zeros(1, np.int64))


@record
@checks_keywords
class TDLambda(NamedTuple):
    """TD(lambda): learns the state values of a given policy. A revisit resets a `replacing` trace to 1."""

    lam: float = 0.8
    replacing: bool = True
    cutoff: float = 1e-6

    def learns_values(self) -> bool:
        return True

    def memory(self, q: Floats, values: Floats, room: int) -> Traces:
        return no_traces(len(values))

    def update(self, agent: Agent, step: Experience) -> None:
        error = step.reward + step.discount * agent.values[step.next_state] - agent.values[step.state]
        agent.memory.mark(step.state, agent.step_size(agent.state_visits(step.state)), self.replacing)
        agent.memory.spread(agent, agent.values, error, step.discount * self.lam, self.cutoff)

    def finish(self, agent: Agent, step: Experience) -> None:
        agent.memory.forget()


@record
@checks_keywords
class SarsaLambda(NamedTuple):
    """SARSA(lambda). A revisit resets a `replacing` trace to 1, and otherwise adds 1."""

    lam: float = 0.8
    replacing: bool = True
    cutoff: float = 1e-6

    def is_on_policy(self) -> bool:
        return True

    def memory(self, q: Floats, values: Floats, room: int) -> Traces:
        return no_traces(len(q))

    def update(self, agent: Agent, step: Experience) -> None:
        error = step.reward + step.discount * agent.q[agent.commit(step.next_state)] - agent.q[step.pair]
        agent.memory.mark(step.pair, agent.step_size(agent.visits[step.pair]), self.replacing)
        agent.memory.spread(agent, agent.q, error, step.discount * self.lam, self.cutoff)

    def finish(self, agent: Agent, step: Experience) -> None:
        agent.memory.forget()
