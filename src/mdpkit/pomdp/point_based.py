"""The anytime solver: two sound bounds at the start belief, pushed together by turns."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mdpkit.model.pomdp import POMDP
from mdpkit.model.types import ROUNDOFF, Floats, Indices
from mdpkit.pomdp import baselines, informed, lower, search, upper
from mdpkit.pomdp.beliefs import room_for_branches, sparse_beliefs, with_room
from mdpkit.pomdp.solution import BeliefSolution, default_tol, rounding_of_a_backup, solution_from

E = lambda k, d: float(os.environ.get(k, d))
# Work is counted, in units of about a nanosecond, so that a run does not depend on the clock.
LONGEST_TURN = 10_000_000
FAST_BOUND_WORK = 300_000_000
WORK_BEFORE_TIGHTER_BOUND = 60_000_000
TIGHTER_BOUND_WORK = E("TIB", 6e8)
LEAST_SHARE = E("SHARE", 0.15)  # of the work, for each kind of trial
MOST_BYTES = 2**30  # for the plans, and again for the graph


@dataclass(frozen=True)
class Reached:
    model: POMDP
    table: Floats  # a view of columns that the solver never writes again
    actions: Indices
    lower: float
    upper: float
    converged: bool
    backups: int

    @property
    def error_bound(self) -> float:
        return self.upper - self.lower

    def solution(self) -> BeliefSolution:
        return solution_from(
            self.model,
            [(self.table.T, self.actions)],
            (self.lower, self.upper),
            converged=self.converged,
            iterations=self.backups,
            method="point-based",
        )


def stages(model: POMDP, tol: float | None = None) -> Iterator[Reached]:
    """Ever closer bounds, until they are within `tol`, or as close as rounding or memory allows."""
    solver = _Solver(model, tol)
    for _ in solver.turns():
        yield (reached := solver.reached())
        if reached.converged or reached.error_bound <= 4 * solver.rounding:
            return


class _Solver:
    def __init__(self, model: POMDP, tol: float | None) -> None:
        self.model, self.tol, self.dynamics = model, tol, model.dynamics
        q = np.ascontiguousarray(baselines.qmdp_vectors(model, tol).T)
        vectors, actions = baselines.blind_vectors(self.dynamics, tol)
        self.informed = informed.Informed(q, np.zeros((0, 0, 0)))
        self.plans = lower.plans_from(self.dynamics, vectors, actions, model.start)
        self.start = sparse_beliefs(model.start[None])
        self.trials = [search.new_trial(self.dynamics, self.start, guided) for guided in (True, False)]
        self.branches, self.rng = room_for_branches(self.dynamics), np.random.default_rng(0)
        self.magnitude = max(np.abs(q).max(), np.abs(vectors).max())
        self.lower, self.upper = -math.inf, math.inf
        self.work = self.sweeps = self.prunings = 0
        self.spent, self.gained, self.lately = [0, 0], [0.0, 0.0], [1.0, 1.0]  # by kind of trial
        self._start_graph()

    def turns(self) -> Iterator[None]:
        """Work, with a pause every few milliseconds."""
        yield
        can_end = self.model.mdp.can_end
        yield from self._sweep(informed.fast_sweeps(self.dynamics, self.informed.q, can_end), FAST_BOUND_WORK)
        yield from self._search(WORK_BEFORE_TIGHTER_BOUND)
        yield from self._sweep(
            informed.tighter_sweeps(self.dynamics, self.informed.q, can_end), TIGHTER_BOUND_WORK
        )
        yield from self._search(math.inf)

    @property
    def backups(self) -> int:
        return sum(int(trial.counts[search.BACKUPS]) for trial in self.trials)

    @property
    def rounding(self) -> float:
        """What float64 may have added to either bound: a backup's error, times the backups that count."""
        steps = min(1 + self.sweeps + self.backups, 1 / max(1 - self.dynamics.discount, ROUNDOFF))
        return steps * rounding_of_a_backup(self.model, self.magnitude)

    @property
    def target(self) -> float:
        return self.tol or default_tol(self.lower, self.upper, self.rounding)

    def reached(self) -> Reached:
        count, low, high = int(self.plans.count[0]), self.lower - self.rounding, self.upper + self.rounding
        table, actions = self.plans.table[:, :count], self.plans.actions[:count]
        return Reached(self.model, table, actions, low, high, high - low <= self.target, self.backups)

    def _start_graph(self) -> None:
        self.graph = upper.empty_graph(self.dynamics, self.informed, 1_048_573)
        self.trials[0].counts[[search.DEPTH, search.RETURNING]] = 0
        self._read_bounds()

    def _read_bounds(self) -> None:
        _, states, chances = self.start
        self.lower = float((chances @ self.plans.table[states, : self.plans.count[0]]).max())
        searched = self.graph.counts[upper.NODES] > 1  # the start is the first node
        self.upper = min(
            self.upper, float((self.graph.q[1] if searched else self.model.start @ self.informed.q).max())
        )

    def _sweep(self, sweeps: Iterator[informed.Sweep], budget: float) -> Iterator[None]:
        """Iterate an informed bound while that pays, and then search afresh under it."""
        before, reach = self.informed, min(1 / max(1 - self.dynamics.discount, ROUNDOFF), 1000)
        for self.informed, fall, work in sweeps:
            self.sweeps, budget = self.sweeps + 1, budget - work - 30_000
            self.upper = min(self.upper, float((self.model.start @ self.informed.q).max()))
            yield
            if budget <= 0 or fall * reach <= E("FALL", 0.003) * (self.upper - self.lower):
                break
        if self.informed is not before:
            self._start_graph()

    def _search(self, until: float) -> Iterator[None]:
        while self.work < until:
            kind = self._next_kind()
            if not self._make_room(kind):
                return
            gap = self.upper - self.lower
            effort = search.Effort(
                work=min(LONGEST_TURN, 20_000 + self.work // 8),
                depth=self._depth(kind),
                gap=max(E("GAP", 0.5) * gap, 0.5 * self.target),
                margin=max(
                    E("MARGIN", 1e-3) * gap * max(1 - self.dynamics.discount, 1e-3),
                    ROUNDOFF * 8 * self.magnitude,
                ),
            )
            run = search.search.sized(effort.work // 30)
            work = run(
                self.dynamics, self.plans, self.graph, self.trials[kind], effort, self.branches, self.rng
            )
            self._read_bounds()
            fading = math.exp(-E("FADE", 8) * work / (self.work + work + 1))
            self.work, self.spent[kind] = self.work + work, self.spent[kind] + work
            self.gained[kind] = self.gained[kind] * fading + gap - (self.upper - self.lower)
            self.lately[kind] = self.lately[kind] * fading + work
            yield

    def _next_kind(self) -> int:
        """The kind of trial that has lately closed the gap faster, unless the other is owed its share."""
        if min(self.spent) <= LEAST_SHARE * self.work:
            return self.spent.index(min(self.spent))
        return int(self.gained[1] / self.lately[1] > self.gained[0] / self.lately[0])

    def _depth(self, kind: int) -> int:
        """Trials start short, and lengthen. Sampled ones stop where the discount leaves little."""
        trials = int(self.trials[kind].counts[search.TRIALS])
        reach = 1 / max(1 - self.dynamics.discount, 1e-3)
        return int(min(10 + 5 * trials, 1000 + 20 * reach if kind == 0 else E("REACH", 2) * reach))

    def _make_room(self, kind: int) -> bool:
        """Grow or prune what is full. Returns False if memory has run out."""
        states, count = self.dynamics.states, int(self.plans.count[0])
        if count == len(self.plans.actions):
            self.prunings += 1
            self.plans = lower.pruned(self.dynamics, self.plans, self.start, 32 + self.prunings)
        witnesses = with_room(self.plans.witnesses, int(self.plans.count[0]), states)
        self.plans = self.plans._replace(witnesses=witnesses)
        self.graph = upper.with_room_for_a_node(self.graph)
        self.trials[kind] = search.with_room_for_a_step(self.trials[kind], states)
        return max(_bytes(self.plans), _bytes(self.graph)) <= MOST_BYTES


def _bytes(value: object) -> int:
    return sum(map(_bytes, value)) if isinstance(value, tuple) else getattr(value, "nbytes", 0)
