"""Tables as people save and type them give the clean file's model, or a message with the cause."""

import collections
import csv

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

import mdpkit as mk
from mdpkit.formats.tables import columns, delimited

HEADER = "state,action,next_state,probability,cost"
ROWS = [
    ("new", "run", "new", 0.7, 0),
    ("new", "run", "worn", 0.3, 0),
    ("worn", "run", "worn", 0.6, 2),
    ("worn", "run", "broken", 0.4, 2),
    ("worn", "repair", "new", 0.8, 5),
    ("worn", "repair", "worn", 0.2, 5),
    ("worn", "replace", "new", 1, 12),
    ("broken", "replace", "new", 1, 15),
]
BODY = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
MACHINE = f"{HEADER}\n{BODY}"


@pytest.fixture(params=["csv", "arrow"])
def load(request, tmp_path, monkeypatch):
    """Loads text as a small file is read, and as a large one is."""
    if request.param == "arrow":
        monkeypatch.setattr(delimited, "LARGE_FILE", 0)
        monkeypatch.setattr(columns, "LONG_COLUMN", 0)

    def load(text, encoding="utf-8", **options):
        (tmp_path / "model.csv").write_bytes(text.encode(encoding))
        return mk.load(tmp_path / "model.csv", **options)

    return load


def assert_is_machine(model):
    solution = mk.solve(model.with_discount(0.95))
    assert model.minimize and model.states == ["new", "worn", "broken"]
    assert solution.values == pytest.approx([1900 / 73, 6700 / 219, 2900 / 73], abs=1e-6)
    assert [solution.action(state) for state in model.states] == ["run", "repair", "replace"]


def loops(*rewards, delimiter=";"):
    rows = [("state", "action", "next_state", "probability", "reward")]
    rows += [(f"s{at}", "go", f"s{at}", "1", reward) for at, reward in enumerate(rewards)]
    return "".join(delimiter.join(row) + "\n" for row in rows)


FORMS = {
    "clean": MACHINE,
    "semicolons and decimal commas": MACHINE.replace(",", ";").replace(".", ","),
    "semicolons and points": MACHINE.replace(",", ";"),
    "tabs": MACHINE.replace(",", "\t"),
    "crlf": MACHINE.replace("\n", "\r\n"),
    "cr": MACHINE.replace("\n", "\r"),
    "no last newline": MACHINE.strip(),
    "title": 'Machine 7; March\n"costs, in euros",,,,\n\nsep=,\n' + MACHINE,
    "empty rows": MACHINE.replace("\nworn", "\n\n,,,,\nworn") + ",,,,\n , , , , \n\n",
    "comments": MACHINE.replace("\nbroken", "\n# the rest, which is short\nbroken"),
    "extra columns": "".join(f"{at},{line},note\n" for at, line in enumerate(MACHINE.splitlines())),
    "trailing delimiters": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "synonyms": "From,ACTION,To,Prob.,Cost (€)\n" + BODY,
    "spaced headings": "State,Action,Next State,Probability,Costs\n" + BODY,
    "letters": "s,a,s',p,c\n" + BODY,
    "stray spaces": MACHINE.replace(",", " , "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in MACHINE.splitlines()),
    "spaced quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in MACHINE.splitlines()),
    "percent and fractions": MACHINE.replace("0.7", "70%").replace("0.3", "3/10").replace("0.2", "20 %"),
    "currency": MACHINE.replace(",12", ",$12").replace(",15", ",15 €"),
    "note of two lines": f"{HEADER},note\n" + BODY.replace("\n", ',"one\ntwo"\n'),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_machine(load, form):
    assert_is_machine(load(FORMS[form]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Größe", "café", "€", "très élevé", "Ã"])
def test_encodings_keep_names(load, encoding, name):
    assert load(MACHINE.replace("worn", name), encoding).states == ["new", name, "broken"]


def test_an_accent_far_down_a_large_file(tmp_path):
    text = loops(*["1"] * 60_000) + "café;go;s0;1;0,5\n"
    (tmp_path / "large.csv").write_bytes(text.encode("cp1252"))
    model = mk.load(tmp_path / "large.csv")
    assert (model.states[-1], model.rewards[-1], len(model.states)) == ("café", 0.5, 60_001)


def test_names_are_kept_as_typed(load):
    names = ["NA", "null", "007", "7", "1.0", "1", "Größe", "true", "#3", "-1", "1e3", "'quoted'", "a b"]
    rows = "".join(f"{name},{name},{names[at - 1]},1,0\n" for at, name in enumerate(names))
    model = load(f"{HEADER}\n{rows}")
    assert model.states == names and model.actions == names
    assert model.next_states.tolist() == [len(names) - 1, *range(len(names) - 1)]


@pytest.mark.parametrize(
    ("cells", "delimiter", "values"),
    [
        (["1.250,5", "2.000", "\N{MINUS SIGN}3"], ";", [1250.5, 2000, -3]),
        (["2.000", "0,5"], ";", [2000, 0.5]),
        (["2.000", "0.5"], ";", [2, 0.5]),
        (["2,000", "0,5"], ";", [2, 0.5]),
        (['"2,000"', "0.5"], ",", [2000, 0.5]),
        (["2.000", "3"], ",", [2, 3]),
        (["2.000", "0,5"], "\t", [2000, 0.5]),
        (["1 250", "1'250.5", "(40)", "1e-3", "1,234,567"], ";", [1250, 1250.5, -40, 0.001, 1234567]),
    ],
)
def test_the_table_shows_its_decimal_mark(load, cells, delimiter, values):
    assert load(loops(*cells, delimiter=delimiter)).rewards.tolist() == values


@pytest.mark.parametrize(("cell", "mark", "value"), [("1.250", ",", 1250), ("1,250", ",", 1.25)])
def test_a_doubtful_number_is_never_guessed(load, cell, mark, value):
    with pytest.raises(mk.ModelError, match=r"line 3: .* could be 1.25 or 1250"):
        load(loops("1", cell))
    assert load(loops("1", cell), decimal=mark).rewards.tolist() == [1, value]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("run,broken", "run,brokn", "line 5: .*'brokn' has no rows.*did you mean 'broken'"),
        ("0.7", "0.8", r"line 2: state 'new', action 'run': .* sum to 1.1 \(0.8 \+ 0.3\)"),
        ("0.4", "-0.4", "line 5: state 'worn', action 'run': the probability is -0.4"),
        ("0.7", "70", "line 2: .*write 70%"),
        (",12", ",nan", "line 8: state 'worn', action 'replace': the cost .*nan"),
        (",12", ",", "line 8: .*the cost is missing"),
        (",12", ",twelve", "line 8: .*'twelve' is not a number"),
        ("0.7", "0,7", "line 2: there are 6 cells, but 5 in the header"),
        ("\nworn,replace", "\n\n\n,replace", "line 10: the state is missing"),
        ("worn,replace", "Worn,replace", "line 8: the states 'Worn' and 'worn' differ only in letter case"),
        ("broken,replace", "broken,Replace", "the actions 'Replace' and 'replace' differ only"),
        ("worn,repair,new", 'worn,"repair,new', "line 6: a quotation mark opens here"),
        ("cost", "price", "line 1: there is no 'reward' or 'cost' column"),
        ("cost", "cost,reward", "both 'reward' and 'cost'"),
        ("cost", "cost,state", "could both be the state"),
        ("cost", "cost,termnal", "'termnal' is unknown; call it 'terminal'"),
        (BODY, "", "no rows"),
        (MACHINE, "\n", "empty"),
        ("new", "\0", "not text"),
    ],
)
def test_errors_name_the_place_and_the_cause(load, old, new, message):
    with pytest.raises(mk.ModelError, match=rf"^\S*model.csv.*{message}"):
        load(MACHINE.replace(old, new))


def test_similar_names_can_be_merged_or_kept(load):
    text = MACHINE.replace("worn,replace", "WORN,Replace").replace("broken,replace", "broken,Replace")
    assert load(text, similar_names="merge").available("worn") == ["run", "repair", "Replace"]
    assert len(load(text, similar_names="keep").states) == 4
    with pytest.warns(mk.ModelWarning, match="taken as different"):
        assert load(f"{HEADER}\nAa,go,aa,1,0\naa,go,Aa,1,1\n").states == ["Aa", "aa"]


def test_a_misspelt_state_with_a_whole_action_is_pointed_out(load):
    with pytest.warns(
        mk.ModelWarning, match="line 8: nothing leads to the state 'wron'; did you mean 'worn'"
    ):
        load(MACHINE.replace("worn,replace", "wron,replace"))
    assert not load(f"{HEADER}\nstage 1,begin,stage 2,1,0\nstage 2,wait,stage 2,1,0\n").notes


def test_a_name_changed_by_a_spreadsheet_is_suggested(load):
    with pytest.raises(mk.ModelError, match="did you mean '007'"):
        load(f"{HEADER}\n007,go,7.0,1,0\n")


def test_names_that_look_the_same_are_the_same(load):
    model = load(f"{HEADER}\ncafé x,go,cafe\u0301\u00a0x,1,0\n")
    assert model.states == ["café x"]


@pytest.mark.parametrize("probabilities", [(0.333, 0.333, 0.333), (0.5, 0.4999)])
def test_rounded_probabilities_are_rescaled_with_a_warning(probabilities):
    with pytest.warns(mk.ModelWarning, match="rescaled"):
        model = mk.from_table(
            [("a", "go", "a", probability, 1) for probability in probabilities], discount=0.5
        )
    assert mk.solve(model).values == pytest.approx([2], abs=1e-6)


def test_the_terminal_column_ends_the_episode(load):
    text = f"{HEADER},Done\na,go,b,1,1,\nb,go,a,0.5,2,TRUE\nb,go,goal,0.5,4,yes\n"
    model = load(text, discount=1)
    assert model.terminal.tolist() == [False, False, True]
    assert mk.solve(model).values == pytest.approx([4, 3, 0])
    with pytest.raises(mk.ModelError, match=r"line 4: .*'maybe'; it must be true or false"):
        load(text.replace("yes", "maybe"))


def test_terminal_and_start_options(load):
    model = load(loops("1", "2").replace("s0", "0").replace("s1", "1"), terminal=1, start=0)
    assert model.terminal.tolist() == [False, True] and model.start.tolist() == [1, 0]
    with pytest.raises(mk.ModelError, match="did you mean 'broken'"):
        load(MACHINE, terminal=["brokn"])


NAMES = HEADER.split(",")
Row = collections.namedtuple("Row", NAMES)
FRAME = pd.DataFrame(ROWS, columns=NAMES)


@pytest.mark.parametrize(
    "table",
    [
        [NAMES, *ROWS],
        [Row(*row) for row in ROWS],
        [dict(zip(NAMES, row, strict=True)) for row in ROWS],
        list(csv.DictReader(MACHINE.splitlines())),
        list(csv.reader(MACHINE.splitlines())),
        FRAME,
        FRAME.astype(object),
        FRAME.convert_dtypes(),
        FRAME.astype({"state": "category", "action": "category"}),
        FRAME.set_index(["state", "action"]),
        FRAME.set_axis(range(8, 0, -1)),
        FRAME.to_dict("list"),
        FRAME.to_records(),
        pa.Table.from_pandas(FRAME),
    ],
)
def test_tables_in_python(table):
    assert_is_machine(mk.from_table(table))


def test_bare_rows_keep_their_names_and_integers_are_sorted():
    assert_is_machine(mk.from_table(iter(ROWS), minimize=True))
    assert mk.from_table([(2, 1, 0, 1, 0), (0, 0, 2, 1, 5)]).states == [0, 2]
    model = mk.from_table([((0, 1), " x", (1, 1), 1, 0)], terminal=(1, 1), start=(0, 1))
    assert model.states == [(0, 1), (1, 1)] and model.actions == [" x"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([], "no rows"),
        (7, "not int"),
        ([("a", "go", "a", 1)], "row 0 has 4 cells"),
        ([(["a"], "go", "a", 1, 0)], "unhashable"),
        (FRAME.replace("broken", np.nan), "row 7: the state is missing.*keep_default_na"),
        (FRAME.replace(12, np.nan), "row 6: state 'worn', action 'replace': the cost is nan"),
        ({**FRAME.to_dict("list"), "cost": [1]}, "differ in length"),
    ],
)
def test_bad_tables_in_python(table, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.from_table(table)


@pytest.mark.parametrize("seed", range(3))
def test_a_large_shuffled_table_matches_its_arrays(tmp_path, seed):
    rng = np.random.default_rng(seed)
    states, rows = 30_000, 180_000
    names = np.array([f"{'é' * (s % 3)}{'x' * (s % 23)}{s}" for s in range(states)], object)
    frame = pd.DataFrame(
        {
            "state": names[np.arange(rows) // 6],
            "action": np.arange(rows) // 3 % 2,
            "next_state": np.append(names, "end")[rng.integers(states + 1, size=rows)],
            "probability": rng.dirichlet([1, 1, 1], rows // 3).ravel(),
            "reward": rng.normal(size=rows),
        }
    ).sample(frac=1, random_state=seed)
    frame.to_csv(tmp_path / "large.csv", index=False, sep=",;\t"[seed], decimal=".,."[seed])
    for table in (tmp_path / "large.csv", frame):
        model = mk.from_table(table, terminal="end")
        pairs, states = (
            np.repeat(np.arange(len(model.rewards)), np.diff(model.first_transition)),
            model.states,
        )
        read = zip(
            (states[s] for s in model.pair_states[pairs].tolist()),
            (int(model.actions[a]) for a in model.pair_actions[pairs].tolist()),
            (states[s] for s in model.next_states.tolist()),
            model.transition_rewards.tolist(),
            strict=True,
        )
        assert set(read) == set(frame.drop(columns="probability").itertuples(index=False, name=None))


def test_spreadsheets(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "model.xlsx"
    book.active.append(["Read me first"])
    sheet = book.create_sheet("data")
    for row in [["Machine"], [], NAMES, *ROWS[:4], [], *ROWS[4:]]:
        sheet.append([None, *row])
    sheet.merge_cells("B9:B11")  # worn
    book.save(path)
    assert_is_machine(mk.load(path))

    other = book.create_sheet("numbers")
    for row in [NAMES, [1, 1, "007", "25%", 1.25], [1, 1, 1, 0.75, 1.25], ["007", 1, "1", 1, 2.5]]:
        other.append(row)
    book.save(path)
    with pytest.raises(mk.ModelError, match="choose one"):
        mk.load(path)
    model = mk.load(path, sheet="numbers")
    assert model.states == ["1", "007"] and model.rewards.tolist() == [1.25, 2.5]

    other["E4"] = "n/a"
    book.save(path)
    with pytest.raises(mk.ModelError, match="sheet 'numbers', row 4"):
        mk.load(path, sheet="numbers")
    path.write_text(MACHINE)
    with pytest.raises(mk.ModelError, match="not a readable spreadsheet"):
        mk.load(path)
