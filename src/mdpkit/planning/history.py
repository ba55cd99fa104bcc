"""The course of a textbook method, as a few numbers for each step."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, Integers
from mdpkit.model.display import Displayed
from mdpkit.planning.rational import ExactStep
from mdpkit.planning.steps import Step


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class History(Displayed):
    """The arrays have an entry for each step. Only the `last` step is kept whole."""

    iterations: Integers
    changes: Floats
    backups: Integers
    policy_changes: Integers
    scores: dict[str, Floats]
    last: Any  # a `Step` or an `ExactStep`

    @property
    def settled(self) -> int | None:
        """The iteration from which the policy stayed the same, or None if the last step changed it."""
        if self.policy_changes[-1]:
            return None
        return int(self.iterations[self.policy_changes > 0].max(initial=0))

    @property
    def first_repeat(self) -> int | None:
        """The first iteration to leave the policy as it was, which may well change again later."""
        repeats = self.iterations[(self.policy_changes == 0) & (self.iterations > 0)]
        return int(repeats[0]) if len(repeats) else None

    def __repr__(self) -> str:
        return f"History({self.iterations[-1]:,} iterations, {self.backups[-1]:,} backups)"


def history(steps: Iterable[Step | ExactStep], **scores: Callable[[Any], float]) -> History:
    """Record what `iterate` yields. Each keyword is a function that scores a step.

    Examples
    --------
    >>> import mdpkit as mk
    >>> mk.history(mk.iterate(mk.worlds.circle(), mk.ValueIteration(max_sweeps=3))).backups
    array([16, 32, 48])
    """
    counts, numbers, step = [], [], None
    for step in checked_steps(steps):
        counts.append((step.iteration, step.backups, step.policy_changes))
        numbers.append((step.change, *(score(step) for score in scores.values())))
    assert step is not None
    iterations, backups, policy_changes = np.array(counts).T
    changes, *scored = np.array(numbers, np.float64).T
    return History(
        iterations=iterations,
        changes=changes,
        backups=backups,
        policy_changes=policy_changes,
        scores=dict(zip(scores, scored, strict=True)),
        last=step,
    )


def checked_steps(steps: Any) -> Iterable[Any]:
    step = None
    for step in steps if isinstance(steps, Iterable) else [steps]:
        if not hasattr(step, "policy_changes"):
            raise ModelError(
                f"this needs the steps of a method, but was given a {type(step).__name__}; "
                "make them with mk.iterate(model, mk.ValueIteration())"
            )
        yield step
    if step is None:
        raise ModelError("there are no steps; mk.iterate yields them only once, so keep them in a list")
