"""Direct utility estimation, or Monte Carlo prediction (Sutton and Barto, section 5.1)."""

from typing import NamedTuple

import numpy as np

from mdpkit.jit import record
from mdpkit.learning.agent import Agent, Experience
from mdpkit.learning.keywords import checks_keywords
from mdpkit.learning.schedules import Decay
from mdpkit.model.arrays import Floats, Indices, Integers


class Episode(NamedTuple):
    states: Indices  # by step
    rewards: Floats
    length: Integers  # one element
    occurrences: Integers  # by state, in this episode
    samples: Integers  # by state: the returns averaged so far


@record
@checks_keywords
class MonteCarlo(NamedTuple):
    """A state's value is the mean of the returns that followed it: after each visit, or the first only.

    An episode that is cut short is completed with the current estimate of the state it reached.
    """

    first_visit: bool = False

    def learns_values(self) -> bool:
        return True

    def default_alpha(self) -> Decay:
        return Decay()  # 1/n makes the running mean

    def memory(self, q: Floats, values: Floats, room: int) -> Episode:
        counts = (np.zeros(size, np.int64) for size in (1, len(values), len(values)))
        return Episode(np.zeros(room, np.uint32), np.zeros(room), *counts)

    def is_full(self, agent: Agent) -> bool:
        return agent.memory.length[0] == len(agent.memory.states)  # type: ignore[no-any-return]

    def update(self, agent: Agent, step: Experience) -> None:
        states, rewards, length, occurrences, _ = agent.memory
        states[length[0]], rewards[length[0]] = step.state, step.reward
        occurrences[step.state] += 1
        length[0] += 1

    def finish(self, agent: Agent, step: Experience) -> None:
        states, rewards, length, occurrences, samples = agent.memory
        ahead = step.discount * agent.values[step.next_state]
        for time in range(length[0] - 1, -1, -1):
            state, earned = states[time], rewards[time] + ahead
            occurrences[state] -= 1
            if occurrences[state] == 0 or not self.first_visit:
                samples[state] += 1
                size = agent.step_size(samples[state])
                agent.adjust(agent.values, state, earned - agent.values[state], size)
            ahead = agent.discount * earned
        length[0] = 0
