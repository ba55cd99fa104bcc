"""These start `mpiexec`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import mdpkit as mk

ON_RANKS = "-m", "mpi4py", Path(__file__).with_name("on_ranks.py")
SOLVE = "-m", "mdpkit", "solve", "--mpi", "--quiet"


@pytest.fixture(scope="module")
def queues():
    return mk.queueing_network(4, discount=0.98)


@pytest.fixture(autouse=True)
def saved_queues(queues, tmp_path):
    mk.save(queues, tmp_path / "queues.npz")


def messages(done):
    return [line for line in done.stderr.splitlines() if "compiling" not in line]


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_stored_unstored_and_spread_solves_agree(mpiexec, queues, tmp_path, ranks):
    rng, pairs = np.random.default_rng(0), 8000 * 5
    probabilities, targets = rng.dirichlet(np.ones(8), pairs).ravel(), rng.integers(8000, size=8 * pairs)
    P = sparse.csr_array((probabilities, targets, 8 * np.arange(pairs + 1)), shape=(pairs, 8000))
    garnet = mk.from_pairs(P, rng.random(pairs), *np.divmod(np.arange(pairs), 5), discount=0.95)
    mk.save(garnet, tmp_path / "garnet.npz")
    mk.solve(queues, store=False, tol=1e-8, checkpoint=tmp_path / "progress")
    assert (done := mpiexec(ranks, *ON_RANKS, "agreement")).stdout == "passed\n", done.stderr


def test_the_average_criterion_on_ranks(mpiexec):
    assert (done := mpiexec(2, *ON_RANKS, "average")).stdout == "passed\n", done.stderr


def test_an_error_on_one_rank_is_raised_on_all(mpiexec):
    assert (done := mpiexec(3, *ON_RANKS, "failures")).stdout == "passed\n", done.stderr


def test_the_command_prints_once(mpiexec, examples):
    done = mpiexec(4, *SOLVE, examples / "machine.csv", "--discount", "0.95", "--json")
    answer = json.loads(done.stdout)
    assert answer["values"] == pytest.approx({"new": 1900 / 73, "worn": 6700 / 219, "broken": 2900 / 73})
    assert answer["policy"] == {"new": "run", "worn": "repair", "broken": "replace"}


def test_the_command_draws_a_grid_and_saves(mpiexec, tmp_path):
    mk.save(exact := mk.solve(mk.worlds.hazard()), tmp_path / "grid.npz")
    assert mpiexec(2, *SOLVE, "grid.npz").stdout.count("→ → → G") == 1
    assert messages(mpiexec(2, *SOLVE, "grid.npz", "-o", "out.npz")) == ["wrote out.npz"]
    assert mk.load(tmp_path / "out.npz").value("0,2") == pytest.approx(exact.value("0,2"))


@pytest.mark.parametrize(
    ("name", "number", "message"),
    [
        ("probabilities", 0.9, "state (q1=4, q2=4, q3=4, q4=4), action (4, 3)"),
        ("next_states", 625, "damaged"),
    ],
)
def test_a_fault_in_the_last_ranks_rows_gives_one_message(mpiexec, tmp_path, name, number, message):
    with np.load(tmp_path / "queues.npz") as file:
        members = dict(file)
    members[name][-1] = number
    np.savez(tmp_path / "queues.npz", **members)
    done = mpiexec(3, *SOLVE, "queues.npz")
    (line,) = messages(done)
    assert message in line and (done.returncode, done.stdout) == (2, "")


def test_a_bad_option_gives_one_message(mpiexec):
    done = mpiexec(3, *SOLVE, "queues.npz", "--tol", "small")
    assert done.stderr.count("error:") == 1 and done.returncode == 2


def test_the_example(mpiexec, examples, tmp_path, queues):
    shutil.copy(examples / "on_mpi.py", tmp_path)
    done = mpiexec(2, "-m", "mpi4py", "on_mpi.py", 4)
    assert f"{mk.solve(queues.with_discount(0.99)).start_value:.4f}" in done.stdout, done.stderr
