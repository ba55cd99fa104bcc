"""A learner's settings: defaults filled in, and everything checked before the first step."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.learning.environment import spaces_of, specification_of
from mdpkit.learning.exploration import Uniform
from mdpkit.learning.model_based import ADP
from mdpkit.learning.results import Run
from mdpkit.learning.rule import default_alpha, default_explore, learns_values, predicts
from mdpkit.learning.settings import checked_rule, checked_schedule, checked_strategy, from_text
from mdpkit.learning.td import ExpectedSarsa, GreedyTD, QLearning
from mdpkit.model.arrays import Floats
from mdpkit.model.checks import MAX_COUNT, checked_count, checked_seed
from mdpkit.model.mdp import MDP, Specification, StateActionPairs
from mdpkit.model.parsing import Result, aligned, start_distribution, state_values
from mdpkit.model.policy import as_policy, pair_values
from mdpkit.model.validation import as_floats, checked_discount
from mdpkit.planning.backup import best_by_state


@dataclass(frozen=True, kw_only=True)
class Setup:
    model: MDP | None
    env: Any
    spaces: str
    specification: StateActionPairs  # the model, or all that is known of the environment
    rule: Any
    explore: Any  # None while a given policy is followed
    followed: Floats | None
    alpha: Any
    start: Floats | None
    discount: float
    max_steps: int
    default_cap: bool  # whether `max_steps` was left to us
    seed: int


def set_up(
    world: Any,
    rule: Any,
    explore: Any,
    policy: Any,
    alpha: Any,
    start: Any,
    discount: float | None,
    max_steps: float | None,
    seed: int | None,
) -> Setup:
    if isinstance(world, Specification) and not isinstance(world, MDP):
        raise ModelError("learning samples stored transitions; give it model.stored()")
    model = world if isinstance(world, MDP) else None
    spaces = spaces_of(world) if model is None else ""
    discount = _discount(model, discount)
    if model is not None and model.discount != discount:
        model = model.with_discount(discount)
    spec = specification_of(spaces) if model is None else model
    rule = _rule(QLearning() if rule is None else rule, spec)
    explore, followed = behaviour(rule, explore, policy, spec)
    return Setup(
        model=model,
        env=world if model is None else None,
        spaces=spaces,
        specification=spec,
        rule=rule,
        explore=explore,
        followed=followed,
        alpha=checked_schedule(default_alpha(rule) if alpha is None else alpha, "alpha"),
        start=_start(model, start),
        discount=discount,
        max_steps=_cap(world, spec, max_steps),
        default_cap=max_steps is None and _own_limit(world) is None,
        seed=checked_seed(seed),
    )


def continued(run: Run, world: Any, given: dict[str, Any]) -> Setup:
    """The settings of a run, but for those that are given anew."""
    if world is None:
        raise ModelError("a run does not hold its environment; continue it with mk.learn(env, resume=run)")
    if given["seed"] not in (None, run.seed):
        raise ModelError("a continued run keeps its seed; to start afresh from its values, use initial=run")
    kept = {name: getattr(run, name) for name in ("start", "discount", "max_steps", "seed")}
    if given["explore"] is None and given["policy"] is None and run.followed is not None:
        kept["policy"] = _Probabilities(run.followed)
    for name in ("rule", "alpha", "explore"):
        if given[name] is None and not (
            name == "explore" and (given["policy"] is not None or not run.explore)
        ):
            kept[name] = _part_of(run, name)
    if isinstance(kept.get("explore"), Uniform):
        kept.pop("policy", None)
    setup = set_up(
        world, **{name: kept.get(name) if value is None else value for name, value in given.items()}
    )
    if type(setup.rule).__name__ != run.rule.strip("<>").partition("(")[0]:
        raise ModelError(f"the run used {run.rule}; to hand its values to another rule, use initial=run")
    if setup.spaces != run.spaces or not same_pairs(setup.specification, run.specification):
        raise ModelError("the run had other states or actions; to start from its values, use initial=run")
    return replace(setup, default_cap=given["max_steps"] is None and bool(run.notes))


def independent(world: Any, settings: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A world and settings for a learner of their own: an environment changes in use, and so may a part.

    They are copied together, so that an object with two roles is still one object. Models are shared.
    """
    parts = {name: settings[name] for name in ("rule", "explore", "alpha") if name in settings}
    models = (world, getattr(settings.get("rule"), "model", None))
    world, parts = deepcopy((world, parts), {id(model): model for model in models if isinstance(model, MDP)})
    return world, settings | parts


def refuse_unused(setups: list[Setup], alpha: Any, max_steps: float | None) -> None:
    """Refuse an option that can have no effect on any of the learners that are given it."""
    if alpha not in (None, 1) and all(type(setup.rule) is ADP for setup in setups):
        raise ModelError("ADP makes full backups, so its step size is always 1; leave out alpha")
    limit = _own_limit(setups[0].env)
    if max_steps is not None and limit is not None and max_steps > limit:
        raise ModelError(
            f"max_steps is {max_steps}, but the environment truncates episodes at {limit} steps; "
            "leave it out, or make the environment with a larger max_episode_steps"
        )


@dataclass(frozen=True)
class _Probabilities:
    by_pair: Floats


def _part_of(run: Run, name: str) -> Any:
    with suppress(KeyError):
        return run.__dict__["_parts"][name]  # a run that has not been through a file keeps the objects
    text = getattr(run, name)
    if "<" in text:
        raise ModelError(f"a file cannot hold your own {name}, {text}; pass {name}= again")
    return from_text(text, name, run.model)


def behaviour(rule: Any, explore: Any, policy: Any, spec: StateActionPairs) -> tuple[Any, Floats | None]:
    """The strategy, or None to follow a policy, and that policy's probabilities."""
    if policy is not None and explore is not None:
        raise ModelError("give either a policy to follow or a way to explore, not both")
    if isinstance(policy, _Probabilities):
        if policy.by_pair.shape != spec.pair_actions.shape:
            raise ModelError("the run's policy does not fit this model; use initial=run")
        return None, policy.by_pair
    if policy is None and explore is None:
        explore = default_explore(rule)
    uniform = isinstance(policy, str) and policy == "uniform" and policy not in spec.actions
    if uniform or isinstance(explore, Uniform):
        return Uniform(), as_policy(spec, "uniform").probabilities
    if policy is not None:
        return None, as_policy(spec, policy).probabilities
    if predicts(rule):
        raise ModelError(
            f"{type(rule).__name__} predicts the values of a given policy and has no Q to explore with; "
            "give policy= in place of explore="
        )
    explore = checked_strategy(explore)
    if isinstance(rule, ExpectedSarsa) and not hasattr(explore, "expected"):
        raise ModelError(f"ExpectedSarsa needs a method `expected`, which {type(explore).__name__} lacks")
    return explore, None


def first_estimates(setup: Setup, initial: Any, seeds: np.random.SeedSequence) -> tuple[Floats, Floats]:
    """Q by pair and V by state, in the user's sign. Terminal states are worth 0 until they are seen."""
    spec, by_state = setup.specification, learns_values(setup.rule)
    states, pairs = len(spec.states), len(spec.pair_actions)
    if isinstance(initial, str) and initial == "random":
        rng = np.random.default_rng(seeds.spawn(1)[0])
        table = rng.random(states)[spec.pair_states] if by_state else rng.random(pairs)
    elif isinstance(initial, Mapping) or (isinstance(initial, Result) and by_state):
        table = state_values(spec.states, initial, "initial", partial=True)[spec.pair_states]
    elif isinstance(initial, Result):
        table = pair_values(spec, initial, "initial")
    else:
        initial = aligned(initial, "initial", spec.states, spec.actions)
        given = as_floats(0.0 if initial is None else initial, 'initial, unless it is "random",')
        if given.shape not in ((), (states,), (states, len(spec.actions))):
            raise ModelError(
                f"initial has shape {given.shape}; give one number, one for each of the {states} states, "
                f"or a table of shape {states, len(spec.actions)}"
            )
        table = np.broadcast_to(given[(spec.pair_states, spec.pair_actions)[: given.ndim]], pairs)
    q = np.where(spec.terminal[spec.pair_states], 0.0, table)
    if not np.isfinite(q).all():
        pair = int(np.isfinite(q).argmin())
        raise ModelError(f"{spec.describe_pair(pair)}: the initial value is {q[pair]}; it must be finite")
    return q, best_by_state(spec.first_pair, q, spec.sign)


def same_pairs(one: StateActionPairs, other: StateActionPairs) -> bool:
    same_counts = np.array_equal(one.first_pair, other.first_pair)
    return same_counts and np.array_equal(one.pair_actions, other.pair_actions)


def _discount(model: MDP | None, given: float | None) -> float:
    discount = checked_discount(model.discount if given is None and model is not None else given)
    if discount is None:
        raise ModelError("learning needs a discount; give one, such as discount=0.99")
    if discount == 1 and model is not None and not model.can_end and model.rewards.all():
        raise ModelError("this model never ends, so at discount 1 its values have no limit; give one below 1")
    return discount


def _rule(rule: Any, spec: StateActionPairs) -> Any:
    rule = checked_rule(rule)
    if isinstance(rule, GreedyTD) and not (same_pairs(rule.model, spec) and rule.model.sign == spec.sign):
        raise ModelError("GreedyTD's model must have the same states and actions as the world it learns in")
    return rule


def _start(model: MDP | None, start: Any) -> Floats | None:
    if model is None:
        if start is not None:
            raise ModelError("an environment picks its own start; to choose, use mk.from_gymnasium(env)")
        return None
    if isinstance(start, str) and start == "random" and start not in model.states:
        probabilities: Floats | None = model.with_start(None).start
    else:
        probabilities = start_distribution(start, model.states)
    if not (model.start if probabilities is None else probabilities)[~model.terminal].any():
        raise ModelError('every episode would start in a terminal state; give another start, or "random"')
    return probabilities


def _own_limit(env: Any) -> int | None:
    return getattr(getattr(env, "spec", None), "max_episode_steps", None)


def _cap(world: Any, spec: StateActionPairs, max_steps: float | None) -> int:
    if max_steps is None:
        return _own_limit(world) or max(1000, 10 * len(spec.states))
    return MAX_COUNT if max_steps == math.inf else checked_count(max_steps, "max_steps")
