import collections
import json

import numpy as np
import pandas as pd
import pytest

import mdpkit as mk
from mdpkit.model.policy import as_policy


def outcomes(model):
    """Each (state, action, next state, reward) with its probability."""
    pairs = np.repeat(np.arange(len(model.rewards)), np.diff(model.first_transition))
    paid = model.rewards[pairs] if model.transition_rewards is None else model.transition_rewards
    return {
        (
            model.states[model.pair_states[pair]],
            model.actions[model.pair_actions[pair]],
            model.states[to],
            r,
        ): p
        for pair, to, r, p in zip(pairs, model.next_states, paid, model.probabilities, strict=True)
    }


def counted(log, min_count):
    """The estimate by repeated filtering."""
    while True:
        pairs = collections.Counter(row[:2] for row in log)
        known = {state for (state, _), count in pairs.items() if count >= min_count}
        kept = [row for row in log if pairs[row[:2]] >= min_count and row[2] in known]
        if kept == log:
            return {row: count / pairs[row[:2]] for row, count in collections.Counter(log).items()}
        log = kept


@pytest.mark.filterwarnings("ignore::mdpkit.ModelWarning")
@pytest.mark.parametrize("seed", range(20))
def test_estimates_match_counting_by_hand(seed):
    rng = np.random.default_rng(seed)
    columns = [
        rng.geometric(0.15, 300),
        rng.integers(3, size=300),
        rng.geometric(0.15, 300),
        rng.integers(2, size=300),
    ]
    log = list(map(tuple, np.transpose(columns).tolist()))
    model = mk.estimate(log, min_count=1 + seed % 5, drop_unexplored=True)
    assert outcomes(model) == pytest.approx(counted(log, 1 + seed % 5))
    assert not model.has_terminals
    pairs = collections.Counter(row[:2] for row in log)
    assert model.counts.tolist() == [[pairs[s, a] for a in model.actions] for s in model.states]


def test_an_action_seen_too_seldom_is_unavailable_not_free():
    log = [("s", "A", "s", -1)] * 100 + [("s", "B", "s", 0)] * 2 + [("t", "C", "s", 0)] * 3
    model = mk.estimate(log, discount=0.9, min_count=3)
    solution = mk.solve(model)
    assert (solution.action("s"), solution.value("s")) == ("A", pytest.approx(-10))
    assert [model.count("s", action) for action in "ABC"] == [100, 2, 0]
    assert model.transition_counts.tolist() == [100, 3]


def test_a_state_with_no_known_action_is_never_worth_zero():
    log = [("s", "A", "s", -1)] * 5 + [("s", "B", "t", -1)] * 5
    with pytest.raises(mk.ModelError, match="row 5: the next state 't' is never left"):
        mk.estimate(log)
    with pytest.raises(mk.ModelError, match="'t' has no action that is seen 2 times"):
        mk.estimate([*log, ("t", "A", "s", 0)], min_count=2)
    with pytest.warns(mk.ModelWarning, match="such as 't'"):
        assert mk.estimate(log, drop_unexplored=True).available("s") == ["A"]
    assert mk.estimate(log, terminal="t").available("s") == ["A", "B"]
    with pytest.raises(mk.ModelError, match="the most is 5"):
        mk.estimate(log, terminal="t", min_count=6)


@pytest.mark.parametrize(("heading", "value"), [("done", 10), ("terminated", 1)])
def test_truncation_is_not_termination(heading, value):
    log = pd.DataFrame(
        {"obs": [0], "action": 0, "reward": 1, "next_obs": 0, heading: True, "truncated": True}
    )
    assert mk.solve(mk.estimate(log, discount=0.9)).values == pytest.approx([value])


def test_a_log_file_with_counts(tmp_path):
    text = "Log\nFrom;Action;To;Cost;Count;Done\na;go;a;0,5;3.000;\na;go;end;1;1.000;WAHR\na;go;a;7;0;\n"
    (tmp_path / "log.csv").write_text(text, encoding="utf-16")
    model = mk.estimate(tmp_path / "log.csv", discount=1)
    assert model.minimize and outcomes(model) == {("a", "go", "a", 0.5): 0.75, ("a", "go", "end", 1): 0.25}
    mk.save(model, tmp_path / "model.npz")
    assert mk.load(tmp_path / "model.npz").count("a", "go") == 4000


@pytest.fixture
def machine(examples):
    return mk.load(examples / "machine.csv", discount=0.95)


@pytest.mark.parametrize(
    ("name", "text", "probabilities"),
    [
        ("p.csv", "state,action\nworn,replace\n", [1, 0, 0, 1, 1]),
        ("p.csv", "My policy\nState;Decision;Prob\nworn ;run;25%\nworn;repair;0,75\n", [1, 0.25, 0.75, 0, 1]),
        ("p.json", '{"worn": "run"}', [1, 1, 0, 0, 1]),
        (
            "p.json",
            json.dumps({"policy": {"new": "run", "worn": {"run": 0.5, "replace": 0.5}}}),
            [1, 0.5, 0, 0.5, 1],
        ),
    ],
)
def test_policy_files(machine, tmp_path, name, text, probabilities):
    (tmp_path / name).write_text(text)
    assert (
        as_policy(machine, mk.read_policy(tmp_path / name, machine)).probabilities.tolist() == probabilities
    )


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".npz"])
@pytest.mark.parametrize("world", [mk.worlds.hazard, mk.worlds.circle])
def test_a_saved_solution_is_a_policy(tmp_path, suffix, world):
    model, path = world(), tmp_path / f"solution{suffix}"
    solution = mk.solve(model)
    mk.save(solution, path)
    assert (
        as_policy(model, mk.read_policy(path, model)).probabilities
        == as_policy(model, solution).probabilities
    ).all()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("worn,repiar", "line 2: there is no action 'repiar'; did you mean 'repair'"),
        ("new,run\nWorn,run", "line 3: there is no state 'Worn'; did you mean 'worn'"),
        ("worn,run\nworn,repair", "line 3: .* repeats an earlier row"),
        ("new,run", "no action for state 'worn'"),
        ("new,repair\nworn,run", "takes 'repair' in state 'new'"),
    ],
)
def test_bad_policy_files(machine, tmp_path, rows, message):
    (tmp_path / "p.csv").write_text(f"state,action\n{rows}\n")
    with pytest.raises(mk.ModelError, match=f"p.csv.*{message}"):
        mk.read_policy(tmp_path / "p.csv", machine)


def test_one_name_in_two_cases_is_refused_in_a_log():
    log = [("s", "run", "s", 0), ("s", "run", "s", 0), ("s", "RUN", "s", 3)]
    with pytest.raises(mk.ModelError, match="row 2: the actions 'RUN' and 'run' differ only"):
        mk.estimate(log)
    assert mk.estimate(log, similar_names="merge").count("s", "run") == 3
