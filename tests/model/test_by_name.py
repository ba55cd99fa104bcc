"""Whatever has names is matched by name, and what could be read in two ways is refused."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import mdpkit as mk

ROWS = [("a", "x", "a", 1, 0), ("a", "y", "b", 1, 0), ("b", "x", "b", 1, 1), ("b", "y", "a", 1, 0)]


@pytest.fixture
def twins():
    """One model, with its states and actions in two orders."""
    return mk.from_table(ROWS, discount=0.9), mk.from_table(ROWS[::-1], discount=0.9)


def numbered(actions):
    return mk.from_table([(s, a, 0, 1, 10.0 * a) for s in (0, 1) for a in actions], discount=0)


def test_a_list_with_two_readings_is_refused_and_the_advice_works():
    model = numbered((1, 2, 3))
    for policy in ([1, 2], (1, 2), [1.0, 2.0], np.array([1.0, 2.0])):
        with pytest.raises(mk.ModelError, match="names or their positions"):
            mk.evaluate(model, policy)
    assert mk.evaluate(model, {0: 1, 1: 2}).values.tolist() == [10, 20]
    assert mk.evaluate(model, np.array([1, 2])).values.tolist() == [20, 30]


@pytest.mark.parametrize(
    ("actions", "policy", "values"),
    [((1, 2, 3), [3, 1], [30, 10]), ((1, 2, 3), [0, 2], [10, 30]), ((0, 1, 5), [1, 0], [10, 0])],
)
def test_a_list_with_one_reading_is_taken(actions, policy, values):
    assert mk.evaluate(numbered(actions), policy).values.tolist() == values


def test_results_are_matched_by_name(twins):
    one, other = twins
    best = mk.solve(one)
    mixed = mk.evaluate(one, {"a": {"x": 0.1, "y": 0.9}, "b": {"x": 0.8, "y": 0.2}})
    assert mk.evaluate(other, mixed).value("a") == pytest.approx(mixed.value("a"))
    assert mk.solve(other, horizon=1, terminal_values=best).value("b") == pytest.approx(10)
    assert other.actions[mk.greedy_policy(other, best)[other.states.index("a")]] == "y"
    assert mk.explain(other, "a", best).value == pytest.approx(9)
    for method in (
        mk.ValueIteration(max_sweeps=1, initial_values=best),
        mk.QIteration(max_sweeps=1, initial_q=best),
    ):
        assert mk.solve(other, method).value("a") == pytest.approx(9)
    plan = mk.solve(one, horizon=3, terminal_values={"a": 50})
    assert mk.evaluate(other, plan).value("b") == pytest.approx(plan.value("b"))
    paid = mk.simulate(other, plan, episodes=1, start="b").mean_discounted_return
    assert paid == pytest.approx(plan.value("b"))


def test_a_result_that_lacks_a_state_serves_only_as_a_guess(twins):
    larger = mk.from_table([*ROWS, ("c", "x", "a", 1, 0)], discount=0.9)
    best = mk.solve(twins[0])
    assert mk.solve(larger, initial_values=best).value("c") == pytest.approx(8.1)
    with pytest.raises(mk.ModelError, match="has no state 'c'"):
        mk.solve(larger, horizon=1, terminal_values=best)


def test_variables_in_another_order_are_matched_by_name():
    one = mk.from_dynamics(lambda s, a, e: (s, 1.0 * s.x), states={"x": 2, "y": 2}, actions=1, discount=0.5)
    other = mk.from_dynamics(lambda s, a, e: (s, 1.0 * s.x), states={"y": 2, "x": 2}, actions=1, discount=0.5)
    assert mk.solve(other, horizon=1, terminal_values=mk.solve(one)).value(x=1, y=0) == pytest.approx(2)


@pytest.mark.parametrize(
    "terminal",
    [
        "goal",
        ["goal"],
        [False, False, True],
        np.array([False, False, True]),
        np.array([2]),
        lambda state: state == "goal",
        pd.Series({"goal": True, "a": False, "b": False}),
        {"goal": True, "a": False},
    ],
)
def test_every_way_to_name_a_set_of_states(terminal):
    P, names = [np.eye(3)[[1, 2, 2]]], ["a", "b", "goal"]
    assert mk.from_arrays(P, np.ones(3), terminal=terminal, state_names=names).terminal.tolist() == [0, 0, 1]
    chain = mk.from_arrays(P, np.ones(3), state_names=names, start="a")
    assert mk.simulate(chain, "uniform", until=terminal, episodes=1).lengths.tolist() == [2]


@pytest.mark.parametrize("terminal", [[0, 0, 1], [True, False], np.array([1])])
def test_a_set_of_states_with_two_readings_is_refused(terminal):
    with pytest.raises(mk.ModelError, match=r"mask|flags"):
        mk.from_arrays([np.eye(3)], np.ones(3), terminal=terminal, state_names=[1, 0, 2])


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("states", [["dry", "wet", "ice", "fog"], [0, 1, 2, 3], [4, 1, 2, 3]])
def test_every_builder_and_order_gives_the_same_values_by_name(seed, states, tmp_path):
    rng, actions = np.random.default_rng(seed), ["stay", "go"]
    P, R = rng.dirichlet(np.ones(4), (2, 4)), rng.normal(size=(4, 2))
    exact = np.zeros(4)
    for _ in range(60):
        exact = (R + 0.5 * (P @ exact).T).max(axis=1)

    def shuffled(array, *labels):
        frame = pd.DataFrame(array, *labels)
        return frame.iloc[rng.permutation(len(frame)), rng.permutation(frame.shape[1])]

    def outcomes(state, action):
        s, a = states.index(state), actions.index(action)
        return [(states[t], P[a, s, t], R[s, a]) for t in rng.permutation(4)]

    rows = [(s, a, *outcome) for s in states for a in actions for outcome in outcomes(s, a)]
    rows = [rows[at] for at in rng.permutation(len(rows))]
    by_pair = pd.DataFrame(P.transpose(1, 0, 2).reshape(8, 4), list("abcdefgh"), states)
    names = {"state_names": states, "action_names": actions}
    models = [
        mk.from_arrays(P, R, **names),
        mk.from_arrays(
            [shuffled(p, states, states) for p in P], shuffled(R, states, actions), action_names=actions
        ),
        mk.from_arrays(P, shuffled(R, states, actions), **names),
        mk.from_arrays(
            [shuffled(p, actions, states) for p in P.transpose(1, 0, 2)],
            shuffled(R, states, actions),
            layout="sas",
            state_names=states,
        ),
        mk.from_pairs(
            by_pair.iloc[:, ::-1],
            pd.Series(R.ravel(), by_pair.index)[::-1],
            np.repeat(range(4), 2),
            [0, 1] * 4,
            **names,
        ),
        mk.from_table(rows),
        mk.from_function(outcomes, actions=actions[::-1], start=states[2]),
    ]
    for suffix in (".npz", ".csv"):
        mk.save(models[0], tmp_path / f"model{suffix}")
        models.append(mk.load(tmp_path / f"model{suffix}"))
    for model in models:
        solution = mk.solve(model.with_discount(0.5), tol=1e-10)
        assert [solution.value(model.states.from_text(str(s))) for s in states] == pytest.approx(exact)


def test_labels_become_names_and_a_state_never_entered_needs_no_column():
    P = pd.crosstab(pd.Series(["new", "used", "used"]), pd.Series(["used"] * 3), normalize="index")
    model = mk.from_arrays(
        [P], pd.Series({"used": 1.0, "new": 5.0}), discount=0.5, start=pd.Series({"used": 1.0})
    )
    assert list(model.states) == ["new", "used"] and model.start.tolist() == [0, 1]
    assert mk.solve(model).values == pytest.approx([6, 2])
    with pytest.raises(mk.ModelError, match="no state 'old'"):
        mk.from_arrays([P], pd.Series({"old": 1.0, "new": 5.0}))


def test_labelled_q_values_and_sensors_are_aligned(twins):
    model = twins[0]
    q = pd.DataFrame([[4.0, 3.0], [2.0, 1.0]], ["b", "a"], ["y", "x"])
    assert mk.values_from_q(model, q, "x").tolist() == [1, 3]
    hidden = mk.with_sensor(model, pd.DataFrame([[1.0, 0.0], [0.0, 1.0]], ["b", "a"], ["saw b", "saw a"]))
    assert hidden.update(None, "x", "saw a").tolist() == [1, 0]


def test_shared_arrays_cannot_be_changed_under_a_model():
    P, R = sparse.csr_array(np.eye(2)), np.ones(2)
    mk.from_pairs(P, R, [0, 1], [0, 0], copy=False)
    for array in (P.data, P.indices, P.indptr, R):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 7


def walk(move, start=0.0):
    def outcomes(x, a):
        return [(move(x, a), 1, 0)]

    return mk.from_function(outcomes, actions=[-0.1, 0.1], start=start, max_states=500)


def test_states_split_by_rounding_are_refused_and_the_advice_works():
    for move, start in [
        (lambda x, a: min(max(x + a, 0), 1), 0.0),
        (lambda x, a: ("tank", min(max(x[1] + a, -1), 1)), ("tank", 0.3)),
    ]:
        with pytest.raises(mk.ModelError, match="differ only by rounding"):
            walk(move, start)
    assert len(walk(lambda x, a: round(min(max(x + a, 0), 1), 9)).states) == 11


def test_floats_that_are_truly_distinct_are_kept():
    assert len(walk(lambda x, a: max(x / 2, 2.0**-200), 1.0).states) == 201
    assert len(walk(lambda x, a: min(x + 1, 1e15 + 5), 1e15).states) == 6


def test_a_remainder_just_below_zero_is_zero():
    rest = -1.1e-16
    models = [
        mk.from_arrays([[[rest, 1], [0, 1]]], [0, 1], start=[1, rest]),
        mk.from_function(lambda s, a: [(0, rest, s), (1, 1, s)], actions=[0], start=0),
    ]
    for model in models:
        assert mk.evaluate(model.with_discount(0.5), [[1.0], [1.0]]).start_value == pytest.approx(1)
    with pytest.raises(mk.ModelError, match="from 0 to 1"):
        mk.from_arrays([[[-1e-6, 1], [0, 1]]], [0, 1])


@pytest.mark.parametrize("row", [[0, 0], [1, 0]])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("form", [np.array, lambda layers: list(map(sparse.csr_array, layers))])
def test_an_infinite_loss_on_a_transition_makes_its_action_unavailable(row, sign, form):
    P = np.array([[[0.5, 0.5], [0, 1]], [row, [1, 0]]])
    R = sign * np.array([[[3, 1], [-np.inf, 0]], [[-np.inf, -np.inf], [0, 0]]])
    model = mk.from_arrays(form(P), form(R), discount=0.5, minimize=sign < 0)
    assert model.available(0) == [0] and sign * mk.solve(model).values == pytest.approx([3.2, 1.6])


def test_an_unavailable_action_of_a_function_leads_to_no_states():
    def spend(cash, amount):
        yield cash - amount, 0.5, 1
        yield cash - amount, 0.5, 1 if amount <= cash else -np.inf

    model = mk.from_function(spend, actions=[0, 2], start=3, discount=0.5)
    assert list(model.states) == [3, 1] and model.available(1) == [0]
    with pytest.raises(mk.ModelError, match="none is available"):
        mk.from_function(spend, actions=[2], start=3)


def test_a_word_is_not_taken_for_true():
    with pytest.raises(mk.ModelError, match="True or False"):
        mk.from_arrays([np.eye(2)], np.ones(2), minimize="no")


CHAIN = [(0, 0, 1, 1, 1), (1, 0, 2, 1, 1), (2, 0, 2, 1, 1)]
X = [[0.9, 0.1], [0.2, 0.8]]


@pytest.mark.parametrize(
    "build",
    [
        lambda terminal: mk.from_table(CHAIN, terminal=terminal),
        lambda terminal: mk.estimate([(s, a, t, r) for s, a, t, _, r in CHAIN], terminal=terminal),
        lambda terminal: mk.from_function(
            lambda s, a: [(min(s + 1, 2), 1, 1)], actions=[0], start=0, terminal=terminal
        ),
    ],
)
def test_builders_whose_states_have_no_order_go_by_name(build):
    for terminal in (2, [2], {1: False, 2: True}, pd.Series({2: True, 1: False}), lambda state: state == 2):
        assert build(terminal).terminal.tolist() == [False, False, True]
    for terminal in ([False, False, True], np.array([False, False, True]), False):
        with pytest.raises(mk.ModelError, match=r"mask|must be a state"):
            build(terminal)


@pytest.mark.parametrize(
    ("rows", "columns"), [([1, 0], [1, 0]), ([2, 1], [2, 1]), ([1, 2], ["1", "2"]), (None, ["w", "d"])]
)
def test_plain_rewards_follow_the_order_of_a_frame(rows, columns):
    model = mk.from_arrays([pd.DataFrame(X, rows, columns)], [10, 0], discount=0.9)
    assert mk.solve(model).values == pytest.approx(np.linalg.solve(np.eye(2) - 0.9 * np.array(X), [10, 0]))


def test_labels_that_contradict_the_call_are_refused():
    frame = pd.DataFrame(X, ["w", "d"], ["w", "d"])
    for build in (
        lambda: mk.from_pairs(X, pd.Series({"d": 0, "w": 10}), [0, 1], [0, 0], state_names=["w", "d"]),
        lambda: mk.from_pairs(frame[["d", "w"]], [10, 0], [0, 1], [0, 0]),
        lambda: mk.from_arrays([frame], [10, 0], state_names=["Wet", "Dry"]),
        lambda: mk.from_arrays([frame.add_prefix("to ")], [10, 0]),
    ):
        with pytest.raises(mk.ModelError, match="to_numpy"):
            build()


def test_series_serve_as_sensors_and_unlabelled_policies(twins):
    model = twins[0]
    assert mk.with_sensor(model, pd.Series({"b": "hi", "a": "lo"})).update(None, "x", "lo").tolist() == [1, 0]
    for policy in (pd.Series(["y", "x"]), pd.DataFrame([[0, 1], [1, 0]])):
        assert mk.evaluate(model, policy).values == pytest.approx([9, 10])


def test_an_environment_follows_the_solution_of_its_own_table():
    gym = pytest.importorskip("gymnasium")
    best = mk.solve(mk.from_gymnasium("CliffWalking-v1", discount=0.9))
    assert mk.learn(
        gym.make("CliffWalking-v1"), mk.TD(), policy=best, discount=0.9, episodes=2
    ).lengths.tolist() == [13, 13]
