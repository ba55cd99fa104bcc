"""A model whose transitions are not all in this process's memory."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP, Specification
from mdpkit.scale.blocks import Block


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Outline(Specification):
    """Names and settings, as in `MDP`. A saved result keeps only this much of such a model."""

    @cached_property
    def outline(self) -> Outline:
        return Outline(**settings_of(self))

    def block_of(self, state: Any) -> Block:
        """One state's rows."""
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


def settings_of(model: Outline | MDP) -> dict[str, Any]:
    return {field.name: getattr(model, field.name) for field in fields(Outline)}
