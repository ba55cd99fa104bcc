"""A Gymnasium environment with discrete spaces, as a world for the episode loop."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.learning.agent import NOT_A_PAIR, SplitMix64
from mdpkit.model.arrays import read_only
from mdpkit.model.mdp import StateActionPairs
from mdpkit.model.spaces import ProductSpace, Space, ranges_of

MAX_PAIRS = 50_000_000


def spaces_of(env: Any) -> str:
    """An environment's two spaces, as text that a saved run can hold."""
    if not (hasattr(env, "observation_space") and hasattr(env, "action_space")):
        raise ModelError(
            f"cannot learn from a {type(env).__name__}; give an MDP, a Gymnasium environment or a run"
        )
    refuse_vector_env(env)
    return json.dumps([_shape(env.observation_space, "observation"), _shape(env.action_space, "action")])


def refuse_vector_env(env: Any) -> None:
    if hasattr(env, "num_envs"):
        raise ModelError(
            "this is a vector environment; give a single one, from gymnasium.make. "
            "To learn with several seeds at once, use mk.compare"
        )


def _shape(space: Any, what: str) -> dict[str, Any]:
    from gymnasium.spaces import Discrete, MultiDiscrete, Tuple

    tuples = isinstance(space, Tuple) or (isinstance(space, MultiDiscrete) and space.nvec.ndim == 1)
    parts = [space[axis] for axis in range(len(space))] if tuples else [space]
    if not all(isinstance(part, Discrete) for part in parts):
        raise ModelError(
            f"the {what} space is {space}; tables need Discrete, MultiDiscrete or a Tuple of Discrete, "
            f"so wrap the environment to put its {what}s in bins"
        )
    return {"tuples": tuples, "axes": [[int(part.start), int(part.start + part.n)] for part in parts]}


def specification_of(spaces: str) -> StateActionPairs:
    """An environment's states and actions, with every action in every state."""
    states, actions = map(_space, json.loads(spaces), ("state", "action"))
    pairs = math.prod(high - low for shape in json.loads(spaces) for low, high in shape["axes"])
    if pairs > MAX_PAIRS:
        raise ModelError(f"the environment has {pairs:,} state-action pairs; the limit is {MAX_PAIRS:,}")
    return StateActionPairs(
        states=states,
        actions=actions,
        first_pair=read_only(np.arange(0, pairs + 1, len(actions), dtype=np.uint32)),
        pair_actions=read_only(np.tile(np.arange(len(actions), dtype=np.int32), len(states))),
    )


def _space(shape: dict[str, Any], kind: str) -> Space:
    axes = tuple(range(low, high) for low, high in shape["axes"])
    return ProductSpace((), axes, kind) if shape["tuples"] else Space(axes[0], kind)


class Environment:
    """Both the world and the agent's available actions, since `info["action_mask"]` tells what is available.

    Each episode has a seed of its own, so a saved run can bring a fresh environment back to where it was.
    """

    def __init__(self, env: Any, spec: StateActionPairs, rng: SplitMix64) -> None:
        self.env, self.states, self.rng = env, spec.states, rng
        self.actions, self.width = list(spec.actions), len(spec.actions)
        self.specification, self.axes = spec, list(map(len, ranges_of(spec.actions)))
        if hasattr(env.action_space, "nvec"):
            self.actions = [np.array(action, env.action_space.dtype) for action in self.actions]
        self.available = np.ones(len(spec.pair_actions), bool)
        self.taken: list[int] = []  # the pairs of the latest episode
        self.masked_pairs: dict[int, list[int]] = {}  # by state, for those that came with a mask

    def begin(self, episode: int) -> tuple[int, bool]:
        observation, info = self.env.reset(seed=(int(self.rng.counter[0]) + episode) % 2**63)
        self.taken = []
        return self._see(observation, info, acts_next=True), False

    def take(self, pair: int) -> tuple[int, float, bool, float, bool]:
        observation, reward, terminated, truncated, info = self.env.step(self.actions[pair % self.width])
        self.taken.append(pair)
        if not math.isfinite(reward):
            raise ModelError(f"the environment paid {reward} in state {self.states[pair // self.width]!r}")
        if terminated and observation not in self.states:  # some end on a value outside their space
            return pair // self.width, float(reward), True, 0.0, False
        state = self._see(observation, {} if terminated else info, acts_next=not truncated)
        return state, float(reward), bool(terminated), 0.0, bool(truncated)

    def is_terminal(self, state: int) -> bool:
        return False  # only transitions are known to be

    def pairs(self, state: int) -> Sequence[int]:
        return self.masked_pairs.get(state) or range(state * self.width, (state + 1) * self.width)

    def action(self, pair: int) -> int:
        return pair % self.width

    def any_pair(self, state: int, rng: SplitMix64) -> int:
        pairs = self.pairs(state)
        return pairs[rng.below(len(pairs))]

    def check(self, state: int, pair: int) -> None:
        if pair in self.pairs(state):
            return
        if pair not in range(state * self.width, (state + 1) * self.width):
            raise ModelError(NOT_A_PAIR)
        raise ModelError(
            f"{self.specification.describe_pair(pair)}: the environment's action_mask forbids it; "
            'give a policy that keeps to the allowed actions, such as "uniform"'
        )

    def return_to(self, episode: int, taken: list[int]) -> int:
        """Play an unfinished episode again, and give the state that it reaches."""
        state, _ = self.begin(episode)
        for pair in taken:
            state, *_ = self.take(pair)
        return state

    def offer(self, state: int, mask: Any) -> None:
        first = state * self.width
        self.available[first : first + self.width] = mask
        self.masked_pairs[state] = (first + np.flatnonzero(mask)).tolist()

    def _see(self, observation: Any, info: dict[str, Any], *, acts_next: bool) -> int:
        state = self.states.find(observation)
        if state is None:
            raise ModelError(f"the environment gave {observation!r}, which is outside its observation space")
        if info.get("action_mask") is None:
            return state
        mask, first = self._flat(info["action_mask"]), state * self.width
        if state not in self.masked_pairs and any(mask):
            self.offer(state, mask)
        elif acts_next and mask != self.available[first : first + self.width].tolist():
            if not any(mask):
                raise ModelError(
                    f"the action_mask of observation {observation!r} allows no action; "
                    "have the environment terminate there"
                )
            raise ModelError(
                f"the action_mask of observation {observation!r} has changed, so the observation is not the "
                "whole state; add what the mask depends on to the observation, as with a Tuple space"
            )
        return state

    def _flat(self, mask: Any) -> list[Any]:
        """A flag for each action.

        Like `EnvSpace.sample`, a product of spaces takes a mask for each factor.
        """
        factors = mask if isinstance(mask, tuple | list) and any(map(np.ndim, mask)) else [mask]
        shapes = [np.shape(factor) for factor in factors]
        if shapes == [(self.width,)] or shapes == [(size,) for size in self.axes]:
            flags: list[Any] = reduce(np.multiply.outer, map(np.asarray, factors)).ravel().tolist()
            if set(flags) <= {0, 1}:
                return flags
        raise ModelError(
            f"the action_mask is {mask!r}; it must have a 0 or a 1 for each of the {self.width} actions, "
            "or be a tuple with such a mask for each part of an action"
        )
