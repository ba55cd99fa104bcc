"""The ranks of an MPI communicator, solving one model together.

No rank may be left waiting for one that has failed. So every exchange opens with a roll call of fixed
size, and nothing that can fail comes between that and the data. A rank that fails anywhere else answers
the next roll call by saying so, and then all of them raise its error.
"""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from time import perf_counter, sleep
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.errors import ModelError, NotConverged
from mdpkit.jit.threads import cores, sharing_cores
from mdpkit.model.arrays import A, Floats, Integers
from mdpkit.planning.communicator import Communicator

MAX_NUMBERS = 5
SPIN = 0.0003  # seconds
PASSED_ON = (ModelError, NotConverged, MemoryError, OSError, KeyboardInterrupt)


class Purpose(IntEnum):
    NUMBERS, OBJECTS, GATHER, SWAP, DONE, FAILED = range(6)


class MPICommunicator(Communicator):
    interrupted = False  # of the process, since one communicator's block may lie within another's

    def __init__(self, comm: Any) -> None:
        if not hasattr(comm, "Iallgather"):
            raise ModelError(
                f"comm is {comm!r:.60}; it must be an mpi4py communicator, such as MPI.COMM_WORLD"
            )
        self.comm, self.rank, self.size = comm, comm.Get_rank(), comm.Get_size()
        self.answer, self.answers = np.zeros(2 + MAX_NUMBERS), np.zeros((self.size, 2 + MAX_NUMBERS))
        self.ending: BaseException | None = None  # once set, no other rank will answer

    @contextmanager
    def together(self) -> Iterator[None]:
        from mpi4py import MPI

        with self._deferring_interrupts():
            try:
                place = MPI.Get_processor_name(), cores()
                places = self.objects(place)
                self.on_this_machine = [machine for machine, _ in places].count(place[0])
                with sharing_cores(places.count(place)):
                    yield
                self._roll_call(Purpose.DONE)
            except BaseException as error:
                if self.ending is None:
                    self._roll_call(Purpose.FAILED, error=error)
                raise

    def numbers(self, *numbers: float) -> Floats:
        self.answer[2 : 2 + len(numbers)] = numbers
        self._roll_call(Purpose.NUMBERS)
        return self.answers[:, 2 : 2 + len(numbers)].T.copy()

    def objects(self, thing: Any) -> list[Any]:
        self._roll_call(Purpose.OBJECTS)
        return self.comm.allgather(thing)  # type: ignore[no-any-return]

    def gathered(self, part: A, counts: Integers, out: A | None = None) -> A:
        whole: Any = np.empty(counts.sum(), part.dtype) if out is None else out
        self._roll_call(Purpose.GATHER)
        _wait(self.comm.Iallgatherv(part, (whole, counts)))
        return whole  # type: ignore[no-any-return]

    def swap(self, sent: NDArray[Any], to: Integers, received: NDArray[Any], sources: Integers) -> None:
        self._roll_call(Purpose.SWAP)
        _wait(self.comm.Ialltoallv((sent, to), (received, sources)))

    def _roll_call(self, purpose: Purpose, error: BaseException | None = None) -> None:
        if self.ending is not None:
            raise self.ending
        self.answer[:2] = purpose, MPICommunicator.interrupted
        _wait(self.comm.Iallgather(self.answer, self.answers))
        purposes, interrupts = self.answers[:, :2].T.tolist()
        if Purpose.FAILED in purposes:
            errors = self.comm.allgather(None if error is None else self._passable(error))
            self.ending = error or next(filter(None, errors))
            raise self.ending
        if len(set(purposes)) > 1:
            self.ending = ModelError("the ranks are out of step; all must make the same calls")
            raise self.ending
        if any(interrupts):
            MPICommunicator.interrupted = False
            raise KeyboardInterrupt

    def _passable(self, error: BaseException) -> BaseException:
        """A likeness of the error that can be sent to other ranks."""
        kind = next((kind for kind in PASSED_ON if isinstance(error, kind)), None)
        return kind(str(error)) if kind else RuntimeError(f"rank {self.rank} stopped with {error!r}")

    @contextmanager
    def _deferring_interrupts(self) -> Iterator[None]:
        """Ctrl-C reaches each rank at a different moment, so it takes effect at a roll call."""
        usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if not usual or threading.current_thread() is not threading.main_thread():
            yield
            return
        signal.signal(signal.SIGINT, lambda *_: setattr(MPICommunicator, "interrupted", True))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            MPICommunicator.interrupted = False


def _wait(request: Any) -> None:
    """MPI's own wait never stops spinning, which starves the awaited rank if they share a core."""
    patient_until = perf_counter() + SPIN
    while not request.Test():
        if perf_counter() > patient_until:
            sleep(0.00002)
