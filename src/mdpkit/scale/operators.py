"""The Bellman operator of a model that is not stored, or is spread over ranks.

Each is a `discounted.Problem`. Its arrays cover this rank's states, and its choices are whatever is
quickest for it to follow.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from mdpkit.model.mdp import NO_ACTION
from mdpkit.model.types import Floats, Indices, Integers
from mdpkit.planning.accuracy import Reached
from mdpkit.planning.backup import Bellman, Change
from mdpkit.planning.solution import Solution
from mdpkit.scale.blocks import Block, back_up, checksum
from mdpkit.scale.building import each_block
from mdpkit.scale.dynamics import Dynamics
from mdpkit.scale.outline import Outline
from mdpkit.scale.shares import Share
from mdpkit.scale.team import Team

Part = tuple[float, float, float, int]  # the fields of `Change`, for some of the states


class Operator(ABC):
    longest_row: int
    can_end: bool
    sweeps_per_backup: float  # how many sweeps of one policy cost as much as a backup

    def __init__(self, model: Outline, team: Team, bounds: Integers) -> None:
        self.team, self.counts, self.owned = team, np.diff(bounds), range(*bounds[team.rank :][:2])
        self.discount = 1.0 if model.discount is None else model.discount
        # Planners read these from a model. With this table, a position among the actions serves as a pair.
        self.states, self.sign, self.minimize = model.states, model.sign, model.minimize
        self.pair_actions = np.append(np.arange(len(model.actions), dtype=np.int32), np.int32(NO_ACTION))

    @abstractmethod
    def backup(self, values: Floats, out: Floats, choices: Indices) -> Change: ...

    @abstractmethod
    def follow(self, values: Floats, out: Floats, choices: Indices) -> Change: ...

    @abstractmethod
    def actions_of(self, choices: Indices) -> Integers: ...

    @abstractmethod
    def checksum(self) -> int:
        """Of this rank's rows."""

    def largest(self, numbers: Floats) -> float:
        return float(self.team.numbers(numbers.max(initial=0), -numbers.min(initial=0)).max())

    def total(self, numbers: Floats) -> float:
        return float(self.team.numbers(numbers.sum()).sum())

    def reached(self, values: Floats, choices: Indices, error: float, count: int) -> Reached:
        return _Scattered(self, values, choices, error, False, count)  # type: ignore[arg-type]

    def own(self, whole: Floats) -> Floats:
        return whole[self.owned.start : self.owned.stop]

    def gathered(self, values: Floats, choices: Indices) -> tuple[Floats, Indices]:
        """Every state's value, and its choice as a position in `pair_actions`."""
        actions = self.actions_of(choices) % np.int32(len(self.pair_actions))
        return self.team.gathered(values, self.counts), self.team.gathered(
            actions.view(np.uint32), self.counts
        )

    def _agreed(self, parts: list[Part]) -> Change:
        lows, highs, sizes, switches = zip((np.inf, -np.inf, 0.0, 0), *parts, strict=True)
        low, high, size, count = self.team.numbers(min(lows), max(highs), max(sizes), sum(switches)).tolist()
        return Change(min(low), max(high), max(size), int(sum(count)))


class _Scattered(Reached):
    """A stage of which each rank has a part. Its `model` is the operator, and its solution is collective."""

    def solution(self) -> Solution:
        values, choices = self.model.gathered(self.values, self.choices)  # type: ignore[attr-defined]
        return Reached(*self._replace(values=values, choices=choices)).solution()


class Unstored(Operator):
    """Computes the rows again for each sweep. Any state may be next, so every rank sees all the values."""

    def __init__(self, model: Dynamics, team: Team) -> None:
        super().__init__(model, team, even_bounds(len(model.states), team))
        self.rules, self.can_end = model.rules, model.can_end
        self.longest_row, self.sweeps_per_backup = len(model.rules.events), len(model.actions)
        self.everyones = np.empty(len(model.states) if team.size > 1 else 0)

    def backup(self, values: Floats, out: Floats, choices: Indices) -> Change:
        return self._sweep(values, out, self.actions_of(choices), None)

    def follow(self, values: Floats, out: Floats, choices: Indices) -> Change:
        return self._sweep(values, out, self.actions_of(choices), self.actions_of(choices))

    def actions_of(self, choices: Indices) -> Integers:
        return choices.view(np.int32)

    def checksum(self) -> int:
        def read(block: Block, part: slice) -> int:
            return checksum(block, self.owned[part.start], part.stop - part.start)

        return sum(each_block(self.rules, self.owned, read))

    def _sweep(self, values: Floats, out: Floats, actions: Integers, only: Integers | None) -> Change:
        whole = values if self.team.size == 1 else self.team.gathered(values, self.counts, self.everyones)

        def read(block: Block, part: slice) -> Part:
            return back_up.compiled(
                block, self.sign, self.discount, whole, values[part], out[part], actions[part]
            )

        return self._agreed(each_block(self.rules, self.owned, read, only))


class Spread(Operator):
    """The usual `Bellman` on this rank's rows, once it has been sent the values of its ghosts."""

    def __init__(self, share: Share, team: Team) -> None:
        super().__init__(share, team, share.bounds)
        self.share, local, count = share, share.local, len(self.owned)
        pairs = int(local.first_pair[count])
        self.rows = local.rows._replace(
            first_pair=local.first_pair[: count + 1],
            first_transition=local.first_transition[: pairs + 1],
            rewards=local.rows.rewards[:pairs],
        )
        ends = local.ends is not None or bool(local.terminal[:count].any())
        longest, ending, all_pairs = team.numbers(local.longest_row, ends, pairs)
        self.longest_row, self.can_end = int(longest.max()), bool(ending.any())
        self.sweeps_per_backup = all_pairs.sum() / len(share.states)

        ghosts = share.positions[count:]
        self.sources = np.diff(np.searchsorted(ghosts, share.bounds))
        self.to = np.array([sources[team.rank] for sources in team.objects(self.sources)])
        asked = np.empty(self.to.sum(), np.uint32)
        team.swap(ghosts, self.sources, asked, self.to)
        self.asked = asked.astype(np.intp) - self.owned.start
        self.sent, self.known = np.empty(len(asked)), np.empty(len(share.positions))

    @cached_property
    def bellman(self) -> Bellman:
        return Bellman(self.rows, self.discount, self.can_end)

    def backup(self, values: Floats, out: Floats, choices: Indices) -> Change:
        known = self._with_ghosts(values)
        return self._agreed([self.bellman.backup(known, out, choices)] if len(values) else [])

    def follow(self, values: Floats, out: Floats, choices: Indices) -> Change:
        known = self._with_ghosts(values)
        return self._agreed([self.bellman.follow(known, out, choices)] if len(values) else [])

    def actions_of(self, choices: Indices) -> Integers:
        return self.share.local.pair_actions.take(choices)

    def checksum(self) -> int:
        return checksum(Block.of(self.share.local), self.owned.start, len(self.owned), self.share.positions)

    def _with_ghosts(self, values: Floats) -> Floats:
        values.take(self.asked, out=self.sent, mode="clip")
        self.team.swap(self.sent, self.to, self.known[len(values) :], self.sources)
        if len(self.known) == len(values):
            return values
        self.known[: len(values)] = values
        return self.known


class Whole:
    """An operator on arrays that cover every state, on every rank, as backward induction keeps them."""

    def __init__(self, operator: Operator) -> None:
        self.operator, self.discount = operator, operator.discount

    def backup(self, values: Floats, out: Floats, choices: Indices) -> Change:
        own = self.operator.own(values)
        new, chosen = np.empty(len(own)), np.zeros(len(own), np.uint32)
        change = self.operator.backup(own, new, chosen)
        out[:], choices[:] = self.operator.gathered(new, chosen)
        return change


def even_bounds(states: int, team: Team) -> Integers:
    return np.arange(team.size + 1) * states // team.size
