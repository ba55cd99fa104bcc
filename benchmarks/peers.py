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
    """Parallel modified policy iteration."""
    model = _mdpsolver(m, m.gamma)
    model.solve(algorithm="mpi", tolerance=tol, parIterLim=k, parallel=True)
    return np.array(model.getValueVector())


def mdpsolver_average(m: Arrays, tol: float = 1e-6, algorithm: str = "mpi", k: int = 100) -> np.ndarray:
    """It returns relative values and no gain, so one more backup gives that."""
    model = _mdpsolver(m, 0.99)  # the discount is not used
    model.solve(algorithm=algorithm, tolerance=tol, parIterLim=k, criterion="average", parallel=True)
    values = np.array(model.getValueVector())
    return np.maximum.reduceat(m.R + m.P @ values, _first_rows(m)) - values


def _mdpsolver(m: Arrays, discount: float) -> Any:
    """The model has to go in as nested lists."""
    import mdpsolver

    def split(items: list[Any], bounds: list[int]) -> list[Any]:
        return [items[i:j] for i, j in pairwise(bounds)]

    states, rows = [*_first_rows(m), len(m.s)], m.P.indptr.tolist()
    model = mdpsolver.model()
    model.mdp(
        discount=discount,
        rewards=split(m.R.tolist(), states),
        tranMatProbs=split(split(m.P.data.tolist(), rows), states),
        tranMatColumns=split(split(m.P.indices.tolist(), rows), states),
    )
    return model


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


def storm_sound(m: Arrays, tol: float = 1e-6, method: str = "TOPOLOGICAL") -> np.ndarray:
    """Discount 1 in sound mode, for rewards of one sign. States that can only stay put end an episode."""
    from stormpy import Rational, environments

    env = environments.Environment()
    solver = env.solver()
    solver.force_soundness = True
    solver.min_max().method = getattr(environments.MinMaxMethod, method)
    solver.min_max().precision, solver.min_max().relative_termination_criterion = Rational(tol), False
    moves = (m.P.indices[m.P.indptr[:-1]] != m.s) | (np.diff(m.P.indptr) > 1)
    ends = np.flatnonzero(~np.logical_or.reduceat(moves, _first_rows(m)))
    if m.R.max() <= 0:
        return -_checked(m.P, -m.R, _first_rows(m), ends, 'Rmin=? [F "end"]', env)
    # A reward of 1 for entering one state is the probability of reaching it.
    paying = m.R.argmax()
    goal = np.intersect1d(m.P.indices[m.P.indptr[paying] : m.P.indptr[paying + 1]], ends)
    goal = [state for state in goal if np.allclose(m.P[:, [state]].toarray().ravel() * moves, m.R)]
    if not goal:
        return _checked(m.P, m.R, _first_rows(m), ends, 'Rmax=? [F "end"]', env)
    probabilities = _checked(m.P, m.R, _first_rows(m), goal, 'Pmax=? [F "end"]', env)
    probabilities[goal] = 0.0
    return probabilities


def _storm(m: Arrays, method: str = "", linear: str = "", precision: float | None = None) -> np.ndarray:
    """Total reward until a sink entered with probability 1 - gamma, rewards shifted to be >= 0."""
    from stormpy import Rational, environments

    L, S = m.P.shape
    leak = sp.csr_array(np.full((L, 1), 1 - m.gamma))
    stay = sp.csr_array(([1.0], ([0], [S])), shape=(1, S + 1))
    P = sp.vstack([sp.hstack([m.gamma * m.P, leak], format="csr"), stay], format="csr")
    shift = min(float(m.R.min()), 0.0)
    env = None
    if method:
        env = environments.Environment()
        solver = env.solver()
        solver.min_max().method = getattr(environments.MinMaxMethod, method)
        solver.set_linear_equation_solver_type(getattr(environments.EquationSolverType, linear))
        if precision is not None:
            solver.min_max().precision = Rational(precision)
    values = _checked(P, np.append(m.R - shift, 0.0), [*_first_rows(m), L], [S], 'Rmax=? [F "end"]', env)
    return values[:S] + shift / (1 - m.gamma)


def _checked(P: Any, R: np.ndarray, first_rows: list[int], ends: Any, query: str, env: Any) -> np.ndarray:
    import stormpy
    from stormpy import datastructures, models

    (L, S), P = P.shape, P.tocoo()
    builder = datastructures.SparseMatrixBuilder[float](
        rows=L, columns=S, entries=P.nnz, has_custom_row_grouping=True, row_groups=S
    )
    builder.add_next_values(P.row.tolist(), P.col.tolist(), P.data.tolist(), first_rows)
    labels = models.StateLabeling(S)
    for label, states in (("init", [0]), ("end", ends)):
        labels.add_label(label)
        for state in states:
            labels.add_label_to_state(label, int(state))
    rewards = models.SparseRewardModel[float](optional_state_action_reward_vector=R.tolist())
    mdp = models.SparseMdp[float](models.SparseModelComponents[float](builder.build(), labels, {"": rewards}))
    result = stormpy.model_checking(mdp, stormpy.parse_properties(query)[0], environment=env)
    return np.array(result.get_finite_value_vector())
