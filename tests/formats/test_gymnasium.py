"""The model of an environment is the one that its steps follow."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv
from pytest import approx

import mdpkit as mk

COIN = {0: {0: [(0.5, 1, 1.0, True), (0.5, 0, 0.0, False)]}, 1: {0: [(1.0, 1, 0.0, True)]}}


def lake(**settings):
    return gym.make("FrozenLake-v1", is_slippery=False, **settings)


def solved(source):
    return mk.solve(mk.from_gymnasium(source, discount=0.9), tol=1e-10)


def iterated(table):
    """Value iteration on the table as it stands."""
    values = dict.fromkeys(table, 0.0)
    for _ in range(250):
        values = {
            state: max(
                sum(p * (reward + (0 if done else 0.9 * values[to])) for p, to, reward, done in outcomes)
                for outcomes in by_action.values()
            )
            for state, by_action in table.items()
        }
    return np.array(list(values.values()))


class Costly:
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 0.1, *rest


class StepCost(Costly, gym.Wrapper):
    pass


class CostlyLimit(Costly, wrappers.TimeLimit):
    pass


class CostlyLake(Costly, FrozenLakeEnv):
    pass


class OtherStart(gym.Wrapper):
    def reset(self, **given):
        super().reset(**given)
        self.unwrapped.s = 14
        return 14, {}


class Forwarding(StepCost):
    @property
    def P(self):
        return self.unwrapped.P


def patched(env):
    env.step = lambda action: (0, 1.0, True, False, {})
    return env


@pytest.mark.parametrize(
    "wrap",
    [
        StepCost,
        OtherStart,
        Forwarding,
        patched,
        lambda env: CostlyLimit(env, 10),
        lambda env: wrappers.RecordEpisodeStatistics(StepCost(env)),
        wrappers.NormalizeReward,
        lambda env: wrappers.MaxAndSkipObservation(wrappers.FlattenObservation(env)),
    ],
)
def test_a_wrapper_that_is_not_known_to_be_harmless_is_refused(wrap):
    env = wrap(lake())
    with pytest.raises(mk.ModelError, match=r"pass env\.unwrapped"):
        mk.from_gymnasium(env)
    assert solved(env.unwrapped).start_value == approx(0.9**5)


def test_harmless_wrappers_are_seen_through():
    class Labelled(gym.Wrapper):
        def render(self):
            return "a lake"

    env = wrappers.RenderCollection(lake(render_mode="ansi"))
    env = Labelled(wrappers.TimeLimit(wrappers.Autoreset(wrappers.RecordEpisodeStatistics(env)), 500))
    solution = solved(env)
    assert solution.start_value == approx(0.9**5)
    assert "horizon=100" in solution.model.notes[0]  # the inner limit comes first


def test_a_subclass_that_steps_in_its_own_way_is_refused():
    env = CostlyLake(is_slippery=False)
    with pytest.raises(mk.ModelError, match="replaces the `step` or `reset` of FrozenLakeEnv"):
        mk.from_gymnasium(env)
    assert solved(env.unwrapped.P).value(0) == approx(0.9**5)
    assert solved(type("Plain", (FrozenLakeEnv,), {})(is_slippery=False)).start_value == approx(0.9**5)


def test_the_other_remedies_give_what_the_wrapper_pays():
    env, paid = StepCost(lake()), 0.9**5 - 0.1 * (1 - 0.9**6) / 0.1
    assert mk.learn(env, discount=0.9, alpha=1, steps=5000, seed=0).value(0) == approx(paid)
    env.P = {
        state: {a: [(p, to, r - 0.1, done) for p, to, r, done in outcomes] for a, outcomes in row.items()}
        for state, row in env.unwrapped.P.items()
    }
    solution = solved(wrappers.TimeLimit(env, 50))
    assert solution.start_value == approx(paid)
    assert np.flatnonzero(solution.model.terminal).tolist() == [5, 7, 11, 12, 15]


def test_a_table_on_a_wrapper_or_by_itself():
    class Coin(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(1)

    class WithTable(gym.Wrapper):
        P = COIN

    backwards, lists = dict(reversed(COIN.items())), [list(row.values()) for row in COIN.values()]
    for source in (WithTable(Coin()), COIN, backwards, lists):
        assert solved(source).values == approx([0.5 / 0.55, 0])


def test_a_bare_table_has_its_keys_for_names():
    table = {"on": {"wait": [(1, "on", 1, False)], "stop": [(1, "off", 12, True)]}, "off": {}}
    solution = solved(table)
    assert (solution.value("on"), solution.action("on"), solution.action("off")) == (approx(12), "stop", None)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({}, "no actions"),
        ({0: 1}, "a dict by action"),
        ({0: {0: [(1, 1, 0, False)]}}, "state 0, action 0"),
        (gym.make_vec("FrozenLake-v1", 2), "vector environment"),
    ],
)
def test_what_is_no_table(source, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.from_gymnasium(source)


@pytest.mark.parametrize(("name", "goals"), [("CliffWalking-v1", [47]), ("Taxi-v4", [0, 85, 410, 475])])
def test_a_goal_is_terminal_and_worth_nothing(name, goals):
    solution = solved(name)
    assert np.flatnonzero(solution.model.terminal).tolist() == goals
    assert {(solution.value(goal), solution.action(goal)) for goal in goals} == {(0, None)}


@pytest.mark.parametrize("seed", range(20))
def test_no_state_that_an_episode_can_be_in_changes_its_value(seed):
    rng, env = np.random.default_rng(seed), gym.Env()
    env.observation_space, env.action_space = gym.spaces.Discrete(6), gym.spaces.Discrete(2)
    env.initial_state_distrib = np.eye(6)[0]
    env.P = {
        s: {a: [(0.5, rng.integers(6), rng.normal(), rng.random() < 0.6) for _ in "ab"] for a in (0, 1)}
        for s in range(6)
    }
    acting, ending = {0}, set()
    for _ in range(6):
        for _, to, _, done in [each for s in acting for outcomes in env.P[s].values() for each in outcomes]:
            (ending if done else acting).add(to)
    solution, exact = solved(env), iterated(env.P)
    assert solution.values[list(acting)] == approx(exact[list(acting)])
    assert set(np.flatnonzero(solution.model.terminal)) == ending - acting
    assert solved(env.P).values == approx(exact)  # with no start, an episode can begin anywhere
