"""A table's answer does not depend on its format, its size or the order of its rows."""

import itertools

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import mdpkit as mk
from mdpkit.formats.tables import delimited

HEADER = "state,action,next_state,probability,reward"
STATES = ["new", "a b", "007", "7", "#3", "x,y", 'say "hi"', "Größe", "NA"]
PADDING = "".join(f"s{at},go,s{at},1,1\n" for at in range(60))


def random_table(rng):
    """Shuffled rows, and the optimal values at discount 0.5 by plain value iteration."""
    rows = [
        (
            state,
            action,
            str(to),
            eighths / 8,
            float(rng.choice([-2, 0.5, 1.25, 1250])),
            bool(rng.random() < 0.2),
        )
        for state, action in itertools.product(STATES, ["stay", "move on"])
        for to, eighths in zip(
            rng.permutation(STATES), rng.multinomial(8, [0.5, 0.3, 0.2]).tolist(), strict=False
        )
    ]
    rows.append(("new", "rest", "#3", 1.0, 0.5, False))
    values = dict.fromkeys(STATES, 0.0)
    for _ in range(60):
        q = {}
        for state, action, to, probability, reward, ends in rows:
            q[state, action] = q.get((state, action), 0) + probability * (
                reward + 0.5 * values[to] * (not ends)
            )
        values = {state: max(value for pair, value in q.items() if pair[0] == state) for state in STATES}
    return [rows[at] for at in rng.permutation(len(rows))], values


@pytest.mark.parametrize("seed", range(6))
def test_every_format_gives_the_same_values(written, tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows, values = random_table(rng)
    frame = pd.DataFrame(rows, columns=[*HEADER.split(","), "terminal"])
    frame = frame[rng.permutation(frame.columns)]
    book = openpyxl.Workbook()
    for row in [frame.columns, *frame.itertuples(index=False)]:
        book.active.append(list(row))
    book.save(tmp_path / "table.xlsx")
    frame.to_parquet(tmp_path / "table.parquet")

    def tables():
        yield from (rows, frame, frame.to_dict("records"), frame.to_dict("list"), pa.Table.from_pandas(frame))
        yield from (tmp_path / "table.xlsx", parquet.read_table(tmp_path / "table.parquet"))
        for sep, decimal in [",.", ",,", ";,", ";.", "\t.", "\t,", "|."]:
            yield written(frame.to_csv(sep=sep, decimal=decimal, index=seed % 2 == 0))
        mk.save(mk.from_table(frame), tmp_path / "saved.tsv")
        yield tmp_path / "saved.tsv"

    for table in tables():
        solution = mk.solve(mk.from_table(table, discount=0.5))
        assert {state: solution.value(state) for state in STATES} == pytest.approx(values, abs=1e-5)
    log = frame.assign(count=frame.probability * 8).drop(columns="probability")
    for table in (log, written(log.to_csv(index=False))):
        solution = mk.solve(mk.estimate(table, discount=0.5))
        assert {state: solution.value(state) for state in STATES} == pytest.approx(values, abs=1e-5)


@pytest.mark.parametrize("seed", range(40))
def test_odd_rows_are_read_alike_at_any_size_and_place(tmp_path, monkeypatch, seed):
    odd = [
        *(
            "# state, action, next state, probability, reward",
            "# s0,more,s0,1,9",
            "#s0,more,s0,1,9",
            ",,,,",
            " ",
        ),
        *('s0, "stay",s0,1,5', 's1,"a, b",s0,1,5', 's2,x,s0, "1",2', 's3,x,s0,1,"0,5"', "s4,x,s0,1,1.250"),
        *("s5,x,s0,100%,1", "s6,x,s0,1,0.5", "s7,x,s0,1,1,", "s8,x,s0,1", "s9,x,s0,1,nan", "#9,x,#9,1,1"),
    ]
    rng = np.random.default_rng(seed)
    rows = "".join(f"{row}\n" for row in rng.choice(odd, rng.integers(1, 4), replace=False))
    monkeypatch.setattr(delimited, "HEAD", 150)
    answers = []
    for limit, body in itertools.product([0, 10**6], [rows + PADDING, PADDING + rows]):
        monkeypatch.setattr(delimited, "LARGE_FILE", limit)
        (tmp_path / "table.csv").write_text(f"{HEADER}\n{body}")
        try:
            m = mk.load(tmp_path / "table.csv")
            pairs = zip(m.pair_states, m.pair_actions, m.rewards, strict=True)
            answers.append({(m.states[state], m.actions[action], reward) for state, action, reward in pairs})
        except mk.ModelError:
            answers.append("refused")
    assert answers == answers[:1] * 4


@pytest.mark.parametrize("delimiter", ["\t", ";"])
def test_a_late_decimal_comma_settles_the_mark(written, delimiter):
    text = f"{HEADER}\n{PADDING}".replace(",1\n", ",1.250\n").replace(",", delimiter)
    text += "z;go;s0;0,7;0\nz;go;s1;0,3;0\n".replace(";", delimiter)
    assert mk.load(written(text)).rewards[0] == 1250


@pytest.mark.parametrize(
    "row", ["# 3,s0,more,s0,1,5", "#3,s0,more,s0,1,5", "#,s0,more,s0,1,5", "# updated May 3, 2024"]
)
def test_a_row_that_is_commented_out_is_skipped(written, row):
    numbered = "".join(f"{at},{line}\n" for at, line in enumerate(PADDING.splitlines()))
    assert mk.load(written(f"id,{HEADER}\n{numbered}{row}\n")).actions == ["go"]


def test_a_hash_may_begin_an_id_or_a_name(written):
    assert mk.load(written(f"id,{HEADER}\n#1,a,x,a,1,1\n#2,a,y,a,1,1\n")).actions == ["x", "y"]
    assert mk.load(written(f"{HEADER}\n{PADDING}#s0,more,s0,1,5\n")).actions == ["go"]
    with pytest.raises(mk.ModelError, match="'#old' could be a comment or hold a name"):
        mk.load(written(f"{HEADER}\n{PADDING}#old,go,s0,1,5\n"))
    assert mk.load(written(f"{HEADER}\n{PADDING}'#old,go,s0,1,5\n")).states[-1] == "#old"
    assert mk.load(written(f"{HEADER}\n{PADDING}# old,go,s0,1,5\n")).states[-1] == "s59"


def test_names_with_a_hash_are_saved_as_names(tmp_path):
    names = ["# of parts", "#a", "a", "#N/A"]
    mk.save(mk.from_table([(name, "go", "a", 1, 0) for name in names]), tmp_path / "model.csv")
    assert mk.load(tmp_path / "model.csv").states == names


def test_a_rare_row_pasted_twice(written):
    rare = "a,x,b,1e-8,1e9\n"
    text = f"{HEADER}\na,x,a,0.99999999,0\nb,x,a,1,0\n{rare}"
    with pytest.raises(mk.ModelError, match=r"line 5: .* repeats an earlier one"):
        mk.load(written(text + rare))
    assert mk.load(written(text)).rewards[0] == pytest.approx(10)
    assert mk.load(written(text.replace("0.99999999", "0.99999998") + rare)).rewards[0] == pytest.approx(20)


@pytest.mark.parametrize("text", ['{"worn": "run", "worn": "repair"}', '{"worn": {"run": 0, "run": 1}}'])
def test_a_key_twice_in_a_policy(examples, tmp_path, text):
    (tmp_path / "policy.json").write_text(text)
    with pytest.raises(mk.ModelError, match="is given twice"):
        mk.read_policy(tmp_path / "policy.json", mk.load(examples / "machine.csv"))
