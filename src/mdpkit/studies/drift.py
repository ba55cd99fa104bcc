"""Value iteration against policy iteration: how much work a good policy takes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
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
    initial_policy: Annotated[str | None, "one action for every state; by default the first, up"] = None
    cold_start: Annotated[bool, "begin each evaluation from 0, not from the last values"] = False
    episodes: Annotated[int, "that score a policy"] = 100
    max_steps: Annotated[int, "of an episode"] = 100
    seed: Annotated[int, "of the episodes"] = 0


def study(given: Settings, progress: Callable[[str], object] | None = None) -> mk.Report:
    world = mk.load(given.world) if given.world else mk.worlds.drift(given.size)
    if not isinstance(world, mk.MDP) or len(world.states) > 10_000:
        raise mk.ModelError("this study needs an MDP of at most 10,000 states, or a size of at most 100")
    world = world if given.discount is None else world.with_discount(given.discount)
    first = (
        world.actions[0] if given.initial_policy is None else world.actions.from_text(given.initial_policy)
    )
    race = Race(world, first, given)
    report = mk.Report("Drift: value iteration against policy iteration", given, progress)
    report.heading("The problem")
    report.world(world)
    report.text(
        f"""Sweeps are synchronous and start from V = 0. Where no reward has spread yet, all actions tie, and
        value iteration's greedy policy takes the first, {world.actions[0]}. Policy iteration starts from
        {first} everywhere, begins each evaluation from {"0" if given.cold_start else "the last values"},
        keeps its action in a tie, and counts its last round. With S states and A actions, a sweep of value
        iteration is S·A single-action backups, and a round with I evaluation sweeps is S·A + S·I."""
    )
    courses = {name: race.scored(method) for name, method in race.methods(given.threshold).items()}
    for part in (solving, scoring, work, thresholds):
        part(report, race, courses)
    return report


class Race:
    """The methods, and the score that they compete for."""

    def __init__(self, world: mk.MDP, first: Any, given: Settings) -> None:
        self.world, self.first, self.given = world, world.always(first), given
        self.best, self.seeds = mk.solve(world, mk.PolicyIteration()), np.random.default_rng(given.seed)
        self.optimum = self.exact(self.best)

    def methods(self, threshold: float) -> dict[str, Any]:
        warm, first = not self.given.cold_start, self.first
        return {
            VALUE: mk.ValueIteration(threshold),
            POLICY: mk.PolicyIteration(threshold, initial_policy=first, warm_start=warm),
        } | {
            f"modified (I = {k})": mk.ModifiedPolicyIteration(threshold, sweeps=k, initial_policy=first)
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
        last = mk.history(mk.iterate(self.world, method)).last
        return {"iterations": last.iteration, "backups": last.backups, "policy value": self.exact(last)}

    def is_good(self, values: Any) -> Any:
        """Within 1% of the optimal policy's score."""
        return self.world.sign * (self.optimum - np.asarray(values)) <= abs(self.optimum) / 100

    def first_good(self, courses: dict[str, mk.History], unit: str) -> str:
        said = []
        for name in (VALUE, POLICY):
            spent = getattr(courses[name], unit)
            good = spent[self.is_good(courses[name].scores["exact"])]
            when = f"after {good[0]:,} of its" if len(good) else "in none of its"
            said.append(f"{name} {when} {spent[-1]:,} {unit}")
        return f"The exact score first comes within 1% of the optimum for {', and for '.join(said)}."


def solving(report: mk.Report, race: Race, courses: dict[str, mk.History]) -> None:
    report.heading(f"1. Solving to a change under {race.given.threshold:g}")
    world, best, stops = race.world, race.best, {name: courses[name].last for name in (VALUE, POLICY)}
    with report.figure("values", "The values and policy at the stop.", list(stops), grid=world) as axes:
        for ax, last in zip(axes, stops.values(), strict=True):
            plot.values(last, policy=True, digits=0, ax=ax)
    rows: list[dict[str, Any]] = [
        {"method": name, "iterations": last.iteration, "backups": last.backups}
        | {"V(start)": world.start @ last.values, "largest error": np.abs(last.values - best.values).max()}
        | {"wrong actions": len(best.mistakes(last))}
        for name, last in stops.items()
    ]
    report.table("stops", "Where each method stops.", rows, digits=4)
    report.finding(
        f"The start is worth {best.start_value:.10g}.",
        *(
            f"""{row["method"].capitalize()} stops after {row["iterations"]:,} iterations at
            {row["V(start)"]:.4g}, with a wrong action in {row["wrong actions"] or "none"} of the states."""
            for row in rows
        ),
    )


def scoring(report: mk.Report, race: Race, courses: dict[str, mk.History]) -> None:
    report.heading("2. The policy after every iteration")
    given, names = race.given, [VALUE, POLICY]
    caption = f"""Dots are mean discounted returns of {given.episodes:,} episodes of at most
        {given.max_steps:,} steps. The line is the exact expectation of that score. The square is the stop."""
    with report.figure("by-iteration", caption, names) as axes:
        axes[1].sharey(axes[0])
        for ax, name in zip(axes, names, strict=True):
            plot.quality(courses[name], ax=ax)
            plot.level(race.optimum, f"optimal, {race.optimum:.4g}", ax=ax)
    if not race.optimum:
        report.finding(
            "Even the optimal policy scores 0 in so few steps. Raise --max-steps to tell them apart."
        )
        return
    noise = race.sample(race.best, 10_000).discounted_returns.std() / given.episodes**0.5
    report.finding(
        f"""For the optimal policy the sampled score has a standard deviation of {noise:.2g}, which is
        {noise / abs(race.optimum):.1%} of its value. It cannot rank policies that are closer than that.""",
        race.first_good(courses, "iterations"),
    )


def work(report: mk.Report, race: Race, courses: dict[str, mk.History]) -> None:
    report.heading("3. Quality against backups")
    with report.figure("by-backups", "The same scores, against the work done.") as (ax,):
        for name in (VALUE, POLICY):
            plot.quality(courses[name], label=name, against="backups", ax=ax)
        plot.level(race.optimum, f"optimal, {race.optimum:.4g}", ax=ax)
    usual = race.methods(race.given.threshold)[POLICY]
    rows = [
        {"first policy": str(action), "evaluation starts from": "the last values" if warm else "0"}
        | race.outcome(replace(usual, initial_policy=race.world.always(action), warm_start=warm))
        for action in race.world.actions[:8]
        for warm in (True, False)
    ]
    report.table("choices", "Policy iteration under other choices.", rows, digits=7)
    costs, rival = np.array([row["backups"] for row in rows]), courses[VALUE].last.backups
    wins = np.sum(costs < rival)
    report.finding(
        race.first_good(courses, "backups"),
        f"""Depending on its first policy and on warm starts, policy iteration takes from {costs.min():,} to
        {costs.max():,} backups: fewer than value iteration's {rival:,} in {wins} of {len(costs)} cases.""",
        "So either method can win." * bool(0 < wins < len(costs)),
    )


def thresholds(report: mk.Report, race: Race, courses: dict[str, mk.History]) -> None:
    report.heading("4. Other thresholds, and modified policy iteration")
    report.text("Modified policy iteration makes a fixed number I of evaluation sweeps in each round.")
    with report.figure("modified", f"Exact scores at threshold {race.given.threshold:g}.") as (ax,):
        for name, course in courses.items():
            plot.quality(course, "exact", label=name, against="backups", ax=ax)
    tried = np.array(sorted(set(race.given.thresholds), reverse=True), float)
    rows = [
        {"threshold": f"{threshold:g}", "method": name} | race.outcome(method)
        for threshold in tried
        for name, method in race.methods(threshold).items()
    ]
    with report.figure("thresholds", "Each method at its stop.", ["the work", "what it buys"]) as axes:
        for ax, measure in zip(axes, ("backups", "policy value"), strict=True):
            lines = {name: [row[measure] for row in rows if row["method"] == name] for name in courses}
            plot.curves(tried, lines, "threshold, tighter to the right", measure, ax=ax)
            ax.set_xscale("log")
            ax.invert_xaxis()
    report.table("threshold-table", "The same in figures.", rows, digits=4)
    verdicts = []
    for threshold in tried:
        good = [r for r in rows if r["threshold"] == f"{threshold:g}" and race.is_good(r["policy value"])]
        cheapest = min(good, key=lambda row: row["backups"], default=None)
        winner = "{method} with {backups:,} backups".format(**cheapest) if cheapest else "none"
        verdicts.append(f"at threshold {threshold:g}, {winner}")
    report.finding(f"The cheapest method to end within 1% of the optimum is, {'; '.join(verdicts)}.")
