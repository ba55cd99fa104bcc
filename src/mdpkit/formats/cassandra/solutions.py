"""A POMDP's solution, for other programs."""

from typing import Any

from mdpkit.errors import ModelError
from mdpkit.formats.disk import FilePath, text_file
from mdpkit.pomdp.policy_graph import PolicyGraph
from mdpkit.pomdp.solution import BeliefSolution


def write(solution: Any, path: FilePath) -> None:
    """The first step's vectors as pomdp-solve writes them, each under its action's index.

    Readers take the greatest, so costs are negated.
    """
    if not isinstance(solution, BeliefSolution):
        raise ModelError(f"an .alpha file holds a POMDP's solution, not a {type(solution).__name__}")
    with text_file(path) as file:
        for action, vector in zip(solution.vector_actions, solution.vectors, strict=True):
            numbers = (solution.model.mdp.sign * vector + 0.0).tolist()
            file.write(f"{action}\n{' '.join(map(repr, numbers))}\n\n")


def write_graph(policy: Any, path: FilePath) -> None:
    """A policy graph, or that of a solution, for Graphviz."""
    graph = policy.policy_graph() if isinstance(policy, BeliefSolution) else policy
    if not isinstance(graph, PolicyGraph):
        raise ModelError(f"a .dot file holds a POMDP's policy graph, not a {type(policy).__name__}")
    with text_file(path) as file:
        file.write(graph.to_dot())
