"""The one loop that runs a fixed policy for many episodes, whether it sees the state or only a belief."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.jit import kernel, optional, record
from mdpkit.jit.records import Parts
from mdpkit.model.arrays import Flags, Floats, Indices, Integers, read_only
from mdpkit.model.checks import checked_count, checked_seed
from mdpkit.model.dynamics import Dynamics
from mdpkit.model.graph import UNSET
from mdpkit.model.mdp import MDP
from mdpkit.model.parsing import Start, StateSet, start_distribution, state_mask
from mdpkit.model.policy import ByPeriod, Policy, PolicyLike, as_policy
from mdpkit.planning.end_components import system_of
from mdpkit.planning.evaluation import chain_of
from mdpkit.simulation.result import STOPPED, TERMINATED, TRUNCATED, Simulation
from mdpkit.simulation.sampling import (
    AliasTable,
    Sampler,
    alias_table,
    draw,
    draw_start,
    draw_transition,
    sampler_of,
    terminal_value,
)

S = TypeVar("S", bound=Simulation)

MAX_EPISODES = 100_000_000
MAX_STEPS = 1_000_000_000  # in one episode
DEFAULT_STEPS = 1000  # or more, until the discount leaves a step a negligible weight
NEGLIGIBLE_WEIGHT = 1e-6
LONG_EPISODE = 100_000
MAX_DEFAULT_WORK = 2e9  # steps in all
PATH_ROOM = 2_000_000  # entries kept unless the caller says otherwise, at 16 bytes each
MAX_PATH_ROOM = 250_000_000
NOTHING = -1  # is observed by an actor that sees the state, and when a step ends the episode
BATCH = 5_000_000  # steps between looks at Ctrl-C


class Settings(NamedTuple):
    """The arguments of `simulate`."""

    episodes: int
    max_steps: int | None
    seed: int | None
    start: Start
    until: StateSet
    paths: bool | None


@optional
def begin_episode(actor: Any) -> None:
    """Let an actor that has a memory clear it."""


@optional
def perceive(
    actor: Any, sampler: Sampler, pair: int, state: int, reward: float, rng: np.random.Generator
) -> tuple[int, float]:
    """What an actor observes on arriving in a state, and the reward, which may depend on that."""
    return NOTHING, reward


@record
class StateActor(NamedTuple):
    """A policy of an MDP. At step t, state s draws from row s + t * `stride`."""

    rules: AliasTable  # empty if no state mixes actions, when row i takes entry i
    pairs: Indices  # by entry
    stride: int

    def choose(self, sampler: Sampler, state: int, step: int, rng: np.random.Generator) -> int:
        row = state + step * self.stride
        return self.pairs[draw(self.rules, row, rng) if len(self.rules.first) else row]  # type: ignore[no-any-return]


class Course(NamedTuple):
    """Where episodes are run, and where they end."""

    sampler: Sampler
    stops: Flags
    last_values: Floats  # paid at `max_steps`, or empty
    discount: float
    max_steps: int


class Records(NamedTuple):
    returns: Floats
    discounted_returns: Floats
    lengths: Integers
    endings: Integers
    last_states: Indices
    visits: Integers
    path_states: Indices
    path_pairs: Indices
    path_rewards: Floats
    path_observations: Integers  # empty unless the actor perceives

    @staticmethod
    def with_room(episodes: int, states: int, steps: int, observations: int = 0) -> Records:
        by_episode = (np.zeros(episodes, kind) for kind in (float, float, np.int64, np.int8, np.uint32))
        by_step = (np.zeros(steps, kind) for kind in (np.uint32, np.uint32, float))
        return Records._make(
            [*by_episode, np.zeros(states, np.int64), *by_step, np.zeros(observations, np.int32)]
        )

    def fields(self, pair_actions: Integers) -> dict[str, Any]:
        """Those of a `Simulation`, with the paths of the episodes that fitted whole."""
        first = np.concatenate(([0], np.cumsum(self.lengths + 1)))
        first = first[: np.searchsorted(first, len(self.path_states), side="right")]
        kept = {name: a[: first[-1]].copy() if "path" in name else a for name, a in self._asdict().items()}
        return {"path_actions": pair_actions.take(kept.pop("path_pairs")), "first_in_path": first, **kept}


def simulate(model: MDP, policy: PolicyLike, settings: Settings) -> Simulation:
    policy = as_policy(model, policy)

    def run(episodes: int, max_steps: int, seed: int) -> Simulation:
        course = course_of(model, settings.start, settings.until, max_steps)
        if isinstance(policy, ByPeriod) and max_steps == policy.horizon:
            course = course._replace(last_values=policy.terminal_values)
        fields = rolled_out(course, _actor(policy, max_steps), episodes, seed, settings.paths).fields(
            model.pair_actions
        )
        del fields["path_observations"]
        return Simulation(model=model, seed=seed, max_steps=max_steps, **fields)

    def may_end(result: Simulation) -> bool:
        """Whether an episode was cut before it had settled where it would stay for ever."""
        chain = chain_of(model, policy.probabilities, state_mask(model.states, settings.until, "until"))
        classes = system_of(chain).recurrent_classes(chain.first_pair[:-1])
        return bool((classes.number[result.last_states[result.truncated]] == UNSET).any())

    return long_enough(run, model, policy.horizon, settings, may_end)


def course_of(model: MDP, start: Start, until: StateSet, max_steps: int) -> Course:
    sampler, stops = (
        sampler_of(model, start_distribution(start, model.states)),
        state_mask(model.states, until, "until"),
    )
    return Course(sampler, stops, np.zeros(0), 1.0 if model.discount is None else model.discount, max_steps)


def rolled_out(
    course: Course, actor: Any, episodes: int, seed: int, paths: bool | None, step_cost: int = 1
) -> Records:
    """`step_cost` is about the work of the actor's choice."""
    room = 0 if paths is False else min(episodes * (course.max_steps + 1), PATH_ROOM)
    records = _run(course, actor, episodes, seed, room, step_cost)
    if paths and (steps := int(records.lengths.sum()) + episodes) > room:
        if steps > MAX_PATH_ROOM:
            raise ModelError(
                f"the paths have {steps:,} steps, and the limit is {MAX_PATH_ROOM:,}; "
                "run fewer episodes, or leave out paths=True"
            )
        records = _run(
            course, actor, episodes, seed, steps, step_cost
        )  # the same episodes, with room for all
    return records


def long_enough(
    run: Callable[[int, int, int], S],
    model: MDP | Dynamics,
    horizon: int | None,
    settings: Settings,
    may_end: Callable[[S], bool] = lambda result: not result.truncated.all(),
) -> S:
    """Call `run(episodes, max_steps, seed)`, by default with enough steps for all that an episode would earn.

    With no discount that does not fade, so the limit grows while the episodes that it cuts `may_end`.
    """
    episodes, seed = (
        checked_count(settings.episodes, "episodes", most=MAX_EPISODES),
        checked_seed(settings.seed),
    )
    if (given := horizon if settings.max_steps is None else settings.max_steps) is not None:
        return run(
            episodes, min(checked_count(given, "max_steps", most=MAX_STEPS), horizon or MAX_STEPS), seed
        )
    if model.discount in (None, 0, 1):
        result = run(episodes, DEFAULT_STEPS, seed)
        while model.discount == 1 and result.truncated.any() and may_end(result):
            result = run(episodes, _affordable(10 * result.max_steps, int(result.truncated.sum())), seed)
        return result
    steps, long_ones = (
        max(DEFAULT_STEPS, math.ceil(math.log(NEGLIGIBLE_WEIGHT, model.discount or 1))),
        episodes,
    )
    if steps > LONG_EPISODE and model.can_end:
        result = run(episodes, LONG_EPISODE, seed)
        if not (long_ones := int(result.truncated.sum())):
            return result
    return run(episodes, _affordable(steps, long_ones) if steps > LONG_EPISODE else steps, seed)


def _affordable(steps: int, episodes: int) -> int:
    if steps * episodes > MAX_DEFAULT_WORK or steps > MAX_STEPS:
        raise ModelError(
            f"to count all that they earn, episodes need up to {steps:,} steps or more, which would take "
            "minutes; give `max_steps`, or fewer `episodes`"
        )
    return steps


def _actor(policy: Policy, steps: int) -> StateActor:
    if policy.horizon is not None:
        rules = [policy.at(step).deterministic("the policy") for step in range(steps)]
        return StateActor(_no_alias_table(), np.concatenate(rules), len(policy.model.states))
    if policy.pairs is not None:
        return StateActor(_no_alias_table(), policy.pairs, 0)
    pairs = np.flatnonzero(policy.probabilities).astype(np.uint32)
    first = np.searchsorted(pairs, policy.model.pairs.first_pair).astype(np.uint32)
    return StateActor(alias_table(first, policy.probabilities[pairs]), pairs, 0)


def _no_alias_table() -> AliasTable:
    return AliasTable(*(read_only(np.zeros(0, dtype)) for dtype in (np.uint32, np.float64, np.uint32)))  # type: ignore[arg-type]


def _run(course: Course, actor: Any, episodes: int, seed: int, room: int, step_cost: int) -> Records:
    records = Records.with_room(episodes, len(course.stops), room, room * hasattr(actor, "perceive"))
    parts, rng, done, written = Parts(actor), np.random.default_rng(seed), 0, 0
    # A first small batch shows how long episodes are, and so whether compiling will pay.
    steps, budget = float(course.max_steps), 2000
    while done < episodes:
        form = parts.form(_episodes, steps * step_cost)
        done, written = form(course, actor, rng, records, done, written, 1 + budget // step_cost)
        steps, budget = written / done * (episodes - done), BATCH
    return records


@kernel
def _episodes(
    course: Course, actor: Any, rng: np.random.Generator, records: Records, episode: int, at: int, budget: int
) -> tuple[int, int]:
    """Run whole episodes for about `budget` steps. Returns the next episode, and place in the paths."""
    sampler, stops, last_values, discount, max_steps = course
    room, enough = len(records.path_states), at + budget
    while episode < len(records.returns) and at < enough:
        begin_episode(actor)
        state = draw_start(sampler, rng)
        ended = sampler.terminal[state]
        final = terminal_value(sampler, state) if ended else 0.0
        total, discounted, weight, steps = 0.0, 0.0, 1.0, 0
        while True:
            records.visits[state] += 1
            if at < room:
                records.path_states[at] = state
            if ended or stops[state] or steps == max_steps:
                break
            pair = actor.choose(sampler, state, steps, rng)
            state, reward, ended, final = draw_transition(sampler, pair, rng)
            seen, reward = (NOTHING, reward) if ended else perceive(actor, sampler, pair, state, reward, rng)
            if at < len(records.path_observations):
                records.path_observations[at] = seen
            if at < room:
                records.path_pairs[at], records.path_rewards[at] = pair, reward
            total += reward
            discounted += weight * reward
            weight = weight * discount if weight > 1e-290 else 0.0  # subnormal numbers are very slow
            steps, at = steps + 1, at + 1
        if len(last_values) and steps == max_steps and (sampler.terminal[state] or not ended):
            final = last_values[state]
        if at < room:
            records.path_rewards[at] = final
        records.returns[episode] = total + final
        records.discounted_returns[episode] = discounted + weight * final
        records.lengths[episode], records.last_states[episode] = steps, state
        records.endings[episode] = TERMINATED if ended else STOPPED if stops[state] else TRUNCATED
        episode, at = episode + 1, at + 1
    return episode, at
