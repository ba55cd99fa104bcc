"""The one episode loop, which every rule, strategy and world shares.

It can stop after any step and go on later, since all that it knows is in its arguments' arrays.
"""

from typing import Any, NamedTuple

from mdpkit.jit import inline, kernel, optional
from mdpkit.learning.agent import EPISODES, NEXT_PAIR, NONE, STATE, STEPS, Agent, Experience, check, position
from mdpkit.learning.exploration import level, observe
from mdpkit.learning.rule import finish, is_full, look
from mdpkit.model.arrays import Flags, Floats, Indices, Integers


class EpisodeLog(NamedTuple):
    """What happened, in the user's own sign. The last three are by step, and empty unless paths are kept."""

    starts: Indices
    returns: Floats
    lengths: Integers
    terminated: Flags
    pairs: Indices
    rewards: Floats
    next_states: Indices


@optional
def log_step(observer: Any, episode: int, step: Experience, reward: float, terminated: bool) -> None:
    """Tell an observer of a step."""


@kernel
def advance(
    world: Any,
    rule: Any,
    agent: Agent,
    episode_log: EpisodeLog,
    max_steps: int,
    last_episode: int,
    last_step: int,
) -> None:
    """Learn until `last_episode` episodes or `last_step` steps are done, or the rule needs more memory."""
    clock = agent.clock
    while clock[EPISODES] < last_episode:
        episode, over = clock[EPISODES], False
        if clock[STATE] == NONE:
            state, over = world.begin(episode)
            clock[STATE] = episode_log.starts[episode] = state
            if over:
                episode_log.returns[episode], episode_log.terminated[episode] = world.final_value(state), True
                reveal(world, agent, state)
        if not (over or play(world, rule, agent, episode_log, max_steps, last_step)):
            return
        clock[EPISODES], clock[STATE], clock[NEXT_PAIR] = episode + 1, NONE, NONE


@inline
def play(
    world: Any, rule: Any, agent: Agent, episode_log: EpisodeLog, max_steps: int, last_step: int
) -> bool:
    """Go on with the current episode, and say whether it is over."""
    clock = agent.clock
    episode, steps, state = position(clock[EPISODES]), clock[STEPS], position(clock[STATE])
    earned, length, over = episode_log.returns[episode], episode_log.lengths[episode], False
    agent.level[0] = level(agent.explore, episode + 1)

    while not over and steps < last_step and not is_full(rule, agent):
        pair, clock[NEXT_PAIR] = clock[NEXT_PAIR], NONE
        if pair == NONE:
            look(rule, agent, state)
            pair = agent.explore.choose(agent, state)
        check(agent.available, state, pair)
        pair = position(pair)
        next_state, reward, terminated, final, truncated = world.take(pair)
        agent.visits[pair] += 1

        paid, discount = reward, agent.discount
        if terminated:
            paid, discount = reward + discount * final, 0.0
            earned, episode_log.terminated[episode] = earned + final, True
            reveal(world, agent, next_state)
        step = Experience(state, pair, agent.sign * paid, discount, next_state)
        log_step(agent.observer, episode, step, reward, terminated)
        observe(agent.explore, agent, step)
        rule.update(agent, step)

        if len(episode_log.pairs):
            episode_log.pairs[steps], episode_log.rewards[steps], episode_log.next_states[steps] = (
                pair,
                reward,
                next_state,
            )
        state, steps, earned, length = next_state, steps + 1, earned + reward, length + 1
        over = terminated or truncated or length >= max_steps
        if over:
            finish(rule, agent, step)

    clock[STEPS], clock[STATE] = steps, state
    episode_log.returns[episode], episode_log.lengths[episode] = earned, length
    return over


@inline
def reveal(world: Any, agent: Agent, state: int) -> None:
    """On reaching a terminal state, the agent sees what it is worth."""
    if world.is_terminal(state):
        agent.values[state] = agent.sign * world.final_value(state)
        for pair in agent.pairs(state):
            agent.q[pair] = agent.values[state]


@kernel
def look_everywhere(rule: Any, agent: Agent) -> None:
    """Bring `agent.q` up to date, for a rule that derives it from the state values."""
    for state in range(len(agent.values)):
        look(rule, agent, state)
