"""Short names for the arrays that the package passes around."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.uint32]  # unsigned, which spares compiled code the test for a negative index
Integers = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]

A = TypeVar("A", bound=NDArray[Any])

ROUNDOFF = 2.0**-53  # the largest relative error of one float64 operation
MAX_TRANSITIONS = 2**32 - 2


def read_only(array: A) -> A:
    """A view that cannot be written to; the array itself stays as it was."""
    view = array.view()
    view.setflags(write=False)
    return view
