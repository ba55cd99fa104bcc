"""The total-reward criterion: the expected sum of all rewards, at discount 1 (Puterman, chapter 7).

End components that pay nothing become one state each, and staying in one counts as stopping. What is left
must be a stochastic shortest path problem (Bertsekas and Tsitsiklis, 1991): every other way of never ending
loses without limit, and can be avoided. Otherwise some value is infinite or undefined.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import ROUNDOFF, Flags, Floats
from mdpkit.model.graph import UNSET
from mdpkit.model.mdp import MDP
from mdpkit.planning.bounds import relative_tolerance, tolerance
from mdpkit.planning.criteria import Candidate, Criterion, not_converged
from mdpkit.planning.driver import Iterate, meanwhile
from mdpkit.planning.end_components import TransitionSystem, system_of
from mdpkit.planning.fast import precise
from mdpkit.planning.fast.gains import component_gains
from mdpkit.planning.fast.supersolutions import SubAndSupersolution
from mdpkit.planning.operator import BellmanOperator
from mdpkit.planning.quotient import Quotient, end_component_quotient
from mdpkit.planning.results import Solution

NAMED = 6  # the most states of a loop that a message lists


class TotalReward(Criterion):
    name = "discount 1"
    needs_graph = True

    def iterates(self, T: BellmanOperator, guess: Floats | None = None) -> Iterator[Iterate[Solution]]:
        whole = system_of(model := T.model.stored())
        free = whole.end_components(whole.transitions.rewards == 0)
        merged = end_component_quotient(whole, free, np.zeros(free.total))
        _refuse_paying_loops(model, merged)
        trapped = merged.system.proper_policy == UNSET
        if trapped.any():
            trap = merged.system.end_components(trapped.take(merged.system.pair_states))
            raise _unbounded(model, merged, trap.number == 0, "no action leads from there to an end, and", -1)

        def solution(found: Candidate, count: int, converged: bool = False) -> Solution:
            choices, values = merged.choices(whole, free, found.choices), found.values.take(merged.group)
            staying = choices == UNSET
            choices[staying], values[staying] = whole.first_of(free.pairs)[staying], 0.0
            values[model.terminal] = whole.transitions.rewards[choices[model.terminal]]
            return self.solution(T, Candidate(values, choices, found.error), count, converged)

        first = np.zeros(merged.system.states)
        first[merged.group] = 0.0 if guess is None else guess
        for count, found in enumerate(shortest_paths(merged.system, self.tol, first), 1):
            yield Iterate(found.error, partial(solution, found, count))
        size = float(np.abs(found.values).max())
        if not found.error <= relative_tolerance(self.tol, size):
            cause = "float64 rounding adds up over such long episodes"
            raise not_converged(solution(found, count), tolerance(self.tol, size or 1.0), cause)
        yield Iterate(found.error, partial(solution, found, count, True))


def shortest_paths(system: TransitionSystem, tol: float | None, guess: Floats) -> Iterator[Candidate]:
    """Ever better candidates. The last is the best that float64, or else rational arithmetic, can prove."""
    best = yield from SubAndSupersolution(system, tol, system.proper_policy).best(guess)
    small = len(system.transitions.weights) <= precise.MAX_EXACT_TRANSITIONS
    if small and best.error > relative_tolerance(tol, float(np.abs(best.values).max())):
        with suppress(precise.TooHard):
            values, choices = yield from meanwhile(precise.exact_total(system), best)
            best = Candidate(values, choices, 2 * ROUNDOFF * float(np.abs(values).max()))
    yield best


def _refuse_paying_loops(model: MDP, merged: Quotient) -> None:
    system = merged.system
    with_rewards = (system.transitions.rewards > 0) & ~system.exits
    if not with_rewards.any():
        return
    mecs = system.end_components(~system.exits)
    if not (with_rewards & mecs.pairs).any():
        return
    for gains in component_gains(system, mecs, math.inf):
        if gains.high.max() < -gains.noise:
            return
        if gains.low.max() > gains.noise:
            break
    gaining = bool(gains.low.max() > gains.noise)
    worst = (gains.low if gaining else gains.high).argmax()
    loop = system.recurrent_classes(gains.choices[mecs.number == worst]).number == 0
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
