"""One or two learners side by side. Predictors with one seed and policy see the very same episodes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.playground import panels, source
from mdpkit.playground.activity import Move, Sight
from mdpkit.playground.controls import Choice, Number
from mdpkit.playground.scene import LEARNERS, PREDICTORS, Scene
from mdpkit.playground.walkers import Recipe, Walk, Walker
from mdpkit.playground.world import World

MAX_EPISODES = 100_000
LONGEST_TRAIL = 100  # steps
MAX_FLASHES = 200
UNITS = Choice("The unit", {"step": "", "episode": "", "act": ""})


@dataclass(frozen=True)
class Learning:
    world: World
    walkers: tuple[Walker, ...]

    @staticmethod
    def begin(scene: Scene, world: World, before: Learning | None) -> Learning:
        """After an edit, the learners keep what they have learnt."""
        walkers = []
        for place, name in enumerate(scene.learners):
            recipe = Recipe.of(name, scene, world, before.world if before else None)
            walkers.append(Walker.begin(recipe, world, before.walkers[place] if before else None))
        return Learning(world, tuple(walkers))

    @property
    def episodes(self) -> int:
        return max(walker.episodes for walker in self.walkers)

    @property
    def size(self) -> int:
        return 60 * len(self.world.model.next_states) + 20 * self.episodes

    def moved(self, move: Move, deadline: float) -> tuple[Learning, int, Move]:
        unit, room = UNITS.checked(move.unit), MAX_EPISODES - self.episodes
        if room <= 0:
            raise ModelError(f"a run holds up to {MAX_EPISODES:,} episodes; reset it, or export it as Python")
        walks = [walker.walk() for walker in self.walkers]
        if unit == "act":
            actions, done = self.world.model.actions, 1
            Number("The action", 0, len(actions) - 1, whole=True).checked(move.amount)
            for walk in walks:
                walk.step(actions[move.amount])
        else:
            work = _take_steps if unit == "step" else _finish_episodes
            done = work(walks, min(move.amount, room), deadline)
            move = Move(unit, done)
        return replace(self, walkers=tuple(walk.paused() for walk in walks)), done, move

    def view(self, sight: Sight) -> dict[str, Any]:
        world, first = self.world, self.walkers[0]
        # The optimal policy is always shown, so that the sliders can be seen to change it.
        targets = sorted({"optimal", *(walker.recipe.target for walker in self.walkers)}, reverse=True)
        view = {
            "panels": [
                *(self._panel(place, sight.layer) for place in range(len(self.walkers))),
                *(world.panel(target, sight.layer) for target in targets),
            ],
            "scale": world.scale(targets),
            "problem": next(filter(None, map(world.problem, reversed(targets))), ""),
            "counts": {"episode": first.episodes, "step": first.steps},
            "stopped": f"Stopped at the limit of {MAX_EPISODES:,} episodes" * (self.episodes >= MAX_EPISODES),
        }
        if (state := world.position(sight.state)) is not None:
            walker = self.walkers[-1 if sight.panel == "learner-1" else 0]
            exact = sight.panel in targets
            view["detail"] = world.inspect(sight.panel, state) if exact else self._inspect(walker, state)
        return view

    def _panel(self, place: int, layer: str) -> panels.Panel:
        walker, model = self.walkers[place], self.world.model
        run, recipe, point, index = walker.run, walker.recipe, walker.point, model.states.index
        best = None if run.pair_values is None else run.greedy_pairs
        updated = {update.state for step in walker.trail[-1:] for update in step.updates[:MAX_FLASHES]}
        about = f"{walker.episodes:,} episode{'s' * (walker.episodes != 1)}"
        if recipe.name in PREDICTORS:
            about = "following the optimal policy" if recipe.target == "optimal" else "moving at random"
        return {
            "id": f"learner-{place}",
            "title": LEARNERS[recipe.name],
            "about": about,
            "error": point[1],
            "curve": [*walker.curve, point],
            "visits": run.state_visits.tolist(),
            "walker": walker.state,
            "trail": [
                [index(step.state), model.actions.index(step.action), index(step.next_state)]
                for step in walker.trail[-LONGEST_TRAIL:]
            ],
            "ended": any(step.terminated or step.truncated for step in walker.trail[-1:]),
            "updated": sorted(map(index, updated)),
            **panels.numbers(model, layer, run.values, lambda: run.q, best),
        }

    def _inspect(self, walker: Walker, state: int) -> dict[str, Any]:
        model, run, name = self.world.model, walker.run, walker.recipe.name
        updates = [
            update._asdict()
            | {
                key: str(part)
                for key in ("action", "next_state")
                if (part := getattr(update, key)) is not None
            }
            | {"state": str(update.state), "episode": walker.earlier[0] + update.episode + 1}
            for update in walker.last_updates(model.states[state])
        ]
        if model.terminal[state]:
            note = "The episode ends here. The learner sees what this state is worth on reaching it."
        elif not updates:
            note = (
                "No update here yet." if walker.recipe.inherits is None else "No update since the last edit."
            )
        else:
            note = "The last update of each action." if updates[0]["action"] else "The last update."
        targets = {"monte-carlo": "the return that followed", "adp": "a backup in the learnt model"}
        return {
            "note": note,
            "value": run.values[state],
            "exact": walker.scorer and walker.scorer.exact[state],
            "visits": int(run.state_visits[state]),
            "updates": updates,
            "target": targets.get(
                name, "from a remembered step" if name == "dyna-q" else "from a later step"
            ),
        }

    def python(self, moves: tuple[Move, ...]) -> list[str]:
        model = self.world.model
        made = [walker.recipe.python(model, place) for place, walker in enumerate(self.walkers)]
        lines = [f"learners = {source.listed(made)}", *["for learner in learners:"] * bool(moves)]
        for unit, amount in moves:
            if unit == "act":
                lines.append(f"    learner.step({model.actions[amount]!r})")
            else:
                lines.append(f"    learner.advance({unit}s={amount})")
        return lines

    @property
    def ending(self) -> list[str]:
        return [
            "runs = [learner.result() for learner in learners]",
            "for state in model.states:",
            "    print(state, *(run.value(state) for run in runs))",
        ]


def _take_steps(walks: list[Walk], count: int, deadline: float) -> int:
    for done in range(1, count + 1):
        for walk in walks:
            walk.step()
            del walk.trail[:-LONGEST_TRAIL]
        if perf_counter() > deadline:
            return done
    return count


def _finish_episodes(walks: list[Walk], count: int, deadline: float) -> int:
    """Whole episodes, the same number for each learner, in batches that grow while there is time."""
    if count == 1:
        for walk in walks:
            walk.trace_episode(LONGEST_TRAIL)
        return 1
    for walk in walks:
        walk.learner.expect(count, None)
    done = 0
    while done < count and (done == 0 or perf_counter() < deadline):
        batch = min(count - done, 1 + done // 2)
        for walk in walks:
            walk.finish(batch)
        done += batch
    return done
