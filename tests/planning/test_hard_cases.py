"""Small inputs on which solvers go wrong, and published values at discount 1."""

from fractions import Fraction

import numpy as np
import pytest
from oracle import END, model_of

import mdpkit as mk


def solved(problem, discount, **options):
    return mk.solve(model_of(problem, discount=discount), **options)


def machine(scale=1.0, trap=False):
    new, worn = [(0, {0: 0.7, 1: 0.3})], [(2, {1: 0.6, 2: 0.4}), (5, {0: 0.8, 1: 0.2}), (12, {0: 1})]
    problem = [new, worn, [(15, {0: 1})]]
    if trap:
        problem = [[*new, (0, {3: 1})], *problem[1:], [(1e9, {3: 1})]]
    problem = [[(scale * cost, moves) for cost, moves in actions] for actions in problem]
    return model_of(problem, discount=0.95, minimize=True)


MACHINE_COSTS = np.array([1900 / 73, 6700 / 219, 2900 / 73])


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize(
    ("problem", "discount", "values", "policy"),
    [
        (
            [[(1, {0: 0.6, 1: 0.4})], [(2, {0: 0.4, 1: 0.6})]],
            0.99,
            [150 - 0.5 / 0.802, 150 + 0.5 / 0.802],
            [0, 0],
        ),
        ([[(1000, {1: 1}), (0, {2: 1})], [(0, {1: 1})], [(2, {2: 1})]], 0.999, [1998, 0, 2000], [1, 0, 0]),
        ([[(1, {1: 1})], [(1, {0: 1})]], 0.9, [10, 10], [0, 0]),
        ([[(0, {1: 1})], [(0, {0: 1})]], 0.9, [0, 0], [0, 0]),
        ([[(0, {1: 1})], [(0, {0: 1})]], 1, [0, 0], [0, 0]),
        ([[(3, {0: 1})]], 0, [3], [0]),
        ([[(0.3, {0: 1}), (0.1 + 0.2, {0: 1})]], 0.9, [3], None),
        ([[(0.0001, {0: 0.9999, END: 0.0001})]], 1, [1], [0]),
        ([[(2**-50, {0: 1 - 2**-50, END: 2**-50})]], 1, [1], [0]),
        ([[(-1, {0: 1}), (-1, {1: 1})], [(-1, {0: 1}), (-1, {1: 0.5, END: 0.5})]], 1, [-3, -2], [1, 1]),
        ([[(0, {0: 1}), (1, {END: 1})]], 1, [1], [1]),
        ([[(0, {0: 1}), (-1, {END: 1})]], 1, [0], [0]),
        ([[(-1e-12, {0: 1}), (-5, {END: 1})]], 1, [-5], [1]),
        ([[(3, {1: 1})], [(-4, {0: 1}), (-2, {END: 1})]], 1, [1, -2], [0, 1]),
    ],
)
def test_values_and_policy(problem, discount, values, policy):
    solution = solved(problem, discount)
    assert solution.converged
    assert solution.values == pytest.approx(values, abs=min(1e-6, solution.error_bound + 1e-11))
    assert policy is None or solution.policy.tolist() == policy


@pytest.mark.parametrize(("scale", "trap"), [(1, False), (1e-12, False), (1, True), (1e200, False)])
def test_the_scale_of_rewards_does_not_matter(scale, trap):
    solution = mk.solve(machine(scale, trap))
    assert solution.values[:3] / scale == pytest.approx(MACHINE_COSTS, abs=1e-6)
    assert solution.policy[:3].tolist() == [0, 1, 0]


def test_a_huge_penalty_spoils_nothing_in_a_large_model():
    rng = np.random.default_rng(0)
    problem = [
        [(rng.normal(), dict.fromkeys(rng.choice(300, 4, replace=False).tolist(), 0.25)) for _ in range(3)]
        for _ in range(300)
    ]
    plain = solved(problem, 0.99)
    trapped = solved([*([*actions, (0, {300: 1})] for actions in problem), [(-1e9, {300: 1})]], 0.99)
    assert trapped.values[:300] == pytest.approx(plain.values, abs=3e-6)


def test_a_tolerance_below_float64_raises_with_the_result():
    with pytest.raises(mk.NotConverged, match="float64") as caught:
        mk.solve(machine(), tol=1e-18)
    partial = caught.value.solution
    assert not partial.converged
    assert np.abs(partial.values - MACHINE_COSTS).max() <= partial.error_bound < 1e-9


@pytest.mark.parametrize("tol", [0, -1, float("nan"), "small"])
def test_a_bad_tolerance_is_refused(tol):
    with pytest.raises(mk.ModelError, match="tol"):
        mk.solve(machine(), tol=tol)


def test_a_missing_discount_is_refused():
    with pytest.raises(mk.ModelError, match="no discount"):
        mk.solve(machine().with_discount(None))


def test_ctrl_c_keeps_the_result_so_far():
    def press(progress):
        raise KeyboardInterrupt

    with pytest.raises(mk.Interrupted) as caught:
        mk.solve(machine(), progress=press)
    partial = caught.value.solution
    assert not partial.converged
    assert np.abs(partial.values - MACHINE_COSTS).max() <= partial.error_bound


def test_ties_are_shown():
    square = [
        [(-1, {1: 1}), (-1, {2: 1}), (-1, {0: 1})],
        [(-1, {1: 1}), (-1, {END: 1}), (-1, {0: 1})],
        [(-1, {END: 1}), (-1, {2: 1}), (-1, {0: 1})],
    ]
    solution = solved(square, 1)
    assert solution.value(0) == pytest.approx(-2, abs=1e-12)
    assert solution.optimal_actions(0) == [0, 1]


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ([[(0, {1: 1})], [(1, {1: 1}), (5, {END: 1})]], "unbounded in the loop through state 1:.*rises"),
        ([[(2, {1: 1})], [(-1, {0: 1}), (0, {END: 1})]], "unbounded in the loop through states 0, 1:.*rises"),
        ([[(0, {1: 1}), (0, {END: 1})], [(-1, {1: 1})]], "unbounded in the loop through state 1:.*falls"),
        ([[(1, {1: 1})], [(-1, {0: 1}), (0, {END: 1})]], "undefined in the loop through states 0, 1"),
    ],
)
def test_a_loop_without_a_value_is_named(problem, message):
    with pytest.raises(mk.ModelError, match=message):
        solved(problem, 1)


@pytest.mark.parametrize("risky_door", [False, True])
def test_a_policy_that_could_dawdle_for_aeons_still_ends(risky_door):
    """A long corridor whose steps are free and slip one time in ten. Its far end is the only way out."""
    length = 12_000
    problem = [
        [(0, {s + 1: 0.9, max(s - 1, 0): 0.1}), (0, {s + 1: 0.1, max(s - 1, 0): 0.9})] for s in range(length)
    ]
    if risky_door:
        problem += [[(0, {length + 1: 0.5, END: 0.25, length - 1: 0.25})], [(1, {END: 1})]]
    else:
        problem += [[(1, {END: 1})]]
    solution = solved(problem, 1)
    assert solution.values[:length] == pytest.approx(2 / 3 if risky_door else 1, abs=solution.error_bound)
    assert solution.error_bound <= 1e-6
    assert not solution.policy.any()


def test_a_loop_that_costs_less_than_rounding_is_still_left():
    chain = [[(-1e-20, {s: 1}), (-1, {s + 1: 1})] for s in range(12_000)]
    solution = solved([*chain, [(0, {END: 1})]], 1)
    assert solution.values == pytest.approx(np.arange(-12_000, 1), abs=solution.error_bound)
    assert solution.policy[:-1].all()


def test_average_of_periodic_and_multichain_models():
    swap = solved([[(0, {1: 1})], [(2, {0: 1})]], None, criterion="average")
    assert swap.gain == pytest.approx([1, 1])
    assert swap.values == pytest.approx([-0.5, 0.5])
    fork = [[(100, {1: 1}), (0, {1: 0.5, 2: 0.5})], [(1, {1: 1})], [(3, {2: 1})]]
    solution = solved(fork, None, criterion="average")
    assert solution.gain == pytest.approx([2, 1, 3])
    assert solution.optimal_actions(0) == [1]
    assert mk.solve(machine(), criterion="average").gain == pytest.approx([15 / 11] * 3)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("consensus-most-steps", "75"),
        ("consensus-fewest-steps", "48"),
        ("consensus-disagree", "13/120"),
        ("firewire-least-time", "541/4"),
        ("wlan-most-cost", "5852200/209"),
        ("zeroconf-least-chance", "6859/3250206859"),
        ("haddad-monmege-20", "7/10"),
        ("haddad-monmege-100", "7/10"),
    ],
)
def test_published_totals(shared, name, value):
    solution = mk.solve(mk.load(shared / "total-reward" / f"{name}.csv", discount=1))
    assert abs(solution.value("0") - Fraction(value)) <= solution.error_bound <= 1e-6
    assert solution.value("0") == pytest.approx(float(Fraction(value)), rel=1e-7)
