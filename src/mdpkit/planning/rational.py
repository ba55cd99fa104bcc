"""Value iteration with no rounding, to tell true ties from gaps that float64 cannot resolve.

With P = p / D, R = r / E and discount g / h, the values after k sweeps are whole numbers N_k over
E (hD)^k, where N_k is the best of r (hD)^k + g p N_(k-1). So Python's integers are all it takes.
"""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Flags, Floats, Integers
from mdpkit.model.checks import check_count
from mdpkit.model.mdp import MDP, Specification, discount_of, stored_model
from mdpkit.planning.backup import first_by_state
from mdpkit.planning.results import ValueFunction

MAX_WORK = 10**12  # transitions, times sweeps, times the bits of the last numbers: about a minute


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExactStep(ValueFunction):
    """Like a `Step` of value iteration, but `greedy_pairs` holds only the ties that are exact."""

    model: MDP
    iteration: int
    change: float
    backups: int
    numerators: Any
    denominator: int
    greedy_pairs: Flags
    policy: Integers
    policy_changes: int

    @property
    def values(self) -> Floats:
        """Rounded to the nearest floats."""
        return np.array(self.numerators / self.denominator, np.float64)

    def value(self, state: Hashable = None, /, **variables: int) -> Fraction:  # type: ignore[override]
        return Fraction(self.numerators[self.states.index(variables or state)], self.denominator)

    def __repr__(self) -> str:
        return f"ExactStep({self.iteration}, change={self.change:.6g})"


def iterate_exactly(model: Specification, sweeps: int) -> Iterator[ExactStep]:
    """Synchronous sweeps of value iteration from 0, in exact fractions.

    Each of the model's numbers is read as the simple fraction that it rounds, such as 1/15, if there is one.

    Examples
    --------
    >>> import mdpkit as mk
    >>> next(mk.iterate_exactly(mk.worlds.walker(), 1)).value("1,1")
    Fraction(-1, 25)
    """
    check_count(sweeps, "sweeps")
    model = stored_model(model)
    probabilities, per_probability = _whole_numbers(model.transitions.weights)
    rewards, denominator = _whole_numbers(model.transitions.rewards)
    discount = _fraction(discount_of(model))
    growth = discount.denominator * per_probability
    if (len(probabilities) + len(rewards)) * sweeps * (2000 + sweeps * growth.bit_length()) > MAX_WORK:
        raise ModelError(f"{sweeps:,} exact sweeps of this model would take minutes; ask for fewer")
    weights, first_pair = probabilities * discount.numerator, model.first_pair[:-1].astype(np.intp)
    moving = np.flatnonzero(np.diff(model.first_transition))
    first_entry = model.first_transition[moving].astype(np.intp)

    def look_ahead(values: Any, scale: int) -> tuple[Any, Flags, Integers]:
        q = rewards * scale
        q[moving] += np.add.reduceat(weights * values[model.next_states], first_entry)
        best = np.maximum.reduceat(q, first_pair)
        greedy = q == best[model.pair_states]
        return best, greedy, model.pair_actions[first_by_state(model.first_pair, greedy)]

    values = np.zeros(len(model.states), object)
    following, _, policy = look_ahead(values, growth)
    for sweep in range(1, sweeps + 1):
        before, earlier, values, denominator = values * growth, policy, following, denominator * growth
        following, greedy, policy = look_ahead(values, growth ** (sweep + 1))
        yield ExactStep(
            model=model,
            iteration=sweep,
            change=np.abs(values - before).max() / denominator,
            backups=sweep * len(rewards),
            numerators=values * int(model.sign),
            denominator=denominator,
            greedy_pairs=greedy,
            policy=policy,
            policy_changes=int(np.count_nonzero(policy != earlier)),
        )


def _whole_numbers(numbers: Floats) -> tuple[Any, int]:
    """Numerators, and their common denominator."""
    distinct, positions = np.unique(numbers, return_inverse=True)
    fractions = list(map(_fraction, distinct.tolist()))
    denominator = math.lcm(*(fraction.denominator for fraction in fractions))
    return np.array([int(fraction * denominator) for fraction in fractions], object)[positions], denominator


def _fraction(number: float) -> Fraction:
    simple = Fraction(number).limit_denominator(100_000)
    return simple if math.isclose(simple, number, rel_tol=1e-14) else Fraction(repr(number))
