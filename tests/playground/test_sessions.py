"""A session gives the library's numbers, and its link and its Python give them again."""

import json
import random

import numpy as np
import pytest

import mdpkit as mk
from mdpkit.jit import forced
from mdpkit.playground import learning, planning, session, tiger
from mdpkit.playground.catalogue import Catalogue
from mdpkit.playground.scene import LEARNERS, PLANNERS, STRATEGIES, WORLDS
from mdpkit.playground.session import Session


@pytest.fixture(autouse=True)
def interpreted():
    """These worlds are tiny, and each kind of learner would take seconds to compile."""
    with forced("interpreted"):
        yield


class Tab:
    """Talks to a session as the page does, through JSON."""

    def __init__(self, catalogue=None, **settings):
        self.session = Session(catalogue or Catalogue(), settings)

    def send(self, do="look", **request):
        return json.loads(json.dumps(self.session.obey({"do": do, **request}), allow_nan=False))

    def change(self, **settings):
        return self.send("change", settings=settings)

    def move(self, unit, amount=1):
        while True:
            frame = self.send("move", unit=unit, amount=amount)
            amount -= frame["done"]
            if unit == "act" or amount == 0 or frame["stopped"]:
                return frame

    def values(self):
        return [panel["values"] for panel in self.send()["panels"] if "curve" in panel]

    def linked(self):
        chapters = json.loads(json.dumps(self.session.script()["chapters"]))
        twin = Tab(self.session.catalogue, **chapters[0]["settings"])
        for number, chapter in enumerate(chapters):
            if number:
                twin.change(**chapter["settings"])
            for move in chapter["moves"]:
                twin.move(*move)
        return twin

    def exported(self):
        exec(self.session.script()["python"], names := {})
        return names


def test_it_opens_on_two_predictors_that_see_the_same_episodes():
    tab, world = Tab(), mk.worlds.walker()
    first, second, exact = tab.move("episode", 80)["panels"]
    settings = {"policy": mk.solve(world), "episodes": 80, "seed": 0, "snapshots": [0, 10, 50]}
    runs = mk.learn(world, mk.MonteCarlo(), **settings), mk.learn(world, mk.TD(), alpha=0.1, **settings)
    for panel, run in zip((first, second), runs, strict=True):
        assert panel["values"] == run.values.tolist()
        errors = {episodes: error for episodes, error, _ in panel["curve"]}
        assert [errors[at] for at in (0, 10, 50, 80)] == pytest.approx(run.scores.rms_error, abs=1e-6)
        assert [mean for _, _, mean in panel["curve"][1:51]] == run.returns[:50].tolist()
    assert first["visits"] == second["visits"]
    assert exact["values"][world.states.index("1,1")] == pytest.approx(0.7053082192, abs=1e-6)


def test_random_moves_are_measured_against_their_own_values():
    tab = Tab(follow="uniform", grid={"slip": 0, "only_available_moves": True})
    detail = tab.send(state="1,1", panel="uniform")["detail"]
    assert detail["value"] == pytest.approx(-0.9918987342, abs=1e-6)
    assert np.mean([action["q"] for action in detail["actions"]]) == pytest.approx(detail["value"], abs=1e-6)


def wander(tab, rng, moves, edits):
    for _ in range(25):
        roll = rng.random()
        if roll < 0.55:
            tab.move(*rng.choice(moves))
        elif roll < 0.85:
            tab.change(**rng.choice(edits))
        else:
            tab.send("back")
        for state in ("1,1", "4,3", "2,2", "3,2"):
            tab.send(layer="q", state=state)


GRID_EDITS = [
    {"discount": 0.9},
    {"discount": 1},
    {"grid": {"slip": 0.4}},
    {"grid": {"step_reward": -0.3}},
    {"grid": {"map": "...+\n..#-\nS..."}},  # as many states, but other ones
    {"grid": {"map": ".S.+\n.#.-\n...."}},
    {"grid": {"map": "....+\n.#..-\nS..-."}},
    {"grid": {"start": "random"}},
    {"grid": {"start": None}},
]


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_learners_link_and_python_repeat_edits_steering_and_rewinds(learner):
    rng = random.Random(learner)
    tab = Tab(
        learner=learner, rival=rng.choice([*LEARNERS]), seed=5, max_steps=40, initial="random", planning=3
    )
    edits = [
        {"alpha": 0.5},
        {"schedule": "slow"},
        {"follow": "uniform"},
        {"explore": rng.choice([*STRATEGIES])},
    ]
    wander(
        tab, rng, [("step", 3), ("episode", 1), ("episode", 4), ("act", 0), ("act", 2)], edits + GRID_EDITS
    )
    assert tab.values() == tab.linked().values() == [run.values.tolist() for run in tab.exported()["runs"]]


@pytest.mark.parametrize("planner", PLANNERS)
@pytest.mark.parametrize("seed", range(3))
def test_a_planners_link_and_python_repeat_edits_and_rewinds(planner, seed):
    tab = Tab(mode="plan", planner=planner, threshold=0.01)
    wander(tab, random.Random(seed), [("state", 1), ("state", 7), ("sweep", 2), ("phase", 1)], GRID_EDITS)
    assert tab.values() == tab.linked().values() == [tab.exported()["step"].values.tolist()]


@pytest.mark.parametrize("planner", PLANNERS)
def test_every_planner_reaches_the_reference_value(planner):
    tab = Tab(mode="plan", world="hazard", planner=planner)
    assert tab.move("sweep", 10_000)["stopped"]
    assert tab.send(state="0,2")["detail"]["value"] == pytest.approx(85.50744841, abs=1e-4)


@pytest.mark.parametrize("planner", ["value", "in-place", "q", "modified"])
def test_the_backup_shown_adds_up_to_the_value_shown(planner):
    tab = Tab(mode="plan", planner=planner)
    for move in (("sweep", 3), ("state", 6)):
        tab.move(*move)
        for position, state in enumerate(mk.worlds.walker().states):
            frame = tab.send(state=state)
            for action in filter(lambda action: action["chosen"], frame["detail"].get("actions", ())):
                total = sum(
                    term["probability"] * (term["reward"] + term["value"]) for term in action["terms"]
                )
                assert total == pytest.approx(frame["panels"][0]["values"][position], abs=1e-12)


@pytest.mark.parametrize("planner", ["policy", "policy-sweeps", "modified"])
def test_evaluating_keeps_the_policy_and_improving_keeps_the_values(planner):
    tab = Tab(mode="plan", world="hazard", planner=planner, threshold=0.1)
    start, evaluated, improved = tab.send(), tab.move("phase"), tab.move("phase")
    assert [frame["coming"] == "improve" for frame in (start, evaluated, improved)] == [False, True, False]
    start, evaluated, improved = (frame["panels"][0] for frame in (start, evaluated, improved))
    assert start["best"] == evaluated["best"] != improved["best"]
    assert start["values"] != evaluated["values"] == improved["values"]


def test_ties_are_shown():
    grid = {"map": ".G\nS.", "slip": 0}
    up, right = 1, 4
    assert Tab(world="room", grid=grid).send()["panels"][-1]["best"] == [right, 0, up | right, up]


def test_rewinding_restores_a_frame_and_the_run_repeats_itself():
    tab = Tab(learner="sarsa-lambda", rival="dyna-q")
    before = tab.move("episode", 3)
    after = tab.move("step", 5)
    tab.change(alpha=0.9)
    assert tab.send("seek", moment=before["moment"])["panels"] == before["panels"]
    assert tab.move("step", 5)["panels"] == after["panels"]
    assert tab.send("reset")["panels"] == Tab(learner="sarsa-lambda", rival="dyna-q").send()["panels"]


def test_a_drag_is_undone_as_one():
    tab = Tab()
    for dragging, slip in ((False, 0.3), (True, 0.4), (True, 0.5)):
        tab.send("change", settings={"grid": {"slip": slip}}, dragging=dragging)
    assert tab.send("back")["scene"]["grid"]["slip"] == 0.2


def test_the_colour_scale_holds_still():
    tab = Tab(world="hazard", learner="q-learning")
    assert tab.send()["scale"] == tab.move("episode", 20)["scale"]


@pytest.mark.parametrize(
    "settings", [{}, {"learner": "q-learning"}, *({"mode": "plan", "planner": p} for p in PLANNERS)]
)
def test_a_paying_loop_shows_the_librarys_message_and_can_be_mended(settings):
    with pytest.raises(mk.ModelError) as refusal:
        mk.solve(mk.worlds.walker(step_reward=0.1))
    tab, unit = Tab(**settings), "sweep" if "planner" in settings else "step"
    tab.move(unit, 2)
    frame = tab.change(grid={"step_reward": 0.1})
    assert frame["problem"] == str(refusal.value)
    if not frame["stopped"] and settings.get("planner") != "linear":
        assert tab.move(unit, 5)["done"]
    assert not tab.change(discount=0.9)["problem"]
    assert tab.move(unit)["done"]
    assert tab.values() == tab.linked().values()


def test_a_refused_command_changes_nothing():
    tab = Tab(grid={"only_available_moves": True})
    before = tab.send()
    with pytest.raises(mk.ModelError, match="no action 'left'"):
        tab.move("act", 3)
    with pytest.raises(mk.ModelError, match="all wall"):
        tab.change(grid={"map": "##"})
    assert tab.send() == before


def test_a_request_does_a_slice_of_a_long_run(monkeypatch):
    monkeypatch.setattr(session, "SLICE", 0.0)
    assert Tab().send("move", unit="episode", amount=1_000_000)["done"] == 1
    assert Tab().send("move", unit="step", amount=1_000_000)["done"] == 1
    assert Tab(mode="plan").send("move", unit="sweep", amount=1_000_000)["done"] == 1


def test_runs_history_and_scripts_are_bounded(monkeypatch):
    monkeypatch.setattr(learning, "MAX_EPISODES", 30)
    monkeypatch.setattr(planning, "MAX_SWEEPS", 30)
    monkeypatch.setattr(session, "MAX_MOMENTS", 10)
    monkeypatch.setattr(session, "LONGEST_SCRIPT", 20)
    diverging = Tab(mode="plan", grid={"step_reward": 1})
    assert diverging.move("sweep", 100)["stopped"] == "Stopped at the limit of 30 sweeps"

    tab = Tab()
    for _ in range(25):
        assert tab.move("act", 1)["moments"] <= 10
    assert not tab.session.script()["whole"]
    assert tab.linked().send()["counts"]["step"] == 0
    assert tab.move("episode", 100)["counts"]["episode"] == 30
    with pytest.raises(mk.ModelError, match="up to 30 episodes"):
        tab.move("step")
    assert tab.send("seek", moment=0)["counts"]["step"] == 0


@pytest.mark.parametrize("name", sorted(WORLDS.keys() - {"file", "robot", "robot-episodic"}))
def test_exported_python_builds_each_world(name):
    tab = Tab(world=name, mode="plan")
    assert mk.solve(tab.exported()["model"]).values.tolist() == tab.send()["panels"][1]["values"]


def test_names_stay_data_in_exported_python():
    name = "'''\"\"\"\nraise SystemExit # \\"
    tab = Tab(grid={"map": "S'", "legend": {"'": {"name": name, "terminal": True}}})
    assert tab.exported()["model"].layout.grid.legend["'"].name == name


def test_a_model_with_no_map_and_with_costs(examples):
    tab = Tab(Catalogue("machine.csv", mk.load(examples / "machine.csv")), mode="plan", planner="policy")
    frame = tab.move("sweep", 100)
    assert frame["panels"][0]["values"] == pytest.approx([1900 / 73, 6700 / 219, 2900 / 73])
    assert [frame["world"]["actions"][bits.bit_length() - 1] for bits in frame["panels"][0]["best"]] == [
        "run",
        "repair",
        "replace",
    ]
    assert tab.send(layer="q")["panels"][1]["q"][0][1:] == [None, None]
    with pytest.raises(mk.ModelError, match="needs the model file"):
        Tab(**tab.session.script()["chapters"][0]["settings"])


def test_models_too_large_to_show_are_refused():
    with pytest.raises(mk.ModelError, match="up to 2,500 cells"):
        Catalogue("large", mk.worlds.drift(51))
    with pytest.raises(mk.ModelError, match="501 states"):
        Catalogue("large", mk.from_arrays([np.eye(501)], np.zeros((501, 1)), discount=0.5))


def test_the_tiger_follows_bayes_rule_and_pays_for_the_door():
    found = []
    for seed in range(6):
        tab = Tab(mode="tiger", seed=seed)
        frame = [tab.move("act", 0) for _ in range(3)][-1]
        odds = (0.85 / 0.15) ** sum(2 * turn["observation"] - 1 for turn in frame["turns"])
        assert frame["belief"][1] == pytest.approx(odds / (1 + odds))
        assert frame["q"][1] == pytest.approx(-100 + 110 * frame["belief"][1])
        assert tab.exported()["belief"].tolist() == frame["belief"] == tab.linked().send()["belief"]
        opened = tab.move("act", 1)
        found.append(opened["turns"][-1]["state"])
        assert opened["over"]
        assert opened["score"] == -3 + (-100, 10)[found[-1]]
        with pytest.raises(mk.ModelError, match="start a new one"):
            tab.move("act", 0)
        assert tab.move("act", 3)["belief"] == [0.5, 0.5]
    assert set(found) == {0, 1}


def test_a_tiger_that_never_ends_needs_a_discount():
    tab = Tab(mode="tiger", episodic=False)
    assert tab.move("act", 1)["problem"]
    assert tab.change(belief_discount=0)["q"] == [-1, -45, -45]


def test_an_unfinished_solve_says_so(monkeypatch):
    monkeypatch.setattr(tiger, "TIME_LIMIT", 0.0)
    frame = Tab(mode="tiger", episodic=False, belief_discount=0.95).send()
    assert "the best policy found" in frame["problem"]
    assert frame["bounds"][0] < 19.3714 < frame["bounds"][1]
