"""What a simulation returns."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Flags, Floats, Indices, Integers
from mdpkit.model.checks import check_count
from mdpkit.model.display import Displayed
from mdpkit.model.mdp import Specification

TERMINATED, STOPPED, TRUNCATED = range(3)
ENDINGS = ("terminated", "stopped", "truncated")


class Path(NamedTuple):
    """One episode, by name. `actions[t]` in `states[t]` paid `rewards[t]` and led to `states[t + 1]`."""

    states: list[Any]
    actions: list[Any]
    rewards: list[float]
    final_value: float  # of the terminal state reached, which the return includes
    ending: str  # "terminated", "stopped" or "truncated"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Simulation(Displayed):
    """Episodes of one policy. Returns are in the model's own sign: costs, if it minimises."""

    model: Specification
    seed: int
    max_steps: int
    returns: Floats  # by episode, not discounted
    discounted_returns: Floats
    lengths: Integers
    endings: Integers  # positions in ENDINGS
    last_states: Indices
    visits: Integers  # by state, over all episodes, counting their first and last states
    first_in_path: Integers  # where each kept episode begins in the next three arrays
    path_states: Indices
    path_actions: Integers
    path_rewards: Floats

    @property
    def terminated(self) -> Flags:
        """Which episodes the model ended."""
        return self._ended_by(TERMINATED)

    @property
    def stopped(self) -> Flags:
        """Which episodes were stopped on reaching one of the states in `until`."""
        return self._ended_by(STOPPED)

    @property
    def truncated(self) -> Flags:
        """Which episodes were cut off at `max_steps`, so that their returns lack what would have followed."""
        return self._ended_by(TRUNCATED)

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean())

    @property
    def mean_discounted_return(self) -> float:
        return float(self.discounted_returns.mean())

    @property
    def paths_kept(self) -> int:
        """How many episodes, from the first, have their paths."""
        return len(self.first_in_path) - 1

    def interval(self, confidence: float = 0.95, *, discounted: bool = True) -> tuple[float, float]:
        """Student's confidence interval for the mean return."""
        _, low, high = mean_interval(self.discounted_returns if discounted else self.returns, confidence)
        return (float(low), float(high)) if len(self.returns) > 1 else (-math.inf, math.inf)

    def path(self, episode: int = 0) -> Path:
        check_count(episode, "episode", least=0, most=len(self.returns) - 1)
        if episode >= self.paths_kept:
            raise ModelError(
                f"only {self.paths_kept:,} paths were kept; simulate with paths=True to keep all"
            )
        begin, end = self.first_in_path[episode : episode + 2]
        *rewards, final_value = self.path_rewards[begin:end].tolist()
        return Path(
            [self.model.states[state] for state in self.path_states[begin:end].tolist()],
            [self.model.actions[action] for action in self.path_actions[begin : end - 1].tolist()],
            rewards,
            final_value,
            ENDINGS[self.endings[episode]],
        )

    def _ended_by(self, ending: int) -> Flags:
        return self.endings == ending  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return (
            f"Simulation({len(self.returns):,} episodes, mean_discounted_return="
            f"{self.mean_discounted_return:.6g}, {self.truncated.sum():,} truncated, seed={self.seed})"
        )


def mean_interval(samples: Floats, confidence: float) -> tuple[Floats, Floats, Floats]:
    """The mean over the first axis, and the ends of Student's t interval: NaN if there is one sample."""
    from scipy.special import stdtrit

    if not isinstance(confidence, Real) or not 0 < confidence < 1:
        raise ModelError(f"confidence is {confidence!r}; it must be between 0 and 1, such as 0.95")
    count = len(samples)
    with np.errstate(invalid="ignore"):  # a policy that never ends may be worth -inf
        mean, largest = samples.mean(axis=0), np.abs(samples).max(axis=0)
        scale = np.where(largest > 0, largest, 1.0)  # keeps squares from overflowing or vanishing
        spread = scale * (samples / scale).std(axis=0, ddof=1) if count > 1 else mean * np.nan
        reach = stdtrit(max(count - 1, 1), (1 + confidence) / 2) * spread / count**0.5
        return mean, mean - reach, mean + reach
