"""One tab's scene and its history.

A run is a list of chapters: a scene, and the moves made in it before the next edit. The same chapters
always give the same numbers, so they are what a link holds and what the exported Python repeats.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from time import perf_counter
from typing import Any, NamedTuple

from mdpkit.errors import ModelError, NotConverged
from mdpkit.playground.activity import Activity, Move, Sight
from mdpkit.playground.catalogue import Catalogue
from mdpkit.playground.controls import Choice, Number, Switch, table
from mdpkit.playground.learning import Learning
from mdpkit.playground.planning import Planning
from mdpkit.playground.scene import RESTARTS, Scene
from mdpkit.playground.tiger import Game, Puzzle
from mdpkit.playground.world import World

SLICE = 0.1  # seconds of running a request; the page asks again for the rest
LONGEST_SCRIPT = 2_000  # edits and moves
HISTORY_BYTES, FEWEST_MOMENTS, MAX_MOMENTS = 64_000_000, 24, 400
ACTIVITIES: dict[str, Any] = {"learn": Learning, "plan": Planning, "tiger": Game}
COMMANDS = Choice("The command", dict.fromkeys(("look", "change", "move", "back", "seek", "reset"), ""))
LAYERS = Choice("The layer", dict.fromkeys(("values", "q", "visits"), ""))
AMOUNT = Number("The amount", 0, 1_000_000, whole=True)


class Chapter(NamedTuple):
    settings: dict[str, Any]  # those that differ from the chapter before
    moves: tuple[Move, ...]
    python: list[str]


class Origin(NamedTuple):
    """Where the chapter before this one ended."""

    scene: Scene
    world: Any
    activity: Activity


@dataclass(frozen=True)
class Moment:
    scene: Scene
    world: Any  # a World or a Puzzle
    activity: Activity | None  # None if it cannot begin, and then `problem` says why
    problem: str = ""
    origin: Origin | None = None
    chapters: tuple[Chapter, ...] = ()
    moves: tuple[Move, ...] = ()
    length: int = 0  # of the script, which is not kept once it is too long

    def chapter(self) -> Chapter:
        origin = self.origin
        python = self.world.python(origin and origin.world)
        python += self.activity.python(self.moves) if self.activity else []
        return Chapter(
            self.scene.difference(origin.scene) if origin else asdict(self.scene), self.moves, python
        )


class Session:
    def __init__(self, catalogue: Catalogue, settings: dict[str, Any]) -> None:
        self.catalogue = catalogue
        self.history = [self._begun(catalogue.changed(catalogue.opening, settings))]
        self.position = 0

    @property
    def now(self) -> Moment:
        return self.history[self.position]

    def obey(self, request: dict[str, Any]) -> dict[str, Any]:
        """Carry out a command, and give what the page must now draw. A refused one changes nothing."""
        command, done = COMMANDS.checked(request.get("do", "look")), 0
        sight = Sight(
            LAYERS.checked(request.get("layer", "values")), request.get("panel"), request.get("state")
        )
        if command == "change":
            dragging = Switch("Dragging").checked(request.get("dragging", False))
            self._change(table(request.get("settings"), "settings"), dragging)
        elif command == "move":
            done = self._move(Move(request.get("unit", ""), int(AMOUNT.checked(request.get("amount", 1)))))
        elif command == "back":
            self.position = max(0, self.position - 1)
        elif command == "seek":
            moment = Number("The moment", 0, len(self.history) - 1, whole=True)
            self.position = int(moment.checked(request.get("moment")))
        elif command == "reset":
            self.history, self.position = [self._begun(self.now.scene, self.now.world)], 0
        return self._frame(sight) | {"done": done}

    def script(self) -> dict[str, Any]:
        """The run as a link's chapters and as Python. One that is too long gives only its settings."""
        whole = self.now.length <= LONGEST_SCRIPT
        now = self.now if whole else self._begun(self.now.scene, self.now.world)
        chapters = [*now.chapters, now.chapter()]
        ending = now.activity.ending if now.activity else ["print(mk.solve(model))"]
        blocks = [["import mdpkit as mk"], *(chapter.python for chapter in chapters), ending]
        return {
            "chapters": [{"settings": chapter.settings, "moves": chapter.moves} for chapter in chapters],
            "python": "\n\n".join(map("\n".join, blocks)) + "\n",
            "whole": whole,
        }

    def _change(self, settings: dict[str, Any], dragging: bool) -> None:
        now = self.now
        scene = self.catalogue.changed(now.scene, settings)
        if "world" in settings or any(getattr(scene, name) != getattr(now.scene, name) for name in RESTARTS):
            self.history, self.position = [self._begun(scene)], 0
            return
        origin, chapters, length = now.origin, now.chapters, now.length
        if now.moves and now.activity:  # edits with no move between them make one chapter
            origin, length = Origin(now.scene, now.world, now.activity), length + 1
            chapters = (*chapters, now.chapter()) if length <= LONGEST_SCRIPT else ()
        edited = replace(self._begun(scene, now.world, origin), chapters=chapters, length=length)
        self._keep(edited, replacing=dragging and not now.moves and self.position > 0)

    def _begun(self, scene: Scene, world: Any = None, origin: Origin | None = None) -> Moment:
        if world is None or not world.serves(scene):
            world = (Puzzle if scene.mode == "tiger" else World)(scene, self.catalogue.model)
        try:
            activity = ACTIVITIES[scene.mode].begin(scene, world, origin and origin.activity)
        except (ModelError, NotConverged) as error:
            return Moment(scene, world, None, str(error), origin)
        return Moment(scene, world, activity, "", origin)

    def _move(self, move: Move) -> int:
        now = self.now
        if now.activity is None:
            raise ModelError(now.problem)
        if move.amount == 0 and move.unit != "act":
            return 0
        activity, done, made = now.activity.moved(move, perf_counter() + SLICE)
        if activity is not now.activity:
            moves, length = now.moves, now.length + 1
            if moves and moves[-1].unit == made.unit != "act":
                moves, made, length = moves[:-1], Move(made.unit, moves[-1].amount + made.amount), now.length
            moves = (*moves, made) if length <= LONGEST_SCRIPT else (made,)
            self._keep(replace(now, activity=activity, moves=moves, length=length))
        return done

    def _keep(self, moment: Moment, *, replacing: bool = False) -> None:
        """Go on from here. A full history loses every other moment of its older half, but not the first."""
        history = [*self.history[: self.position + 1 - replacing], moment]
        room = HISTORY_BYTES // (1 + (moment.activity.size if moment.activity else HISTORY_BYTES))
        if len(history) > min(max(room, FEWEST_MOMENTS), MAX_MOMENTS):
            del history[1 : len(history) // 2 : 2]
        self.history, self.position = history, len(history) - 1

    def _frame(self, sight: Sight) -> dict[str, Any]:
        now = self.now
        view = now.activity.view(sight) if now.activity else now.world.stalled(sight, now.problem)
        return view | {
            "scene": asdict(now.scene),
            "relevant": now.scene.relevant(),
            "world": now.world.description,
            "moment": self.position,
            "moments": len(self.history),
        }
