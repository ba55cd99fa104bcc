"""The worlds on offer: the built-in ones, and the model that the command was given."""

from dataclasses import asdict, replace
from functools import cache
from typing import Any

import mdpkit as mk
from mdpkit.errors import ModelError
from mdpkit.formats.files import grid_text
from mdpkit.playground.scene import CONTROLS, LONGEST_SIDE, WORLDS, Scene
from mdpkit.worlds.classics import shipped_grid
from mdpkit.worlds.grid import DEFAULT_LEGEND, Cell, Grid, from_toml

# A model with no map is shown as a table.
MAX_STATES, MAX_ACTIONS, MAX_TRANSITIONS, MAX_HIDDEN_STATES = 500, 20, 50_000, 100
USUAL_DISCOUNT = 0.95  # for a file that gives none


class Catalogue:
    """`model` is offered under the title `name`. With no model, `name` is the built-in world to open."""

    def __init__(self, name: str = "walker", model: Any = None) -> None:
        self.name, self.model = name, model
        self.hidden = model is not None and not isinstance(model, mk.MDP)
        self.worlds = dict(_built_in())
        self.puzzles: dict[str, dict[str, Any]] = {"tiger": {"belief_discount": 1}}
        if model is not None:
            discount = USUAL_DISCOUNT if model.discount is None else model.discount
            if self.hidden:
                _check_size(model.mdp, MAX_HIDDEN_STATES)
                self.puzzles["file"] = {"belief_discount": discount}
            elif model.layout is None:
                _check_size(model, MAX_STATES)
                self.worlds["file"] = {"grid": None, "discount": discount}
            else:
                self.worlds["file"] = _settings(from_toml(grid_text(model))) | {"discount": discount}
        chosen = name if model is None else "file"
        first = {"mode": "tiger", "puzzle": chosen} if self.hidden or chosen == "tiger" else {"world": chosen}
        self.opening = self.changed(Scene(), {"world": "walker"} | first)

    def changed(self, scene: Scene, settings: dict[str, Any]) -> Scene:
        """The scene with other settings. Naming a world brings its own, which the rest may replace."""
        for name, offered in (("world", self.worlds), ("puzzle", self.puzzles)):
            if name in settings:
                scene = scene.changed(offered.get(CONTROLS[name].checked(settings[name]), {}))
        scene = scene.changed(settings)
        has_table = self.model is not None and not self.hidden
        if (scene.grid is None and not has_table) or scene.puzzle not in self.puzzles:
            raise ModelError("this scene needs the model file that it was made with; run mdpkit play FILE")
        return scene

    def describe(self) -> dict[str, Any]:
        """What the page builds its controls from."""
        controls = {name: {"kind": type(kind).__name__, **asdict(kind)} for name, kind in CONTROLS.items()}
        for name, offered in (("world", self.worlds), ("puzzle", self.puzzles)):
            titles = controls[name]["options"] | {"file": self.name}
            controls[name]["options"] = {key: titles[key] for key in offered}
        legend = {symbol: asdict(cell) for symbol, cell in DEFAULT_LEGEND.items()}
        return {"controls": controls, "legend": legend, "side": LONGEST_SIDE}


def is_built_in(name: str) -> bool:
    return name == "tiger" or (name in WORLDS and name != "file")


@cache
def _built_in() -> dict[str, dict[str, Any]]:
    robot = shipped_grid("robot")
    goal = replace(robot.legend["G"], terminal=True)
    edge = {"C": Cell(name="cliff", reward=-100, terminal=True), "G": Cell(name="goal", terminal=True)}
    cliff = "\n".join([*["." * 12] * 3, "S" + "C" * 10 + "G"])
    room = "\n".join([".......G", *["." * 8] * 4, "S......."])
    made = {
        "cliff": Grid(map=cliff, discount=1, step_reward=-1, legend=edge),
        "robot-episodic": robot.changed(legend={"G": goal}, start="random"),
        "room": Grid(map=room, discount=0.9, slip=0.1),
    }
    return {name: _settings(made.get(name) or shipped_grid(name)) for name in WORLDS if name != "file"}


def _settings(grid: Grid) -> dict[str, Any]:
    return {"grid": asdict(replace(grid, discount=None)), "discount": grid.discount}


def _check_size(model: mk.MDP, most_states: int) -> None:
    for things, count, most in (
        ("states", len(model.states), most_states),
        ("actions", len(model.actions), MAX_ACTIONS),
        ("transitions", len(model.next_states), MAX_TRANSITIONS),
    ):
        if count > most:
            raise ModelError(
                f"the model has {count:,} {things}, and the playground shows up to {most:,}; use mdpkit solve"
            )
