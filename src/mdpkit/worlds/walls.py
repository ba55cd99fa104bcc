"""A grid world in which the agent feels only the walls around it."""

from itertools import compress, product

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.model.pomdp import POMDP
from mdpkit.model.sensor import with_sensor
from mdpkit.worlds.grid import DIRECTIONS


def with_wall_sensor(grid: MDP, error: float = 0.1) -> POMDP:
    """After each move the agent senses which sides are blocked, each wrongly with probability `error`.

    An observation lists the sides that seem blocked, such as "up-left", or is "none".
    """
    layout = getattr(grid, "layout", None)
    if layout is None:
        raise ModelError("with_wall_sensor needs a grid world; for other models use with_sensor")
    if not 0 <= error <= 1:
        raise ModelError(f"error is {error}; it must be a probability from 0 to 1")
    walls = np.pad(layout.walls, 1, constant_values=True)
    rows, columns = np.divmod(layout.cells.astype(np.int64), layout.shape[1])
    blocked = np.column_stack([walls[rows + 1 - y, columns + 1 + x] for x, y in DIRECTIONS.values()])
    readings = list(product((False, True), repeat=len(DIRECTIONS)))
    mistakes = (blocked[:, None] != np.array(readings)).sum(axis=2)
    return with_sensor(
        grid,
        error**mistakes * (1 - error) ** (len(DIRECTIONS) - mistakes),
        observations=["-".join(compress(DIRECTIONS, reading)) or "none" for reading in readings],
    )
