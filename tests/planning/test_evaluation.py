from fractions import Fraction

import numpy as np
import pytest
from oracle import END, NEARLY_ONE, distance, model_of, policy_values, random_problem
from pytest import approx

import mdpkit as mk


def mixed(problem, seed):
    """A random stochastic policy, and the exact problem in which following it is the one action."""
    rng, policy, chain = np.random.default_rng(seed), {}, []
    for state, actions in enumerate(problem):
        eighths = rng.multinomial(8, np.ones(len(actions)) / len(actions)).tolist()
        policy[state] = {action: count / 8 for action, count in enumerate(eighths)}
        reward, moves = Fraction(0), {}
        for count, (paid, outcomes) in zip(eighths, actions, strict=True):
            reward += Fraction(count, 8) * Fraction(paid)
            for target, probability in outcomes.items():
                moves[target] = moves.get(target, 0) + Fraction(count, 8) * Fraction(probability)
        chain.append([(reward, moves)])
    return policy, chain


def values_of(chain, discount, rewards=None):
    if rewards is not None:
        chain = [[(reward, moves)] for reward, [(_, moves)] in zip(rewards, chain, strict=True)]
    return policy_values(chain, [0] * len(chain), discount)


@pytest.mark.parametrize("seed", range(25))
def test_stochastic_policies(seed):
    problem = random_problem(seed)
    model, (policy, chain) = model_of(problem, discount=0.9, minimize=seed % 2 == 0), mixed(problem, seed)
    exact, closed = values_of(chain, 0.9), mk.evaluate(model, policy)
    assert distance(closed.values, exact) <= closed.error_bound < 1e-11
    assert mk.values_from_q(model, closed.q, policy) == approx(closed.values)
    assert (closed.q == mk.q_from_values(model, closed.values)).all()
    assert (mk.evaluate(model, closed).values == closed.values).all()
    P, R = closed.equations()
    assert np.linalg.solve(np.eye(len(R)) - 0.9 * P.toarray(), R) == approx(closed.values)
    swept = mk.evaluate(model, policy, mk.ValueIteration(threshold=0.01, in_place=seed % 3 == 0))
    assert distance(swept.values, exact) <= swept.error_bound < 0.1


@pytest.mark.parametrize("seed", range(40))
def test_visits_and_termination(seed):
    problem = random_problem(seed, ending=0.1)
    model, (policy, chain) = model_of(problem, discount=0.5), mixed(problem, seed)
    endings = [moves.get(END, 0) for [(_, moves)] in chain]
    assert distance(mk.termination_chance(model, policy), values_of(chain, NEARLY_ONE, endings)) < 1e-6
    for discount in (0.5, NEARLY_ONE):
        exact = [values_of(chain, discount, row)[0] for row in np.eye(len(chain))]
        exact[0] += (
            discount * values_of(chain, discount, endings)[0]
        )  # the oracle's endings arrive in state 0
        exact = [np.inf if count > 1e30 else float(count) for count in exact]
        assert mk.expected_visits(model, policy, start=0, discounted=discount == 0.5) == approx(exact)
    limited = mk.expected_visits(model, policy, start=0, discounted=True, horizon=60)
    assert limited == approx(mk.expected_visits(model, policy, start=0, discounted=True))


@pytest.mark.parametrize("step_reward", [0, -0.04])
def test_the_random_walker(worlds, step_reward):
    expected = worlds["walker"]
    model = mk.worlds.walker(slip=0, only_available_moves=True, step_reward=step_reward)
    walk = mk.evaluate(model, "uniform")
    for state in model.states:
        x, y = map(int, state.split(","))
        exact = Fraction(expected[f"step={step_reward}"]["random_walker_masked"]["fractions"][3 - y][x - 1])
        assert walk.value(state) == approx(float(exact), abs=1e-11)
        moves = mk.expected_visits(model, "uniform", start=state).sum() - 1
        assert moves == approx(expected["random_walker_expected_moves"][3 - y][x - 1])


def test_visits_on_a_large_slowly_mixing_chain():
    model = mk.worlds.hazard(map=["S" + "." * 119, *["." * 120] * 118, "." * 119 + "G"], discount=1)
    visits = mk.expected_visits(model, "uniform")
    assert visits[model.terminal] == approx([1])
    walk = mk.evaluate(model.with_discount(0.9999), "uniform")
    P, R = walk.equations()
    assert model.start + visits @ P == approx(visits)
    assert mk.expected_visits(walk.model, walk, discounted=True) @ R == approx(walk.start_value)


def test_visits_when_iteration_stalls(monkeypatch):
    expected = mk.expected_visits(mk.worlds.hazard(), "uniform")
    monkeypatch.setattr(
        "mdpkit.planning.occupancy.PolicyEquations.solve", lambda self, graph, discount, b, reduction: b
    )
    assert mk.expected_visits(mk.worlds.hazard(), "uniform") == approx(expected)


def test_visits_past_float64_are_refused():
    with pytest.raises(mk.NotConverged, match="too long"):
        mk.expected_visits(mk.worlds.drift(60), "uniform")  # drifting away from the goal
    assert (mk.termination_chance(mk.worlds.drift(60), "uniform") == 1).all()


def test_a_policy_that_never_ends():
    model = mk.worlds.walker()
    with pytest.raises(mk.ModelError, match="loop"):
        mk.evaluate(model, "left")
    assert mk.termination_chance(model, "left")[model.states.index("1,1")] == 0
    assert mk.expected_visits(model, "left")[model.states.index("1,1")] == np.inf
    assert mk.evaluate(model, "left", horizon=10).value("1,1") == approx(-0.4)


def test_average_cost(examples):
    model = mk.load(examples / "machine.csv")
    assert mk.evaluate(model, {"worn": "repair"}, criterion="average").gain == approx([15 / 11] * 3)


def test_evaluation_sweeps_can_be_watched():
    chain = mk.induced_chain(mk.worlds.circle(), "clockwise")
    _, second = mk.iterate(chain, mk.ValueIteration(max_sweeps=2))
    assert second.values.tolist() == [4096, 0, -64, 0, 0, 0, 0, 1536]


def test_a_failure_carries_an_evaluation():
    with pytest.raises(mk.NotConverged) as failure:
        mk.evaluate(mk.worlds.circle(), "clockwise", tol=1e-30)
    assert failure.value.solution.q_values(1)["clockwise"] == approx(4115.669647)


def test_saved_and_loaded(tmp_path):
    evaluation = mk.evaluate(mk.worlds.hazard(), "uniform")
    mk.save(evaluation, tmp_path / "walk.npz")
    assert (mk.load(tmp_path / "walk.npz").q == evaluation.q).all()
