"""A result claims no more than was proven, and every option has an effect or is refused."""

import pickle
from fractions import Fraction

import numpy as np
import pytest

import mdpkit as mk
from mdpkit.cli.main import main
from mdpkit.jit import forced

METHODS = [mk.ValueIteration, mk.PolicyIteration, mk.ModifiedPolicyIteration]


@pytest.fixture
def machine(examples):
    return mk.load(examples / "machine.csv", discount=0.95)


def birth_and_death(up):
    """The chain, paying each state its share of the way up, and its exact gain."""
    n, s = len(up), np.arange(len(up))
    P = np.zeros((n, n))
    P[s, np.minimum(s + 1, n - 1)] += up
    P[s, np.maximum(s - 1, 0)] += 1 - up
    weights = np.cumprod([Fraction(1), *(Fraction(up[i]) / Fraction(1 - up[i + 1]) for i in range(n - 1))])
    return mk.from_arrays([P], s / n), float(weights @ [Fraction(i, n) for i in range(n)] / weights.sum())


@pytest.mark.parametrize(("n", "ridge", "drift"), [(100, 55, 0.3), (60, 28, 0.125), (300, 160, 0.25)])
def test_the_gain_of_a_chain_with_two_wells(n, ridge, drift):
    model, gain = birth_and_death(np.where(np.arange(n) < ridge, drift, 1 - drift))
    solution = mk.solve(model, criterion="average")
    assert solution.converged and solution.error_bound <= 1e-6 * gain
    assert solution.start_value == pytest.approx(gain, rel=1e-6)


def test_a_chain_with_wells_that_is_too_large_to_settle_is_never_wrong():
    model, gain = birth_and_death(np.where(np.arange(100) < 55, 0.3, 0.7))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(mk.NotConverged) as stop:
        patch.setattr("mdpkit.planning.fast.precise.MAX_EXACT_TRANSITIONS", 0)
        mk.solve(model, criterion="average")
    assert abs(stop.value.solution.gain[0] - gain) <= stop.value.solution.error_bound


@pytest.mark.parametrize("guess", [1e290, -1e290, 1e30, [1e200, -1e200, 0]])
def test_a_wild_guess_changes_nothing(machine, guess):
    for solution in (
        mk.solve(machine, initial_values=guess),
        mk.solve(machine, mk.PolicyIteration(initial_values=guess)),
    ):
        assert solution.converged and solution.value("new") == pytest.approx(26.0273973, abs=1e-6)


@pytest.mark.parametrize("guess", [1e290, -1e290, 1e30])
def test_a_wild_guess_changes_nothing_at_discount_1(guess):
    assert mk.solve(mk.worlds.walker(), initial_values=guess).value("1,1") == pytest.approx(0.7053082)


@pytest.mark.parametrize("method", METHODS)
def test_converged_is_a_plain_bool(machine, method):
    limit = {"max_sweeps" if method is mk.ValueIteration else "max_rounds": 1}
    with forced("interpreted"):
        assert mk.solve(machine, method(**limit)).converged is False


def test_a_plan_is_never_passed_off_as_one_policy(machine):
    plan = mk.solve(machine, horizon=20)
    evaluation = mk.evaluate(machine, plan)
    assert mk.evaluate(machine, evaluation).values == pytest.approx(plan.values)
    for result in (plan, evaluation):
        for use in (
            lambda policy: mk.induced_chain(machine, policy),
            lambda policy: mk.solve(machine, mk.PolicyIteration(initial_policy=policy)),
            lambda policy: mk.learn(machine, mk.TD(), policy=policy, steps=10),
        ):
            with pytest.raises(mk.ModelError, match=r"plan.at\(step\).policy"):
                use(result)
            use(plan.at(0).policy)


def test_the_default_simulation_covers_the_value_at_any_discount(machine):
    for discount in (0.5, 0.999):
        solution = mk.solve(model := machine.with_discount(discount))
        low, high = mk.simulate(model, solution, episodes=300, seed=0).interval(0.999)
        assert low < solution.start_value < high
    slow = mk.from_arrays([[[0.9995, 0.0005], [0, 1]]], [1, 0], terminal=[1], discount=1)
    low, high = mk.simulate(slow, 0, episodes=300, seed=0).interval(0.999)
    assert low < 2000 < high
    with pytest.raises(mk.ModelError, match="max_steps"):
        mk.simulate(machine.with_discount(1 - 1e-9), "uniform")


@pytest.mark.parametrize("leak", [1e-9, 1e-10])
def test_the_linear_program_solves_a_slow_leak(leak):
    model = mk.from_arrays([[[1 - leak, leak], [0, 1]]], [1, 0], terminal=[1], discount=1)
    assert mk.solve(model, mk.LinearProgram()).value(0) == pytest.approx(1 / leak, rel=1e-6)


@pytest.mark.parametrize(
    "call",
    [
        lambda m: mk.solve(mk.worlds.tiger(), all_steps=True),
        lambda m: mk.solve(mk.worlds.tiger(), mk.QMDP(), time_limit=1),
        lambda m: mk.solve(m, all_steps=True),
        lambda m: mk.solve(m, terminal_values=1),
        lambda m: mk.solve(m, checkpoint_every=1),
        lambda m: mk.solve(m, discount=0.9),
        lambda m: mk.solve(m, tolerance=0.1),
        lambda m: mk.solve(m, horizon=3, initial_values=1),
        lambda m: mk.solve(m, mk.ValueIteration(), initial_values=1),
        lambda m: mk.solve(m, mk.PolicyIteration(warm_start=False)),
        lambda m: mk.evaluate(m, "uniform", horizon=3, all_steps=True),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(machine, call):
    with pytest.raises(mk.ModelError):
        call(machine)


@pytest.mark.parametrize(
    "make",
    [
        mk.worlds.robot,
        mk.worlds.drift,
        mk.worlds.walker,
        lambda: mk.gridworld(("." * 12 + "\n") * 11 + "." * 11 + "G", slip=0.2, discount=0.99),
        lambda: mk.gridworld(("." * 9 + "\n") * 8 + "." * 8 + "G", slip=0.1, step_reward=-1, discount=1),
    ],
)
def test_the_algorithm_does_not_depend_on_the_compiler(make):
    with forced("interpreted"):
        one = mk.solve(make())
    with forced("compiled"):
        other = mk.solve(make())
    assert one.iterations == other.iterations
    assert one.values == pytest.approx(other.values, rel=1e-11, abs=1e-11)


def test_a_stopped_solve_can_be_sent_between_processes(machine):
    solution = mk.solve(machine)
    for stop in (mk.Interrupted(solution), mk.NotConverged("why", solution)):
        again = pickle.loads(pickle.dumps(stop))
        assert str(again) == str(stop) and again.solution.value("new") == solution.value("new")


def test_a_saved_plan_is_followed_whole_or_refused(machine, tmp_path, capsys):
    plan = mk.solve(machine, horizon=20)
    mk.save(machine, tmp_path / "model.npz")
    for suffix in (".csv", ".json", ".npz"):
        main(["solve", str(tmp_path / "model.npz"), "--horizon", "20", "-o", str(tmp_path / f"plan{suffix}")])
    for suffix in (".csv", ".json"):
        with pytest.raises(mk.ModelError, match="only the first step of a plan for 20"):
            mk.read_policy(tmp_path / f"plan{suffix}", machine)
    assert mk.evaluate(machine, mk.read_policy(tmp_path / "plan.npz", machine)).values == pytest.approx(
        plan.values
    )


def test_at_discount_1_episodes_run_until_they_have_settled():
    absorbed = mk.from_arrays([[[0.9995, 0.0005], [0, 1]]], [1, 0], discount=1, start=0)
    hidden = mk.with_sensor(
        mk.from_table([(0, 0, 0, 0.9995, 1, False), (0, 0, 0, 0.0005, 1, True)], discount=1), {0: "o"}
    )
    for model, options in [(absorbed, {}), (absorbed, {"until": [1]}), (hidden, {})]:
        low, high = mk.simulate(model, 0, episodes=100, seed=0, **options).interval(0.999)
        assert low < 2000 < high
