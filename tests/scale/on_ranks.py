"""What the MPI tests run on every rank: `mpiexec -n N python on_ranks.py FUNCTION`."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI

import mdpkit as mk
from mdpkit.distributed.communicator import MPICommunicator

sys.path.insert(0, str(Path(__file__).parents[1]))
import oracle

COMM = MPI.COMM_WORLD
LAST = COMM.rank == COMM.size - 1


def check_agrees(solution, exact):
    assert solution.converged and solution.error_bound <= 1e-6
    assert np.abs(solution.values - exact.values).max() <= solution.error_bound + exact.error_bound
    assert not exact.mistakes(solution.policy)
    assert len(set(COMM.allgather(solution.values.tobytes()))) == 1


def agreement():
    queues = mk.queueing_network(4, discount=0.98)
    exact, share = mk.solve(queues), mk.load_share("queues.npz", COMM, discount=0.98)
    check_agrees(mk.solve(queues, store=False, comm=COMM), exact)
    check_agrees(mk.solve(queues, store=True, comm=COMM), exact)
    check_agrees(mk.solve(share), exact)
    assert len(share.local.next_states) * COMM.size == pytest.approx(
        len(queues.stored().next_states), rel=0.03
    )

    plan = mk.solve(queues, horizon=7, all_steps=True)
    for store in (True, False):
        spread = mk.solve(queues, horizon=7, all_steps=True, comm=COMM, store=store)
        assert spread.values_by_step == pytest.approx(plan.values_by_step)

    # Enough rows for the backup's shortcuts, with most states a ghost of every rank.
    garnet = mk.load("garnet.npz")
    check_agrees(mk.solve(mk.load_share("garnet.npz", COMM)), mk.solve(garnet))

    # Tiny models leave some ranks with no states, and have transitions that end the episode.
    for seed in range(8):
        problem = oracle.random_problem(seed)
        solution = mk.solve(oracle.model_of(problem, discount=0.75), comm=COMM)
        assert oracle.distance(solution.values, oracle.best_values(problem, 0.75)) <= solution.error_bound
    ending = mk.from_arrays(
        [np.eye(9, k=1) + np.diag([0] * 8 + [1])], np.ones(9), terminal=range(1, 9), discount=0.5
    )
    check_agrees(mk.solve(ending, comm=COMM), mk.solve(ending))

    # The test wrote this checkpoint, on one process and without storing.
    assert mk.solve(share, checkpoint="progress").iterations == 1
    assert mk.solve(queues, comm=COMM, store=False, checkpoint="progress").iterations == 1
    assert not mk.solve(share, time_limit=0 if LAST else 1000).converged


def average():
    queues = mk.queueing_network(4)
    exact = mk.solve(queues, criterion="average")
    for options in ({"store": False}, {"store": True}, {"checkpoint": "gain"}, {"initial_values": exact}):
        solution = mk.solve(queues, criterion="average", comm=COMM, **options)
        assert (
            solution.converged
            and np.abs(solution.gain - exact.gain).max() <= solution.error_bound + exact.error_bound
        )
        assert solution.values == pytest.approx(
            mk.evaluate(queues, solution, criterion="average").values, abs=1e-4
        )
    assert mk.solve(queues, criterion="average", comm=COMM, checkpoint="gain").iterations <= 2

    answered = 0
    for seed in range(40):  # periodic, multichain and ending models among them
        model = oracle.model_of(oracle.random_problem(seed, ending=0.1 * (seed % 2)))
        exact = mk.solve(model, criterion="average")
        if np.ptp(exact.gain) > 1e-6:
            with pytest.raises(mk.ModelError, match="gain varies by state"):
                mk.solve(model, criterion="average", comm=COMM)
        else:
            solution, answered = mk.solve(model, criterion="average", comm=COMM), answered + 1
            assert solution.gain == pytest.approx(exact.gain, abs=2e-6)
            assert solution.values == pytest.approx(
                mk.evaluate(model, solution, criterion="average").values, abs=1e-5
            )
    assert 10 < answered < 40


def failures():
    def step(state, action, event):
        return state + (state == 29), 1.0

    model, grid = mk.from_dynamics(step, states=30, actions=2, discount=0.9), mk.worlds.hazard()
    for store in (True, False):
        with pytest.raises(mk.ModelError, match="state 29, action 0: the next state 30 is out of range"):
            mk.solve(model, comm=COMM, store=store)
    with pytest.raises(mk.ModelError, match=r"missing\.npz"):
        mk.load_share("missing.npz" if LAST else "queues.npz", COMM)
    with pytest.raises(mk.ModelError, match="different models or settings"):
        mk.solve(grid, comm=COMM, tol=0.1 if LAST else 0.2)
    with pytest.raises(mk.ModelError, match="out of step"):
        mk.solve(grid, comm=COMM, checkpoint="other" if LAST else None)
    with pytest.raises(mk.ModelError, match="criterion"):
        mk.solve(grid, comm=COMM, criterion="avg" if LAST else "total")
    with pytest.raises(mk.ModelError, match="discount 1 needs"):
        mk.solve(grid.with_discount(1), comm=COMM)
    with pytest.raises(ZeroDivisionError if LAST else RuntimeError):
        mk.solve(grid, comm=COMM, progress=lambda _: 1 / (not LAST))
    with pytest.raises(mk.NotConverged) as refusal:
        mk.solve(grid, comm=COMM, tol=1e-20)
    assert refusal.value.solution.values == pytest.approx(mk.solve(grid).values)
    with pytest.raises(mk.Interrupted) as stop, MPICommunicator(COMM).together():  # nested, as in the command
        mk.solve(grid, comm=COMM, progress=lambda _: LAST and os.kill(os.getpid(), signal.SIGINT))
    assert stop.value.solution.iterations == 1 and stop.value.solution.model is grid
    check_agrees(mk.solve(grid, comm=COMM), mk.solve(grid))  # the communicator is still usable


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    if COMM.rank == 0:
        print("passed")
