"""Where episodes begin and end, what they sample, and how actions are chosen."""

import math
from collections import Counter

import numpy as np
import pytest
from oracle import END, model_of
from pytest import approx

import mdpkit as mk
from mdpkit.learning.settings import RULES


def every_rule(model):
    return [rule(model) if rule is mk.GreedyTD else rule() for rule in RULES]


def table(*rows, **settings):
    names = ("state", "action", "next_state", "probability", "reward")
    return mk.from_table([dict(zip(names, row, strict=True)) for row in rows], **settings)


def bandit(*rewards):
    return table(
        *(("s", arm, "end", 1, paid) for arm, paid in enumerate(rewards)), discount=1, terminal=["end"]
    )


def test_truncation_bootstraps():
    model = table(("s", "a", "s", 1, 1), discount=0.9)
    for rule in every_rule(model):
        run = mk.learn(model, rule, alpha=1, episodes=150, max_steps=1, seed=0)
        assert run.values == approx([10], abs=0.01), rule
        assert not run.terminated.any()


def test_the_next_episode_does_not_leak_into_the_terminal():
    model = mk.gridworld(
        "SG",
        reward_on="state",
        step_reward=-0.1,
        legend={"G": {"reward": 5, "terminal": True}},
        discount=1,
        only_available_moves=True,
    )
    for rule in every_rule(model):
        run = mk.learn(model, rule, alpha=1, initial=100, episodes=20, max_steps=2, seed=0)
        assert run.values == approx([4.9, 5]), rule
        assert run.returns == approx(4.9)


def test_a_done_flag_ends_the_episode_in_a_state_that_goes_on():
    model = model_of([[(1.0, {END: 1.0})]], discount=0.9)
    for rule in every_rule(model):
        assert mk.learn(model, rule, alpha=1, initial=7, episodes=20, max_steps=2, seed=0).values == approx(
            [1]
        ), rule


def test_unavailable_actions_stay_out_of_the_max(examples):
    model = mk.load(examples / "machine.csv", discount=0.95)
    run = mk.learn(model, seed=0)
    assert run.values == approx([1900 / 73, 6700 / 219, 2900 / 73], rel=0.02)
    assert [run.action(state) for state in ("new", "worn", "broken")] == ["run", "repair", "replace"]
    assert np.array_equal(run.visits > 0, np.isfinite(run.q))
    assert np.count_nonzero(run.q == np.inf) == 4
    assert run.scores.policy_value[-1] == approx(run.scores.best)


def test_samples_pay_real_rewards_and_not_their_mean():
    model = mk.from_gymnasium("CliffWalkingSlippery-v1", discount=0.99)
    assert set(mk.learn(model, policy="uniform", steps=2000, paths=True, seed=0).path_rewards) == {-1, -100}


@pytest.mark.parametrize("short_rows", [0, 1, 12], ids=["even", "padded", "uneven"])
def test_transitions_come_with_their_chances(short_rows):
    probabilities = np.array([0.02, 0.5, 0.08, 0.15, 0.25])
    rows = [
        (state, "a", to, probability, to)
        for state in range(5)
        for to, probability in enumerate(probabilities)
    ]
    rows += [(0, f"b{n}", 1, 1, -1) for n in range(short_rows)]
    rows += [(1, f"b{n}", 1, 1, -1) for n in range(short_rows)]
    model = table(*rows, discount=0.5)
    run = mk.learn(model, mk.TD(), policy="a", alpha=mk.Decay(), steps=200_000, paths=True, seed=0)
    reached = np.array(list(model.states))[run.path_states]
    assert np.bincount(reached) / run.steps == approx(probabilities, abs=0.004)
    assert np.array_equal(run.path_rewards, reached)


def test_starts():
    model = mk.worlds.walker()
    for start, expected in [
        (None, {"1,1"}),
        ("3,2", {"3,2"}),
        ("random", set(model.states) - {"4,3", "4,2"}),
    ]:
        run = mk.learn(model, start=start, episodes=200, max_steps=1, seed=0)
        assert {model.states[state] for state in run.starts} == expected


def test_a_terminal_start_is_an_episode_of_no_steps():
    run = mk.learn(mk.worlds.walker(), start={"4,3": 0.5, "1,1": 0.5}, episodes=20, paths=True, seed=0)
    empty = int(run.lengths.argmin())
    assert (run.path(empty), run.returns[empty]) == ((["4,3"], [], []), 1)


def test_paths_agree_with_returns_and_visits():
    model = mk.worlds.hazard()
    run = mk.learn(model, episodes=50, max_steps=30, paths=True, seed=0)
    paths = [run.path(episode) for episode in range(50)]
    assert [sum(path.rewards) + 100 * (path.states[-1] == "3,0") for path in paths] == run.returns.tolist()
    assert [len(path.actions) for path in paths] == run.lengths.tolist()
    taken = Counter(pair for path in paths for pair in zip(path.states, path.actions, strict=False))
    assert run.visits.tolist() == [
        [taken[state, action] for action in model.actions] for state in model.states
    ]
    assert run.path(-1) == paths[-1]


def test_a_run_that_cannot_end_is_capped_with_a_message_or_refused():
    circle = mk.worlds.circle()
    with pytest.warns(mk.ModelWarning, match="2 of 2 episodes were cut at 1,000 steps"):
        assert mk.learn(circle, episodes=2).steps == 2000
    with pytest.raises(mk.ModelError, match="never end"):
        mk.learn(circle, episodes=2, max_steps=math.inf)
    assert mk.learn(circle, steps=1500, max_steps=math.inf).episodes == 0


@pytest.mark.parametrize(
    ("explore", "shares"),
    [
        (mk.EpsilonGreedy(0.0), [0, 0.5, 0.5]),
        (mk.EpsilonGreedy(0.3), [0.1, 0.45, 0.45]),
        (mk.EpsilonGreedy(mk.LinearDecay(60_000)), [1 / 6, 5 / 12, 5 / 12]),
        (mk.Softmax(1 / math.log(2)), [0.2, 0.4, 0.4]),
        (mk.Softmax(0), [0, 0.5, 0.5]),
    ],
    ids=repr,
)
def test_the_share_of_each_action(explore, shares):
    run = mk.learn(
        bandit(1, 2, 2),
        explore=explore,
        alpha=mk.Decay(),
        initial=[[1, 2, 2], [0] * 3],
        episodes=60_000,
        seed=0,
    )
    assert run.visits[0] / run.steps == approx(shares, abs=0.01)


def test_ucb_follows_its_formula():
    rewards, counts = np.array([0.1, 0.5, 0.83]), np.ones(3)
    for total in range(3, 30):
        counts[np.argmax(rewards + 0.7 * np.sqrt(np.log(total) / counts))] += 1
    run = mk.learn(bandit(*rewards), explore=mk.UCB(0.7), alpha=1, episodes=30, seed=0)
    assert run.visits[0].tolist() == counts.tolist()


def test_the_exploration_function_tries_each_action_so_many_times():
    run = mk.learn(bandit(0, 1, 0.5), explore=mk.Optimistic(2, 5), alpha=1, episodes=30, seed=0)
    assert run.visits[0].tolist() == [5, 20, 5]


def test_predicting_rules_see_the_very_same_episodes():
    rules = mk.TD(), mk.MonteCarlo(), mk.TDLambda()
    first, *others = (mk.learn(mk.worlds.walker(), rule, episodes=20, paths=True, seed=3) for rule in rules)
    for other in others:
        assert np.array_equal(first.path_pairs, other.path_pairs)
        assert np.array_equal(first.path_states, other.path_states)
        assert not np.array_equal(first.values, other.values)


def test_one_learner_can_watch_another():
    actor, watcher = (
        mk.Learner(mk.worlds.walker(), rule, start="random", seed=3) for rule in (mk.DynaQ(), mk.TD())
    )
    for _ in range(200):
        step = actor.step()
        assert watcher.step(step.action)[:6] == step[:6]


def test_first_values():
    model, live = mk.worlds.hazard(), ~mk.worlds.hazard().terminal
    solution = mk.solve(model)

    def first(initial, world=model):
        return mk.learn(world, initial=initial, episodes=0, seed=0)

    assert (first(3).q[live] == 3).all()
    drawn = first("random").q[live]
    assert 0 < drawn.min() < 0.1 < 0.9 < drawn.max() < 1
    assert np.array_equal(first(solution).q[live], solution.q[live])
    assert np.array_equal(first(solution.values).values[live], solution.values[live])
    wider = first(solution, mk.gridworld(["....."] * 4, discount=0.9))
    assert (wider.q_values("1,2"), wider.value("4,0")) == (solution.q_values("1,2"), 0)
