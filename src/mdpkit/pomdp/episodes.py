"""Run a policy for many episodes, in which it sees only the belief."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.jit import inline, record
from mdpkit.model.arrays import Floats, Indices, Integers, read_only, starts
from mdpkit.model.checks import check_count
from mdpkit.model.pomdp import POMDP
from mdpkit.model.pomdp_arrays import POMDPArrays, arrival_rows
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
from mdpkit.simulation.result import Simulation
from mdpkit.simulation.rollout import NOTHING, Settings, course_of, long_enough, rolled_out
from mdpkit.simulation.sampling import (
    AliasTable,
    Sampler,
    alias_table,
    draw,
    draw_transition,
    sampler_of,
)

MAX_STEPS = 10_000_000  # in one episode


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


class Sensor(NamedTuple):
    """The observations, ready to draw."""

    dynamics: POMDPArrays
    rows: AliasTable
    rewards: Floats  # empty if they do not depend on observations
    first_reward: Indices  # by transition


@inline
def _sensed(
    sensor: Sensor,
    sampler: Sampler,
    pair: int,
    action: int,
    state: int,
    reward: float,
    rng: np.random.Generator,
) -> tuple[int, float]:
    """The observation on arriving in a state, and the reward."""
    row = action * sensor.dynamics.states + state
    drawn = draw(sensor.rows, row, rng)
    if len(sensor.rewards):
        for entry in range(sampler.transitions.first[pair], sampler.transitions.first[pair + 1]):
            if sampler.next_states[entry] == state:
                reward = sensor.rewards[sensor.first_reward[entry] + (drawn - sensor.rows.first[row])]
    return sensor.dynamics.observed[drawn] + 0, reward


@record
class BeliefActor(NamedTuple):
    """Tracks the belief, and takes the action of the best alpha vector."""

    sensor: Sensor
    pair_actions: Integers
    table: Floats  # the alpha vectors to maximise: [step, state, vector], with one step if they all agree
    counts: Integers  # of vectors, by step
    actions: Integers  # [step, vector]
    start: Beliefs
    function: Any  # for a `FunctionActor`
    # Work space.
    belief: Beliefs
    branches: Branches
    scores: Floats

    def begin_episode(self) -> None:
        copy_belief(self.start, 0, self.belief, 0)

    def choose(self, sampler: Sampler, state: int, step: int, rng: np.random.Generator) -> int:
        step = min(step, len(self.counts) - 1)
        column_means(self.belief, 0, self.table[step], self.counts[step], self.scores)
        return sampler.first_pair[state] + int(  # type: ignore[no-any-return]
            self.actions[step, position_of_max(self.scores, self.counts[step])]
        )

    def perceive(
        self, sampler: Sampler, pair: int, state: int, reward: float, rng: np.random.Generator
    ) -> tuple[int, float]:
        """An observation that underflow has made impossible leaves the belief as it is."""
        action = self.pair_actions[pair] + 0
        seen, reward = _sensed(self.sensor, sampler, pair, action, state, reward, rng)
        for child in range(branch(self.sensor.dynamics, self.belief, 0, action, self.branches)):
            if self.branches.observations[child] == seen:
                copy_belief(self.branches.beliefs, child, self.belief, 0)
        return seen, reward


class FunctionActor(BeliefActor):
    """Asks a user's function, which keeps the loop interpreted."""

    def choose(self, sampler: Sampler, state: int, step: int, rng: np.random.Generator) -> int:
        return sampler.first_pair[state] + self.function(self.belief)  # type: ignore[no-any-return]


def simulate(model: POMDP, policy: object, settings: Settings) -> BeliefSimulation:
    """The `policy` is a solution, a function from a belief to an action, or one action."""
    if settings.until is not None:
        raise ModelError("`until` does not apply to a POMDP, whose state is hidden")
    horizon = policy.horizon if isinstance(policy, BeliefSolution) else None
    model = model if settings.start is None else model.with_start(model.belief(settings.start))
    actor = _actor(model, policy)

    def run(episodes: int, max_steps: int, seed: int) -> BeliefSimulation:
        check_count(max_steps, "max_steps", most=MAX_STEPS)
        course = course_of(model.mdp, None, None, max_steps)
        if max_steps == horizon:  # a terminal state pays a step after it is reached, so not at the horizon
            course = course._replace(last_values=np.zeros(len(model.states)))
        fields = rolled_out(course, actor, episodes, seed, settings.paths, actor.table[0].size).fields(
            model.mdp.pair_actions
        )
        return BeliefSimulation(model=model, seed=seed, max_steps=max_steps, **fields)

    return long_enough(run, model.mdp, horizon, settings)


def sample_step(
    model: POMDP, state: int, action: int, rng: np.random.Generator
) -> tuple[int, int | None, float]:
    """One step by positions: the next state, the observation (None if the episode ends), and the reward."""
    sampler, pair = sampler_of(model.mdp), int(model.mdp.first_pair[state]) + action
    arrived, reward, ended, final = draw_transition(sampler, pair, rng)
    if ended:
        return int(arrived), None, float(reward + final)
    seen, reward = _sensed(_sensor(model), sampler, pair, action, arrived, reward, rng)
    return int(arrived), int(seen), float(reward)


def _sensor(model: POMDP) -> Sensor:
    paid = model.observed_rewards
    lengths = np.zeros(0) if paid is None else np.diff(model.first_observed)[arrival_rows(model.mdp)]
    rows = alias_table(model.first_observed, model.observed_probabilities)
    return Sensor(model.dynamics, rows, read_only(np.zeros(0) if paid is None else paid), starts(lengths))


def _actor(model: POMDP, policy: Any) -> BeliefActor:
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
    start, belief = sparse_beliefs(model.start[None]), room_for_beliefs(1, states)
    work = belief, room_for_branches(model.dynamics), np.zeros(counts.max())
    actor = BeliefActor(_sensor(model), model.mdp.pair_actions, table, counts, choices, start, None, *work)
    if not callable(policy):
        return actor
    return FunctionActor(*actor)._replace(
        function=lambda belief: model.actions.index(policy(dense_belief(belief, 0, states)))
    )
