"""A user's own rule or strategy works, or is refused."""

from typing import NamedTuple

import numpy as np
import pytest

import mdpkit as mk

MODEL = mk.worlds.hazard()


class Undeclared(NamedTuple):
    def update(self, agent, step):
        agent.update_value(step.state, step.reward + step.discount * agent.values[step.next_state])


class Declared(Undeclared):
    def learns_values(self):
        return True


class Misdeclared(Declared):
    def update(self, agent, step):
        agent.update_q(step.pair, step.reward)


def test_a_rule_that_learns_state_values_must_say_so():
    given = {"policy": "uniform", "episodes": 20}
    with pytest.raises(mk.ModelError, match="def learns_values"):
        mk.learn(MODEL, Undeclared(), seed=0, **given)
    with pytest.raises(mk.ModelError, match="def learns_values"):
        mk.compare(MODEL, [Undeclared()], seeds=1, episodes=5)
    with pytest.raises(mk.ModelError, match="remove its method"):
        mk.learn(MODEL, Misdeclared(), seed=0, **given)
    own, built_in = (mk.learn(MODEL, rule, seed=0, **given) for rule in (Declared(), mk.TD()))
    assert np.array_equal(own.values, built_in.values)


class Second(NamedTuple):
    as_pair: bool

    def choose(self, agent, state):
        return agent.pair(state, 1) if self.as_pair else 1


@pytest.mark.parametrize("world", [MODEL, mk.to_gymnasium(MODEL)], ids=["model", "env"])
def test_a_strategy_must_choose_a_pair(both_ways, world):
    given = {"steps": 200, "seed": 0, "discount": 0.9}
    with pytest.raises(mk.ModelError, match=r"agent\.pair\(state, action\)"):
        mk.learn(world, explore=Second(False), **given)
    assert mk.learn(world, explore=Second(True), **given).visits[:, 1].sum() == 200


@pytest.mark.parametrize("world", [MODEL, mk.to_gymnasium(MODEL)], ids=["model", "env"])
@pytest.mark.parametrize("rule", [mk.QLearning(), mk.Sarsa()], ids=repr)
@pytest.mark.parametrize("choice", [1, -1, 10**6, "up", None])
def test_anything_but_a_pair_is_refused(world, rule, choice):
    class Constant:
        def choose(self, agent, state):
            return choice

    with pytest.raises(mk.ModelError, match="not an action"):
        mk.learn(world, rule, explore=Constant(), discount=0.9, steps=200, seed=0)


class Counting:
    """A rule and a strategy in one: it takes the pair from which it has learnt least."""

    def __init__(self):
        self.counts = np.zeros(len(MODEL.rewards))

    def update(self, agent, step):
        self.counts[step.pair] += 1
        agent.update_q(step.pair, step.reward + step.discount * agent.best(step.next_state))

    def choose(self, agent, state):
        return min(agent.pairs(state), key=self.counts.__getitem__)


class CountingRecord(NamedTuple):
    counts: np.ndarray
    update, choose = Counting.update, Counting.choose


@pytest.mark.parametrize("make", [Counting, lambda: CountingRecord(np.zeros(len(MODEL.rewards)))])
def test_one_object_may_be_rule_and_strategy(make):
    both = make()
    found = mk.compare(MODEL, {"both": {"rule": both, "explore": both}}, steps=300, seeds=3)
    assert not both.counts.any()
    for seed in range(3):
        both = make()
        run = mk.learn(MODEL, both, explore=both, steps=300, seed=seed)
        assert np.array_equal(found.values[0, seed], run.values)


def test_a_copy_has_parts_of_its_own():
    both = Counting()
    learner = mk.Learner(MODEL, both, explore=both, seed=0)
    learner.advance(steps=50)
    twin = learner.copy()
    for each in (learner, twin):
        each.advance(steps=200)
    assert np.array_equal(learner.result().q, twin.result().q)


@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        (lambda: mk.QLearning(alpha=0.1), "alpha=0.1 in the call of mk.learn"),
        (lambda: mk.Sarsa(epsilon=0.1), "explore=mk.EpsilonGreedy"),
        (lambda: mk.DynaQ(planing=5), "did you mean 'planning'"),
        (lambda: mk.TDLambda(lambda_=0.5), "did you mean 'lam'"),
        (lambda: mk.EpsilonGreedy(eps=0.5), "did you mean 'epsilon'"),
        (lambda: mk.Decay(speed=2), "it has power, start"),
        (lambda: mk.Learner(MODEL, gamma=0.9), "did you mean 'discount'"),
    ],
)
def test_a_keyword_in_the_wrong_place_gets_its_spelling(mistake, remedy):
    with pytest.raises(mk.ModelError, match=remedy):
        mistake()
