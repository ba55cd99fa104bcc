"""Partially observable models, and their solutions."""

from mdpkit.model.pomdp import POMDP
from mdpkit.model.pomdp_sensor import with_sensor
from mdpkit.pomdp.policy_graph import PolicyGraph
from mdpkit.pomdp.solution import BeliefSolution
from mdpkit.pomdp.solving import QMDP
from mdpkit.worlds.walls import with_wall_sensor

__all__ = ["POMDP", "QMDP", "BeliefSolution", "PolicyGraph", "with_sensor", "with_wall_sensor"]
