import csv
import json
import os
import signal
import subprocess
import sys

import pytest

import mdpkit as mk
from mdpkit.cli import progress
from mdpkit.cli.main import COMMANDS, main

COSTS = {"new": 1900 / 73, "worn": 6700 / 219, "broken": 2900 / 73}
MACHINE = "machine.csv --discount 0.95"


@pytest.fixture
def command(capsys, monkeypatch, examples):
    """Runs a command line in the examples' folder, and gives its status, output and messages."""
    monkeypatch.chdir(examples)
    monkeypatch.setattr(progress, "DELAY", 1e4)  # so that a slow machine prints the same messages

    def command(line, *more):
        try:
            status = main([*line.split(), *map(str, more)])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return command


def test_a_table(command):
    status, out, _ = command(f"solve {MACHINE}")
    assert status == 0 and "Error bound" in out
    assert ["worn", "30.59361", "repair"] in [line.split() for line in out.splitlines()]


def test_json_and_csv(command):
    result = json.loads(command(f"solve {MACHINE} --json")[1])
    assert result["values"] == pytest.approx(COSTS, abs=1e-6) and 0 < result["error_bound"] <= 1e-6
    assert result["policy"] == {"new": "run", "worn": "repair", "broken": "replace"}
    rows = csv.DictReader(command(f"solve {MACHINE} --csv")[1].splitlines())
    assert {row["state"]: float(row["value"]) for row in rows} == result["values"]


def test_other_criteria(command):
    average = json.loads(command("solve machine.csv --criterion average --json")[1])
    assert average["gain"] == pytest.approx(dict.fromkeys(COSTS, 15 / 11), abs=1e-6)
    assert "1.363636" in command("solve machine.csv --criterion average")[1]
    assert json.loads(command("solve machine.csv --horizon 1 --json")[1])["values"]["worn"] == 2


def test_a_grid_is_a_map_and_a_large_model_a_summary(command):
    assert "→ → → +\n↑ # ↑ -\n↑ ← ← ←" in command("solve walker")[1]
    assert "← ↑ ↑ ↑\n← H" in command("solve FrozenLake-v1 --discount 0.99")[1]
    assert "3488.595" in command("solve robot.toml")[1]
    summary = command("solve drift --set n=130")[1]
    assert len(summary.splitlines()) < 25 and "16,890 more" in summary


def test_a_limit_is_never_passed_off_as_convergence(command):
    assert "NOT CONVERGED" in command("solve robot --time-limit 0")[1]
    assert "not converged" in command("solve robot --time-limit 0 --csv")[2]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".json", ".npz"])
def test_an_output_file_is_a_policy(command, tmp_path, suffix):
    assert command("solve hazard -o", tmp_path / f"out{suffix}")[:2] == (0, "")
    model = mk.worlds.hazard()
    policy = mk.read_policy(tmp_path / f"out{suffix}", model)
    assert mk.evaluate(model, policy).start_value == pytest.approx(85.50744841)


def test_check_describes_and_converts(command, tmp_path):
    (tmp_path / "m.csv").write_text("s,a,to,p,r\na,go,b,0.9999,1\nb,go,b,1,0\nc,go,a,1,0\n")
    status, out, messages = command("check --start a", tmp_path / "m.csv", "-o", tmp_path / "m.npz")
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert status == 0 and {"never left b", "never reached c"} <= set(lines)
    assert messages.startswith("mdpkit: warning:") and "rescaled" in messages
    assert mk.load(tmp_path / "m.npz").start.tolist() == [1, 0, 0]


def test_every_example_is_valid(command, examples):
    for path in examples.iterdir():
        if path.suffix in (".csv", ".toml", ".pomdp") and "policy" not in path.name:
            assert command("check --log" if "log" in path.name else "check", path)[0] == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve machine.csv", "give --discount"),
        ("solve machine.csv --discount 1.5", "from 0 to 1"),
        ("solve machine.csv --discount x", "not a number"),
        ("solve machine.csv --discount 1", "loop"),
        ("solve absent.csv", "cannot read absent.csv"),
        ("solve robt", "did you mean 'robot'"),
        ("solve model.doc", "must end in"),
        ("solve hazard --set slp=0.1", "did you mean 'slip'"),
        ("solve circle --set n=3", "cannot take"),
        ("solve hazard --tol -1", "positive"),
        ("solve hazard --horizon 1.5", "whole number"),
        ("solve hazard --start 9,9", "no state"),
        ("solve hazard --terminal 1,1", "terminal"),
        ("solve hazard --log", "--log"),
        ("solve machine-log.csv --discount 0.9", "--log"),
        (f"solve {MACHINE} --min-count 3", "--min-count does not apply"),
        (f"solve {MACHINE} --csv", "does not fit"),
        ("solve machine-log.csv --log --min-count 50 --discount 0.9", "--drop-unexplored"),
    ],
)
def test_bad_input_gives_a_message_and_no_file(command, tmp_path, line, message):
    status, out, messages = command(line, "-o", tmp_path / "out.json")
    assert (status, out) == (2, "") and message in messages and not list(tmp_path.iterdir())


def test_the_model_is_not_overwritten(command, tmp_path):
    mk.save(mk.worlds.circle(), path := tmp_path / "circle.csv")
    assert "the model itself" in command("solve --discount 0.5", path, "-o", path)[2]


def test_names_cannot_steer_the_terminal(command, tmp_path):
    (tmp_path / "m.csv").write_text("s,a,to,p,r\n\x1b[31ma,\x07go,\x1b[31ma,1,1\n")
    for verb in ("solve", "check"):
        out = command(f"{verb} --discount 0.5", tmp_path / "m.csv")[1]
        assert r"\x1b[31ma" in out and out.replace("\n", "").isprintable()


@pytest.mark.parametrize("name", COMMANDS)
def test_help(command, name):
    assert name in command("")[1] and command(f"{name} --help")[0] == 0


def python(code, *arguments, **options):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, **options)


def test_a_small_solve_imports_nothing_heavy(examples):
    code = "import sys; from mdpkit.cli.main import main; main(); print(*sys.modules)"
    out = python(code, "solve", *MACHINE.split(), cwd=examples).stdout.split()
    assert "repair" in out and not {"numba", "scipy", "pyarrow", "pandas", "matplotlib", "tqdm"} & set(out)


def test_a_terminal_without_arrows():
    code = "from mdpkit.cli.main import main; main()"
    assert (
        "> > > +" in python(code, "solve", "walker", env={**os.environ, "PYTHONIOENCODING": "cp1252"}).stdout
    )


def test_long_work_shows_progress_and_ctrl_c_the_bound_reached(command, tmp_path, monkeypatch):
    def interrupt(line, **options):
        print(line, **options)
        if "error bound" in line:
            monkeypatch.setattr(progress, "print", print)
            signal.raise_signal(signal.SIGINT)

    command("solve circle --method vi")  # so that nothing is left to compile
    monkeypatch.setattr(progress, "print", interrupt, raising=False)
    monkeypatch.setattr(progress, "LOG_PAUSE", 0.01)
    monkeypatch.setattr(progress, "DELAY", 0.01)
    status, _, messages = command("solve circle --discount 0.999999 --method vi -o", tmp_path / "out.csv")
    assert status == 130 and "solving: step" in messages and "the error bound had reached" in messages
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("text", [".6", "0,6", "60%", "3/5"])
def test_a_setting_takes_numbers_as_people_type_them(command, text):
    typed, plain = (command(f"solve tiger --horizon 3 --json --set accuracy={x}") for x in (text, "0.6"))
    assert typed[0] == 0 and json.loads(typed[1])["lower"] == json.loads(plain[1])["lower"]


def test_a_start_cell_is_not_a_decimal_comma(command):
    assert "at the start (1,2)" in command("solve walker --set start=1,2")[1]


def test_gamma_is_the_discount(command):
    assert command("solve machine.csv --gamma 0.95") == command(f"solve {MACHINE}")


def test_an_unknown_name_shows_what_a_gymnasium_id_looks_like(command):
    assert "FrozenLake-v1" in command("solve frozenlake")[2]


def test_a_plan_says_which_step_it_shows(command):
    assert "the first of 12 steps" in command("solve machine.csv --horizon 12")[1]


@pytest.mark.parametrize("study", ["robot", "hazard", "drift", "circle", "walker"])
def test_a_study_asks_for_a_missing_discount_by_its_option(command, tmp_path, study):
    (room := tmp_path / "room.toml").write_text('map = "S.G"')
    status, _, message = command(f"study {study} --world", room, "--out", tmp_path)
    assert status == 2 and message.endswith("room.toml has no discount; give --discount (such as 0.95)\n")
