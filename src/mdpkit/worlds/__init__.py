"""Grid worlds, and the named problems of the classic exercises."""

from mdpkit.worlds.classics import circle, drift, hazard, robot, tiger, walker

__all__ = ["circle", "drift", "hazard", "robot", "tiger", "walker"]
