"""A model as a Gymnasium environment."""

from typing import Any

from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.planning.settings import checked_count


def to_gymnasium(model: MDP, *, max_steps: int | None = None, render_mode: str | None = None) -> Any:
    """The model as a Gymnasium environment, whose episodes are truncated after `max_steps`, if given."""
    if not isinstance(model, MDP):
        raise ModelError(f"to_gymnasium takes an MDP, not a {type(model).__name__}")
    from mdpkit.formats.gym_env import make

    return make(model, None if max_steps is None else checked_count(max_steps, "max_steps"), render_mode)
