"""What a caller asks of `solve`, and the solver that answers it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from mdpkit.model.mdp import MDP
from mdpkit.model.parsing import state_values
from mdpkit.model.types import Floats
from mdpkit.planning import automatic, horizon, textbook
from mdpkit.planning.driver import Progress, Stage
from mdpkit.planning.solution import Solution


class Request(NamedTuple):
    """The arguments of `solve`."""

    method: Any = None
    tol: float | None = None
    horizon: int | None = None
    terminal_values: Any = None
    all_steps: bool = False
    criterion: str = "total"
    time_limit: float | None = None
    progress: Callable[[Progress], object] | None = None
    initial_values: Any = None
    store: bool | None = None
    comm: Any = None
    checkpoint: Any = None
    checkpoint_every: float | None = None

    def first_values(self, model: MDP) -> Floats | None:
        given = self.initial_values
        return None if given is None else state_values(model.states, given, "initial_values", partial=True)

    def stages(self, model: MDP) -> Iterator[Stage[Solution]]:
        if self.horizon is not None:
            return horizon.stages(model, self.horizon, self.terminal_values, self.tol, self.all_steps)
        if self.method is not None:
            return textbook.stages(model, self.method, self.tol, self.time_limit)
        if self.criterion == "average":
            from mdpkit.planning import average

            return average.stages(model, self.tol)
        return automatic.stages(model, self.tol, self.first_values(model))
