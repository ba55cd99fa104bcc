import logging
from itertools import islice

import numpy as np
import pytest
from pomdp_oracle import random_pomdp
from scipy.optimize import linprog

import mdpkit as mk
from mdpkit.pomdp import hsvi, incremental_pruning, informed, pruning, solving
from mdpkit.pomdp.baselines import qmdp_vectors
from mdpkit.pomdp.simplex import maximise, room_for_program

TIGER_95 = 19.371368374


def classic_tiger():
    return mk.worlds.tiger(episodic=False, discount=0.95)


@pytest.mark.parametrize("seed", range(16))
def test_a_horizon_is_solved_exactly_at_every_belief(seed):
    dense = random_pomdp(seed, discount=[1.0, 0.9][seed // 8], ending=0.1 * (seed % 3))
    solution = mk.solve(dense.model, horizon=4)
    assert solution.converged
    assert solution.lower <= dense.value(dense.model.start, 4) <= solution.upper
    for step, belief in enumerate(np.random.default_rng(seed).dirichlet(np.ones(len(dense.model.states)), 4)):
        assert solution.value(belief, step) == pytest.approx(dense.value(belief, 4 - step), abs=1e-7)
        q = solution.q_values(belief, step)
        assert q[solution.action(belief, step)] == pytest.approx(solution.value(belief, step), abs=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_an_unfinished_horizon_still_has_true_bounds(seed):
    dense = random_pomdp(seed, discount=1.0)
    truth = dense.value(dense.model.start, 4)
    for iterate in islice(incremental_pruning.iterates(dense.model, 4), 0, 40, 8):
        solution = iterate.solution()
        assert solution.lower <= truth <= solution.upper
        assert dense.sign * solution.value() <= dense.sign * truth + 1e-9


def test_vectors_that_outgrow_memory_end_the_exact_steps(monkeypatch):
    monkeypatch.setattr(incremental_pruning, "MAX_NUMBERS", 100)
    solution = mk.solve(classic_tiger(), horizon=10)
    assert not solution.converged
    assert solution.lower <= 6.693368432 <= solution.upper


def test_the_tiger_over_ten_steps_needs_27_vectors(both_ways):
    solution = mk.solve(classic_tiger(), horizon=10)
    assert solution.value() == pytest.approx(6.693368431750726, abs=1e-9)
    assert len(solution.vectors) == 27


@pytest.mark.parametrize("seed", range(24))
def test_both_bounds_hold_at_every_moment_and_meet(seed):
    discount, ending = [(0.5, 0), (0.6, 0.1), (1.0, 0.4)][seed % 3]
    dense = random_pomdp(seed, discount, ending, most_states=3)
    tail = (discount * (1 - ending)) ** 32 * 10
    reference = mk.solve(dense.model, horizon=32, tol=1e-4)
    for iterate in hsvi.iterates(dense.model, 1e-5):
        bounds = iterate.solution.__self__  # without the work of making each solution
        low, high = sorted((dense.sign * bounds.lower, dense.sign * bounds.upper))
        assert low <= reference.upper + tail and reference.lower - tail <= high
    solution = iterate.solution()
    assert solution.converged and solution.error_bound <= 1e-5
    assert solution.value() == pytest.approx(solution.upper if dense.sign < 0 else solution.lower, abs=1e-9)
    if (graph := solution.policy_graph()).exact:
        assert dense.graph_value(graph) == pytest.approx(solution.value(), abs=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_informed_bounds_fall_and_stay_above_the_value(seed):
    model = random_pomdp(2 * seed, 0.6, ending=0.1 * (seed % 2)).model
    truth, q = mk.solve(model, horizon=32, tol=1e-2), np.ascontiguousarray(qmdp_vectors(model, None).T)
    beliefs = np.vstack((np.eye(len(q)), model.start))
    for sweeps in (informed.fast_sweeps, informed.tighter_sweeps):
        for sweep in islice(sweeps(model.dynamics, q, model.mdp.can_end), 30):
            assert (sweep.informed.q <= q + 1e-12).all()
            q = sweep.informed.q
            assert ((beliefs @ q).max(axis=1) >= (beliefs @ truth.vectors.T).max(axis=1) - 1e-5).all()


@pytest.mark.parametrize("seed", range(4))
def test_bounds_hold_on_more_states_than_the_linear_program_takes(seed, monkeypatch):
    monkeypatch.setattr(hsvi, "WORK_BEFORE_TIGHTER_BOUND", 1)
    dense = random_pomdp(seed, 0.1, most_states=30)
    solution = mk.solve(dense.model, tol=1e-7)
    truth = dense.value(dense.model.start, 5)
    assert solution.converged and solution.lower - 5e-5 <= truth <= solution.upper + 5e-5


def test_the_episodic_tiger_opens_at_a_lead_of_three():
    tiger = mk.worlds.tiger()
    solution = mk.solve(tiger)
    assert solution.converged and solution.lower - 1e-9 <= 5.159919028 <= solution.upper + 1e-9
    actions = [solution.action(belief) for belief in tiger.filter([("listen", "hear-left")] * 3)]
    assert actions == ["listen", "listen", "listen", "open-right"]
    graph = solution.policy_graph()
    assert graph.exact and len(graph) == len(solution.vectors) == 7
    assert graph.successors(graph.successors(0)["hear-left"])["hear-right"] == 0


@pytest.mark.parametrize("accuracy", [0.6, 0.7, 0.85, 0.99, 1])
def test_free_listening_tends_to_the_prize_and_still_opens_a_door(accuracy):
    tiger = mk.worlds.tiger(listen_cost=0, accuracy=accuracy)
    solution = mk.solve(tiger)
    assert solution.converged and 10 - 1e-6 <= solution.lower <= 10 <= solution.upper
    assert (mk.simulate(tiger, solution, episodes=50, seed=0).returns == 10).all()


@pytest.mark.parametrize(("listen_cost", "value"), [(0, 0), (1, -45)])
def test_listening_that_tells_nothing(listen_cost, value):
    solution = mk.solve(mk.worlds.tiger(accuracy=0.5, listen_cost=listen_cost))
    assert solution.converged and solution.lower <= value <= solution.upper


@pytest.mark.parametrize("discount", [0, 0.9, 1])
def test_a_perfect_sensor_gives_the_mdps_values(discount):
    grid = mk.worlds.walker(discount=discount)
    model = mk.with_sensor(grid, lambda action, state: state)
    assert mk.solve(model).value() == pytest.approx(mk.solve(grid).start_value, abs=2e-6)
    one_sided = mk.with_sensor(grid.with_start("3,3"), lambda action, state: state)
    for horizon in (1, 2):
        expected = mk.solve(grid, horizon=horizon).value("3,3")
        assert mk.solve(one_sided, horizon=horizon).value() == pytest.approx(expected)


def test_qmdp_overestimates_and_says_so():
    solution = mk.solve(classic_tiger(), mk.QMDP())
    assert solution.vectors == pytest.approx(np.array([[189, 189], [90, 200], [200, 90]]), abs=1e-5)
    assert solution.lower <= TIGER_95 <= solution.upper and not solution.converged


def test_a_time_limit_and_ctrl_c_give_true_bounds():
    def interrupt(progress):
        if progress.iterations == 150:
            raise KeyboardInterrupt

    with pytest.raises(mk.Interrupted) as stopped:
        mk.solve(classic_tiger(), progress=interrupt)
    for solution in (stopped.value.solution, mk.solve(classic_tiger(), time_limit=0)):
        assert not solution.converged and solution.lower <= TIGER_95 <= solution.upper
        assert solution.action() == "listen"


def test_the_default_limit_tells_what_gap_is_left(monkeypatch, caplog):
    monkeypatch.setattr(solving, "DEFAULT_TIME_LIMIT", 0)
    with caplog.at_level(logging.WARNING, "mdpkit"):
        assert not mk.solve(classic_tiger()).converged
    assert "gap of 209" in caplog.text


def test_running_out_of_memory_or_digits_ends_the_search(monkeypatch):
    solution = mk.solve(mk.worlds.tiger(), tol=1e-30, time_limit=np.inf)
    assert not solution.converged and solution.error_bound < 1e-7
    monkeypatch.setattr(hsvi, "MAX_BYTES", 0)
    assert not mk.solve(classic_tiger(), time_limit=np.inf).converged


def test_a_huge_penalty_does_not_spoil_the_tolerance():
    def value_at_a_lead_of(lead):  # by the gambler's ruin
        wrong = 1 / (1 + (0.85 / 0.15) ** lead)
        return 10 * (1 - wrong) - 1e9 * wrong - lead * (1 - 2 * wrong) / 0.7

    solution = mk.solve(mk.worlds.tiger(penalty=1e9))
    assert (
        solution.lower <= max(map(value_at_a_lead_of, range(30))) <= solution.upper <= solution.lower + 1e-6
    )


def test_a_value_of_0_is_reached():
    solution = mk.solve(mk.worlds.tiger(listen_cost=0, accuracy=0.5, discount=0.9))
    assert solution.converged and solution.lower <= 0 <= solution.upper


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_scale_of_the_rewards_does_not_matter(scale):
    solution = mk.solve(mk.worlds.tiger(listen_cost=scale, prize=10 * scale, penalty=100 * scale))
    assert solution.converged and solution.value() / scale == pytest.approx(5.159919028, rel=2e-6)


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"discount": None}, {}, "no discount"),
        ({"episodic": False}, {}, "even if the state were visible"),
        ({}, {"tol": 0}, "tol is 0"),
        ({}, {"horizon": 0}, "horizon is 0"),
        ({}, {"horizon": 10**9}, "limit"),
        ({}, {"criterion": "average"}, "total reward"),
        ({}, {"method": mk.ValueIteration()}, "not a method for POMDPs"),
    ],
)
def test_bad_requests_are_explained(settings, options, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.solve(mk.worlds.tiger(**settings), **options)


@pytest.mark.parametrize("seed", range(20))
def test_the_simplex_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(1, 8), rng.integers(1, 30)
    program = room_for_program(rows, columns)
    program.loads[:] = rng.integers(0, 3, (rows, columns))  # with many ties
    program.loads[rng.integers(rows, size=columns), range(columns)] = 2
    program.gains[:] = rng.random(columns)
    maximise(program, rows, columns, 1e-12, 100)
    best = -linprog(-program.gains, program.loads, np.ones(rows)).fun
    assert program.amounts @ np.append(program.gains, 0)[program.basis] == pytest.approx(best)
    assert program.prices.sum() == pytest.approx(best)


@pytest.mark.parametrize("seed", range(5))
def test_pruning_keeps_just_the_vectors_that_are_best_somewhere(seed):
    vectors = np.random.default_rng(seed).normal(size=(25, 3))

    def lead(row):
        behind = np.column_stack((np.delete(vectors, row, axis=0) - vectors[row], np.ones(24)))
        bounds = [(0, 1)] * 3 + [(None, None)]
        return -linprog([0, 0, 0, -1], behind, np.zeros(24), [[1, 1, 1, 0]], [1], bounds).fun

    assert pruning.needed(vectors, 1e-12).tolist() == [row for row in range(25) if lead(row) > 0]
