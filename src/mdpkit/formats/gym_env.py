"""A model as a Gymnasium environment."""

from typing import Any, ClassVar

import gymnasium
import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.simulation.sampling import draw_start, draw_transition, sampler_of, terminal_value


class ModelEnv(gymnasium.Env[int, int]):
    """Observations and actions are positions in `model.states` and `model.actions`.

    Agents maximise, so costs are paid as negative rewards. The last reward includes the discounted
    value of the terminal state. `info["action_mask"]` marks the available actions. Any other is replaced
    by a random available one, which unlike staying put cannot be better than the best real action.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["ansi"], "render_fps": 4}  # type: ignore[misc]

    def __init__(self, model: MDP, render_mode: str | None = None) -> None:
        if render_mode not in (None, "ansi"):
            raise ModelError(f"render_mode is {render_mode!r}; it must be 'ansi' or None")
        self.model, self.render_mode = model, render_mode
        self.observation_space = gymnasium.spaces.Discrete(len(model.states))  # type: ignore[assignment]
        self.action_space = gymnasium.spaces.Discrete(len(model.actions))  # type: ignore[assignment]
        self.state: int | None = None
        self._sampler, self._over = sampler_of(model), False
        self._discount = 1.0 if model.discount is None else model.discount

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """`options={"start": name}` picks the first state."""
        super().reset(seed=seed)
        if options and "start" in options:
            self.state = self.model.states.index(options["start"])
        else:
            self.state = int(draw_start(self._sampler, self.np_random))
        self._over = False
        return self.state, self._info(self.state)

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        model, state = self.model, self.state
        if state is None:
            raise gymnasium.error.ResetNeeded("call reset before step")
        if not self.action_space.contains(action):
            raise ModelError(f"the action is {action!r}; it must be from 0 to {len(model.actions) - 1}")
        if self._over or model.terminal[state]:  # a start may be terminal, and is then paid once
            final, self._over = 0.0 if self._over else terminal_value(self._sampler, state), True
            return state, float(model.sign * final), True, False, self._info(state)
        pairs = model.pairs_of(state)
        available = model.pair_actions[pairs].tolist()
        choice = available.index(action) if action in available else self.np_random.integers(len(available))
        arrived, reward, ended, final = draw_transition(self._sampler, pairs.start + choice, self.np_random)
        self.state, self._over = int(arrived), bool(ended)
        paid = float(model.sign * (reward + self._discount * final)) + 0.0
        return self.state, paid, self._over, False, self._info(self.state) | {"action": available[choice]}

    def render(self) -> Any:
        """The name of the present state."""
        return None if self.render_mode is None or self.state is None else str(self.model.states[self.state])

    def _info(self, state: int) -> dict[str, Any]:
        mask = np.full(len(self.model.actions), self.model.terminal[state], np.int8)
        mask[self.model.pair_actions[self.model.pairs_of(state)]] = 1
        return {"action_mask": mask}


def make(model: MDP, max_steps: int | None, render_mode: str | None) -> gymnasium.Env[int, int]:
    """The environment, with the `spec` from which Gymnasium makes more like it."""
    spec = gymnasium.envs.registration.EnvSpec("mdpkit/Model-v0", f"{__name__}:ModelEnv", order_enforce=False)
    return gymnasium.make(
        spec, max_episode_steps=max_steps, disable_env_checker=True, model=model, render_mode=render_mode
    )
