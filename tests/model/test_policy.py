import numpy as np
import pandas as pd
import pytest

import mdpkit as mk
from mdpkit.model.policy import as_policy


def corridor(state_names=("a", "b", "c", "end")):
    """a has left and right, b has right and jump, c has only right."""
    return mk.from_pairs(
        np.eye(4)[[0, 1, 2, 3, 3]],
        np.zeros(5),
        [0, 0, 1, 1, 2],
        [0, 1, 1, 2, 1],
        state_names=state_names,
        action_names=["left", "right", "jump"],
        terminal=["end"],
    )


@pytest.mark.parametrize(
    "policy",
    [
        "right",
        [1, 1, 1, -1],
        np.array([1, 1, 1, 0]),
        np.array([1.0, 1, 1, np.nan]),
        ["right", "right", "right", None],
        np.array(["right"] * 4),
        {"b": "right", "a": {"right": 1, "jump": 0}},
        pd.Series({"b": "right", "a": "right"}),
        pd.DataFrame({"right": [1, 1], "left": [0, 0]}, index=["b", "a"]),
        lambda state: "right",
        [[0, 1, 0]] * 3 + [[0, 0, 0]],
        mk.evaluate(corridor().with_discount(0.5), "right"),
    ],
)
def test_ways_to_write_one_policy(policy):
    probabilities = as_policy(corridor(), policy).probabilities
    assert probabilities.tolist() == [0, 1, 1, 0, 1, 1]
    assert as_policy(corridor(), policy).pairs.tolist() == [1, 2, 4, 5]


def test_stochastic_policies():
    rounded = {"a": {"left": 0.4999, "right": 0.4999}, "b": {"right": 0.5, "jump": 0.5}}
    for policy in ("uniform", rounded):
        probabilities = as_policy(corridor(), policy).probabilities
        assert probabilities.tolist() == [0.5, 0.5, 0.5, 0.5, 1, 1]
        assert as_policy(corridor(), policy).pairs is None


def test_another_models_solution_goes_by_names():
    rows = [("b", "jump", "end", 1, 0), ("a", "left", "a", 1, 0), ("c", "right", "end", 1, 0)]
    other = mk.solve(mk.from_table(rows, terminal=["end"], discount=0.5))
    assert as_policy(corridor(), other).probabilities.tolist() == [1, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("rihgt", "did you mean 'right'"),
        (None, "no action None"),
        ("left", "takes 'left' in state 'b', which has only"),
        ([1, 1], "2 entries, but there are 4 states"),
        ([1, 7, 1, 1], "7 for state 'b'"),
        ([1, -1, 1, 1], "-1 for state 'b'"),
        (np.array([1, 1.5, 1, 1]), "1.5 for state 'b'"),
        ({"a": "right"}, "no action for state 'b'"),
        ({"z": "right"}, "no state 'z'"),
        ({"a": {"left": 0.6, "right": 0.5}, "b": "jump"}, "state 'a'.*sum to 1.1"),
        ({"a": {"left": -1, "right": 2}, "b": "jump"}, "state 'a', action 'left'.*-1"),
        (np.full((4, 3), 1 / 3), "takes 'jump' in state 'a'"),
        (np.ones((4, 2)), r"shape \(4, 2\)"),
    ],
)
def test_bad_policies_name_the_cause(policy, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.evaluate(corridor(), policy)
