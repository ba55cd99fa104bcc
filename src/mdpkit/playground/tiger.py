"""The tiger, or another POMDP, played by a person who sees only the belief."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import mdpkit as mk
from mdpkit.errors import ModelError, NotConverged
from mdpkit.model.arrays import Floats
from mdpkit.playground import source
from mdpkit.playground.activity import Move, Sight
from mdpkit.playground.controls import Choice, Number
from mdpkit.playground.scene import Scene
from mdpkit.playground.world import FILE_NAME
from mdpkit.pomdp.episodes import sample_step

TOL, TIME_LIMIT = 1e-3, 2.0
MAX_TURNS = 1_000  # in one game
SHOWN_TURNS, SHOWN_VECTORS = 40, 200
UNITS = Choice("The unit", {"act": ""})


class Puzzle:
    def __init__(self, scene: Scene, given: Any) -> None:
        self.settings, self.built_in = _settings(scene), scene.puzzle == "tiger"
        self.model: mk.POMDP = (
            mk.worlds.tiger(**self.settings) if self.built_in else given.with_discount(scene.belief_discount)
        )

    def serves(self, scene: Scene) -> bool:
        return self.settings == _settings(scene)

    @cached_property
    def answer(self) -> tuple[Any, str]:
        """The solution, if there is one, and anything that is wrong with it."""
        try:
            solution = mk.solve(self.model, tol=TOL, time_limit=TIME_LIMIT)
        except (ModelError, NotConverged) as error:
            return None, str(error)
        rough = (
            f"the solver stopped after {TIME_LIMIT:g} s, so these values are those of the best policy found; "
            f"the optimal one may do better by up to {solution.error_bound:.3g} from the start"
        )
        return solution, "" if solution.converged else rough

    @cached_property
    def description(self) -> dict[str, Any]:
        names = {
            kind: list(map(str, getattr(self.model, kind))) for kind in ("states", "actions", "observations")
        }
        return names | {"minimize": self.model.minimize}

    def python(self, earlier: Puzzle | None) -> list[str]:
        made = ("mk.worlds.tiger",) if self.built_in else ("mk.load", FILE_NAME)
        return [f"model = {source.call(*made, **self.settings)}"]


def _settings(scene: Scene) -> dict[str, Any]:
    names = ("accuracy", "listen_cost", "prize", "penalty", "episodic") if scene.puzzle == "tiger" else ()
    return {name: getattr(scene, name) for name in names} | {"discount": scene.belief_discount}


class Turn(NamedTuple):
    action: int
    observation: int | None  # None if the game ended
    reward: float
    state: int  # in which the action was taken


@dataclass(frozen=True)
class Game:
    puzzle: Puzzle
    seed: int
    state: int
    belief: Floats
    turns: tuple[Turn, ...] = ()  # of this game
    draws: int = 0  # each has its own generator, so a rewound game repeats itself
    games: int = 0  # finished
    winnings: float = 0.0
    size = 10_000

    @staticmethod
    def begin(scene: Scene, puzzle: Puzzle, before: Game | None) -> Game:
        """An edit keeps what has been heard, and weighs it afresh."""
        if before is not None:
            game = replace(before, puzzle=puzzle)
            try:
                return replace(game, belief=puzzle.model.filter(game._heard)[-1])
            except ModelError:  # it could not have been heard under the new settings
                return game._dealt()
        return Game(puzzle, scene.seed, 0, puzzle.model.start)._dealt()

    def _dealt(self) -> Game:
        start = self.puzzle.model.start
        state = int(self._generator().choice(len(start), p=start))
        return replace(self, state=state, belief=start, turns=(), draws=self.draws + 1)

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.draws])

    @property
    def over(self) -> bool:
        return bool(self.turns) and self.turns[-1].observation is None

    @property
    def _heard(self) -> list[tuple[Any, Any]]:
        model = self.puzzle.model
        turns = self.turns[:-1] if self.over else self.turns
        return [(model.actions[turn.action], model.observations[turn.observation]) for turn in turns]

    def moved(self, move: Move, deadline: float) -> tuple[Game, int, Move]:
        """Take an action. The one after the last of the model's deals a new game."""
        model = self.puzzle.model
        UNITS.checked(move.unit)
        action = int(Number("The action", 0, len(model.actions), whole=True).checked(move.amount))
        if action == len(model.actions):
            return self._dealt(), 1, move
        if self.over or len(self.turns) == MAX_TURNS:
            reason = "this game is over" if self.over else f"a game has up to {MAX_TURNS:,} turns"
            raise ModelError(f"{reason}; start a new one")
        state, seen, reward = sample_step(model, self.state, action, self._generator())
        belief = self.belief
        if seen is not None:
            belief = model.update(belief, model.actions[action], model.observations[seen])
        turns = (*self.turns, Turn(action, seen, reward, self.state))
        score = {"games": self.games + (seen is None), "winnings": self.winnings + reward}
        return replace(self, state=state, belief=belief, turns=turns, draws=self.draws + 1, **score), 1, move  # type: ignore[arg-type]

    def view(self, sight: Sight) -> dict[str, Any]:
        solution, problem = self.puzzle.answer
        turns = self.turns[-SHOWN_TURNS:]
        view = {
            "belief": self.belief.tolist(),
            "turns": [turn._asdict() for turn in turns],
            "turn": len(self.turns),
            "over": self.over,
            "score": sum(turn.reward for turn in self.turns),
            "winnings": self.winnings,
            "counts": {"game": self.games},
            "problem": problem,
            "stopped": "",
        }
        if solution is not None:
            view |= {
                "q": list(solution.q_values(self.belief).values()),
                "bounds": [end if math.isfinite(end) else None for end in (solution.lower, solution.upper)],
            }
            if len(self.belief) == 2:
                shown = slice(None, None, 1 + len(solution.vectors) // SHOWN_VECTORS)
                vectors, actions = solution.vectors[shown].tolist(), solution.vector_actions[shown].tolist()
                view["vectors"] = list(zip(actions, vectors, strict=True))
        return view

    def python(self, moves: tuple[Move, ...]) -> list[str]:
        return []

    @property
    def ending(self) -> list[str]:
        return [
            f"solution = mk.solve(model, tol={TOL}, time_limit={TIME_LIMIT})",
            f"belief = {source.call('model.filter', self._heard)}[-1]",
            "print(belief, solution.q_values(belief))",
        ]
