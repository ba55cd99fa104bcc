"""Models large enough for each of the default solver's shortcuts, checked with SciPy's sparse solver."""

import numpy as np
import pytest
import scipy.sparse as sp
import undiscounted
import untuned
import workloads
from scipy.sparse.linalg import spsolve

import mdpkit as mk
from mdpkit.jit import forced

MODELS = {
    "action elimination": lambda: workloads.garnet(1_500, A=10),
    "full rows": lambda: workloads.dense(90),
    "wavefront": lambda: workloads.maze(90),
    "post-decision states": lambda: workloads.savings(60),
    "banded": lambda: untuned.shuffled(workloads.inventory(300)),
    "multigrid": lambda: workloads.tandem(110),
    "ring": lambda: workloads.ring(3_000),
    "slow mode": lambda: untuned.clusters(6, 200),
    "prizes": lambda: untuned.room((80, 80), gamma=0.9999),
    "lake": lambda: untuned.lake(90),
}
MUST_RUN = {
    "full rows": "sweeps",
    "banded": "elimination",
    "ring": "elimination",
    "slow mode": "sweeps",
    "prizes": "wavefront",
    "lake": "sweeps",
}


def model_of(m):
    return mk.from_pairs(m.P, m.R, m.s, m.a, discount=m.gamma)


def rows_of(m, policy):
    return np.flatnonzero(m.a == policy[m.s])


def backed_up(m, values):
    return np.maximum.reduceat(m.R + m.gamma * (m.P @ values), np.flatnonzero(np.diff(m.s, prepend=-1)))


def check_discounted(m):
    solution = mk.solve(model_of(m))
    rows = rows_of(m, solution.policy)
    earned = spsolve(sp.csc_array(sp.eye_array(len(rows)) - m.gamma * m.P[rows]), m.R[rows])
    assert solution.converged
    assert np.abs(earned - solution.values).max() <= solution.error_bound + 1e-12 * np.abs(earned).max()
    assert (backed_up(m, earned) - earned).max() <= 2 * solution.error_bound + 1e-12 * np.abs(earned).max()
    return solution


@pytest.mark.parametrize("name", MODELS)
def test_discounted(name):
    with forced("compiled"):
        methods = check_discounted(MODELS[name]()).stats["methods"]
    assert MUST_RUN.get(name, name) in methods


@pytest.mark.parametrize("shuffle", [False, True])
def test_discounted_without_the_compiler(shuffle):
    m = workloads.tandem(16)
    with forced("interpreted"):
        check_discounted(untuned.shuffled(m) if shuffle else m)


@pytest.mark.parametrize("name", ["action elimination", "post-decision states"])
@pytest.mark.parametrize("sign", [1, -1])
def test_shortcuts_change_no_backup(name, sign):
    m = MODELS[name]()
    model = mk.from_pairs(m.P, sign * m.R, m.s, m.a, discount=m.gamma, minimize=sign < 0)
    T, values, rng = mk.BellmanOperator(model), np.zeros(m.P.shape[1]), np.random.default_rng(0)
    for step in range(40):
        backup = T.apply(values)
        assert sign * backup.values == pytest.approx(backed_up(m, sign * values), abs=1e-12)
        assert T.apply_policy(backup.policy, values).values == pytest.approx(backup.values, abs=1e-12)
        values = backup.values + rng.normal(size=len(values)) * (step % 7 == 0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: undiscounted.maze(60),
        lambda: untuned.lake(70, holes=0.1, gamma=1.0),
        lambda: untuned.lake(50, holes=0.2, gamma=1.0, seed=1),
        lambda: undiscounted.absorbing(workloads.tandem(90, load=0.6), [0]),
        lambda: undiscounted.random_paths(1_500),
        lambda: undiscounted.stages(40, 50),
    ],
)
def test_total(make):
    m = make()
    solution = mk.solve(model_of(m))
    rows = rows_of(m, solution.policy)
    # The policy earns the values, once the loops in which it stays for nothing are cut.
    going = sp.diags_array(1.0 * (solution.values != 0))
    earned = spsolve(sp.csc_array(sp.eye_array(len(rows)) - going @ m.P[rows]), m.R[rows])
    slack = solution.error_bound + 1e-10 * np.abs(earned).max()
    assert solution.error_bound <= 1e-6 * max(1, np.abs(earned).max() / 1e3)
    assert np.abs(earned - solution.values).max() <= slack
    assert (backed_up(m, earned) - earned).max() <= 2 * slack


@pytest.mark.parametrize(
    "name", ["action elimination", "post-decision states", "banded", "multigrid", "ring", "prizes"]
)
def test_average(name):
    m = MODELS[name]()._replace(gamma=1.0)
    solution = mk.solve(model_of(m), criterion="average")
    assert solution.error_bound <= 1e-6
    assert backed_up(m, solution.values) - solution.values == pytest.approx(solution.gain, abs=2e-6)
