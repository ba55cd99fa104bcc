"""The Bellman operator: all that a solver needs to know of a model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.jit import Kernel, in_parallel
from mdpkit.model.arrays import A, Floats, Indices, Integers, read_only, taken
from mdpkit.model.blocks import TransitionBlock, checksum
from mdpkit.model.graph import UNSET
from mdpkit.model.mdp import MDP, Specification, discount_of, stored_model
from mdpkit.model.parsing import Values, state_values
from mdpkit.model.policy import ByPair, ByPosition, Policy, PolicyLike, as_policy
from mdpkit.model.transitions import Transitions
from mdpkit.planning.backup import Part, action_values, back_up, best_by_state, break_ties, gauss_seidel_sweep
from mdpkit.planning.bounds import Residual, tie_ratio
from mdpkit.planning.communicator import ALONE, Communicator
from mdpkit.planning.driver import report
from mdpkit.planning.shortcuts import action_elimination, policy_matrix, post_decision


class Backup(NamedTuple):
    """What one application of an operator gave. None of its arrays is changed afterwards."""

    operator: BellmanOperator
    inputs: Floats  # V
    values: Floats  # T V
    choices: Indices  # the action that each state took, in the operator's own numbering
    residual: Residual

    @property
    def policy(self) -> Policy:
        """The policy that was followed: of a plain backup, a greedy one."""
        return self.operator.policy_of(self.choices)


class BellmanOperator(ABC):
    """The operator T of a model, whose fixed point is V*.

    (T V)(s) = max over a of r(s, a) + discount * Σ P(s' | s, a) V(s'), or for costs the minimum. Values
    are arrays in the order of `model.states`. See Puterman, Markov Decision Processes, section 6.2.

    Parameters
    ----------
    model : MDP
        With a discount. A model from `from_dynamics` is stored first.

    Examples
    --------
    >>> import mdpkit as mk
    >>> T = mk.BellmanOperator(mk.worlds.circle())
    >>> V = T.values(0)
    >>> while (backup := T.apply(V)).residual.norm > 1e-6:
    ...     V = backup.values
    >>> round(float(V[0]))
    4186

    Notes
    -----
    Its forms differ in where the transitions are: stored, computed for each backup, or spread over MPI
    ranks. On several ranks an array covers the states that one rank `owns`, and every number that a
    method returns covers the whole model.
    """

    model: Specification
    discount: float
    sign: float  # -1 to minimise costs. The default solvers maximise, and their results are negated.
    can_end: bool  # false only if every row of probabilities sums to 1
    longest_row: int
    states: int
    pairs: int
    owns: range
    backup_cost: float  # how many applications of T_π take as long as one of T
    communicator: Communicator = ALONE
    _latest: Floats | None = None  # a result, which needs no checking when it comes back

    def __new__(cls, *arguments: object, **settings: object) -> Self:
        return object.__new__(SparseOperator if cls is BellmanOperator else cls)  # type: ignore[return-value]

    def __init__(self, model: Specification) -> None:
        self.model = model

    def apply(self, values: Values) -> Backup:
        """T V, with a greedy policy."""
        values, self._latest = self._checked(values), self.empty()
        return self.apply_into(values, self._latest, np.zeros(len(values), np.uint32))

    def apply_policy(self, policy: PolicyLike, values: Values) -> Backup:
        """T_π V, for a deterministic policy in any form."""
        values, self._latest = self._checked(values), self.empty()
        return self.apply_choices(self.choices_of(policy), values, self._latest)

    def q(self, values: Values) -> Floats:
        """Q(s, a) = r(s, a) + discount * Σ P(s' | s, a) V(s'), for each of the model's pairs."""
        report(backups=self.pairs)
        return action_values(self.transitions, self.discount, self._checked(values), self.sign)

    def best(self, q: Floats) -> Floats:
        """V(s) = max over a of Q(s, a), from a number for each pair."""
        if np.shape(q) != (self.pairs,):
            raise ModelError(
                f"q has shape {np.shape(q)}, but there are {self.pairs:,} pairs; "
                "for a table use mk.values_from_q"
            )
        return best_by_state(self.transitions.first_pair, np.asarray(q, np.float64), self.sign)

    def greedy(self, values: Values, keep: PolicyLike = None, slack: float = 0.0) -> Backup:
        """T V, with ties, and gaps up to `slack`, going to the policy `keep` and otherwise to the first
        action.
        """
        backup, rows = self.apply(values), self.transitions
        self._latest = backup.inputs  # policy iteration goes on from these
        kept = backup.choices[:0] if keep is None else self.choices_of(keep)
        settings = self.sign * self.discount, backup.inputs, tie_ratio(self.longest_row), slack
        in_parallel(
            break_ties, self.states, len(rows.weights) + self.states, rows, *settings, kept, backup.choices
        )
        return backup

    def gauss_seidel(self, values: Values) -> Backup:
        """One sweep through the states in order, each backed up from the newest values.

        It keeps no policy.
        """
        values, order = self._checked(values), self._in_order
        out = values.copy() if self.sign > 0 else 0.0 - values
        change, size = gauss_seidel_sweep(self.transitions, self.discount, 0.0, order, out)
        report(backups=self.pairs)
        self._latest = out if self.sign > 0 else 0.0 - out
        # A bound from such a sweep holds for the max norm only.
        return Backup(self, values, self._latest, order[:0], Residual(-change, change, size))

    def values(self, given: Values | None = None, name: str = "values") -> Floats:
        """A new array, from one number, an array, a mapping by name or an earlier result.

        What is left out is 0.
        """
        values = state_values(self.model.states, given, name, partial=True)[self.owns.start : self.owns.stop]
        return values if self.sign == self.model.sign else 0.0 - values

    def empty(self) -> Floats:
        return np.empty(len(self.owns))

    def norm(self, numbers: Floats) -> float:
        """The greatest magnitude."""
        return float(self.communicator.numbers(numbers.max(initial=0), -numbers.min(initial=0)).max())

    def total(self, numbers: Floats) -> float:
        return float(self.communicator.numbers(numbers.sum()).sum())

    # What follows is for solvers. Kernels do not check indices, so neither choices nor lengths may be wrong.

    def apply_into(self, values: Floats, out: Floats, choices: Indices) -> Backup:
        """T V, written to `out`. The greedy choices replace `choices`, and those that differ are counted."""
        report(backups=self.pairs)
        return Backup(self, values, out, choices, self._back_up(values, out, choices))

    def apply_choices(self, choices: Indices, values: Floats, out: Floats | None = None) -> Backup:
        """T_π V, for the choices of an earlier backup."""
        out = self.empty() if out is None else out
        report(backups=self.states)
        return Backup(self, values, out, choices, self._back_up_choices(values, out, choices))

    def gathered(self, part: A) -> A:
        """An array that covers every state, from each rank's part."""
        return part

    def reported(self, values: Floats, shift: float = 0.0) -> Floats:
        """A new array of every state's value plus a `shift`, in the model's own sign."""
        return self.gathered(values + shift if self.sign == self.model.sign else (0.0 - shift) - values)

    def policy_of(self, choices: Indices) -> Policy:
        return ByPosition(self.model, self.gathered(self.actions_of(choices)))

    def choices_of(self, policy: PolicyLike, name: str = "the policy") -> Indices:
        raise _not_stored()

    @property
    def transitions(self) -> Transitions:
        raise _not_stored()

    @abstractmethod
    def actions_of(self, choices: Indices) -> Integers:
        """The choices as positions in `model.actions`."""

    @abstractmethod
    def may_end(self, choices: Indices) -> bool:
        """Whether any of the choices can end an episode."""

    @abstractmethod
    def checksum(self) -> int:
        """Of this rank's transitions. The sum over the ranks, modulo 2^64, is the same for every form."""

    @abstractmethod
    def _back_up(self, values: Floats, out: Floats, choices: Indices) -> Residual: ...

    @abstractmethod
    def _back_up_choices(self, values: Floats, out: Floats, choices: Indices) -> Residual: ...

    @cached_property
    def _in_order(self) -> Indices:
        return np.arange(self.states, dtype=np.uint32)

    def _checked(self, values: Values) -> Floats:
        if values is self._latest is not None:
            return self._latest
        is_array = (
            type(values) is np.ndarray and values.shape == (len(self.owns),) and values.dtype == np.float64
        )
        return np.ascontiguousarray(values) if is_array and np.isfinite(values).all() else self.values(values)  # type: ignore[arg-type]


def _not_stored() -> ModelError:
    return ModelError("this needs all the transitions in one process's memory")


class SparseOperator(BellmanOperator):
    """The form for stored transitions. It skips what cannot change the result.

    With `transitions` it maximises on those, which are the model's own or are derived from them.
    """

    model: MDP

    def __init__(
        self,
        model: Specification,
        discount: float | None = None,
        transitions: Transitions | None = None,
        can_end: bool | None = None,
    ) -> None:
        self.model = model = stored_model(model)
        self.discount = discount_of(model) if discount is None else discount
        self.sign, self._rows = (model.sign, model.transitions) if transitions is None else (1.0, transitions)
        self.can_end, self.longest_row = model.can_end if can_end is None else can_end, model.longest_row
        self.states, self.pairs = len(self._rows.first_pair) - 1, len(self._rows.rewards)
        self.owns = range(self.states)
        self.policy_work = self.states * (2 + len(self._rows.weights) // max(self.pairs, 1))
        self._matrix: policy_matrix.PolicyMatrix | None = None

    @property
    def transitions(self) -> Transitions:
        return self._rows

    @property
    def backup_cost(self) -> float:  # type: ignore[override]
        return self._work / self.policy_work

    def set_rewards(self, rewards: Floats) -> None:
        """Change the rewards, by the same amount for all pairs of a state."""
        self._rows = self._rows._replace(rewards=read_only(rewards))
        if self._matrix:
            self._matrix.pairs.fill(UNSET)

    def policy_of(self, choices: Indices) -> Policy:
        return ByPair(self.model, choices)

    def choices_of(self, policy: PolicyLike, name: str = "the policy") -> Indices:
        return as_policy(self.model, policy).deterministic(name)

    def norm(self, numbers: Floats) -> float:
        return float(max(numbers.max(), -numbers.min()))

    def actions_of(self, choices: Indices) -> Integers:
        return taken(self.model.pair_actions, choices)

    def may_end(self, choices: Indices) -> bool:
        return self.can_end and bool(self.model.exit_probabilities.take(choices).any())

    def checksum(self) -> int:
        return checksum(TransitionBlock.of(self.model), 0, self.states)

    def _back_up(self, values: Floats, out: Floats, choices: Indices) -> Residual:
        rows, shared = self._rows, self._post_decision_states
        # The first backup of most methods needs no expectations.
        discount = self.discount if values[0] or values.any() else 0.0
        form: Kernel[..., Part]
        own: tuple[object, ...]
        if shared is not None and discount:
            report("post-decision states")
            expected, work = (
                np.empty(len(shared.examples)),
                len(shared.used) * len(rows.weights) // self.pairs,
            )
            in_parallel(post_decision.expect, len(shared.used), work, rows, shared, values, expected)
            form, own = post_decision.back_up_shared, (shared.row_of, expected)
        elif self._elimination is not None:
            report("action elimination")
            form = action_elimination.back_up_eliminating
            own = self._elimination.at(values), self._matrix or policy_matrix.NO_POLICY_MATRIX
        else:
            form, own = back_up, (values,)
        arguments = rows, discount, self.sign, *own, values, out, choices
        return Residual.of_parts(in_parallel(form, self.states, self._work, *arguments))

    def _back_up_choices(self, values: Floats, out: Floats, choices: Indices) -> Residual:
        self._matrix = self._matrix or policy_matrix.room_for_policy_matrix(self._rows)
        arguments = self._rows, self.discount, self.sign, self._matrix, values, out, choices
        return Residual.of_parts(
            in_parallel(policy_matrix.back_up_policy, self.states, self.policy_work, *arguments)
        )

    @cached_property
    def _post_decision_states(self) -> post_decision.PostDecisionStates | None:
        return post_decision.post_decision_states(self._rows)

    @cached_property
    def _elimination(self) -> action_elimination.ActionElimination | None:
        pays = self._post_decision_states is None and action_elimination.ActionElimination.pays_for(
            self._rows
        )
        return action_elimination.ActionElimination(self._rows, self.can_end) if pays else None

    @cached_property
    def _work(self) -> int:
        return self.pairs + (len(self._rows.weights) if self._post_decision_states is None else self.pairs)
