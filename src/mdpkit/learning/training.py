"""Run a learner to the end of its budget, taking snapshots on the way."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from inspect import signature
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, Never

from mdpkit.errors import ModelError, ModelWarning
from mdpkit.learning import storage
from mdpkit.learning.keywords import refuse_unknown
from mdpkit.learning.learner import Learner
from mdpkit.learning.preparation import refuse_unused
from mdpkit.learning.results import Run
from mdpkit.learning.rule import Rule, StepSize, Strategy
from mdpkit.model.checks import MAX_COUNT, checked_count
from mdpkit.model.mdp import MDP
from mdpkit.model.parsing import Start, Values
from mdpkit.model.policy import PolicyLike
from mdpkit.planning.driver import Iterate, drive

if TYPE_CHECKING:
    from gymnasium import Env

SNAPSHOTS = 20  # by default, if they fit in
SMALL = 2**23  # numbers
MAX_SNAPSHOT_NUMBERS = 2**28
REPORT_EVERY = 0.1  # seconds


class Budget(NamedTuple):
    """How long to learn: until the episodes or the steps are used up. The first that is given is the unit."""

    episodes: int | None
    steps: int | None
    marks: list[int]  # when to take snapshots

    @property
    def unit(self) -> str:
        return "steps" if self.episodes is None else "episodes"

    @property
    def total(self) -> int:
        return getattr(self, self.unit)  # type: ignore[no-any-return]


def learn(
    world: MDP | Env[Any, Any] | Run,
    rule: Rule | None = None,
    *,
    explore: Strategy | None = None,
    alpha: StepSize | None = None,
    policy: PolicyLike = None,
    initial: Values | None = None,
    start: Start = None,
    discount: float | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    max_steps: float | None = None,
    seed: int | None = None,
    snapshots: int | Iterable[int] | None = None,
    paths: bool = False,
    resume: Run | None = None,
    time_limit: float | None = None,
    progress: Callable[[int, int], object] | None = None,
    **unknown: Never,
) -> Run:
    """Learn from sampled transitions of a model or a Gymnasium environment, or go on with a run.

    rule: how estimates are updated; `QLearning()` by default.
    explore, policy: how actions are chosen: by a strategy, or by following a given policy.
    alpha: the step size, a number or a schedule over each estimate's updates.
    initial: the first values: a number, "random", an array, a run or a solution.
    start: a state, probabilities by state, or "random" for any non-terminal state; by default the model's.
    episodes, steps: the budget, whichever runs out first; by default, steps to suit the table's size.
    max_steps: where an episode is cut short. The value of the state it reached still counts.
    seed: by default a fresh one, which the run records.
    snapshots: how many to take, evenly spaced, or after which episodes.
    paths: keep every step.
    resume: a run to continue in this world.
    progress: called now and then with how much of the budget is done, and its total.
    """
    refuse_unknown(unknown, list(signature(learn).parameters)[:-1], "learn")
    if not (progress is None or callable(progress)):
        raise ModelError(f"progress is {progress!r}; it must be a function of (done, total), such as print")
    learner = Learner(
        world,
        rule,
        explore=explore,
        alpha=alpha,
        policy=policy,
        initial=initial,
        start=start,
        discount=discount,
        max_steps=max_steps,
        seed=seed,
        paths=paths,
        resume=resume,
    )
    refuse_unused([learner.setup], alpha, max_steps)
    budget = budget_for(learner, episodes, steps, snapshots)
    run = train(learner, budget, time_limit, progress)
    if is_mostly_cut(run, budget):
        warnings.warn(run.notes[0], ModelWarning, stacklevel=2)
    return run


def is_mostly_cut(run: Run, budget: Budget) -> bool:
    """Whether the default `max_steps` spoilt a budget of episodes, which deserves a warning."""
    return bool(run.notes and budget.episodes is not None and run.terminated.mean() < 0.5)


def budget_for(learner: Learner, episodes: Any, steps: Any, snapshots: Any) -> Budget:
    spec = learner.setup.specification
    pairs = len(spec.pair_actions)
    if episodes is None and steps is None:
        each, least, most = (5000, 5 * 10**6, 10**8) if learner.is_compilable else (150, 200_000, 2 * 10**6)
        steps = min(max(each * pairs, least), most) // (1 + getattr(learner.setup.rule, "planning", 0) // 5)
    if steps is None and learner.setup.max_steps == MAX_COUNT:
        raise ModelError(
            "with no limit on an episode this might never end; give steps= or a finite max_steps"
        )
    episodes = (
        None if episodes is None else checked_count(episodes, "episodes", least=0, most=storage.MAX_EPISODES)
    )
    budget = Budget(episodes, None if steps is None else checked_count(steps, "steps", least=0), [])
    size, total = pairs + len(spec.states), budget.total
    if snapshots is None:
        snapshots = min(SNAPSHOTS, SMALL // size)
    if isinstance(snapshots, Real) or not isinstance(snapshots, Iterable):
        parts = min(checked_count(snapshots, "snapshots", least=0), total)
        marks: Any = range(parts + 1) if parts else ()
    else:
        parts, marks = (
            total,
            sorted({checked_count(mark, "a snapshot's time", least=0, most=total) for mark in snapshots}),
        )
    if len(marks) * size > MAX_SNAPSHOT_NUMBERS:
        raise ModelError(
            f"{len(marks):,} snapshots would take over 2 GB; ask for {MAX_SNAPSHOT_NUMBERS // size:,}"
        )
    return budget._replace(marks=[mark * total // max(parts, 1) for mark in marks])


def train(
    learner: Learner,
    budget: Budget,
    time_limit: float | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Run:
    origin = getattr(learner, budget.unit)
    last_step = learner.steps + (MAX_COUNT if budget.steps is None else budget.steps)
    learner.expect(budget.episodes, budget.steps)
    so_far = Iterate(math.inf, learner.result)  # learning proves no bound

    def reach(mark: int) -> Generator[Iterate[Run], None, bool]:
        while (left := origin + mark - getattr(learner, budget.unit)) > 0:
            if learner.steps == last_step:
                return False
            yield so_far
            limits = {"steps": min(last_step - learner.steps, MAX_COUNT), budget.unit: left}
            learner.advance(**limits, time_limit=min(REPORT_EVERY, time_limit or math.inf))
            if progress is not None:
                progress(getattr(learner, budget.unit) - origin, budget.total)
        return True

    def iterates() -> Iterator[Iterate[Run]]:
        for mark in budget.marks:
            if (yield from reach(mark)) and (mark > 0 or origin == 0):
                learner.snapshot()
        yield from reach(budget.total)
        yield so_far

    return drive(iterates(), time_limit)
