"""The shipped worlds against independently computed values."""

import numpy as np
import pytest

import mdpkit as mk


def assert_table(model, values, table):
    """`table` is the map's image, with None for a wall."""
    np.testing.assert_allclose(model.layout.image(values), np.array(table, float), rtol=1e-9, atol=2e-6)


@pytest.mark.parametrize(
    ("part", "settings"),
    [
        ("part1", {}),
        ("part1_variant_absorbing", {"goal": "absorbing"}),
        ("part1_variant_bump_costs", {"goal_bump_costs": True}),
        ("part2_terminal", {"goal": "terminal"}),
    ],
)
def test_robot(worlds, part, settings):
    for case in worlds["robot"][part].values():
        solution = mk.solve(mk.worlds.robot(discount=case["gamma"], **settings), tol=1e-7)
        assert len(solution.values) == 1060
        assert {cell: solution.value(cell) for cell in case["V_star"]} == pytest.approx(
            case["V_star"], abs=2e-6
        )
        assert solution.values.sum() == pytest.approx(case["V_star_sum"], rel=1e-9, abs=2e-4)


@pytest.mark.parametrize(("a", "b", "first_move"), [(0.9, 0.05, "right"), (0.8, 0.1, "up")])
def test_hazard(worlds, a, b, first_move):
    solution, case = mk.solve(mk.worlds.hazard(a, b)), worlds["hazard"][f"a={a},b={b}"]
    assert_table(solution.model, solution.values, case["V_star"])
    assert solution.start_value == pytest.approx(case["V_start"]) and solution.action((0, 2)) == first_move


def test_drift(worlds):
    model = mk.worlds.drift()
    assert_table(model, mk.solve(model).values, worlds["drift"]["reward_on_entry"]["V_star_table"])
    by_state, expected = (
        mk.solve(mk.worlds.drift(reward_on="state")),
        worlds["drift"]["variant_state_reward"],
    )
    assert {cell: by_state.value(cell) for cell in expected["V_star"]} == pytest.approx(
        expected["V_star"], abs=2e-6
    )


def test_circle(worlds):
    assert mk.solve(mk.worlds.circle()).values == pytest.approx(worlds["circle"]["V_star"], abs=2e-6)


@pytest.mark.parametrize("step", [0, -0.04])
@pytest.mark.parametrize(
    ("reading", "settings"),
    [
        ("optimal_slip", {}),
        ("optimal_slip_masked", {"only_available_moves": True}),
        ("optimal_deterministic_masked", {"only_available_moves": True, "slip": 0}),
        ("optimal_slip_4th_edition", {"reward_on": "entry"}),
        ("random_walker_masked", {"only_available_moves": True, "slip": 0}),
        ("variant_random_walker_with_bumps", {"slip": 0}),
    ],
)
def test_walker(worlds, step, reading, settings):
    model = mk.worlds.walker(step_reward=step, **settings)
    result = mk.evaluate(model, "uniform") if "random" in reading else mk.solve(model)
    assert_table(model, result.values, worlds["walker"][f"step={step}"][reading]["U"])
