"""Where a policy goes: its expected visits to each state, and its probability of ending."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import NotConverged
from mdpkit.model.arrays import Flags, Floats
from mdpkit.model.checks import check_count
from mdpkit.model.graph import UNSET, Graph, model_graph, reachable, reversed_graph
from mdpkit.model.mdp import MDP, Specification, checked_model, discount_of, stored_model
from mdpkit.model.parsing import Start, StateSet, start_distribution
from mdpkit.model.policy import Policy, PolicyLike, as_policy
from mdpkit.planning.driver import drive
from mdpkit.planning.end_components import system_of
from mdpkit.planning.evaluation import chain_of, induced_chain, transition_matrix
from mdpkit.planning.fast.linear import PolicyEquations, by_superlu
from mdpkit.planning.solving import default_iterates

BALANCE = 1e-7  # how nearly what flows out must equal what flows in


class Moves(NamedTuple):
    """A chain's transitions as sparse matrices: those after which it goes on, and those marked as ends."""

    onward: Any
    ending: Any

    @staticmethod
    def of(chain: MDP) -> "Moves":
        onward = chain.transitions.weights
        return Moves(transition_matrix(chain, onward), transition_matrix(chain, chain.probabilities - onward))


def expected_visits(
    model: Specification,
    policy: PolicyLike,
    *,
    start: Start = None,
    until: StateSet = None,
    horizon: int | None = None,
    discounted: bool = False,
) -> Floats:
    """How often one episode is in each state, on average, counting its first state and its last.

    An episode also stops at the states in `until`, and after `horizon` steps. A state that is
    visited for ever has infinity. If `discounted`, a visit at step t counts for discount^t, which
    gives the occupancy measure (Puterman, section 6.9).

    Examples
    --------
    >>> import mdpkit as mk
    >>> float(mk.expected_visits(mk.worlds.circle(), "uniform", discounted=True).sum().round(9))
    2.0
    """
    model = stored_model(model)
    given = start_distribution(start, model.states)
    here, discount = model.start if given is None else given, discount_of(model) if discounted else 1.0
    policy = as_policy(model, policy)
    if horizon is not None or policy.horizon:
        visits = here.copy()
        for moves in _moves_by_step(model, policy, until, horizon):
            here, ended = discount * (here @ moves.onward), discount * (here @ moves.ending)
            visits += here + ended
        return visits

    chain = induced_chain(model, policy, until=until)
    onward, ending = Moves.of(chain)
    system = system_of(chain)
    endless = (system.recurrent_classes(chain.first_pair[:-1]).number != UNSET) & (discount == 1)
    visits = _flow(onward, discount, here, endless, 1 - discount + discount * system.exit_probabilities)
    reached = reachable(Graph.of_matrix(onward), here)
    visits[~reached] = 0.0
    visits += discount * (visits @ ending)
    visits[endless & reached] = np.inf
    return visits


def termination_chance(
    model: Specification, policy: PolicyLike, *, until: StateSet = None, horizon: int | None = None
) -> Floats:
    """From each state, the probability of ending or of reaching `until`: ever, or within `horizon` steps.

    Examples
    --------
    >>> import mdpkit as mk
    >>> mk.termination_chance(mk.worlds.circle(), "uniform", until=2, horizon=1)[:3]
    array([0. , 1. , 0.5])
    """
    policy = as_policy(checked_model(model), policy)
    chain = induced_chain(model, policy.at(0), until=until)
    if horizon is not None or policy.horizon:
        probabilities = chain.terminal.astype(float)
        for moves in _moves_by_step(model, policy, until, horizon, backwards=True):
            probabilities = chain.terminal + moves.ending.sum(axis=1) + moves.onward @ probabilities
        return probabilities.clip(0.0, 1.0)

    # The graph alone shows where the probability is 0 or 1, however long the wait.
    backwards, exit_probabilities = reversed_graph(model_graph(chain.transitions)), chain.exit_probabilities
    never = ~reachable(backwards, exit_probabilities)
    surely = ~reachable(backwards, never)
    if (never | surely).all():
        return surely.astype(float)
    cut = chain_of(chain, np.ones(len(never)), never | surely)
    paid_for_ending = replace(
        cut, rewards=np.where(surely, 1.0, exit_probabilities), discount=1.0, minimize=False
    )
    return drive(default_iterates(paid_for_ending)).values.clip(0.0, 1.0)


def _moves_by_step(
    model: Specification, policy: Policy, until: StateSet, horizon: int | None, *, backwards: bool = False
) -> Iterator[Moves]:
    if policy.horizon is None:
        check_count(horizon, "horizon", least=0)
        return repeat(Moves.of(induced_chain(model, policy, until=until)), horizon or 0)
    horizon = policy.horizon if horizon is None else horizon
    check_count(horizon, "horizon", least=0, most=policy.horizon)
    steps = range(horizon)[:: -1 if backwards else 1]
    return (Moves.of(induced_chain(model, policy.at(step), until=until)) for step in steps)


def _flow(onward: Any, discount: float, start: Floats, endless: Flags, exits: Floats) -> Floats:
    """Solve x = start + discount * x P, where whatever enters an `endless` state goes no further."""
    inward = onward.multiply(~endless[:, None]).T.tocsr()
    graph = Graph.of_matrix(inward)

    def residual_of(visits: Floats) -> tuple[Floats, float]:
        return start + discount * (inward @ visits) - visits, 1e-14 * max(visits.max(), start.max())

    visits, left = PolicyEquations().refined(graph, discount, np.zeros(len(start)), residual_of, rate=0.01)
    if not left <= 1e-13 * visits.max():  # multigrid is made for values, and can stall on flows
        visits = by_superlu(graph, discount, start)
    if not abs(visits @ np.where(endless, 1.0, exits) - 1) <= BALANCE:
        raise NotConverged("episodes last too long for float64 to count their visits; give a horizon")
    return visits.clip(0.0)
