"""A partially observable model: an MDP whose state is seen only through a sensor.

After action a takes the hidden state from s to s', the agent observes o with probability O(o | a, s').
What it knows is a *belief*, a probability for each state, which Bayes' rule keeps up to date:

    b'(s')  is proportional to  O(o | a, s') * sum over s of P(s' | s, a) b(s)

The end of an episode is always noticed, so b' is the belief given that the episode goes on.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, ModelWarning
from mdpkit.model.arrays import Floats, Indices, entries_by_row, owners, read_only, row_sums
from mdpkit.model.display import Displayed
from mdpkit.model.mdp import MDP
from mdpkit.model.parsing import start_distribution
from mdpkit.model.pomdp_arrays import POMDPArrays, arrays_of, arrival_rows, reward_table
from mdpkit.model.spaces import Space
from mdpkit.model.validation import (
    WORTH_TELLING,
    rounding_allowance,
    stored_arrays,
    sum_slack,
    without_negative_zeros,
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class POMDP(Displayed):
    """An immutable finite POMDP. Make one with `load` or `with_sensor`.

    The sensor has a sparse row for each action and state arrived in. Row `a * len(states) + s` owns
    the *entries* from `first_observed[row]` up to `first_observed[row + 1]`, each an observation with its
    probability.

    A belief is an array in the order of `states`. Methods also take a mapping from states to probabilities,
    one state's name, or None for the start.
    """

    mdp: MDP  # the hidden process, with the rewards, the start and the discount
    observations: Space
    first_observed: Indices
    observed: Indices  # positions in `observations`
    observed_probabilities: Floats
    # What a sample pays if that depends on the observation: for each transition in turn, a reward for
    # each observation of the row that it leads to. The MDP holds their means.
    observed_rewards: Floats | None = None
    sensor_notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.__dict__.update(_checked_fields(self))

    @property
    def states(self) -> Space:
        return self.mdp.states

    @property
    def actions(self) -> Space:
        return self.mdp.actions

    @property
    def start(self) -> Floats:
        """The belief before the first action."""
        return self.mdp.start

    @property
    def discount(self) -> float | None:
        return self.mdp.discount

    @property
    def minimize(self) -> bool:
        return self.mdp.minimize

    @property
    def notes(self) -> tuple[str, ...]:
        """Repairs made to the input."""
        return self.mdp.notes + self.sensor_notes

    def with_discount(self, discount: float | None) -> POMDP:
        """The same model with another discount. The arrays are shared."""
        return self._over(self.mdp.with_discount(discount))

    def with_start(self, start: Any) -> POMDP:
        """The same model started from another belief."""
        return self._over(self.mdp.with_start(start))

    def belief(self, belief: Any = None) -> Floats:
        """A belief in any accepted form, checked, as an array."""
        try:
            probabilities = start_distribution(belief, self.states)
        except ModelError as error:
            message = str(error).replace("starting in", "being in").replace("the start states", "the states")
            raise ModelError(f"not a belief: {message.replace('start needs', 'it needs')}") from None
        return self.start if probabilities is None else probabilities

    def update(self, belief: Any, action: Any, observation: Any) -> Floats:
        """The belief after an action and what was then observed."""
        seen = _position(self.observations, observation)
        states, observed, probabilities = self._outcomes(belief, action)
        if not probabilities.any():
            raise ModelError(f"action {action!r} ends the episode from this belief, so no belief follows")
        joint = np.bincount(states, probabilities * (observed == seen), len(self.states))
        if not joint.any():
            possible = Space(
                self.observations[observed_at]
                for observed_at in np.unique(observed[probabilities > 0]).tolist()
            )
            raise ModelError(
                f"observation {observation!r} is impossible after action {action!r} from this belief; "
                f"the possible ones are {possible}"
            )
        return joint / joint.sum()  # type: ignore[no-any-return]

    def filter(self, steps: Iterable[tuple[Any, Any]], belief: Any = None) -> Floats:
        """Follow (action, observation) pairs. Row 0 is the first belief, and row t the one after t steps."""
        beliefs = [self.belief(belief)]
        for step in steps:
            try:
                if not isinstance(step, tuple | list | np.ndarray) or len(step) != 2:
                    raise ModelError(f"{step!r} is not a pair of an action and an observation")
                beliefs.append(self.update(beliefs[-1], *step))
            except ModelError as error:
                raise ModelError(f"step {len(beliefs)}: {error}") from None
        return np.array(beliefs)

    def observation_chances(self, belief: Any, action: Any) -> Floats:
        """The probability of each of `observations` after an action. What they lack of 1 ends the episode."""
        _, observed, probabilities = self._outcomes(belief, action)
        return np.bincount(observed, probabilities, len(self.observations)).astype(np.float64)

    def expected_rewards(self, belief: Any = None) -> Floats:
        """The expected immediate reward, or cost, of each of `actions`."""
        return self.rewards @ self.belief(belief)

    @cached_property
    def dynamics(self) -> POMDPArrays:
        """The model as solvers see it."""
        return arrays_of(
            self.mdp, len(self.observations), self.first_observed, self.observed, self.observed_probabilities
        )

    @cached_property
    def rewards(self) -> Floats:
        """The expected immediate rewards, or costs, as an (actions, states) table."""
        return read_only(reward_table(self.mdp, self.mdp.rewards))

    def _outcomes(self, belief: Any, action: Any) -> tuple[Indices, Indices, Floats]:
        """Every next state with every observation that it may give, and the probability of the two."""
        dynamics, count = self.dynamics, len(self.states)
        row = _position(self.actions, action) * count
        sources, moves = entries_by_row(dynamics.first_move, row, count)
        flow = self.belief(belief)[sources] * dynamics.move_probabilities[moves]
        predicted = np.bincount(dynamics.next_states[moves], flow, count)
        states, observed = entries_by_row(self.first_observed, row, count)
        return states, self.observed[observed], predicted[states] * self.observed_probabilities[observed]

    def _over(self, mdp: MDP) -> POMDP:
        changed = copy(self)
        changed.__dict__["mdp"] = mdp
        changed.__dict__.pop("dynamics", None)
        return changed

    def __repr__(self) -> str:
        return (
            f"POMDP({len(self.states):,} states, {len(self.actions):,} actions, "
            f"{len(self.observations):,} observations, discount={self.discount}, "
            f"{'minimising cost' if self.minimize else 'maximising reward'})"
        )


def _position(names: Space, name: Any) -> int:
    """Where a name is. Among names that are text, a whole number is a position, as in `.pomdp` files."""
    if isinstance(name, int | np.integer) and name not in names and isinstance(names[0], str):
        return Space(range(len(names)), names.kind).index(name)
    return names.index(name)


DTYPES = {
    "first_observed": np.uint32,
    "observed": np.uint32,
    "observed_probabilities": np.float64,
    "observed_rewards": np.float64,
}


def _checked_fields(model: POMDP) -> dict[str, Any]:
    """The sensor's fields, checked and read-only, with rounded probabilities rescaled."""
    check_every_action_is_available(model.mdp)
    fields = stored_arrays(model, DTYPES)
    if not _is_well_formed(model):
        raise ModelError("the sensor's arrays are damaged: rows and observations are not in order")
    probabilities, notes = _rescaled(model)
    return {**fields, "observed_probabilities": read_only(probabilities), "sensor_notes": notes}


def check_every_action_is_available(mdp: MDP, why: str = "an agent that cannot see the state") -> None:
    lacking = (np.diff(mdp.first_pair) < len(mdp.actions)) & ~mdp.terminal
    if lacking.any():
        state = mdp.states[int(lacking.argmax())]
        action = next(action for action in mdp.actions if action not in mdp.available(state))
        raise ModelError(
            f"state {state!r} lacks action {action!r}, but {why} needs every action in every state; "
            "say what the action does there, such as staying put at a cost"
        )


def _is_well_formed(model: POMDP) -> bool:
    first, observed, rewards = model.first_observed, model.observed, model.observed_rewards
    if not (
        len(first) == len(model.states) * len(model.actions) + 1
        and first[0] == 0
        and first[-1] == len(observed) == len(model.observed_probabilities)
        and (first[:-1] <= first[1:]).all()
        and observed.max(initial=0) < len(model.observations)
    ):
        return False
    rows = owners(first)
    if ((rows[1:] == rows[:-1]) & (observed[1:] <= observed[:-1])).any():
        return False
    return rewards is None or bool(
        len(rewards) == np.diff(first)[arrival_rows(model.mdp)].sum() and np.isfinite(rewards).all()
    )


def _rescaled(model: POMDP) -> tuple[Floats, tuple[str, ...]]:
    """Make each row sum to 1 where rounding explains the gap. One that is never used may be empty."""
    mdp, first, probabilities, notes = (
        model.mdp,
        model.first_observed,
        model.observed_probabilities,
        model.sensor_notes,
    )
    probabilities = without_negative_zeros(probabilities)
    if not (valid := (probabilities >= 0) & (probabilities <= 2)).all():
        entry = int(valid.argmin())
        raise ModelError(
            f"{_describe_row(model, int(owners(first)[entry]))}: the probability of observing "
            f"{model.observations[int(model.observed[entry])]!r} is {probabilities[entry]}; "
            "it must be from 0 to 1"
        )
    lengths, sums = np.diff(first), row_sums(probabilities, first)
    unused = lengths == 0
    if unused.any():
        unused[arrival_rows(mdp)[(mdp.transitions.weights > 0) & ~mdp.terminal[mdp.next_states]]] = False
    gaps = np.where(unused, 0.0, np.abs(sums - 1))
    wrong = gaps > rounding_allowance(lengths)
    row = int(np.argmax(wrong if wrong.any() else gaps))
    where = f"{_describe_row(model, row)}: the probabilities of the observations sum to {sums[row]:.10g}"
    if wrong.any():
        raise ModelError(f"{where}; they must sum to 1")
    if count := np.count_nonzero(gaps > WORTH_TELLING):
        others = f", like those of {count - 1:,} more rows" if count > 1 else ""
        notes = (*notes, f"{where} and were rescaled to sum to 1{others}")
        warnings.warn(notes[-1], ModelWarning, stacklevel=6)
    return probabilities / np.repeat(np.where(gaps > sum_slack(lengths), sums, 1.0), lengths), notes  # type: ignore[arg-type]


def _describe_row(model: POMDP, row: int) -> str:
    action, state = divmod(row, len(model.states))
    return f"action {model.actions[action]!r}, arriving in state {model.states[state]!r}"
