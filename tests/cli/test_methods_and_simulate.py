import json

import pytest
from pytest import approx

import mdpkit as mk
from mdpkit.cli.main import main


@pytest.fixture
def run(capsys):
    def run(command, *more, status=0):
        assert main([*command.split(), *map(str, more)]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


@pytest.mark.parametrize("method", ["vi", "q-iteration", "policy_iteration", "mpi", "lp"])
def test_each_method(run, method):
    result = json.loads(run(f"solve hazard --method {method} --json"))
    assert result["start_value"] == approx(85.50744841)
    assert result["method"] != "automatic"


def test_the_trace_shows_each_sweep(run):
    lines = run("solve circle --method value-iteration --max-sweeps 3 --trace").splitlines()
    assert lines[0].split()[:2] == ["sweep", "change"]
    cells = lines[3].split()
    assert (cells[0], cells[1], cells[3]) == ("3", "576", "48")
    assert cells[5:13] == ["4096", "1016", "384", "-8", "0", "0", "576", "1536"]
    assert "NOT CONVERGED" in lines[-1]
    assert "1608" in run("solve circle --method vi --max-sweeps 3 --trace --all")


def test_the_trace_as_json(run):
    command = "solve drift --method pi --threshold 0.01 --initial-policy up --cold-start --trace --json"
    trace = json.loads(run(command))["trace"]
    assert [step["evaluation_sweeps"] for step in trace] == [32, 39, 43, 43]
    assert trace[-1]["backups"] == 38925
    third = json.loads(run("solve circle --method qi --max-sweeps 3 --trace --json"))["trace"][2]
    assert third["q"]["4"] == {"clockwise": -8, "counter-clockwise": -24}


def test_a_trace_leaves_csv_alone(run):
    assert len(run("solve circle --method pi --trace --csv").splitlines()) == 9


def test_simulate_agrees_with_the_library(run):
    model = mk.worlds.hazard()
    runs = mk.simulate(model, mk.solve(model), episodes=50, seed=3)
    result = json.loads(run("simulate hazard --episodes 50 --seed 3 --paths 1 --json"))
    assert result["discounted_return_interval"] == approx(runs.interval())
    assert list(result["visits"].values()) == runs.visits.tolist()
    assert result["paths"][0]["states"] == runs.path().states
    rows = run("simulate hazard --episodes 50 --seed 3 --csv").splitlines()[1:]
    assert [float(row.split(",")[1]) for row in rows] == runs.returns.tolist()


def test_simulate_tells_endings_apart(run, examples):
    machine, policy = examples / "machine.csv", examples / "machine-policy.csv"
    text = run("simulate --max-steps 5 --episodes 10 --paths 2 --policy", policy, machine)
    assert "10 truncated at 5 steps" in text
    assert "total cost" in text
    assert "10 stopped" in run("simulate circle --policy uniform --episodes 10 --until 1 2")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("solve circle --trace", "--method"),
        ("solve circle --method guess", "value-iteration"),
        ("solve circle --method lp --in-place", "--in-place does not apply"),
        ("solve circle --method vi --horizon 3", "--horizon"),
        ("simulate circle --policy clokwise", "did you mean 'clockwise'"),
        ("simulate circle --episodes 0", "episodes is 0"),
        ("simulate circle --until 9", "no state"),
    ],
)
def test_bad_options(run, command, message):
    assert message in run(command, status=2)
