"""How the agent chooses its actions. Ties are always broken at random.

Epsilon-greedy, softmax and UCB are in Sutton and Barto, chapter 2, and the exploration function in Russell
and Norvig's chapter on reinforcement learning. `Curious` is ours.

An exploration strategy is a record with `choose(agent, state)`, which gives a pair. Expected SARSA
also needs `expected(agent, state)`, the mean of Q over that choice.
"""

import math
from typing import Any, NamedTuple

from mdpkit.jit import inline, optional, record
from mdpkit.learning.agent import Agent, Experience, position
from mdpkit.learning.keywords import checks_keywords
from mdpkit.learning.schedules import at
from mdpkit.model.arrays import Floats
from mdpkit.simulation.sampling import AliasTable, draw


@optional
def level(explore: Any, episode: int) -> float:
    """What the strategy will find in `agent.level[0]` during this episode."""
    return 0.0


@optional
def score(explore: Any, agent: Agent, state: int, pair: int) -> float:
    """How attractive a pair is to `top_pair`."""
    return agent.q[pair]  # type: ignore[no-any-return]


@optional
def hope(explore: Any, agent: Agent, pair: int) -> float:
    """What a planner should take a pair to be worth."""
    return agent.q[pair]  # type: ignore[no-any-return]


@optional
def observe(explore: Any, agent: Agent, step: Experience) -> None:
    """Let the strategy learn from a step too."""


@record
@checks_keywords
class EpsilonGreedy(NamedTuple):
    """With probability `epsilon`, a number or a schedule, any available action; otherwise a best one."""

    epsilon: Any = 0.1

    def level(self, episode: int) -> float:
        return at(self.epsilon, episode)

    def choose(self, agent: Agent, state: int) -> int:
        if agent.exploration_rng.random() < agent.level[0]:
            return agent.available.any_pair(state, agent.exploration_rng)  # type: ignore[no-any-return]
        return greedy_pair(agent, state)

    def expected(self, agent: Agent, state: int) -> float:
        epsilon: float = agent.level[0]
        return epsilon * mean_q(agent, state) + (1 - epsilon) * agent.best(state)


@record
@checks_keywords
class Softmax(NamedTuple):
    """Each action with a probability in proportion to exp(Q / temperature), a number or a schedule."""

    temperature: Any = 1.0

    def level(self, episode: int) -> float:
        return max(at(self.temperature, episode), 1e-300)

    def weight(self, agent: Agent, pair: int, best: float) -> float:
        return math.exp((agent.q[pair] - best) / agent.level[0])  # less the best, so it cannot overflow

    def choose(self, agent: Agent, state: int) -> int:
        best, total, chosen = agent.best(state), 0.0, 0
        for pair in agent.pairs(state):
            weight = self.weight(agent, pair, best)
            total += weight
            if (
                not agent.exploration_rng.random() * total > weight
            ):  # it wins with its share of the weight so far
                chosen = pair
        return chosen

    def expected(self, agent: Agent, state: int) -> float:
        best, total, weighted = agent.best(state), 0.0, 0.0
        for pair in agent.pairs(state):
            weight = self.weight(agent, pair, best)
            total, weighted = total + weight, weighted + weight * agent.q[pair]
        return weighted / total


@record
@checks_keywords
class UCB(NamedTuple):
    """The best of Q(s, a) + bonus * sqrt(ln N(s) / N(s, a)), with untried actions first."""

    bonus: float = 1.0

    def score(self, agent: Agent, state: int, pair: int) -> float:
        if agent.visits[pair] == 0:
            return math.inf
        doubt = math.sqrt(math.log(agent.state_visits(state)) / agent.visits[pair])
        return agent.q[pair] + self.bonus * doubt  # type: ignore[no-any-return]

    def choose(self, agent: Agent, state: int) -> int:
        return top_pair(agent, state)

    def expected(self, agent: Agent, state: int) -> float:
        return mean_q_of_top(agent, state)


@record
@checks_keywords
class Optimistic(NamedTuple):
    """The exploration function: an action is worth `value` (R+) until it has had `tries` (Ne) tries."""

    value: float
    tries: int = 5

    def hope(self, agent: Agent, pair: int) -> float:
        return agent.sign * self.value if agent.visits[pair] < self.tries else agent.q[pair]

    def score(self, agent: Agent, state: int, pair: int) -> float:
        return self.hope(agent, pair)

    def choose(self, agent: Agent, state: int) -> int:
        return top_pair(agent, state)

    def expected(self, agent: Agent, state: int) -> float:
        return mean_q_of_top(agent, state)


@record
@checks_keywords
class Curious(NamedTuple):
    """Heads for what it has seen least, however far away, and turns greedy as a state grows familiar.

    In a state visited n times it explores with probability patience / (patience + n), down to `floor`, and
    always while Q gives no hint. At first it explores by the least familiar action, and later more and
    more at random. Familiarity is learnt like a Q-value in which every step counts 1, so it is lowest
    along the way to neglected states. The scale of the rewards plays no part.
    """

    patience: float = 5000.0
    floor: float = 0.2

    def observe(self, agent: Agent, step: Experience) -> None:
        known = agent.familiarity
        ahead = known[step.pair] if step.discount == 0 else known[self.strangest(agent, step.next_state)]
        known[step.pair] += 0.5 * (1 + ahead - known[step.pair])

    def strangest(self, agent: Agent, state: int) -> int:
        least, chosen = math.inf, 0
        for pair in agent.pairs(state):
            familiarity = agent.familiarity[position(pair)]
            least, chosen = min(least, familiarity), pair if familiarity < least else chosen
        return chosen

    def probability(self, agent: Agent, state: int) -> float:
        best, has_hint = agent.best(state), False
        for pair in agent.pairs(state):
            has_hint |= agent.q[position(pair)] < best
        fading = self.patience / (self.patience + agent.state_visits(state))
        return max(self.floor, fading) if has_hint else 1.0

    def choose(self, agent: Agent, state: int) -> int:
        probability, luck = self.probability(agent, state), agent.exploration_rng.random()
        if luck < probability * probability:
            return self.strangest(agent, state)
        return (
            agent.available.any_pair(state, agent.exploration_rng)
            if luck < probability
            else greedy_pair(agent, state)
        )

    def expected(self, agent: Agent, state: int) -> float:
        probability = self.probability(agent, state)
        strange: float = agent.q[self.strangest(agent, state)]
        exploring = probability * strange + (1 - probability) * mean_q(agent, state)
        return probability * exploring + (1 - probability) * agent.best(state)


@record
class Follow(NamedTuple):
    """A given policy, as the probability of each pair."""

    probabilities: Floats
    alias_table: AliasTable

    def choose(self, agent: Agent, state: int) -> int:
        return draw(self.alias_table, state, agent.exploration_rng) + 0  # type: ignore[arg-type]

    def expected(self, agent: Agent, state: int) -> float:
        total = 0.0
        for pair in agent.pairs(state):
            total += self.probabilities[pair] * agent.q[pair]
        return total


@record
@checks_keywords
class Uniform(NamedTuple):
    """Any available action."""

    def choose(self, agent: Agent, state: int) -> int:
        return agent.available.any_pair(state, agent.exploration_rng)  # type: ignore[no-any-return]

    def expected(self, agent: Agent, state: int) -> float:
        return mean_q(agent, state)


@inline
def greedy_pair(agent: Agent, state: int) -> int:
    """One of the pairs with the highest Q."""
    best, chosen = agent.best(state), agent.ranking.leaders[state] + 0
    if agent.ranking.is_clear(agent.q, state):
        return chosen  # type: ignore[no-any-return]
    ties = 0
    for pair in agent.pairs(state):
        ties += agent.q[position(pair)] == best
    skip = agent.exploration_rng.below(ties) if ties > 1 else 0
    for pair in agent.pairs(state):
        chosen = pair if skip >= 0 else chosen
        skip -= agent.q[position(pair)] == best
    return chosen  # type: ignore[no-any-return]


@inline
def top_pair(agent: Agent, state: int) -> int:
    """One of the pairs with the highest score."""
    top, chosen, ties = -math.inf, 0, 0
    for pair in agent.pairs(state):
        points = score(agent.explore, agent, state, position(pair))
        ties = 1 if points > top else ties + (points == top)
        chosen = pair if points > top else chosen
        top = max(top, points)
    if ties == 1:
        return chosen
    skip = agent.exploration_rng.below(ties)
    for pair in agent.pairs(state):
        chosen = pair if skip >= 0 else chosen
        skip -= score(agent.explore, agent, state, pair) == top
    return chosen


@inline
def mean_q(agent: Agent, state: int) -> float:
    total = 0.0
    for pair in agent.pairs(state):
        total += agent.q[pair]
    return total / len(agent.pairs(state))


@inline
def mean_q_of_top(agent: Agent, state: int) -> float:
    """The mean of Q over the pairs that `top_pair` may give."""
    top, total, ties = -math.inf, 0.0, 0
    for pair in agent.pairs(state):
        points = score(agent.explore, agent, state, position(pair))
        if points > top:
            top, total, ties = points, 0.0, 0
        if points == top:
            total, ties = total + agent.q[pair], ties + 1
    return total / max(ties, 1)
