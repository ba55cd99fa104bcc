"""The Bellman operator of a model given by functions, whose transitions are computed for each backup."""

from __future__ import annotations

import numpy as np

from mdpkit.model import storing
from mdpkit.model.arrays import MAX_TRANSITIONS, A, Floats, Indices, Integers
from mdpkit.model.blocks import TransitionBlock, checksum
from mdpkit.model.dynamics import Dynamics
from mdpkit.model.mdp import NO_ACTION, Specification
from mdpkit.planning.backup import Part, back_up
from mdpkit.planning.bounds import Residual
from mdpkit.planning.communicator import ALONE, Communicator
from mdpkit.planning.operator import BellmanOperator, SparseOperator

USABLE_MEMORY = 0.75  # of what is free


class PartitionedOperator(BellmanOperator):
    """Rank r owns the states from `bounds[r]` up to `bounds[r + 1]`.

    It maximises, like the default solvers.
    """

    def __init__(
        self, model: Specification, discount: float, communicator: Communicator, bounds: Integers
    ) -> None:
        self.model, self.discount, self.sign, self.communicator = model, discount, 1.0, communicator
        self.states, self.counts, self.owns = (
            len(model.states),
            np.diff(bounds),
            range(*bounds[communicator.rank :][:2]),
        )

    def gathered(self, part: A) -> A:
        return self.communicator.gathered(part, self.counts)

    def _agreed(self, parts: list[Part]) -> Residual:
        """The residual of the whole model, from this rank's parts."""
        return Residual.of_parts(self.communicator.numbers(*Residual.of_parts(parts)).T.tolist())


class MatrixFreeOperator(PartitionedOperator):
    """Its choices are positions in `model.actions`.

    Any state may be next, so every rank sees all the values.
    """

    model: Dynamics

    def __init__(self, model: Dynamics, discount: float, communicator: Communicator = ALONE) -> None:
        super().__init__(model, discount, communicator, even_bounds(len(model.states), communicator))
        self.longest_row, self.backup_cost = len(model.function.events), len(model.actions)
        self.pairs = self.states * len(model.actions)
        self.can_end = model.can_end and (discount < 1 or bool(model.terminal.any()))  # a gain depends on it
        self._everyones = np.empty(self.states if communicator.size > 1 else 0)

    def actions_of(self, choices: Indices) -> Integers:
        return choices.view(np.int32)

    def may_end(self, choices: Indices) -> bool:
        return self.can_end and self.communicator.any(NO_ACTION in self.actions_of(choices))

    def checksum(self) -> int:
        def read(block: TransitionBlock, part: slice) -> int:
            return checksum(block, self.owns[part.start], part.stop - part.start)

        return sum(storing.each_block(self.model.function, self.owns, read))

    def _back_up(self, values: Floats, out: Floats, choices: Indices) -> Residual:
        return self._sweep(values, out, self.actions_of(choices), greedy=True)

    def _back_up_choices(self, values: Floats, out: Floats, choices: Indices) -> Residual:
        return self._sweep(values, out, self.actions_of(choices), greedy=False)

    def _sweep(self, values: Floats, out: Floats, actions: Integers, *, greedy: bool) -> Residual:
        whole = (
            self.communicator.gathered(values, self.counts, self._everyones)
            if len(self._everyones)
            else values
        )

        def read(block: TransitionBlock, part: slice) -> Part:
            rows, pairs = block.transitions(self.model.sign), np.empty(part.stop - part.start, np.uint32)
            low, high, size, _ = back_up.compiled(
                0, len(pairs), rows, self.discount, 1.0, whole, values[part], out[part], pairs
            )
            if not greedy:
                return low, high, size, 0
            before, actions[part] = actions[part].copy(), block.pair_actions.take(pairs)
            return low, high, size, int(np.count_nonzero(before != actions[part]))

        return self._agreed(
            storing.each_block(self.model.function, self.owns, read, None if greedy else actions)
        )


def even_bounds(states: int, communicator: Communicator) -> Integers:
    return np.arange(communicator.size + 1) * states // communicator.size


def should_store(model: Dynamics, store: bool | None, communicator: Communicator = ALONE) -> bool:
    """The caller's choice, or whether every rank has room for its part and for the solver."""
    bounds = even_bounds(len(model.states), communicator)
    size = storing.estimate(model.function, range(*bounds[communicator.rank :][:2]))  # which checks a sample
    room = USABLE_MEMORY * storing.available_memory() / communicator.on_this_machine
    fits = not communicator.any(size.bytes_to_solve > room or size.transitions >= 0.9 * MAX_TRANSITIONS)
    return fits if store is None else store


def operator_of(model: Specification, discount: float, store: bool | None = None) -> BellmanOperator:
    """A maximising operator in this one process, in the form that suits the model."""
    if isinstance(model, Dynamics):
        if not should_store(model, store):
            return MatrixFreeOperator(model, discount)
        model = model.in_memory(exact=False)
    return SparseOperator(model, discount, model.stored().transitions)
