"""The average criterion on every form of the operator, from a warm start and from a checkpoint."""

import numpy as np
import pytest

import mdpkit as mk


def solve(model, **options):
    return mk.solve(model, criterion="average", **options)


def cycle(n):
    return mk.from_dynamics(lambda s, a, e: ((s + 1) % n, 1.0 * (s == 0)), states=n, actions=1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: mk.queueing_network(5),
        lambda: mk.perishable_inventory(max_order=4),
        lambda: cycle(2),
        lambda: cycle(30),
    ],
)
def test_unstored_agrees_with_stored(make):
    model = make()
    exact, solution = solve(model, store=True), solve(model, store=False)
    assert solution.converged and solution.model is model
    assert np.abs(solution.gain - exact.gain).max() <= solution.error_bound + exact.error_bound <= 2e-6
    assert solution.values == pytest.approx(
        mk.evaluate(model, solution, criterion="average").values, abs=1e-4
    )
    assert solution.action(state := model.states[1]) in solution.optimal_actions(state)


def test_the_gain_of_a_cycle_and_of_episodes_that_end():
    assert solve(cycle(7), store=False).start_value == pytest.approx(1 / 7)
    ending = mk.from_dynamics(
        lambda s, a, e: (s + e, 1.0), states=4, actions=1, probabilities=[0.5, 0.5], terminal=lambda s: s == 3
    )
    solution = solve(ending, store=False)
    assert solution.gain.tolist() == [0] * 4 and solution.values == pytest.approx([6, 4, 2, 0])


@pytest.mark.parametrize("terminal", [None, lambda s: s == 0])
def test_a_gain_that_varies_is_refused_unless_stored(terminal):
    def step(s, a, e):
        return (s if s in (0, 49) else s + 2 * e - 1), 1.0 * (s == 49)

    model = mk.from_dynamics(step, states=50, actions=1, probabilities=[0.5, 0.5], terminal=terminal)
    with pytest.raises(mk.ModelError, match=r"gain varies by state.*store=True"):
        solve(model, store=False)
    assert solve(model, store=True).gain == pytest.approx(np.arange(50) / 49, abs=1e-6)


@pytest.mark.parametrize("store", [True, False])
def test_warm_starts_and_checkpoints(store, tmp_path):
    queues, path = mk.queueing_network(5), tmp_path / "progress"
    cold = solve(queues, store=store)
    assert not solve(queues, store=store, checkpoint=path, time_limit=0).converged
    for solution in (
        solve(queues, store=store, checkpoint=path),
        solve(queues, store=store, initial_values=1e290),
    ):
        assert solution.gain == pytest.approx(cold.gain, abs=1e-6)
    for solution in (
        solve(queues, store=not store, checkpoint=path),
        solve(queues, store=store, initial_values=cold),
    ):
        assert solution.converged and solution.iterations < cold.iterations / 2
    with pytest.raises(mk.ModelError, match="another model"):
        mk.solve(queues, checkpoint=path)


@pytest.mark.parametrize("offset", [1e6, 1e9])
def test_rewards_with_a_large_common_part(offset):
    model = mk.from_dynamics(
        lambda s, a, e: ((2 * s + e + a) % 500, offset + np.sin(1.0 * s)),
        states=500,
        actions=2,
        probabilities=[0.5, 0.5],
    )
    exact, solution = solve(model, store=True), solve(model, store=False)
    assert solution.converged and solution.iterations < 30
    assert solution.values == pytest.approx(exact.values, abs=1e-12 * offset + 1e-5)


def test_a_cost_that_takes_a_billion_steps_to_repay():
    def step(s, a, e):
        return (0, -1e6) if a == 1 else (1 + (2 * s + e) % 19, -0.001)

    solution = solve(
        mk.from_dynamics(step, states=20, actions=2, probabilities=[0.5, 0.5], terminal=lambda s: s == 0),
        store=False,
    )
    assert not solution.gain.any() and solution.values[1:] == pytest.approx(-1e6)


def test_two_classes_that_both_earn_more_than_the_way_between_them():
    def step(s, a, e):
        return (0, 1.0) if s == 0 else (s, 2.0) if s == 999 else (s + 2 * e - 1, 0.0)

    with pytest.raises(mk.ModelError, match="gain varies"):
        solve(mk.from_dynamics(step, states=1000, actions=1, probabilities=[0.5, 0.5]), store=False)
