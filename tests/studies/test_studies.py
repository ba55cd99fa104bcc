"""The studies' files against the reference figures, and their text under other settings."""

import ast
import csv
import html
import re
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pytest import approx

from mdpkit import studies
from mdpkit.cli.main import main

COMPASS = {"N": "up", "S": "down", "E": "right", "W": "left"}
ROOM = '''
discount = 0.9
step_reward = -0.1
slip = 0.1
map = """
..#.G
S...B
"""
[legend]
B = { name = "<b>$ad$", reward = -3, terminal = true }
'''


class Written:
    def __init__(self, folder):
        self.folder, self.page = folder, (folder / "report.html").read_text(encoding="utf-8")
        self.text = html.unescape(re.sub("<style>.*?</style>|<[^>]*>", " ", self.page, flags=re.DOTALL))

    def rows(self, name, **wanted):
        rows = csv.DictReader((self.folder / f"{name}.csv").read_text(encoding="utf-8").splitlines())
        return [row for row in rows if wanted.items() <= row.items()]

    def column(self, name, heading, **wanted):
        return [float(row[heading]) for row in self.rows(name, **wanted)]

    def says(self, *phrases):
        assert [phrase for phrase in phrases if phrase not in self.text] == []


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    room = tmp_path_factory.mktemp("worlds") / "room.toml"
    room.write_text(ROOM)

    @cache
    def run(command):
        out, words = tmp_path_factory.mktemp("reports"), command.split()
        assert main(["study", *(str(room) if w == "ROOM" else w for w in words), "--out", str(out)]) == 0
        written = Written(out / words[0])
        assert not re.search(r"\b(nan|None)\b", written.text)
        assert all(
            (written.folder / name).is_file() for name in re.findall(r'href="([\w-]+\.\w+)"', written.page)
        )
        assert all(figure.with_suffix(".csv").is_file() for figure in written.folder.glob("*.png"))
        assert all(source.startswith("data:") for source in re.findall('src="([^"]*)"', written.page))
        return written

    return run


def close(expected):
    return approx(expected, rel=1e-8, abs=1e-13)


def flat(table):
    return [entry for row in table for entry in row if entry is not None]


def test_robot_planning(study, worlds):
    robot, expected = study("robot --seeds 5"), worlds["robot"]["part1"]
    far, low, tiny = (expected[f"gamma={discount}"] for discount in (0.99, 0.1, 0.01))

    def cells(name, known, **wanted):
        return {
            row["state"]: float(row["value"]) for row in robot.rows(name, **wanted) if row["state"] in known
        }

    assert cells("low-values", low["V_at_stop"], panel="by orders of magnitude") == close(low["V_at_stop"])
    for sweep, values in far["V_k"].items():
        assert cells("sweeps", values, panel=f"sweep {sweep}") == close(values)
    assert cells("optimal", far["V_star"]) == close(far["V_star"])
    arrows = [COMPASS[way] for row in far["policy_map"] for way in row.split() if way != "#"]
    assert [row["actions"] for row in robot.rows("optimal")] == arrows
    assert robot.column("convergence", "max-norm change", panel="discount 0.99")[:6] == close(
        far["delta_first_6"]
    )
    settles = [tiny["policy_settles_sweep_exact"], tiny["policy_settles_sweep_artefact_of_tol_1e-9"]]
    assert robot.column("ties", "settles at sweep")[::2] == settles
    assert (
        robot.column("ties", "cells with wrong best actions")[2]
        == tiny["states_where_tol_1e-9_set_differs_from_exact"]
    )
    assert Image.open(robot.folder / "low-grey.png").size == (50, 25)
    robot.says(
        f"It stops at sweep {low['stop_sweep']} ",
        "1,037 of 1,060 cells black",
        f"in {low['states_with_4_way_tie_at_stop_exact']} all four",
        f"with probability {low['p_reach_goal_in_1000_steps_from_1,1']:.2g}",
        f"at sweep {far['stop_sweep']}",
        f"up to {far['max_error_at_stop']:.2g}",
        f"expectation is {far['expected_steps_to_goal_from_1,1']:.4f}",
        f"last changes at sweep {far['policy_settles_sweep']}",
        f"repeats at sweep {far['first_sweep_with_same_lowest_index_policy_as_previous_exact']}",
    )


def test_robot_learning(study):
    robot = study("robot --seeds 5")
    assert robot.column("learning", "mean reward", setting="Q = 0, ε = 0.05") == approx([48], abs=4)
    assert robot.column("learning", "median of the seeds", setting="random Q, ε = 0.05") == approx(
        [99.5], abs=1
    )
    robot.says("in 0 of the 552 cells in the left half")


def test_hazard(study, worlds):
    hazard = study("hazard --seeds 5")
    for a, key in (("0.9", "a=0.9,b=0.05"), ("0.8", "a=0.8,b=0.1")):
        expected = worlds["hazard"][key]
        assert hazard.column("value-table", f"V, a = {a}") == close(flat(expected["V_at_stop"]))
        assert hazard.column("value-table", f"V*, a = {a}") == close(flat(expected["V_star"]))
        actions = [row[f"action, a = {a}"] for row in hazard.rows("value-table")]
        assert actions == [COMPASS.get(way, "") for way in flat(expected["optimal_actions"])]
        hazard.says(f"stops at sweep {expected['stop_sweep']}. The start is worth {expected['V_start']}")
    assert hazard.column("learning-table", "learnt V(start)") == approx([76, 76, 85, 85], abs=4)
    hazard.says("(the start) from right to up", "1/N is the slower")


def test_drift(study, worlds):
    drift, expected = study("drift"), worlds["drift"]["reward_on_entry"]
    exact, sampled = (
        drift.column("by-iteration", "value of the policy", panel="value iteration", series=kind)
        for kind in ("exact", "sampled")
    )
    assert exact == close(expected["vi_quality_by_sweep_ties_to_first_of_NSEW"][1:])
    noise = np.std(np.subtract(sampled, exact)[13:])
    assert noise == approx(expected["sd_of_100_episode_mean_optimal"], rel=0.4)
    assert drift.column("stops", "backups")[0] == expected["vi_backups"]
    runs = expected["policy_iteration"].values()
    assert drift.column("choices", "backups") == [run["backups"] for run in runs]
    assert drift.column("choices", "policy value") == close([run["final_quality_100_steps"] for run in runs])
    drift.says(f"worth {expected['quality_optimal']}", "from 21,825 to 240,750", "either method can win")


def test_circle(study, worlds):
    circle, expected = study("circle"), worlds["circle"]
    for heading, key in {"V_1": "V_1", "V_2": "V_2", "V_3": "V_3", "V_100": "V_star"}.items():
        assert circle.column("sweeps", heading) == close(expected[key])
    assert circle.column("closed-form", "V") == close(expected["V_always_clockwise"])
    for name, key in {
        "q-star": "Q_star",
        "q-from-v": "Q_3_published",
        "q-iterated": "Q_3_q_iteration",
    }.items():
        assert circle.column(name, "Q, clockwise") == close(expected[key]["cw"])
        assert circle.column(name, "Q, counter-clockwise") == close(expected[key]["ccw"])
    assert max(circle.column("checks", "Q error")) < 1e-8
    circle.says("disagree in state 4 (A: counter-clockwise, B: clockwise")


def test_tiger(study, worlds):
    tiger, expected = study("tiger"), worlds["tiger"]
    for heading, key in {
        "b(left)": "belief_left",
        "open-left": "open_left",
        "open-right": "open_right",
    }.items():
        assert tiger.column("door-table", heading)[:6] == close(expected[key])
    assert tiger.column("decisions", "Q, listen")[:6] == approx(expected["episodic_gamma_1"]["Q_listen"])
    rules = expected["threshold_rules"].values()
    assert tiger.column("rules", "value")[1:6] == close([rule["value"] for rule in rules])
    assert tiger.column("rules", "expected listens")[1:6] == close(
        [rule["expected_listens"] for rule in rules]
    )
    tiger.says("Open at a lead of 3", "5.159919028", "Opening looks profitable at 2", "Never")


def test_walker(study, worlds):
    walker, costly, free = (
        study("walker --seeds 8"),
        worlds["walker"]["step=-0.04"],
        worlds["walker"]["step=0"],
    )
    for name, expected in (("random-1", costly), ("random-2", free)):
        exact = flat(expected["random_walker_masked"]["U"])
        assert walker.column(name, "exact") == close(exact)
        assert walker.column(name, "direct estimation, mean") == approx(exact, abs=0.1)
        walker.says(f"exact {expected['eps_0.1_greedy_deterministic_masked']['U'][2][0]:.3f} for the best")
    for panel, key in {
        "optimal": "optimal_slip_masked",
        "best with ε = 0.1": "eps_0.1_greedy_slip_masked",
    }.items():
        assert walker.column("slip", "utility", panel=f"exact, {panel}") == close(flat(costly[key]["U"]))
    assert {row["action"] for row in walker.rows("q", state="1,1")} == {"up", "right"}
    walker.says("-0.9918987342", "-23/79", "0.7053082192", "dithers", "mdpkit play walker")


@pytest.mark.parametrize(
    ("command", "said", "unsaid"),
    [
        ("tiger --penalty 5 --listen-cost 8", "Open at a lead of 0", "but listening on"),
        ("tiger --accuracy 1", "One listen leaves no doubt", "Never"),
        ("tiger --discount 0.9 --listens 4", "discount makes waiting costly", "Never"),
        ("circle --steps 30 --discount 0.9", "a choice in common everywhere", "disagree"),
        ("circle --world ROOM", "<b>$ad$", "ring"),
        ("drift --size 4 --initial-policy left --cold-start", "4 wide and 4 high", "15 wide"),
        ("drift --size 8 --max-steps 5 --thresholds 1", "scores 0 in so few steps", "% of its value"),
        ("hazard --success 0.9 0.899 --power 1 --episodes 30 --seeds 1", "need not change", "the slower"),
        (
            "robot --world ROOM --epsilon 0.3 --episodes 50 --seeds 2",
            "5 wide and 2 high",
            "collisions on the way",
        ),
        ("walker --world ROOM --episodes 30 --seeds 2", "The discount is 0.9", "dithers"),
    ],
)
def test_the_text_follows_the_settings(study, command, said, unsaid):
    written = study(command)
    written.says(said)
    assert unsaid not in written.text
    assert "<b>$" not in written.page


def test_the_seed_decides_the_data(study):
    def data(options):
        folder = study(f"hazard --episodes 100 --seeds 3 {options}").folder
        return {file.name: file.read_bytes() for file in folder.glob("*.csv")}

    assert data("--seed 1") == data("--seed 1 --quiet") != data("--seed 2")


@pytest.mark.parametrize(
    "command", ["tiger --accuracy 0.2", "drift --size 1000", "circle --discount 2", "hazard --success 7"]
)
def test_bad_settings_write_nothing(command, tmp_path, capsys):
    assert main(["study", *command.split(), "--out", str(tmp_path)]) == 2
    assert "error:" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", studies.NAMES)
def test_a_study_uses_only_the_public_api(name):
    for node in ast.walk(
        ast.parse(Path(studies.__file__).with_name(f"{name}.py").read_text(encoding="utf-8"))
    ):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", node.names[0].name)
            assert module in ("mdpkit", "numpy") or module.split(".")[0] in sys.stdlib_module_names
        assert not (isinstance(node, ast.Attribute) and node.attr.startswith("_"))
