"""A scene's MDP, with the exact answers that the algorithms are measured against."""

from __future__ import annotations

from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np

import mdpkit as mk
from mdpkit.errors import ModelError, NotConverged
from mdpkit.playground import panels, source
from mdpkit.playground.activity import Sight
from mdpkit.playground.scene import Scene, differing
from mdpkit.worlds.grid import Cell, Grid

TIME_LIMIT = 10.0  # seconds for one exact answer
FILE_NAME = "world.npz"


class World:
    def __init__(self, scene: Scene, given: Any) -> None:
        self.grid, self.discount = scene.grid, scene.discount
        self.model: mk.MDP = (
            given.with_discount(self.discount)
            if self.grid is None
            else mk.gridworld(self.grid, discount=self.discount)
        )
        self._answers: dict[str, Any] = {}
        self._problems: dict[str, str] = {}

    def serves(self, scene: Scene) -> bool:
        return (self.grid, self.discount) == (scene.grid, scene.discount)

    def has_states_of(self, other: World) -> bool:
        one, two = self.model.layout, other.model.layout
        return one is None or (np.array_equal(one.walls, two.walls) and one.grid.origin == two.grid.origin)

    def exact(self, policy: str = "optimal") -> Any:
        """The solution, or the evaluation of the "uniform" policy. None if there is a `problem`."""
        if policy not in self._answers:
            self._answers[policy] = None
            try:
                self._answers[policy] = self._solved(policy)
            except (ModelError, NotConverged) as error:
                self._problems[policy] = str(error)
        return self._answers[policy]

    def problem(self, policy: str = "optimal") -> str:
        return "" if self.exact(policy) else self._problems[policy]

    def _solved(self, policy: str) -> Any:
        answer = (
            mk.solve(self.model, time_limit=TIME_LIMIT)
            if policy == "optimal"
            else mk.evaluate(self.model, policy, time_limit=TIME_LIMIT)
        )
        if not answer.converged:
            raise NotConverged(f"no exact answer was found within {TIME_LIMIT:g} s; try a lower discount")
        return answer

    def scale(self, policies: list[str]) -> list[float]:
        """The ends of the colour scale. They depend on the world alone, so a run does not move them."""
        known = [answer.values for answer in map(self.exact, policies) if answer is not None]
        numbers = np.concatenate([[0.0], *(known or [self.model.rewards])])
        low, high = float(numbers.min()), float(numbers.max())
        # Make some room for a terminal cell's reward, but not so much that the values all look alike.
        ends = (
            [cell.reward or 0.0 for cell in self.grid.legend.values() if cell.terminal] if self.grid else []
        )
        return [max(min([low, *ends]), 2 * low), min(max([high, *ends]), 2 * high)]

    def panel(self, policy: str, layer: str) -> panels.Panel:
        exact = self.exact(policy)
        title = "Exact costs" if self.model.minimize else "Exact utilities"
        about = "optimal policy" if policy == "optimal" else "random moves"
        best = exact.optimal_pairs if exact and policy == "optimal" else None
        drawn = panels.numbers(self.model, layer, exact.values, lambda: exact.q, best) if exact else {}
        return {"id": policy, "title": title, "about": about if exact else "no solution", **drawn}

    def inspect(self, policy: str, state: int) -> dict[str, Any]:
        if (exact := self.exact(policy)) is None:
            return {"note": "This world has no exact values."}
        name = self.model.states[state]
        if policy == "optimal":
            note, chosen = "The Bellman equation: the utility is the best Q.", exact.optimal_actions(name)
        else:
            note, chosen = "With random moves, the utility is the mean Q.", []
        return panels.backup(self.model, state, exact.values, exact.values[state], note, chosen)

    def stalled(self, sight: Sight, problem: str) -> dict[str, Any]:
        """The view when the algorithm cannot begin. The map stays, so that it can be mended."""
        shown = {"panels": [self.panel("optimal", sight.layer)], "scale": self.scale(["optimal"])}
        return shown | {"problem": problem, "counts": {}, "stopped": "Change the world to go on"}

    def position(self, state: Any) -> int | None:
        """The state that the page selected: a cell's name, or a row of a table."""
        if self.grid is not None:
            return self.model.states.find(state) if isinstance(state, str) else None
        return state if type(state) is int and 0 <= state < len(self.model.states) else None

    @cached_property
    def description(self) -> dict[str, Any]:
        model, shown = self.model, {}
        if self.grid is None:
            shown = {"states": list(map(str, model.states)), "terminal": model.terminal.tolist()}
        starts = [] if model.given_start is None else np.flatnonzero(model.given_start).tolist()
        return {
            "actions": list(map(str, model.actions)),
            "minimize": model.minimize,
            "starts": starts,
            **shown,
        }

    def python(self, earlier: World | None) -> list[str]:
        """The lines that make `model`, given the model of an earlier world."""
        if self.grid is None:
            return [f"model = {source.call('mk.load', FILE_NAME, discount=self.discount)}  # the world file"]
        settings = self._keywords()
        if earlier is None:
            settings = differing(settings, asdict(Grid(map=".")))
            first: Any = settings.pop("map")
        else:
            settings, first = differing(settings, earlier._keywords()), source.Code("model.layout.grid")
        return [f"model = {source.call('mk.gridworld', first, **settings)}"] if settings else []

    def _keywords(self) -> dict[str, Any]:
        grid, plain = self.model.layout.grid, asdict(Cell())
        legend = {symbol: differing(asdict(cell), plain) for symbol, cell in grid.legend.items()}
        return asdict(grid) | {"map": grid.map.split("\n"), "legend": legend}
