"""Run a fixed policy for many episodes."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.jit import kernel
from mdpkit.model.mdp import MDP, Specification
from mdpkit.model.parsing import start_distribution, state_mask
from mdpkit.model.policy import ByPeriod, Policy, as_policy
from mdpkit.model.types import Flags, Floats, Indices, Integers, read_only
from mdpkit.planning.evaluation import chain_of
from mdpkit.planning.graph import UNSET
from mdpkit.planning.settings import checked_count, checked_seed
from mdpkit.planning.undiscounted.loops import process_of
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
DEFAULT_STEPS = 1000  # or more, until the discount leaves a step a negligible weight
NEGLIGIBLE_WEIGHT = 1e-6
MOST_DEFAULT_WORK = 2e9  # steps in all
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
    policy, is_default = as_policy(model, policy), max_steps is None
    episodes, max_steps, seed = checked_run(model, policy.horizon, episodes, max_steps, seed)
    stops = state_mask(model.states, until, "until")
    sampler, actor = sampler_of(model, start_distribution(start, model.states)), _actor(policy, max_steps)
    # A plan that reaches its horizon is paid its terminal values.
    last_values = (
        policy.terminal_values
        if isinstance(policy, ByPeriod) and max_steps == policy.horizon
        else np.zeros(0)
    )
    discount = 1.0 if model.discount is None else model.discount
    while True:
        setting = sampler, actor, stops, last_values, discount, max_steps
        records = _run(
            setting, episodes, seed, 0 if paths is False else min(episodes * (max_steps + 1), PATH_ROOM)
        )
        cut_short = records.last_states[records.endings == TRUNCATED]
        if not (is_default and model.discount == 1 and policy.horizon is None and len(cut_short)):
            break
        if not _may_end(model, policy)[cut_short].any():
            break
        # With no discount, what an episode would still earn does not fade.
        max_steps = checked_default(10 * max_steps, len(cut_short))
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
    model: Specification, horizon: int | None, episodes: int, max_steps: int | None, seed: int | None
) -> tuple[int, int, int]:
    """The last three arguments, with their defaults."""
    episodes = checked_count(episodes, "episodes", most=MOST_EPISODES)
    if max_steps is None and horizon is None and 0 < (discount := model.discount or 0) < 1:
        steps = max(DEFAULT_STEPS, math.ceil(math.log(NEGLIGIBLE_WEIGHT) / math.log(discount)))
        can_end = getattr(model, "can_end", False)
        max_steps = (
            min(steps, MOST_STEPS)
            if can_end or steps < 100 * DEFAULT_STEPS
            else checked_default(steps, episodes)
        )
    max_steps = checked_count(
        horizon or DEFAULT_STEPS if max_steps is None else max_steps, "max_steps", most=MOST_STEPS
    )
    return episodes, min(max_steps, horizon or max_steps), checked_seed(seed)


def checked_default(steps: int, episodes: int) -> int:
    if steps * episodes > MOST_DEFAULT_WORK or steps > MOST_STEPS:
        raise ModelError(
            f"to count all that they earn, episodes need up to {steps:,} steps or more, which would take "
            "minutes; give `max_steps`, or fewer `episodes`"
        )
    return steps


def _may_end(model: MDP, policy: Policy) -> Flags:
    process = process_of(chain_of(model, policy.probabilities))
    return process.way_out != UNSET  # type: ignore[no-any-return]


def _actor(policy: Policy, steps: int) -> Actor:
    if policy.horizon is not None:
        rules = [policy.at(step).deterministic("the policy") for step in range(steps)]
        return Actor(_no_lottery(), np.concatenate(rules), len(policy.model.states))
    if policy.pairs is not None:
        return Actor(_no_lottery(), policy.pairs, 0)
    pairs = np.flatnonzero(policy.probabilities).astype(np.uint32)
    first = np.searchsorted(pairs, policy.model.pairs.first_pair).astype(np.uint32)
    return Actor(lottery(first, policy.probabilities[pairs]), pairs, 0)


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
