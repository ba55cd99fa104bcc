"""A model whose transitions are not all in this process's memory."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP, start_distribution
from mdpkit.model.names import Names
from mdpkit.model.types import Floats, read_only
from mdpkit.model.validation import checked_discount
from mdpkit.scale.blocks import Block


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Outline:
    """Names and settings, as in `MDP`. A saved result keeps only this much of such a model."""

    states: Names
    actions: Names
    discount: float | None = None
    minimize: bool = False
    given_start: Floats | None = None
    layout: Any = None

    def with_discount(self, discount: float | None) -> Self:
        """The same model with another discount."""
        return replace(self, discount=checked_discount(discount))

    def with_start(self, start: Any) -> Self:
        """The same model started from a state, a mapping from states to chances, or an array of them."""
        return replace(self, given_start=start_chances(start, self.states))

    @property
    def sign(self) -> float:
        return -1.0 if self.minimize else 1.0

    @cached_property
    def start(self) -> Floats:
        """The chance of starting in each state."""
        return self.stored().start if self.given_start is None else self.given_start

    @cached_property
    def outline(self) -> Outline:
        return Outline(**settings_of(self))

    def block_of(self, state: Any) -> Block:
        """One state's rows."""
        raise self._lacks_rows()

    def stored(self) -> MDP:
        """The whole model in memory."""
        raise self._lacks_rows()

    def __getattr__(self, name: str) -> Any:
        """The rest of what an `MDP` has comes from `stored`, so that code written for one takes this too."""
        if name.startswith("_") or not (hasattr(MDP, name) or name in MDP.__dataclass_fields__):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.stored(), name)

    def _lacks_rows(self) -> ModelError:
        return ModelError(
            "this needs the model's transitions, which are spread over MPI ranks or were not saved; "
            "load or make the whole model"
        )

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({len(self.states):,} states, {len(self.actions):,} actions, "
            f"discount={self.discount}, {'minimising cost' if self.minimize else 'maximising reward'})"
        )


def settings_of(model: Outline | MDP) -> dict[str, Any]:
    return {field.name: getattr(model, field.name) for field in fields(Outline)}


def start_chances(start: Any, states: Names) -> Floats | None:
    """As `start_distribution`, but a state may be given by its variables, and costs no memory."""
    if start is None or isinstance(start, list | np.ndarray) or start not in states:
        if isinstance(start, dict) and set(start) & set(getattr(states, "variables", ())):
            states.index(start)
        return start_distribution(start, states)
    chances = np.zeros(len(states))
    chances[states.index(start)] = 1.0
    return read_only(chances)
