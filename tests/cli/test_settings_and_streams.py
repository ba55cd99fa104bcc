import json
import os
import subprocess
import sys

import pytest

import mdpkit as mk
from mdpkit.cli.main import main
from mdpkit.model import validation


@pytest.mark.parametrize("word", ["no", "No", "off", "false", "FALSE", "0", "None"])
def test_a_setting_can_be_switched_off(capsys, word):
    assert (
        main(["solve", "FrozenLake-v1", "--discount", "0.9", "--json", "--set", f"is_slippery={word}"]) == 0
    )
    assert json.loads(capsys.readouterr().out)["start_value"] == pytest.approx(0.9**5)


@pytest.mark.parametrize(
    ("model", "setting"),
    [
        ("FrozenLake-v1", "is_slippery=flase"),
        ("FrozenLake-v1", "is_slippery=n"),
        ("FrozenLake-v1", "is_slippery=0.2"),
        ("robot", "goal_bump_costs=nope"),
        ("walker", "only_available_moves=nope"),
        ("machine.csv", "minimize=nope"),
    ],
)
def test_other_text_is_not_taken_as_true(capsys, monkeypatch, examples, model, setting):
    monkeypatch.chdir(examples)
    assert main(["check", model, "--set", setting]) == 2
    assert "true" in capsys.readouterr().err.lower()


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/stdout")
def test_standard_output_is_appended_to(tmp_path):
    (log := tmp_path / "log.txt").write_text("earlier\n")
    with log.open("a") as file:
        line = [sys.executable, "-m", "mdpkit", "solve", "circle", "--csv", "-o", "/dev/stdout"]
        subprocess.run(line, stdout=file, check=True)
    assert log.read_text().startswith("earlier\nstate,value,action\n")


@pytest.mark.parametrize(
    "error", [OSError(28, "No space"), FileNotFoundError(2, "No cache"), ValueError("auto")]
)
def test_a_sound_file_is_not_blamed_for_another_fault(tmp_path, monkeypatch, capsys, error):
    def fail(model):
        raise error

    mk.save(mk.worlds.circle(), tmp_path / "model.npz")
    monkeypatch.setattr(validation, "checked_fields", fail)
    assert main(["check", str(tmp_path / "model.npz")]) == 2
    message = capsys.readouterr().err
    assert error.args[-1] in message and "damaged" not in message and "cannot read" not in message
