"""One learner of a scene: its settings, its moves and its learning curve."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

import mdpkit as mk
from mdpkit.learning.preparation import same_pairs
from mdpkit.learning.scoring import Scorer
from mdpkit.learning.update_log import Transition, Update
from mdpkit.playground import panels, source
from mdpkit.playground.scene import PREDICTORS, Scene
from mdpkit.playground.world import World
from mdpkit.registry import RULES, STRATEGIES


def rule_of(name: str, scene: Scene, model: mk.MDP) -> Any:
    settings = {
        "td-lambda": scene.lam,
        "sarsa-lambda": scene.lam,
        "dyna-q": scene.planning,
        "adp": scene.planning,
        "greedy-td": model,
    }
    return RULES[name].load()(*[settings[name]] if name in settings else [])


def strategy_of(scene: Scene) -> Any:
    settings = {
        "epsilon-greedy": scene.epsilon,
        "softmax": scene.temperature,
        "ucb": scene.bonus,
        "optimistic": scene.optimism,
    }
    return STRATEGIES[scene.explore].load()(*[settings[scene.explore]] if scene.explore in settings else [])


def target_of(name: str, scene: Scene, world: World) -> str:
    """The policy whose values the learner is after. With no optimal one to follow, it moves at random."""
    if name not in PREDICTORS:
        return "optimal"
    return scene.follow if world.exact() else "uniform"


class Recipe(NamedTuple):
    """How a learner is made, both for running it and for writing it as Python."""

    name: str
    rule: Any
    settings: dict[str, Any]
    target: str
    inherits: str | None  # the keyword under which it takes the run from before an edit

    @staticmethod
    def of(name: str, scene: Scene, world: World, earlier: World | None) -> Recipe:
        target, settings = target_of(name, scene, world), dict[str, Any]()
        if name in PREDICTORS:
            settings["policy"] = world.exact() if target == "optimal" else target
        else:
            settings["explore"] = strategy_of(scene)
        if name not in ("monte-carlo", "adp"):  # these two average what they have seen
            sizes = {"constant": scene.alpha, "harmonic": mk.Decay(), "slow": mk.Decay(0.6)}
            settings["alpha"] = sizes[scene.schedule]
        settings |= {"max_steps": scene.max_steps, "seed": scene.seed}
        if earlier is None:
            inherits = None
            settings |= {"initial": "random"} if scene.initial == "random" else {}
        else:
            alike = world.has_states_of(earlier) and same_pairs(world.model, earlier.model)
            inherits = "resume" if alike else "initial"
            settings["discount"] = scene.discount
        return Recipe(name, rule_of(name, scene, world.model), settings, target, inherits)

    def python(self, model: mk.MDP, place: int) -> str:
        settings = dict(self.settings)
        if isinstance(settings.get("policy"), mk.Solution):
            settings["policy"] = source.Code("mk.solve(model)")
        if self.inherits:
            settings[self.inherits] = source.Code(f"learners[{place}].result()")
        return source.call("mk.Learner", source.Code("model"), source.part(self.rule, model), **settings)


@dataclass(frozen=True)
class Walker:
    """A learner at one moment. `walk` hands out a learner to go on with."""

    recipe: Recipe
    scorer: Scorer | None  # None if there are no exact values
    run: mk.Run
    reopen: Callable[[], mk.Learner]
    state: int  # where its next step begins
    curve: tuple[panels.Point, ...]
    earlier: tuple[int, int]  # the episodes and steps that the run does not count, from before new walls
    trail: tuple[Transition, ...]  # of the latest move, if that was short
    _idle: list[mk.Learner] = field(repr=False)  # the learner itself, until it moves on

    @staticmethod
    def begin(recipe: Recipe, world: World, before: Walker | None) -> Walker:
        inherited: dict[str, Any] = {recipe.inherits: before.run} if before and recipe.inherits else {}
        learner = mk.Learner(world.model, recipe.rule, explain=True, **recipe.settings, **inherited)
        exact = world.exact(recipe.target)
        scorer = exact and Scorer(world.model, learner.setup.followed, None, exact.values)
        curve, earlier = (before.curve[-1000:], before.earlier) if before else ((), (0, 0))
        if before and recipe.inherits == "initial":
            earlier = before.episodes, before.steps
        walk = Walk(recipe, scorer, learner, curve, earlier)
        walk.curve += (point_of(learner.result(), scorer, curve, earlier[0]),)
        return walk.paused()

    @property
    def episodes(self) -> int:
        return self.earlier[0] + self.run.episodes

    @property
    def steps(self) -> int:
        return self.earlier[1] + self.run.steps

    @property
    def point(self) -> panels.Point:
        return point_of(self.run, self.scorer, self.curve, self.earlier[0])

    def walk(self) -> Walk:
        learner = self._idle.pop() if self._idle else self.reopen()
        return Walk(self.recipe, self.scorer, learner, self.curve, self.earlier)

    def last_updates(self, state: Any) -> list[Update]:
        return (self._idle[0] if self._idle else self.reopen()).last_updates(state)


@dataclass
class Walk:
    """A learner on the move, which extends its curve as episodes end."""

    recipe: Recipe
    scorer: Scorer | None
    learner: mk.Learner
    curve: tuple[panels.Point, ...]
    earlier: tuple[int, int]
    trail: list[Transition] = field(default_factory=list)

    def step(self, action: Any = None) -> None:
        self.trail.append(self.learner.step(action))
        self._sample()

    def finish(self, episodes: int) -> None:
        last, self.trail = self.learner.episodes + episodes, []
        while (done := self.learner.episodes) < last:
            self.learner.advance(max(1, min(last, panels.next_point(self.curve) - self.earlier[0]) - done))
            self._sample()

    def trace_episode(self, most: int) -> None:
        """Finish an episode, and keep its trail unless it has over `most` steps."""
        episode, self.trail = self.learner.episodes, []
        while self.learner.episodes == episode and len(self.trail) < most:
            self.step()
        if self.learner.episodes == episode:
            self.finish(1)

    def paused(self) -> Walker:
        learner = self.learner
        run, reopen = learner.result(), learner.bookmark()
        # Asking for the state draws the next start. The run comes first, so that an edit can still move it.
        state = run.specification.states.index(learner.state)
        kept = self.curve, self.earlier, tuple(self.trail)
        return Walker(self.recipe, self.scorer, run, reopen, state, *kept, [learner])

    def _sample(self) -> None:
        if self.earlier[0] + self.learner.episodes >= panels.next_point(self.curve):
            self.curve += (point_of(self.learner.result(), self.scorer, self.curve, self.earlier[0]),)


def point_of(
    run: mk.Run, scorer: Scorer | None, curve: tuple[panels.Point, ...], earlier: int
) -> panels.Point:
    """The episodes, the RMS error, and the mean return since the curve's last point."""
    error = float(np.sqrt(np.mean((run.values - scorer.exact)[scorer.counted] ** 2))) if scorer else None
    returns = run.returns[max(0, curve[-1][0] - earlier) if curve else 0 :]
    return earlier + run.episodes, error, float(returns.mean()) if len(returns) else None
