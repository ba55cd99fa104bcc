"""Run a policy for many episodes, in which it sees only the belief."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.jit import inline, kernel
from mdpkit.model.pomdp import POMDP
from mdpkit.model.pomdp_dynamics import Dynamics, arrival_rows
from mdpkit.model.ragged import starts
from mdpkit.model.types import Floats, Indices, Integers, read_only
from mdpkit.planning.settings import check_count
from mdpkit.pomdp.beliefs import (
    Beliefs,
    Branches,
    branch,
    column_means,
    copy_belief,
    dense_belief,
    position_of_max,
    room_for_beliefs,
    room_for_branches,
    sparse_beliefs,
)
from mdpkit.pomdp.solution import BeliefSolution
from mdpkit.simulation.episodes import MOST_PATH_ROOM, PATH_ROOM, checked_run
from mdpkit.simulation.result import TERMINATED, TRUNCATED, Simulation
from mdpkit.simulation.sampling import (
    Lottery,
    Sampler,
    draw,
    draw_start,
    draw_transition,
    lottery,
    sampler_of,
    terminal_value,
)

MOST_STEPS = 10_000_000  # in one episode
BATCH = 5_000  # steps between looks at Ctrl-C
NOTHING = -1  # is observed when a step ends the episode


class BeliefPath(NamedTuple):
    """One episode, by name. Holding `beliefs[t]`, the agent took `actions[t]` and saw `observations[t]`.

    A step that ends the episode has no observation, and no belief after it.
    """

    states: list[Any]
    actions: list[Any]
    rewards: list[float]
    final_value: float
    ending: str
    observations: list[Any]
    beliefs: Floats


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BeliefSimulation(Simulation):
    """A `Simulation` whose paths also have the observations and the beliefs."""

    model: POMDP  # type: ignore[assignment]
    path_observations: Integers

    def path(self, episode: int = 0) -> BeliefPath:  # type: ignore[override]
        hidden = super().path(episode)
        begin, end = self.first_in_path[episode : episode + 2]
        positions = self.path_observations[begin : end - 1].tolist()
        seen = [self.model.observations[position] for position in positions if position != NOTHING]
        return BeliefPath(*hidden, seen, self.model.filter(zip(hidden.actions, seen, strict=False)))


class World(NamedTuple):
    dynamics: Dynamics
    sampler: Sampler
    sensor: Lottery
    signal_rewards: Floats  # empty if rewards do not depend on observations
    first_reward: Indices  # by transition
    horizon: int  # or -1. A terminal state pays a step after it is reached, so not at the horizon.


class Agent(NamedTuple):
    table: Floats  # the alpha vectors to maximise: [step, state, vector], with one step if they all agree
    counts: Integers  # of vectors, by step
    actions: Integers  # [step, vector]
    start: Beliefs
    # Work space.
    belief: Beliefs
    branches: Branches
    scores: Floats


class Records(NamedTuple):
    returns: Floats
    discounted_returns: Floats
    lengths: Integers
    endings: Integers
    last_states: Indices
    visits: Integers
    path_states: Indices
    path_actions: Integers
    path_observations: Integers
    path_rewards: Floats


def simulate(
    model: POMDP,
    policy: Any,
    episodes: int,
    max_steps: int | None,
    seed: int | None,
    start: Any,
    paths: bool | None,
) -> BeliefSimulation:
    """The `policy` is a solution, a function from a belief to an action, or one action."""
    horizon = policy.horizon if isinstance(policy, BeliefSolution) else None
    episodes, max_steps, seed = checked_run(model.mdp, horizon, episodes, max_steps, seed)
    check_count(max_steps, "max_steps", most=MOST_STEPS)
    model = model if start is None else model.with_start(model.belief(start))

    room = 0 if paths is False else min(episodes * (max_steps + 1), MOST_PATH_ROOM if paths else PATH_ROOM)
    by_episode: list[Any] = [
        np.zeros(episodes, kind) for kind in (float, float, np.int64, np.int8, np.uint32)
    ]
    by_step: list[Any] = [np.zeros(room, kind) for kind in (np.uint32, np.int32, np.int32, float)]
    records = Records._make([*by_episode, np.zeros(len(model.states), np.int64), *by_step])
    world, agent, rule = _world(model, horizon), _agent(model, policy), _rule(model, policy)
    rng, done, written = np.random.default_rng(seed), 0, 0
    while done < episodes:
        steps = written / done * (episodes - done) if done else max_steps
        run = _episodes.interpreted if rule else _episodes.sized(steps * agent.table[0].size)
        done, written = run(world, agent, rule, max_steps, rng, records, done, written, BATCH if done else 1)

    first = np.concatenate(([0], np.cumsum(records.lengths + 1)))
    first = first[: np.searchsorted(first, room, side="right")]
    kept = {name: a[: first[-1]].copy() if "path" in name else a for name, a in records._asdict().items()}
    return BeliefSimulation(model=model, seed=seed, max_steps=max_steps, first_in_path=first, **kept)


def sample_step(
    model: POMDP, state: int, action: int, rng: np.random.Generator
) -> tuple[int, int | None, float]:
    """One step by positions: the next state, the observation (None if the episode ends), and the reward."""
    arrived, seen, reward, ended, final = _step(_world(model, None), state, action, rng)
    return int(arrived), None if ended else int(seen), float(reward + final)


def _world(model: POMDP, horizon: int | None) -> World:
    paid = model.signal_rewards
    lengths = np.zeros(0) if paid is None else np.diff(model.first_signal)[arrival_rows(model.mdp)]
    sensor = lottery(model.first_signal, model.signal_chances)
    paid = read_only(np.zeros(0) if paid is None else paid)
    return World(model.dynamics, sampler_of(model.mdp), sensor, paid, starts(lengths), horizon or -1)


def _agent(model: POMDP, policy: Any) -> Agent:
    states = len(model.states)
    if isinstance(policy, BeliefSolution):
        if policy.model.states != model.states or policy.model.actions != model.actions:
            raise ModelError("the solution is for a model with other states or actions")
        layers, sign = [policy.vectors_at(step) for step in range(policy.horizon or 1)], policy.model.mdp.sign
    elif callable(policy) or policy in model.actions or isinstance(policy, str):
        action = 0 if callable(policy) else model.actions.index(policy)
        layers, sign = [(np.zeros((1, states)), np.array([action]))], 1.0
    else:
        raise ModelError(
            f"a POMDP's policy is its solution, a function from a belief to an action, or one action; "
            f"not this {type(policy).__name__}"
        )
    counts = np.array([len(actions) for _, actions in layers])
    table, choices = (
        np.zeros((len(layers), states, counts.max())),
        np.zeros((len(layers), counts.max()), np.int64),
    )
    for step, (vectors, actions) in enumerate(layers):
        table[step, :, : len(actions)], choices[step, : len(actions)] = sign * vectors.T, actions
    start, branches = sparse_beliefs(model.start[None]), room_for_branches(model.dynamics)
    return Agent(table, counts, choices, start, room_for_beliefs(1, states), branches, np.zeros(counts.max()))


def _rule(model: POMDP, policy: Any) -> Callable[[Beliefs], int] | None:
    if not callable(policy):
        return None
    return lambda belief: model.actions.index(policy(dense_belief(belief, 0, len(model.states))))


@kernel
def _episodes(
    world: World,
    agent: Agent,
    rule: Callable[[Beliefs], int] | None,
    max_steps: int,
    rng: np.random.Generator,
    records: Records,
    episode: int,
    at: int,
    budget: int,
) -> tuple[int, int]:
    """Run whole episodes for about `budget` steps. Returns the next episode, and place in the paths."""
    sampler, room, enough = world.sampler, len(records.path_states), at + budget
    while episode < len(records.returns) and at < enough:
        copy_belief(agent.start, 0, agent.belief, 0)
        state = draw_start(sampler, rng)
        ended = sampler.terminal[state]
        final = terminal_value(sampler, state) if ended else 0.0
        total, discounted, weight, steps = 0.0, 0.0, 1.0, 0
        while True:
            records.visits[state] += 1
            if at < room:
                records.path_states[at] = state
            if ended or steps == max_steps:
                break
            action = _choose(agent, steps) if rule is None else rule(agent.belief)
            state, seen, reward, ended, final = _step(world, state, action, rng)
            if not ended:
                _observe(world.dynamics, agent, action, seen)
            if at < room:
                records.path_actions[at], records.path_rewards[at] = action, reward
                records.path_observations[at] = seen
            total, discounted = total + reward, discounted + weight * reward
            weight = weight * world.dynamics.discount if weight > 1e-290 else 0.0
            steps, at = steps + 1, at + 1
        if steps == world.horizon:
            final = 0.0
        if at < room:
            records.path_rewards[at] = final
        records.returns[episode] = total + final
        records.discounted_returns[episode] = discounted + weight * final
        records.lengths[episode], records.last_states[episode] = steps, state
        records.endings[episode] = TERMINATED if ended else TRUNCATED
        episode, at = episode + 1, at + 1
    return episode, at


@inline
def _choose(agent: Agent, step: int) -> int:
    step = min(step, len(agent.counts) - 1)
    column_means(agent.belief, 0, agent.table[step], agent.counts[step], agent.scores)
    return int(agent.actions[step, position_of_max(agent.scores, agent.counts[step])])


@inline
def _step(
    world: World, state: int, action: int, rng: np.random.Generator
) -> tuple[int, int, float, bool, float]:
    """The next state, the observation, the reward, whether the episode ended, and the final value."""
    sampler, pair = world.sampler, world.sampler.first_pair[state] + action
    arrived, reward, ended, final = draw_transition(sampler, pair, rng)
    if ended:
        return arrived, NOTHING, reward, ended, final
    row = action * world.dynamics.states + arrived
    signal = draw(world.sensor, row, rng)
    if len(world.signal_rewards):
        for entry in range(sampler.transitions.first[pair], sampler.transitions.first[pair + 1]):
            if sampler.next_states[entry] == arrived:
                reward = world.signal_rewards[world.first_reward[entry] + (signal - world.sensor.first[row])]
    return arrived, world.dynamics.signals[signal] + 0, reward, ended, final


@inline
def _observe(dynamics: Dynamics, agent: Agent, action: int, seen: int) -> None:
    """Update the belief. An observation that underflow has made impossible leaves it as it is."""
    for child in range(branch(dynamics, agent.belief, 0, action, agent.branches)):
        if agent.branches.observations[child] == seen:
            copy_belief(agent.branches.beliefs, child, agent.belief, 0)
