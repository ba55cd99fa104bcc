"""Policies, however they are written, as the chance of each state-action pair."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP, NO_ACTION
from mdpkit.model.types import Floats, Indices, Integers
from mdpkit.model.validation import as_floats, rounding_allowance, row_sums


def pair_chances(model: MDP, policy: Any) -> Floats:
    """The chance that `policy` takes each pair in its state. A terminal state's one pair has chance 1.

    A policy is any of:
    - a solution, a learning run or anything else with `.policy`;
    - a position in `model.actions` for each state, or a list with an action's name for each;
    - a (states, actions) table of chances;
    - a mapping or function from a state to an action, or to a mapping from actions to chances;
    - one action, for every state;
    - "uniform", over the actions that each state has.
    What it says of terminal states is ignored, and a mapping may leave out states that have no choice.
    """
    if hasattr(policy, "policy"):
        policy = _policy_of(policy, model)
    if policy in model.actions:
        return _from_positions(model, np.full(len(model.states), model.actions.index(policy)))
    if isinstance(policy, str) and policy == "uniform":
        counts = np.diff(model.first_pair)
        return np.repeat(1 / counts, counts)
    if hasattr(policy, "to_dict"):  # pandas, whose labels count for more than its order
        policy = policy.to_dict("index") if policy.ndim == 2 else policy.to_dict()
    if callable(policy):
        live = (state for state, ended in zip(model.states, model.terminal, strict=True) if not ended)
        policy = {state: policy(state) for state in live}
    if isinstance(policy, Mapping):
        return _from_mapping(model, policy)
    if isinstance(policy, list | tuple | range | np.ndarray) and getattr(policy, "shape", None) != ():
        return _from_sequence(model, policy)
    return _from_positions(model, np.full(len(model.states), model.actions.index(policy)))


def chosen_pairs(model: MDP, chances: Floats) -> Indices | None:
    """Each state's pair if the policy is deterministic, and otherwise None."""
    pairs = np.flatnonzero(chances)
    return pairs.astype(np.uint32) if len(pairs) == len(model.states) else None


def _policy_of(result: Any, model: MDP) -> Any:
    """A result's policy: by names if its own model numbers the states or actions differently."""
    own = getattr(result, "model", None)
    if not isinstance(own, MDP) or own is model or np.ndim(result.policy) != 1:
        return result.policy
    if own.states == model.states and own.actions == model.actions:
        return result.policy
    choices = zip(own.states, result.policy.tolist(), strict=True)
    return {state: own.actions[action] for state, action in choices if action != NO_ACTION}


def _from_sequence(model: MDP, policy: Any) -> Floats:
    if len(policy) != len(model.states):
        raise ModelError(
            f"the policy has {len(policy):,} entries, but there are {len(model.states):,} states"
        )
    if isinstance(policy, np.ndarray) and policy.dtype.kind in "iufb":
        return _from_positions(model, policy) if policy.ndim == 1 else _from_table(model, policy)
    if all(isinstance(entry, int | np.integer) for entry in policy):
        return _from_positions(model, np.array(policy))
    if isinstance(policy[0], list | tuple | np.ndarray) and policy[0] not in model.actions:
        return _from_table(model, as_floats(policy, "the policy's chances"))
    return _from_mapping(model, dict(zip(model.states, policy, strict=True)))


def _from_positions(model: MDP, positions: Integers) -> Floats:
    taken = (model.pair_actions == positions[model.pair_states]) | (model.pair_actions == NO_ACTION)
    if np.count_nonzero(taken) < len(model.states):
        state = int(np.argmin(np.bincount(model.pair_states[taken], minlength=len(model.states))))
        position = positions[state]
        if position in range(len(model.actions)):
            raise _unavailable(model, state, int(position))
        raise ModelError(
            f"the policy has {position} for state {model.states[state]!r}; "
            f"positions of actions are 0 to {len(model.actions) - 1}"
        )
    return np.asarray(taken, dtype=np.float64)


def _from_table(model: MDP, table: Floats) -> Floats:
    shape = len(model.states), len(model.actions)
    if table.shape != shape:
        raise ModelError(f"the policy has shape {table.shape}; a table of chances must have shape {shape}")
    stray = (table != 0) & ~model.terminal[:, None]
    stray[model.pair_states, model.pair_actions] = False
    if stray.any():
        raise _unavailable(model, *np.argwhere(stray)[0].tolist())
    return _checked(model, table[model.pair_states, model.pair_actions].astype(np.float64))


def _from_mapping(model: MDP, policy: Mapping[Any, Any]) -> Floats:
    chances, given = np.zeros(len(model.rewards)), np.diff(model.first_pair) == 1
    chances[model.first_pair[:-1][given]] = 1.0
    for name, choice in policy.items():
        state = model.states.index(name)
        if model.terminal[state]:
            continue
        pairs = model.pairs_of(state)
        available = model.pair_actions[pairs].tolist()
        chances[pairs], given[state] = 0.0, True
        for action, chance in choice.items() if isinstance(choice, Mapping) else [(choice, 1.0)]:
            position = model.actions.index(action)
            if position in available:
                chances[pairs.start + available.index(position)] = as_floats(chance, "the policy's chances")
            elif chance != 0:
                raise _unavailable(model, state, position)
    if not given.all():
        missing = model.states[int(given.argmin())]
        raise ModelError(
            f"the policy has no action for state {missing!r}, which has {model.available(missing)}"
        )
    return _checked(model, chances)


def _checked(model: MDP, chances: Floats) -> Floats:
    """Refuse what is not a distribution in each state, and rescale what is one but for rounding."""
    chances[model.pair_actions == NO_ACTION] = 1.0
    if not (chances >= 0).all():
        pair = int(np.argmin(chances >= 0))
        raise ModelError(
            f"{model.describe_pair(pair)}: the policy's chance is {chances[pair]}; it must be from 0 to 1"
        )
    sums = row_sums(chances, model.first_pair)
    wrong = np.abs(sums - 1) > rounding_allowance(np.diff(model.first_pair))
    if wrong.any():
        state = int(wrong.argmax())
        raise ModelError(
            f"state {model.states[state]!r}: the policy's chances sum to {sums[state]:.10g}; "
            "they must sum to 1"
        )
    return chances / sums[model.pair_states]


def _unavailable(model: MDP, state: int, action: int) -> ModelError:
    name = model.states[state]
    return ModelError(
        f"the policy takes {model.actions[action]!r} in state {name!r}, "
        f"which has only {model.available(name)}"
    )
