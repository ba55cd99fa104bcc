"""Average reward: the gain g of each state, and the bias h of a policy that earns it.

    g(s) = max over a of sum over s' of P(s' | s, a) g(s')
    g(s) + h(s) = r(s, policy) + sum over s' of P(s' | s, policy) h(s')

Each end component has one best gain. Choosing which to settle in is then a total-reward problem, and
so is the bias on the way there. The bias has mean 0 in the long run, within each recurrent class. After
an episode ends, nothing is paid: the gain is 0.
"""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from mdpkit.model.mdp import MDP
from mdpkit.model.types import Flags, Floats, Indices
from mdpkit.planning.accuracy import Reached, tolerance
from mdpkit.planning.backup import action_values
from mdpkit.planning.driver import check_positive
from mdpkit.planning.graph import UNSET
from mdpkit.planning.undiscounted import total
from mdpkit.planning.undiscounted.bracket import Estimate
from mdpkit.planning.undiscounted.gains import Gains, loop_gains
from mdpkit.planning.undiscounted.loops import Loops, Process, process_of
from mdpkit.planning.undiscounted.quotient import merged_loops, quotient

SAME_GAIN = 1e-12  # relative; gains nearer than this are taken for a tie
BIAS_DIGITS = 1e-9


def stages(model: MDP, tol: float | None = None) -> Iterator[Reached]:
    """Ever better solutions, the last with its gain within `tol`."""
    check_positive(tol, "tol")
    whole = process_of(model)
    loops = whole.loops(np.ones(len(whole.leaks), np.bool_))
    gains = Gains(np.zeros(0), np.zeros(0), 0.0, np.zeros(whole.states), whole.first_of(loops.pairs))
    count = 0
    # The bias is less exact than the gain, by about the mixing time, so the default has digits to spare.
    share = 0.25 if tol else 1e-3
    for gains in loop_gains(whole, loops, model.longest_row, share * tolerance(tol, 1.0)):
        count += 1
        yield _rough(model, gains, count)
        if gains.error <= share * tolerance(tol, float(np.abs(gains.middle).max())):
            break

    reached = _rough(model, gains, count)
    staying, conserving = loops.number != UNSET, np.ones(len(whole.leaks), np.bool_)
    if reached.error_bound > 2 * gains.error:
        unpaid = whole.paying(np.zeros(len(whole.leaks)))
        merged = merged_loops(unpaid, loops, gains.middle)
        guess = np.zeros(merged.process.states)
        for estimate in total.estimates(merged.process, model.longest_row, tol and tol / 2, guess):  # noqa: B007
            count += 1
            yield reached
        gain, routes = estimate.values.take(merged.group), merged.choices(whole, loops, estimate.choices)
        tie = SAME_GAIN * float(np.abs(gains.middle).max())
        staying[staying] = (routes[staying] == UNSET) | (
            gains.middle[loops.number[staying]] >= gain[staying] - tie
        )
        gain[staying], gain[model.terminal] = gains.middle[loops.number[staying]], 0.0
        conserving = action_values(unpaid.rows, 1.0, gain) >= gain.take(whole.pair_states) - tie
        choices = np.where(staying, gains.choices, routes)
        reached = Reached(model, gains.values, choices, gains.error + estimate.error, False, count, gain=gain)

    assert reached.gain is not None
    size = float(np.abs(gains.middle).max(initial=0.0))
    # A gain of 0 has no digits to go by, so the rewards that are earned set the least that is asked.
    least = 1e-9 * float(np.abs(whole.rows.rewards[reached.choices]).max())
    if not reached.error_bound <= (tol or max(tolerance(None, 1.0) * (size - gains.error), least)):
        raise reached.refusal(
            tolerance(tol, size), "float64 rounding adds up in a model that mixes so slowly"
        )
    yield reached
    bias = _bias(whole, reached, staying, conserving)
    if bias.error == math.inf:
        raise reached.refusal(tolerance(tol, size), "the bias is too large for float64")
    yield reached._replace(values=bias.values, choices=bias.choices, converged=True)


def _rough(model: MDP, gains: Gains, count: int) -> Reached:
    """Every state's gain lies between the least and the greatest of the components'."""
    ends = [0.0] if model.can_end else []
    low, high = min([*ends, gains.low.min(initial=math.inf)]), max([*ends, gains.high.max(initial=-math.inf)])
    choices = np.where(gains.choices == UNSET, model.first_pair[:-1], gains.choices)
    gain = np.where(model.terminal, 0.0, (low + high) / 2)
    return Reached(model, gains.values, choices, (high - low) / 2 + gains.noise, False, count, gain=gain)


def _bias(whole: Process, reached: Reached, staying: Flags, conserving: Flags) -> Estimate:
    """Centre the values in each recurrent class, then make the best of the way there."""
    assert reached.gain is not None
    longest_row, choices = reached.model.longest_row, reached.choices
    classes = whole.classes(choices[staying])
    recurrent = np.flatnonzero(classes.number != UNSET).astype(np.uint32)
    means = _long_run_means(whole, classes, reached.values, longest_row)
    if classes.total == 1 and staying.all():
        return Estimate(reached.values - means[0], choices, 0.0)

    centred = reached.values[recurrent] - means[classes.number[recurrent]]
    net = whole.paying(whole.rows.rewards - reached.gain.take(whole.pair_states))
    chosen = whole.only(choices) & ~classes.pairs
    # The best way may linger for longer than float64 can follow; the way already found then serves.
    for allowed in (chosen | (conserving & ~staying.take(whole.pair_states)), chosen):
        way = quotient(net, np.arange(whole.states, dtype=np.uint32), allowed, recurrent, centred)
        (best,) = deque(total.estimates(way.process, longest_row, None, np.zeros(whole.states)), maxlen=1)
        if best.error < math.inf:
            break
    found: Indices = way.origin.take(best.choices)
    return best._replace(choices=np.where(found == UNSET, choices, found))


def _long_run_means(whole: Process, classes: Loops, values: Floats, longest_row: int) -> Floats:
    """A class's mean of the values is its gain, were they the rewards."""
    means, goal = np.zeros(0), BIAS_DIGITS * float(np.ptp(values))
    for gains in loop_gains(whole.paying(values.take(whole.pair_states)), classes, longest_row, goal):
        means = gains.middle
        if gains.error <= goal:
            break
    return means
