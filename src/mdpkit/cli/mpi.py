"""The command under mpiexec."""

import os
import sys
from contextlib import AbstractContextManager
from typing import Any

from mdpkit.errors import ModelError


def world() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second if it finds no MPI library
        reason = str(error).partition("\n")[0]
        raise ModelError(
            f"--mpi needs mpi4py and an MPI library ({reason}); install both with pip install mpi4py mpich"
        ) from None
    return MPI.COMM_WORLD


def on_all_ranks() -> AbstractContextManager[None]:
    """Silence all but rank 0, which is told of any rank's error."""
    from mdpkit.distributed.communicator import MPICommunicator

    if world().Get_rank() > 0:
        sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    return MPICommunicator(world()).together()
