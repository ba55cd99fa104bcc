"""The average-reward criterion: each state's gain g, and the bias h of a policy that earns it.

    g(s) = max over a of sum over s' of P(s' | s, a) g(s')
    g(s) + h(s) = r(s, policy) + sum over s' of P(s' | s, policy) h(s')

Each end component has one best gain. Choosing which to settle in is then a total-reward problem, and
so is the bias on the way there. The bias has mean 0 in the long run, within each recurrent class. After
an episode ends, nothing is paid: the gain is 0. See Puterman, chapters 8 and 9.

Without the graph of transitions there are no end components to tell apart, so only one gain can be found.
"""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Iterator
from functools import partial

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Flags, Floats, Indices
from mdpkit.model.graph import UNSET
from mdpkit.model.mdp import MDP
from mdpkit.planning.backup import expectations
from mdpkit.planning.bounds import relative_tolerance, tolerance, undiscounted_noise
from mdpkit.planning.criteria import Candidate, Criterion, not_converged
from mdpkit.planning.driver import Iterate
from mdpkit.planning.end_components import EndComponents, TransitionSystem, system_of
from mdpkit.planning.fast.gain_limit import GainLimit
from mdpkit.planning.fast.gains import Gains, component_gains
from mdpkit.planning.fast.iteration import InexactPolicyIteration
from mdpkit.planning.operator import BellmanOperator, SparseOperator
from mdpkit.planning.quotient import end_component_quotient, quotient
from mdpkit.planning.results import Solution
from mdpkit.planning.total_reward import shortest_paths

SAME_GAIN = 1e-12  # relative; gains nearer than this are taken for a tie
BIAS_DIGITS = 1e-9
WILD = 1e12  # times the rewards: a guess that is no use
VARIES = (
    "the gain varies by state, as it does where some episodes end and others earn for ever. That needs all "
    "the transitions in one process's memory: solve with store=True, and without MPI"
)


class AverageReward(Criterion):
    name = "average"

    @property
    def discount(self) -> float:
        return 1.0

    @property
    def objective(self) -> str:
        return f"average {'cost' if self.model.minimize else 'reward'}"

    def iterates(self, T: BellmanOperator, guess: Floats | None = None) -> Iterator[Iterate[Solution]]:
        if guess is not None and not T.norm(guess) <= WILD * T.apply(np.zeros_like(guess)).residual.size:
            guess = None  # its rounding would hide the rewards
        return self._multichain(T, guess) if isinstance(T, SparseOperator) else self._one_gain(T, guess)

    def _aim(self, size: float) -> float:
        """The bias is less exact than the gain, by about the mixing time, so the default has digits to
        spare.
        """
        return (0.25 if self.tol else 1e-3) * tolerance(self.tol, size)

    def _is_met(self, T: BellmanOperator, found: Candidate, size: float) -> bool:
        """Whether the bound is within the tolerance, for gains of about this size."""
        # A gain of 0 has no digits to go by, so the rewards that are earned set the least that is asked.
        earned = T.apply_choices(found.choices, np.zeros(len(T.owns))).residual.size
        return found.error <= (self.tol or max(relative_tolerance(None, size - found.error), 1e-9 * earned))

    def _multichain(self, T: SparseOperator, guess: Floats | None) -> Iterator[Iterate[Solution]]:
        whole, count = system_of(model := T.model), 0
        mecs = whole.end_components(np.ones(T.pairs, np.bool_))
        gains = Gains(np.zeros(0), np.zeros(0), 0.0, np.zeros(whole.states), whole.first_of(mecs.pairs))
        for count, gains in enumerate(component_gains(whole, mecs, self._aim(1.0), guess), 1):
            yield self.iterate(T, _rough(model, gains), count)
            if gains.error <= self._aim(float(np.abs(gains.middle).max())):
                break

        found, size = _rough(model, gains), float(np.abs(gains.middle).max(initial=0.0))
        staying, conserving = mecs.number != UNSET, np.ones(T.pairs, np.bool_)
        if found.error > 2 * gains.error:
            merged = end_component_quotient(whole.with_rewards(np.zeros(T.pairs)), mecs, gains.middle)
            routing = shortest_paths(merged.system, self.tol and self.tol / 2, np.zeros(merged.system.states))
            for best in routing:  # noqa: B007
                yield self.iterate(T, found, count := count + 1)
            gain, routes, tie = (
                best.values.take(merged.group),
                merged.choices(whole, mecs, best.choices),
                SAME_GAIN * size,
            )
            staying[staying] = (routes[staying] == UNSET) | (
                gains.middle[mecs.number[staying]] >= gain[staying] - tie
            )
            gain[staying], gain[model.terminal] = gains.middle[mecs.number[staying]], 0.0
            conserving = expectations(whole.transitions, gain) >= gain.take(whole.pair_states) - tie
            found = Candidate(
                gains.values, np.where(staying, gains.choices, routes), gains.error + best.error, gain
            )

        if not self._is_met(T, found, size):
            cause = "float64 rounding adds up in a model that mixes so slowly"
            raise not_converged(self.solution(T, found, count), tolerance(self.tol, size), cause)
        yield self.iterate(T, found, count)
        bias = _bias(whole, found, staying, conserving)
        if bias.error == math.inf:
            raise not_converged(
                self.solution(T, found, count), tolerance(self.tol, size), "the bias is too large for float64"
            )
        yield self.iterate(T, found._replace(values=bias.values, choices=bias.choices), count, True)

    def _one_gain(self, T: BellmanOperator, guess: Floats | None) -> Iterator[Iterate[Solution]]:
        """Every state's gain lies between the least and the greatest of T h - h (Odoni, 1969)."""
        solver, values = InexactPolicyIteration(T), np.zeros(len(T.owns)) if guess is None else guess
        best, gain, earlier_error, steps_ahead = None, 0.0, math.inf, 1.0
        for count in itertools.count(1):
            backup = solver.back_up(values)
            low, high, size, _ = backup.residual
            low, high = min(low, 0) if T.may_end(backup.choices) else low, max(high, 0) if T.can_end else high
            noise = undiscounted_noise(T.longest_row, size)
            error, middle = (high - low) / 2 + noise, (low + high) / 2
            if best is None or error < best.error:
                best, gain = (
                    Candidate(values, backup.choices, error, np.broadcast_to(middle, len(values))),
                    middle,
                )
            yield self.iterate(T, best, count)._replace(resume_from=partial(T.reported, values))
            if error <= (goal := max(self._aim(abs(middle)), 2 * noise)):
                break
            if count % 4 == 0:
                is_stuck, earlier_error = error > earlier_error / 2, error
                if is_stuck and self._is_met(T, best, abs(gain)):
                    break
                if is_stuck and error > 100 * noise:
                    limit = GainLimit(backup, low, high)
                    if limit.varies(sweeps=50 * count**2 * (count.bit_count() == 1)):
                        raise ModelError(VARIES)
                    if limit.can_be_bettered():  # at a cost that would take ages to repay, so skip them
                        steps_ahead *= 1000
                        values = values + steps_ahead * (limit.residual - (0 if T.can_end else middle))
                        continue
            if (improved := solver.improved(backup, error, goal, np.array([low]))) is None:
                break
            values = improved if T.can_end else improved - T.total(improved) / T.states

        assert best is not None
        if T.can_end and abs(gain) <= best.error:  # as it is for an episode that has ended
            best = best._replace(gain=np.zeros(len(values)), error=best.error + abs(gain))
        if not self._is_met(T, best, abs(gain)):
            cause = "the model mixes too slowly to be solved without storing it in one process"
            raise not_converged(self.solution(T, best, count), tolerance(self.tol, abs(gain)), cause)
        # The bias is the one x, of long-run mean 0, with x - P x = h - P h.
        rewards = T.apply_choices(best.choices, np.zeros(len(values))).values
        differences = rewards - (T.apply_choices(best.choices, best.values).values - best.values)
        yield self.iterate(
            T, best._replace(values=solver.correction(best.choices, differences, BIAS_DIGITS)), count, True
        )


def _rough(model: MDP, gains: Gains) -> Candidate:
    """Every state's gain lies between the least and the greatest of the components'."""
    ends = [0.0] if model.can_end else []
    low, high = min([*ends, gains.low.min(initial=math.inf)]), max([*ends, gains.high.max(initial=-math.inf)])
    choices = np.where(gains.choices == UNSET, model.first_pair[:-1], gains.choices)
    return Candidate(
        gains.values, choices, (high - low) / 2 + gains.noise, np.where(model.terminal, 0.0, (low + high) / 2)
    )


def _bias(whole: TransitionSystem, reached: Candidate, staying: Flags, conserving: Flags) -> Candidate:
    """Centre the values in each recurrent class, then make the best of the way there."""
    assert reached.gain is not None
    choices = reached.choices
    classes = whole.recurrent_classes(choices[staying])
    recurrent = np.flatnonzero(classes.number != UNSET).astype(np.uint32)
    means = _long_run_means(whole, classes, reached.values)
    if classes.total == 1 and staying.all():
        return Candidate(reached.values - means[0], choices, 0.0)

    centred = reached.values[recurrent] - means[classes.number[recurrent]]
    net = whole.with_rewards(whole.transitions.rewards - reached.gain.take(whole.pair_states))
    chosen = whole.only(choices) & ~classes.pairs
    # The best way may linger for longer than float64 can follow; the way already found then serves.
    for allowed in (chosen | (conserving & ~staying.take(whole.pair_states)), chosen):
        way = quotient(net, np.arange(whole.states, dtype=np.uint32), allowed, recurrent, centred)
        (best,) = deque(shortest_paths(way.system, None, np.zeros(whole.states)), maxlen=1)
        if best.error < math.inf:
            break
    found: Indices = way.origin.take(best.choices)
    return best._replace(choices=np.where(found == UNSET, choices, found))


def _long_run_means(whole: TransitionSystem, classes: EndComponents, values: Floats) -> Floats:
    """A class's mean of the values is its gain, were they the rewards."""
    means, goal = np.zeros(0), BIAS_DIGITS * float(np.ptp(values))
    for gains in component_gains(whole.with_rewards(values.take(whole.pair_states)), classes, goal):
        means = gains.middle
        if gains.error <= goal:
            break
    return means
