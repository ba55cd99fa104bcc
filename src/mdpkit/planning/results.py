"""Results with values. They share every look-up, one rule for ties, and one table."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mdpkit.model.arrays import Coded, Flags, Floats, Integers, owners, read_only
from mdpkit.model.display import Displayed
from mdpkit.model.mdp import NO_ACTION, Specification, StateActionPairs
from mdpkit.model.parsing import Result
from mdpkit.model.policy import PolicyLike, as_policy
from mdpkit.model.transitions import Transitions
from mdpkit.planning.backup import action_values, expectations, tied_pairs
from mdpkit.planning.bounds import tie_ratio
from mdpkit.planning.driver import Stats

Column: TypeAlias = "Sequence[Any] | NDArray[Any] | Coded"


class ValueFunction(Result, Displayed):
    """A value for each state, with the Q-values and the policy that go with them.

    It is the base of solutions, evaluations, steps and learning runs. Arrays are in the order of
    `model.states`, and are costs if the model minimises. A state with variables may also be given by
    keywords, as in `result.value(stock=3, season=0)`.

    Attributes
    ----------
    values : ndarray
    policy : ndarray
        Positions in `model.actions`, and -1 for terminal states.
    gain : ndarray or None
        Under the average criterion, the reward a step. `values` is then the bias.

    Examples
    --------
    >>> import mdpkit as mk
    >>> result = mk.solve(mk.worlds.circle())
    >>> result.greedy_actions(1)
    ['clockwise', 'counter-clockwise']
    """

    gain: Floats | None = None

    if TYPE_CHECKING:

        @property
        def policy(self) -> Any: ...

    def value(self, state: Hashable = None, /, **variables: int) -> float:
        """V(state)."""
        return float(self.values[self.states.index(variables or state)])

    def action(self, state: Hashable = None, /, **variables: int) -> Any:
        """The policy's action in a state, or its likeliest, or None if the state is terminal."""
        action = int(self._actions_taken[self.states.index(variables or state)])
        return None if action == NO_ACTION else self.actions[action]

    def q_values(self, state: Hashable = None, /, **variables: int) -> dict[Any, float]:
        """The value of taking each of a state's actions once, and going on as before."""
        return self._by_action(variables or state, lambda: self.pair_values, self._q)

    def greedy_actions(self, state: Hashable = None, /, **variables: int) -> list[Any]:
        """The action with the best Q-value, and those within rounding of it."""
        greedy = self._by_action(variables or state, lambda: self.greedy_pairs, self._tied)
        return [action for action, is_greedy in greedy.items() if is_greedy]

    @property
    def start_value(self) -> float:
        """The expected value, or under the average criterion the gain, from the model's start."""
        numbers = self.values if self.gain is None else self.gain
        if self.specification.given_start is not None:
            return float(self.specification.given_start @ numbers)
        acting = ~self._terminal
        return float(numbers.mean(where=acting)) if acting.any() else 0.0

    @cached_property
    def q(self) -> Floats:
        """Q-values as a (states, actions) table. An unavailable action has -inf, or for costs inf."""
        pairs = self.specification.pairs
        return read_only(pairs.by_state_and_action(self.pair_values, -pairs.sign * np.inf))  # type: ignore[no-any-return]

    @cached_property
    def pair_values(self) -> Floats:
        """Q-values by pair, which stay small when states have few of the actions."""
        return read_only(self._q(self.specification.stored().transitions, slice(None)))

    @cached_property
    def greedy_pairs(self) -> Flags:
        """For each pair, whether `greedy_actions` lists it."""
        return read_only(self._tied(self.specification.stored().transitions, slice(None)))

    def table(self, states: Sequence[int] | None = None) -> dict[str, Column]:
        """The columns from which text, CSV, JSON and notebooks are made, for all states or those at these
        positions.
        """
        names: Column = self.states if states is None else [self.states[state] for state in states]
        rows = slice(None) if states is None else np.array(states, np.intp)
        columns = {heading: column[rows] for heading, column in self._columns().items() if column is not None}
        table: dict[str, Column] = {"state": names, **columns}
        if "action" in table:
            table["action"] = Coded([*self.actions, None], columns["action"])
        return table

    def _columns(self) -> dict[str, NDArray[Any] | None]:
        """A randomised policy has no column, since one action a state would be read as another policy."""
        policy = self.policy if np.ndim(self.policy) == 1 else None
        return {"value": self.values, "gain": self.gain, "action": policy}

    @cached_property
    def _actions_taken(self) -> Integers:
        policy = self.policy
        return policy if policy.ndim == 1 else np.where(policy.any(axis=1), policy.argmax(axis=1), NO_ACTION)

    @property
    def _terminal(self) -> Flags:
        listed = isinstance(self.specification, StateActionPairs)
        return self.specification.terminal if listed else self._actions_taken == NO_ACTION  # type: ignore[no-any-return]

    @property
    def _values_ahead(self) -> Floats:
        """The values one step on, from which Q is computed."""
        return self.values

    @cached_property
    def _sizes_ahead(self) -> Floats:
        return self._discount * np.abs(self._values_ahead)

    @property
    def _discount(self) -> float:
        return (
            1.0
            if self.gain is not None or self.specification.discount is None
            else self.specification.discount
        )

    def _by_action(
        self,
        state: object,
        by_pair: Callable[[], NDArray[Any]],
        compute: Callable[[Transitions, slice], NDArray[Any]],
    ) -> dict[Any, Any]:
        """One state's entries in `by_pair`. If the pairs are not listed, only that state's are computed."""
        position, model = self.states.index(state), self.specification
        if isinstance(model, StateActionPairs):
            actions, entries = (
                model.pair_actions[model.pairs_of(position)],
                by_pair()[model.pairs_of(position)],
            )
        else:
            actions, rows = model.transitions_from(position)
            entries = compute(rows, slice(position, position + 1))
        return {
            self.actions[a]: entry
            for a, entry in zip(actions.tolist(), entries.tolist(), strict=True)
            if a != NO_ACTION
        }

    def _q(self, rows: Transitions, states: slice) -> Floats:
        q = action_values(rows, self._discount, self._values_ahead, self.specification.sign)
        return q if self.gain is None else q - self.gain[states][owners(rows.first_pair)]

    def _tied(self, rows: Transitions, states: slice, error: float = 0.0) -> Flags:
        """The pairs that are best, or could be if the values were wrong by `error`."""
        sign, ratio = self.specification.sign, tie_ratio(int(np.diff(rows.first_transition).max()))
        q = sign * self._q(rows, states)
        if self.gain is not None:  # an action that gives up gain is worse, whatever its bias
            gains = sign * expectations(rows, self.gain)
            slack = 2 * getattr(self, "error_bound", 0.0)
            q[~tied_pairs(rows.first_pair, gains, np.abs(rows.rewards), ratio, slack)] = -np.inf
        slack = error and 2 * self._discount * error + ratio * self._largest_ahead
        return tied_pairs(rows.first_pair, q, expectations(rows, self._sizes_ahead), ratio, slack)

    @cached_property
    def _largest_ahead(self) -> float:
        return float(self._sizes_ahead.max())


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(ValueFunction):
    """Optimal values and a policy, as `solve` returns them, with the look-ups of a `ValueFunction`.

    Attributes
    ----------
    error_bound : float
        A proven bound on max|values - V*|. Under the average criterion it covers `gain`.
    converged : bool
        Whether that is within the tolerance.
    stats : mapping
        The `methods` that ran, the number of single-action `backups`, and the `seconds`.

    Examples
    --------
    >>> import mdpkit as mk
    >>> solution = mk.solve(mk.worlds.walker())
    >>> round(solution.value("1,1"), 3), solution.action("1,1"), solution.converged
    (0.705, 'up', True)
    """

    model: Specification
    values: Floats
    policy: Integers
    error_bound: float
    converged: bool
    iterations: int
    method: str
    gain: Floats | None = None
    stats: Stats = field(default_factory=Stats)

    def __post_init__(self) -> None:
        self.__dict__.update(error_bound=float(self.error_bound), converged=bool(self.converged))

    def optimal_actions(self, state: Hashable = None, /, **variables: int) -> list[Any]:
        """Every action that the error bound cannot rule out. No optimal action is ever left out."""
        possible = self._by_action(
            variables or state, lambda: self.optimal_pairs, partial(self._tied, error=self.error_bound)
        )
        taken = self.action(state, **variables)
        return [action for action, may_be in possible.items() if may_be or action == taken]

    def mistakes(self, policy: PolicyLike) -> list[Any]:
        """The states in which a policy, in any form, may take an action that is proven not optimal."""
        wrong = (as_policy(self.model, policy).at(0).probabilities > 0) & ~self.optimal_pairs
        return [self.states[state] for state in np.unique(self.model.pairs.pair_states[wrong]).tolist()]

    @cached_property
    def optimal_pairs(self) -> Flags:
        """For each pair, whether `optimal_actions` lists it."""
        model = self.model.stored()
        taken = model.pair_actions == self.policy[model.pair_states]
        return read_only(self._tied(model.transitions, slice(None), self.error_bound) | taken)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({len(self.values):,} states, error_bound={self.error_bound:.2g}, "
            f"converged={self.converged}, method={self.method!r})"
        )
