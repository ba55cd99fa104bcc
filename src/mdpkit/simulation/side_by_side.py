"""Simulate a model that is too large to store: many episodes side by side, one step of each at a time.

`rollout` takes one step at a time within a cached kernel, which cannot call a user's compiled functions.
Here they are called once for a whole batch of states.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, Indices, Integers
from mdpkit.model.blocks import TransitionBlock
from mdpkit.model.dynamics import Dynamics
from mdpkit.model.mdp import NO_ACTION
from mdpkit.model.parsing import state_mask
from mdpkit.model.policy import ByPeriod, Policy, PolicyLike, UniformPolicy, as_policy
from mdpkit.model.storing import room_for
from mdpkit.simulation import rollout
from mdpkit.simulation.result import STOPPED, TERMINATED, TRUNCATED, Simulation
from mdpkit.simulation.rollout import Settings, long_enough

WORTH_STORING = 5_000_000  # states times actions times events
BATCH_WORK = 2_000_000


def simulate(model: Dynamics, policy: PolicyLike, settings: Settings) -> Simulation:
    if len(model.states) * len(model.actions) * len(model.function.events) <= WORTH_STORING:
        return replace(rollout.simulate(model.stored(), policy, settings), model=model)

    policy, model = (
        as_policy(model, policy),
        model if settings.start is None else model.with_start(settings.start),
    )
    batch = max(1, BATCH_WORK // (len(model.function.events) * len(model.actions)))

    def run(episodes: int, max_steps: int, seed: int) -> Simulation:
        fitting = min(episodes, rollout.PATH_ROOM // (max_steps + 1))
        kept = fitting if settings.paths is None else episodes * settings.paths
        walk = _Walk(model, policy, settings.until, episodes, kept, seed)
        for low in range(0, episodes, batch):
            walk.run(
                np.arange(low, min(episodes, low + batch)),
                max_steps,
                policy if isinstance(policy, ByPeriod) else None,
            )
        return walk.result(seed, max_steps)

    return long_enough(run, model, policy.horizon, settings)


class _Walk:
    def __init__(self, model: Dynamics, policy: Any, until: Any, episodes: int, kept: int, seed: int) -> None:
        self.model, self.kept, self.rng = model, kept, np.random.default_rng(seed)
        self.decide, self.stops = (
            partial(_sampled, policy, self.rng),
            state_mask(model.states, until, "until"),
        )
        self.states = self.rng.choice(len(model.states), episodes, p=model.start).astype(np.uint32)
        self.returns, self.discounted = np.zeros(episodes), np.zeros(episodes)
        self.lengths, self.endings = np.zeros(episodes, np.int64), np.zeros(episodes, np.int8)
        self.visits = np.zeros(len(model.states), np.int64)
        self.noted, self.notes = (
            0,
            [(np.zeros(0, int), np.zeros(0, np.uint32), np.zeros(0, np.int32), np.zeros(0))],
        )

    def run(self, live: Integers, max_steps: int, plan: ByPeriod | None) -> None:
        model, weight = self.model, 1.0
        block = room_for(model.function, len(live), one_action=True, exact=True)
        for step in range(max_steps + 1):
            states = self.states[live]
            np.add.at(self.visits, states, 1)
            ended, stopped = model.are_terminal(states), self.stops[states]
            if (over := ended | stopped | (step == max_steps)).any():
                self.lengths[live[over]] = step
                self.endings[live[over]] = np.where(ended, TERMINATED, np.where(stopped, STOPPED, TRUNCATED))[
                    over
                ]
                final = plan.terminal_values[states] if plan and step == plan.horizon else np.zeros(len(live))
                self._record(live[over], np.full(over.sum(), NO_ACTION, np.int32), final[over], weight)
                live, states = live[~over], states[~over]
                if not len(live):
                    return
            actions = self.decide(states, step).astype(np.int32)
            entries = self._drawn(block, states, actions)
            self._record(live, actions, block.transition_rewards[entries], weight)
            self.states[live] = block.next_states[entries]
            weight *= 1.0 if model.discount is None else model.discount

    def result(self, seed: int, max_steps: int) -> Simulation:
        episodes, states, actions, rewards = map(np.concatenate, zip(*self.notes, strict=True))
        order = np.argsort(episodes, kind="stable")
        return Simulation(
            model=self.model,
            seed=seed,
            max_steps=max_steps,
            returns=self.returns,
            discounted_returns=self.discounted,
            lengths=self.lengths,
            endings=self.endings,
            last_states=self.states,
            visits=self.visits,
            first_in_path=np.concatenate(([0], np.cumsum(self.lengths[: self.kept] + 1))),
            path_states=states[order],
            path_actions=actions[order],
            path_rewards=rewards[order],
        )

    def _drawn(self, block: TransitionBlock, states: Indices, actions: Integers) -> Integers:
        """One transition of each state's action, as an entry of the block."""
        self.model.function.write(block, states, actions)
        if block.first_pair[len(states)] < len(states):
            at = int(np.diff(block.first_pair[: len(states) + 1]).argmin())
            name = self.model.states[states[at]]
            taken = "no action" if actions[at] < 0 else repr(self.model.actions[actions[at]])
            raise ModelError(
                f"the policy takes {taken} in state {name!r}, which has {self.model.available(name)}"
            )
        first = block.first_transition[: len(states) + 1].astype(np.intp)
        # Each row sums to 1, so row i covers the stretch from i to i + 1 of the running total.
        points = np.arange(len(states)) + self.rng.random(len(states))
        entries = block.probabilities[: first[-1]].cumsum().searchsorted(points, side="right")
        return entries.clip(first[:-1], first[1:] - 1)

    def _record(self, episodes: Integers, actions: Integers, rewards: Floats, weight: float) -> None:
        self.returns[episodes] += rewards
        self.discounted[episodes] += weight * rewards
        if count := int(episodes.searchsorted(self.kept)):
            self.notes.append(
                (episodes[:count], self.states[episodes[:count]], actions[:count], rewards[:count])
            )
            self.noted += count
            if self.noted > rollout.MAX_PATH_ROOM:
                raise ModelError(
                    "the paths are too long to keep; run fewer episodes, or leave out paths=True"
                )


def _sampled(policy: Policy, rng: np.random.Generator, states: Indices, step: int) -> Integers:
    """An action for each of these states."""
    policy, model = policy.at(step), policy.model
    if isinstance(policy, UniformPolicy):
        return _any_action(model, states, rng)  # type: ignore[arg-type]
    if policy.actions is not None:
        actions = policy.actions[states]
        for at in np.flatnonzero(actions >= len(model.actions))[:1]:
            raise policy.unavailable(states[at], actions[at])
        return actions
    choices = map(policy.checked_choice, states.tolist())
    return np.array([among[0] if len(among) == 1 else rng.choice(among, p=p) for among, p in choices])


def _any_action(model: Dynamics, states: Indices, rng: np.random.Generator) -> Integers:
    block = room_for(model.function, len(states))
    model.function.write(block, states)
    return block.pair_actions[rng.integers(block.first_pair[:-1], block.first_pair[1:])]
