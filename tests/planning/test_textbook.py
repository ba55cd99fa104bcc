import gc
import weakref
from fractions import Fraction
from itertools import islice, pairwise

import numpy as np
import pytest
from oracle import END, NEARLY_ONE, best_values, distance, model_of, policy_values, random_problem
from pytest import approx
from scipy import sparse

import mdpkit as mk
from mdpkit.planning import step_log

METHODS = {
    "value": mk.ValueIteration(),
    "in place": mk.ValueIteration(in_place=True),
    "q": mk.QIteration(),
    "policy": mk.PolicyIteration(),
    "modified": mk.ModifiedPolicyIteration(sweeps=3),
    "program": mk.LinearProgram(),
}
ROUGH = [
    mk.ValueIteration(0.5, initial_values=7),
    mk.ValueIteration(0.5, in_place=True),
    mk.QIteration(0.5, initial_q=-4),
    mk.PolicyIteration(0.5),
    mk.PolicyIteration(0.5, warm_start=False),
    mk.PolicyIteration(initial_policy=0),
    mk.ModifiedPolicyIteration(0.5, sweeps=2),
]
every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
TINY = Fraction(1, 10**40)  # how far the oracle's values at NEARLY_ONE may be from those at 1


def machine(examples, scale=1.0):
    rows = [line.split(",") for line in (examples / "machine.csv").read_text().splitlines()]
    table = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    return [row | {"cost": float(row["cost"]) * scale} for row in table]


def finite_at_discount_one(seed):
    """A random problem, its model and its values, or None if the default solver finds some unbounded."""
    problem = random_problem(
        seed, rewards=[(-3, -1, 0, 0), (0, 0, 0, 1), (-2, 0, 0, 1)][seed % 3], ending=0.25
    )
    model = model_of(problem, discount=1)
    try:
        mk.solve(model)
    except mk.ModelError:
        return None
    return problem, model, best_values(problem, NEARLY_ONE)


@pytest.mark.parametrize("seed", range(30))
def test_every_method_meets_its_bound(seed):
    problem, discount = random_problem(seed, most_states=4), [0, 0.5, 0.9][seed % 3]
    exact, model = best_values(problem, discount), model_of(problem, discount=discount)
    for method in METHODS.values():
        solution = mk.solve(model, method)
        assert solution.converged
        assert distance(solution.values, exact) <= solution.error_bound <= 1e-6
        assert policy_values(problem, solution.policy, discount) == exact


@pytest.mark.parametrize("seed", range(20))
def test_the_bound_holds_after_every_update(seed):
    problem = random_problem(seed, most_states=4, ending=0.15 * (seed % 2))
    exact, model = best_values(problem, 0.75), model_of(problem, discount=0.75)
    for method in ROUGH:
        for step in mk.iterate(model, method, each="state", start=True):
            assert distance(step.values, exact) <= step.error_bound
        assert step.last


def test_costs_mirror_rewards():
    problem = random_problem(4)
    mirrored = [[(-reward, moves) for reward, moves in actions] for actions in problem]
    gains, costs = model_of(problem, discount=0.9), model_of(mirrored, discount=0.9, minimize=True)
    for method in METHODS.values():
        for up, down in zip(mk.iterate(gains, method), mk.iterate(costs, method), strict=True):
            assert (up.values == -down.values).all()
            assert (up.q == -down.q).all()
            assert (up.policy == down.policy).all()


def test_discount_one_is_right_or_says_that_it_is_not():
    cases = list(filter(None, map(finite_at_discount_one, range(120))))
    assert len(cases) > 60
    for problem, model, exact in cases:
        for name, method in METHODS.items():
            try:
                solution = mk.solve(model, method)
            except mk.NotConverged as failure:  # sweeps can settle on a wrong fixed point
                assert name in ("value", "in place", "q")
                assert min(model.rewards) < 0 < max(model.rewards)
                solution = failure.solution
            assert distance(solution.values, exact) <= solution.error_bound + TINY
            if solution.converged:
                assert distance(solution.values, policy_values(problem, solution.policy, NEARLY_ONE)) < 1e-5
        rough = mk.solve(model, mk.PolicyIteration(0.5))
        assert distance(rough.values, exact) <= rough.error_bound + TINY


@every_method
@pytest.mark.parametrize("scale", [1.0, 1e-12])
def test_machine(examples, method, scale, both_ways):
    solution = mk.solve(mk.from_table(machine(examples, scale), discount=0.95), method)
    assert solution.values / scale == approx([1900 / 73, 6700 / 219, 2900 / 73], rel=2e-6)
    assert [solution.action(state) for state in solution.model.states] == ["run", "repair", "replace"]


@every_method
def test_a_huge_penalty_does_not_hide_the_rest(examples, method):
    keys = ("state", "action", "next_state", "probability", "cost")
    trap = [("new", "fall", "trap", 1, 0), ("trap", "stay", "trap", 1, 1e9)]
    table = machine(examples) + [dict(zip(keys, row, strict=True)) for row in trap]
    solution = mk.solve(mk.from_table(table, discount=0.95), method)
    assert [solution.value(state) for state in ("new", "worn")] == approx([1900 / 73, 6700 / 219], abs=1e-6)


@every_method
@pytest.mark.parametrize(
    ("problem", "discount", "values"),
    [
        ([[(1, {0: 0.6, 1: 0.4})], [(2, {0: 0.4, 1: 0.6})]], 0.99, [149.376559, 150.623441]),
        ([[(1, {1: 1})], [(1, {0: 1})]], 0.9, [10, 10]),
        ([[(0, {0: 1})]], 0, [0]),
        ([[(0.3, {0: 1}), (0.1 + 0.2, {0: 1})]], 0.9, [3]),
        ([[(-1, {0: 1}), (-1, {1: 1})], [(-1, {0: 1}), (-1, {END: 0.5, 1: 0.5})]], 1, [-3, -2]),
        ([[(-1, {END: 1}), (0, {0: 1})]], 1, [0]),
    ],
    ids=["span", "swap", "nothing", "tie", "first policy never ends", "resting is best"],
)
def test_awkward_cases(method, problem, discount, values):
    assert mk.solve(model_of(problem, discount=discount), method).values == approx(values, abs=2e-6)


@every_method
def test_the_policy_earns_its_value(method):
    solution = mk.solve(model_of([[(0, {0: 1}), (1, {END: 1})]], discount=1), method)
    assert (solution.value(0), solution.action(0)) == (approx(1), 1)


@every_method
def test_a_paying_loop_is_named(method):
    with pytest.raises(mk.ModelError, match="loop through state 1"):
        mk.solve(model_of([[(0, {1: 1})], [(1, {1: 1})]], discount=1), method)


def test_a_paying_loop_can_be_swept_a_set_number_of_times():
    solution = mk.solve(model_of([[(1, {0: 1})]], discount=1), mk.ValueIteration(max_sweeps=3))
    assert (solution.value(0), solution.error_bound, solution.converged) == (3, np.inf, False)


def test_no_silent_cap(monkeypatch):
    model = model_of([[(1000, {1: 1}), (0, {2: 1})], [(0, {1: 1})], [(2, {2: 1})]], discount=0.999)
    solution = mk.solve(model, mk.ValueIteration(), tol=0.01)
    assert (solution.action(0), solution.value(0)) == (1, approx(1998, abs=0.01))
    monkeypatch.setattr(step_log, "MAX_SWEEPS", 100)
    for method in (mk.ValueIteration(), mk.PolicyIteration(1e-6)):
        with pytest.raises(mk.NotConverged, match="after 100 sweeps") as failure:
            mk.solve(model, method)
        assert abs(failure.value.solution.value(2) - 2000) <= failure.value.solution.error_bound


def test_a_sweep_limit_is_flagged():
    solution = mk.solve(model_of([[(1, {0: 1})]], discount=0.99), mk.ValueIteration(max_sweeps=50))
    assert solution.value(0) == approx(39.5, abs=0.01)
    assert not solution.converged
    assert solution.value(0) + solution.error_bound >= 100 - 1e-12


def test_a_slow_leak_is_not_taken_for_convergence():
    model = model_of([[(0.0001, {0: 0.9999, END: 0.0001})]], discount=1)
    solution = mk.solve(model, mk.ValueIteration(threshold=0.001))
    assert (solution.iterations, solution.converged) == (1, False)
    assert solution.error_bound == approx(0.9999)


@every_method
def test_an_unprovable_tolerance_raises(method):
    with pytest.raises(mk.NotConverged) as failure:
        mk.solve(mk.worlds.circle(), method, tol=1e-30)
    assert failure.value.solution.value(1) == approx(4185.934975)


@pytest.mark.parametrize("method", [*METHODS.values(), mk.PolicyIteration(1e-9)])
def test_a_time_limit_returns_what_it_has(method):
    model = mk.worlds.robot(discount=0.99)
    solution = mk.solve(model, method, time_limit=0)
    assert not solution.converged
    assert abs(solution.value("1,1") - 3488.595348) <= solution.error_bound


@pytest.mark.parametrize("discount", [0.9, 0.95, 0.99, 1])
@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLake8x8-v1"])
def test_policy_iteration_does_not_cycle_on_ties(name, discount):
    model = mk.from_gymnasium(pytest.importorskip("gymnasium").make(name), discount=discount)
    solution = mk.solve(model, mk.PolicyIteration())
    assert solution.iterations < 20
    assert solution.values == approx(mk.solve(model).values, abs=1e-6)


def test_a_first_policy_that_never_ends_is_repaired_aloud():
    model = mk.worlds.walker()
    with pytest.warns(mk.ModelWarning, match="never ends"):
        solution = mk.solve(model, mk.PolicyIteration(initial_policy="left"))
    assert solution.value("1,1") == approx(0.7053082192)


@pytest.mark.parametrize("branching", [2, 12])
def test_policy_iteration_on_a_large_random_model(branching):
    rng, states = np.random.default_rng(0), 15_000
    entries = 2 * states * branching
    probabilities = rng.dirichlet(np.ones(branching), 2 * states).ravel()
    P = sparse.csr_array(
        (probabilities, rng.integers(states, size=entries), np.arange(0, entries + 1, branching))
    )
    R = rng.normal(size=2 * states)
    model = mk.from_pairs(P, R, *np.divmod(np.arange(2 * states), 2), discount=0.99)
    values = mk.solve(model, mk.PolicyIteration()).values
    assert (R + 0.99 * (P @ values)).reshape(-1, 2).max(axis=1) == approx(values, abs=1e-11)


def test_in_place_sweeps_read_the_newest_values():
    model = model_of([[(1, {0: 1})], [(0, {0: 1})], [(0, {1: 1})]], discount=0.5)
    first, second = mk.iterate(model, mk.ValueIteration(in_place=True, max_sweeps=2))
    assert first.values.tolist() == [1, 0.5, 0.25]
    assert second.values.tolist() == [1.5, 0.75, 0.375]
    assert (second.change, second.backups) == (0.5, 6)


def test_one_evaluation_sweep_is_value_iteration():
    model = mk.worlds.hazard()
    sweeps = mk.iterate(model, mk.ValueIteration(0, max_sweeps=8))
    rounds = mk.iterate(model, mk.ModifiedPolicyIteration(0, sweeps=1, max_rounds=8))
    for sweep, round_ in zip(sweeps, rounds, strict=True):
        assert round_.values == approx(sweep.values)
        assert round_.backups == sweep.backups + 16 * sweep.iteration


def test_evaluate_and_improve_are_separate_phases():
    model = mk.worlds.circle()
    start, *steps = mk.iterate(
        model, mk.PolicyIteration(initial_policy="clockwise"), each="phase", start=True
    )
    assert [step.kind for step in steps] == ["evaluate", "improve"] * steps[-1].iteration
    evaluated, improved = steps[:2]
    assert not start.values.any()
    assert evaluated.value(1) == improved.value(1) == approx(4115.669647)
    assert (evaluated.policy == 0).all()
    assert (improved.policy == evaluated.q.argmax(axis=1)).all()
    assert (evaluated.policy_changes, improved.policy_changes) == (0, improved.policy.sum())
    assert [step.last for step in steps] == [False] * (len(steps) - 1) + [True]


@pytest.mark.parametrize("in_place", [False, True])
def test_state_by_state(in_place):
    model, method = mk.worlds.hazard(), mk.ValueIteration(max_sweeps=3, in_place=in_place)
    steps = list(mk.iterate(model, method, each="state", start=True))
    assert [step.backups for step in steps] == list(range(0, 3 * 64 + 1, 4))
    for before, step in pairwise(steps):
        assert set(np.flatnonzero(step.values != before.values)) <= {step.state}
        assert mk.explain(model, model.states[step.state], step.inputs).value == approx(
            step.values[step.state]
        )
    assert (steps[-1].values == mk.solve(model, method).values).all()


def test_a_run_resumes_from_a_step():
    model = mk.worlds.drift(5)
    steps = list(mk.iterate(model, mk.ValueIteration(0, max_sweeps=6)))
    resumed = mk.solve(model, mk.ValueIteration(0, max_sweeps=3, initial_values=steps[2]))
    assert (resumed.values == steps[5].values).all()
    steps = list(mk.iterate(model, mk.QIteration(0, max_sweeps=6)))
    *_, resumed = mk.iterate(model, mk.QIteration(0, max_sweeps=3, initial_q=steps[2].q))
    assert (resumed.q == steps[5].q).all()


def test_no_history_is_kept():
    steps = mk.iterate(mk.worlds.hazard(), mk.ValueIteration())
    next(steps)
    early = weakref.ref(next(steps))
    later = next(islice(steps, 3, None))
    gc.collect()
    assert early() is None
    assert later.iteration == 6


def test_ties_are_judged_by_the_size_of_each_states_numbers():
    problem = [[(1e-30, {END: 1}), (2e-30, {END: 1})], [(0.3e30, {END: 1}), ((0.1 + 0.2) * 1e30, {END: 1})]]
    step = next(mk.iterate(model_of(problem, discount=0.5), mk.ValueIteration()))
    assert (step.greedy_actions(0), step.greedy_actions(1)) == ([1], [0, 1])
    assert step.policy.tolist() == [1, 0]
    assert mk.greedy_policy(step.model, step.values, keep=[0, 1]).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda m: mk.ValueIteration(threshold=-1), "threshold is -1"),
        (lambda m: mk.ValueIteration(max_sweeps=2.5), "max_sweeps is 2.5"),
        (lambda m: mk.PolicyIteration(threshold=0), "threshold is 0"),
        (lambda m: mk.ModifiedPolicyIteration(sweeps=0), "sweeps is 0"),
        (lambda m: mk.solve(m, "howard"), "choose from value-iteration"),
        (lambda m: mk.solve(m, mk.ValueIteration(), tol=0), "tol is 0"),
        (lambda m: mk.solve(m, mk.ValueIteration(), horizon=3), "backward induction"),
        (lambda m: mk.solve(m, criterion="mean"), "'mean'"),
        (lambda m: mk.solve(m.with_discount(None), mk.QIteration()), "no discount"),
        (lambda m: mk.solve("circle"), "needs an MDP"),
        (lambda m: mk.iterate(m, mk.ValueIteration(), each="day"), "'day'"),
        (lambda m: mk.iterate(m, mk.ValueIteration(initial_values=[1, 2])), "8 states"),
        (lambda m: mk.iterate(m, mk.ValueIteration(initial_values={3: np.nan})), "nan for state 3"),
        (lambda m: mk.iterate(m, mk.QIteration(initial_q=np.zeros((2, 8)))), r"\(8, 2\)"),
        (lambda m: mk.iterate(m, mk.PolicyIteration(initial_policy="uniform")), "mixes actions"),
    ],
)
def test_bad_settings(attempt, message):
    with pytest.raises(mk.ModelError, match=message):
        attempt(mk.worlds.circle())
