"""Learning from Gymnasium environments, and models as environments."""

import itertools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from pytest import approx

import mdpkit as mk


@pytest.fixture
def machine(examples):
    return mk.load(examples / "machine.csv", discount=0.95)


class Echo(gymnasium.Env):
    """Pays 1 a step and never terminates, in whatever spaces it is given."""

    def __init__(self, observation_space, action_space, observation):
        self.observation_space, self.action_space, self.observation = (
            observation_space,
            action_space,
            observation,
        )

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.observation, 1, False, True, {}


@pytest.mark.parametrize(
    ("space", "element"),
    [
        (spaces.Discrete(3, start=-1), np.int64(1)),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3, start=5)]), (True, 6)),
        (spaces.MultiDiscrete([2, 3]), np.array([1, 2])),
    ],
)
def test_every_discrete_space_and_truncation(space, element):
    run = mk.learn(Echo(space, space, element), discount=0.9, alpha=1, episodes=1000, seed=0)
    assert run.value(element) == approx(10)
    assert np.count_nonzero(run.values) == 1


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (gymnasium.make("CartPole-v1"), "in bins"),
        (gymnasium.make_vec("FrozenLake-v1", 2), "vector environment"),
        (Echo(spaces.Discrete(2), spaces.Discrete(2), 5), "outside its observation space"),
        (Echo(spaces.MultiDiscrete([10**6] * 4), spaces.Discrete(2), None), "the limit is"),
    ],
)
def test_environments_that_do_not_fit(env, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.learn(env, discount=0.9, episodes=1)


class Masked(gymnasium.Env):
    """Ten steps, each with the mask of its turn. It keeps the actions that it was given."""

    def __init__(self, masks, action_space=None, shows_turn=False):
        self.masks, self.shows_turn, self.taken = masks, shows_turn, set()
        self.observation_space = spaces.Discrete(len(masks))
        self.action_space = action_space or spaces.Discrete(2)

    def seen(self):
        turn = self.time % len(self.masks)
        return turn * self.shows_turn, {"action_mask": self.masks[turn]}

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.seen()

    def step(self, action):
        self.taken.add((self.time % len(self.masks), *np.ravel(action).tolist()))
        self.time += 1
        observation, info = self.seen()
        return observation, 1.0, False, self.time == 10, info


@pytest.mark.parametrize("masks", [([1, 1], [1, 0]), ([1, 0], [0, 1])])
def test_a_mask_that_varies_is_refused_until_the_observation_explains_it(masks):
    allowed = set(map(tuple, np.argwhere(masks).tolist()))
    hidden, shown = Masked(masks), Masked(masks, shows_turn=True)
    with pytest.raises(mk.ModelError, match="add what the mask depends on"):
        mk.learn(hidden, discount=0.9, episodes=20, seed=0)
    mk.learn(shown, discount=0.9, episodes=20, seed=0)
    assert hidden.taken <= allowed == shown.taken


def test_the_mask_after_the_last_step_does_not_matter():
    env = Masked([[0, 1]] * 10 + [[0, 0]])
    assert mk.learn(env, discount=0.9, episodes=3, seed=0).visits[0].tolist() == [0, 30]


@pytest.mark.parametrize(
    "space", [spaces.MultiDiscrete([2, 3]), spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])]
)
def test_a_mask_for_each_part_of_an_action(space):
    env = Masked([(np.array([0, 1], np.int8), np.array([1, 0, 1], np.int8))], space)
    mk.learn(env, discount=0.9, episodes=5, seed=0)
    assert env.taken == set(itertools.product([0], [1], [0, 2]))


@pytest.mark.parametrize(
    ("mask", "policy", "message"),
    [
        ([0, 0], None, "allows no action"),
        ([1, 0, 1], None, "each of the 2 actions"),
        ([0, -np.inf], None, "a 0 or a 1"),
        ([1, 0], lambda state: 1, "state 0, action 1: .* forbids it"),
    ],
)
def test_a_mask_that_cannot_be_obeyed(mask, policy, message):
    env = Masked([mask])
    with pytest.raises(mk.ModelError, match=message):
        mk.learn(env, policy=policy, discount=0.9, episodes=1)
    assert not env.taken


def test_max_steps_cannot_lift_the_environments_own_limit():
    given = {"policy": lambda state: 0, "discount": 0.9, "episodes": 1, "max_steps": 150}
    with pytest.raises(mk.ModelError, match="max_episode_steps"):
        mk.learn(gymnasium.make("FrozenLake-v1", is_slippery=False), **given)
    longer = gymnasium.make("FrozenLake-v1", is_slippery=False, max_episode_steps=150)
    assert mk.learn(longer, **given).steps == 150


def test_a_run_with_tuples_for_states_shows_in_a_notebook():
    run = mk.learn(gymnasium.make("Blackjack-v1"), discount=1, episodes=20, seed=0)
    assert "(0, 5, 1)" in run._repr_html_()


def test_blackjack():
    env = gymnasium.make("Blackjack-v1")
    run = mk.learn(
        env, mk.MonteCarlo(), policy=lambda hand: int(hand[0] < 20), discount=1, episodes=4000, seed=0
    )
    assert run.values.shape == (32 * 11 * 2,)
    assert run.value((20, 10, 0)) == approx(0.44, abs=0.15)
    assert run.value((16, 10, 0)) < -0.4


def test_the_cliff_is_learnt_and_scored():
    env = gymnasium.make("CliffWalking-v1")
    run = mk.learn(env, discount=0.99, steps=10_000, seed=0)
    assert run.score(mk.from_gymnasium(env)).policy_value[-1] == approx(-12.247898)
    with pytest.raises(mk.ModelError, match="from_gymnasium"):
        _ = run.scores


def test_a_run_goes_on_exactly_in_a_fresh_environment(tmp_path):
    def learn(steps, **settings):
        return mk.learn(gymnasium.make("Taxi-v4"), steps=steps, **settings)

    mk.save(learn(333, rule=mk.SarsaLambda(), discount=0.99, seed=0), tmp_path / "run.npz")
    saved = mk.load(tmp_path / "run.npz")
    whole, parts = learn(700, rule=mk.SarsaLambda(), discount=0.99, seed=0), learn(367, resume=saved)
    assert np.array_equal(whole.q, parts.q)
    assert whole.lengths.max() == 200
    with pytest.raises(mk.ModelError, match="resume=run"):
        mk.learn(saved, steps=1)


@pytest.mark.filterwarnings("error")
def test_models_pass_check_env(machine):
    for model in (
        machine,
        mk.worlds.walker(only_available_moves=True),
        mk.worlds.circle(),
        mk.worlds.robot(),
    ):
        check_env(mk.to_gymnasium(model))


def test_a_model_is_learnt_through_its_environment_and_its_masks(machine):
    run = mk.learn(mk.to_gymnasium(machine, max_steps=50), discount=0.95, steps=20_000, seed=0)
    exact = mk.solve(machine)
    assert np.array_equal(np.isfinite(run.q), np.isfinite(exact.q))
    assert not run.visits[np.isinf(run.q)].any()
    assert run.values == approx(-exact.values, rel=0.1)
    assert set(run.lengths) == {50}


def test_an_unavailable_action_is_no_free_loop(machine):
    env = mk.to_gymnasium(machine)
    env.reset(seed=0, options={"start": "broken"})
    state, reward, _, _, info = env.step(machine.actions.index("run"))
    assert (machine.states[state], reward, machine.actions[info["action"]]) == ("new", -15, "replace")


def test_the_last_reward_holds_the_terminal_value():
    model = mk.worlds.hazard(a=1)
    env = mk.to_gymnasium(model, render_mode="ansi")
    env.reset(options={"start": "2,0"})
    assert env.step(model.actions.index("right"))[1:4] == (-1 + 0.99 * 100, True, False)
    assert env.render() == "3,0"
