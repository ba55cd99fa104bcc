"""Each criterion's default solver against brute force over all policies."""

import oracle
import pytest
from oracle import NEARLY_ONE, distance

import mdpkit as mk
from mdpkit.planning.fast import iteration

SERIES_ERROR = 1e-40  # of taking a discount near 1 for 1


@pytest.fixture(params=["elimination first", "sweeps first"], autouse=True)
def either_path(request, monkeypatch):
    if request.param == "sweeps first":
        monkeypatch.setattr(iteration, "TINY_MODEL", 0)


@pytest.mark.parametrize("discount", [0, 0.3, 0.9, 0.999, 1 - 1e-7])
def test_discounted(discount):
    for seed in range(30):
        scale = [1, 1e-12, 1e9][seed % 3]
        rewards = [scale * reward for reward in (-3, -1, 0, 0.1, 2)]
        problem = oracle.random_problem(seed, rewards, ending=0.15 * (seed % 2), most_states=4)
        model, exact = oracle.model_of(problem, discount=discount), oracle.best_values(problem, discount)
        solution = mk.solve(model)
        assert solution.converged
        assert distance(solution.values, exact) <= solution.error_bound
        size = float(max(map(abs, exact)))
        assert solution.error_bound <= max(1e-6 * min(1, size), 2e-14 * size / (1 - discount))
        earned = oracle.policy_values(problem, solution.policy, discount)
        assert distance(solution.values, earned) <= solution.error_bound

        early = mk.solve(model, time_limit=0)
        assert distance(early.values, exact) <= early.error_bound


@pytest.mark.parametrize(
    "rewards", [(-3, -1, -0.25), (-1, 0, 0, 0), (-4, -3, -1, 0, 0, 0.5, 2), (0, 0, 0, 1)]
)
def test_total(rewards):
    solved = 0
    for seed in range(60):
        problem = oracle.random_problem(seed, rewards, ending=0.25, most_states=4)
        exact = oracle.best_values(problem, NEARLY_ONE)
        model = oracle.model_of(problem, discount=1)
        if any(oracle.gain_and_bias(exact)[0]):
            with pytest.raises(mk.ModelError, match="unbounded in the loop through state"):
                mk.solve(model)
            continue
        try:
            solution = mk.solve(model)
        except mk.ModelError as error:
            assert "undefined" in str(error)
            assert min(rewards) < 0 < max(rewards)
            continue
        solved += 1
        assert solution.converged
        assert solution.error_bound <= 1e-6
        assert distance(solution.values, exact) <= solution.error_bound + SERIES_ERROR
        earned = oracle.policy_values(problem, solution.policy, NEARLY_ONE)
        assert distance(solution.values, earned) <= solution.error_bound + SERIES_ERROR
    assert solved > 20


@pytest.mark.parametrize("ending", [0, 0.1])
@pytest.mark.parametrize("rewards", [(-3, -1, 0, 0.5, 2), (0, 0, 1)])
def test_average(rewards, ending):
    for seed in range(60):
        problem = oracle.random_problem(seed, rewards, ending, most_states=4)
        solution = mk.solve(oracle.model_of(problem), criterion="average")
        best_gain, _ = oracle.gain_and_bias(oracle.best_values(problem, NEARLY_ONE))
        assert solution.converged
        assert distance(solution.gain, best_gain) <= solution.error_bound <= 1e-6
        gain, bias = oracle.gain_and_bias(oracle.policy_values(problem, solution.policy, NEARLY_ONE))
        assert gain == best_gain
        assert distance(solution.values, bias) < 1e-6
