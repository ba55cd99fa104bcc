"""Random, greedy and curious walkers that learn the 4 x 3 world."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from typing import Annotated, Any

import numpy as np

import mdpkit as mk
from mdpkit import plot

CHANGES = ("discount", "step_reward", "slip")  # the settings that replace the world's


@dataclass(frozen=True)
class Settings:
    world: Annotated[str | None, "a grid's .toml file"] = None
    discount: Annotated[float | None, "by default the world's, 1"] = None
    step_reward: Annotated[float | None, "by default the world's, -0.04"] = None
    slip: Annotated[float | None, "the probability of a slip; by default the world's, 0.2"] = None
    alpha: Annotated[float, "the step size"] = 0.1
    epsilon: Annotated[float, "the probability of a random move"] = 0.1
    optimism: Annotated[float, "what a seldom tried move is taken to be worth"] = 2.0
    tries: Annotated[int, "after which a move is familiar"] = 5
    episodes: Annotated[int, "of each run"] = 1000
    seeds: Annotated[int, "how many runs to make of each kind"] = 20
    seed: Annotated[int, "the first seed"] = 0

    @property
    def predictors(self) -> dict[str, Any]:
        td = {"rule": mk.TD(), "policy": "uniform", "alpha": self.alpha}
        return {"TD": td, "direct estimation": {"rule": mk.MonteCarlo(), "policy": "uniform"}}

    def greedy(self, rule: Any) -> dict[str, Any]:
        return {"rule": rule, "alpha": self.alpha, "explore": mk.EpsilonGreedy(self.epsilon)}

    def run(self, world: mk.MDP, setting: dict[str, Any], **options: Any) -> mk.Run:
        return mk.learn(world, **setting, episodes=self.episodes, seed=self.seed, **options)

    def compare(self, world: mk.MDP, settings: dict[str, Any], **options: Any) -> mk.Comparison:
        seeds = range(self.seed, self.seed + self.seeds)
        return mk.compare(world, settings, seeds=seeds, episodes=self.episodes, progress=False, **options)


def study(given: Settings, progress: Callable[[str], object] | None = None) -> mk.Report:
    world = mk.load(given.world) if given.world else mk.worlds.walker()
    if getattr(world, "layout", None) is None or len(world.states) > 400 or not world.has_terminals:
        raise mk.ModelError("the walker needs a grid world of at most 400 cells, with a terminal one")
    if world.layout.grid.moves:
        raise mk.ModelError("the walker varies the slip, so its world cannot have a [moves] table")
    changes = {name: value for name in CHANGES if (value := getattr(given, name)) is not None}
    grid = world.layout.grid.changed(only_available_moves=True, **changes)
    slippery, certain = mk.gridworld(grid), mk.gridworld(grid, slip=0)
    paid = {f"step reward {r:g}": mk.gridworld(grid, slip=0, step_reward=r) for r in (grid.step_reward, 0)}
    mk.solve(slippery)  # so that a world with no finite answer is refused at once
    report = mk.Report("Walker: learning utilities by walking", given, progress)
    report.heading("The problem")
    report.world(certain)
    report.text(
        f"""After a terminal cell a new episode begins, and nothing is bootstrapped across that. Estimates
        start at 0, ties are broken at random, and the step size is {given.alpha:g}. Each run has
        {given.episodes:,} episodes. Results are over {given.seeds} seeds, and maps show seed {given.seed}.
        The late reward is the mean over the last tenth of the episodes."""
    )
    random_walker(report, paid, given)
    greedy_walker(report, paid, given)
    slipping(report, slippery, certain, given)
    q_learning(report, {"certain moves": certain, "slipping moves": slippery}, given)
    curious_walker(report, slippery, given)
    animation(report, certain, given)
    return report


def exploring_values(world: mk.MDP, epsilon: float) -> mk.Evaluation:
    """The exact utilities of the best epsilon-greedy walker, by policy iteration over such walkers."""
    worth, policy = mk.evaluate(world, "uniform"), None
    uniform = world.by_state_and_action(worth.probabilities, 0.0)
    for _ in range(100):
        before, policy = policy, mk.greedy_policy(world, worth.values, keep=policy)
        if before is not None and (before == policy).all():
            break
        worth = mk.evaluate(world, epsilon * uniform + (1 - epsilon) * np.eye(len(world.actions))[policy])
    return worth


def show_paths(report: mk.Report, name: str, walks: dict[str, mk.Run]) -> None:
    cases = [
        (f"{label}\nepisode {k + 1:,}: {walk.lengths[k]:,} steps", walk, k)
        for label, walk in walks.items()
        for k in (0, min(9, walk.episodes - 1), walk.episodes - 1, int(walk.lengths.argmax()))
    ]
    caption = "The first, an early, the last and the longest episode, each from the dot to the cross."
    with report.figure(name, caption, [title for title, *_ in cases], across=4, grid=cases[0][1]) as axes:
        for ax, (_, walk, episode) in zip(axes, cases, strict=True):
            plot.paths(walk, episode, ax=ax)


def random_walker(report: mk.Report, worlds: dict[str, mk.MDP], given: Settings) -> None:
    report.heading("1. A random walker: TD and direct utility estimation")
    report.text("Direct estimation averages the reward that followed every visit. TD sees the same episodes.")
    results = {name: given.compare(worlds[name], given.predictors, snapshots=50) for name in worlds}
    with report.figure("random-errors", "Means over the seeds, with 95% intervals.", list(worlds)) as axes:
        for ax, runs in zip(axes, results.values(), strict=True):
            plot.learning(runs, "rms_error", ax=ax)
    for number, (name, world) in enumerate(worlds.items(), 1):
        exact, runs = mk.evaluate(world, "uniform"), results[name]
        columns = {"cell": world.states, "exact": exact.values}
        for label, values in zip(runs.labels, runs.values, strict=True):
            columns |= {f"{label}, mean": values.mean(axis=0), f"{label}, deviation": values.std(axis=0)}
        report.table(f"random-{number}", f"Utilities with {name}, over the seeds.", columns, digits=3)
        fraction = Fraction(exact.start_value).limit_denominator(2000)
        is_exact = abs(fraction - exact.start_value) < 1e-11 and fraction.denominator > 1
        (td_half, td), (direct_half, direct) = runs.rms_errors.mean(axis=1)[
            :, [len(runs.score_times) // 2, -1]
        ]
        report.finding(
            f"With {name}, the start is worth {exact.start_value:.10g}{f' = {fraction}' * is_exact}.",
            mk.contrast("The final RMS error", runs.final("rms_error")),
            f"Half way through, it was {td_half:.2g} with TD and {direct_half:.2g} with direct estimation.",
            "A constant step size keeps TD's noise, which an average wears away."
            * bool(td > 0.8 * td_half and direct < min(td, direct_half)),
        )


def greedy_walker(report: mk.Report, worlds: dict[str, mk.MDP], given: Settings) -> None:
    report.heading("2. A greedy walker")
    report.text(
        f"""It heads for the best expected utility, but moves at random with probability {given.epsilon:g}. TD
        learns the utilities of that behaviour, so they are held to those of the best such walker."""
    )
    settings = {name: given.greedy(mk.GreedyTD(world)) for name, world in worlds.items()}
    walks = {name: given.run(worlds[name], settings[name], paths=True) for name in worlds}
    results = {name: given.compare(worlds[name], {name: settings[name]}, score=False) for name in worlds}
    caption = "The learnt utilities, and the moves that they favour."
    with report.figure("greedy", caption, list(worlds), grid=next(iter(worlds.values()))) as axes:
        for ax, (name, walk) in zip(axes, walks.items(), strict=True):
            plot.values(walk, policy=mk.greedy_policy(worlds[name], walk.values), label="utility", ax=ax)
    show_paths(report, "greedy-paths", walks)
    with report.figure("greedy-lengths", "Medians over the seeds, with the middle 80% shaded.") as (ax,):
        for runs in results.values():
            plot.learning(runs, "length", band="median", window=max(1, given.episodes // 40), ax=ax)
    late = {name: runs.final("length")[name] for name, runs in results.items()}
    for name, world in worlds.items():
        first, learnt = results[name].lengths[0, :, 0].mean(), (results[name].values[0] @ world.start).mean()
        report.finding(
            f"""With {name}, the first episode takes {first:.1f} steps on average, and those of the last tenth
            {late[name].mean():.1f}. The start's learnt utility is {learnt:.3f}, against an exact
            {exploring_values(world, given.epsilon).start_value:.3f} for the best such walker and
            {mk.solve(world).start_value:.3f} for one that never explores.""",
            "When steps are free the utilities level out, nothing favours the short way, and it dithers."
            * bool(world.layout.grid.step_reward == 0 and world.discount == 1 and late[name].mean() > first),
        )


def slipping(report: mk.Report, world: mk.MDP, certain: mk.MDP, given: Settings) -> None:
    report.heading(f"3. When moves slip with probability {world.layout.grid.slip:g}")
    report.text(
        """The TD update needs no change, since it uses the cell that was really reached. The choice of move
        does: it must weigh each neighbour's utility by the probability of landing there, which takes the
        model."""
    )
    report.verbatim("best move = argmax_a Σ_t P(t | s, a) [ R(s, a, t) + discount · U(t) ]")
    models = {"the true model": world, "a model with no slips": certain}
    settings = {name: given.greedy(mk.GreedyTD(model)) for name, model in models.items()}
    runs, best = given.compare(world, settings, score=False), mk.solve(world, mk.PolicyIteration())
    shown = {f"learnt with {name}": (models[name], runs.values[at, 0]) for at, name in enumerate(models)}
    shown["exact, optimal"] = world, best.values
    shown[f"exact, best with ε = {given.epsilon:g}"] = world, exploring_values(world, given.epsilon).values
    with report.figure("slip", "Utilities, and the moves that they favour.", list(shown), grid=world) as axes:
        for ax, (model, values) in zip(axes, shown.values(), strict=True):
            plot.values(world, values, policy=mk.greedy_policy(model, values), label="utility", ax=ax)
    naive = mk.greedy_policy(certain, best.values)
    errors = "; ".join(
        f"""at {cell} it goes {(way := world.actions[naive[world.states.index(cell)]])}, worth
        {best.q_values(cell)[way]:.3f}, where {best.action(cell)} is worth {best.value(cell):.3f}"""
        for cell in best.mistakes(naive)[:5]
    )
    report.finding(
        f"The optimal utility of the start is {best.start_value:.10g}. Given the optimal utilities, a walker",
        f"that ignores slips still errs: {errors}." if errors else "that ignores slips happens not to err.",
        mk.contrast("In learning, the late reward", runs.final("return")),
    )


def q_learning(report: mk.Report, worlds: dict[str, mk.MDP], given: Settings) -> None:
    report.heading("4. Q-learning")
    report.text(
        "It chooses in the same way but from Q, so it needs no model. Its max is over available moves."
    )
    setting, shown = given.greedy(mk.QLearning()), dict[str, Any]()
    for name, world in worlds.items():
        shown |= {f"{name}, learnt": given.run(world, setting), f"{name}, exact": mk.solve(world)}
    every = np.concatenate([result.pair_values for result in shown.values()])
    with report.figure("q", "Q-values. A blank wedge is no move.", list(shown), grid=world) as axes:
        for ax, result in zip(axes, shown.values(), strict=True):
            plot.q_values(result, limits=(every.min(), every.max()), ax=ax)
    for name, world in worlds.items():
        runs = given.compare(world, {name: setting}, snapshots=1)
        believed, earned = runs.values[0] @ world.start, runs.final("policy_value")[name]
        report.finding(
            f"""With {name}, the best Q at the start averages {believed.mean():.3f}, against an exact
            {runs.best:.3f}. The median greedy policy is worth {np.median(earned):.3f}, and
            {np.isclose(earned, runs.best, atol=1e-5).sum()} of {given.seeds} seeds find an optimal one. The
            RMS error, with the seldom visited cells, is {runs.final("rms_error")[name].mean():.2g}."""
        )


def curious_walker(report: mk.Report, world: mk.MDP, given: Settings) -> None:
    report.heading("5. A walker drawn to what it has seldom tried")
    report.text(
        f"""Moves slip. One counts as worth {given.optimism:g} until it has been tried {given.tries} times,
        after which it is familiar. Q-learning sees that only in the cell where it stands. Adaptive dynamic
        programming (ADP) plans in a model that it learns, so it is drawn from afar."""
    )
    optimistic, plain = {"explore": mk.Optimistic(given.optimism, given.tries)}, given.greedy(mk.QLearning())
    drawn = {"optimistic Q-learning": plain | optimistic, "optimistic ADP": {"rule": mk.ADP(), **optimistic}}
    show_paths(report, "curious-paths", {name: given.run(world, drawn[name], paths=True) for name in drawn})
    settings, early = {"ε-greedy Q-learning": plain} | drawn, min(given.episodes, 50)
    familiar = {name: np.zeros((given.seeds, early)) for name in settings}
    for name, seed in product(settings, range(given.seeds)):
        learner = mk.Learner(world, **settings[name], seed=given.seed + seed)
        for episode in range(early):
            learner.advance(1)
            familiar[name][seed, episode] = np.sum(learner.result().visits[~world.terminal] >= given.tries)
    runs, times = given.compare(world, settings, snapshots=1), np.arange(1, early + 1)
    lengths = dict(zip(settings, runs.lengths, strict=True))
    caption = f"The first {early} episodes: medians over the seeds, with the middle 80% shaded."
    with report.figure("curious", caption, ["what it has tried", "how long it wanders"]) as (left, right):
        plot.curves(
            times, familiar, "episode", f"familiar moves, of {np.sum(world.pair_actions >= 0)}", ax=left
        )
        plot.curves(
            times, {name: lengths[name][:, :early] for name in settings}, "episode", "steps", ax=right
        )
    rows = [
        {"walker": name, "steps, first 10 episodes": lengths[name][:, :10].mean()}
        | {"steps, last tenth": runs.final("length")[name].mean(), "late reward": runs.final()[name].mean()}
        | {"median value of the final policy": np.median(runs.final("policy_value")[name])}
        for name in settings
    ]
    report.table("curious-table", f"Over the seeds. The optimum is {runs.best:.4f}.", rows, digits=3)
    counts = {name: familiar[name][:, -1] for name in settings}
    report.finding(
        mk.contrast(f"After {early} episodes, the number of familiar moves", counts),
        mk.contrast("The late reward", runs.final("return")),
        "Once the moves on its way are familiar, an optimistic walker is purely greedy and explores no more.",
    )


def animation(report: mk.Report, world: mk.MDP, given: Settings) -> None:
    report.heading("6. Watching both estimates grow")
    marks = sorted({min(episode, given.episodes) for episode in (1, 10, 100)})
    moments = {
        f"{name}, after episode {moment.episodes}": moment
        for name, setting in given.predictors.items()
        for moment in given.run(world, setting, snapshots=marks).snapshots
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
