import tracemalloc
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from oracle import END, distance, model_of, policies, random_problem
from pytest import approx

import mdpkit as mk
from mdpkit.planning import backward_induction

# Stay and earn 1 a step, or cash in for 2.5: which is better depends on the steps left.
CASH_IN = [[(1, {0: 1}), (2.5, {END: 1})]]


def plan_values(problem, plan, discount, final):
    values = list(map(Fraction, final))
    for policy in reversed(plan):
        chosen = (problem[state][action] for state, action in enumerate(policy))
        values = [
            Fraction(reward)
            + Fraction(discount) * sum(Fraction(p) * values[t] for t, p in moves.items() if t != END)
            for reward, moves in chosen
        ]
    return values


@pytest.mark.parametrize("seed", range(30))
def test_against_every_plan(seed):
    problem, discount, minimize = random_problem(seed, most_states=3), [1, 0.9][seed % 2], seed % 3 == 0
    steps, final = 3 if len(problem) < 3 else 2, np.random.default_rng(seed).normal(size=len(problem))
    every = (plan_values(problem, plan, discount, final) for plan in product(policies(problem), repeat=steps))
    exact = [(min if minimize else max)(column) for column in zip(*every, strict=True)]
    model = model_of(problem, discount=discount, minimize=minimize)
    solution = mk.solve(model, horizon=steps, terminal_values=final, all_steps=seed % 4 == 0)
    assert solution.converged
    assert distance(solution.values, exact) <= solution.error_bound < 1e-12
    assert plan_values(problem, solution.policy_by_step, discount, final) == exact
    assert (solution.values_by_step[[0, -1]] == [solution.values, final]).all()
    assert mk.values_from_q(model, solution.q) == approx(solution.values)
    assert mk.evaluate(model, solution).values == approx(solution.values)


@pytest.mark.parametrize("worth_keeping", [0, 100])
def test_later_steps(monkeypatch, worth_keeping, both_ways):
    monkeypatch.setattr(backward_induction, "WORTH_KEEPING", worth_keeping)
    solution = mk.solve(model_of(CASH_IN), horizon=3)
    assert [solution.at(step).value(0) for step in range(3)] == [4.5, 3.5, 2.5]
    assert [solution.at(step).optimal_actions(0) for step in range(3)] == [[0], [0], [1]]
    assert solution.at(1).at(1).horizon == 1
    with pytest.raises(mk.ModelError, match="step is 3"):
        solution.at(3)


def test_a_plan_is_followed_step_by_step():
    model = model_of(CASH_IN)
    plan = mk.solve(model, horizon=3)
    assert mk.evaluate(model, plan).value(0) == 4.5
    assert mk.evaluate(model, plan.policy, horizon=3).value(0) == 3
    assert mk.simulate(model, plan, episodes=1).path().actions == [0, 0, 1]
    assert mk.termination_chance(model, plan).tolist() == [1]
    assert mk.termination_chance(model, plan, horizon=2).tolist() == [0]
    assert mk.expected_visits(model, plan).tolist() == [4]
    with pytest.raises(mk.ModelError, match="own horizon"):
        mk.evaluate(model, plan, horizon=5)


def test_frozen_lake_within_its_time_limit():
    model = mk.from_gymnasium(pytest.importorskip("gymnasium").make("FrozenLake-v1"), discount=1)
    assert mk.solve(model, horizon=100).value(0) == approx(0.744190, abs=1e-6)


def test_a_horizon_is_so_many_sweeps():
    model = mk.worlds.hazard()
    assert (
        mk.solve(model, horizon=5).values == mk.solve(model, mk.ValueIteration(max_sweeps=5)).values
    ).all()


def test_values_alone_need_little_memory():
    model = mk.worlds.robot(discount=1)
    mk.solve(model, horizon=500)
    tracemalloc.start()
    mk.solve(model, horizon=2000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 8 * len(model.states)


def test_a_long_horizon_stops_when_nothing_changes():
    solution = mk.solve(mk.worlds.circle(), horizon=10**15)
    assert solution.converged
    assert solution.iterations < 100
    assert solution.value(1) == approx(4185.934975)
    with pytest.raises(mk.ModelError, match="too many to keep"):
        _ = solution.policy_by_step


def test_a_time_limit_gives_a_bound_for_the_whole_horizon():
    solution = mk.solve(model_of(CASH_IN), horizon=1000, time_limit=0)
    assert not solution.converged
    assert abs(solution.value(0) - 1001.5) <= solution.error_bound < np.inf


def test_saved_and_loaded(tmp_path):
    mk.save(mk.solve(model_of(CASH_IN), horizon=3, terminal_values={0: 9}), tmp_path / "plan.npz")
    assert mk.load(tmp_path / "plan.npz").at(2).value(0) == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "horizon is 0"),
        ({"horizon": 2.5}, "horizon is 2.5"),
        ({"terminal_values": 1}, "need a horizon"),
        ({"horizon": 2, "terminal_values": [1, 2]}, "terminal_values has shape"),
        ({"horizon": 2, "criterion": "average"}, "average"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.solve(model_of(CASH_IN), **options)
