"""What an .npz file can hold: the role and name under which each class is stored, and where it lives.

The keys are part of the format, as are the names of each class's fields. If a class is moved or renamed,
change only its place. A file can ask for no other class, and a module is imported only if it is asked for.
"""

from importlib import import_module
from typing import Any

from mdpkit.errors import ModelError

KINDS = {
    ("model", "MDP"): "mdpkit.model.mdp:MDP",
    ("model", "EstimatedMDP"): "mdpkit.formats.logs:EstimatedMDP",
    ("model", "POMDP"): "mdpkit.model.pomdp:POMDP",
    ("result", "Solution"): "mdpkit.planning.solution:Solution",
    ("result", "HorizonSolution"): "mdpkit.planning.horizon:HorizonSolution",
    ("result", "Evaluation"): "mdpkit.planning.evaluation:Evaluation",
    ("result", "Explanation"): "mdpkit.planning.explain:Explanation",
    ("result", "Simulation"): "mdpkit.simulation.result:Simulation",
    ("result", "Run"): "mdpkit.learning.run:Run",
    ("result", "Estimate"): "mdpkit.learning.run:Estimate",
    ("result", "Scores"): "mdpkit.learning.scoring:Scores",
    ("result", "Comparison"): "mdpkit.learning.comparison:Comparison",
    ("result", "BeliefSolution"): "mdpkit.pomdp.solution:BeliefSolution",
    ("result", "BeliefSimulation"): "mdpkit.pomdp.episodes:BeliefSimulation",
    ("result", "PolicyGraph"): "mdpkit.pomdp.policy_graph:PolicyGraph",
    ("result", "LargeSolution"): "mdpkit.scale.results:LargeSolution",
    ("result", "LargeHorizonSolution"): "mdpkit.scale.results:LargeHorizonSolution",
    ("part", "ActionBackup"): "mdpkit.planning.explain:ActionBackup",
    ("part", "Term"): "mdpkit.planning.explain:Term",
    ("part", "Grid"): "mdpkit.worlds.grid:Grid",
    ("part", "Cell"): "mdpkit.worlds.grid:Cell",
    ("part", "Layout"): "mdpkit.worlds.layout:Layout",
    ("part", "CellNames"): "mdpkit.worlds.layout:CellNames",
    ("part", "Outline"): "mdpkit.scale.outline:Outline",
    ("part", "Box"): "mdpkit.scale.spaces:Box",
}
_STORED_AS = {place: kind for kind, place in KINDS.items()}


def kind_of(value: object) -> tuple[str, str] | None:
    """The role and name under which a value is stored, if its class is in the table."""
    return _STORED_AS.get(f"{type(value).__module__}:{type(value).__name__}")


def class_of(role: str, name: str) -> Any:
    if (role, name) not in KINDS:
        raise ModelError(f"it holds a {role} called {name}, which this mdpkit does not know; upgrade mdpkit")
    module, _, attribute = KINDS[role, name].partition(":")
    return getattr(import_module(module), attribute)
