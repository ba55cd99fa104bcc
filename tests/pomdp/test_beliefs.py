import numpy as np
import pytest
from pomdp_oracle import random_pomdp
from scipy import sparse

import mdpkit as mk

STAY = mk.from_arrays([np.eye(2), np.eye(2)], np.zeros((2, 2)), discount=0.9)


def test_the_tigers_beliefs_and_door_rewards():
    tiger = mk.worlds.tiger()
    beliefs = tiger.filter([("listen", "hear-left")] * 3)
    assert beliefs[:, 0] == pytest.approx([0.5, 0.85, 0.9698, 0.9945], abs=5e-5)
    right_door = [tiger.expected_rewards(belief)[2] for belief in beliefs]
    assert right_door == pytest.approx([-45, -6.5, 6.678, 9.399], abs=5e-4)
    assert tiger.observation_chances({"tiger-left": 1}, "listen") == pytest.approx([0.85, 0.15])
    assert tiger.update(None, 0, 1) == pytest.approx([0.15, 0.85])


@pytest.mark.parametrize("seed", range(10))
def test_updates_follow_bayes_rule_given_that_the_episode_goes_on(seed):
    dense = random_pomdp(seed, 0.9, ending=0.1 * (seed % 3))
    model, belief = dense.model, dense.model.start
    for action in model.actions:
        joint = (belief @ dense.moves[action])[:, None] * dense.sensor[action]
        assert model.observation_chances(belief, action) == pytest.approx(joint.sum(axis=0))
        for seen in np.flatnonzero(joint.sum(axis=0)):
            assert model.update(belief, action, seen) == pytest.approx(joint[:, seen] / joint[:, seen].sum())
    assert model.expected_rewards(belief) == pytest.approx(dense.rewards @ belief)


def test_an_impossible_observation_is_an_error():
    model = mk.with_sensor(STAY, np.eye(2))
    with pytest.raises(mk.ModelError, match=r"observation 1 is impossible.*\[0\]"):
        model.update([1, 0], 0, 1)
    with pytest.raises(mk.ModelError, match="step 2: observation 1 is impossible"):
        model.filter([(0, 0), (0, 1)])


@pytest.mark.parametrize(
    ("belief", "action", "observation", "message"),
    [
        ([0.6, 0.6], "listen", "hear-left", "not a belief.*sum to 1.2"),
        ([1.5, -0.5], "listen", "hear-left", "being in state 'tiger-right' is -0.5"),
        ([np.nan, 1], "listen", "hear-left", "is nan"),
        ([1, 0, 0], "listen", "hear-left", "each of the 2 states"),
        (None, "lissen", "hear-left", "did you mean 'listen'"),
        (None, "listen", 2, "no observation 2"),
        (None, "open-left", "hear-left", "ends the episode"),
    ],
)
def test_bad_updates_are_explained(belief, action, observation, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.worlds.tiger().update(belief, action, observation)


MATRIX = np.array([[0.75, 0.25], [0.0, 1.0]])
READINGS = {0: {"a": 0.75, "b": 0.25}, 1: {"b": 1}}


@pytest.mark.parametrize(
    "sensor",
    [
        MATRIX,
        MATRIX.tolist(),
        [MATRIX, MATRIX],
        sparse.csr_array(MATRIX),
        [sparse.coo_array(MATRIX)] * 2,
        READINGS,
        {0: READINGS[0], 1: "b"},
        {0: READINGS, 1: READINGS},
        lambda action, state: READINGS[state],
    ],
)
def test_every_form_of_sensor_gives_the_same_model(sensor):
    model = mk.with_sensor(STAY, sensor, observations="ab")
    assert model.mdp is STAY
    assert model.update(None, 1, "b") == pytest.approx([0.2, 0.8])


@pytest.mark.parametrize(
    ("sensor", "message"),
    [
        ([[0.5, 0.4], [0, 1]], "action 0, arriving in state 0: .* sum to 0.9"),
        ([[1.5, -0.5], [0, 1]], "is -0.5"),
        (np.eye(3), r"shape \(2, observations\)"),
        ({0: "a"}, "state 1: .* sum to 0"),
        ({0: "a", 2: "b"}, "no state 2"),
        (lambda action, state: None, "gives None"),
        ("text", "real numbers"),
    ],
)
def test_bad_sensors_are_explained(sensor, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.with_sensor(STAY, sensor)


def test_a_rounded_sensor_is_rescaled_and_the_callers_array_is_not_shared():
    sensor = np.full((2, 3), 0.333)
    with pytest.warns(mk.ModelWarning, match="rescaled"):
        model = mk.with_sensor(STAY, sensor)
    sensor[:] = 0
    assert model.observation_chances(None, 0) == pytest.approx([1 / 3] * 3)


def test_every_action_must_be_available_everywhere(examples):
    with pytest.raises(mk.ModelError, match="state 'new' lacks action"):
        mk.with_sensor(mk.load(examples / "machine.csv"), lambda action, state: "hum")


def test_the_wall_sensor_reads_the_cell_arrived_in():
    model = mk.with_wall_sensor(mk.worlds.walker(slip=0), error=0.1)
    probabilities = dict(zip(model.observations, model.observation_chances("1,1", "up"), strict=True))
    assert probabilities["right-left"] == pytest.approx(0.9**4)
    assert probabilities["none"] == pytest.approx(0.9**2 * 0.1**2)
