"""The anytime solver: two sound bounds at the start belief, pushed together by turns.

It begins with the bounds of `baselines`, lowers the upper one by the sweeps of `informed`, and then
runs the trials of `search`, mostly of whichever kind is closing the gap faster. It is heuristic search value
iteration (Smith and Simmons, 2004); the mixing of the two kinds of trial is ours.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from mdpkit.jit import without_compiling
from mdpkit.model.arrays import ROUNDOFF
from mdpkit.model.pomdp import POMDP
from mdpkit.planning.driver import Iterate
from mdpkit.pomdp import alpha_vectors, archive, baselines, informed, pruning, search, upper_bound
from mdpkit.pomdp.beliefs import is_tiny, room_for_branches, sparse_beliefs, with_room
from mdpkit.pomdp.solution import BeliefSolution, default_tol, rounding_of_a_backup, solution_from

GUIDED, SAMPLED = range(2)
# Work is counted, in units of about a nanosecond, so that a run does not depend on the clock.
LONGEST_TURN = 10_000_000
FAST_BOUND_WORK = 300_000_000
WORK_BEFORE_TIGHTER_BOUND = 60_000_000
TIGHTER_BOUND_WORK = 600_000_000
LEAST_SHARE = 0.15  # of the work, for each kind of trial
AIM, EXPLORE = 0.75, 0.07  # see `search.Effort`
MARGIN = 5e-3  # the part of the gap that may be lost by not adding vectors that gain little
INTERPRETED_BACKUPS = 10_000
MAX_BYTES = 2**30  # for the vectors, and again for the graph
MAX_TIDIED = 10_000  # numbers in the final vectors; more are not worth pruning exactly


@dataclass(frozen=True)
class SearchBounds:
    model: POMDP
    alphas: alpha_vectors.AlphaVectors
    count: int  # of the vectors, which the solver never writes again
    dropped: archive.Archive
    lower: float
    upper: float
    target: float
    backups: int

    @property
    def error_bound(self) -> float:
        return self.upper - self.lower

    def solution(self) -> BeliefSolution:
        slack = 1e-6 * self.target  # less than the perturbation
        vectors, actions = archive.policy_of(self.dropped, self.alphas, self.count, self.model.start, slack)
        if vectors.size <= MAX_TIDIED:
            with _patience(self.model, self.backups):
                needed = pruning.needed(vectors, slack)
            kept = np.union1d(needed, np.argmax(vectors @ self.model.start))
            vectors, actions = vectors[kept], actions[kept]
        return solution_from(
            self.model,
            [(vectors, actions)],
            (self.lower, self.upper),
            converged=self.error_bound <= self.target,
            iterations=self.backups,
            method="point-based",
        )


def iterates(model: POMDP, tol: float | None = None) -> Iterator[Iterate[BeliefSolution]]:
    """Ever closer bounds, until they are within `tol`, or as close as rounding or memory allows."""
    with _patience(model, 0):
        solver = _Solver(model, tol)
    turns = solver.turns()
    while True:
        with _patience(model, solver.backups):
            if next(turns, "ended"):
                return
        reached = solver.reached()
        yield Iterate(reached.error_bound, reached.solution)
        if reached.error_bound <= max(reached.target, 4 * solver.rounding):
            return


def _patience(model: POMDP, backups: int) -> AbstractContextManager[None]:
    """The search is slow to compile, so until it is, a tiny model gets a second or two in the interpreter."""
    patient = (
        is_tiny(model.dynamics) and backups < INTERPRETED_BACKUPS and "compiled" not in vars(search.search)
    )
    return without_compiling() if patient else nullcontext()


class _Solver:
    def __init__(self, model: POMDP, tol: float | None) -> None:
        self.model, self.tol, self.dynamics = model, tol, model.dynamics
        self.reach = self._steps(1000)
        q = np.ascontiguousarray(baselines.qmdp_vectors(model, tol).T)
        vectors, actions = baselines.blind_vectors(self.dynamics, tol)
        self.greatest = max(q.max(), self.dynamics.rewards.max(), 0.0)
        self.negligible = min(1e-6, 1e-10 * np.abs(self.dynamics.rewards).max())  # for a value of 0
        self.informed = informed.Informed(q, np.zeros((0, 0, 0)))
        self.start = sparse_beliefs(model.start[None])
        self.alphas = alpha_vectors.alphas_from(self.dynamics, vectors, actions, self.start)
        self.dropped = archive.Archive()
        self.trials = [search.new_trial(self.dynamics, self.start, guided) for guided in (True, False)]
        self.branches, self.rng = room_for_branches(self.dynamics), np.random.default_rng(0)
        self.lower, self.upper = -math.inf, math.inf
        self.sweeps = self.prunings = 0
        # By kind of trial: its work in all, and the gap closed and work done lately.
        self.spent, self.gained, self.lately = [0, 0], [0.0, 0.0], [1.0, 1.0]
        self._start_graph()

    def turns(self) -> Iterator[None]:
        """Work, with a pause every few milliseconds."""
        dynamics, can_end = self.dynamics, self.model.mdp.can_end
        yield
        yield from self._sweep(informed.fast_sweeps(dynamics, self.informed.q, can_end), FAST_BOUND_WORK)
        while sum(self.spent) < WORK_BEFORE_TIGHTER_BOUND and self._search(self._next_kind()):
            yield
        yield from self._sweep(
            informed.tighter_sweeps(dynamics, self.informed.q, can_end), TIGHTER_BOUND_WORK
        )
        while self._search(self._next_kind()):
            yield

    @property
    def backups(self) -> int:
        return sum(int(trial.counts[search.BACKUPS]) for trial in self.trials)

    @property
    def magnitude(self) -> float:
        """About the largest mean of the sizes of the terms that make up the bounds.

        A huge penalty does not count: it enters a sum only as far as the gains, or the sum itself, show.
        """
        return float(2 * self.greatest + abs(self.lower))

    @property
    def rounding(self) -> float:
        """What float64 may have added to either bound: a backup's error, times the backups that count."""
        return self._steps(1 + self.sweeps + self.backups) * rounding_of_a_backup(self.model, self.magnitude)

    @property
    def target(self) -> float:
        return self.tol or float(max(default_tol(self.lower, self.upper, self.rounding), self.negligible))

    @property
    def perturbation(self) -> float:
        return float(max(1e-5 * self.target, 8 * ROUNDOFF * self.magnitude) * (self.dynamics.discount == 1))

    def reached(self) -> SearchBounds:
        count, low, high = int(self.alphas.used[0]), self.lower - self.rounding, self.upper + self.rounding
        return SearchBounds(
            self.model, self.alphas, count, self.dropped, low, high, self.target, self.backups
        )

    def _steps(self, most: float) -> float:
        """About how many steps ahead matter."""
        return 1 / max(1 - self.dynamics.discount, 1 / most)

    def _start_graph(self) -> None:
        self.graph = upper_bound.empty_graph(self.dynamics, self.informed)
        self.trials[GUIDED].counts[[search.DEPTH, search.RETURNING]] = 0
        self._read_bounds()

    def _read_bounds(self) -> None:
        _, states, probabilities = self.start
        self.lower = float(
            np.einsum("s,sp->p", probabilities, self.alphas.table[states, : self.alphas.used[0]]).max()
        )
        searched = self.graph.counts[upper_bound.NODES] > 1  # the start is the first node
        q = self.graph.q[1] if searched else probabilities @ self.informed.q[states]
        self.upper = min(self.upper, float(q.max()))

    def _sweep(self, sweeps: Iterator[informed.Sweep], budget: float) -> Iterator[None]:
        """Iterate an informed bound while that pays, and then search afresh under it."""
        before, used, searched = self.informed, 0, sum(self.spent)
        for self.informed, fall, work in sweeps:
            self.sweeps, used = self.sweeps + 1, used + work + 30_000
            self.upper = min(self.upper, float((self.model.start @ self.informed.q).max()))
            yield
            if used >= budget or fall * self.reach <= 0.003 * (self.upper - self.lower):
                break
            # Long sweeping must not keep the policy waiting.
            while sum(self.spent) - searched < (used - LONGEST_TURN) / 3 and self._search(SAMPLED):
                yield
        if self.informed is not before:
            self._start_graph()

    def _search(self, kind: int) -> bool:
        """Give one kind of trial a turn. Returns False if memory has run out."""
        if not self._make_room(kind):
            return False
        gap, before, trial = self.upper - self.lower, sum(self.spent), self.trials[kind]
        deepest = 1000 + 20 * self.reach if kind == GUIDED else 2 * self.reach
        effort = search.Effort(
            work=min(LONGEST_TURN, 20_000 + before // 4),
            depth=int(min(10 + 5 * trial.counts[search.TRIALS], deepest)),
            target=float(max(0.99 * self.target - 2 * self.rounding, self.rounding)),
            margin=float(
                max(MARGIN * gap / self._steps(1000 + self.backups / 100), 8 * ROUNDOFF * self.magnitude)
            ),
            aim=AIM,
            explore=EXPLORE,
        )
        run = search.search.sized(effort.work // 30)
        work = 1 + run(self.dynamics, self.alphas, self.graph, trial, effort, self.branches, self.rng)
        self._read_bounds()
        fading = math.exp(-8 * work / (before + work))
        self.spent[kind] += work
        self.gained[kind] = self.gained[kind] * fading + gap - (self.upper - self.lower)
        self.lately[kind] = self.lately[kind] * fading + work
        return True

    def _next_kind(self) -> int:
        """The kind of trial that has lately closed the gap faster, unless the other is owed its share."""
        if min(self.spent) <= LEAST_SHARE * sum(self.spent):
            return self.spent.index(min(self.spent))
        return max((GUIDED, SAMPLED), key=lambda kind: self.gained[kind] / self.lately[kind])

    def _make_room(self, kind: int) -> bool:
        """Grow or prune what is full, and say whether memory allows going on."""
        states = self.dynamics.states
        if self.alphas.used[0] == len(self.alphas.actions):
            self.prunings += 1
            before, self.alphas = (
                self.alphas,
                alpha_vectors.pruned(self.dynamics, self.alphas, self.start, 32 + self.prunings),
            )
            self.dropped = archive.with_dropped(self.dropped, before, self.alphas, self.model.start)
        witnesses = with_room(self.alphas.witnesses, int(self.alphas.used[0]), states)
        self.alphas = self.alphas._replace(witnesses=witnesses, perturbation=self.perturbation)
        self.graph = upper_bound.with_room_for_a_node(self.graph)
        self.trials[kind] = search.with_room_for_a_step(self.trials[kind], states)
        graph = self.graph
        in_graph = graph.q.nbytes + 2 * (graph.edge_bounds.nbytes + graph.points.beliefs.probabilities.nbytes)
        return bool(max(8 * states * self.alphas.used[0], in_graph / 2) <= MAX_BYTES)
