"""The ways to describe, load and save a model."""

from mdpkit import worlds
from mdpkit.worlds.grid import Cell, Grid
from mdpkit.worlds.gridworld import gridworld

__all__ = ["Cell", "Grid", "gridworld", "worlds"]
