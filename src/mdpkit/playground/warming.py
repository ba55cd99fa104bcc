"""Compile out of the page's way.

Compiling takes seconds and holds the interpreter, so a child process does it, into Numba's cache on
disk. The server interprets its kernels until that child is done, and then only has to load them.
"""

import json
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.jit import forced
from mdpkit.playground.catalogue import Catalogue
from mdpkit.playground.scene import PREDICTORS, Scene
from mdpkit.playground.session import Session

# Between them, these scenes reach the solvers and the opening learners.
FIRST: list[dict[str, Any]] = [
    {},
    {"world": "robot", "follow": "uniform"},
    {"world": "robot-episodic", "mode": "plan", "discount": 1, "planner": "modified"},
    {"world": "hazard", "mode": "plan", "planner": "in-place"},
    {"world": "drift", "mode": "plan", "planner": "policy"},
    {"mode": "tiger"},
]
MOVES = {"learn": ("episode", 100), "plan": ("sweep", 10), "tiger": ("act", 0)}


class Warmer:
    def __init__(self) -> None:
        self.ready = False
        self._jobs: SimpleQueue[dict[str, Any]] = SimpleQueue()
        self._seen: set[tuple[Any, ...]] = set()
        self._child: subprocess.Popen[bytes] | None = None
        self._stopped, self._lock = False, Lock()

    def start(self) -> None:
        Thread(target=self._work, name="mdpkit-warming", daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._child is not None:
                self._child.kill()

    def prepare(self, scene: Scene) -> None:
        """Each rule compiles anew with each strategy and kind of step size, so get this scene's ready."""
        for name in scene.learners if scene.mode == "learn" else ():
            behaviour = {"follow": scene.follow} if name in PREDICTORS else {"explore": scene.explore}
            job = {"learner": name, "rival": "none", "schedule": scene.schedule, **behaviour}
            if (key := tuple(job.values())) not in self._seen:
                self._seen.add(key)
                self._jobs.put(job)

    def _work(self) -> None:
        with forced("interpreted"):
            self._compile(FIRST)
        if not self._stopped:
            rehearse(FIRST)
        self.ready = True
        while not self._stopped:
            self._compile([self._jobs.get()])

    def _compile(self, scenes: list[dict[str, Any]]) -> None:
        with self._lock:
            if self._stopped:
                return
            # In a session of its own, Ctrl-C does not reach it; `stop` does.
            command = [sys.executable, "-P", "-m", __name__, json.dumps(scenes)]
            self._child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
        self._child.wait()


def rehearse(scenes: list[dict[str, Any]]) -> None:
    import_module("mdpkit.jit.compiler")  # once it is loaded, kernels run compiled

    for settings in scenes:
        session = Session(Catalogue(), settings)
        unit, amount = MOVES[session.now.scene.mode]
        with suppress(ModelError):
            session.obey({"do": "move", "unit": unit, "amount": amount, "layer": "q"})


if __name__ == "__main__":
    rehearse(json.loads(sys.argv[1]))
