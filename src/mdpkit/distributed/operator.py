"""The Bellman operator of a stored model whose rows are spread over MPI ranks."""

from __future__ import annotations

import numpy as np

from mdpkit.distributed.partition import ARRAYS, Partition, cut, partition_of
from mdpkit.model import storing
from mdpkit.model.arrays import Floats, Indices, Integers
from mdpkit.model.blocks import TransitionBlock, checksum
from mdpkit.model.dynamics import Dynamics
from mdpkit.model.mdp import Specification
from mdpkit.planning.bounds import Residual
from mdpkit.planning.communicator import Communicator
from mdpkit.planning.matrix_free import MatrixFreeOperator, PartitionedOperator, even_bounds, should_store
from mdpkit.planning.operator import BellmanOperator, SparseOperator


class DistributedOperator(PartitionedOperator):
    """The sparse operator on this rank's rows, once it has been sent the values of its ghosts."""

    def __init__(self, partition: Partition, discount: float, communicator: Communicator) -> None:
        super().__init__(partition, discount, communicator, partition.bounds)
        self.partition, local, count = partition, partition.local, len(self.owns)
        pairs, rows = int(local.first_pair[count]), local.transitions
        rows = rows._replace(
            first_pair=rows.first_pair[: count + 1],
            first_transition=rows.first_transition[: pairs + 1],
            rewards=rows.rewards[:pairs],
        )
        ends = local.ends is not None or bool(local.terminal[:count].any())
        longest, ending, all_pairs = communicator.numbers(local.longest_row, ends, pairs)
        self.longest_row, self.can_end, self.pairs = (
            int(longest.max()),
            bool(ending.any()),
            int(all_pairs.sum()),
        )
        self.backup_cost, self.local = (
            self.pairs / self.states,
            SparseOperator(local, discount, rows, self.can_end),
        )

        ghosts = partition.positions[count:]
        self.sources = np.diff(np.searchsorted(ghosts, partition.bounds))
        self.to = np.array([sources[communicator.rank] for sources in communicator.objects(self.sources)])
        asked = np.empty(self.to.sum(), np.uint32)
        communicator.swap(ghosts, self.sources, asked, self.to)
        self.asked = asked.astype(np.intp) - self.owns.start
        self.sent, self.known = np.empty(len(asked)), np.empty(len(partition.positions))

    def actions_of(self, choices: Indices) -> Integers:
        return self.local.actions_of(choices)

    def may_end(self, choices: Indices) -> bool:
        return self.can_end and self.communicator.any(self.local.may_end(choices))

    def checksum(self) -> int:
        block = TransitionBlock.of(self.partition.local)
        return checksum(block, self.owns.start, len(self.owns), self.partition.positions)

    def _back_up(self, values: Floats, out: Floats, choices: Indices) -> Residual:
        known = self._with_ghosts(values)
        return self._agreed([self.local._back_up(known, out, choices)] if len(values) else [])

    def _back_up_choices(self, values: Floats, out: Floats, choices: Indices) -> Residual:
        known = self._with_ghosts(values)
        return self._agreed([self.local._back_up_choices(known, out, choices)] if len(values) else [])

    def _with_ghosts(self, values: Floats) -> Floats:
        values.take(self.asked, out=self.sent, mode="clip")
        self.communicator.swap(self.sent, self.to, self.known[len(values) :], self.sources)
        if len(self.known) == len(values):
            return values
        self.known[: len(values)] = values
        return self.known


def operator_on_ranks(
    model: Specification, discount: float, store: bool | None, communicator: Communicator
) -> BellmanOperator:
    """A maximising operator, of which this rank holds its part."""
    if isinstance(model, Dynamics):
        if not should_store(model, store, communicator):
            return MatrixFreeOperator(model, discount, communicator)
        bounds = even_bounds(len(model.states), communicator)
        part = storing.build(model.function, range(*bounds[communicator.rank :][:2]))._asdict()
        del part["transition_rewards"]
        model = partition_of(model, part, bounds, communicator)
    elif not isinstance(model, Partition):
        model = cut(model, {name: getattr(model.stored(), name) for name in ARRAYS}, communicator)
    return DistributedOperator(model, discount, communicator)
