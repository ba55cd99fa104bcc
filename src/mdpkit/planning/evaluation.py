"""The value of a given policy. A policy turns an MDP into one with no choice, which any solver can solve."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.model.mdp import MDP, NO_ACTION
from mdpkit.model.names import Names
from mdpkit.model.parsing import state_mask
from mdpkit.model.policy import ByPair, ByPeriod, as_policy
from mdpkit.model.ragged import spans, starts
from mdpkit.model.types import Flags, Floats, read_only
from mdpkit.model.validation import row_sums
from mdpkit.planning.backup import Bellman
from mdpkit.planning.bounds import backup_noise
from mdpkit.planning.greedy import signed
from mdpkit.planning.horizon import HorizonSolution
from mdpkit.planning.solution import Solution
from mdpkit.planning.valued import Valued


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation(Valued):
    """A policy's values in the order of `model.states`, proven to within `error_bound`.

    Under the average criterion the bound covers `gain`, and `values` is the bias.
    """

    model: MDP
    chances: Floats  # of each pair, in its state
    values: Floats
    next_values: Floats  # a step later, which differ only with a horizon
    error_bound: float
    converged: bool
    iterations: int
    gain: Floats | None = None
    plan: HorizonSolution | None = None  # if that is what was followed; `policy` is then its first step's

    @cached_property
    def policy(self) -> Any:
        """A position in `model.actions` for each state, or a table of chances if the policy mixes them."""
        if (taken := ByPair(self.model, self.chances).pairs) is not None:
            return read_only(self.model.pair_actions[taken])
        return read_only(self.model.by_state_and_action(self.chances, 0.0) * ~self.model.terminal[:, None])

    def equations(self) -> tuple[Any, Floats]:
        """P, as a SciPy sparse array, and R, such that `values` solves V = R + discount * P V."""
        chain = chain_of(self.model, self.chances)
        return transition_matrix(chain, chain.rows.weights), chain.rewards

    @property
    def _values_ahead(self) -> Floats:
        return self.next_values

    def __repr__(self) -> str:
        return (
            f"Evaluation({len(self.values):,} states, error_bound={self.error_bound:.2g}, "
            f"converged={self.converged})"
        )


def induced_chain(model: MDP, policy: Any, *, until: Any = None) -> MDP:
    """The model whose one action is to follow `policy`. The states in `until` become terminal, worth 0."""
    return chain_of(model, as_policy(model, policy).probabilities, state_mask(model.states, until, "until"))


def chain_of(model: MDP, chances: Floats, stops: Flags | None = None) -> MDP:
    terminal = model.terminal
    if stops is not None and stops.any():
        chances, terminal = chances * (model.terminal | ~stops)[model.pair_states], terminal | stops
    pairs = np.flatnonzero(chances)
    begin = model.first_transition[pairs].astype(np.int64)
    lengths = model.first_transition[pairs + 1] - begin
    entries = spans(begin, lengths)
    first = np.searchsorted(pairs, model.first_pair)
    return MDP(
        states=model.states,
        actions=Names(["policy"], "action"),
        first_pair=np.arange(len(model.states) + 1, dtype=np.uint32),
        pair_actions=np.where(terminal, NO_ACTION, 0).astype(np.int32),
        rewards=row_sums(chances[pairs] * model.rewards[pairs], first),
        first_transition=starts(lengths)[first],
        next_states=model.next_states[entries],
        probabilities=model.probabilities[entries] * np.repeat(chances[pairs], lengths),
        ends=None if model.ends is None else model.ends[entries],
        discount=model.discount,
        minimize=model.minimize,
        given_start=model.given_start,
    )


def transition_matrix(model: MDP, weights: Floats) -> Any:
    """The weights from state to state, summed over any choice of actions, as a SciPy sparse array."""
    from scipy import sparse

    first, shape = model.first_transition[model.first_pair], (len(model.states),) * 2
    matrix = sparse.csr_array((weights, model.next_states, first), shape=shape, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def reachable(moves: Any, sources: Floats | Flags) -> Flags:
    """The states to which a `transition_matrix` leads, in any number of steps, from the nonzero `sources`."""
    from scipy.sparse.csgraph import dijkstra

    if not sources.any():
        return np.zeros(len(sources), bool)
    steps = dijkstra(moves, indices=np.flatnonzero(sources), unweighted=True, min_only=True)
    return steps < np.inf  # type: ignore[no-any-return]


def evaluation_of(model: MDP, chances: Floats, solved: Solution) -> Evaluation:
    """The evaluation that a solution of the policy's chain amounts to."""
    return Evaluation(
        model=model,
        chances=chances,
        values=solved.values,
        next_values=solved.next_values if isinstance(solved, HorizonSolution) else solved.values,
        error_bound=solved.error_bound,
        converged=solved.converged,
        iterations=solved.iterations,
        gain=solved.gain,
    )


def evaluate_plan(model: MDP, plan: HorizonSolution) -> Evaluation:
    """The value of following a finite-horizon solution, whose policy changes from step to step."""
    bellman = Bellman(model.rows, 1.0 if model.discount is None else model.discount)
    policy = as_policy(model, plan)
    assert isinstance(policy, ByPeriod)
    values, error = model.sign * policy.terminal_values, 0.0
    for step in reversed(range(plan.horizon)):
        ahead, values = values, np.empty_like(values)
        change = bellman.follow(ahead, values, policy.at(step).deterministic("the policy"))
        error += backup_noise(model.longest_row, change.size + error)
    return Evaluation(
        model=model,
        chances=policy.at(0).probabilities,
        plan=plan,
        values=signed(model, values),
        next_values=signed(model, ahead),
        error_bound=error,
        converged=True,
        iterations=plan.horizon,
    )
