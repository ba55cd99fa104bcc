"""The contract of every result with values: the same look-ups, and one table behind every rendering."""

import csv
import json

import numpy as np
import pytest

import mdpkit as mk
from mdpkit.cli.output import table_data

pytest.importorskip("gymnasium")


def step(state, order, demand):
    return (min(state.stock + order - demand, 2) if state.stock + order else 0,), 1.0 * order + 3.0 * (
        state.stock == 0
    )


@pytest.fixture(scope="module")
def shop():
    return mk.from_dynamics(
        step,
        states={"stock": 3},
        actions=[0, 1],
        probabilities=[0.5, 0.5],
        allowed=lambda s, a: s.stock + a <= 2,
        discount=0.9,
        minimize=True,
    )


RESULTS = {
    "solution": lambda m: mk.solve(m.stored()),
    "of functions": lambda m: mk.solve(m),
    "matrix-free": lambda m: mk.solve(m, store=False),
    "average": lambda m: mk.solve(m.stored(), criterion="average"),
    "matrix-free average": lambda m: mk.solve(m, criterion="average", store=False),
    "plan": lambda m: mk.solve(m, horizon=3),
    "evaluation": lambda m: mk.evaluate(m, 0),
    "randomised evaluation": lambda m: mk.evaluate(m, "uniform"),
    "evaluation of a plan": lambda m: mk.evaluate(m, mk.solve(m, horizon=3)),
    "step": lambda m: next(mk.iterate(m, mk.ValueIteration())),
    "step of Q": lambda m: next(mk.iterate(m, mk.QIteration())),
    "exact step": lambda m: next(mk.iterate_exactly(m, 2)),
    "run": lambda m: mk.learn(m.stored(), steps=500, seed=0),
    "snapshot": lambda m: mk.learn(m.stored(), steps=500, seed=0).snapshots[3],
}


@pytest.fixture(params=RESULTS)
def result(request, shop):
    return RESULTS[request.param](shop)


def test_the_look_ups_agree_with_the_arrays(result, shop):
    assert isinstance(result, mk.ValueFunction)
    for at, state in enumerate(shop.states):
        assert float(result.value(state)) == float(result.value(stock=state.stock)) == result.values[at]
        q = result.q_values(stock=state.stock)
        assert q == pytest.approx({a: result.q[at, a] for a in shop.available(state)})
        assert result.greedy_actions(state) == [
            a for a in q if q[a] == pytest.approx(min(q.values()), abs=1e-13)
        ]
        assert result.action(state) == (
            result.policy[at] if result.policy.ndim == 1 else result.policy[at].argmax()
        )
    assert result.q[2, 1] == np.inf and len(result.pair_values) == len(result.greedy_pairs) == 5
    assert result.start_value == pytest.approx(np.mean(result.values if result.gain is None else result.gain))
    with pytest.raises(mk.ModelError, match="no state"):
        result.value(stock=3)


def test_every_rendering_shows_the_table(result, shop, tmp_path):
    names, actions = list(map(str, shop.states)), [result.action(state) for state in shop.states]
    mk.save(result, tmp_path / "result.csv")
    with open(tmp_path / "result.csv") as file:
        rows = list(csv.DictReader(file))
    data = json.loads(json.dumps(table_data(result), default=int))
    assert list(rows[0]) == list(result.table())
    pairs = list(zip(names, result.values, strict=True))
    assert [(row["state"], float(row["value"])) for row in rows] == list(data["values"].items()) == pairs
    if result.policy.ndim == 1:
        assert [int(row["action"]) for row in rows] == list(data["policy"].values()) == actions
    else:
        with pytest.raises(mk.ModelError, match="no 'action' column"):
            mk.read_policy(tmp_path / "result.csv", shop)
    assert all(name in result._repr_html_() for name in names)
    if isinstance(result, mk.Solution | mk.Evaluation | mk.Step):
        assert all(name in mk.solution_text(result) for name in names)


def test_a_run_in_an_environment_has_the_same_look_ups():
    model = mk.worlds.hazard()
    run = mk.learn(mk.to_gymnasium(model, max_steps=50), discount=0.9, episodes=20, seed=0)
    assert run.start_value == pytest.approx(model.start @ run.values)
    assert run.action(0) in run.greedy_actions(0) and run.value(0) == max(run.q_values(0).values())
    assert mk.evaluate(model, run).policy[0] == run.policy[0]


def test_stats_say_what_ran():
    hazard = mk.worlds.hazard()
    default, book = mk.solve(hazard), mk.solve(hazard, mk.ValueIteration(max_sweeps=3, threshold=0))
    assert default.stats["methods"] == ("elimination",)
    assert (
        default.stats["backups"] == default.iterations * len(hazard.rewards) and default.stats["seconds"] > 0
    )
    assert (book.stats["methods"], book.stats["backups"]) == (
        ("value iteration",),
        3 * len(hazard.states) * 4,
    )
    assert mk.solve(hazard, horizon=2).stats["methods"] == ("backward induction",)


def test_an_estimate_says_so_in_every_output(examples):
    solution = mk.solve(mk.estimate(examples / "machine-log.csv", discount=0.95))
    assert all(
        "estimate from 200 logged steps" in text
        for text in (mk.solution_text(solution), solution._repr_html_())
    )


@pytest.mark.parametrize("minimize", [False, True])
def test_the_public_operator_is_the_books(minimize):
    rng = np.random.default_rng(0)
    P, R, V = rng.dirichlet(np.ones(5), (3, 5)), rng.normal(size=(5, 3)), rng.normal(size=5)
    T, best = (
        mk.BellmanOperator(mk.from_arrays(P, R, discount=0.9, minimize=minimize)),
        np.min if minimize else np.max,
    )
    Q, backup = R + 0.9 * (P @ V).T, T.apply(V)
    assert T.q(V) == pytest.approx(Q.ravel()) and T.best(T.q(V)) == pytest.approx(backup.values)
    assert backup.values == pytest.approx(best(Q, axis=1)) and backup.residual.norm == pytest.approx(
        abs(backup.values - V).max()
    )
    assert T.apply_policy(1, list(V)).values == pytest.approx(Q[:, 1])
    swept = V.copy()
    for state in range(5):
        swept[state] = best(R[state] + 0.9 * P[:, state] @ swept)
    assert T.gauss_seidel(V).values == pytest.approx(swept)
    with pytest.raises(mk.ModelError, match="there are 5 states"):
        T.apply(np.zeros(4))
    for call in (lambda: T.best(Q), lambda: T.apply(np.full(5, np.nan))):
        with pytest.raises(mk.ModelError):
            call()
    assert np.array(backup.policy).tolist() == (Q.argmin(1) if minimize else Q.argmax(1)).tolist()
    assert T.greedy(V).policy == backup.policy != T.apply_policy((np.array(backup.policy) + 1) % 3, V).policy


def test_a_randomised_policy_is_not_printed_as_its_likeliest_actions():
    for model in (mk.worlds.hazard(), mk.queueing_network(3)):
        text = mk.solution_text(mk.evaluate(model, "uniform"))
        assert "Error bound" in text and not any(sign in text for sign in ("↑", "Actions taken"))
