"""Value iteration against policy iteration: how much work a good policy takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

import mdpkit as mk
from mdpkit import plot

VALUE, POLICY = "value iteration", "policy iteration"


@dataclass(frozen=True)
class Settings:
    world: Annotated[str | None, "a file with any MDP"] = None
    size: Annotated[int, "cells along a side, if no world is given"] = 15
    discount: Annotated[float | None, "by default the world's, 0.9"] = None
    threshold: Annotated[float, "sweeps stop at a change under this"] = 0.01
    thresholds: Annotated[tuple[float, ...], "to compare"] = (1, 0.1, 0.01, 0.001, 0.0001)
    sweeps: Annotated[tuple[int, ...], "of evaluation, in modified policy iteration"] = (2, 5)
    first_policy: Annotated[str | None, "one action for every state; by default the first, up"] = None
    cold_start: Annotated[bool, "begin each evaluation from 0, not from the last values"] = False
    episodes: Annotated[int, "that score a policy"] = 100
    max_steps: Annotated[int, "of an episode"] = 100
    seed: Annotated[int, "of the episodes"] = 0


def study(given: Settings, progress: Callable[[str], object] | None = None) -> mk.Report:
    world = mk.load(given.world) if given.world else mk.worlds.drift(given.size)
    if not isinstance(world, mk.MDP) or len(world.states) > 10_000:
        raise mk.ModelError("this study needs an MDP of at most 10,000 states, or a size of at most 100")
    world = world if given.discount is None else world.with_discount(given.discount)
    first = None if given.first_policy is None else world.actions.from_text(given.first_policy)
    report = mk.Report("Drift: value iteration against policy iteration", given, progress)
    report.heading("The problem")
    report.world(world)
    race = Race(world, given, first)
    report.text(
        "Sweeps are synchronous and start from V = 0. Policy iteration starts from",
        f"{'the first action' if first is None else first} in every state, begins each evaluation from",
        f"{'0' if given.cold_start else 'the last values'}, keeps its action in a tie, and counts the last round,",
        "which changes nothing. With S states and A actions, a sweep of value iteration is S·A single-action",
        "backups, and a round of policy iteration with I evaluation sweeps is S·A + S·I.",
    )
    courses = {name: race.scored(method) for name, method in race.methods(given.threshold).items()}
    solving(report, race, courses)
    scoring(report, race, courses)
    work(report, race, courses)
    thresholds(report, race, courses)
    return report


class Race:
    """The methods, and the score that they compete for."""

    def __init__(self, world: mk.MDP, given: Settings, first: Any) -> None:
        self.world, self.given, self.best = world, given, mk.solve(world, mk.PolicyIteration())
        self.first = self.always(first)
        self.optimum = mk.evaluate(world, self.best, horizon=given.max_steps).start_value
        self.seeds = np.random.default_rng(abs(given.seed))

    def always(self, action: Any) -> dict[Any, Any]:
        """This action where it is available, and elsewhere the first that is."""
        menus = {state: self.world.available(state) for state in self.world.states}
        return {state: action if action in menu else menu[0] for state, menu in menus.items() if menu}

    def methods(self, threshold: float) -> dict[str, Any]:
        warm = not self.given.cold_start
        return {
            VALUE: mk.ValueIteration(threshold),
            POLICY: mk.PolicyIteration(threshold, initial_policy=self.first, warm_start=warm),
        } | {
            f"modified, {k} sweeps": mk.ModifiedPolicyIteration(
                threshold, sweeps=k, initial_policy=self.first
            )
            for k in self.given.sweeps
        }

    def exact(self, policy: Any) -> float:
        return mk.evaluate(self.world, policy, horizon=self.given.max_steps).start_value

    def sample(self, policy: Any, episodes: int) -> mk.Simulation:
        seed = int(self.seeds.integers(2**32))
        return mk.simulate(self.world, policy, episodes=episodes, max_steps=self.given.max_steps, seed=seed)

    def scored(self, method: Any) -> mk.History:
        return mk.history(
            mk.iterate(self.world, method),
            exact=self.exact,
            sampled=lambda step: self.sample(step, self.given.episodes).mean_discounted_return,
        )

    def outcome(self, method: Any) -> dict[str, Any]:
        *_, last = mk.iterate(self.world, method)
        return {"iterations": last.iteration, "backups": last.backups, "policy value": self.exact(last)}

    def is_good(self, values: Any) -> Any:
        """Within 1% of the optimal policy's score."""
        return self.world.sign * (self.optimum - np.asarray(values)) <= abs(self.optimum) / 100


def solving(report: mk.Report, race: Race, courses: dict[str, mk.History]) -> None:
    report.heading(f"1. Solving to a change under {race.given.threshold:g}")
    world, best, ends = race.world, race.best, {name: courses[name].last for name in (VALUE, POLICY)}
    with report.figure("values", "The values and policy at the stop.", list(ends), grid=world) as axes:
        for ax, last in zip(axes, ends.values(), strict=True):
            plot.values(last, policy=True, digits=0, ax=ax)
    rows = [
        {"method": name, "iterations": last.iteration, "backups": last.backups}
        | {"V(start)": world.start @ last.values, "largest error": np.abs(last.values - best.values).max()}
        | {"states with a wrong action": len(best.mistakes(last))}
        for name, last in ends.items()
    ]
    report.table("stops", f"Where each method stops. V*(start) is {best.start_value:.10g}.", rows, digits=4)
    report.finding(
        *(
            f"{row['method'].capitalize()} stops after {row['iterations']:,} iterations with V(start) ="
            f" {row['V(start)']:.4g}, and its policy is not optimal in {wrong:,} of {len(world.states):,} states."
            if (wrong := row["states with a wrong action"])
            else f"{row['method'].capitalize()} stops after {row['iterations']:,} iterations with V(start) ="
            f" {row['V(start)']:.4g}, and its policy is optimal."
            for row in rows
        ),
        f"The exact V*(start) is {best.start_value:.4g}.",
    )


def scoring(report: mk.Report, race: Race, courses: dict[str, mk.History]) -> None:
    report.heading("2. The policy after every iteration")
    given, names = race.given, [VALUE, POLICY]
    caption = (
        f"Dots are mean discounted returns of {given.episodes:,} episodes of at most {given.max_steps:,} steps"
        " from the start. The line is the exact expectation of that score, and the square is the stop."
    )
    with report.figure("by-iteration", caption, names) as axes:
        axes[1].sharey(axes[0])
        for ax, name in zip(axes, names, strict=True):
            plot.quality(courses[name], ax=ax)
            plot.level(race.optimum, f"optimal, {race.optimum:.4g}", ax=ax)
    noise = race.sample(race.best, 10_000).discounted_returns.std() / given.episodes**0.5
    report.finding(
        f"For the optimal policy the sampled score has a standard deviation of {noise:.2g}",
        f"({noise / abs(race.optimum):.1%} of its value)," if race.optimum else "",
        "so it cannot rank policies that are closer than that. By the exact score,",
        "; ".join(first_good(race, name, courses[name], "iterations") for name in names) + ".",
    )


def first_good(race: Race, name: str, course: mk.History, unit: str) -> str:
    good = getattr(course, unit)[race.is_good(course.scores["exact"])]
    if not len(good):
        return f"{name} stops before it comes within 1% of the optimum"
    return f"{name} first comes within 1% of the optimum after {good[0]:,} of its {getattr(course, unit)[-1]:,} {unit}"


def work(report: mk.Report, race: Race, courses: dict[str, mk.History]) -> None:
    report.heading("3. Quality against backups")
    with report.figure("by-backups", "The same scores, against the work done.") as (ax,):
        for name in (VALUE, POLICY):
            plot.quality(courses[name], label=name, against="backups", ax=ax)
        plot.level(race.optimum, f"optimal, {race.optimum:.4g}", ax=ax)
    rows = [
        {"first policy": str(action), "evaluation starts from": "the last values" if warm else "0"}
        | race.outcome(
            mk.PolicyIteration(race.given.threshold, initial_policy=race.always(action), warm_start=warm)
        )
        for action in race.world.actions[:8]
        for warm in (True, False)
    ]
    report.table("choices", "Policy iteration under other choices.", rows, digits=7)
    costs, rival = np.array([row["backups"] for row in rows]), courses[VALUE].last.backups
    wins = np.sum(costs < rival)
    report.finding(
        "Counted in work,",
        "; ".join(first_good(race, name, courses[name], "backups") for name in (VALUE, POLICY)) + ".",
        f"With other first policies and starts, policy iteration takes from {costs.min():,} to {costs.max():,}",
        f"backups. That is fewer than value iteration's {rival:,} in {wins} of {len(costs)} cases.",
        "So either method can win." * bool(0 < wins < len(costs)),
    )


def thresholds(report: mk.Report, race: Race, courses: dict[str, mk.History]) -> None:
    report.heading("4. Other thresholds, and modified policy iteration")
    report.text("Modified policy iteration makes a fixed number of evaluation sweeps in each round.")
    with report.figure("modified", f"Exact scores at threshold {race.given.threshold:g}.") as (ax,):
        for name, course in courses.items():
            plot.quality(course, "exact", label=name, against="backups", ax=ax)
    tried = sorted(set(race.given.thresholds), reverse=True)
    rows = [
        {"threshold": f"{threshold:g}", "method": name} | race.outcome(method)
        for threshold in tried
        for name, method in race.methods(threshold).items()
    ]
    titles = ["the work", "what it buys"]
    with report.figure(
        "thresholds", "Each method at its stop; thresholds tighten to the right.", titles
    ) as axes:
        for ax, measure in zip(axes, ("backups", "policy value"), strict=True):
            lines = {name: [row[measure] for row in rows if row["method"] == name] for name in courses}
            plot.curves(np.array(tried, float), lines, "threshold", measure, ax=ax).set_xscale("log")
            ax.invert_xaxis()
    report.table("threshold-table", "The same in figures.", rows, digits=4)
    good = [row for row in rows if race.is_good(row["policy value"])]
    cheapest = min(good, key=lambda row: row["backups"], default=None)
    report.finding(
        f"Of these {len(rows)} runs, {len(good)} end within 1% of the optimum.",
        *(
            f"At threshold {threshold:g} none does: the sweeps stop before the far rewards have counted."
            for threshold in tried
            if not any(row["threshold"] == f"{threshold:g}" for row in good)
        ),
        "The cheapest of them is {method} at threshold {threshold}, with {backups:,} backups.".format(
            **cheapest
        )
        if cheapest
        else "",
    )
