"""What a comparison of learners returns: curves over seeds, with confidence bands."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, Integers
from mdpkit.model.checks import checked_count
from mdpkit.model.display import Displayed
from mdpkit.model.mdp import MDP
from mdpkit.simulation.result import mean_interval

METRICS = ("return", "length", "max_error", "rms_error", "policy_value")


class Band(NamedTuple):
    """A mean over seeds, and a confidence interval for it, at each time."""

    time: Integers
    mean: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Displayed):
    """The arrays are indexed by setting, then seed, then time or state. What does not apply is NaN."""

    model: MDP | None
    labels: tuple[str, ...]
    seeds: Integers
    unit: str  # of time: "episodes" or "steps"
    times: Integers  # of `returns` and `lengths`; in steps, those are means since the time before
    returns: Floats
    lengths: Floats
    score_times: Integers  # of the next three, and empty if the runs were not scored
    max_errors: Floats
    rms_errors: Floats
    policy_values: Floats
    values: Floats  # at the end
    best: float  # the optimal value of the start, or NaN
    explore: tuple[str, ...] = ()  # by setting: its strategy as text, or "" if it follows a given policy
    notes: tuple[str, ...] = ()

    @property
    def metrics(self) -> list[str]:
        """The names that `band` takes here."""
        return [metric for metric in METRICS if not np.isnan(getattr(self, f"{metric}s")).all()]

    def band(self, label: str, metric: str = "return", *, window: int = 1, confidence: float = 0.95) -> Band:
        """One curve. Each run is first averaged over blocks of `window` times."""
        for name, known, kind in ((label, self.labels, "setting"), (metric, self.metrics, "metric")):
            if name not in known:
                raise ModelError(f"there is no {kind} {name!r}; choose from {', '.join(map(repr, known))}")
        time = self.times if metric in METRICS[:2] else self.score_times
        curves = getattr(self, f"{metric}s")[self.labels.index(label)]
        first = np.arange(0, len(time), checked_count(window, "window"))
        sizes = np.diff(first, append=len(time))
        blocks = np.add.reduceat(curves, first, axis=1) / sizes
        return Band(time[first + sizes - 1], *mean_interval(blocks, confidence))

    def table(self, *, window: int = 1, confidence: float = 0.95) -> dict[str, NDArray[Any]]:
        """Every curve as tidy columns, ready for `pandas.DataFrame`. `window` smooths returns and lengths."""
        parts = []
        for label in self.labels:
            for metric in self.metrics:
                size = window if metric in METRICS[:2] else 1
                band = self.band(label, metric, window=size, confidence=confidence)
                parts.append([np.full(len(band.time), label), np.full(len(band.time), metric), *band])
        names = ("setting", "metric", self.unit, "mean", "low", "high")
        return {
            name: np.concatenate([part[i] for part in parts] or [np.zeros(0)]) for i, name in enumerate(names)
        }

    def final(self, metric: str = "return") -> dict[str, Floats]:
        """By label, where each seed ended: its last score, or its mean over the last tenth of the run."""
        if metric not in self.metrics:
            raise ModelError(
                f"there is no metric {metric!r}; choose from {', '.join(map(repr, self.metrics))}"
            )
        last = max(1, len(self.times) // 10) if metric in METRICS[:2] else 1
        return dict(zip(self.labels, getattr(self, f"{metric}s")[..., -last:].mean(axis=2), strict=True))

    def summary(self, *, confidence: float = 0.95) -> dict[str, NDArray[Any]]:
        """Where each setting ended: its last scores, and its returns and lengths over the last tenth."""
        finals = {metric: self.final(metric) for metric in self.metrics}
        rows = [
            (label, metric, *mean_interval(final[label], confidence))
            for label in self.labels
            for metric, final in finals.items()
        ]
        names = ("setting", "metric", "mean", "low", "high")
        return {name: np.array([row[i] for row in rows]) for i, name in enumerate(names)}

    def __repr__(self) -> str:
        _, _, means, _, highs = self.summary().values()
        cells = [
            f"{mean:.4g}" + (f" +- {high - mean:.2g}" if np.isfinite(high) else "")
            for mean, high in zip(means.tolist(), highs.tolist(), strict=True)
        ]
        width = len(self.metrics)
        rows = [[label, *cells[i * width : (i + 1) * width]] for i, label in enumerate(self.labels)]
        rows.insert(0, ["setting", *self.metrics])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        title = f"After {self.times[-1]:,} {self.unit}: means of {len(self.seeds)} seeds, with 95% intervals"
        return "\n".join([title, *lines, *self._behaviours(), *(f"Note: {note}." for note in self.notes)])

    def _behaviours(self) -> list[str]:
        ways = [f"explores by {text}" if text else "follows the given policy" for text in self.explore]
        if len(set(ways)) == 1:
            return [f"Every setting {ways[0]}."]
        return [f"{label} {way}." for label, way in zip(self.labels, ways, strict=False)]
