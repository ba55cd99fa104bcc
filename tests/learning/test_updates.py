"""Single updates, against calculations by hand."""

import math

import numpy as np
import pytest
from pytest import approx

import mdpkit as mk


def corridor(**settings):
    """a -go-> b -go-> end, paying 1 and 2. In b, `back` pays 0 and leads to a."""
    rows = [("a", "go", "b", 1, 1), ("b", "go", "end", 1, 2), ("b", "back", "a", 1, 0)]
    rows = [
        dict(zip(("state", "action", "next_state", "probability", "reward"), row, strict=True))
        for row in rows
    ]
    return mk.from_table(rows, discount=0.5, terminal=["end"], **settings).with_start("a")


Q = np.array([[4.0, 0.0], [8.0, 6.0], [0.0, 0.0]])  # Q(a, go); Q(b, go), Q(b, back)
V = np.array([4.0, 8.0, 0.0])


def learner(rule, initial=Q, **settings):
    return mk.Learner(corridor(), rule, initial=initial, seed=0, **{"alpha": 0.25, **settings})


def walk(learner, *actions):
    for action in actions:
        learner.step(action)
    return learner.result()


@pytest.mark.parametrize(
    ("rule", "behaviour", "ahead"),
    [
        (mk.QLearning(), {"policy": {"b": "back"}}, 8),
        (mk.Sarsa(), {"policy": {"b": "back"}}, 6),
        (mk.ExpectedSarsa(), {"policy": {"b": {"go": 0.25, "back": 0.75}}}, 6.5),
        (mk.ExpectedSarsa(), {"policy": "uniform"}, 7),
        (mk.ExpectedSarsa(), {"explore": mk.EpsilonGreedy(0.2)}, 0.9 * 8 + 0.1 * 6),
        (mk.ExpectedSarsa(), {"explore": mk.Softmax(2)}, (8 * math.e + 6) / (math.e + 1)),
        (mk.ExpectedSarsa(), {"explore": mk.UCB()}, 7),  # both are untried, and so tie
    ],
)
def test_one_step_of_each_control_rule(rule, behaviour, ahead):
    step = learner(rule, **behaviour).step()
    (update,) = step.updates
    assert step[:6] == ("a", "go", 1, "b", False, False)
    assert update[:3] == ("a", "go", 4)
    assert (update.reward, update.discount, update.ahead) == approx((1, 0.5, ahead))
    assert update.new == approx(4 + 0.25 * (1 + 0.5 * ahead - 4))


def test_sarsa_takes_the_action_that_it_learnt_from():
    agent = learner(mk.Sarsa(), policy="uniform")
    for _ in range(50):
        before, step = agent.result(), agent.step()
        if step.state == "a":
            assert step.updates[0].ahead == approx(before.q_values("b")[agent.step().action])


def test_td():
    assert walk(learner(mk.TD(), V), "go", "go").values.tolist() == [4.25, 6.5, 0]


def test_td_lambda_passes_the_error_back():
    run = walk(learner(mk.TDLambda(0.5), V), "go", "go")  # the errors are 1 and -6
    assert run.values.tolist() == [4 + 0.25 * 1 + 0.25 * 0.25 * -6, 8 + 0.25 * -6, 0]


@pytest.mark.parametrize(("replacing", "trace"), [(True, 1), (False, 1 + 0.25**2)])
def test_a_revisit_replaces_or_adds_to_the_trace(replacing, trace):
    agent = learner(mk.TDLambda(0.5, replacing), V)
    walk(agent, "go", "back")
    assert {update.state: update.alpha for update in agent.step("go").updates} == {
        "a": 0.25 * trace,
        "b": 0.0625,
    }


def test_sarsa_lambda():
    run = walk(learner(mk.SarsaLambda(0.5), policy="go"), None, None)
    assert (run.q_values("a"), run.q_values("b")) == ({"go": 3.875}, {"go": 6.5, "back": 6})


@pytest.mark.parametrize("rule", [mk.TDLambda(1), mk.SarsaLambda(1)])
def test_traces_end_with_a_truncated_episode(rule):
    agent = learner(rule, V, max_steps=2, start={"a": 1})
    walk(agent, "go", "back")
    assert [update.state for update in agent.step().updates] == ["a"]


def test_only_live_traces_are_touched():
    agent = mk.Learner(mk.worlds.robot(), mk.SarsaLambda(0.5, cutoff=1e-3), policy="uniform", seed=0)
    assert max(len(agent.step().updates) for _ in range(200)) == 10  # (0.99 * 0.5)^10 < 1e-3


@pytest.mark.parametrize(
    ("first_visit", "expected"), [(True, [1.5, 1, 0]), (False, [(1.5 + 2) / 2, (1 + 2) / 2, 0])]
)
def test_direct_utility_estimation(first_visit, expected):
    run = walk(learner(mk.MonteCarlo(first_visit), V, alpha=None), "go", "back", "go", "go")
    assert run.values.tolist() == expected


def test_double_q_learning_lets_one_table_pick_and_the_other_judge():
    agent = learner(mk.DoubleQLearning(), alpha=1.0, policy="go")
    run = walk(agent, None, None)
    assert run.q_values("b")["go"] == (2 + 8) / 2
    # The changed table picks `back`, which the other puts at 6. The other picks `go`, and is told 2.
    targets = {
        mk.Learner(corridor(), mk.DoubleQLearning(), alpha=1.0, policy="go", initial=Q, seed=s)
        for s in range(20)
    }
    assert {(walk(each, None, None), each.step())[1].updates[0].ahead for each in targets} == {6, 2}


def test_dyna_q_replays_what_it_saw():
    step = learner(mk.DynaQ(2)).step()
    assert [update.new for update in step.updates] == approx([5 - 0.75**n for n in (1, 2, 3)])


def test_adp_solves_the_model_that_it_has_seen():
    run = walk(learner(mk.ADP(), 0), "go", "back", "go", "go")
    assert (run.q_values("a"), run.q_values("b")) == ({"go": 2}, {"go": 2, "back": 1})


def test_the_greedy_walker_looks_ahead_in_the_model_it_is_given():
    slippery, certain = mk.worlds.walker(), mk.worlds.walker(slip=0)
    values = np.arange(len(slippery.states)) / 10
    here, up, right = (values[slippery.states.index(cell)] for cell in ("1,1", "1,2", "2,1"))
    for believed, expected in ((certain, up), (slippery, 0.8 * up + 0.1 * here + 0.1 * right)):
        run = mk.learn(slippery, mk.GreedyTD(believed), initial=values, episodes=0)
        assert run.q_values("1,1")["up"] == approx(-0.04 + expected)


@pytest.mark.parametrize(
    ("alpha", "sizes"),
    [
        (mk.Decay(), [1, 1 / 2, 1 / 3]),
        (mk.Decay(0.6), [1, 2**-0.6, 3**-0.6]),
        (mk.Decay(delay=1, start=0.5, floor=0.3), [0.5, 1 / 3, 0.3]),
        (mk.ExponentialDecay(0.5, floor=0.3), [1, 0.5, 0.3]),
        (mk.LinearDecay(4, floor=0.2), [1, 0.8, 0.6]),
        (lambda n: 1 / (n + 1), [1 / 2, 1 / 3, 1 / 4]),
    ],
)
def test_step_sizes_count_each_pairs_own_updates(alpha, sizes):
    agent = learner(mk.QLearning(), alpha=alpha)
    assert [agent.step("go").updates[0].alpha for _ in range(6)] == approx(np.repeat(sizes, 2))


def test_updates_are_told_in_costs_if_the_model_minimises():
    rows = [{"state": "s", "action": "a", "next_state": "s", "probability": 1, "cost": 3}]
    (update,) = mk.Learner(mk.from_table(rows, discount=0.5), alpha=0.5, initial=2).step().updates
    assert (update.old, update.reward, update.ahead, update.target, update.new) == (2, 3, 2, 4, 3)
