"""Policies, and the one reading of all the ways to write one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, Indices, Integers, row_sums
from mdpkit.model.mdp import MDP, NO_ACTION, Specification
from mdpkit.model.parsing import Result, aligned, is_labelled, positions_in, state_values
from mdpkit.model.validation import as_floats, rounding_allowance, without_negative_zeros


class Policy:
    """A stationary policy of one model. Each subclass holds one way to write it.

    What it says of terminal states is ignored. It is checked when its probabilities are first asked
    for, since that needs the model's pairs.
    """

    horizon: int | None = None  # the number of steps, if it changes from one to the next
    actions: Integers | None = None  # a position in `model.actions` for each state, if it was given so

    def __init__(self, model: Specification) -> None:
        self.model = model

    def at(self, step: int) -> Policy:
        """The decision rule of one step."""
        return self

    @cached_property
    def probabilities(self) -> Floats:
        """Of each pair, in its state. A terminal state's one pair has probability 1."""
        raise NotImplementedError

    @cached_property
    def pairs(self) -> Indices | None:
        """Each state's pair, or None if the policy is randomised."""
        pairs = np.flatnonzero(self.probabilities)
        return pairs.astype(np.uint32) if len(pairs) == len(self.model.states) else None

    def choice(self, state: int) -> dict[int, float]:
        """The probabilities of one state's actions, by position, found without storing the model."""
        raise NotImplementedError

    @cached_property
    def checked_choice(self) -> Callable[[int], tuple[list[int], Floats]]:
        """The actions and probabilities of `choice`, for which each state is asked only once."""

        def checked(state: int) -> tuple[list[int], Floats]:
            choice = self.choice(state)
            probabilities = without_negative_zeros(np.array(list(choice.values())))
            total = probabilities.sum()
            if not ((probabilities >= 0).all() and abs(total - 1) <= rounding_allowance(len(choice))):
                raise self._wrong_sum(state, total)
            return list(choice), probabilities / total

        return cache(checked)

    def deterministic(self, name: str) -> Indices:
        """`pairs`, for a use that cannot take a randomised policy."""
        if self.pairs is None:
            pair = np.where(self.probabilities > 0, self.probabilities, np.inf).argmin()
            state = self.model.states[int(self.model.pairs.pair_states[pair])]
            raise ModelError(
                f"{name} mixes actions in state {state!r}; it must take one action in each state"
            )
        return self.pairs

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """A position in `model.actions` for each state, as in a solution's `policy`."""
        return np.asarray(self.model.pairs.pair_actions[self.deterministic("the policy")], dtype)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Policy):
            return NotImplemented
        return self.model.states == other.model.states and np.array_equal(
            self.probabilities, other.probabilities
        )

    def __repr__(self) -> str:
        return f"Policy({'varying' if self.horizon or self.pairs is None else np.array(self)})"

    def unavailable(self, state: int, action: int) -> ModelError:
        name = self.model.states[state]
        taken = "no action" if action == NO_ACTION else repr(self.model.actions[action])
        return ModelError(
            f"the policy takes {taken} in state {name!r}, which has only {self.model.available(name)}"
        )

    def _normalised(self, probabilities: Floats) -> Floats:
        """Refuse what is not a distribution in each state, and rescale what is one but for rounding."""
        pairs = self.model.pairs
        probabilities = without_negative_zeros(np.where(pairs.pair_actions == NO_ACTION, 1.0, probabilities))
        if not (probabilities >= 0).all():
            pair = int(np.argmin(probabilities >= 0))
            raise ModelError(
                f"{pairs.describe_pair(pair)}: the policy's probability is {probabilities[pair]}; "
                "it must be from 0 to 1"
            )
        sums = row_sums(probabilities, pairs.first_pair)
        wrong = np.abs(sums - 1) > rounding_allowance(np.diff(pairs.first_pair))
        if wrong.any():
            raise self._wrong_sum(int(wrong.argmax()), sums[wrong.argmax()])
        return probabilities / sums[pairs.pair_states]

    def _wrong_sum(self, state: int, total: float) -> ModelError:
        return ModelError(
            f"state {self.model.states[state]!r}: the policy's probabilities sum to {total:.10g}; "
            "they must sum to 1"
        )


class ByPosition(Policy):
    """One action for each state."""

    actions: Integers

    def __init__(self, model: Specification, actions: Integers) -> None:
        self.model, self.actions = model, actions

    @cached_property
    def probabilities(self) -> Floats:
        pairs, states = self.model.pairs, self.model.states
        # An environment does not say which states are terminal, but never acts in one.
        actions = (
            self.actions if isinstance(pairs, MDP) else np.where(self.actions == NO_ACTION, 0, self.actions)
        )
        taken = (pairs.pair_actions == actions[pairs.pair_states]) | (pairs.pair_actions == NO_ACTION)
        if np.count_nonzero(taken) < len(states):
            state = int(np.argmin(np.bincount(pairs.pair_states[taken], minlength=len(states))))
            raise self.unavailable(state, self.actions[state])
        return np.asarray(taken, dtype=np.float64)

    def unavailable(self, state: int, action: int) -> ModelError:
        if action in range(len(self.model.actions)):
            return super().unavailable(state, int(action))
        return ModelError(
            f"the policy has {action} for state {self.model.states[state]!r}; "
            f"positions of actions are 0 to {len(self.model.actions) - 1}"
        )


class ByPair(Policy):
    """The pair that each state takes, or each pair's probability, as solvers hold them: unchecked."""

    def __init__(self, model: Specification, numbers: Indices | Floats) -> None:
        self.model = model
        self.__dict__["pairs" if numbers.dtype == np.uint32 else "probabilities"] = numbers

    @cached_property
    def probabilities(self) -> Floats:
        probabilities = np.zeros(len(self.model.pairs.pair_actions))
        probabilities[self.pairs] = 1.0
        return probabilities


class ByTable(Policy):
    """A probability for each state and action."""

    def __init__(self, model: Specification, table: Floats) -> None:
        self.model, self.table = model, table
        if table.shape != (shape := (len(model.states), len(model.actions))):
            raise ModelError(
                f"the policy has shape {table.shape}; a table of probabilities must have shape {shape}"
            )

    @cached_property
    def probabilities(self) -> Floats:
        pairs = self.model.pairs
        stray = (self.table != 0) & ~pairs.terminal[:, None]
        stray[pairs.pair_states, pairs.pair_actions] = False
        if stray.any():
            raise self.unavailable(*np.argwhere(stray)[0].tolist())
        return self._normalised(self.table[pairs.pair_states, pairs.pair_actions])

    def choice(self, state: int) -> dict[int, float]:
        return {action: p for action, p in enumerate(self.table[state].tolist()) if p}


class ByName(Policy):
    """A function from a state's position to an action, a mapping from actions to probabilities, or None."""

    def __init__(self, model: Specification, rule: Callable[[int], Any]) -> None:
        self.model, self.rule = model, rule

    @cached_property
    def probabilities(self) -> Floats:
        pairs = self.model.pairs
        probabilities = np.zeros(len(pairs.pair_actions))
        for state in np.flatnonzero(~pairs.terminal).tolist():
            own = pairs.pairs_of(state)
            available = pairs.pair_actions[own].tolist()
            for action, probability in self.choice(state).items():
                if action not in available:
                    raise self.unavailable(state, action)
                probabilities[own.start + available.index(action)] = probability
        return self._normalised(probabilities)

    def choice(self, state: int) -> dict[int, float]:
        chosen, actions = self.rule(state), self.model.actions
        if chosen is None and None not in actions:
            name = self.model.states[state]
            if len(available := self.model.available(name)) > 1:
                raise ModelError(f"the policy has no action for state {name!r}, which has {available}")
            chosen = available[0]
        if not isinstance(chosen, Mapping) or chosen in actions:
            return {actions.index(chosen): 1.0}
        probabilities = as_floats(list(chosen.values()), "the policy's probabilities").tolist()
        return {a: p for a, p in zip(map(actions.index, chosen), probabilities, strict=True) if p}


class UniformPolicy(Policy):
    """Each of a state's actions alike."""

    @cached_property
    def probabilities(self) -> Floats:
        counts = np.diff(self.model.pairs.first_pair)
        return np.repeat(1 / counts, counts)


class ByPeriod(Policy):
    """A decision rule for each step of a finite horizon, after which `terminal_values` are paid."""

    horizon: int

    def __init__(
        self, model: Specification, horizon: int, rule: Callable[[int], Policy], terminal_values: Floats
    ) -> None:
        self.model, self.horizon, self.rule, self.terminal_values = model, horizon, rule, terminal_values

    def at(self, step: int) -> Policy:
        return self.rule(step)

    @cached_property
    def probabilities(self) -> Floats:
        if self.horizon > 1:
            raise ModelError(
                f"a plan for {self.horizon:,} steps changes its actions from step to step, and this needs "
                "one policy for all steps; to repeat the actions of one step, give plan.at(step).policy"
            )
        return self.at(0).probabilities


PolicyLike: TypeAlias = Policy | Result | Mapping[Any, Any] | Callable[[Any], Any] | ArrayLike | Hashable


def as_policy(model: Specification, given: PolicyLike) -> Policy:
    """The policy that is meant by any of these:

    - a solution, an evaluation, a step or a learning run, matched by name;
    - an array with a position in `model.actions` for each state, or a list with an action for each;
    - a (states, actions) table of probabilities;
    - a mapping or function from a state to an action, or to a mapping from actions to probabilities;
    - one action, for every state;
    - "uniform", over the actions that each state has.
    """
    states, actions = model.states, model.actions
    if isinstance(given, Policy):
        if given.model is not model and not (given.model.states == states and given.model.actions == actions):
            raise ModelError("the policy is that of a model with other states or actions")
        return given
    if isinstance(given, Result):
        return _of_result(model, given)
    if is_labelled(given):
        frame: Any = given
        if frame.index.tolist() == list(range(len(states))) and 0 not in states:  # pandas' own numbering
            frame = frame.set_axis(list(states))
        if frame.ndim == 2 and frame.columns.tolist() == list(range(len(actions))) and 0 not in actions:
            frame = frame.set_axis(list(actions), axis=1)
        return as_policy(model, frame.to_dict("index") if frame.ndim == 2 else frame.to_dict())
    is_sequence = isinstance(given, list | tuple | range | np.ndarray) and getattr(given, "shape", 1) != ()
    if is_sequence and (given not in actions or (len(given) == len(states) and not isinstance(given, tuple))):  # type: ignore[arg-type]
        return _of_sequence(model, given)  # type: ignore[arg-type]
    if given not in actions:
        if isinstance(given, str) and given == "uniform":
            return UniformPolicy(model)
        if callable(given):
            return ByName(model, lambda state: given(states[state]))
        if isinstance(given, Mapping):
            return ByName(model, {states.index(state): choice for state, choice in given.items()}.get)
    return ByPosition(model, np.broadcast_to(actions.index(given), len(states)))


def _of_result(model: Specification, result: Any) -> Policy:
    result = getattr(result, "plan", None) or result  # the evaluation of a plan
    if result.policy is None:
        raise ModelError("this run only predicts values, and has no policy; give the policy that it followed")
    rows = positions_in(result, model.states, "the policy", partial=True)
    columns = positions_in(result, model.actions, "the policy", partial=True)
    renumbered = np.full(len(result.actions) + 1, NO_ACTION)
    renumbered[columns[columns >= 0]] = np.flatnonzero(columns >= 0)

    same = result.states == model.states and result.actions == model.actions

    def rule(policy: Any) -> Policy:
        if same and policy.ndim == 1:
            return ByPosition(model, policy)
        taken = policy[rows] if policy.ndim == 1 else None
        if taken is not None and (rows >= 0).all() and (renumbered[taken[taken >= 0]] >= 0).all():
            return ByPosition(model, renumbered[taken])
        if taken is None and (rows >= 0).all() and (renumbered[:-1] >= 0).all():
            return ByTable(model, np.where(columns >= 0, policy[np.ix_(rows, columns)], 0.0))
        return ByName(model, lambda state: None if rows[state] < 0 else named(policy[rows[state]]))

    def named(entry: Any) -> Any:
        if entry.ndim:
            return dict(zip(result.actions, entry, strict=True)) if entry.any() else None
        return None if entry == NO_ACTION else result.actions[entry]

    if getattr(result, "horizon", None) is None:
        return rule(result.policy)
    paid = result.terminal_values[positions_in(result, model.states, "the plan")]
    return ByPeriod(model, result.horizon, lambda step: rule(result.policy_at(step)), paid)


def _of_sequence(model: Specification, given: Sequence[Any]) -> Policy:
    states, actions = model.states, model.actions
    if len(given) != len(states):
        raise ModelError(f"the policy has {len(given):,} entries, but there are {len(states):,} states")
    if isinstance(given, np.ndarray) and given.dtype.kind in "iufb" and given.ndim > 1:
        return ByTable(model, given.astype(np.float64))
    if isinstance(given, np.ndarray) and given.dtype.kind in "iu":
        return ByPosition(model, given)
    if isinstance(given[0], list | tuple | np.ndarray) and given[0] not in actions:
        return ByTable(model, as_floats(given, "the policy's probabilities"))
    by_name = ByName(model, given.__getitem__)
    if not all(isinstance(entry, int | float | np.number | np.bool_) for entry in given):
        return by_name
    numbers = np.array(given, np.float64)
    readings = [ByPosition(model, np.where(np.isin(numbers, range(len(actions))), numbers, -1).astype(int))]
    if given in actions:
        readings.append(ByPosition(model, np.full(len(states), actions.index(given))))
    elif actions != range(len(actions)) and any(entry in actions for entry in given):
        readings.append(
            ByPosition(model, np.array([actions.index(a) if a in actions else -1 for a in given]))
        )
    else:
        return ByPosition(model, np.array(given))
    valid = list(filter(_is_valid, readings))
    if len(valid) > 1 and not np.array_equal(valid[0].pairs, valid[1].pairs):  # type: ignore[arg-type]
        raise ModelError(
            "the policy is a list of numbers that could be the actions' names or their positions; give a "
            "mapping from states to names, or a NumPy array of integer positions"
        )
    return valid[0] if valid else by_name


def _is_valid(policy: Policy) -> bool:
    try:
        return policy.pairs is not None
    except ModelError:
        return False


def pair_values(model: Specification, given: ArrayLike | Result, name: str) -> Floats:
    """A finite number for each pair, from a (states, actions) table, one number for all, or a result's Q.

    Where a result lacks an action the state's value serves, and where it lacks a state, 0.
    """
    pairs, shape = model.pairs, (len(model.states), len(model.actions))
    if isinstance(given, Result):
        otherwise = state_values(model.states, given, name, partial=True)[pairs.pair_states]
        if (q := getattr(given, "q", None)) is None:
            return otherwise
        rows = positions_in(given, model.states, name, partial=True)[pairs.pair_states]
        columns = positions_in(given, model.actions, name, partial=True)[pairs.pair_actions]
        found = q[rows, columns]
        return np.where((rows >= 0) & (columns >= 0) & np.isfinite(found), found, otherwise)
    table = as_floats(aligned(given, name, model.states, model.actions), name)
    if table.shape not in ((), shape):
        raise ModelError(f"{name} has shape {table.shape}; it must have a row for each state, {shape}")
    by_pair: Floats = np.broadcast_to(table, shape)[pairs.pair_states, pairs.pair_actions]
    if not np.isfinite(by_pair).all():
        pair = int(np.isfinite(by_pair).argmin())
        raise ModelError(f"{name} has {by_pair[pair]} for {pairs.describe_pair(pair)}; it must be finite")
    return by_pair
