"""A model's functions mean what they mean in plain Python."""

import math
import pickle
import sys

import numpy as np
import pytest

import mdpkit as mk
from mdpkit.model import storing

A, B, GAMMA = [1, 2], [10, 20], 2
SMALL = np.array([100, 100, 200], np.uint8)


def doubled(number):
    return number * 2


REWARDS = [
    lambda s: (s + 1) ** (1 - 2) / (1 - 2) + (s + 1) ** (1 - GAMMA) + 2**-s,
    lambda s: 10 ** (s + 18) / 1e18,
    lambda s: (1 << 31 * s + 1) % 1000 + (s * 2**62) % 7,
    lambda s: (A + B)[s] + len(A * 2) + (5 if A[:1] == B[:1] else 0),
    lambda s: round(s + 0.5) + round(2.675 + s, 2) + round(1250 + 100 * s, -2),
    lambda s: B[2**s % 2] * 3**-s,
    lambda s: int(SMALL[s]) * 2,
]


@pytest.mark.parametrize("reward", REWARDS)
def test_rewards_are_those_of_python(reward):
    model = mk.from_dynamics(lambda s, a, e: (s, reward(s)), states=3, actions=1, discount=0)
    assert model.stored().rewards.tolist() == list(map(reward, range(3)))


def test_a_power_may_be_the_next_state():
    model = mk.from_dynamics(lambda s, a, e: ((s**2 + 2**s) % 70, 0), states=70, actions=1)
    assert model.stored().next_states.tolist() == [(s**2 + 2**s) % 70 for s in range(70)]


def test_an_overflow_at_one_state_in_a_million():
    def step(state, action, event):
        return state, (2**62 * (4 if state == 765_432 else 1)) // 2**60

    rewards = mk.from_dynamics(step, states=10**6, actions=1).stored().rewards
    assert rewards[765_432] == 16 and (np.delete(rewards, 765_432) == 4).all()


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        (lambda x: min(1.0, math.sqrt(x)), "math domain error"),
        (lambda x: max(0.0, x**0.5), "TypeError"),
        (lambda x: int(math.nan if x < 0 else x), "cannot convert float NaN"),
        (lambda x: doubled(SMALL[2 if x < 0 else 0]), r"overflow.* apply int\(\)"),
    ],
)
def test_what_python_cannot_compute_at_one_state_is_refused(reward, message):
    def step(state, action, event):
        return state, reward(-1.0 if state == 54_321 else 1.0)

    with pytest.raises(mk.ModelError, match=f"state 54321, action 0.*{message}"):
        mk.from_dynamics(step, states=10**5, actions=1).stored()


def test_a_difference_that_no_check_covers_is_refused():
    pairs = [[(0, 1)], [(0, 1)]]  # compiled as tuples
    with pytest.raises(mk.ModelError, match="do not give what they give in Python"):
        mk.from_dynamics(lambda s, a, e: (s, pairs[s] == ((0, 1),)), states=2, actions=1)


def test_python_reads_the_outside_values_of_the_first_moment_and_no_rows_leak():
    scale, weights = [1], np.ones(2)
    model = mk.from_dynamics(lambda s, a, e: (s, 10 ** (20 * s) * scale[0] * weights[s]), states=2, actions=1)
    scale[0] = weights[:] = 0
    block = storing.room_for(model.function, 2)
    before = sys.getrefcount(block.rewards)
    model.function.write(block, np.arange(2, dtype=np.uint32))
    after = sys.getrefcount(block.rewards)
    assert block.rewards.tolist() == [1, 1e20] and after == before


@pytest.mark.parametrize("sign", [1, -1])
def test_an_infinitely_bad_reward_makes_an_action_unavailable(sign):
    def step(stock, sold, gain):
        if sold > stock:
            return (-1, -sign * math.inf) if gain else (0, 9.0)
        return stock - sold, sign * sold * gain

    model = mk.from_dynamics(
        step, states=3, actions=3, probabilities=[0.5, 0.5], discount=0.5, minimize=sign < 0
    )
    assert list(map(model.available, range(3))) == [[0], [0, 1], [0, 1, 2]]
    for store in (True, False):
        assert mk.solve(model, store=store).values == pytest.approx(sign * np.array([0, 0.5, 1]), abs=1e-6)
    with pytest.raises(mk.ModelError, match="it must be finite"):
        mk.from_dynamics(lambda s, a, e: (s, sign * math.inf), states=1, actions=1, minimize=sign < 0)
    with pytest.raises(mk.ModelError, match="allows no action"):
        mk.from_dynamics(lambda s, a, e: (s, -sign * math.inf), states=1, actions=1, minimize=sign < 0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: mk.queueing_network(2),
        lambda: mk.perishable_inventory(max_order=2, max_demand=4),
        lambda: mk.from_dynamics(lambda s, a, e: (a, B[a] * 2**-s), states=2, actions=2, discount=0.5),
    ],
)
def test_models_and_solutions_go_through_pickle(make):
    solution = mk.solve(make())
    copy, state = pickle.loads(pickle.dumps(solution)), solution.model.states[1]
    assert copy.q_values(state) == solution.q_values(state)
    assert mk.solve(copy.model).values.tolist() == solution.values.tolist()
