"""Progress over time: of a planner's values and policy, and of a learner's returns and errors."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mdpkit.errors import ModelError
from mdpkit.learning.comparison import METRICS, Comparison
from mdpkit.learning.results import Run
from mdpkit.learning.scoring import Scorer
from mdpkit.model.checks import check_count
from mdpkit.model.validation import as_floats
from mdpkit.planning.history import History, checked_steps, history
from mdpkit.views.plot import style

POINTS = 100  # that a learning curve is averaged down to
SPREAD = (10, 50, 90)  # percentiles
METRIC_LABELS = {
    "return": "reward per episode",
    "length": "steps per episode",
    "max_error": "largest error in the values",
    "rms_error": "RMS error in the values",
    "policy_value": "exact value of the greedy policy",
}


def curves(
    x: Any, lines: Mapping[str, Any], xlabel: str, ylabel: str, *, ax: Axes | None = None, log: bool = False
) -> Axes:
    """Labelled lines over `x`. A table with a row for each seed shows its median and its middle 80%."""
    ax, x = style.chart(ax, xlabel, ylabel), np.asarray(x)
    for label, line in lines.items():
        rows = as_floats(line, f"line {label!r}")
        if rows.ndim not in (1, 2) or rows.shape[-1] != len(x):
            raise ModelError(f"line {label!r} has shape {rows.shape}, but x has {len(x):,} points")
        _line(ax, label, (xlabel, ylabel), x, *([rows] if rows.ndim == 1 else _spread(rows)))
    if log:
        _log_scale(ax)
    style.legend(ax)
    return ax


def level(value: float, label: str, *, ax: Axes | None = None) -> Axes:
    """A dotted line at a reference value, such as the exact answer."""
    ax = style.axes(ax)
    ax.axhline(value, color=style.INK, linestyle=":", linewidth=1.2, label=style.literal(label, 60))
    style.record(ax, {"series": label, ax.get_ylabel(): float(value)})
    style.legend(ax)
    return ax


def convergence(
    steps: Iterable[Any] | History, *, ax: Axes | None = None, label: str = "", threshold: float | None = None
) -> Axes:
    """The max-norm change of each step of `iterate` on a log scale, and where the policy settles."""
    course = steps if isinstance(steps, History) else history(steps)
    unit = "sweep" if getattr(course.last, "kind", "sweep") == "sweep" else "round"
    mixed = ax is not None and ax.get_xlabel() not in ("", unit)  # sweeps beside rounds
    ax = style.chart(ax, "iteration" if mixed else unit, "max-norm change")
    made = course.iterations > 0
    colour = _line(ax, label, (unit, "max-norm change"), course.iterations[made], course.changes[made])
    _log_scale(ax)
    if course.settled is not None:
        note = f"policy settles at {unit} {course.settled:,}"
        ax.axvline(course.settled, color=colour, linewidth=1, linestyle=(0, (2, 2)), label=note)
    if threshold:
        level(threshold, f"threshold {threshold:g}", ax=ax)
    style.legend(ax)
    return ax


def quality(
    steps: Iterable[Any] | History,
    *scores: str,
    ax: Axes | None = None,
    label: str = "",
    against: str = "iterations",
) -> Axes:
    """How good each step's policy is, against "iterations" or single-action "backups".

    Steps are scored by their policy's exact value from the start. A `History` brings its own scores, of
    which you may name some: the first is drawn as a line, and the others as points.
    """
    style.check_choice(against, ("iterations", "backups"), "against")
    course = steps if isinstance(steps, History) else history(checked_steps(steps), exact=_ExactValue())
    if not course.scores:
        raise ModelError("this history has no scores; give mk.history a function that scores a step")
    names = "single-action backups" if against == "backups" else "iteration", "value of the policy"
    ax, x = style.chart(ax, *names), getattr(course, against)
    for score in scores:
        style.check_choice(score, list(course.scores), "a score")
    (first, line), *others = ((score, course.scores[score]) for score in scores or course.scores)
    labels = {score: f"{label}, {score}".strip(", ") if others else label for score in course.scores}
    colour = _line(ax, labels[first], names, x, line, drawstyle="steps-post", marker="")
    ax.plot(x[-1], line[-1], "s", color=colour, markersize=6)
    for score, points in others:
        ax.scatter(x, points, 10, color=colour, alpha=0.6, lw=0, label=style.literal(labels[score], 60))
        style.record(ax, {"series": labels[score], names[0]: x, names[1]: points})
    style.legend(ax)
    return ax


def learning(
    runs: Run | Comparison,
    metric: str = "return",
    *,
    ax: Axes | None = None,
    labels: Iterable[str] | None = None,
    window: int | None = None,
    band: str = "mean",
) -> Axes:
    """A run's curve, or a curve with a band over seeds for each of a comparison's `labels`.

    metric: "return", "length", "max_error", "rms_error" or "policy_value".
    window: how many episodes each point averages; by default enough for about 100 points.
    band: the "mean" with its 95% confidence interval, or the "median" with the middle 80% of the seeds.
    """
    style.check_choice(band, ("mean", "median"), "band")
    unit, times, tables, best = _learning_curves(runs, metric)
    window = max(1, len(times) // POINTS) if window is None else window
    check_count(window, "window")
    ylabel = METRIC_LABELS[metric].replace(
        "reward", "cost" if runs.model and runs.model.minimize else "reward"
    )
    xlabel = unit.removesuffix("s") + (f" (means of {window:,})" if window > 1 else "")
    ax, first = style.chart(ax, xlabel, ylabel), np.arange(0, len(times), window)
    sizes = np.diff(first, append=len(times))
    for label in tables if labels is None else labels:
        style.check_choice(label, list(tables), "a label")
        rows = np.add.reduceat(tables[label], first, axis=1) / sizes
        if len(rows) == 1:
            parts = [rows[0]]
        elif band == "mean" and isinstance(runs, Comparison):
            parts = list(runs.band(label, metric, window=window)[1:])
        else:
            parts = _spread(rows)
        _line(ax, label, (unit.removesuffix("s"), ylabel), times[first + sizes - 1], *parts)
    if metric == "policy_value" and np.isfinite(best):
        level(best, f"optimal, {best:.4g}", ax=ax)
    if metric == "policy_value" and len(times) > 2:
        _frame_later_points(ax)
    if metric.endswith("error"):
        ax.set_ylim(bottom=0, auto=None)
    style.legend(ax)
    return ax


def _learning_curves(runs: Any, metric: str) -> tuple[str, Any, dict[str, Any], float]:
    """The unit of time, the times, a (seeds, times) table for each label, and the optimal value."""
    if isinstance(runs, Comparison):
        style.check_choice(metric, runs.metrics, "metric")
        times = runs.times if metric in METRICS[:2] else runs.score_times
        return runs.unit, times, dict(zip(runs.labels, getattr(runs, f"{metric}s"), strict=True)), runs.best
    if not isinstance(runs, Run):
        raise ModelError(f"this needs what mk.learn or mk.compare returns, not a {type(runs).__name__}")
    style.check_choice(metric, METRICS if runs.policy is not None else METRICS[:-1], "metric")
    if metric in METRICS[:2]:
        return "episodes", np.arange(1, runs.episodes + 1), {"": getattr(runs, f"{metric}s")[None]}, np.nan
    return "steps", runs.scores.steps, {"": getattr(runs.scores, metric)[None]}, runs.scores.best


def _frame_later_points(ax: Axes) -> None:
    """The policy before any learning can be so bad that it would flatten the rest of the curve."""
    later = [np.asarray(line.get_ydata(), float)[1:] for line in ax.lines]
    heights = np.concatenate(later)
    if len(heights := heights[np.isfinite(heights)]) and (span := np.ptp(heights)):
        low, high = ax.get_ylim()
        ax.set_ylim(max(low, heights.min() - 2 * span), min(high, heights.max() + 0.3 * span))


def _spread(rows: Any) -> list[Any]:
    with np.errstate(invalid="ignore"):  # a policy that never ends may be worth -inf
        low, middle, high = np.percentile(rows, SPREAD, axis=0)
    return [middle, low, high]


def _line(ax: Axes, label: str, names: tuple[str, str], x: Any, y: Any, *band: Any, **options: Any) -> str:
    """Draw and record one more line, and return its colour."""
    look = style.line_style(sum(line.get_gid() == "series" for line in ax.lines))
    look |= {"marker": "o" if len(x) <= 16 else "", "markersize": 4, "linewidth": 1.6} | options
    ax.plot(x, y, label=style.literal(label, 60), gid="series", **look)
    if band:
        ax.fill_between(x, *band, color=look["color"], alpha=0.17, linewidth=0)
    if x.dtype.kind in "iu" and ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter("{x:,.0f}")
    style.record(
        ax, {"series": label, names[0]: x, names[1]: y} | dict(zip(("low", "high"), band, strict=False))
    )
    return look["color"]  # type: ignore[no-any-return]


def _log_scale(ax: Axes) -> None:
    if any((np.asarray(line.get_ydata()) > 0).any() for line in ax.lines if line.get_gid() == "series"):
        ax.set_yscale("log", nonpositive="mask")
        low, high = ax.get_ylim()
        if high > 30 * low:  # typesetting powers of ten, and minor ticks, are most of the time to draw
            ax.minorticks_off()
            ax.yaxis.set_major_formatter("{x:g}")


class _ExactValue:
    """Scores steps, and evaluates a policy only when it has changed."""

    scorer: Scorer | None = None
    policy: Any = None
    worth = np.nan

    def __call__(self, step: Any) -> float:
        self.scorer = self.scorer or Scorer(step.model, None, None)
        if not np.array_equal(step.policy, self.policy):
            self.policy, self.worth = step.policy, self.scorer.worth(step.policy)
        return self.worth
