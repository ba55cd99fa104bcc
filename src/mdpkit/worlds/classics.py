"""The worlds of the classic exercises. A grid's other keywords are the settings of `Grid`."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.assembly import from_transitions
from mdpkit.model.mdp import MDP
from mdpkit.model.pomdp import POMDP
from mdpkit.model.sensor import with_sensor
from mdpkit.model.spaces import Space
from mdpkit.worlds.grid import MAX_CELLS, Grid, from_toml
from mdpkit.worlds.gridworld import gridworld

GRIDS = ("robot", "hazard", "drift", "walker")


def shipped_grid(name: str) -> Grid:
    """The description of one of `GRIDS`, from its TOML file."""
    from pkgutil import get_data

    if name not in GRIDS:
        raise ModelError(f"there is no grid {name!r}; choose from {', '.join(GRIDS)}")
    return from_toml((get_data("mdpkit.worlds", f"{name}.toml") or b"").decode())


def robot(*, goal: str = "open", goal_bump_costs: bool = False, **settings: Any) -> MDP:
    """A 50 x 25 room with a doorway. Every move that ends in the goal pays 100, other collisions -1.

    The `goal` is "open" (the robot can leave), "absorbing" or "terminal". With a terminal goal, as for
    learning, episodes start at random; otherwise at (1, 1). With `goal_bump_costs`, hitting the wall
    from the goal pays -1 like any other collision.
    """
    if goal not in ("open", "absorbing", "terminal"):
        raise ModelError(f"goal is {goal!r}; it must be 'open', 'absorbing' or 'terminal'")
    grid = shipped_grid("robot")
    cell = replace(grid.legend["G"], absorbing=goal == "absorbing", terminal=goal == "terminal")
    if goal_bump_costs:
        cell = replace(cell, collision_reward=None)
    start = "random" if goal == "terminal" else None
    return gridworld(grid.changed(legend={"G": cell}, start=start), **settings)


def hazard(a: float = 0.9, b: float | None = None, **settings: Any) -> MDP:
    """A 4 x 4 grid with a bad cell. A move succeeds with probability `a`, and goes to each side with `b`."""
    if not 0 <= a <= 1 or (b is not None and abs(a + 2 * b - 1) > 1e-9):
        raise ModelError(f"a is {a} and b is {b}; they must be probabilities with a + 2b = 1")
    slip = round(1 - a, 15)  # so that 0.9 gives 0.1, not 0.09999999999999998
    return gridworld(shipped_grid("hazard"), **{"slip": slip, **settings})


def drift(n: int = 15, **settings: Any) -> MDP:
    """An n x n grid with uneven moves, from the bottom left to a goal at the top right."""
    if not isinstance(n, int | np.integer) or n < 2 or int(n) ** 2 > MAX_CELLS:
        raise ModelError(f"n is {n!r}; it must be a whole number from 2 to {int(MAX_CELLS**0.5):,}")
    rows = ["." * (n - 1) + "G", *["." * n] * (n - 2), "S" + "." * (n - 1)]
    return gridworld(shipped_grid("drift"), **{"map": rows, **settings})


def walker(**settings: Any) -> MDP:
    """The 4 x 3 world of Russell and Norvig: -0.04 a step, moves that slip sideways with 0.2, no discount.

    Exercises vary `step_reward`, `slip` and `only_available_moves`. The book's fourth edition pays on
    arrival: `reward_on="entry"`.
    """
    return gridworld(shipped_grid("walker"), **settings)


def circle(*, slip: float = 0.25, discount: float | None = 0.5) -> MDP:
    """States 1 to 8 in a ring. State 1 pays 4096 and leads to 4, and state 2 pays -512."""
    rewards = {1: 4096.0, 2: -512.0}
    transitions = [(1, action, 4, 1.0) for action in (0, 1)]
    for state in range(2, 9):
        for action, step in enumerate((1, -1)):
            for move, probability in ((step, 1 - slip), (-step, slip)):
                transitions.append((state, action, (state - 1 + move) % 8 + 1, probability))
    states, actions, next_states, probabilities = map(np.array, zip(*transitions, strict=True))
    return from_transitions(
        Space(range(1, 9)),
        Space(("clockwise", "counter-clockwise"), "action"),
        state=states - 1,
        action=actions,
        next_state=next_states - 1,
        probability=probabilities,
        reward=np.array([rewards.get(state, 0.0) for state in states.tolist()]),
        discount=discount,
    )


SIDES = ("left", "right")


def tiger(
    *,
    accuracy: float = 0.85,
    listen_cost: float = 1.0,
    prize: float = 10.0,
    penalty: float = 100.0,
    episodic: bool = True,
    discount: float | None = 1.0,
) -> POMDP:
    """A tiger is behind one of two doors and a prize behind the other. Listening is right with `accuracy`.

    Opening a door ends the episode. With `episodic=False` the tiger hides again instead, which at
    `discount=0.95` is the usual benchmark.
    """
    if not 0 <= accuracy <= 1:
        raise ModelError(f"accuracy is {accuracy}; it must be a probability from 0 to 1")
    transitions = [(side, 0, side, 1.0, 0.0 - listen_cost) for side in range(2)]
    for side, door, hides in product(range(2), repeat=3):
        transitions.append((side, 1 + door, hides, 0.5, 0.0 - penalty if door == side else prize))
    states, actions, next_states, probabilities, rewards = map(np.array, zip(*transitions, strict=True))
    hidden = from_transitions(
        Space(f"tiger-{side}" for side in SIDES),
        Space(("listen", *(f"open-{side}" for side in SIDES)), "action"),
        state=states,
        action=actions,
        next_state=next_states,
        probability=probabilities,
        reward=rewards,
        ends=(actions > 0) & episodic,
        discount=discount,
    )

    def hear(action: str, state: str) -> dict[str, float]:
        right = accuracy if action == "listen" else 0.5
        wrong = round(1 - right, 15)  # so that 0.85 gives 0.15, not 0.15000000000000002
        return {f"hear-{side}": right if state == f"tiger-{side}" else wrong for side in SIDES}

    return with_sensor(hidden, hear)
