"""Total reward: the expected sum of all rewards, at discount 1.

Loops that pay nothing are merged, and staying in one counts as stopping. Every other way of never ending
must then lose without limit, and be avoidable; otherwise some value is infinite or undefined.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.model.types import ROUNDOFF, Flags, Floats
from mdpkit.planning.accuracy import Reached, acceptable, tolerance
from mdpkit.planning.driver import Stage, meanwhile
from mdpkit.planning.graph import UNSET
from mdpkit.planning.solution import Solution
from mdpkit.planning.undiscounted import exact
from mdpkit.planning.undiscounted.bracket import Bracket, Estimate
from mdpkit.planning.undiscounted.gains import loop_gains
from mdpkit.planning.undiscounted.loops import Process, process_of
from mdpkit.planning.undiscounted.quotient import Quotient, merged_loops

NAMED = 6  # the most states of a loop that a message lists


class _Stage(NamedTuple):
    """Leaves the work of undoing the merge until a solution is asked for."""

    error_bound: float
    reached: Callable[[], Reached]

    def solution(self) -> Solution:
        return self.reached().solution()


def stages(model: MDP, tol: float | None, values: Floats) -> Iterator[Stage[Solution]]:
    whole = process_of(model)
    free = whole.loops(whole.rows.rewards == 0)
    merged = merged_loops(whole, free, np.zeros(free.total))
    _refuse_paying_loops(model, merged)
    trapped = merged.process.way_out == UNSET
    if trapped.any():
        trap = merged.process.loops(trapped.take(merged.process.pair_states))
        raise _unbounded(model, merged, trap.number == 0, "no action leads from there to an end, and", -1)

    def reached(estimate: Estimate, count: int, converged: bool = False) -> Reached:
        choices = merged.choices(whole, free, estimate.choices)
        values = estimate.values.take(merged.group)
        staying = choices == UNSET
        choices[staying], values[staying] = whole.first_of(free.pairs)[staying], 0.0
        values[model.terminal] = whole.rows.rewards[choices[model.terminal]]
        return Reached(model, values, choices, estimate.error, converged, count)

    guess = np.empty(merged.process.states)
    guess[merged.group] = values
    for count, estimate in enumerate(estimates(merged.process, model.longest_row, tol, guess), 1):
        yield _Stage(estimate.error, partial(reached, estimate, count))
    size = float(np.abs(estimate.values).max())
    result = reached(estimate, count, estimate.error <= acceptable(tol, estimate.values))
    if not result.converged:
        raise result.refusal(tolerance(tol, size or 1.0), "float64 rounding adds up over such long episodes")
    yield result


def estimates(process: Process, longest_row: int, tol: float | None, guess: Floats) -> Iterator[Estimate]:
    """The last one is the best that float64, or else rational arithmetic, can prove."""
    best = yield from Bracket(process, longest_row, tol).best(guess)
    small = len(process.rows.weights) <= exact.MOST_TRANSITIONS
    if small and best.error > acceptable(tol, best.values):
        with suppress(exact.TooHard):
            values, choices = yield from meanwhile(exact.exact_total(process), best)
            best = Estimate(values, choices, 2 * ROUNDOFF * float(np.abs(values).max()))
    yield best


def _refuse_paying_loops(model: MDP, merged: Quotient) -> None:
    process = merged.process
    paying = (process.rows.rewards > 0) & ~process.leaks
    if not paying.any():
        return
    loops = process.loops(~process.leaks)
    if not (paying & loops.pairs).any():
        return
    for gains in loop_gains(process, loops, model.longest_row, math.inf):
        if gains.high.max() < -gains.noise:
            return
        if gains.low.max() > gains.noise:
            break
    gaining = bool(gains.low.max() > gains.noise)
    worst = (gains.low if gaining else gains.high).argmax()
    loop = process.classes(gains.choices[loops.number == worst]).number == 0
    raise _unbounded(model, merged, loop, "the agent can stay there for ever, and", gaining)


def _unbounded(model: MDP, merged: Quotient, loop: Flags, how: str, direction: int) -> ModelError:
    """`direction` is 1 if the loop gains without limit, -1 if it loses, and 0 if its sum has no limit."""
    states = np.flatnonzero(loop.take(merged.group))
    names = ", ".join(repr(model.states[state]) for state in states[:NAMED].tolist())
    names += f" and {len(states) - NAMED:,} more" if len(states) > NAMED else ""
    word = "cost" if model.minimize else "reward"
    trend = "rises" if direction * model.sign > 0 else "falls"
    fate = f"{trend} without limit" if direction else "swings up and down without settling"
    return ModelError(
        f"at discount 1 the total {word} is {'unbounded' if direction else 'undefined'} in the loop through "
        f"{'state' if len(states) == 1 else 'states'} {names}: {how} the sum {fate}. "
        "Change the loop, or use a discount below 1, a horizon or the average criterion"
    )
