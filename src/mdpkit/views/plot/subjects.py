"""What there is to draw in each kind of result."""

from typing import Any, TypeAlias

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Flags, Floats
from mdpkit.model.display import Displayed
from mdpkit.model.mdp import NO_ACTION, Specification
from mdpkit.model.parsing import aligned
from mdpkit.model.policy import as_policy
from mdpkit.model.validation import as_floats
from mdpkit.planning.results import Solution, ValueFunction

Subject: TypeAlias = Displayed | Specification  # a model or a result

DETAILED = 64  # cells across, up to which each has its own arrow or outline


def model_of(subject: Any) -> Specification:
    """The MDP behind a model or a result: for a POMDP, its hidden process."""
    model = (
        subject.specification if isinstance(subject, ValueFunction) else getattr(subject, "model", subject)
    )
    if not isinstance(model := getattr(model, "mdp", model), Specification):
        raise ModelError(
            f"cannot draw a {type(subject).__name__}; give a result, or a model and then the numbers"
        )
    return model


def source_of(subject: Any, given: Any) -> tuple[Any, Any]:
    """The result and the array to draw from. A result given after a model is drawn on that model."""
    if not isinstance(given, Displayed):
        return subject, given
    if list(model_of(given).states) != list(model_of(subject).states):
        raise ModelError(f"this {type(given).__name__} has other states than the model, or another order")
    return given, None


def by_state(subject: Any, given: Any, attribute: str) -> Floats:
    """The numbers given, which may be a result's, or else the subject's own."""
    states = model_of(subject).states
    subject, given = source_of(subject, given)
    if given is None and (given := getattr(subject, attribute, None)) is None:
        raise ModelError(
            f"a {type(subject).__name__} has no {attribute.replace('_', ' ')}; "
            "give a result that has, or a number for each state"
        )
    numbers = as_floats(aligned(given, "the numbers to draw", states), "the numbers to draw")
    if numbers.shape != (len(states),):
        raise ModelError(f"the numbers have shape {numbers.shape}, but there are {len(states):,} states")
    return numbers


def has_policy(subject: Any) -> bool:
    return getattr(subject, "policy", None) is not None


def chosen_pairs(subject: Any, policy: Any = None) -> Flags:
    """The pairs that a policy takes, or that tie with those. A grid too large for that shows no ties."""
    model = model_of(subject).pairs
    if policy is None and not has_policy(subject):
        raise ModelError(f"this {type(subject).__name__} has no policy; give a solution, or a policy too")
    chosen: Flags
    if policy is not None:
        chosen = as_policy(model, policy).at(0).probabilities > 0
    elif model.layout is not None and max(model.layout.shape) > DETAILED:
        chosen = as_policy(model, subject).at(0).probabilities > 0
    elif isinstance(subject, Solution):
        chosen = _best_pairs(subject)
    elif hasattr(subject, "greedy_pairs") and not getattr(subject, "kind", "").startswith("evaluat"):
        chosen = subject.greedy_pairs
    else:
        chosen = as_policy(model, subject).at(0).probabilities > 0
    acting: Flags = model.pair_actions != NO_ACTION
    return chosen & acting


def _best_pairs(solution: Solution) -> Flags:
    if solution.converged:
        return solution.optimal_pairs
    # A loose bound rules nothing out, and would make every action look tied.
    model = solution.model.pairs
    return solution.greedy_pairs | (model.pair_actions == solution.policy[model.pair_states])  # type: ignore[no-any-return]


def value_word(model: Specification) -> str:
    return "cost" if model.minimize else "value"


def state_columns(model: Specification) -> dict[str, Any]:
    if model.layout is None:
        return {"state": model.states}
    x, y = positions(model)
    return {"state": model.states, "x": x, "y": y}


def positions(model: Specification, states: Any = slice(None)) -> tuple[Any, Any]:
    """The x and y of a grid's states."""
    x, y = model.layout.coordinates(model.layout.cells[states].astype(np.int64))
    return x, y
