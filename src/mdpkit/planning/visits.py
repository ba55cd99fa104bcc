"""Where a policy goes: its expected visits to each state, and its chance of ending."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import NotConverged
from mdpkit.model.mdp import MDP
from mdpkit.model.parsing import start_distribution
from mdpkit.model.policy import as_policy
from mdpkit.model.types import Flags, Floats
from mdpkit.planning import automatic
from mdpkit.planning.driver import drive
from mdpkit.planning.evaluation import chain_of, induced_chain, reachable, transition_matrix
from mdpkit.planning.graph import UNSET, Graph
from mdpkit.planning.linear import PolicyEquations
from mdpkit.planning.settings import check_count, discount_of
from mdpkit.planning.undiscounted.loops import process_of

REFINEMENTS = 8
BALANCE = 1e-7  # how nearly what flows out must equal what flows in


class Moves(NamedTuple):
    """A chain's transitions as sparse matrices: those after which it goes on, and those marked as ends."""

    onward: Any
    ending: Any

    @staticmethod
    def of(chain: MDP) -> "Moves":
        onward = chain.rows.weights
        return Moves(transition_matrix(chain, onward), transition_matrix(chain, chain.probabilities - onward))


def expected_visits(
    model: MDP,
    policy: Any,
    *,
    start: Any = None,
    until: Any = None,
    horizon: int | None = None,
    discounted: bool = False,
) -> Floats:
    """How often one episode is in each state, on average, counting its first state and its last.

    An episode also stops at the states in `until`, and after `horizon` steps. A state that is
    visited for ever has infinity. If `discounted`, a visit at step t counts for discount^t.
    """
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
    process = process_of(chain)
    endless = (process.classes(chain.first_pair[:-1]).number != UNSET) & (discount == 1)
    visits = _flow(onward, discount, here, endless, 1 - discount + discount * process.endings)
    reached = reachable(onward, here)
    visits[~reached] = 0.0
    visits += discount * (visits @ ending)
    visits[endless & reached] = np.inf
    return visits


def termination_chance(model: MDP, policy: Any, *, until: Any = None, horizon: int | None = None) -> Floats:
    """From each state, the chance of ending or of reaching `until`: ever, or within `horizon` steps."""
    policy = as_policy(model, policy)
    chain = induced_chain(model, policy.at(0), until=until)
    if horizon is not None or policy.horizon:
        chances = chain.terminal.astype(float)
        for moves in _moves_by_step(model, policy, until, horizon, backwards=True):
            chances = chain.terminal + moves.ending.sum(axis=1) + moves.onward @ chances
        return chances.clip(0.0, 1.0)

    # The graph alone shows where the chance is 0 or 1, however long the wait.
    backwards, endings = Moves.of(chain).onward.T.tocsr(), process_of(chain).endings
    never = ~reachable(backwards, endings)
    surely = ~reachable(backwards, never)
    if (never | surely).all():
        return surely.astype(float)
    cut = chain_of(chain, np.ones(len(never)), never | surely)
    paid_for_ending = replace(cut, rewards=np.where(surely, 1.0, endings), discount=1.0, minimize=False)
    return drive(automatic.stages(paid_for_ending)).values.clip(0.0, 1.0)


def _moves_by_step(
    model: MDP, policy: Any, until: Any, horizon: int | None, *, backwards: bool = False
) -> Iterator[Moves]:
    if policy.horizon is None:
        check_count(horizon, "horizon", least=0)
        return repeat(Moves.of(induced_chain(model, policy, until=until)), horizon or 0)
    horizon = policy.horizon if horizon is None else horizon
    check_count(horizon, "horizon", least=0, most=policy.horizon)
    steps = range(horizon)[:: -1 if backwards else 1]
    return (Moves.of(induced_chain(model, policy.at(step), until=until)) for step in steps)


def _flow(onward: Any, discount: float, start: Floats, endless: Flags, leaks: Floats) -> Floats:
    """Solve x = start + discount * x P, where whatever enters an `endless` state goes no further."""
    inward = onward.multiply(~endless[:, None]).T.tocsr()
    first, equations = inward.indptr.astype(np.uint32), PolicyEquations(discount)
    graph = Graph.of(first[:-1], first[1:], inward.indices.astype(np.uint32), inward.data)
    visits, residual = np.zeros(len(start)), start.copy()
    for _ in range(REFINEMENTS):
        visits += equations.solve(graph, residual, 1e-8)
        before, residual = np.abs(residual).sum(), start + discount * (inward @ visits) - visits
        if np.abs(residual).sum() <= 1e-14 * np.abs(visits).sum():
            break
        if not np.abs(residual).sum() < before / 100:  # multigrid is made for values, and can stall on flows
            visits = _by_factorising(discount * inward, start)
            break
    if not abs(visits @ np.where(endless, 1.0, leaks) - 1) <= BALANCE:
        raise NotConverged("episodes last too long for float64 to count their visits; give a horizon")
    return visits.clip(0.0)


def _by_factorising(inward: Any, start: Floats) -> Floats:
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import splu

    try:
        return splu((eye_array(len(start)) - inward).tocsc()).solve(start)  # type: ignore[no-any-return]
    except RuntimeError:  # singular in float64
        return np.zeros(len(start))
