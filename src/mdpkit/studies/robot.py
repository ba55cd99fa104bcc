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
    report.image("low-grey", f"The values at sweep {last.iteration}: a pixel a cell, grey 0 to 255.", pixels)
    titles = ["linear, in grey", "by orders of magnitude"]
    with report.figure("low-values", "The same values on two scales.", titles, grid=world) as (left, right):
        plot.grey(last, ax=left)
        plot.values(last, scale="log", ax=right)
    with report.figure("low-policy", "The policy that is greedy in those values.", grid=world) as (ax,):
        plot.policy(last, ax=ax)
    *_, exact = mk.iterate_exactly(world, sum(world.layout.shape))
    probabilities = mk.termination_chance(
        world, exact, until=world.layout.marked("G"), horizon=given.max_steps
    )
    black, arrival = np.sum(pixels[~world.layout.walls] == 0), world.start @ probabilities
    undecided = sum(len(last.greedy_actions(state)) == 4 for state in world.states)
    report.finding(
        f"""It stops at sweep {last.iteration} with a change of {last.change:.3g}, against a threshold of
        {given.threshold:g}. The linear scale leaves {black:,} of {len(world.states):,} cells black, and in
        {undecided:,} all four actions tie.""",
        f"""More sweeps do not get the robot there. After {exact.iteration} in exact arithmetic, it reaches
        the goal within {given.max_steps:,} steps with probability {arrival:.2g}: at this discount, a far goal
        pays less than the collisions on the way cost."""
        * bool(arrival < 0.01 and (world.layout.grid.collision_reward or 0) < 0 and given.low_discount < 0.5),
    )


def far_sighted(report: mk.Report, best: mk.Solution, given: Settings) -> mk.History:
    world = best.model
    report.heading(f"2. Value iteration at discount {world.discount:g}")
    course = mk.history(mk.iterate(world, mk.ValueIteration(given.threshold)))
    last, start = course.last, world.states[int(world.start.argmax())]
    shown = {k: mk.solve(world, mk.ValueIteration(0, max_sweeps=k)) for k in given.sweeps}
    shown = dict(sorted((shown | {last.iteration: last}).items()))
    titles = [f"sweep {k}" + ", where it stops" * (k == last.iteration) for k in shown]
    with report.figure("sweeps", "The values, each on its own grey scale.", titles, grid=world) as axes:
        for ax, result in zip(axes, shown.values(), strict=True):
            plot.values(result, colours="gray", ax=ax)
    errors = {k: np.abs(result.values - best.values).max() for k, result in shown.items()}
    rows = [
        {"sweep": k, f"V({start})": result.value(start), "largest value": result.values.max()}
        | {"largest error": errors[k], "cells with a wrong action": len(best.mistakes(result))}
        for k, result in shown.items()
    ]
    report.table("sweep-errors", "Those sweeps against the exact answer.", rows)
    with report.figure("optimal", "The optimal values and policy.", grid=world) as (ax,):
        plot.values(best, policy=True, ax=ax)
    report.finding(
        f"""At threshold {given.threshold:g} it stops at sweep {last.iteration:,}. V({start}) is then
        {last.value(start):.6f}, where the optimum is {best.value(start):.6f}. The threshold limits the last
        change and not the error, which is still up to {errors[last.iteration]:.2g}."""
    )
    return course


def episodes(report: mk.Report, best: mk.Solution, given: Settings) -> None:
    report.heading("3. Running the optimal policy")
    world, goals = best.model, best.model.layout.marked("G")
    options: dict[str, Any] = {"episodes": given.runs, "max_steps": given.max_steps, "seed": given.seed}
    whole, journeys = mk.simulate(world, best, **options), mk.simulate(world, best, until=goals, **options)
    with report.figure("path", "One run, until the goal or the step limit.", grid=world) as (ax,):
        plot.paths(journeys, ax=ax)
    caption = f"Visits in {given.runs:,} episodes"
    report.image("visits-grey", f"{caption}, in grey 0 to 255.", plot.grey_image(world, whole.visits))
    titles = ["whole episodes", "up to the first arrival"]
    with report.figure("visits", f"{caption}, on a log scale.", titles, grid=world) as (left, right):
        plot.visits(whole, scale="log", ax=left)
        plot.visits(journeys, scale="log", ax=right)
    expected = mk.expected_visits(world, best, until=goals, horizon=given.max_steps).sum() - 1
    at_goal = sum(whole.visits[world.states.index(goal)] for goal in goals) / whole.visits.sum()
    arrived = sum(world.states[state] in goals for state in journeys.last_states)
    report.finding(
        f"""The run shown takes {journeys.lengths[0]:,} steps. Of {given.runs:,} episodes, {arrived:,} arrive
        within {given.max_steps:,} steps. The mean journey is {journeys.lengths.mean():.1f} steps, and its
        exact expectation is {expected:.4f}. Over whole episodes, {at_goal:.0%} of visits are to the goal.""",
        "That is why the route barely shows on a linear scale." * bool(at_goal > 0.25),
    )


def settling(report: mk.Report, course: mk.History, best: mk.Solution, given: Settings) -> None:
    report.heading("4. When the values and the policy settle")
    world, sweeps = best.model.stored().with_discount(given.tiny_discount), sum(best.model.layout.shape)
    exact = list(mk.iterate_exactly(world, sweeps))
    rounded = list(mk.iterate(world, mk.ValueIteration(0, max_sweeps=sweeps)))
    gaps = [(at.q.max(axis=1)[:, None] - at.q)[world.pair_states, world.pair_actions] for at in rounded]
    greedy = {
        "exact fractions": np.array([step.greedy_pairs for step in exact]),
        "float64, ties within rounding": np.array([step.greedy_pairs for step in rounded]),
        f"float64, ties within {FIXED_TIE:g}": np.array(gaps) <= FIXED_TIE,
    }
    # The first sweep from which no action is greedy that is not so at the end.
    settles = [int((sets & ~sets[-1]).nonzero()[0].max(initial=-1)) + 2 for sets in greedy.values()]
    wrong = [len(set(world.pair_states[sets[-1] != exact[-1].greedy_pairs])) for sets in greedy.values()]
    titles = [f"discount {best.model.discount:g}", f"discount {world.discount:g}, in exact fractions"]
    with report.figure("convergence", "The max-norm change of each sweep.", titles) as (left, right):
        plot.convergence(course, threshold=given.threshold, ax=left)
        plot.convergence(exact[: settles[0] + 8], threshold=given.threshold, ax=right)
    columns = {"arithmetic": greedy, "settles at sweep": settles, "cells with wrong best actions": wrong}
    report.table("ties", f"The greedy policy at discount {world.discount:g}, over {sweeps} sweeps.", columns)
    mistakes, repeat = best.mistakes(course.last), course.first_repeat
    report.finding(
        f"At discount {best.model.discount:g} the values stop at sweep {course.last.iteration:,}. The policy",
        "is still changing then," if course.settled is None else f"last changes at sweep {course.settled},",
        f"and is wrong in {len(mistakes):,} cells." if mistakes else "and is then optimal.",
        f"It first repeats at sweep {repeat}, so a repeat is no proof that it is final."
        * (repeat is not None and repeat < (course.settled or 0)),
    )
    stop = mk.solve(world, mk.ValueIteration(given.threshold)).iterations
    report.finding(
        f"At discount {world.discount:g} the values stop at sweep {stop:,}. Of {sweeps} exact sweeps,",
        f"the policy settles at {settles[0]}." if settles[0] < sweeps else "none settles the policy.",
        f"""Taking gaps under {FIXED_TIE:g} for ties says {settles[2]}, and gets the set of best actions
        wrong in {wrong[2]:,} cells.""",
        f"""In {wrong[1]:,} cells the best actions differ by less than the rounding of their values, so
        float64 cannot resolve them."""
        * (wrong[1] > 0),
    )


def learning(report: mk.Report, room: mk.MDP, given: Settings) -> None:
    report.heading("5. Q-learning")
    goal = replace(room.layout.grid.kinds["G"], terminal=True, absorbing=False)
    world = mk.gridworld(room.layout.grid, legend={"G": goal}, start="random", discount=room.discount)
    report.text(
        f"""Now the goal ends the episode, and the learner sees only samples. It makes {given.episodes:,}
        episodes of at most {given.max_steps:,} steps from random free cells, with alpha {given.alpha:g} and
        ties broken at random. Q starts at 0, or uniformly random between 0 and 1. The late reward is the
        mean over the last tenth of the episodes."""
    )
    label = {(first, e): f"{first}, ε = {e:g}" for first in FIRST_Q for e in sorted(given.epsilon)}
    shared = {"alpha": given.alpha, "max_steps": given.max_steps}
    settings: dict[str, Any] = {
        name: shared | {"initial": FIRST_Q[first], "explore": mk.EpsilonGreedy(epsilon)}
        for (first, epsilon), name in label.items()
    }
    seeds, best = range(given.seed, given.seed + given.seeds), mk.solve(world)
    runs = mk.compare(world, settings, seeds=seeds, episodes=given.episodes, snapshots=1, progress=False)
    earned, worth = runs.final("return"), runs.final("policy_value")
    ended = (runs.lengths[..., -max(1, given.episodes // 10) :] < given.max_steps).mean(axis=2)
    thorough = dict(zip(runs.labels, (ended >= 0.9).sum(axis=1), strict=True))
    rows = [
        {"setting": name, "mean reward": earned[name].mean(), "median of the seeds": np.median(earned[name])}
        | {"seeds that finish 90% of episodes": thorough[name], "greedy policy's value": worth[name].mean()}
        for name in runs.labels
    ]
    caption = f"""Late rewards over {given.seeds} seeds, and the exact discounted value of the greedy
        policy from a random cell. The optimal policy is worth {runs.best:.2f}."""
    report.table("learning", caption, rows, digits=3)
    main = [label[first, given.epsilon[0]] for first in FIRST_Q]
    report.finding(mk.contrast("The late reward", {name: earned[name] for name in main}))

    def show(name: str, epsilon: float) -> None:
        labels = [label[first, epsilon] for first in FIRST_Q]
        typical = {kind: seeds[np.argsort(earned[kind], kind="stable")[len(seeds) // 2]] for kind in labels}
        titles = [f"{kind} (seed {seed})" for kind, seed in typical.items()]
        caption = "The best Q in grey, and the greedy policy, of the seed with the median late reward."
        with report.figure(name, caption, titles, across=1, grid=world) as axes:
            for ax, (kind, seed) in zip(axes, typical.items(), strict=True):
                learner = mk.Learner(world, seed=seed, **settings[kind])
                learner.advance(given.episodes)
                limits = best.values.min(), best.values.max()
                plot.values(learner.result(), policy=True, colours="gray", limits=limits, ax=ax)

    report.heading("6. The learnt values and policy")
    show("learnt", given.epsilon[0])
    width = world.layout.shape[1]
    left = world.layout.cells % width < width / 2
    for name in main:
        known = abs(np.median(runs.values[runs.labels.index(name)], axis=0)) >= abs(best.values) / 10
        report.finding(
            f"""From {name}, the median estimate reaches a tenth of the true value in {known[left].sum():,} of
            the {left.sum():,} cells in the left half, and {known[~left].sum():,} of the {np.sum(~left):,} in
            the right."""
        )

    report.heading("7. The effect of epsilon")
    for number, epsilon in enumerate(given.epsilon[1:], 2):
        show(f"learnt-{number}", epsilon)
    groups = {first: {f"ε = {e:g}": label[first, e] for e in sorted(given.epsilon)} for first in FIRST_Q}
    for first, group in groups.items():
        counts = ", ".join(f"{thorough[name]} at {epsilon}" for epsilon, name in group.items())
        report.finding(
            f"From {first}, the seeds out of {given.seeds} that finish 90% of late episodes are {counts}.",
            mk.contrast("The greedy policy's exact value", {e: worth[name] for e, name in group.items()}),
        )

    report.heading("8. Reward per episode")
    caption = f"Means of {given.seeds} seeds, with 95% intervals."
    ideal = mk.evaluate(world.with_discount(1), best, horizon=given.max_steps).start_value
    with report.figure("rewards", caption, [f"from {first}" for first in groups]) as axes:
        axes[1].sharey(axes[0])
        for ax, group in zip(axes, groups.values(), strict=True):
            plot.learning(runs, labels=group.values(), ax=ax)
            plot.level(ideal, f"optimal policy, {ideal:.1f}", ax=ax)
    late = {first: {e: earned[name] for e, name in group.items()} for first, group in groups.items()}
    report.finding(
        *(mk.contrast(f"From {first}, the late reward", rewards) for first, rewards in late.items()),
        "These rewards are earned while exploring, so they are not those of the greedy policy.",
    )
