"""A partially observable model: an MDP whose state is seen only through a sensor.

After action a takes the hidden state from s to s', the agent observes o with chance O(o | a, s').
What it knows is a *belief*, a chance for each state, which Bayes' rule keeps up to date:

    b'(s')  is proportional to  O(o | a, s') * sum over s of P(s' | s, a) b(s)

The end of an episode is always noticed, so b' is the belief given that the episode goes on.
"""

from __future__ import annotations

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model import pomdp_validation
from mdpkit.model.display import Displayed
from mdpkit.model.mdp import MDP
from mdpkit.model.names import Names
from mdpkit.model.parsing import start_distribution
from mdpkit.model.pomdp_dynamics import Dynamics, dynamics_of, reward_table
from mdpkit.model.ragged import entries_by_row
from mdpkit.model.types import Floats, Indices, read_only


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class POMDP(Displayed):
    """An immutable finite POMDP. Make one with `load` or `with_sensor`.

    The sensor has a sparse row for each action and state arrived in. Row `a * len(states) + s` owns
    the *signals* from `first_signal[row]` up to `first_signal[row + 1]`, each an observation with its
    chance.

    A belief is an array in the order of `states`. Methods also take a mapping from states to chances,
    one state's name, or None for the start.
    """

    mdp: MDP  # the hidden process, with the rewards, the start and the discount
    observations: Names
    first_signal: Indices
    signals: Indices  # positions in `observations`
    signal_chances: Floats
    # What a sample pays if that depends on the observation: for each transition in turn, a reward for
    # each signal of the row that it leads to. The MDP holds their means.
    signal_rewards: Floats | None = None
    sensor_notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.__dict__.update(pomdp_validation.checked_fields(self))

    @property
    def states(self) -> Names:
        return self.mdp.states

    @property
    def actions(self) -> Names:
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
            chances = start_distribution(belief, self.states)
        except ModelError as error:
            message = str(error).replace("starting in", "being in").replace("the start states", "the states")
            raise ModelError(f"not a belief: {message.replace('start needs', 'it needs')}") from None
        return self.start if chances is None else chances

    def update(self, belief: Any, action: Any, observation: Any) -> Floats:
        """The belief after an action and what was then observed."""
        seen = _position(self.observations, observation)
        states, signals, chances = self._outcomes(belief, action)
        if not chances.any():
            raise ModelError(f"action {action!r} ends the episode from this belief, so no belief follows")
        joint = np.bincount(states, chances * (signals == seen), len(self.states))
        if not joint.any():
            possible = Names(self.observations[signal] for signal in np.unique(signals[chances > 0]).tolist())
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
        """The chance of each of `observations` after an action. What they lack of 1 ends the episode."""
        _, signals, chances = self._outcomes(belief, action)
        return np.bincount(signals, chances, len(self.observations)).astype(np.float64)

    def expected_rewards(self, belief: Any = None) -> Floats:
        """The expected immediate reward, or cost, of each of `actions`."""
        return self.rewards @ self.belief(belief)

    @cached_property
    def dynamics(self) -> Dynamics:
        """The model as solvers see it."""
        return dynamics_of(self)

    @cached_property
    def rewards(self) -> Floats:
        """The expected immediate rewards, or costs, as an (actions, states) table."""
        return read_only(reward_table(self.mdp, self.mdp.rewards))

    def _outcomes(self, belief: Any, action: Any) -> tuple[Indices, Indices, Floats]:
        """Every next state with every observation that it may give, and the chance of the two."""
        dynamics, count = self.dynamics, len(self.states)
        row = _position(self.actions, action) * count
        sources, moves = entries_by_row(dynamics.first_move, row, count)
        flow = self.belief(belief)[sources] * dynamics.move_chances[moves]
        predicted = np.bincount(dynamics.next_states[moves], flow, count)
        states, signals = entries_by_row(self.first_signal, row, count)
        return states, self.signals[signals], predicted[states] * self.signal_chances[signals]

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


def _position(names: Names, name: Any) -> int:
    """Where a name is. Among names that are text, a whole number is a position, as in `.pomdp` files."""
    if isinstance(name, int | np.integer) and name not in names and isinstance(names[0], str):
        return Names(range(len(names)), names.kind).index(name)
    return names.index(name)
