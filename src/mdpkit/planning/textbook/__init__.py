"""The planners of the textbooks, each as a generator of its steps."""

from mdpkit.planning.textbook.linear_program import LinearProgram
from mdpkit.planning.textbook.policy_iteration import ModifiedPolicyIteration, PolicyIteration
from mdpkit.planning.textbook.running import Method, iterate, stages
from mdpkit.planning.textbook.step import Step
from mdpkit.planning.textbook.value_iteration import QIteration, ValueIteration

__all__ = [
    "LinearProgram",
    "Method",
    "ModifiedPolicyIteration",
    "PolicyIteration",
    "QIteration",
    "Step",
    "ValueIteration",
    "iterate",
    "stages",
]
