"""Random, greedy and curious walkers that learn the 4 x 3 world."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any

import numpy as np

import mdpkit as mk
from mdpkit import plot


@dataclass(frozen=True)
class Settings:
    world: Annotated[str | None, "a grid's .toml file"] = None
    discount: Annotated[float | None, "by default the world's, 1"] = None
    step_reward: Annotated[float | None, "by default the world's, -0.04"] = None
    slip: Annotated[float | None, "the chance of a slip; by default the world's, 0.2"] = None
    alpha: Annotated[float, "the step size"] = 0.1
    epsilon: Annotated[float, "the chance of a random move"] = 0.1
    optimism: Annotated[float, "what a seldom tried move is taken to be worth"] = 2.0
    tries: Annotated[int, "after which a move is familiar"] = 5
    episodes: Annotated[int, "of each run"] = 1000
    seeds: Annotated[int, "how many runs to make of each kind"] = 20
    seed: Annotated[int, "the first seed"] = 0


def study(given: Settings, progress: Callable[[str], object] | None = None) -> mk.Report:
    world = mk.load(given.world) if given.world else mk.worlds.walker()
    if getattr(world, "layout", None) is None or len(world.states) > 400 or not world.has_terminals:
        raise mk.ModelError("the walker needs a grid world of at most 400 cells, with a terminal one")
    if world.layout.grid.moves:
        raise mk.ModelError("the walker varies the slip, so its world cannot have a [moves] table")
    changes = {name: getattr(given, name) for name in ("discount", "step_reward", "slip")}
    grid = world.layout.grid.changed(
        only_available_moves=True, **{k: v for k, v in changes.items() if v is not None}
    )
    slippery, certain = mk.gridworld(grid), mk.gridworld(grid, slip=0.0)
    paid = {
        f"step reward {r:g}": mk.gridworld(grid, slip=0.0, step_reward=r) for r in (grid.step_reward, 0.0)
    }
    report = mk.Report("Walker: learning utilities by walking", given, progress)
    report.heading("The problem")
    report.world(certain)
    report.text(
        "After a terminal cell the walker starts a new episode, and nothing is bootstrapped across that.",
        f"Estimates start at 0, ties are broken at random, and the step size is {given.alpha:g}. Each run has",
        f"{given.episodes:,} episodes. Results are over {given.seeds} seeds, and maps show seed {given.seed}.",
    )
    random_walker(report, paid, given)
    greedy_walker(report, paid, given)
    slipping(report, slippery, certain, given)
    q_learning(report, {"certain moves": certain, "slipping moves": slippery}, given)
    curious_walker(report, slippery, given)
    animation(report, certain, given)
    return report


def compare(world: mk.MDP, settings: dict[str, Any], given: Settings, **shared: Any) -> mk.Comparison:
    seeds = range(given.seed, given.seed + given.seeds)
    return mk.compare(world, settings, seeds=seeds, episodes=given.episodes, progress=False, **shared)


def run(world: mk.MDP, setting: dict[str, Any], given: Settings, **options: Any) -> mk.Run:
    return mk.learn(world, **setting, episodes=given.episodes, seed=given.seed, **options)


def greedy(rule: Any, given: Settings) -> dict[str, Any]:
    return {"rule": rule, "alpha": given.alpha, "explore": mk.EpsilonGreedy(given.epsilon)}


def exploring_values(world: mk.MDP, epsilon: float) -> mk.Evaluation:
    """The exact utilities of the best epsilon-greedy walker, by policy iteration over such walkers."""
    worth, policy = mk.evaluate(world, "uniform"), None
    uniform = world.by_state_and_action(worth.chances, 0.0)
    for _ in range(100):
        before, policy = policy, mk.greedy_policy(world, worth.values, keep=policy)
        if np.array_equal(before, policy):  # type: ignore[arg-type]
            break
        worth = mk.evaluate(world, epsilon * uniform + (1 - epsilon) * np.eye(len(world.actions))[policy])
    return worth


def show_paths(report: mk.Report, name: str, walked: dict[str, mk.Run]) -> None:
    first = next(iter(walked.values()))
    shown = sorted({min(episode, first.episodes) for episode in (1, 5, 20, first.episodes)})
    cases = [(label, walk, episode) for label, walk in walked.items() for episode in shown]
    titles = [f"{label}\nepisode {k:,}: {walk.lengths[k - 1]:,} steps" for label, walk, k in cases]
    with report.figure(
        name, "Paths, from the dot to the cross.", titles, across=len(shown), grid=first
    ) as axes:
        for ax, (_, walk, episode) in zip(axes, cases, strict=True):
            plot.paths(walk, episode - 1, ax=ax)


def random_walker(report: mk.Report, worlds: dict[str, mk.MDP], given: Settings) -> None:
    report.heading("1. A random walker: TD and direct utility estimation")
    rules = {"TD": {"rule": mk.TD(), "alpha": given.alpha}, "direct": {"rule": mk.MonteCarlo()}}
    report.text(
        "Direct estimation averages the reward that followed every visit. Both see the same episodes."
    )
    results = {
        name: compare(world, rules, given, policy="uniform", snapshots=50) for name, world in worlds.items()
    }
    with report.figure("random-errors", "Means over the seeds, with 95% intervals.", list(worlds)) as axes:
        for ax, runs in zip(axes, results.values(), strict=True):
            plot.learning(runs, "rms_error", ax=ax)
    for number, (name, world) in enumerate(worlds.items(), 1):
        exact, runs = mk.evaluate(world, "uniform"), results[name]
        columns = {"cell": world.states, "exact": exact.values}
        for label, values in zip(runs.labels, runs.values, strict=True):
            columns |= {
                f"{label}, mean": values.mean(axis=0),
                f"{label}, deviation": values.std(axis=0).round(12),
            }
        report.table(
            f"random-{number}", f"Utilities with {name}, and their spread over seeds.", columns, digits=4
        )
        fraction = Fraction(exact.start_value).limit_denominator(2000)
        spreads = np.sqrt(runs.values[..., ~world.terminal].var(axis=1).mean(axis=1))
        report.finding(
            f"With {name}, the start is worth {exact.start_value:.10g}"
            + f" = {fraction}" * (abs(fraction - exact.start_value) < 1e-11 and fraction.denominator > 1)
            + ".",
            mk.contrast("The final RMS error", dict(zip(runs.labels, runs.rms_errors[..., -1], strict=True))),
            f"Between seeds, TD spreads by {spreads[0]:.2g} and direct estimation by {spreads[1]:.2g}.",
            "At a constant step size, TD's spread does not shrink with more episodes." * (number == 1),
        )


def greedy_walker(report: mk.Report, worlds: dict[str, mk.MDP], given: Settings) -> None:
    report.heading("2. A greedy walker")
    report.text(
        f"It heads for the best expected utility, moves at random with chance {given.epsilon:g}, and learns by TD."
    )
    settings = {name: greedy(mk.GreedyTD(world), given) for name, world in worlds.items()}
    walked = {name: run(world, settings[name], given, paths=True) for name, world in worlds.items()}
    results = {
        name: compare(world, {name: settings[name]}, given, score=False) for name, world in worlds.items()
    }
    first = next(iter(worlds.values()))
    with report.figure(
        "greedy", "The learnt utilities, and the moves that they favour.", list(worlds), grid=first
    ) as axes:
        for ax, (name, world) in zip(axes, worlds.items(), strict=True):
            plot.values(
                walked[name], policy=mk.greedy_policy(world, walked[name].values), label="utility", ax=ax
            )
    show_paths(report, "greedy-paths", walked)
    with report.figure("greedy-lengths", "Medians over the seeds, with the middle 80% shaded.") as (ax,):
        for runs in results.values():
            plot.learning(runs, "length", band="median", ax=ax)
    late = {
        name: runs.lengths[0, :, -max(1, given.episodes // 10) :].mean(axis=1)
        for name, runs in results.items()
    }
    for name, world in worlds.items():
        report.finding(
            f"With {name}, the first episode takes {results[name].lengths[0, :, 0].mean():.1f} steps on average, and",
            f"those of the last tenth {late[name].mean():.1f}. The start's learnt utility is",
            f"{(results[name].values[0] @ world.start).mean():.3f}. TD learns the walker's own behaviour, so the",
            f"exact figure to hold it to is {exploring_values(world, given.epsilon).start_value:.3f}, that of the best",
            f"walker with this epsilon. The optimum is {mk.solve(world).start_value:.3f}.",
        )
    costly, *free = late.values()
    if free and free[0].mean() > 1.2 * costly.mean():
        report.finding(
            mk.contrast("The length of a late episode", late),
            "When steps are free the utilities level out, nothing favours the short way, and the walker dithers.",
        )


def slipping(report: mk.Report, world: mk.MDP, certain: mk.MDP, given: Settings) -> None:
    report.heading(f"3. When moves slip with chance {world.layout.grid.slip:g}")
    report.text(
        "The TD update needs no change, since it uses the cell that was really reached. The choice of move",
        "does: it must weigh each neighbour's utility by the chance of landing there, and that takes the model.",
    )
    report.verbatim("best move = argmax_a Σ_t P(t | s, a) [ R(s, a, t) + discount · U(t) ]")
    beliefs = {"knows that it slips": world, "takes moves as certain": certain}
    settings = {name: greedy(mk.GreedyTD(model), given) for name, model in beliefs.items()}
    runs, best = compare(world, settings, given, score=False), mk.solve(world, mk.PolicyIteration())
    policies = {
        name: [mk.greedy_policy(model, values) for values in runs.values[at]]
        for at, (name, model) in enumerate(beliefs.items())
    }
    titles = [*beliefs, "optimal", f"best with ε = {given.epsilon:g}"]
    with report.figure(
        "slip", "Learnt utilities and moves above, exact ones below.", titles, grid=world
    ) as axes:
        for at, name in enumerate(beliefs):
            plot.values(world, runs.values[at, 0], policy=policies[name][0], label="utility", ax=axes[at])
        for ax, exact in zip(axes[2:], (best, exploring_values(world, given.epsilon)), strict=True):
            plot.values(
                world, exact.values, policy=mk.greedy_policy(world, exact.values), label="utility", ax=ax
            )
    earned = {
        f"a walker that {name}": runs.returns[at, :, given.episodes // 2 :].mean(axis=1)
        for at, name in enumerate(beliefs)
    }
    differing = [
        world.states[s]
        for s in np.flatnonzero(
            mk.greedy_policy(certain, best.values) != mk.greedy_policy(world, best.values)
        )
    ]
    report.finding(
        f"The optimal utility of the start is {best.start_value:.10g}.",
        f"Even given the optimal utilities, a walker with no model of slips would choose otherwise at {'; '.join(differing)}."
        if differing
        else "Given the optimal utilities, a walker with no model of slips would happen to choose the same moves.",
        mk.contrast("Over the second half of the episodes, the mean reward", earned),
    )


def q_learning(report: mk.Report, worlds: dict[str, mk.MDP], given: Settings) -> None:
    report.heading("4. Q-learning")
    report.text(
        "It chooses in the same way, but from Q, so it needs no model. The max is over available moves only."
    )
    setting, first = greedy(mk.QLearning(), given), next(iter(worlds.values()))
    results = {name: compare(world, {name: setting}, given) for name, world in worlds.items()}
    titles = [f"{name}, {kind}" for name in worlds for kind in ("learnt", "exact")]
    with report.figure("q", "Q-values; a blank wedge is an unavailable move.", titles, grid=first) as axes:
        shown = (
            result for world in worlds.values() for result in (run(world, setting, given), mk.solve(world))
        )
        for ax, result in zip(axes, shown, strict=True):
            plot.q_values(result, ax=ax)
    for name, runs in results.items():
        believed, earned = runs.values[0] @ worlds[name].start, runs.policy_values[0, :, -1]
        report.finding(
            f"With {name}, max Q at the start averages {believed.mean():.3f} against an exact {runs.best:.3f}.",
            f"The median greedy policy is worth {np.median(earned):.3f}, and {np.isclose(earned, runs.best, atol=1e-5).sum()}",
            f"of {given.seeds} seeds find an optimal route. The RMS error over all cells, the seldom visited too, is",
            f"{runs.rms_errors[0, :, -1].mean():.2g}.",
        )


def curious_walker(report: mk.Report, world: mk.MDP, given: Settings) -> None:
    report.heading("5. A walker drawn to what it has seldom tried")
    report.text(
        f"Moves slip. A move counts as worth {given.optimism:g} until it has been tried {given.tries} times. Q-learning",
        "sees that only in the cell where it stands. ADP plans in a model that it learns, so it is drawn from afar.",
    )
    optimistic = mk.Optimistic(given.optimism, given.tries)
    settings = {
        "ε-greedy Q-learning": greedy(mk.QLearning(), given),
        "optimistic Q-learning": greedy(mk.QLearning(), given) | {"explore": optimistic},
        "optimistic ADP": {"rule": mk.ADP(), "explore": optimistic},
    }
    show_paths(
        report,
        "curious-paths",
        {name: run(world, settings[name], given, paths=True) for name in list(settings)[1:]},
    )
    early, moves = min(given.episodes, 100), np.sum(world.pair_actions >= 0)
    familiar = np.zeros((len(settings), given.seeds, early))
    for at, seed in np.ndindex(familiar.shape[:2]):
        learner = mk.Learner(world, **list(settings.values())[at], seed=given.seed + seed)
        for episode in range(early):
            learner.advance(1)
            familiar[at, seed, episode] = np.sum(learner.result().visits[~world.terminal] >= given.tries)
    runs, times = compare(world, settings, given, snapshots=1), np.arange(1, early + 1)
    caption = f"The first {early} episodes: medians over the seeds, with the middle 80% shaded."
    with report.figure("curious", caption, ["what has been tried", "how long it wanders"]) as (left, right):
        ylabel = f"moves tried {given.tries} times, of {moves}"
        plot.curves(times, dict(zip(settings, familiar, strict=True)), "episode", ylabel, ax=left)
        plot.curves(
            times, dict(zip(settings, runs.lengths[..., :early], strict=True)), "episode", "steps", ax=right
        )
    columns = {
        "walker": runs.labels,
        f"familiar moves after {early} episodes": familiar[..., -1].mean(axis=1),
        "steps, first 10 episodes": runs.lengths[..., :10].mean(axis=(1, 2)),
        "steps, last 10": runs.lengths[..., -10:].mean(axis=(1, 2)),
        "median value of the final policy": np.median(runs.policy_values[..., -1], axis=1),
    }
    report.table(
        "curious-table",
        f"Means over the seeds. The optimal policy is worth {runs.best:.4f}.",
        columns,
        digits=3,
    )
    report.finding(
        mk.contrast(
            f"After {early} episodes, the number of familiar moves",
            dict(zip(settings, familiar[..., -1], strict=True)),
        ),
        mk.contrast("The final RMS error", dict(zip(settings, runs.rms_errors[..., -1], strict=True))),
        "Once every move within reach is familiar, an optimistic walker is purely greedy and explores no more.",
    )


def animation(report: mk.Report, world: mk.MDP, given: Settings) -> None:
    report.heading("6. Watching both estimates grow")
    marks = sorted({min(episode, given.episodes) for episode in (1, 10, 100)})
    rules: dict[str, Any] = {
        "direct": {"rule": mk.MonteCarlo()},
        "TD": {"rule": mk.TD(), "alpha": given.alpha},
    }
    moments = {
        f"{name}, after episode {moment.episodes}": moment
        for name, rule in rules.items()
        for moment in run(world, rule, given, policy="uniform", snapshots=marks).snapshots
        if moment.episodes in marks
    }
    reach = max(np.abs(moment.values).max() for moment in moments.values())
    caption = "The random walker's estimates, from the same episodes. Red is below 0 and blue above."
    with report.figure("growth", caption, list(moments), across=len(marks), grid=world) as axes:
        for ax, moment in zip(axes, moments.values(), strict=True):
            plot.values(
                moment, label="utility", colours="RdBu", limits=(-reach, reach), colour_bar=False, ax=ax
            )
    report.text("The playground animates both rules step by step, in a world that you can edit:")
    report.verbatim(f"mdpkit play {given.world or 'walker'}")
