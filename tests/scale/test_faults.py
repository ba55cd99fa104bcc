"""Mistakes in the functions or the description of a model."""

import math

import numpy as np
import pytest

import mdpkit as mk
from mdpkit.model import storing

PRICES = np.ones(6)


def faulty(state, action, event):
    """Each value of `fault` has its own, at n = 7 and action 1."""
    fault = state.fault if state.n == 7 and action == 1 else 0
    reward = PRICES[state.n if fault == 1 else 0] + 1 / (fault - 2) + (math.nan if fault == 3 else 0)
    return (state.fault, state.n + (5 if fault == 4 else 0)), reward


def faulty_chance(state, action, event):
    fault = state.fault if state.n == 7 and action == 1 else 0
    return 0.6 if fault == 5 else 2 * event - 0.5 if fault == 6 else 0.499999 if fault == 8 else 0.5


@pytest.fixture(scope="module")
def faults():
    return mk.from_dynamics(
        faulty,
        states={"fault": 9, "n": 10},
        actions=2,
        events=2,
        probabilities=faulty_chance,
        allowed=lambda state, action: state.fault != 7 or state.n != 7,
        discount=0.5,
    )


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (1, ", action 1, event 0: step.* raised IndexError"),
        (2, ", action 1, event 0: step.* raised ZeroDivisionError"),
        (3, ", action 1, event 0: the reward is nan"),
        (4, r", action 1, event 0: the next state \(4, 12\) is out of range; .* n is from 0 to 9"),
        (5, ", action 1: the events' probabilities sum to 1.2"),
        (6, ", action 1: the probability of event 0 is -0.5"),
        (7, " allows no action"),
    ],
)
def test_faults_name_the_state_and_action(faults, fault, message):
    with pytest.raises(mk.ModelError, match=rf"^state \(fault={fault}, n=7\){message}"):
        faults.available((fault, 7))


@pytest.mark.parametrize("store", [True, False])
def test_a_solve_reports_the_first_fault(faults, store, monkeypatch):
    monkeypatch.setattr(storing, "BLOCK_WORK", 20)
    with pytest.raises(mk.ModelError, match=r"fault=1, n=7\), action 1"):
        mk.solve(faults, store=store)


def test_rounded_probabilities_are_rescaled_with_a_warning(faults):
    with pytest.warns(mk.ModelWarning, match=r"fault=8, n=7\), action 1"):
        assert faults.transitions_from(faults.states.index((8, 7)))[1].weights[1] == 1


def test_a_step_that_draws_its_own_random_numbers_is_refused():
    model = mk.from_dynamics(lambda s, a, e: (np.random.randint(50), 1.0), states=50, actions=2, discount=0.9)
    with pytest.raises(mk.ModelError, match="must not draw random numbers"):
        mk.solve(model, store=False)


def reads_a_dict(state, action, event):
    return state, TABLE[action]


TABLE = {0: 1.0, 1: 2.0}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"step": reads_a_dict},
            r"(?s)cannot compile.* state \(x=0\), action 0.*TABLE.*test_faults.py, line",
        ),
        ({"step": lambda s, a, e: (s.x / 2, 0)}, r"state \(x=0\), action 0: the next state is 0.0"),
        ({"step": lambda s, a, e: ((0, 0), 0)}, "states have 1 variables"),
        ({"step": lambda s, a, e: s.x}, r"must return \(next state, reward\)"),
        ({"step": lambda s, a: (s, 0)}, r"step\(state, action, event\) raised TypeError"),
        ({"step": print}, "must be a plain function"),
        ({"states": {"x": 0}}, "state variable x is 0"),
        ({"states": {"a b": 2}}, "cannot name"),
        ({"states": dict.fromkeys("abcdefgh", 1000)}, "the limit is 4,294,967,294"),
        ({"actions": ["a", 1]}, "a list must hold"),
        ({"actions": 10**9}, "the limit is"),
        ({"events": 3}, "give `probabilities`"),
        ({"events": 3, "probabilities": [0.5, 0.5]}, "one for each of the 3 events"),
        ({"probabilities": [0.6, 0.5]}, "sum to 1.1"),
        ({"start": {"x": 9}}, "x is from 0 to 2"),
        ({"discount": 2}, "discount"),
    ],
)
def test_bad_descriptions(changes, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.from_dynamics(**{"step": lambda s, a, e: (s, 0), "states": {"x": 3}, "actions": 2, **changes})
