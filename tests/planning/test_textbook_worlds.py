"""The textbook methods against the reference figures of the six studies."""

import numpy as np
import pytest
from pytest import approx

import mdpkit as mk

COMPASS = {"N": "up", "S": "down", "E": "right", "W": "left"}


def close(expected):
    return approx(expected, rel=2e-9, abs=1e-13)


def assert_cells(result, expected):
    assert {cell: result.value(cell) for cell in expected} == close(expected)


def by_cell(table, origin=0):
    """A table with its top row first, by the names of its cells."""
    rows = enumerate(reversed(table), origin)
    return {f"{x},{y}": entry for y, row in rows for x, entry in enumerate(row, origin) if entry is not None}


def assert_value_iteration(model, expected):
    steps = list(mk.iterate(model, mk.ValueIteration(threshold=expected["theta"]), start=True))
    assert steps[-1].iteration == len(steps) - 1 == expected["stop_sweep"]
    assert [steps[-2].change, steps[-1].change] == close(
        [expected["delta_before_stop"], expected["delta_at_stop"]]
    )
    best = mk.solve(model, mk.PolicyIteration())
    error = np.abs(steps[-1].values - best.values).max()
    assert error == approx(expected["max_error_at_stop"], rel=1e-7)
    assert error <= steps[-1].error_bound
    assert not steps[-1].converged
    return steps, best


def settling_sweep(model, best, tie):
    def greedy(result):
        return result.q >= result.q.max(axis=1, keepdims=True) - tie

    steps = mk.iterate(model, mk.ValueIteration(threshold=0, max_sweeps=150))
    return 1 + max(step.iteration for step in steps if (greedy(step) & ~greedy(best)).any())


ROBOTS = {
    "part1": {},
    "part1_variant_bump_costs": {"goal_bump_costs": True},
    "part2_terminal": {"goal": "terminal"},
}


@pytest.mark.parametrize("reading", ROBOTS)
def test_robot(worlds, reading):
    for expected in worlds["robot"][reading].values():
        model = mk.worlds.robot(discount=expected["gamma"], **ROBOTS[reading])
        steps, best = assert_value_iteration(model, expected)
        assert_cells(best, expected["V_star"])
        assert best.values.sum() == close(expected["V_star_sum"])
        assert_cells(steps[-1], expected["V_at_stop"])
        first = mk.iterate(model, mk.ValueIteration(threshold=0, max_sweeps=6))
        assert [step.change for step in first] == close(expected["delta_first_6"])
        if expected["gamma"] == 0.99:
            for sweep, values in expected["V_k"].items():
                assert_cells(steps[int(sweep)], values)
            assert steps[100].change == close(expected["delta_at_100"])
            assert settling_sweep(model, best, 1e-9) == expected["policy_settles_sweep"]


@pytest.mark.parametrize("reading", ROBOTS)
def test_robot_visits(worlds, reading):
    expected = worlds["robot"][reading]["gamma=0.99"]
    model = mk.worlds.robot(discount=0.99, **ROBOTS[reading])
    best = mk.solve(model, mk.PolicyIteration())
    visits = mk.expected_visits(model, best, start="1,1", until="48,12")
    assert visits.sum() - 1 == close(expected["expected_steps_to_goal_from_1,1"])
    wanted = expected["expected_visits_per_episode_until_goal"]
    assert {cell: visits[model.states.index(cell)] for cell in wanted} == close(wanted)
    arrival = mk.termination_chance(model, best, until="48,12", horizon=1000)
    assert arrival[model.states.index("1,1")] == close(expected["p_reach_goal_in_1000_steps_from_1,1"])


def test_robot_policy_first_repeats_long_before_it_settles():
    steps = mk.iterate(mk.worlds.robot(discount=0.99), mk.ValueIteration(threshold=0.1))
    changes = [step.policy_changes for step in steps]
    assert changes.index(0) + 1 == 66
    assert np.flatnonzero(changes)[-1] + 1 == 80


@pytest.mark.parametrize(("a", "key"), [(0.9, "a=0.9,b=0.05"), (0.8, "a=0.8,b=0.1")])
def test_hazard(worlds, a, key):
    expected, model = worlds["hazard"][key], mk.worlds.hazard(a)
    steps, best = assert_value_iteration(model, expected)
    assert_cells(steps[-1], by_cell(expected["V_at_stop"]))
    assert_cells(best, by_cell(expected["V_star"]))
    assert best.q_values("0,2") == close({COMPASS[way]: q for way, q in expected["Q_start"].items()})
    assert settling_sweep(model, best, 1e-9) == expected["policy_settles_sweep"]
    stricter = mk.solve(model, mk.ValueIteration(threshold=0.01 * 0.01 / 0.99))
    assert stricter.iterations == expected["stop_sweep_with_textbook_rule_eps_times_1_minus_gamma_over_gamma"]


def test_drift_value_iteration(worlds):
    expected, model = worlds["drift"]["reward_on_entry"], mk.worlds.drift()
    steps, best = assert_value_iteration(model, expected)
    assert steps[-1].backups == expected["vi_backups"]
    assert steps[-1].value("0,0") == close(expected["V_start_at_stop"])
    assert_cells(best, by_cell(expected["V_star_table"]))
    assert settling_sweep(model, best, 1e-12) == expected["policy_settles_sweep"]
    quality = [mk.evaluate(model, step, horizon=100).start_value for step in steps]
    assert quality == close(expected["vi_quality_by_sweep_ties_to_first_of_NSEW"])


@pytest.mark.parametrize("way", "NSEW")
@pytest.mark.parametrize("start", ["warm", "cold"])
def test_drift_policy_iteration(worlds, way, start):
    expected = worlds["drift"]["reward_on_entry"]["policy_iteration"][f"init={way},{start}"]
    model = mk.worlds.drift()
    method = mk.PolicyIteration(threshold=0.01, initial_policy=COMPASS[way], warm_start=start == "warm")
    steps = list(mk.iterate(model, method))
    assert [step.evaluation_sweeps for step in steps] == expected["inner_sweeps"]
    assert (steps[-1].iteration, steps[-1].backups) == (expected["iterations"], expected["backups"])
    assert mk.evaluate(model, steps[-1], horizon=100).start_value == close(
        expected["final_quality_100_steps"]
    )


def test_circle(worlds):
    expected, model = worlds["circle"], mk.worlds.circle()

    def table(key):
        return np.column_stack([expected[key]["cw"], expected[key]["ccw"]])

    def greedy(step):
        short = {"clockwise": "cw", "counter-clockwise": "ccw"}
        return ["|".join(short[action] for action in step.greedy_actions(state)) for state in model.states]

    steps = list(mk.iterate(model, mk.ValueIteration(threshold=0, max_sweeps=100)))
    assert [step.values.tolist() for step in steps[:3]] == [expected[f"V_{k}"] for k in (1, 2, 3)]
    assert steps[99].values == close(expected["V_star"])
    assert (steps[2].q == table("Q_3_published")).all()
    assert greedy(steps[2]) == expected["policy_published"]
    *_, third = mk.iterate(model, mk.QIteration(max_sweeps=3))
    assert (third.q == table("Q_3_q_iteration")).all()
    assert greedy(third) == expected["policy_q_iteration"]
    assert mk.q_from_values(model, expected["V_star"]) == close(table("Q_star"))
    assert mk.values_from_q(model, table("Q_star")) == close(expected["V_star"])
    assert mk.evaluate(model, "clockwise").values == close(expected["V_always_clockwise"])
