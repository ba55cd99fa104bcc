"""A learner that can be stepped, steered, changed on the way, copied and continued."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from inspect import signature
from time import perf_counter
from typing import TYPE_CHECKING, Any, Never

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.jit.records import Parts
from mdpkit.learning import loop, storage
from mdpkit.learning.agent import (
    EPISODES,
    NEXT_PAIR,
    NONE,
    STATE,
    STEPS,
    Agent,
    AvailableActions,
    CheckedActions,
    SplitMix64,
    new_ranking,
)
from mdpkit.learning.environment import Environment
from mdpkit.learning.exploration import Follow, Uniform
from mdpkit.learning.keywords import refuse_unknown
from mdpkit.learning.model_based import ADP, DynaQ
from mdpkit.learning.monte_carlo import MonteCarlo
from mdpkit.learning.preparation import behaviour, continued, first_estimates, independent, set_up
from mdpkit.learning.results import Run
from mdpkit.learning.rule import Rule, StepSize, Strategy, is_full, learns_values, predicts
from mdpkit.learning.settings import RULES, STRATEGIES, as_text, checked_schedule
from mdpkit.learning.simulator import simulator_of
from mdpkit.learning.td import DoubleQLearning, ExpectedSarsa, GreedyTD, QLearning, Sarsa
from mdpkit.learning.update_log import (
    COLUMNS,
    EPISODE,
    StepObserver,
    Transition,
    Update,
    UpdateLog,
    as_update,
)
from mdpkit.model.arrays import Floats, read_only
from mdpkit.model.checks import MAX_COUNT, checked_count
from mdpkit.model.mdp import MDP
from mdpkit.model.parsing import Start, Values
from mdpkit.model.policy import PolicyLike
from mdpkit.planning.backup import best_by_state
from mdpkit.simulation.sampling import alias_table

if TYPE_CHECKING:
    from gymnasium import Env

RANKED = (QLearning, Sarsa, ExpectedSarsa, DoubleQLearning, DynaQ)  # they report every change to Q
SLICE = 0.05  # seconds between looks at the clock, and at Ctrl-C
TYPICAL_EPISODE = 50  # steps, to guess whether compiling will pay


def cut_notes(cut: int, episodes: int, max_steps: int) -> tuple[str, ...]:
    note = f"{cut:,} of {episodes:,} episodes were cut at {max_steps:,} steps, for want of a max_steps"
    return (note,) if cut else ()


class Learner:
    """Takes the arguments of `learn`, and learns when asked. However a run is cut up, its bits are the same.

    With `explain`, it keeps the numbers of each estimate's latest update, for `last_updates`.
    """

    _agent: Agent
    _parts: Parts
    _slice: int

    def __init__(
        self,
        world: MDP | Env[Any, Any] | Run | None,
        rule: Rule | None = None,
        *,
        explore: Strategy | None = None,
        alpha: StepSize | None = None,
        policy: PolicyLike = None,
        initial: Values | None = None,
        start: Start = None,
        discount: float | None = None,
        max_steps: float | None = None,
        seed: int | None = None,
        paths: bool = False,
        explain: bool = False,
        resume: Run | None = None,
        **unknown: Never,
    ) -> None:
        if unknown:
            refuse_unknown(unknown, list(signature(Learner).parameters)[:-1], "Learner")
        if isinstance(world, Run):
            if resume is not None and resume is not world:
                raise ModelError("there are two runs to continue; give one, or a world and resume=")
            resume = world
            world = resume.model
        given: dict[str, Any] = {"rule": rule, "explore": explore, "policy": policy, "alpha": alpha}
        given |= {"start": start, "discount": discount, "max_steps": max_steps, "seed": seed}
        self.setup = set_up(world, **given) if resume is None else continued(resume, world, given)
        self._room = storage.FIRST_ROOM
        self._episode_log = storage.new_episode_log(
            paths if resume is None else resume.path_pairs is not None
        )
        self._snapshots: list[storage.SnapshotArrays] = []
        self._expected = 0  # steps
        self._build(initial)
        if explain:
            self._agent = self._agent._replace(observer=self._new_update_log())
        if resume is not None:
            if initial is not None or (paths and resume.path_pairs is None):
                raise ModelError(
                    "a continued run cannot be given initial values, or begin to keep paths; "
                    "start another with initial=run"
                )
            self._restore(resume)

    @property
    def episodes(self) -> int:
        """How many episodes are finished."""
        return int(self._agent.clock[EPISODES])

    @property
    def steps(self) -> int:
        return int(self._agent.clock[STEPS])

    @property
    def cut_episodes(self) -> int:
        """How many episodes were cut by a `max_steps` that was left to its default."""
        done, episode_log = self.episodes, self._episode_log
        cut = episode_log.lengths[:done][~episode_log.terminated[:done]] == self.setup.max_steps
        return int(np.count_nonzero(cut)) if self.setup.default_cap else 0

    @property
    def state(self) -> Any:
        """Where the next step begins. After an episode, that is the start of the next one."""
        while self._agent.clock[STATE] == NONE:
            self._run(loop.advance.interpreted, MAX_COUNT, self.steps)
        return self.setup.specification.states[int(self._agent.clock[STATE])]

    @property
    def is_compilable(self) -> bool:
        """False if an environment, or a part in plain Python, keeps the loop interpreted."""
        return self._parts.compilable

    @property
    def alpha(self) -> Any:
        """The step size. It can be set at any time, as can `explore`."""
        return self.setup.alpha

    @alpha.setter
    def alpha(self, alpha: Any) -> None:
        self.setup = replace(self.setup, alpha=checked_schedule(alpha, "alpha"))
        self._equip()

    @property
    def explore(self) -> Any:
        return self.setup.explore

    @explore.setter
    def explore(self, explore: Any) -> None:
        explore, followed = behaviour(self.setup.rule, explore, None, self.setup.specification)
        self.setup = replace(self.setup, explore=explore, followed=followed)
        self._equip()

    def advance(
        self, episodes: int | None = None, *, steps: int | None = None, time_limit: float | None = None
    ) -> None:
        """Finish so many more episodes, or take so many more steps, or use up the seconds: the first."""
        if steps is None and time_limit is None and (episodes is None or self.setup.max_steps == MAX_COUNT):
            raise ModelError("this might never end; give steps=, or episodes= and a finite max_steps")
        more = MAX_COUNT
        if episodes is not None:
            more = checked_count(episodes, "episodes", least=0, most=storage.MAX_EPISODES)
        last_episode = self.episodes + more
        last_step = self.steps + (MAX_COUNT if steps is None else checked_count(steps, "steps", least=0))
        self.expect(episodes, steps)
        deadline = None if time_limit is None else perf_counter() + time_limit
        while self.episodes < last_episode and self.steps < last_step:
            work = max(self._expected, self.steps) * (1 + getattr(self.setup.rule, "planning", 0))
            form = self._parts.form(loop.advance, work)
            began, before = perf_counter(), self.steps
            self._run(form, last_episode, min(last_step, before + self._slice))
            if self.steps - before == self._slice:
                self._slice = int(self._slice * min(16, SLICE / (perf_counter() - began))) + 1
            if deadline is not None and perf_counter() >= deadline:
                break

    def expect(self, episodes: int | None, steps: int | None) -> None:
        """Say how much work is coming, so that a long run is compiled from its first step."""
        guess = MAX_COUNT if episodes is None else episodes * min(TYPICAL_EPISODE, self.setup.max_steps)
        self._expected = max(self._expected, self.steps + (guess if steps is None else min(guess, steps)))

    def step(self, action: Any = None) -> Transition:
        """Take one step, with this action or else the learner's own choice, and tell what happened."""
        state, spec = self.state, self.setup.specification
        if action is not None:
            position, pairs = spec.actions.index(action), self._agent.pairs(int(self._agent.clock[STATE]))
            pair = next((pair for pair in pairs if spec.pair_actions[pair] == position), None)
            if pair is None:
                available = [spec.actions[spec.pair_actions[pair]] for pair in pairs]
                raise ModelError(f"state {state!r} has no action {action!r}, only {available}")
            self._agent.clock[NEXT_PAIR] = pair
        seen = StepObserver(self._agent.observer or self._new_update_log())
        self._run(loop.advance.interpreted, self.episodes + 1, self.steps + 1, seen)
        return Transition(
            state=state,
            action=spec.actions[int(spec.pair_actions[seen.step.pair])],
            reward=seen.reward,
            next_state=spec.states[seen.step.next_state],
            terminated=seen.terminated,
            truncated=self.episodes > seen.episode and not seen.terminated,
            updates=tuple(map(self._as_update, seen.rows)),
        )

    def last_updates(self, state: Any) -> list[Update]:
        """The latest update of a state's value, or of each of its Q-values that has had one."""
        update_log, position = self._agent.observer, self.setup.specification.states.index(state)
        if update_log is None:
            raise ModelError("make the learner with explain=True to keep its updates")
        rows = map(update_log.row, [position] if update_log.by_state else self._agent.pairs(position))
        return [self._as_update(row.tolist()) for row in rows if row[EPISODE]]

    def snapshot(self) -> None:
        """Add the present estimates to the run's snapshots."""
        self._snapshots.append(storage.SnapshotArrays(self.episodes, self.steps, *self._estimates()))

    def copy(self) -> Learner:
        """An independent learner at the same point."""
        return self.bookmark()()

    def bookmark(self) -> Callable[[], Learner]:
        """A function that makes copies of the learner as it is now. Bookmarks share the episodes' records."""
        run, observer = self.result(), deepcopy(self._agent.observer)
        kept = independent(run.model or self.setup.env, run.__dict__["_parts"])

        def reopen() -> Learner:
            world, parts = independent(*kept)
            twin = Learner(world, **parts, resume=run)
            twin._agent = twin._agent._replace(observer=deepcopy(observer))
            return twin

        return reopen

    def result(self) -> Run:
        """The run so far. It does not change as learning goes on."""
        setup, done = self.setup, self.episodes
        values, q = self._estimates()
        self._check_table()
        parts = {"rule": setup.rule, "explore": setup.explore, "alpha": setup.alpha}
        run = Run(
            model=setup.model,
            spaces=setup.spaces,
            episodes=done,
            steps=self.steps,
            values=values,
            pair_values=q,
            pair_visits=read_only(self._agent.visits.copy()),
            **storage.episode_log_fields(self._episode_log, done, self.steps),
            **storage.snapshot_fields(self._snapshots, values, q),
            **{name: "" if part is None else as_text(part, setup.model) for name, part in parts.items()},  # type: ignore[arg-type]
            followed=self._followed(),
            start=setup.start,
            discount=setup.discount,
            max_steps=setup.max_steps,
            seed=setup.seed,
            notes=cut_notes(self.cut_episodes, done, setup.max_steps),
            room=self._room,
            checkpoint=storage.checkpoint(self._agent, self._world, self._episode_log),
        )
        run.__dict__.update(specification=setup.specification, _parts=parts)
        return run

    def _build(self, initial: Any) -> None:
        setup, spec = self.setup, self.setup.specification
        seeds = np.random.SeedSequence(setup.seed)
        world_rng, exploration_rng, rng = map(
            SplitMix64, seeds.generate_state(3, np.uint64).astype(np.uint64).reshape(3, 1)
        )
        q, values = (spec.sign * table + 0.0 for table in first_estimates(setup, initial, seeds))
        self._first = None if type(setup.rule) in RULES else (q.copy(), values.copy())
        self._world: Any
        available: Any
        if setup.model is None:
            self._world = available = Environment(setup.env, spec, world_rng)
        else:
            self._world = simulator_of(setup.model, setup.start, world_rng)
            available = AvailableActions(read_only(spec.first_pair), read_only(spec.pair_actions))
        self._agent = Agent(
            q=q,
            values=values,
            visits=np.zeros(len(q), np.int64),
            familiarity=np.zeros(len(q)),
            memory=storage.new_memory(setup.rule, q, values, self._room),
            discount=setup.discount,
            sign=spec.sign,
            alpha=None,
            explore=None,
            level=np.zeros(1),
            available=available,
            ranking=new_ranking(spec, told_of_changes=setup.env is None and type(setup.rule) in RANKED),
            rng=rng,
            exploration_rng=exploration_rng,
            clock=np.array([0, 0, NONE, NONE], np.int64),
            observer=None,
        )
        self._equip()

    def _equip(self) -> None:
        """Hand the agent the rule, strategy and step size in the form that the loop takes."""
        setup = self.setup
        rule, explore = setup.rule, setup.explore
        if isinstance(rule, GreedyTD):
            rows = rule.model.transitions
            rule = rule._replace(model=type(rows)(*map(read_only, rows)))
        if explore is None:
            assert setup.followed is not None
            explore = Follow(
                read_only(setup.followed), alias_table(setup.specification.first_pair, setup.followed)
            )
        if setup.model is not None:
            available = AvailableActions if type(explore) in (*STRATEGIES, Follow) else CheckedActions
            self._agent = self._agent._replace(available=available(*self._agent.available))
        self._slice = 16  # steps in a call of the loop, which grows to last a SLICE
        self._parts = Parts(self._world, rule, explore, setup.alpha, self._agent.memory)
        _, self._rule, explore, alpha, remembered = self._parts.adopted
        self._agent = self._agent._replace(explore=explore, alpha=alpha, memory=remembered)

    def _run(self, form: Callable[..., Any], last_episode: int, last_step: int, seen: Any = None) -> None:
        """One call of the loop, which may stop early to be given more room."""
        self._episode_log = episode_log = storage.with_room(self._episode_log, self.episodes, self.steps)
        if is_full(self._rule, self._agent):
            self._resize(2 * self._room)
        agent = self._agent if seen is None else self._agent._replace(observer=seen)
        last_episode = min(last_episode, len(episode_log.returns))
        last_step = min(last_step, len(episode_log.pairs) or MAX_COUNT)
        form(self._world, self._rule, agent, episode_log, self.setup.max_steps, last_episode, last_step)

    def _resize(self, room: int) -> None:
        larger = storage.new_memory(self.setup.rule, self._agent.q, self._agent.values, room)
        self._room = room
        self._agent = self._agent._replace(memory=storage.moved(self._agent.memory, larger))

    def _restore(self, run: Run) -> None:
        most = max(self._room, len(run.checkpoint))
        self._resize(checked_count(run.room, "the run's room", least=self._room, most=most))
        self._episode_log = storage.restore(run, self._agent, self._world)
        self._snapshots = [
            storage.SnapshotArrays(then.episodes, then.steps, then.values, then.pair_values)
            for then in run.snapshots
        ]

    def _estimates(self) -> tuple[Floats, Floats | None]:
        """Copies of V and Q in the user's sign."""
        agent, spec, rule = self._agent, self.setup.specification, self.setup.rule
        if hasattr(rule, "look"):
            agent = agent._replace(q=agent.q.copy())
            self._parts.form(loop.look_everywhere, len(agent.q))(self._rule, agent)
        if not (np.isfinite(agent.q).all() and np.isfinite(agent.values).all()):
            raise ModelError(f"the estimates overflowed within {self.steps:,} steps; use a smaller alpha")
        q = agent.q if self.setup.env is None else np.where(self._world.available, agent.q, -np.inf)
        q = spec.sign * q + 0.0  # adding turns -0.0 into 0.0
        values = (
            spec.sign * agent.values + 0.0
            if learns_values(rule)
            else best_by_state(spec.first_pair, q, spec.sign)
        )
        return read_only(values), None if predicts(rule) else read_only(q)

    def _followed(self) -> Floats | None:
        if self.setup.env is None or not isinstance(self.setup.explore, Uniform):
            return self.setup.followed
        masks = self._world.available.reshape(-1, self._world.width)
        return (masks / masks.sum(axis=1, keepdims=True)).ravel()  # type: ignore[no-any-return]

    def _check_table(self) -> None:
        """Refuse a user's rule that has learnt in one table only, while the run would report the other."""
        if self._first is None:
            return
        rule, spec, (q, values) = self.setup.rule, self.setup.specification, self._first
        has_q = (self._agent.q != q)[~spec.terminal[spec.pair_states]].any()
        has_values = (self._agent.values != values)[~spec.terminal].any()
        if has_values and not (has_q or hasattr(rule, "learns_values")):
            raise ModelError(
                f"{type(rule).__name__} updates agent.values, but a run reports agent.q unless its rule "
                "says otherwise; add the method `def learns_values(self): return True`"
            )
        if has_q and not has_values and predicts(rule):
            raise ModelError(f"{type(rule).__name__} updates only agent.q; remove its method `learns_values`")

    def _new_update_log(self) -> UpdateLog:
        by_state = learns_values(self.setup.rule)
        estimates = self._agent.values if by_state else self._agent.q
        return UpdateLog(np.zeros((len(estimates) + 1) * COLUMNS), by_state)

    def _as_update(self, row: list[float]) -> Update:
        rule = self.setup.rule
        one_step = not isinstance(rule, MonteCarlo | ADP)
        return as_update(row, self.setup.specification, by_state=learns_values(rule), one_step=one_step)
