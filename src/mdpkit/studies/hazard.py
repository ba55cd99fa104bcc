"""How slippery moves change a policy, and how step sizes slow Q-learning, on a 4 x 4 grid."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

import mdpkit as mk
from mdpkit import plot


@dataclass(frozen=True)
class Settings:
    world: Annotated[str | None, "a grid's .toml file"] = None
    discount: Annotated[float | None, "by default the world's, 0.99"] = None
    success: Annotated[tuple[float, ...], "probabilities a of the intended move; learning uses the first"] = (
        0.9,
        0.8,
    )
    threshold: Annotated[float, "value iteration stops at a change under this"] = 0.01
    epsilon: Annotated[tuple[float, ...], "to compare"] = (0.05, 0.2)
    power: Annotated[float, "p of the step size N^-p that is compared with 1/N"] = 0.6
    episodes: Annotated[int, "of Q-learning"] = 10_000
    seeds: Annotated[int, "how many learning runs to make of each kind"] = 20
    seed: Annotated[int, "the first seed"] = 0


def study(given: Settings, progress: Callable[[str], object] | None = None) -> mk.Report:
    world = mk.load(given.world) if given.world else mk.worlds.hazard()
    if getattr(world, "layout", None) is None or len(world.states) > 400 or world.layout.grid.moves:
        raise mk.ModelError("this study needs a grid world of at most 400 cells, with no [moves] table")
    if not all(0 <= a <= 1 for a in given.success):
        raise mk.ModelError(f"success is {given.success}; each must be a probability from 0 to 1")
    discount = world.discount if given.discount is None else given.discount
    worlds = {
        f"a = {a:g}": mk.gridworld(world.layout.grid, slip=round(1 - a, 15), discount=discount)
        for a in given.success
    }
    first = next(iter(worlds.values()))
    report = mk.Report("Hazard: slippery moves beside a bad cell", given, progress)
    report.heading("The problem")
    report.world(first)
    report.text(
        """The probability of the intended move is called a, and it varies below. Tables also number the cells
        row by row from 0 at the top left. Sweeps are synchronous and start from V = 0 everywhere."""
    )
    planning(report, worlds, given)
    learning(report, first, given)
    return report


def planning(report: mk.Report, worlds: dict[str, mk.MDP], given: Settings) -> None:
    report.heading(f"1. Value iteration to a change under {given.threshold:g}")
    courses = {a: mk.history(mk.iterate(worlds[a], mk.ValueIteration(given.threshold))) for a in worlds}
    stops = {a: course.last for a, course in courses.items()}
    exact = {a: mk.solve(worlds[a], mk.PolicyIteration()) for a in worlds}
    (first, world), *others = worlds.items()
    start = world.states[int(world.start.argmax())]
    with report.figure("values", "The values and policy at the stop.", list(worlds), grid=world) as axes:
        for ax, stop in zip(axes, stops.values(), strict=True):
            plot.values(stop, policy=True, digits=4, ax=ax)
    columns: dict[str, Any] = {"number": range(len(world.states)), "cell": world.states}
    for a, stop in stops.items():
        columns[f"V, {a}"], columns[f"V*, {a}"] = stop.values, exact[a].values
        columns[f"action, {a}"] = [" | ".join(stop.greedy_actions(cell)) for cell in world.states]
    report.table("value-table", "The values at the stop, beside the exact ones.", columns)
    with report.figure("q", "Q*: what each first move is worth.", list(worlds), grid=world) as axes:
        for ax, best in zip(axes, exact.values(), strict=True):
            plot.q_values(best, ax=ax)
    with report.figure("convergence", "The max-norm change of each sweep.") as (ax,):
        for a, course in courses.items():
            plot.convergence(course, label=a, ax=ax)
        plot.level(given.threshold, f"threshold {given.threshold:g}", ax=ax)
    for a, stop in stops.items():
        report.finding(
            f"With {a} it stops at sweep {stop.iteration}. The start is worth {exact[a].value(start):.8f}:",
            ", ".join(f"{q:.2f} going {way}" for way, q in exact[a].q_values(start).items()) + ".",
        )
    for a, _ in others:
        before, after = stops[first], stops[a]
        turns = "; ".join(
            f"at {cell}{' (the start)' * (cell == start)} from {before.action(cell)} to {after.action(cell)}"
            for cell in world.states
            if set(before.greedy_actions(cell)).isdisjoint(after.greedy_actions(cell)) and after.action(cell)
        )
        gaps = (exact[a].values - exact[first].values).round(9)
        widest = int(np.abs(gaps).argmax())
        report.finding(
            f"From {first} to {a}, the policy",
            f"turns {turns}." if turns else "need not change.",
            f"""The value falls in {np.sum(gaps < 0)} cells and rises in {np.sum(gaps > 0)}. It moves most at
            {world.states[widest]}, by {gaps[widest]:+.2f}.""",
        )


def learning(report: mk.Report, world: mk.MDP, given: Settings) -> None:
    report.heading(f"2. Q-learning at a = {given.success[0]:g}")
    report.text(
        f"""Each run makes {given.episodes:,} episodes from the start, from Q = 0, with ties broken at random.
        The step size falls with N, the number of updates of that state and action."""
    )
    alphas = {"1/N": mk.Decay(), f"N^-{given.power:g}": mk.Decay(given.power)}
    epsilons = {f"ε = {epsilon:g}": mk.EpsilonGreedy(epsilon) for epsilon in given.epsilon}
    settings: dict[str, Any] = {
        f"{alpha}, {e}": {"alpha": alphas[alpha], "explore": epsilons[e]}
        for alpha in alphas
        for e in epsilons
    }
    seeds, best = range(given.seed, given.seed + given.seeds), mk.solve(world)
    runs = mk.compare(world, settings, seeds=seeds, episodes=given.episodes, progress=False)
    caption = f"The learnt values and greedy policy of seed {given.seed}, on the scale of the optimal values."
    with report.figure("learnt", caption, runs.labels, grid=world) as axes:
        for ax, setting in zip(axes, settings.values(), strict=True):
            run = mk.learn(world, episodes=given.episodes, seed=given.seed, **setting)
            plot.values(run, policy=True, limits=(best.values.min(), best.values.max()), ax=ax)
    caption = f"Against the exact answer: medians of {given.seeds} seeds, with the middle 80% shaded."
    with report.figure("learning", caption, ["the values", "the policy"]) as (left, right):
        plot.learning(runs, "rms_error", band="median", ax=left)
        plot.learning(runs, "policy_value", band="median", ax=right)
    believed, errors, earned = runs.values @ world.start, runs.final("rms_error"), runs.final("policy_value")
    rows = [
        {"setting": name, "learnt V(start)": values.mean(), "its deviation": values.std()}
        | {"RMS error": errors[name].mean(), "exact value of the policy": earned[name].mean()}
        | {"seeds within 1% of the optimum": np.isclose(earned[name], runs.best, rtol=0.01).sum()}
        for name, values in zip(runs.labels, believed, strict=True)
    ]
    caption = f"Means of {given.seeds} seeds at the end. The optimum is {runs.best:.4f}."
    report.table("learning-table", caption, rows, digits=4)
    for alpha in alphas:
        report.finding(
            mk.contrast(
                f"At step size {alpha}, the RMS error", {e: errors[f"{alpha}, {e}"] for e in epsilons}
            ),
            mk.contrast("The greedy policy's value", {e: earned[f"{alpha}, {e}"] for e in epsilons}),
        )
    by_alpha = dict(zip(alphas, believed.reshape(2, len(epsilons), -1).mean(axis=1), strict=True))
    harmonic, other = (abs(values.mean() - runs.best) for values in by_alpha.values())
    report.finding(
        mk.contrast("Over all epsilons, the learnt value of the start", by_alpha),
        f"The exact value is {runs.best:.4g}.",
        "1/N is the slower: it gives the first, badly wrong targets as much weight as the latest."
        * bool(harmonic > 2 * other and given.power < 1),
    )
