import csv
import json

import pytest

import mdpkit as mk
from mdpkit.cli.main import main


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    mk.save(mk.worlds.tiger(episodic=False, discount=None), "tiger.pomdp")
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_the_text_has_true_bounds_and_the_graph(command):
    status, out, _ = command("solve tiger")
    lower, _, upper = out.splitlines()[0].split()[-3:]
    assert status == 0 and float(lower) <= 5.1599190282 <= float(upper)
    assert "hear-left -> 1, hear-right -> 2" in out


def test_json_csv_and_files(command, tmp_path):
    result = json.loads(command("solve tiger.pomdp --discount 0.95 --tol 0.01 --json")[1])
    assert result["lower"] <= 19.371368 <= result["upper"] <= result["lower"] + 0.01
    assert result["converged"] and result["action"] == "listen"
    rows = list(csv.DictReader(command("solve tiger.pomdp --horizon 1 --csv")[1].splitlines()))
    assert [float(row["value in tiger-left"]) for row in rows] == [-1, -100, 10]
    for name, begins in (("t.alpha", "0\n-1.0 -1.0\n\n"), ("t.dot", "digraph")):
        assert command(f"solve tiger.pomdp --horizon 1 -o {name}")[0] == 0
        assert (tmp_path / name).read_text().startswith(begins)
    assert "QMDP" in command("solve tiger --method qmdp")[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [("", "no discount"), ("--trace", "--trace"), ("--threshold 0", "--threshold"), ("--method vi", "qmdp")],
)
def test_what_does_not_apply_is_refused(command, options, message):
    status, _, err = command(f"solve tiger.pomdp {options}")
    assert status != 0 and message in err


def test_ctrl_c_gives_the_solution_so_far(command, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("mdpkit.pomdp.informed.fast_sweeps", lambda *_: map(interrupt, [0]))
    status, out, err = command("solve tiger --json")
    result = json.loads(out)
    assert status == 130 and "interrupted" in err and result["lower"] < 5.16 < result["upper"]
