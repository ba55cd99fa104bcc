import os
import subprocess
import sys

import numpy as np
import pytest

import mdpkit as mk
from mdpkit.cli.main import main
from mdpkit.planning.fast.iteration import InexactPolicyIteration

KILLED_WHILE_SAVING = """
import os, sys
import mdpkit as mk

saves, sync = [], os.fsync

def die_at_the_third(file):
    saves.append(sync(file))
    if len(saves) == 3:
        os.ftruncate(file, 100)
        os.kill(os.getpid(), 9)

os.fsync = die_at_the_third
mk.solve(mk.load(sys.argv[1]), checkpoint=sys.argv[2], checkpoint_every=0)
"""


@pytest.fixture(scope="module")
def queues():
    return mk.queueing_network(4)


def agree(one, other):
    close = np.abs(one.values - other.values).max() <= one.error_bound + other.error_bound
    return one.converged and other.converged and close


def test_a_kill_in_the_middle_of_a_save(queues, tmp_path):
    mk.save(queues, model := tmp_path / "queues.npz")
    path, whole = tmp_path / "progress", mk.solve(mk.load(model))
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, model, path]).returncode == -9
    resumed = mk.solve(mk.load(model), checkpoint=path)
    assert agree(resumed, whole) and resumed.iterations < whole.iterations
    assert sorted(os.listdir(tmp_path)) == ["progress", "queues.npz"]


@pytest.mark.parametrize("store", [True, False])
def test_resuming_after_a_limit_whether_stored_or_not(queues, tmp_path, store):
    path = tmp_path / "progress"
    rough = mk.solve(queues, tol=0.1, checkpoint=path, store=store)
    assert (
        mk.solve(queues, time_limit=0, checkpoint=path, store=not store).error_bound < 2 * rough.error_bound
    )
    assert agree(mk.solve(queues, checkpoint=path, store=not store), mk.solve(queues))
    assert mk.solve(queues, checkpoint=path, store=store).iterations == 1


def test_interrupting_saves_the_latest_round(queues, tmp_path, monkeypatch):
    rounds, improved = [], InexactPolicyIteration.improved

    def interrupting(*arguments):
        rounds.append(1)
        if len(rounds) == 6:
            raise KeyboardInterrupt
        return improved(*arguments)

    monkeypatch.setattr(InexactPolicyIteration, "improved", interrupting)
    with pytest.raises(mk.Interrupted) as stop:
        mk.solve(queues, store=False, checkpoint=tmp_path / "progress")
    assert stop.value.solution.model is queues
    resumed = mk.solve(queues, store=False, checkpoint=tmp_path / "progress", time_limit=0)
    assert resumed.error_bound < mk.solve(queues, time_limit=0).error_bound / 2


@pytest.mark.parametrize("discount", [0.9, 1])
def test_another_models_checkpoint_is_refused_and_kept(tmp_path, discount):
    def model(stay=0.5, reward=1.0, **settings):
        P, R = [[[stay, 1 - stay], [0, 1]]], [[reward], [0]]
        return mk.from_arrays(P, R, **{"discount": discount, **settings})

    path = tmp_path / "progress"
    first, before = mk.solve(model(), checkpoint=path), path.read_bytes()
    for other in (model(stay=0.25), model(reward=-1), model(discount=0.8), model(minimize=True)):
        with pytest.raises(mk.ModelError, match="checkpoint of another model"):
            mk.solve(other, checkpoint=path)
    assert path.read_bytes() == before and agree(mk.solve(model(), checkpoint=path), first)


def test_other_files_are_never_overwritten(tmp_path):
    model, path = mk.worlds.hazard(), tmp_path / "file.npz"
    mk.solve(model, checkpoint=path)
    saved = path.read_bytes()
    mk.save(model, path)
    for content in (path.read_bytes(), saved[:-40], saved[:-300] + bytes(50) + saved[-250:], b"", b"notes"):
        path.write_bytes(content)
        with pytest.raises(mk.ModelError, match="not a checkpoint, or is damaged"):
            mk.solve(model, checkpoint=path)
        assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"checkpoint": "missing/progress"}, "no such folder"),
        ({"checkpoint": True}, "a file's name"),
        ({"checkpoint": "progress", "checkpoint_every": -1}, "checkpoint_every"),
        ({"checkpoint": "progress", "horizon": 3}, "default method"),
        ({"checkpoint_every": 1}, "needs `checkpoint`"),
        ({"initial_values": [1, 2]}, "16 states"),
        ({"store": False}, "stored already"),
        ({"comm": 3}, "mpi4py communicator"),
    ],
)
def test_bad_options(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(mk.ModelError, match=message):
        mk.solve(mk.worlds.hazard(), **options)


@pytest.mark.parametrize("store", [True, False])
def test_warm_start(queues, store):
    cold = mk.solve(queues, store=store)
    before = cold.values.copy()
    assert mk.solve(queues, store=store, initial_values=cold).iterations == 1
    assert agree(mk.solve(queues, store=store, initial_values=-1e6), cold)
    assert np.array_equal(cold.values, before)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["solve", "hazard", "--checkpoint", "progress", "-o", "solution.npz"]) == 0
    for options in (["--checkpoint", "progress"], ["--initial-values", "solution.npz"]):
        assert main(["solve", "hazard", *options]) == 0
        assert "1 iteration)" in capsys.readouterr().out
    assert main(["solve", "drift", "--discount", "0.9", "--checkpoint", "progress"]) == 2
    assert "another model" in capsys.readouterr().err
