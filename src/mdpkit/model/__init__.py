"""Models, their names and their validation."""

from mdpkit.model.mdp import MDP

__all__ = ["MDP"]
