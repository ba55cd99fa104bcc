"""Peer solvers behind one signature: `Arrays` in, optimal values out.

Only configurations that won or nearly won somewhere in SUITE. Needs Python >= 3.12 and
quantecon 0.13.1, mdpsolver 0.10.2, stormpy 2.0.0; each is imported on first use.
`tol` is absolute: the measurements used 1e-6 * max(1, max|V*|). No peer raises when it
fails to converge, so check every answer.
"""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

if TYPE_CHECKING:
    from workloads import Arrays

NO_CAP = 10**7  # QuantEcon stops silently at 250 iterations unless told otherwise.


def quantecon_pi(m: Arrays) -> np.ndarray:
    """Policy iteration with SuperLU: for banded or planar models, never large random ones."""
    from quantecon.markov import DiscreteDP

    return DiscreteDP(m.R, m.P, m.gamma, m.s, m.a).solve("pi", max_iter=1000).v


def quantecon_mpi(m: Arrays, tol: float = 1e-6, k: int = 20) -> np.ndarray:
    """Modified policy iteration with `k` evaluation sweeps; the best k was 5 to 300."""
    from quantecon.markov import DiscreteDP

    ddp = DiscreteDP(m.R, m.P, m.gamma, m.s, m.a)
    return ddp.solve("mpi", epsilon=tol, max_iter=NO_CAP, k=k).v


def quantecon_dense_mpi(m: Arrays, tol: float = 1e-6, k: int = 5) -> np.ndarray:
    """The same on an (S, A, S) array through BLAS; every state must have every action."""
    from quantecon.markov import DiscreteDP

    S = m.P.shape[1]
    ddp = DiscreteDP(m.R.reshape(S, -1), m.P.toarray().reshape(S, -1, S), m.gamma)
    return ddp.solve("mpi", epsilon=tol, max_iter=NO_CAP, k=k).v


def mdpsolver_mpi(m: Arrays, tol: float = 1e-6, k: int = 100) -> np.ndarray:
    """Parallel modified policy iteration; the model has to go in as nested lists."""
    import mdpsolver

    def split(items: list[Any], bounds: list[int]) -> list[Any]:
        return [items[i:j] for i, j in pairwise(bounds)]

    states, rows = [*_first_rows(m), len(m.s)], m.P.indptr.tolist()
    model = mdpsolver.model()
    model.mdp(
        discount=m.gamma,
        rewards=split(m.R.tolist(), states),
        tranMatProbs=split(split(m.P.data.tolist(), rows), states),
        tranMatColumns=split(split(m.P.indices.tolist(), rows), states),
    )
    model.solve(algorithm="mpi", tolerance=tol, parIterLim=k, parallel=True)
    return np.array(model.getValueVector())


def storm_default(m: Arrays) -> np.ndarray:
    """Storm's default sound solver. Its 1e-6 is relative to the shifted values, not to V*."""
    return _storm(m)


def storm_topological(m: Arrays) -> np.ndarray:
    """Value iteration by strongly connected component, with no error guarantee."""
    return _storm(m, "TOPOLOGICAL", "TOPOLOGICAL", 1e-7)


def storm_pi_gmmxx(m: Arrays) -> np.ndarray:
    """Policy iteration with Storm's Gmm++ iterative linear solver."""
    return _storm(m, "POLICY_ITERATION", "GMMXX", 1e-9)


def storm_pi_eigen(m: Arrays) -> np.ndarray:
    """Policy iteration with Storm's Eigen linear solver."""
    return _storm(m, "POLICY_ITERATION", "EIGEN")


def _first_rows(m: Arrays) -> list[int]:
    return np.flatnonzero(np.diff(m.s, prepend=-1)).tolist()


def _storm(m: Arrays, method: str = "", linear: str = "", precision: float | None = None) -> np.ndarray:
    """Total reward until a sink entered with chance 1 - gamma, rewards shifted to be >= 0."""
    import stormpy
    from stormpy import datastructures, environments, models

    L, S = m.P.shape
    leak = sp.csr_array(np.full((L, 1), 1 - m.gamma))
    stay = sp.csr_array(([1.0], ([0], [S])), shape=(1, S + 1))
    P = sp.vstack([sp.hstack([m.gamma * m.P, leak], format="csr"), stay], format="csr").tocoo()
    shift = min(float(m.R.min()), 0.0)

    builder = datastructures.SparseMatrixBuilder[float](
        rows=L + 1, columns=S + 1, entries=P.nnz, has_custom_row_grouping=True, row_groups=S + 1
    )
    builder.add_next_values(P.row.tolist(), P.col.tolist(), P.data.tolist(), [*_first_rows(m), L])
    labels = models.StateLabeling(S + 1)
    for label, state in (("init", 0), ("end", S)):
        labels.add_label(label)
        labels.add_label_to_state(label, state)
    rewards = models.SparseRewardModel[float](
        optional_state_action_reward_vector=[*(m.R - shift).tolist(), 0.0]
    )
    mdp = models.SparseMdp[float](models.SparseModelComponents[float](builder.build(), labels, {"": rewards}))

    env = None
    if method:
        env = environments.Environment()
        solver = env.solver()
        solver.min_max().method = getattr(environments.MinMaxMethod, method)
        solver.set_linear_equation_solver_type(getattr(environments.EquationSolverType, linear))
        if precision is not None:
            solver.min_max().precision = stormpy.Rational(precision)
    goal = stormpy.parse_properties('Rmax=? [F "end"]')[0]
    result = stormpy.model_checking(mdp, goal, environment=env)
    return np.array(result.get_finite_value_vector())[:S] + shift / (1 - m.gamma)
