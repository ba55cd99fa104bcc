"""A textbook planner, stepped by state, by sweep or by phase."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

import mdpkit as mk
from mdpkit.errors import ModelError, NotConverged
from mdpkit.planning.methods import Method
from mdpkit.playground import panels, source
from mdpkit.playground.activity import Move, Sight
from mdpkit.playground.controls import Choice
from mdpkit.playground.scene import PLANNERS, Scene
from mdpkit.playground.world import World
from mdpkit.registry import METHODS

MAX_SWEEPS = 20_000  # between edits
UNITS = Choice("The unit", {"state": "", "sweep": "", "phase": ""})
PHASED = ("policy-iteration", "policy-iteration/sweeps", "modified-policy-iteration")
SWEEPS = ("sweep", "evaluation sweep")
CARRIED = "{name: value for name, value in zip(step.model.states, step.values) if name in model.states}"


def recipe(scene: Scene) -> tuple[type[Method], dict[str, Any]]:
    """A limit on the sweeps lets value iteration run even where the values grow without bound."""
    sweeping = {"threshold": scene.threshold, "max_sweeps": MAX_SWEEPS}
    settings: dict[str, dict[str, Any]] = {
        "value-iteration": sweeping,
        "value-iteration/in-place": sweeping | {"in_place": True},
        "q-iteration": sweeping,
        "policy-iteration/sweeps": {"threshold": scene.threshold},
        "modified-policy-iteration": {"threshold": scene.threshold, "sweeps": scene.sweeps},
    }
    return METHODS[scene.planner.partition("/")[0]].load(), settings.get(scene.planner, {})


class Tape:
    """A method's steps by number. A generator cannot go back, so after a rewind it is run again."""

    def __init__(self, model: mk.MDP, method: Method) -> None:
        self.model, self.method = model, method
        self._rewind()

    def _rewind(self) -> None:
        self._steps: Iterator[mk.Step] = mk.iterate(self.model, self.method, each="sweep", start=True)
        self._number, self._step = 0, next(self._steps)

    def at(self, number: int) -> mk.Step:
        if number < self._number:
            self._rewind()
        try:
            while self._number < number:
                self._step = next(self._steps)
                self._number += 1
        except (ModelError, NotConverged):
            self._rewind()  # the generator is spent
            raise
        return self._step


@dataclass(frozen=True)
class Planning:
    scene: Scene
    world: World
    tape: Tape
    whole: mk.Step  # the latest finished step
    shown: mk.Step  # that, or the next one partway
    continued: bool
    curve: tuple[panels.Point, ...]
    earlier: int  # steps before the latest edit
    taken: int = 0  # steps since
    updates: int = 0  # the same, counted state by state
    within: int = 0  # states updated in the next step
    coming: str = ""  # the kind of the next step, in policy iteration
    stopped: str = ""  # why there is no next step

    @staticmethod
    def begin(scene: Scene, world: World, before: Planning | None) -> Planning:
        """After an edit, the planner starts from the values that it had."""
        model, (method, settings) = world.model, recipe(scene)
        continued = before is not None and scene.planner != "linear-program"
        if before is not None and continued:
            values: Any = before.shown.values
            if not before.world.has_states_of(world):
                had = zip(before.world.model.states, values, strict=True)
                values = {name: value for name, value in had if name in model.states}
            first = {"initial_values": values}
            settings |= (
                {"initial_q": mk.q_from_values(model, values)} if scene.planner == "q-iteration" else first
            )
        tape = Tape(model, method(**settings))
        curve, earlier = (before.curve, before.time) if before else ((), 0)
        planning = Planning(scene, world, tape, tape.at(0), tape.at(0), continued, curve, earlier)
        return replace(planning, curve=(*curve[-1000:], planning._point()))._looked_ahead()

    @property
    def time(self) -> int:
        return self.earlier + self.taken

    @property
    def size(self) -> int:
        return 60 * len(self.world.model.next_states)

    def moved(self, move: Move, deadline: float) -> tuple[Planning, int, Move]:
        unit, now, done = UNITS.checked(move.unit), self, 0
        while done < move.amount and not now.stopped:
            now = now._updated() if unit == "state" else now._swept()
            done += unit != "phase" or now.whole.kind == "improve" or now.coming != "evaluation sweep"
            if perf_counter() > deadline:
                break
        return now, done, Move(unit, done) if unit == "state" else Move("sweep", now.taken - self.taken)

    def _updated(self) -> Planning:
        step = self.tape.at(self.taken + 1)
        if step.kind not in SWEEPS:
            return self._swept()
        shown = step.partway(self.within)
        if self.within + 1 == len(step.values):
            return replace(self._swept(), shown=shown)
        return replace(self, shown=shown, within=self.within + 1)

    def _swept(self) -> Planning:
        step = self.tape.at(self.taken + 1)
        updates = self.updates + (len(step.values) if step.kind in SWEEPS else 1)
        now = replace(self, whole=step, shown=step, taken=self.taken + 1, updates=updates, within=0)
        if now.time >= panels.next_point(self.curve):
            now = replace(now, curve=(*self.curve, now._point()))
        return now._looked_ahead()

    def _looked_ahead(self) -> Planning:
        if self.taken == MAX_SWEEPS:
            return replace(self, coming="", stopped=f"Stopped at the limit of {MAX_SWEEPS:,} sweeps")
        if self.whole.last:
            reasons = dict.fromkeys(PHASED[:2], "The policy is stable")
            reason = (reasons | {"linear-program": "Solved"}).get(self.scene.planner, "The threshold is met")
            return replace(self, coming="", stopped=reason)
        if self.scene.planner not in PHASED:
            return self
        try:
            return replace(self, coming=self.tape.at(self.taken + 1).kind)
        except (ModelError, NotConverged) as error:
            return replace(self, coming="", stopped=str(error))

    def _point(self) -> panels.Point:
        exact, step = self.world.exact(), self.shown
        error = exact and float(np.abs(step.values - exact.values).max())
        return self.time, error, None if step.kind in ("start", "improve") else step.change

    def view(self, sight: Sight) -> dict[str, Any]:
        step, model, point = self.shown, self.world.model, self._point()
        # While a policy is being evaluated, its own actions are shown rather than the greedy ones.
        best = model.pair_actions == step.policy[model.pair_states] if self.coming else step.greedy_pairs
        panel = {
            "id": "planner",
            "title": PLANNERS[self.scene.planner],
            "about": self._status(),
            "error": point[1],
            "curve": [*self.curve, point],
            "updated": [] if step.state is None else [step.state],
            **panels.numbers(model, sight.layer, step.values, lambda: step.q, best),
        }
        view = {
            "panels": [panel, self.world.panel("optimal", sight.layer)],
            "scale": self.world.scale(["optimal"]),
            "problem": self.world.problem(),
            "counts": {
                "step" if self.scene.planner in PHASED else "sweep": self.time,
                "backup": step.backups,
            },
            "coming": self.coming,
            "stopped": self.stopped,
        }
        if (state := self.world.position(sight.state)) is not None:
            exact = sight.panel == "optimal"
            view["detail"] = self.world.inspect("optimal", state) if exact else self._inspect(state, sight)
        return view

    def _status(self) -> str:
        step = self.shown
        if self.within:
            return f"state {self.within:,} of {len(step.values):,}"
        if step.kind == "improve":
            changes = step.policy_changes
            return f"round {step.iteration:,}: {changes:,} action{'s' * (changes != 1)} changed"
        return {
            "start": "goes on from its last values" if self.continued else "not started",
            "sweep": f"largest change {step.change:.3g}",
            "evaluation sweep": f"round {step.iteration:,}: evaluation sweep {step.evaluation_sweeps:,}",
            "evaluate": f"round {step.iteration:,}: evaluated",
            "solve": "solved",
        }[step.kind]

    def _inspect(self, state: int, sight: Sight) -> dict[str, Any]:
        model, ahead = self.world.model, state < self.within
        step = self.shown if ahead else self.whole
        own = [step.action(model.states[state])] if self.scene.planner in PHASED else None
        if step.kind in SWEEPS:
            inputs = (self.tape.at(self.taken + 1) if ahead else self.whole).partway(state).inputs
            note = f"The last update took {'the Q of the action in the policy' if own else 'the best Q'}."
            if sight.layer == "q" and self.scene.planner != "q-iteration":
                note += " The board shows the Q of the next one."
            return panels.backup(model, state, inputs, step.values[state], note, own)
        notes = {
            "start": "No update yet. This looks one step ahead from the first values.",
            "evaluate": "Evaluation made the utility equal the Q of the action in the policy.",
            "improve": "Improvement gave the policy the action with the best Q.",
            "solve": "The Bellman equation: the utility is the best Q.",
        }
        return panels.backup(model, state, step.values, step.values[state], notes[step.kind], own)

    def python(self, moves: tuple[Move, ...]) -> list[str]:
        method, settings = recipe(self.scene)
        if self.continued and self.scene.planner == "q-iteration":
            settings["initial_q"] = source.Code("mk.q_from_values(model, values)")
        elif self.continued:
            settings["initial_values"] = source.Code("values")
        each, count = ("state", self.updates + self.within) if self.within else ("sweep", self.taken)
        return [
            *[f"values = {CARRIED}"] * self.continued,
            f"method = {source.call(f'mk.{method.__name__}', **settings)}",
            f"steps = mk.iterate(model, method, each={each!r}, start=True)",
            f"for _ in range(1 + {count}):",
            "    step = next(steps)",
        ]

    @property
    def ending(self) -> list[str]:
        return ["for state in model.states:", "    print(state, step.value(state), step.action(state))"]
