"""Keep a solver's values in a file, so that a solve that was stopped can go on.

Values are all that is needed, since the first backup after resuming proves its own bound.
"""

from __future__ import annotations

import os
from time import perf_counter
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.formats.disk import FilePath
from mdpkit.model.arrays import Floats
from mdpkit.model.checks import check_positive
from mdpkit.planning.communicator import Communicator
from mdpkit.planning.driver import Iterate
from mdpkit.planning.operator import BellmanOperator
from mdpkit.planning.results import Solution

USUAL_PAUSE = 5.0  # seconds
WORK_PER_SAVE = 20  # so that by default saving takes at most a twentieth of the time
LABEL = "mdpkit_checkpoint"


class Checkpoint:
    """Rank 0 alone reads and writes the file."""

    def __init__(self, path: FilePath, pause: float | None, communicator: Communicator) -> None:
        if not isinstance(path, str | os.PathLike) or os.path.isdir(path) or not os.fspath(path):
            raise ModelError(f"the checkpoint is {path!r}; it must be a file's name")
        check_positive(pause, "checkpoint_every", zero=True)
        self.path, self.pause, self.communicator = os.path.realpath(path), pause, communicator
        self.name, self.identity, self.due = os.fspath(path), "", 0.0
        self.saved: Iterate[Solution] | None = None
        if communicator.rank == 0 and not os.path.isdir(os.path.dirname(self.path)):
            raise ModelError(f"cannot write {self.name}: there is no such folder")

    def resumed(self, operator: BellmanOperator, objective: str) -> Floats | None:
        """The saved values, if there is a file. It must be for the same transitions and `objective`."""
        digest, states = sum(self.communicator.objects(operator.checksum())) % 2**64, operator.states
        self.identity = f"{states:,} states, {objective}, checksum {digest:x}"
        found = self.communicator.rank == 0 and os.path.exists(self.path)
        values = self._read(states) if found else np.empty(0)
        counts = np.array(self.communicator.objects(len(values)))
        return self.communicator.gathered(values, counts) if counts.any() else None

    def save(self, iterate: Iterate[Solution], is_last: bool) -> None:
        """Write the first iterate, the last, and one now and then."""
        if iterate is not self.saved and self.communicator.any(is_last or perf_counter() >= self.due):
            began = perf_counter()
            self._write(iterate.solution().values if iterate.resume_from is None else iterate.resume_from())
            usual = max(USUAL_PAUSE, WORK_PER_SAVE * (perf_counter() - began))
            self.due, self.saved = perf_counter() + (usual if self.pause is None else self.pause), iterate

    def _write(self, values: Floats) -> None:
        if self.communicator.rank > 0:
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
