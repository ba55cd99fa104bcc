"""Each rule reaches its own fixed point, which plain linear algebra gives."""

import numpy as np
import pytest
from pytest import approx

import mdpkit as mk

EPSILON, DISCOUNT = 0.4, 0.7
rng = np.random.default_rng(5)
P, R = rng.dirichlet(np.ones(4), (3, 4)), 2 * rng.random((4, 3))  # P[a, s, s']
MODEL = mk.from_arrays(P, R, discount=DISCOUNT)
SETTINGS = {"alpha": mk.Decay(delay=5), "steps": 400_000, "max_steps": 50, "seed": 1}


def fixed_point(next_value):
    q = np.zeros_like(R)
    for _ in range(200):
        q = R + DISCOUNT * (P @ next_value(q)).T
    return q


OPTIMAL = fixed_point(lambda q: q.max(1))
EXPLORING = fixed_point(lambda q: (1 - EPSILON) * q.max(1) + EPSILON * q.mean(1))


def test_the_fixed_points_are_far_apart():
    assert (OPTIMAL - EXPLORING).min() > 0.3


@pytest.mark.parametrize(
    ("rule", "exact"),
    [
        *((rule, OPTIMAL) for rule in (mk.QLearning(), mk.DoubleQLearning(), mk.DynaQ(2), mk.ADP(2))),
        *(
            (rule, EXPLORING)
            for rule in (mk.Sarsa(), mk.ExpectedSarsa(), mk.SarsaLambda(0.5, replacing=False))
        ),
        (mk.GreedyTD(MODEL), EXPLORING),
    ],
    ids=lambda item: type(item).__name__,
)
def test_control(rule, exact):
    run = mk.learn(
        MODEL,
        rule,
        explore=mk.EpsilonGreedy(EPSILON),
        **SETTINGS | ({"alpha": 1} if type(rule) is mk.ADP else {}),
    )
    assert run.q == approx(exact, abs=0.04)


@pytest.mark.parametrize("rule", [mk.TD(), mk.TDLambda(), mk.MonteCarlo(), mk.MonteCarlo(True)], ids=repr)
def test_prediction(rule):
    policy = np.array([[0.7, 0.3, 0], [0, 1, 0], [0.1, 0.1, 0.8], [0.5, 0, 0.5]])
    exact = np.linalg.solve(np.eye(4) - DISCOUNT * np.einsum("sa,ast->st", policy, P), (policy * R).sum(1))
    run = mk.learn(MODEL, rule, policy=policy, **SETTINGS)
    assert run.values == approx(exact, abs=0.04)
    assert run.scores.exact == approx(exact)
    assert run.scores.max_error[-1] == approx(np.abs(run.values - exact).max(), abs=1e-5)
    assert run.q is run.policy is run.scores.policy_value is None
    assert not run.visits[policy == 0].any()


@pytest.mark.parametrize("rule", [mk.TD(), mk.MonteCarlo()], ids=repr)
def test_the_random_walker(rule):
    model = mk.worlds.walker(slip=0, only_available_moves=True)
    run = mk.learn(model, rule, policy="uniform", episodes=100_000, seed=0)
    assert run.value("1,1") == approx(-0.9918987342, abs=0.03)
    assert run.lengths.mean() == approx(17.51898734, rel=0.01)


@pytest.mark.parametrize(
    "explore", [mk.Softmax(1), mk.UCB(5), mk.Optimistic(10, 20_000), mk.Curious()], ids=repr
)
def test_q_learning_is_right_however_it_explores(explore):
    assert mk.learn(MODEL, explore=explore, **SETTINGS).values == approx(OPTIMAL.max(1), abs=0.04)


def test_optimism_takes_adp_to_a_goal_that_chance_seldom_finds():
    model = mk.worlds.drift()
    run = mk.learn(model, mk.ADP(), explore=mk.Optimistic(10, 10), steps=100_000, seed=0, snapshots=0)
    assert run.scores.policy_value[-1] > 0.85 * 0.1489076871
    assert run.visits[~model.terminal].min() >= 10


@pytest.mark.parametrize(
    ("name", "best", "shortfall"),
    [
        ("hazard", 85.50744841, 0.01),
        ("drift", 0.1489076871, 0.06),
        ("circle", 1075.0, 0.001),
        ("walker", 0.7053082192, 0.02),
        ("robot", 3488.595348, 0.06),
        ("FrozenLake-v1", 0.542026, 0.03),
        ("CliffWalking-v1", -12.247898, 0.001),
        ("Taxi-v4", 6.327464, 0.001),
    ],
)
def test_the_defaults_learn_well(name, best, shortfall):
    model = mk.from_gymnasium(name, discount=0.99) if "-v" in name else getattr(mk.worlds, name)()
    run = mk.learn(model, seed=0, snapshots=0)
    assert mk.evaluate(model, run).start_value >= best - shortfall * abs(best)
