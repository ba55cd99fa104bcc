"""Models from arrays, functions and Gymnasium."""

import itertools
import tracemalloc
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse

import mdpkit as mk


def random_arrays(states=4, actions=3):
    rng = np.random.default_rng(0)
    P = rng.random((actions, states, states)) * (rng.random((actions, states, states)) < 0.6) + np.eye(states)
    return P / P.sum(axis=2, keepdims=True), rng.normal(size=P.shape)


def iterated(P, R):
    values = np.zeros(P.shape[1])
    for _ in range(300):
        values = (R + 0.9 * (P @ values).T).max(axis=1)
    return values


def values_of(*args, **options):
    return mk.solve(mk.from_arrays(*args, discount=0.9, **options)).values


@pytest.mark.parametrize("shape", [(4, 3), (3, 3), (1, 1)])
def test_every_layout_gives_the_same_values(both_ways, shape):
    P, R = random_arrays(*shape)
    means = (P * R).sum(axis=2).T
    layers, swapped = [sparse.csr_matrix(layer) for layer in P], P.transpose(1, 0, 2)
    for model in (
        mk.from_arrays(P, means),
        mk.from_arrays(P.tolist(), R.tolist()),
        mk.from_arrays(layers, sparse.csr_array(means)),
        mk.from_arrays(np.array(layers, dtype=object), [sparse.coo_array(layer) for layer in R]),
        mk.from_arrays(swapped, means, layout="sas"),
        mk.from_arrays(swapped, R.transpose(1, 0, 2), layout="sas"),
        mk.from_arrays(sparse.coo_array(swapped), means, layout="sas"),
    ):
        matrix = sparse.csr_array((model.probabilities, model.next_states, model.first_transition))
        assert matrix.toarray() == pytest.approx(swapped.reshape(-1, shape[0]))
        assert model.rewards == pytest.approx(means.ravel())


def test_rewards_by_state_costs_and_unavailable_pairs():
    P, _ = random_arrays()
    R = np.arange(4.0)
    assert values_of(P, R) == pytest.approx(iterated(P, R[:, None]), abs=1e-6)
    assert values_of(P, R, minimize=True) == pytest.approx(-iterated(P, -R[:, None]), abs=1e-6)
    table = np.tile(R[:, None], 3)
    table[1, :2], P[0, 1] = -np.inf, 0
    assert mk.from_arrays(P, table).available(1) == [2]
    assert values_of(P, table) == pytest.approx(iterated(P, table), abs=1e-6)


@pytest.mark.parametrize("layout", ["ass", "sas"])
def test_the_model_owns_its_data(layout):
    P, R = [sparse.csr_array([[1.0]])], np.array([[1.0]])
    model = mk.from_arrays(P, R, layout=layout)
    P[0].data[:], R[:] = 7, 7
    assert (model.probabilities.tolist(), model.rewards.tolist()) == ([1], [1])


def test_sparse_stays_sparse():
    states = 200_000
    P = [sparse.eye_array(states, format="csr")[np.roll(np.arange(states), k)] for k in range(3)]
    mk.from_arrays(P, P)  # loads the compiler
    tracemalloc.start()
    model = mk.from_arrays(P, P)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(model.next_states) == 600_000 and peak < 250 * 600_000


@pytest.mark.parametrize(
    ("P", "R", "message"),
    [
        (np.full((4, 3, 4), 0.25), np.zeros((4, 3)), "pass layout='sas'"),
        (np.full((3, 4, 4), 0.25), np.zeros((3, 4)), r"pass R\.T"),
        (np.eye(2), [1, 2], "from_pairs"),
        ([[[0.6, 0.5], [0, 1]]], [1, 2], "state 0, action 0: the probabilities sum to 1.1"),
        ([[[1, 0], [-0.5, 1.5]]], [1, 2], "state 1, action 0: .* is -0.5"),
        ([[[1, 0], [np.nan, 1]]], [1, 2], "state 1, action 0: .* is nan"),
        ([[[1, 0], [0, 1]]], [1, np.nan], "state 1, action 0: the reward is nan"),
        ([[[1, 0], [0, 0]]], [1, 2], "sum to 0.*-inf"),
        ([[[1, 0], [1]]], [1, 2], "regular array"),
        ([sparse.eye_array(2), sparse.eye_array(3)], [1, 2], r"P\[1\] has shape"),
        (None, None, "P has shape"),
    ],
)
def test_bad_arrays(P, R, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.from_arrays(P, R)


def test_a_repeated_pair_is_named():
    with pytest.raises(mk.ModelError, match="state 1, action 0 is given twice"):
        mk.from_pairs(np.eye(2)[[0, 1, 1]], [0, 0, 0], [0, 1, 1], [0, 0, 0])


def test_a_function_gives_its_reachable_states():
    def bet(capital, stake):
        yield capital + stake, Fraction(2, 5), capital + stake == 4
        yield capital - stake, 0.6, 0
        yield "never", 0, 0

    model = mk.from_function(bet, actions=lambda s: range(1, min(s, 4 - s) + 1), start=1, discount=1)
    solution = mk.solve(model)
    assert {s: solution.value(s) for s in model.states} == pytest.approx(
        {0: 0, 1: 0.16, 2: 0.4, 3: 0.64, 4: 0}
    )
    assert model.start.tolist() == [1, 0, 0, 0, 0]


def test_a_function_can_end_the_episode():
    def walk(state, action):
        return [((state[0] + 1, "x"), 1, 1, action == "stop" or state[0] == 2)]

    model = mk.from_function(walk, actions=["stop", "go"], start=[(0, "x"), (1, "x")], discount=1)
    assert mk.solve(model).values == pytest.approx([3, 2, 1, 0])
    assert model.start.tolist() == [0.5, 0.5, 0, 0]
    for terminal in ([(1, "x")], (1, "x"), lambda state: state[0] == 1):
        assert len(mk.from_function(walk, actions=["go"], start=(0, "x"), terminal=terminal).states) == 2


@pytest.mark.parametrize(
    ("outcomes", "start", "message"),
    [
        (lambda s, a: [(s + 1, 1, 0)], 0, "more than 50,000 states"),
        (lambda s, a: [((*s, 0), 1, 0)], (), "keep growing"),
        (lambda s, a: [((s,), 1, 0)], (), "keep growing"),
        (lambda s, a: [(s + s, 1, 0)], "x", "keep growing"),
        (lambda s, a: [(s * s, 1, 0)], 2, "keep growing"),
        (lambda s, a: ((0, 0.5**k, 0) for k in itertools.count(1)), 0, "never end"),
        (lambda s, a: [(1.0, "b", 0)], "a", r"is not \(next_state, probability, reward\)"),
        (lambda s, a: [([1], 1, 0)], 0, "unhashable"),
        (lambda s, a: None, 0, "got None"),
        (lambda s, a: [], 0, "no outcomes"),
        (lambda s, a: [(s, 0.5, 0)], "a", "state 'a', action 'go': the probabilities sum to 0.5"),
    ],
)
def test_bad_functions(outcomes, start, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.from_function(outcomes, actions=["go"], start=start, max_states=50_000)


def newest(name):
    return max(key for key in gym.registry if key.startswith(f"{name}-v"))


@pytest.mark.parametrize(
    ("name", "value"),
    [("FrozenLake", 0.542026), ("FrozenLake8x8", 0.414640), ("CliffWalking", -12.247898), ("Taxi", 6.327464)],
)
def test_gymnasium_start_values(name, value):
    model = mk.from_gymnasium(gym.make(newest(name)), discount=0.99)
    assert mk.solve(model).start_value == pytest.approx(value, abs=2e-6)


def test_gymnasium_keeps_both_rewards_of_a_repeated_successor():
    model = mk.from_gymnasium(newest("CliffWalking"), is_slippery=True)
    pair = model.first_pair[36]
    entries = slice(model.first_transition[pair], model.first_transition[pair + 1])
    home = model.next_states[entries] == 36
    assert sorted(model.transition_rewards[entries][home]) == [-100, -1]
    assert model.probabilities[entries][home].sum() == pytest.approx(2 / 3)


def test_gymnasium_time_limit_is_a_horizon():
    model = mk.from_gymnasium("FrozenLake-v1", discount=1)
    assert "horizon=100" in model.notes[0]
    assert mk.solve(model).start_value == pytest.approx(14 / 17, abs=1e-6)
    assert mk.solve(model, horizon=100).start_value == pytest.approx(0.744190, abs=1e-6)


def test_envs_that_the_table_does_not_describe():
    with pytest.raises(mk.ModelError, match="no transition table"):
        mk.from_gymnasium("Blackjack-v1")
    with pytest.raises(mk.ModelError, match="TransformReward"):
        mk.from_gymnasium(gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda r: r - 1))
    env = gym.make("FrozenLake-v1")
    env.unwrapped.P[3][1] = [(1.0, 16, 0, False)]
    with pytest.raises(mk.ModelError, match="state 3, action 1"):
        mk.from_gymnasium(env)


@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        (lambda: mk.from_arrays(np.zeros((2, 1)), np.eye(2)[None]), "transitions first"),
        (lambda: mk.load("pump.csv", gamma=0.9), "called `discount`"),
        (lambda: mk.from_table([{"state": "a", "action": "go", "a": 1, "cost": 0}]), "one row for each"),
        (lambda: mk.from_gymnasium("FrozenLake-v1", map_name="5x5"), "does not know '5x5'"),
        (lambda: mk.solve(gym.make("FrozenLake-v1")), r"an environment; make one with mk.from_gymnasium\("),
    ],
)
def test_a_newcomers_mistake_gets_its_remedy(mistake, remedy):
    with pytest.raises(mk.ModelError, match=remedy):
        mistake()
