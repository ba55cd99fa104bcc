"""Learn with several settings and several seeds at once."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError, ModelWarning
from mdpkit.jit import thread_count
from mdpkit.learning.comparison import Comparison
from mdpkit.learning.keywords import refuse_unknown
from mdpkit.learning.learner import Learner, cut_notes
from mdpkit.learning.preparation import independent, refuse_unused
from mdpkit.learning.results import Run
from mdpkit.learning.rule import predicts, strategy_for
from mdpkit.learning.scoring import Scorer
from mdpkit.learning.settings import as_text, checked_rule
from mdpkit.learning.td import QLearning
from mdpkit.learning.training import Budget, budget_for, is_mostly_cut, train
from mdpkit.model.arrays import Floats, read_only
from mdpkit.model.checks import checked_count
from mdpkit.model.mdp import MDP

if TYPE_CHECKING:
    from concurrent.futures import Executor
    from threading import Event

    from distributed import Client
    from gymnasium import Env

SETTINGS = ("rule", "explore", "alpha", "policy", "initial", "start", "discount", "max_steps")
ARRAYS = ("returns", "lengths", "max_errors", "rms_errors", "policy_values", "values")
MAX_NUMBERS = 2**28  # 2 GB
MAX_RUNS = 100_000


class Outcome(NamedTuple):
    """What a worker sends back from one run."""

    arrays: tuple[Floats, ...]  # in the order of ARRAYS
    episodes: int
    cut_episodes: int
    is_mostly_cut: bool


def compare(
    world: MDP | Env[Any, Any],
    settings: Mapping[Any, Any] | Iterable[Any],
    *,
    seeds: int | Iterable[int] = 10,
    episodes: int | None = None,
    steps: int | None = None,
    snapshots: int | Iterable[int] | None = None,
    score: bool | MDP = True,
    executor: Executor | Client | None = None,
    progress: bool | None = None,
    **shared: Any,
) -> Comparison:
    """Learn with each setting and each seed. Every run has the bits that `learn` gives for its seed.

    Rules that are given no `explore` or `policy` share one strategy, which the result shows.

    Parameters
    ----------
    world : MDP or gymnasium.Env
    settings : list or mapping
        Rules, or dicts of `learn`'s keywords, in a list or by label.
    seeds : int or iterable of int
        How many, counting from 0, or the seeds themselves.
    episodes, steps, snapshots
        As for `learn`, but only one of the first two.
    score : bool or MDP
        Whether to measure the runs against the exact answer; for an environment, give its model.
    executor : concurrent.futures.Executor or distributed.Client, optional
        By default a thread for each core.
    progress : bool, optional
        Whether to show a bar; by default only on a terminal.
    **shared
        Keywords of `learn` for the settings that do not have their own.

    Examples
    --------
    >>> import mdpkit as mk
    >>> mk.compare(mk.worlds.hazard(), [mk.QLearning(), mk.Sarsa()], episodes=10, seeds=2).labels
    ('QLearning', 'Sarsa')
    """
    from concurrent.futures import ThreadPoolExecutor, as_completed
    from threading import Event

    from tqdm import tqdm

    labelled = _with_one_strategy(_labelled(settings, shared))
    pool: Any = executor.get_executor() if hasattr(executor, "get_executor") else executor  # type: ignore[union-attr]
    if not (pool is None or hasattr(pool, "submit")):
        raise ModelError(f"executor is {executor!r}; give one like concurrent.futures.ProcessPoolExecutor(4)")
    if progress not in (None, True, False):
        raise ModelError(f"progress is {progress!r}; for a comparison it must be True or False")
    if score not in (None, True, False) and not isinstance(score, MDP):
        raise ModelError(f"score is {score!r}; give True, False or a model, as from mk.from_gymnasium(env)")
    if isinstance(seeds, Real) or not isinstance(seeds, Iterable):
        seeds = range(checked_count(seeds, "seeds", most=MAX_RUNS))
    seeds = [checked_count(seed, "seed", least=0) for seed in seeds]
    if not seeds or len(set(seeds)) < len(seeds):
        raise ModelError("seeds must be a number of seeds, or a list of distinct ones")
    if isinstance(world, Run) or (episodes is not None and steps is not None):
        raise ModelError("compare takes a model or an environment, and either episodes= or steps=")
    trials = [_learner(world, setting) for setting in labelled.values()]  # so that bad ones fail at once
    for setting in labelled.values():
        alpha, others = setting.get("alpha"), zip(trials, labelled.values(), strict=True)
        sharing = [trial.setup for trial, other in others if other.get("alpha") == alpha]
        refuse_unused(sharing, alpha, setting.get("max_steps"))
    budget, *_ = [budget_for(trial, episodes, steps, snapshots) for trial in trials]
    budget = budget._replace(marks=sorted({*budget.marks, checked_count(budget.total, budget.unit)}))
    runs, states = len(labelled) * len(seeds), len(trials[0].setup.specification.states)
    if runs > MAX_RUNS or runs * (2 * (budget.episodes or 0) + states) > MAX_NUMBERS:
        raise ModelError(
            f"{runs:,} runs of this size are too many to hold; use fewer, or steps= for episodes="
        )
    model = score if isinstance(score, MDP) else world if score and isinstance(world, MDP) else None
    if model is None and episodes is not None and snapshots is not None:
        raise ModelError("snapshots are for scores, and these runs have none; leave it out, or give score=")
    blanks = [trial.result() for trial in trials]
    scorers = [None if model is None else blank.scorer(model) for blank in blanks]

    with ExitStack() as stack:
        stop = None
        if pool is None:
            pool, stop = stack.enter_context(ThreadPoolExecutor(thread_count())), Event()
            stack.callback(stop.set)
        futures = []
        for setting, scorer in zip(labelled.values(), scorers, strict=True):
            for seed in seeds:
                futures.append(pool.submit(_one_run, world, setting, seed, budget, scorer, stop))
                stack.callback(futures[-1].cancel)
        hidden = None if progress is None else not progress
        for future in tqdm(as_completed(futures), total=runs, unit="run", disable=hidden, leave=False):
            future.result()  # fail at the first error
        results = [future.result() for future in futures]

    notes = []
    for at, (label, blank) in enumerate(zip(labelled, blanks, strict=True)):
        _, done, cut, spoilt = zip(*results[at * len(seeds) : (at + 1) * len(seeds)], strict=True)
        notes += [f"{label}: {note}" for note in cut_notes(sum(cut), sum(done), blank.max_steps)]
        if any(spoilt):
            warnings.warn(notes[-1], ModelWarning, stacklevel=2)
    columns = zip(*(result.arrays for result in results), strict=True)
    arrays = (np.array(column).reshape(len(labelled), len(seeds), -1) for column in columns)
    bests = {scorer.best for scorer in scorers if scorer is not None and scorer.predicted is None}
    return Comparison(
        model=world if isinstance(world, MDP) else model,
        labels=tuple(labelled),
        seeds=np.array(seeds),
        unit=budget.unit,
        times=np.arange(1, budget.total + 1) if budget.episodes else np.setdiff1d(budget.marks, 0),
        score_times=np.array([] if model is None else budget.marks, np.int64),
        best=bests.pop() if len(bests) == 1 else np.nan,
        explore=tuple(blank.explore for blank in blanks),
        notes=tuple(notes),
        **dict(zip(ARRAYS, map(read_only, arrays), strict=True)),
    )


def _labelled(settings: Any, shared: dict[str, Any]) -> dict[str, dict[str, Any]]:
    is_one = hasattr(settings, "_fields") or not isinstance(settings, Iterable) or inspect.isclass(settings)
    items = [settings] if is_one else list(settings.values() if isinstance(settings, Mapping) else settings)
    items = [dict(item) if isinstance(item, Mapping) else {"rule": item} for item in items]
    labels = list(map(str, settings)) if isinstance(settings, Mapping) else list(map(_label, items))
    if not labels or len(set(labels)) < len(labels):
        raise ModelError('give distinct settings, such as {"bold": {"alpha": 0.5}, "shy": {"alpha": 0.1}}')
    refuse_unknown(shared, (*SETTINGS, "seeds", "episodes", "steps", "snapshots"), "compare")
    for label, item in zip(labels, items, strict=True):
        refuse_unknown(item, SETTINGS, f"the compared learner {label!r}")
    for key, value in shared.items():
        if value is not None and all(key in item for item in items):
            raise ModelError(f"every setting has its own {key}, so the shared one has no effect; remove it")
    return {label: shared | item for label, item in zip(labels, items, strict=True)}


def _with_one_strategy(labelled: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Left to their own defaults, rules would differ in how they explore as well as in how they learn."""
    rules = {
        label: checked_rule(setting["rule"]) if setting.get("rule") is not None else QLearning()
        for label, setting in labelled.items()
        if setting.get("explore") is None and setting.get("policy") is None
    }
    free = {label: r for label, r in rules.items() if not (predicts(r) or hasattr(r, "default_explore"))}
    common = {"explore": strategy_for(free.values())}
    return labelled | {label: labelled[label] | common for label in free}


def _learner(world: Any, setting: dict[str, Any], seed: int | None = None) -> Learner:
    world, setting = independent(world, setting)
    return Learner(world, **setting, seed=seed)


def _label(setting: dict[str, Any]) -> str:
    texts = {key: as_text(value).strip("<>").removesuffix("()") for key, value in setting.items()}
    texts |= {key: value for key, value in setting.items() if isinstance(value, str)}
    return ", ".join(text if key in ("rule", "explore") else f"{key}={text}" for key, text in texts.items())


def _one_run(
    world: Any, setting: dict[str, Any], seed: int, budget: Budget, scorer: Scorer | None, stop: Event | None
) -> Outcome:
    def heed_stop(done: int, total: int) -> None:
        if stop is not None and stop.is_set():
            raise InterruptedError

    learner = _learner(world, setting, seed)
    needs_snapshots = scorer is not None or budget.episodes is None
    run = train(learner, budget if needs_snapshots else budget._replace(marks=[]), None, heed_stop)
    curves = [run.returns, run.lengths.astype(np.float64)]
    if budget.episodes is None:
        ends = np.append(0, run.snapshot_episodes[run.snapshot_steps > 0])
        totals = (np.append(0, curve.cumsum())[ends] for curve in curves)
        curves = [np.diff(total) / np.where(np.diff(ends), np.diff(ends), np.nan) for total in totals]
    if scorer is None:
        curves += list(np.zeros((3, 0)))
    else:
        scores = scorer.scores(run.snapshots)
        earned = scores.max_error * np.nan if scores.policy_value is None else scores.policy_value
        curves += [scores.max_error, scores.rms_error, earned]
    return Outcome((*curves, run.values), run.episodes, learner.cut_episodes, is_mostly_cut(run, budget))
