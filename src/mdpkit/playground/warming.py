"""Compile out of the page's way.

Compiling takes seconds and holds the interpreter, so a child process does it, into Numba's cache on
disk. A request is interpreted until the child has done its kernels, and then only has to load them.
"""

import json
import subprocess
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib import import_module
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any

import mdpkit as mk
from mdpkit.errors import ModelError
from mdpkit.jit import without_compiling
from mdpkit.playground.catalogue import Catalogue
from mdpkit.playground.scene import PREDICTORS, Scene
from mdpkit.playground.session import Session

# Between them, these scenes reach the solvers and the opening learners.
FIRST: list[dict[str, Any]] = [
    {},
    {"world": "robot", "follow": "uniform"},
    {"world": "robot-episodic", "mode": "plan", "discount": 1, "planner": "modified-policy-iteration"},
    {"world": "hazard", "mode": "plan", "planner": "value-iteration/in-place"},
    {"world": "drift", "mode": "plan", "planner": "policy-iteration"},
    {"mode": "tiger"},
]
MOVES = {"learn": ("episode", 100), "plan": ("sweep", 10), "tiger": ("act", 0)}

Job = tuple[tuple[str, str], ...]  # the settings of a scene


class Warmer:
    def __init__(self) -> None:
        self.ready = False  # whether the first scenes' kernels are loaded
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        self._done = {_job(name, Scene()): True for name in Scene().learners}  # by the first job
        self._child: subprocess.Popen[bytes] | None = None
        self._stopped, self._lock = False, Lock()

    def start(self) -> None:
        with without_compiling():  # the imports that a first scene needs, while the browser is starting
            Session(Catalogue(), {})
        Thread(target=self._work, name="mdpkit-warming", daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._child is not None:
                self._child.kill()

    def prepared(self, scene: Scene) -> bool:
        """Whether a scene's moves can run compiled with no wait. If not, that is set in hand."""
        jobs = [_job(name, scene) for name in scene.learners] if scene.mode == "learn" else []
        for job in jobs:
            if job not in self._done:
                self._done[job] = False
                self._jobs.put(job)
        return self.ready and all(self._done[job] for job in jobs)

    def promptly(self, moving: Scene | None = None) -> AbstractContextManager[None]:
        """The context for a request, which may be one to make moves in a scene."""
        return nullcontext() if (self.prepared(moving) if moving else self.ready) else without_compiling()

    def _work(self) -> None:
        self._compile(FIRST)
        if not self._stopped:
            rehearse(FIRST)
        self.ready = True
        while not self._stopped:
            job = self._jobs.get()
            self._compile([dict(job)])
            self._done[job] = True

    def _compile(self, scenes: list[dict[str, Any]]) -> None:
        with self._lock:
            if self._stopped:
                return
            # In a session of its own, Ctrl-C does not reach it; `stop` does.
            command = [sys.executable, "-P", "-m", __name__, json.dumps(scenes)]
            self._child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
        self._child.wait()


def _job(learner: str, scene: Scene) -> Job:
    """Each rule compiles anew with each strategy and kind of step size."""
    behaviour = ("follow", scene.follow) if learner in PREDICTORS else ("explore", scene.explore)
    schedule = "constant" if scene.schedule == "constant" else "slow"
    return ("world", "robot"), ("learner", learner), ("rival", "none"), ("schedule", schedule), behaviour


def rehearse(scenes: list[dict[str, Any]]) -> None:
    import_module("mdpkit.jit.compiler")  # once it is loaded, kernels run compiled

    for settings in scenes:
        if settings.get("mode") == "tiger":  # the tiger is too small to make the solver compile its search
            mk.solve(mk.with_wall_sensor(mk.worlds.walker(discount=0.5), error=0.1), tol=1e-4)
        session = Session(Catalogue(), settings)
        unit, amount = MOVES[session.now.scene.mode]
        with suppress(ModelError):
            session.obey({"do": "move", "unit": unit, "amount": amount, "layer": "q"})


if __name__ == "__main__":
    rehearse(json.loads(sys.argv[1]))
