"""A scene is every setting on the page. It arrives as JSON, and is checked before anything runs."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from mdpkit import registry
from mdpkit.errors import ModelError
from mdpkit.model.spaces import suggestion
from mdpkit.playground.controls import Choice, Number, Switch, brief, table
from mdpkit.worlds.grid import Grid, check_keys

MAX_CELLS = 2_500
LONGEST_SIDE = 100
MAX_KINDS = 100
LARGEST_REWARD = 10**9

WORLDS = {
    **{name: registry.WORLDS[name].title for name in ("walker", "hazard")},
    "cliff": "Cliff",
    **{name: registry.WORLDS[name].title for name in ("drift", "robot")},
    "robot-episodic": "Robot, ending at the goal",
    "room": "Empty room",
    "file": "Your model",
}
PREDICTORS = ("monte-carlo", "td", "td-lambda")
LEARNERS, STRATEGIES = registry.RULES.titles(), registry.STRATEGIES.titles()
PLANNERS = registry.METHODS.titles() | {  # a method, or after a slash a variant of one
    "value-iteration/in-place": "Value iteration, in place",
    "policy-iteration/sweeps": "Policy iteration, sweeps",
}
# What the first release's links call these.
LINKED_NAMES = {
    "value": "value-iteration",
    "in-place": "value-iteration/in-place",
    "q": "q-iteration",
    "policy": "policy-iteration",
    "policy-sweeps": "policy-iteration/sweeps",
    "modified": "modified-policy-iteration",
    "linear": "linear-program",
    "double-q": "double-q-learning",
    "epsilon": "epsilon-greedy",
}
SCHEDULES = {"constant": "Constant", "harmonic": "1 / n", "slow": "1 / n^0.6"}

# A change to one of these begins a new run. After any other, the run goes on.
RESTARTS = ("mode", "world", "puzzle", "planner", "learner", "rival", "seed", "initial")


def _setting(default: Any, control: Number | Choice | Switch) -> Any:
    return field(default=default, metadata={"control": control})


def _probability(label: str, default: float, least: float = 0) -> Any:
    return _setting(default, Number(label, 0, 1, (least, 1, 0.01)))


def _amount(label: str, default: float, slider: tuple[float, float, float]) -> Any:
    return _setting(default, Number(label, 0, LARGEST_REWARD, slider))


@dataclass(frozen=True, kw_only=True)
class Scene:
    mode: str = _setting("learn", Choice("Mode", {"learn": "Learn", "plan": "Plan", "tiger": "Tiger"}))
    world: str = _setting("walker", Choice("World", WORLDS))
    grid: Grid | None = None  # None stands for a model that the command was given, and that has no map
    discount: float = _probability("Discount", 1.0)
    seed: int = _setting(0, Number("Seed", 0, 2**31 - 1, whole=True))

    learner: str = _setting("monte-carlo", Choice("Learner", LEARNERS))
    rival: str = _setting("td", Choice("Compare with", {"none": "Nothing"} | LEARNERS))
    follow: str = _setting("optimal", Choice("Policy", {"optimal": "Optimal", "uniform": "Random"}))
    explore: str = _setting("epsilon-greedy", Choice("Exploration", STRATEGIES))
    epsilon: float = _probability("Epsilon", 0.1)
    temperature: float = _amount("Temperature", 0.2, (0.01, 2, 0.01))
    bonus: float = _amount("Bonus", 1.0, (0, 10, 0.1))
    optimism: float = _setting(2.0, Number("Hoped-for value", -LARGEST_REWARD, LARGEST_REWARD))
    schedule: str = _setting("constant", Choice("Step size", SCHEDULES))
    alpha: float = _probability("Alpha", 0.1)
    lam: float = _probability("Lambda", 0.8)
    planning: int = _setting(10, Number("Planning steps", 0, 50, (0, 50, 1), whole=True))
    initial: str = _setting("zero", Choice("First values", {"zero": "Zero", "random": "Random, 0 to 1"}))
    max_steps: int = _setting(1000, Number("Longest episode", 1, 2000, whole=True))

    planner: str = _setting("value-iteration", Choice("Planner", PLANNERS))
    threshold: float = _setting(1e-6, Number("Threshold", 1e-12, 1000))
    sweeps: int = _setting(5, Number("Sweeps a round", 1, 100, (1, 30, 1), whole=True))

    puzzle: str = _setting("tiger", Choice("Problem", {"tiger": "Tiger", "file": WORLDS["file"]}))
    belief_discount: float = _probability("Discount", 1.0)
    accuracy: float = _probability("Hearing accuracy", 0.85, 0.5)
    listen_cost: float = _amount("Cost of listening", 1.0, (0.1, 10, 0.1))
    prize: float = _amount("Prize", 10.0, (0, 100, 1))
    penalty: float = _amount("Penalty", 100.0, (0, 200, 1))
    episodic: bool = _setting(True, Switch("Opening ends the game"))

    def changed(self, settings: dict[str, Any]) -> Scene:
        """The scene with other settings. Those under "grid" replace the grid's own, one by one."""
        checked: dict[str, Any] = {}
        for name, value in settings.items():
            if name == "grid":
                checked[name] = None if value is None else _changed_grid(self.grid, table(value, name))
            elif name in CONTROLS:
                is_renamed = name in ("planner", "learner", "rival", "explore") and isinstance(value, str)
                checked[name] = CONTROLS[name].checked(
                    LINKED_NAMES.get(value, value) if is_renamed else value
                )
            else:
                raise ModelError(f"a scene has no setting {brief(name)}{suggestion(name[:40], CONTROLS)}")
        return replace(self, **checked)

    def difference(self, earlier: Scene) -> dict[str, Any]:
        """The settings that `earlier.changed` needs to give this scene."""
        settings, before = asdict(self), asdict(earlier)
        if self.grid is not None and earlier.grid is not None and self.grid != earlier.grid:
            settings["grid"] = differing(settings["grid"], before["grid"])
        return differing(settings, before)

    @property
    def learners(self) -> list[str]:
        return [name for name in (self.learner, self.rival) if name != "none"]

    def relevant(self) -> list[str]:
        """The settings that matter with the algorithms now chosen."""
        if self.mode == "tiger":
            tiger = ["accuracy", "listen_cost", "prize", "penalty", "episodic"]
            return ["puzzle", "belief_discount", "seed", *tiger * (self.puzzle == "tiger")]
        rules = set(self.learners)
        acts, moves = rules - set(PREDICTORS), rules - {"monte-carlo", "adp"}
        planning = {
            "planner": True,
            "threshold": self.planner not in ("policy-iteration", "linear-program"),
            "sweeps": self.planner == "modified-policy-iteration",
        }
        learning = dict.fromkeys(("learner", "rival", "seed", "initial", "max_steps"), True) | {
            "follow": rules & set(PREDICTORS),
            "explore": acts,
            "epsilon": acts and self.explore == "epsilon-greedy",
            "temperature": acts and self.explore == "softmax",
            "bonus": acts and self.explore == "ucb",
            "optimism": acts and self.explore == "optimistic",
            "schedule": moves,
            "alpha": moves and self.schedule == "constant",
            "lam": rules & {"td-lambda", "sarsa-lambda"},
            "planning": rules & {"dyna-q", "adp"},
        }
        own = planning if self.mode == "plan" else learning
        return ["world", "discount", *(name for name, matters in own.items() if matters)]


CONTROLS = {setting.name: setting.metadata["control"] for setting in fields(Scene) if setting.metadata}


def differing(settings: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value != before[name]}


def _changed_grid(grid: Grid | None, settings: dict[str, Any]) -> Grid:
    check_keys(settings, Grid)
    if settings.get("discount") is not None:
        raise ModelError("the discount is a setting of the scene, not of its grid")
    grid = Grid(**{"map": "", **settings}) if grid is None else replace(grid, **settings)
    rows = grid.map.split("\n")
    if len(rows) * len(rows[0]) > MAX_CELLS or max(len(rows), len(rows[0])) > LONGEST_SIDE:
        raise ModelError(
            f"the map is {len(rows[0]):,} by {len(rows):,}; the playground takes up to {MAX_CELLS:,} cells, "
            f"and {LONGEST_SIDE} a side"
        )
    if len(grid.legend) > MAX_KINDS:
        raise ModelError(f"the legend has {len(grid.legend):,} kinds of cell; the limit is {MAX_KINDS}")
    cells = [reward for cell in grid.legend.values() for reward in (cell.reward, cell.collision_reward)]
    largest = max(abs(reward or 0) for reward in (grid.step_reward, grid.collision_reward, *cells))
    if largest > LARGEST_REWARD:
        raise ModelError(f"a reward has size {largest:g}; the playground takes up to {LARGEST_REWARD:,}")
    return grid
