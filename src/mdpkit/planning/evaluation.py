"""The value of a given policy. A policy turns an MDP into one with no choice, which any solver can solve."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.model.arrays import Flags, Floats, Integers, read_only, row_sums, spans, starts
from mdpkit.model.mdp import MDP, NO_ACTION, Specification, stored_model
from mdpkit.model.parsing import StateSet, state_mask
from mdpkit.model.policy import ByPair, ByPeriod, PolicyLike, as_policy
from mdpkit.model.spaces import Space
from mdpkit.planning.backward_induction import HorizonSolution
from mdpkit.planning.bounds import backup_noise
from mdpkit.planning.driver import Stats, counting, stats_so_far
from mdpkit.planning.operator import SparseOperator
from mdpkit.planning.results import Solution, ValueFunction

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation(ValueFunction):
    """A policy's values in the order of `model.states`, proven to within `error_bound`.

    Under the average criterion the bound covers `gain`, and `values` is the bias.

    Examples
    --------
    >>> import mdpkit as mk
    >>> mk.evaluate(mk.worlds.circle(), "clockwise").action(3)
    'clockwise'
    """

    model: MDP
    probabilities: Floats  # of each pair, in its state
    values: Floats
    next_values: Floats  # a step later, which differ only with a horizon
    error_bound: float
    converged: bool
    iterations: int
    gain: Floats | None = None
    stats: Stats = field(default_factory=Stats)
    steps: int | None = None  # the horizon, if there is one
    plan: HorizonSolution | None = None  # if that is what was followed; `policy` is then its first step's

    @cached_property
    def policy(self) -> Integers | Floats:
        """A position in `model.actions` for each state, or a table of probabilities if the policy mixes
        them.
        """
        if (taken := ByPair(self.model, self.probabilities).pairs) is not None:
            return read_only(self.model.pair_actions[taken])
        return read_only(
            self.model.by_state_and_action(self.probabilities, 0.0) * ~self.model.terminal[:, None]
        )

    def _columns(self) -> dict[str, NDArray[Any] | None]:
        """With a plan's horizon, so that its first step is not read back as a whole policy."""
        horizon = None if self.plan is None else np.broadcast_to(self.plan.horizon, self.values.shape)
        return super()._columns() | {"horizon": horizon}

    @property
    def method(self) -> str:
        return "policy evaluation"

    def equations(self) -> tuple[csr_array, Floats]:
        """P, as a SciPy sparse array, and R, such that `values` solves V = R + discount * P V."""
        chain = chain_of(self.model, self.probabilities)
        return transition_matrix(chain, chain.transitions.weights), chain.rewards

    @property
    def _values_ahead(self) -> Floats:
        return self.next_values

    def __repr__(self) -> str:
        return (
            f"Evaluation({len(self.values):,} states, error_bound={self.error_bound:.2g}, "
            f"converged={self.converged})"
        )


def induced_chain(model: Specification, policy: PolicyLike, *, until: StateSet = None) -> MDP:
    """The model whose one action is to follow `policy`. The states in `until` become terminal, worth 0.

    Examples
    --------
    >>> import mdpkit as mk
    >>> mk.induced_chain(mk.worlds.circle(), "uniform").actions
    ['policy']
    """
    model = stored_model(model)
    return chain_of(model, as_policy(model, policy).probabilities, state_mask(model.states, until, "until"))


def chain_of(model: MDP, probabilities: Floats, stops: Flags | None = None) -> MDP:
    terminal = model.terminal
    if stops is not None and stops.any():
        probabilities, terminal = (
            probabilities * (model.terminal | ~stops)[model.pair_states],
            terminal | stops,
        )
    pairs = np.flatnonzero(probabilities)
    begin = model.first_transition[pairs].astype(np.int64)
    lengths = model.first_transition[pairs + 1] - begin
    entries = spans(begin, lengths)
    first = np.searchsorted(pairs, model.first_pair)
    return MDP(
        states=model.states,
        actions=Space(["policy"], "action"),
        first_pair=np.arange(len(model.states) + 1, dtype=np.uint32),
        pair_actions=np.where(terminal, NO_ACTION, 0).astype(np.int32),
        rewards=row_sums(probabilities[pairs] * model.rewards[pairs], first),
        first_transition=starts(lengths)[first],
        next_states=model.next_states[entries],
        probabilities=model.probabilities[entries] * np.repeat(probabilities[pairs], lengths),
        ends=None if model.ends is None else model.ends[entries],
        discount=model.discount,
        minimize=model.minimize,
        given_start=model.given_start,
    )


def transition_matrix(model: MDP, weights: Floats) -> csr_array:
    """The weights from state to state, summed over any choice of actions, as a SciPy sparse array."""
    from scipy import sparse

    first, shape = model.first_transition[model.first_pair], (len(model.states),) * 2
    matrix = sparse.csr_array((weights, model.next_states, first), shape=shape, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def evaluation_of(model: MDP, probabilities: Floats, solved: Solution) -> Evaluation:
    """The evaluation that a solution of the policy's chain amounts to."""
    return Evaluation(
        model=model,
        probabilities=probabilities,
        values=solved.values,
        next_values=solved.next_values if isinstance(solved, HorizonSolution) else solved.values,
        error_bound=solved.error_bound,
        converged=solved.converged,
        iterations=solved.iterations,
        gain=solved.gain,
        stats=solved.stats,
        steps=getattr(solved, "horizon", None),
    )


def evaluate_plan(model: MDP, plan: HorizonSolution) -> Evaluation:
    """The value of following a finite-horizon solution, whose policy changes from step to step."""
    T, policy = (
        SparseOperator(model, 1.0 if model.discount is None else model.discount),
        as_policy(model, plan),
    )
    assert isinstance(policy, ByPeriod)
    values, error = policy.terminal_values, 0.0
    with counting():
        for step in reversed(range(plan.horizon)):
            backup = T.apply_policy(policy.at(step), values)
            values, error = (
                backup.values,
                error + backup_noise(model.longest_row, backup.residual.size + error),
            )
        return Evaluation(
            model=model,
            probabilities=policy.at(0).probabilities,
            plan=plan,
            steps=plan.horizon,
            values=values,
            next_values=backup.inputs,
            error_bound=error,
            converged=True,
            iterations=plan.horizon,
            stats=stats_so_far(),
        )
