"""Run a fixed policy for many episodes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.jit import kernel
from mdpkit.model.mdp import MDP, start_distribution
from mdpkit.model.policy import pair_chances
from mdpkit.model.types import Flags, Floats, Indices, Integers, read_only
from mdpkit.planning.greedy import choices_of
from mdpkit.planning.horizon import HorizonSolution
from mdpkit.planning.settings import checked_count, checked_seed, state_flags
from mdpkit.simulation.result import STOPPED, TERMINATED, TRUNCATED, Simulation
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

MOST_EPISODES = 100_000_000
MOST_STEPS = 1_000_000_000  # in one episode
DEFAULT_STEPS = 1000
PATH_ROOM = 2_000_000  # entries kept unless the caller says otherwise, at 16 bytes each
MOST_PATH_ROOM = 250_000_000
BATCH = 5_000_000  # steps between looks at Ctrl-C


class Actor(NamedTuple):
    """A policy as kernels follow it. At step t, state s draws from row s + t * `stride`."""

    rules: Lottery  # empty if no state mixes actions, when row i takes entry i
    pairs: Indices  # by entry
    stride: int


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


def simulate(
    model: MDP,
    policy: Any,
    *,
    episodes: int,
    max_steps: int | None,
    seed: int | None,
    start: Any,
    until: Any,
    paths: bool | None,
) -> Simulation:
    plan = policy if isinstance(policy, HorizonSolution) else None
    episodes, max_steps, seed = checked_run(plan, episodes, max_steps, seed)
    stops, sampler = state_flags(model, until), sampler_of(model, start_distribution(start, model.states))
    actor = _actor(model, policy) if plan is None else _plan_follower(model, plan, max_steps)
    # A plan that reaches its horizon is paid its terminal values.
    last_values = plan.terminal_values.copy() if plan and max_steps == plan.horizon else np.zeros(0)
    discount = 1.0 if model.discount is None else model.discount
    setting = sampler, actor, stops, last_values, discount, max_steps

    most = episodes * (max_steps + 1)
    records = _run(setting, episodes, seed, 0 if paths is False else min(most, PATH_ROOM))
    first = np.concatenate(([0], np.cumsum(records.lengths + 1)))
    if paths and first[-1] > PATH_ROOM:
        if first[-1] > MOST_PATH_ROOM:
            raise ModelError(
                f"the paths have {first[-1]:,} steps, and the limit is {MOST_PATH_ROOM:,}; "
                "run fewer episodes, or leave out paths=True"
            )
        records = _run(setting, episodes, seed, int(first[-1]))  # the same episodes, with room for all
    first = first[: np.searchsorted(first, len(records.path_states), side="right")]
    return Simulation(
        model=model,
        seed=seed,
        max_steps=max_steps,
        returns=records.returns,
        discounted_returns=records.discounted_returns,
        lengths=records.lengths,
        endings=records.endings,
        last_states=records.last_states,
        visits=records.visits,
        first_in_path=first,
        path_states=records.path_states[: first[-1]].copy(),
        path_actions=model.pair_actions.take(records.path_pairs[: first[-1]]),
        path_rewards=records.path_rewards[: first[-1]].copy(),
    )


def checked_run(
    plan: HorizonSolution | None, episodes: int, max_steps: int | None, seed: int | None
) -> tuple[int, int, int]:
    """The last three arguments, with their defaults."""
    if max_steps is None:
        max_steps = DEFAULT_STEPS if plan is None else plan.horizon
    episodes = checked_count(episodes, "episodes", most=MOST_EPISODES)
    max_steps = checked_count(max_steps, "max_steps", most=MOST_STEPS)
    return episodes, max_steps if plan is None else min(max_steps, plan.horizon), checked_seed(seed)


def _actor(model: MDP, policy: Any) -> Actor:
    chances = pair_chances(model, policy)
    pairs = np.flatnonzero(chances).astype(np.uint32)
    if len(pairs) == len(model.states):
        return Actor(_no_lottery(), pairs, 0)
    return Actor(
        lottery(np.searchsorted(pairs, model.first_pair).astype(np.uint32), chances[pairs]), pairs, 0
    )


def _plan_follower(model: MDP, plan: HorizonSolution, steps: int) -> Actor:
    if plan.model.states != model.states or plan.model.actions != model.actions:
        raise ModelError(
            "a finite-horizon solution needs a model with the same states and actions as its own"
        )
    pairs = [choices_of(model, policy, "the policy") for policy in plan.policy_by_step[:steps]]
    return Actor(_no_lottery(), np.concatenate(pairs), len(model.states))


def _no_lottery() -> Lottery:
    return Lottery(*(read_only(np.zeros(0, dtype)) for dtype in (np.uint32, np.float64, np.uint32)))  # type: ignore[arg-type]


def _run(
    setting: tuple[Sampler, Actor, Flags, Floats, float, int], episodes: int, seed: int, room: int
) -> Records:
    records = Records(
        returns=np.empty(episodes),
        discounted_returns=np.empty(episodes),
        lengths=np.empty(episodes, np.int64),
        endings=np.empty(episodes, np.int8),
        last_states=np.empty(episodes, np.uint32),
        visits=np.zeros(len(setting[2]), np.int64),
        path_states=np.empty(room, np.uint32),
        path_pairs=np.zeros(room, np.uint32),
        path_rewards=np.zeros(room),
    )
    rng, done, written, budget = np.random.default_rng(seed), 0, 0, 2000
    # A first small batch shows how long episodes are, and so whether compiling will pay.
    work: float = setting[-1]
    while done < episodes:
        done, written = _episodes.sized(work)(*setting, rng, records, done, written, budget)
        work, budget = written / done * (episodes - done), BATCH
    return records


@kernel
def _episodes(
    sampler: Sampler,
    actor: Actor,
    stops: Flags,
    last_values: Floats,
    discount: float,
    max_steps: int,
    rng: np.random.Generator,
    records: Records,
    episode: int,
    at: int,
    budget: int,
) -> tuple[int, int]:
    """Run whole episodes for about `budget` steps. Returns the next episode, and place in the paths."""
    room, enough = len(records.path_states), at + budget
    while episode < len(records.returns) and at < enough:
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
            row = state + steps * actor.stride
            pair = actor.pairs[draw(actor.rules, row, rng) if len(actor.rules.first) else row]
            state, reward, ended, final = draw_transition(sampler, pair, rng)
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
