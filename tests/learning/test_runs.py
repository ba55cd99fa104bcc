"""One seed gives one run, however it is computed, cut up or stored."""

import math
import random
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from pytest import approx

import mdpkit as mk
from mdpkit.jit import forced
from mdpkit.learning.settings import RULES, from_text

MODEL = mk.worlds.hazard()
EVERY_RULE = [rule(MODEL) if rule is mk.GreedyTD else rule() for rule in RULES]
each_rule = pytest.mark.parametrize("rule", EVERY_RULE, ids=lambda rule: type(rule).__name__)


def settings(rule):
    predicts = isinstance(rule, mk.TD | mk.TDLambda | mk.MonteCarlo)
    behaviour = {"policy": {state: {"right": 0.6, "down": 0.4} for state in MODEL.states}}
    behaviour = behaviour if predicts else {"explore": mk.EpsilonGreedy(0.3)}
    alpha = None if isinstance(rule, mk.ADP) else mk.Decay(0.7)
    return {**behaviour, "alpha": alpha, "max_steps": 12, "seed": 7, "paths": True}


def assert_same(one, other):
    for name in ("values", "pair_values", "pair_visits", "returns", "lengths", "path_pairs", "path_states"):
        assert np.array_equal(getattr(one, name), getattr(other, name)), name


@each_rule
def test_compiled_and_interpreted_agree_to_the_bit(rule):
    runs = []
    for mode in ("compiled", "interpreted"):
        with forced(mode):
            runs.append(mk.learn(MODEL, rule, episodes=150, **settings(rule)))
    assert_same(*runs)


@pytest.mark.parametrize("explore", [mk.Softmax(9), mk.UCB(50), mk.Optimistic(99), mk.Curious(10)], ids=repr)
def test_so_do_the_strategies(explore):
    runs = []
    for mode in ("compiled", "interpreted"):
        with forced(mode):
            runs.append(mk.learn(MODEL, explore=explore, steps=2000, seed=0))
    assert_same(*runs)


@each_rule
def test_a_saved_run_goes_on_exactly_even_from_mid_episode(rule, tmp_path):
    first = mk.learn(MODEL, rule, steps=103, **settings(rule))
    assert first.lengths.sum() < 103
    mk.save(first, tmp_path / "run.npz")
    assert_same(
        mk.learn(mk.load(tmp_path / "run.npz"), steps=97), mk.learn(MODEL, rule, steps=200, **settings(rule))
    )


@each_rule
def test_stepping_and_copying_change_nothing(rule):
    learner = mk.Learner(MODEL, rule, explain=True, **settings(rule))
    for _ in range(20):
        learner.step()
        learner.result()
    twin = learner.copy()
    learner.advance(steps=13)
    for each in (learner, twin):
        each.advance(15 - each.episodes)
        assert_same(each.result(), mk.learn(MODEL, rule, episodes=15, **settings(rule)))


def test_a_continued_run_still_counts_its_cut_episodes():
    run = mk.learn(mk.learn(mk.worlds.circle(), steps=1000, seed=0), steps=1000)
    assert run.notes == ("2 of 2 episodes were cut at 1,000 steps, for want of a max_steps",)


def test_a_result_stays_as_it_was():
    learner = mk.Learner(MODEL, seed=0)
    learner.advance(5)
    early = learner.result()
    learner.advance(5)
    assert_same(early, mk.learn(MODEL, episodes=5, seed=0))


def test_memory_grows_for_long_episodes(tmp_path):
    model, given = mk.worlds.circle(), {"policy": "clockwise", "max_steps": 5000, "seed": 0}
    mk.save(mk.learn(model, mk.MonteCarlo(), steps=3000, **given), tmp_path / "run.npz")
    run = mk.learn(mk.load(tmp_path / "run.npz"), episodes=2)
    assert_same(run, mk.learn(model, mk.MonteCarlo(), episodes=2, **given))
    assert run.value(1) == approx(4115.669647, abs=5)


def test_seeds():
    before = np.random.get_state()[1].tobytes(), random.getstate()
    one, other = (mk.learn(MODEL, episodes=10, initial="random") for _ in range(2))
    assert not np.array_equal(one.q, other.q)
    assert_same(one, mk.learn(MODEL, episodes=10, initial="random", seed=one.seed))
    assert before == (np.random.get_state()[1].tobytes(), random.getstate())


def test_settings_can_change_on_the_way():
    learner = mk.Learner(MODEL, explore=mk.EpsilonGreedy(1), alpha=0.5, seed=0)
    learner.advance(10)
    halfway = learner.result()
    learner.alpha, learner.explore = 0.125, mk.EpsilonGreedy(0)
    for _ in range(30):
        greedy, step = learner.result().greedy_actions(learner.state), learner.step()
        assert step.action in greedy
        assert step.updates[0].alpha == 0.125
    assert_same(learner.result(), mk.learn(halfway, alpha=0.125, explore=mk.EpsilonGreedy(0), steps=30))


def test_the_last_updates_outlive_a_long_run():
    learner = mk.Learner(MODEL, explore=mk.EpsilonGreedy(0.3), alpha=0.25, seed=0, explain=True)
    learner.advance(10_000)
    updates = learner.last_updates("0,2")
    assert {update.action: update.new for update in updates} == learner.result().q_values("0,2")
    for update in updates:
        assert update.new == approx(update.old + 0.25 * (-1 + 0.99 * update.ahead - update.old))
    assert max(update.episode for update in updates) == 9999


def test_snapshots_and_scores():
    run, exact = mk.learn(MODEL, episodes=40, snapshots=[0, 5, 30], seed=0), mk.solve(MODEL).values
    assert run.scores.episodes.tolist() == [0, 5, 30, 40]
    assert run.scores.best == approx(85.50744841)
    for row, episodes in enumerate([0, 5, 30, 40]):
        then = mk.learn(MODEL, episodes=episodes, seed=0)
        errors = (then.values - exact)[~MODEL.terminal]
        assert np.array_equal([*run.snapshots, run][row].q, then.q)
        assert run.scores.max_error[row] == approx(np.abs(errors).max())
        assert run.scores.rms_error[row] == approx(np.sqrt(np.mean(errors**2)))
        assert run.scores.policy_value[row] == approx(mk.evaluate(MODEL, then.policy).start_value)
    assert mk.learn(run, episodes=20, snapshots=2).snapshot_episodes.tolist() == [0, 5, 30, 50, 60]


@pytest.mark.parametrize(("step_reward", "worth"), [(-0.04, -math.inf), (0, 0)])
def test_a_greedy_policy_that_never_ends(step_reward, worth):
    run = mk.learn(mk.worlds.walker(slip=0, step_reward=step_reward), episodes=0)
    assert run.scores.policy_value == approx([worth])


def test_a_loop_that_is_never_reached_does_not_spoil_the_score():
    model = mk.gridworld([".G", "S."], step_reward=-1, start="1,0", discount=1)
    assert mk.learn(model, episodes=0).scores.policy_value == approx([1])  # always up


def test_limits_and_interruptions_keep_the_work():
    assert 0 < mk.learn(MODEL, steps=10**15, time_limit=0.05, seed=0).steps < 10**15
    assert mk.learn(MODEL, episodes=1000, steps=50, seed=0).steps == 50

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(mk.Interrupted) as stop:
        mk.learn(MODEL, episodes=20, seed=0, progress=interrupt)
    assert_same(mk.learn(stop.value.solution, episodes=19), mk.learn(MODEL, episodes=20, seed=0))


class Cautious(NamedTuple):
    weight: float

    def update(self, agent, step):
        worst = math.inf
        for pair in agent.pairs(step.next_state):
            worst = min(worst, agent.q[pair])
        ahead = (1 - self.weight) * agent.best(step.next_state) + self.weight * worst
        agent.q[step.pair] += 0.5 * (step.reward + step.discount * ahead - agent.q[step.pair])


class Half(NamedTuple):
    def at(self, n):
        return 0.5


class Plain:
    def update(self, agent, step):
        ahead = max([agent.q[pair] for pair in agent.pairs(step.next_state)])
        agent.update_q(step.pair, step.reward + step.discount * ahead)


def test_users_own_parts(tmp_path):
    given = {"explore": mk.EpsilonGreedy(0.2), "steps": 3000, "seed": 0}
    expected = mk.learn(MODEL, alpha=0.5, **given)
    with forced("compiled"):
        own = mk.learn(MODEL, Cautious(0.0), alpha=Half(), **given)
    assert_same(own, expected)
    assert_same(mk.learn(MODEL, Plain(), alpha=lambda n: 0.5, **given), expected)
    mk.save(own, tmp_path / "run.npz")
    with pytest.raises(mk.ModelError, match="pass rule= again"):
        mk.learn(mk.load(tmp_path / "run.npz"), steps=1)
    again = mk.learn(mk.load(tmp_path / "run.npz"), Cautious(0.0), alpha=0.5, steps=100)
    assert_same(again, mk.learn(expected, steps=100))


@pytest.mark.parametrize("rule", [mk.QLearning(), mk.SarsaLambda(), mk.DynaQ(), mk.MonteCarlo()], ids=repr)
def test_a_damaged_checkpoint_is_refused(rule):
    run = mk.learn(MODEL, rule, steps=50, seed=0)
    tail = run.checkpoint.copy()
    tail[-len(tail) * 3 // 4 :] = 0xF7
    for damaged in (run.checkpoint[:-9], np.full_like(run.checkpoint, 0x7F), tail):
        with pytest.raises(mk.ModelError, match="checkpoint"):
            mk.learn(replace(run, checkpoint=damaged), steps=1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"rule": mk.QLearning}, "add brackets"),
        ({"rule": "q"}, "like mk.QLearning"),
        ({"rule": mk.SarsaLambda(2)}, "lam is 2"),
        ({"rule": mk.DynaQ(-1)}, "planning is -1"),
        ({"rule": mk.GreedyTD(mk.worlds.walker())}, "same states and actions"),
        ({"rule": mk.TD(), "explore": mk.EpsilonGreedy()}, "give policy="),
        ({"epsilon": 0.1}, "explore=mk.EpsilonGreedy"),
        ({"gamma": 0.9}, "did you mean 'discount'"),
        ({"n_episodes": 5}, "did you mean 'episodes'"),
        ({"progress": True}, "a function"),
        ({"initial": mk.solve(mk.from_arrays([[[1.0]]], [[1.0]], discount=0.5))}, "has no state"),
        ({"world": mk.Learner(MODEL).result(), "resume": mk.Learner(MODEL).result()}, "two runs"),
        ({"explore": 0.1}, "like mk.EpsilonGreedy"),
        ({"explore": mk.EpsilonGreedy(1.5)}, "epsilon is 1.5"),
        ({"explore": mk.EpsilonGreedy(), "policy": "up"}, "not both"),
        ({"alpha": math.nan}, "alpha is nan"),
        ({"alpha": mk.Decay(start=2)}, "alpha at n = 1 is 2"),
        ({"initial": [1, 2]}, "shape"),
        ({"initial": math.inf}, "must be finite"),
        ({"initial": "randm"}, "random"),
        ({"start": "9,9"}, "no state"),
        ({"start": "3,0"}, "terminal"),
        ({"episodes": -1}, "episodes is -1"),
        ({"episodes": 10**12}, "100,000,000"),
        ({"episodes": 10**8, "snapshots": 10**8}, "2 GB"),
        ({"max_steps": 0}, "max_steps is 0"),
        ({"seed": 0.5}, "seed is 0.5"),
        ({"world": MODEL.with_discount(None)}, "needs a discount"),
        ({"world": mk.from_arrays([[[1.0]]], [[1.0]], discount=1)}, "never ends"),
        ({"world": "hazard"}, "cannot learn from a str"),
        ({"resume": mk.Learner(MODEL).result(), "rule": mk.Sarsa()}, "initial=run"),
        ({"resume": mk.Learner(mk.worlds.walker()).result()}, "other states"),
    ],
)
def test_bad_input(given, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.learn(**{"world": MODEL, "episodes": 1, **given})


def test_text_is_parsed_and_never_run():
    assert from_text("sarsa-lambda(0.9, replacing=False)", "rule") == mk.SarsaLambda(0.9, False)
    assert from_text("EpsilonGreedy(Decay(0.5))", "explore") == mk.EpsilonGreedy(mk.Decay(0.5))
    for text in ("print(1)", "Decay(1 + 1)", "Decay(speed=1)", "Decay().at(1)", "(" * 300, "Optimistic", ""):
        with pytest.raises(mk.ModelError):
            from_text(text, "alpha")
