"""The ways to describe, load and save a model."""

from mdpkit import worlds
from mdpkit.formats.arrays import from_arrays
from mdpkit.formats.files import load, save
from mdpkit.formats.functions import from_function
from mdpkit.formats.gym_model import from_gymnasium
from mdpkit.formats.logs import EstimatedMDP, estimate
from mdpkit.formats.policies import read_policy
from mdpkit.formats.transition_table import from_table
from mdpkit.worlds.grid import Cell, Grid
from mdpkit.worlds.gridworld import gridworld

__all__ = [
    "Cell",
    "EstimatedMDP",
    "Grid",
    "estimate",
    "from_arrays",
    "from_function",
    "from_gymnasium",
    "from_table",
    "gridworld",
    "load",
    "read_policy",
    "save",
    "worlds",
]
