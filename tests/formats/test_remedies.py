"""A table that could be misread is refused, and each remedy that the message offers gives the right value."""

import ast
import json
import re
import shlex

import pytest

import mdpkit as mk
from mdpkit.cli.main import main

LOG = "state,action,next_state,reward"
TABLE = "state,action,next_state,probability,reward"
ENDING = "a,x,b,1,0\nb,x,a,1,1\n"
WEIGHTED = "a,x,a,1,99\na,x,b,0,1\nb,x,b,0,1\n"
TYPO = f"{LOG}\n" + "a,run,a,1\n" * 30 + "a,rnu,a,32\n"
NEVER_LEFT = "s,a,r,sp\n1,wait,0,1\n1,push,-1,2\n2,wait,0,1\n2,push,100,9\n1,push,-1,2\n2,push,100,8\n"
ENDS = ["finished", "ended", "episode_end", "Terminal state", "it's over"]

# A table, whether it is a log, and its first state's value at 0.9 after each remedy.
CASES = [
    *((f"{LOG},{name}\n{ENDING}", True, {"columns": 1.9, "ignore": 10}) for name in ENDS),
    *(
        (f"{LOG},{name}\n{WEIGHTED}", True, {"columns": 0.99 / 0.109, "ignore": 0.5 / 0.55})
        for name in ["n", "weight", "sampleWeight", "visit_count"]
    ),
    (f"{LOG},duration (h)\n{WEIGHTED}", True, {"ignore": 0.5 / 0.55}),
    (f"{LOG},probability\na,x,a,1,0.5\n", True, {"ignore": 10}),
    (f"{TABLE},over\na,x,b,1,1,no\nb,x,a,1,1,yes\n", False, {"columns": 1.9, "ignore": 10}),
    (f"{TABLE},weight\na,x,a,1,1,3\n", False, {"ignore": 10}),
    (f"{TABLE},duration\na,x,a,1,1,2 h\n", False, {"ignore": 10}),
    (f"{TABLE},note\na,x,a,1,1,250\n", False, {"ignore": 10}),
    (f"{TABLE},source\na,x,a,1,2,5\nb,x,a,1,1,book\n", False, {"ignore": 20}),
    ("s,a,to,p,payoff,profit\na,x,a,1,1,2\n", False, {"columns": 10}),
    (f"{TABLE},n\na,x,a,0.5,1,9\na,x,a,0.5,3,1\n", False, {"ignore": 20}),
    (NEVER_LEFT, True, {"terminal": 89}),
]


def command_value(capsys, path, *options):
    assert main(["solve", str(path), "--discount", "0.9", "--json", *options]) == 0
    return next(iter(json.loads(capsys.readouterr().out)["values"].values()))


@pytest.mark.parametrize(("text", "is_log", "values"), CASES)
def test_each_remedy_gives_its_value(written, capsys, text, is_log, values):
    path, read = written(text), mk.estimate if is_log else mk.load
    with pytest.raises(mk.ModelError) as refusal:
        read(path)
    remedies = re.findall(r"(\w+)=([{\[].*?[}\]]) \((--.*?)\)(?:[;.,]|$)", str(refusal.value))
    assert [option for option, _, _ in remedies] == list(values)
    for option, value, flags in remedies:
        model = read(path, discount=0.9, **{option: ast.literal_eval(value)})
        assert mk.solve(model).values[0] == pytest.approx(values[option], abs=1e-5)
        found = command_value(capsys, path, *["--log"] * is_log, *shlex.split(flags))
        assert found == pytest.approx(values[option], abs=1e-5)


@pytest.mark.parametrize(("choice", "value"), [("merge", 20), ("keep", 320)])
def test_a_typo_is_merged_or_kept(written, capsys, choice, value):
    with pytest.raises(mk.ModelError, match=r"line 32: .*'rnu' for 'run'.*`similar_names`"):
        mk.estimate(path := written(TYPO))
    assert mk.solve(mk.estimate(path, discount=0.9, similar_names=choice)).values[0] == pytest.approx(value)
    assert command_value(capsys, path, "--log", "--similar-names", choice) == pytest.approx(value)


@pytest.mark.parametrize("typed", ["wron", "won", "worrn", "worm", "Wonr", "worn."])
@pytest.mark.parametrize("column", [0, 2])
def test_every_kind_of_typo_in_a_state(typed, column):
    row = ["worn", "go", "worn", 1]
    log = [row] * 20 + [[*row[:column], typed, *row[column + 1 :]]]
    with pytest.raises(mk.ModelError, match="typo"):
        mk.estimate(log)
    assert mk.estimate(log, similar_names="merge").count("worn", "go") == 21


@pytest.mark.parametrize(
    "names",
    [
        ("order 1", "order 2"),
        ("bay A", "bay B"),
        ("x+", "x-"),
        ("N", "NE"),
        ("go 1", "go -1"),
        ("sell", "sail"),
    ],
)
def test_names_that_differ_on_purpose_are_no_typos(names):
    assert mk.estimate([("s", names[0], "s", 1)] * 50 + [("s", names[1], "s", 0)]).actions == names


def test_a_declared_terminal_state_is_no_typo():
    log = [("worn", "go", "worn", 0)] * 20 + [("worn", "go", "won", 1)]
    assert mk.estimate(log, terminal="won").states == ["worn", "won"]


def test_episodes_can_end_at_states_that_are_never_left(written, capsys):
    path = written(NEVER_LEFT)
    for drop in (False, True):
        with pytest.raises(mk.ModelError, match=r"'9', '8'.*`end_unexplored`.*lose every reward$"):
            mk.estimate(path, drop_unexplored=drop)
    assert mk.solve(mk.estimate(path, discount=0.9, end_unexplored=True)).value("1") == pytest.approx(89)
    assert command_value(capsys, path, "--log", "--end-unexplored") == pytest.approx(89)


def test_advice_keeps_the_options_already_given(written):
    path = written(f"{LOG},weight,duration\na,x,a,1,2,3\n")
    with pytest.raises(mk.ModelError, match=r"ignore=\['weight', 'duration'\] \(--ignore weight duration"):
        mk.estimate(path, ignore="weight")


def test_harmless_columns_are_named(written, capsys):
    path = written(f"id,episode,{LOG},note,weight,year\n0,0,a,x,b,1,,1,2020\n1,1,b,x,a,1,late,1,2021\n")
    note = "columns that were ignored: 'id', 'episode', 'note', 'weight', 'year'"
    assert mk.estimate(path).notes[-1] == note
    assert main(["solve", str(path), "--log", "--discount", "0.9", "--csv"]) == 0
    assert note in capsys.readouterr().err


def test_ordinary_extra_columns_are_accepted(written):
    counted = f"{TABLE},day,count\na,x,a,0.75,1,101,3\na,x,a,0.25,5,102,1\n"
    assert mk.load(written(counted)).rewards.tolist() == [2]
    assert mk.solve(mk.estimate(written(f"{LOG},dones\n{ENDING}"), discount=0.9)).values[0] == pytest.approx(
        1.9
    )


def test_a_column_of_dictionaries_is_ignored():
    step = {"state": "s", "action": "go", "next_state": "s", "reward": 1, "info": None}
    assert mk.estimate([step] * 60 + [step | {"info": {"lives": 3}}]).count("s", "go") == 61


def test_terminal_states_may_come_from_an_iterator():
    assert mk.from_table([("a", "x", "b", 1, 1), ("b", "x", "a", 1, 1)], terminal=iter("b")).terminal[1]
    assert mk.estimate([("a", "x", "b", 1), ("b", "x", "a", 1)], terminal=iter("b")).terminal[1]


def test_columns_give_the_roles(written):
    path = written("My table\nidstatefrom,a,idstateto,p,qaly,cost,state\nx,go,x,1,2,700,ok\n")
    model = mk.load(path, columns={"state": "idstatefrom", "next_state": "IdStateTo", "reward": "qaly"})
    assert (model.states, model.rewards.tolist(), model.minimize) == (["x"], [2], False)
    assert model.notes == ("columns that were ignored: 'cost', 'state'",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"reward": "rewrad"}}, "no column 'rewrad'.*did you mean 'reward'"),
        ({"columns": {"qaly": "reward"}}, "has the key 'qaly'"),
        ({"columns": {"count": "reward"}}, "has the key 'count'"),
        ({"columns": ["state"]}, "must be a mapping"),
        ({"columns": {"state": ["x", "y"]}}, "one column's heading"),
        ({"columns": {"cost": "reward"}, "ignore": "reward"}, "a role and ignored"),
        ({"ignore": ["weight"]}, "no column 'weight'"),
        ({"ignore": "reward"}, "no 'reward' or 'cost' column"),
        ({"end_unexplored": True}, "does not apply"),
    ],
)
def test_options_that_do_not_fit_the_table(written, options, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.load(written(f"{TABLE}\na,x,a,1,1\n"), **options)


@pytest.mark.parametrize("option", [{"columns": {"state": "s"}}, {"ignore": ["n"]}])
@pytest.mark.parametrize("suffix", [".npz", ".toml"])
def test_other_files_have_no_columns(tmp_path, suffix, option):
    mk.save(mk.worlds.hazard(), tmp_path / f"model{suffix}")
    with pytest.raises(mk.ModelError, match=next(iter(option))):
        mk.load(tmp_path / f"model{suffix}", **option)


def test_an_estimate_says_so(examples, capsys):
    log = [("s", "A", "s", 0)] * 148 + [("s", "B", "s", 1)] * 2
    note = "estimate from 150 logged steps, with as few as 2 for state 's', action 'B'"
    assert note in mk.estimate(log).with_discount(0.9).notes[0]
    assert main(["solve", str(examples / "machine-log.csv"), "--log", "--discount", "0.9"]) == 0
    assert "estimate from 200 logged steps" in "".join(capsys.readouterr())
