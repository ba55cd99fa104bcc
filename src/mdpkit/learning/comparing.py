"""Learn with several settings and several seeds at once."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from copy import deepcopy
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.jit import thread_count
from mdpkit.learning.comparison import Comparison
from mdpkit.learning.learner import Learner
from mdpkit.learning.notation import as_text
from mdpkit.learning.run import Run
from mdpkit.learning.scoring import Judge
from mdpkit.learning.training import Budget, budget_for, train
from mdpkit.model.mdp import MDP
from mdpkit.model.names import suggestion
from mdpkit.model.types import Floats, read_only
from mdpkit.planning.settings import checked_count

if TYPE_CHECKING:
    from concurrent.futures import Executor
    from threading import Event

SETTINGS = ("rule", "explore", "alpha", "policy", "initial", "start", "discount", "max_steps")
MAX_NUMBERS = 2**28  # 2 GB
MAX_RUNS = 100_000


def compare(
    world: Any,
    settings: Mapping[Any, Any] | Iterable[Any],
    *,
    seeds: int | Iterable[int] = 10,
    episodes: int | None = None,
    steps: int | None = None,
    snapshots: int | Iterable[int] | None = None,
    score: bool | MDP = True,
    executor: Executor | None = None,
    progress: bool | None = None,
    **shared: Any,
) -> Comparison:
    """Learn with each setting and each seed. Every run has the bits that `learn` gives for its seed.

    settings: rules, or dicts of `learn`'s keywords, in a list or by label. Other keywords apply to all.
    seeds: how many, counting from 0, or the seeds themselves.
    score: whether to measure the runs against the exact answer; for an environment, give its model.
    executor: any from `concurrent.futures`; by default a thread for each core.
    progress: whether to show a bar; by default only on a terminal.
    """
    from concurrent.futures import ThreadPoolExecutor, as_completed
    from threading import Event

    from tqdm import tqdm

    labelled = _labelled(settings, shared)
    if isinstance(seeds, Real) or not isinstance(seeds, Iterable):
        seeds = range(checked_count(seeds, "seeds", most=MAX_RUNS))
    seeds = [checked_count(seed, "seed", least=0) for seed in seeds]
    if not seeds or len(set(seeds)) < len(seeds):
        raise ModelError("seeds must be a number of seeds, or a list of distinct ones")
    if isinstance(world, Run) or (episodes is not None and steps is not None):
        raise ModelError("compare takes a model or an environment, and either episodes= or steps=")
    trials = [Learner(world, **setting) for setting in labelled.values()]  # so that bad ones fail at once
    budget, *_ = [budget_for(trial, episodes, steps, snapshots) for trial in trials]
    budget = budget._replace(marks=sorted({*budget.marks, checked_count(budget.total, budget.unit)}))
    runs, states = len(labelled) * len(seeds), len(trials[0].setup.frame.states)
    if runs > MAX_RUNS or runs * (2 * (budget.episodes or 0) + states) > MAX_NUMBERS:
        raise ModelError(
            f"{runs:,} runs of this size are too many to hold; use fewer, or steps= for episodes="
        )
    model = score if isinstance(score, MDP) else world if score and isinstance(world, MDP) else None
    judges = [None if model is None else trial.result().judge(model) for trial in trials]

    with ExitStack() as stack:
        stop = None
        if executor is None:
            executor, stop = stack.enter_context(ThreadPoolExecutor(thread_count())), Event()
            stack.callback(stop.set)
        futures = []
        for setting, judge in zip(labelled.values(), judges, strict=True):
            for seed in seeds:
                futures.append(executor.submit(_one_run, world, setting, seed, budget, judge, stop))
                stack.callback(futures[-1].cancel)
        hidden = None if progress is None else not progress
        for future in tqdm(as_completed(futures), total=runs, unit="run", disable=hidden, leave=False):
            future.result()  # fail at the first error
        results = [future.result() for future in futures]

    names = ("returns", "lengths", "max_errors", "rms_errors", "policy_values", "values")
    arrays = (
        np.array(column).reshape(len(labelled), len(seeds), -1) for column in zip(*results, strict=True)
    )
    bests = {judge.best for judge in judges if judge is not None and judge.predicted is None}
    return Comparison(
        model=world if isinstance(world, MDP) else model,
        labels=tuple(labelled),
        seeds=np.array(seeds),
        unit=budget.unit,
        times=np.arange(1, budget.total + 1) if budget.episodes else np.setdiff1d(budget.marks, 0),
        score_times=np.array([] if model is None else budget.marks, np.int64),
        best=bests.pop() if len(bests) == 1 else np.nan,
        **dict(zip(names, map(read_only, arrays), strict=True)),
    )


def _labelled(settings: Any, shared: dict[str, Any]) -> dict[str, dict[str, Any]]:
    is_one = hasattr(settings, "_fields") or not isinstance(settings, Iterable) or inspect.isclass(settings)
    items = [settings] if is_one else list(settings.values() if isinstance(settings, Mapping) else settings)
    items = [dict(item) if isinstance(item, Mapping) else {"rule": item} for item in items]
    labels = list(map(str, settings)) if isinstance(settings, Mapping) else list(map(_label, items))
    if not labels or len(set(labels)) < len(labels):
        raise ModelError('give distinct settings, such as {"bold": {"alpha": 0.5}, "shy": {"alpha": 0.1}}')
    for key in {key for item in (shared, *items) for key in item} - set(SETTINGS):
        hint = suggestion(key, (*SETTINGS, "seeds")) or f"; they are {', '.join(SETTINGS)}"
        raise ModelError(f"{key!r} is not one of a comparison's settings{hint}")
    return {label: shared | item for label, item in zip(labels, items, strict=True)}


def _label(setting: dict[str, Any]) -> str:
    texts = {key: as_text(value).strip("<>").removesuffix("()") for key, value in setting.items()}
    texts |= {key: value for key, value in setting.items() if isinstance(value, str)}
    return ", ".join(text if key in ("rule", "explore") else f"{key}={text}" for key, text in texts.items())


def _one_run(
    world: Any, setting: dict[str, Any], seed: int, budget: Budget, judge: Judge | None, stop: Event | None
) -> tuple[Floats, ...]:
    def heed_stop(done: int, total: int) -> None:
        if stop is not None and stop.is_set():
            raise InterruptedError

    # An environment changes as it is used, and so may a part that is a plain object.
    own = {key: deepcopy(setting[key]) for key in SETTINGS[:3] if not isinstance(setting.get(key, ()), tuple)}
    learner = Learner(world if isinstance(world, MDP) else deepcopy(world), **setting | own, seed=seed)
    needs_snapshots = judge is not None or budget.episodes is None
    run = train(learner, budget if needs_snapshots else budget._replace(marks=[]), None, heed_stop)
    curves = [run.returns, run.lengths.astype(np.float64)]
    if budget.episodes is None:
        ends = np.append(0, run.snapshot_episodes[run.snapshot_steps > 0])
        totals = (np.append(0, curve.cumsum())[ends] for curve in curves)
        curves = [np.diff(total) / np.where(np.diff(ends), np.diff(ends), np.nan) for total in totals]
    if judge is None:
        return *curves, *np.zeros((3, 0)), run.values
    scores = judge.scores(run.snapshots)
    earned = scores.max_error * np.nan if scores.policy_value is None else scores.policy_value
    return *curves, scores.max_error, scores.rms_error, earned, run.values
