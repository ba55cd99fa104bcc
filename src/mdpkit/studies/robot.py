"""Value iteration and Q-learning in a room with a doorway."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

import mdpkit as mk
from mdpkit import plot

FIXED_TIE = 1e-9
FIRST_Q = {"Q = 0": 0.0, "random Q": "random"}


@dataclass(frozen=True)
class Settings:
    world: Annotated[str | None, "a grid's .toml file, whose goal is marked G"] = None
    discount: Annotated[float | None, "by default the world's, 0.99"] = None
    low_discount: Annotated[float, "of the first experiment"] = 0.1
    tiny_discount: Annotated[float, "whose convergence is compared"] = 0.01
    threshold: Annotated[float, "value iteration stops at a change under this"] = 0.1
    max_sweeps: Annotated[int, "of the first experiment"] = 100
    sweeps: Annotated[tuple[int, ...], "after which to show the values"] = (20, 50, 100)
    runs: Annotated[int, "episodes of the optimal policy"] = 200
    max_steps: Annotated[int, "of an episode"] = 1000
    alpha: Annotated[float, "the step size of Q-learning"] = 0.25
    epsilon: Annotated[tuple[float, ...], "to compare; the first is shown large"] = (0.05, 0.005, 0.5)
    episodes: Annotated[int, "of Q-learning"] = 4000
    seeds: Annotated[int, "how many learning runs to make of each kind"] = 20
    seed: Annotated[int, "the first seed"] = 0


def study(given: Settings, progress: Callable[[str], object] | None = None) -> mk.Report:
    world = mk.load(given.world) if given.world else mk.worlds.robot()
    if getattr(world, "layout", None) is None or len(world.states) > 10_000 or not world.layout.marked("G"):
        raise mk.ModelError("the robot needs a grid world of at most 10,000 cells, with its goal marked G")
    world = world if given.discount is None else world.with_discount(given.discount)
    best = mk.solve(world, mk.PolicyIteration())
    report = mk.Report("Robot: value iteration and Q-learning in a room", given, progress)
    report.heading("The problem")
    report.world(world)
    report.text("Sweeps are synchronous and start from V = 0. Several arrows in a cell are tied actions.")
    short_sighted(report, world.with_discount(given.low_discount), given)
    course = far_sighted(report, best, given)
    episodes(report, best, given)
    settling(report, course, best, given)
    learning(report, world, given)
    return report


def short_sighted(report: mk.Report, world: mk.MDP, given: Settings) -> None:
    report.heading(f"1. Value iteration at discount {world.discount:g}")
    *_, last = mk.iterate(world, mk.ValueIteration(given.threshold, max_sweeps=given.max_sweeps))
    pixels = plot.grey_image(last)
    report.image(
        "low-grey", f"The values after sweep {last.iteration}: one pixel a cell, grey 0 to 255.", pixels
    )
    titles = ["linear, in grey", "by orders of magnitude"]
    with report.figure("low-values", "The same values on two scales.", titles, grid=world) as (left, right):
        plot.grey(last, ax=left)
        plot.values(last, scale="log", ax=right)
    with report.figure("low-policy", "The policy that is greedy in those values.", grid=world) as (ax,):
        plot.policy(last, ax=ax)
    *_, exact = mk.iterate_exactly(world, sum(world.layout.shape))
    goals = world.layout.marked("G")
    arrival = world.start @ mk.termination_chance(world, exact, until=goals, horizon=given.max_steps)
    report.finding(
        f"It stops at sweep {last.iteration} with a change of {last.change:.3g},",
        f"{'under' if last.change < given.threshold else 'still not under'} the threshold of {given.threshold:g}.",
        f"The linear scale leaves {np.sum(pixels[~world.layout.walls] == 0):,} of {len(world.states):,} cells",
        f"black, and in {sum(len(last.greedy_actions(s)) == 4 for s in world.states):,} all four actions tie.",
        f"Even after {exact.iteration} sweeps in exact arithmetic, the policy reaches the goal from the start"
        f" within {given.max_steps:,} steps with chance {arrival:.2g}: at this discount a far goal is not"
        " worth the penalties on the way, such as the collisions in a doorway." * bool(arrival < 0.01),
    )


def far_sighted(report: mk.Report, best: mk.Solution, given: Settings) -> mk.History:
    world = best.model
    report.heading(f"2. Value iteration at discount {world.discount:g}")
    course = mk.history(mk.iterate(world, mk.ValueIteration(given.threshold)))
    last, start = course.last, world.states[int(world.start.argmax())]
    shown = {k: mk.solve(world, mk.ValueIteration(0, max_sweeps=k)) for k in sorted(given.sweeps)}
    shown[last.iteration] = last
    titles = [f"sweep {k}" + ", where it stops" * (k == last.iteration) for k in shown]
    with report.figure("sweeps", "The values, each on its own grey scale.", titles, grid=world) as axes:
        for ax, result in zip(axes, shown.values(), strict=True):
            plot.values(result, colours="gray", ax=ax)
    rows = [
        {
            "sweep": k,
            f"V({start})": result.value(start),
            "largest value": result.values.max(),
            "largest error": np.abs(result.values - best.values).max(),
            "cells with a wrong action": len(best.mistakes(result)),
        }
        for k, result in shown.items()
    ]
    report.table("sweep-errors", "Those sweeps against the exact answer.", rows)
    with report.figure("optimal", "The optimal values and policy.", grid=world) as (ax,):
        plot.values(best, policy=True, ax=ax)
    error = np.abs(last.values - best.values).max()
    report.finding(
        f"The change falls under {given.threshold:g} at sweep {last.iteration:,}. V({start}) is then",
        f"{last.value(start):.6f}, and V*({start}) is {best.value(start):.6f}. The largest error is {error:.2g},",
        f"{error / given.threshold:.2g} times the threshold, which limits the last change and not the error.",
    )
    return course


def episodes(report: mk.Report, best: mk.Solution, given: Settings) -> None:
    report.heading("3. Running the optimal policy")
    world, goals = best.model, best.model.layout.marked("G")
    options: dict[str, Any] = {"episodes": given.runs, "max_steps": given.max_steps, "seed": given.seed}
    whole, journeys = mk.simulate(world, best, **options), mk.simulate(world, best, until=goals, **options)
    with report.figure("path", "One run, from the dot until the goal or the step limit.", grid=world) as (
        ax,
    ):
        plot.paths(journeys, ax=ax)
    report.image(
        "visits-grey",
        f"Visits in {given.runs:,} episodes, grey 0 to 255.",
        plot.grey_image(world, whole.visits),
    )
    titles = ["whole episodes", "up to the first arrival"]
    with report.figure("visits", f"Visits in {given.runs:,} episodes.", titles, grid=world) as (left, right):
        plot.visits(whole, ax=left)
        plot.visits(journeys, ax=right)
    expected = mk.expected_visits(world, best, until=goals, horizon=given.max_steps).sum() - 1
    at_goal = sum(whole.visits[world.states.index(goal)] for goal in goals) / whole.visits.sum()
    report.finding(
        f"The run shown takes {journeys.lengths[0]:,} steps. Of {given.runs:,} episodes,",
        f"{np.sum(~journeys.truncated):,} arrive within {given.max_steps:,} steps. The mean journey is",
        f"{journeys.lengths.mean():.1f} steps, and the exact expectation is {expected:.4f}.",
        f"Over whole episodes, {at_goal:.0%} of all visits are to the goal itself.",
        "That is why the route barely shows on a linear scale." * bool(at_goal > 0.25),
    )


def settling(report: mk.Report, course: mk.History, best: mk.Solution, given: Settings) -> None:
    report.heading("4. When the values and the policy settle")
    world, sweeps = best.model.with_discount(given.tiny_discount), sum(best.model.layout.shape)
    exact = list(mk.iterate_exactly(world, sweeps))
    rounded = list(mk.iterate(world, mk.ValueIteration(0, max_sweeps=sweeps)))
    slack = [step.q.max(axis=1, keepdims=True) - step.q for step in rounded]
    readings = {
        "exact fractions": [step.greedy_pairs for step in exact],
        "float64, ties within rounding": [step.greedy_pairs for step in rounded],
        f"float64, ties within {FIXED_TIE:g}": [
            gap[world.pair_states, world.pair_actions] <= FIXED_TIE for gap in slack
        ],
    }
    settles = [
        1 + max((k for k, tied in enumerate(sets, 1) if (tied & ~sets[-1]).any()), default=0)
        for sets in readings.values()
    ]
    wrong = [len(set(world.pair_states[sets[-1] != exact[-1].greedy_pairs])) for sets in readings.values()]
    titles = [f"discount {best.model.discount:g}", f"discount {world.discount:g}, in exact fractions"]
    with report.figure("convergence", "The max-norm change of each sweep.", titles) as (left, right):
        plot.convergence(course, threshold=given.threshold, ax=left)
        plot.convergence(exact[: settles[0] + 8], threshold=given.threshold, ax=right)
    columns = {"arithmetic": readings, "seems to settle at sweep": settles, "cells with wrong ties": wrong}
    report.table("ties", f"The greedy actions at discount {world.discount:g}, over {sweeps} sweeps.", columns)
    stop, mistakes = (
        mk.solve(world, mk.ValueIteration(given.threshold)).iterations,
        best.mistakes(course.last),
    )
    report.finding(
        f"At discount {best.model.discount:g} the values stop at sweep {course.last.iteration:,}, and the policy",
        "is still changing then." if course.settled is None else f"last changes at sweep {course.settled}.",
        f"It is wrong in {len(mistakes):,} cells." if mistakes else "It is then optimal.",
        f"It first repeats at sweep {course.first_repeat}, so a repeat is no proof that it is final."
        * (course.first_repeat is not None and course.first_repeat < (course.settled or 0)),
        f"At discount {world.discount:g} the values stop at sweep {stop:,}, and the exact policy",
        f"settles at sweep {settles[0]}." if settles[0] < sweeps else f"still changes at sweep {sweeps}.",
        f"A fixed tolerance of {FIXED_TIE:g} says {settles[2]}, and gets the set of best actions wrong in {wrong[2]:,} cells.",
        f"No tolerance can mend that: in {wrong[1]:,} cells the best actions differ by less than the rounding"
        " of float64, which cannot resolve them." * (wrong[1] > 0),
    )


def learning(report: mk.Report, room: mk.MDP, given: Settings) -> None:
    report.heading("5. Q-learning")
    goal = replace(room.layout.grid.kinds["G"], terminal=True, absorbing=False)
    world = mk.gridworld(room.layout.grid, legend={"G": goal}, start="random", discount=room.discount)
    best, epsilons = mk.solve(world), sorted(set(given.epsilon))
    report.text(
        "Now the goal ends the episode, and the learner sees only samples. It makes",
        f"{given.episodes:,} episodes of at most {given.max_steps:,} steps from random free cells, with alpha",
        f"{given.alpha:g} and ties broken at random. Q starts at 0, or uniformly random between 0 and 1.",
    )
    settings: dict[str, dict[str, Any]] = {
        f"{first}, ε = {epsilon:g}": {"initial": initial, "explore": mk.EpsilonGreedy(epsilon)}
        for epsilon in epsilons
        for first, initial in FIRST_Q.items()
    }
    shared: dict[str, Any] = {"alpha": given.alpha, "episodes": given.episodes, "max_steps": given.max_steps}
    seeds = range(given.seed, given.seed + given.seeds)
    runs = mk.compare(world, settings, seeds=seeds, snapshots=1, progress=False, **shared)
    late = slice(-max(1, given.episodes // 10), None)
    arrivals = (runs.lengths[..., late] < given.max_steps).mean(axis=2)
    unlearnt = (np.median(runs.values, axis=1) < best.values / 10) & (best.values > 0)
    columns = {
        "setting": runs.labels,
        "mean reward": runs.returns[..., late].mean(axis=(1, 2)),
        "median reward": np.median(runs.returns[..., late], axis=(1, 2)),
        "seeds that arrive in 90% of episodes": (arrivals >= 0.9).sum(axis=1),
        "cells under a tenth of V*": unlearnt.sum(axis=1),
        "exact value of the greedy policy": runs.policy_values[..., -1].mean(axis=1),
    }
    caption = f"The last tenth of the episodes, over {given.seeds} seeds. The optimal policy is worth {runs.best:.2f}."
    report.table("learning", caption, columns, digits=3)
    main = [f"{first}, ε = {given.epsilon[0]:g}" for first in FIRST_Q]
    for at in map(runs.labels.index, main):
        x = np.nonzero(world.layout.image(unlearnt[at], wall=False))[1] + world.layout.grid.origin
        report.finding(
            f"From {runs.labels[at]}, the late episodes earn {columns['mean reward'][at]:.1f} on average, with a",
            f"median of {columns['median reward'][at]:.1f}, and {arrivals[at].mean():.0%} of them arrive.",
            f"In the median seed, {len(x):,} cells stay under a tenth of their true value, all with x from"
            f" {x.min()} to {x.max()}."
            if len(x)
            else "In the median seed, every cell has begun to learn its value.",
        )

    report.heading("6. The learnt values and policy")
    samples = {
        label: mk.Learner(world, seed=given.seed, alpha=given.alpha, max_steps=given.max_steps, **setting)
        for label, setting in settings.items()
    }
    for learner in samples.values():
        learner.advance(given.episodes)
    look: dict[str, Any] = {
        "policy": True,
        "colours": "gray",
        "limits": (best.values.min(), best.values.max()),
    }
    caption = f"max Q in grey on the scale of V*, and the greedy policy, for seed {given.seed}."
    with report.figure("learnt", caption, main, across=1, grid=world) as axes:
        for ax, label in zip(axes, main, strict=True):
            plot.values(samples[label].result(), ax=ax, **look)

    report.heading("7. The effect of epsilon")
    with report.figure("epsilons", caption, runs.labels, grid=world) as axes:
        for ax, learner in zip(axes, samples.values(), strict=True):
            plot.values(learner.result(), ax=ax, **look)
    groups = {first: [f"{first}, ε = {epsilon:g}" for epsilon in epsilons] for first in FIRST_Q}
    for first, labels in groups.items():
        places = dict(zip((f"ε = {e:g}" for e in epsilons), map(runs.labels.index, labels), strict=True))
        counts = ", ".join(f"{np.sum(arrivals[at] >= 0.9)} at {name}" for name, at in places.items())
        worth = {name: runs.policy_values[at, :, -1] for name, at in places.items()}
        report.finding(
            f"From {first}, the seeds out of {given.seeds} that learn to arrive from nearly everywhere are {counts}.",
            mk.contrast("The greedy policy's exact value", worth),
        )

    report.heading("8. Reward per episode")
    caption = f"Means of {given.seeds} seeds, with 95% intervals."
    with report.figure("rewards", caption, [f"from {first}" for first in groups]) as axes:
        axes[1].sharey(axes[0])
        for ax, labels in zip(axes, groups.values(), strict=True):
            plot.learning(runs, labels=labels, ax=ax)
    earned = dict(zip(runs.labels, runs.returns[..., late].mean(axis=2), strict=True))
    report.finding(
        *(
            mk.contrast("The late reward", {label: earned[label] for label in labels})
            for labels in groups.values()
        ),
        "These rewards are earned while exploring, so they are not those of the greedy policy.",
    )
