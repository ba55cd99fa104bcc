"""Keep a solver's values in a file, so that a solve that was stopped can go on.

Values are all that is needed, since the first backup after resuming proves its own bound.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from time import perf_counter
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.model.types import Floats
from mdpkit.planning.accuracy import Reached
from mdpkit.planning.driver import Stage, check_positive
from mdpkit.planning.solution import Solution
from mdpkit.scale.outline import Outline
from mdpkit.scale.team import Team

USUAL_PAUSE = 5.0  # seconds
WORK_PER_SAVE = 20  # so that by default saving takes at most a twentieth of the time
LABEL = "mdpkit_checkpoint"


class Checkpoint:
    """Rank 0 alone reads and writes the file."""

    def __init__(self, path: Any, pause: float | None, team: Team) -> None:
        if not isinstance(path, str | os.PathLike) or os.path.isdir(path) or not os.fspath(path):
            raise ModelError(f"the checkpoint is {path!r}; it must be a file's name")
        check_positive(pause, "checkpoint_every", zero=True)
        self.path, self.pause, self.team = os.path.realpath(path), pause, team
        self.name, self.identity = os.fspath(path), ""
        if team.rank == 0 and not os.path.isdir(os.path.dirname(self.path)):
            raise ModelError(f"cannot write {self.name}: there is no such folder")

    def resumed(self, model: MDP | Outline, checksum: int) -> Floats | None:
        """The saved values, if there is a file. `checksum` is that of this rank's rows."""
        digest = sum(self.team.objects(checksum)) % 2**64
        aim = "cost" if model.minimize else "reward"
        self.identity = (
            f"{len(model.states):,} states, {aim} at discount {model.discount}, checksum {digest:x}"
        )
        found = self.team.rank == 0 and os.path.exists(self.path)
        values = self._read(len(model.states)) if found else np.empty(0)
        counts = np.array(self.team.objects(len(values)))
        return self.team.gathered(values, counts) if counts.any() else None

    def kept(self, stages: Iterator[Stage[Solution]]) -> Iterator[Stage[Solution]]:
        """Pass the stages on, saving the first, the last, and one now and then."""
        due, unsaved = 0.0, None
        try:
            for unsaved in stages:
                stage = unsaved
                if self.team.numbers(perf_counter() >= due)[0, 0]:
                    began = perf_counter()
                    self._save(stage)
                    usual = max(USUAL_PAUSE, WORK_PER_SAVE * (perf_counter() - began))
                    due, unsaved = perf_counter() + (usual if self.pause is None else self.pause), None
                yield stage
        except KeyboardInterrupt:
            if unsaved is not None:
                self._save(unsaved)
            raise
        if unsaved is not None:
            self._save(unsaved)

    def _save(self, stage: Stage[Solution]) -> None:
        if isinstance(stage, Reached) and stage.latest is not None:
            stage = stage._replace(values=stage.latest, shift=0.0)
        values = stage.solution().values
        if self.team.rank > 0:
            return
        partial = f"{self.path}.partial"  # one fixed name, so that kills leave no litter
        try:
            with open(partial, "wb") as file:
                members: dict[str, Any] = {LABEL: self.identity, "values": values}
                np.savez(file, **members)
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, self.path)
        except OSError as error:
            raise ModelError(f"cannot write {self.name}: {error.strerror or error}") from None

    def _read(self, states: int) -> Floats:
        try:
            with open(self.path, "rb") as file, np.load(file) as members:
                identity = str(members[LABEL])
                values: Floats = members["values"] if identity == self.identity else np.zeros(states)
            if values.shape != (states,) or values.dtype != np.float64 or not np.isfinite(values).all():
                raise ValueError
        except MemoryError:
            raise
        except Exception:  # a file that is something else can fail in any way
            raise ModelError(
                f"{self.name} is not a checkpoint, or is damaged; remove it, or give another name"
            ) from None
        if identity != self.identity:
            raise ModelError(
                f"{self.name} is the checkpoint of another model ({identity:.120}), not of this one "
                f"({self.identity}); remove it, or give another name"
            )
        return values
