"""The built-in rules, strategies and schedules, and the checks on their settings."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.learning.exploration import UCB, Curious, EpsilonGreedy, Optimistic, Softmax, Uniform
from mdpkit.learning.model_based import ADP, DynaQ
from mdpkit.learning.monte_carlo import MonteCarlo
from mdpkit.learning.schedules import Decay, ExponentialDecay, LinearDecay
from mdpkit.learning.temporal import TD, DoubleQLearning, ExpectedSarsa, GreedyTD, QLearning, Sarsa
from mdpkit.learning.traces import SarsaLambda, TDLambda
from mdpkit.model.mdp import MDP
from mdpkit.planning.settings import checked_count

RULES = (
    *(QLearning, Sarsa, ExpectedSarsa, DoubleQLearning, SarsaLambda, DynaQ, ADP, GreedyTD),
    *(MonteCarlo, TD, TDLambda),
)
STRATEGIES = (Curious, EpsilonGreedy, Softmax, UCB, Optimistic, Uniform)
SCHEDULES = (Decay, ExponentialDecay, LinearDecay)
PARTS: dict[str, Any] = {cls.__name__: cls for cls in (*RULES, *STRATEGIES, *SCHEDULES)}


class Span(NamedTuple):
    low: float
    high: float
    words: str


CHANCE = Span(0, 1, "a number from 0 to 1")
NOT_NEGATIVE = Span(0, 1e300, "a number, 0 or more")
POSITIVE = Span(5e-324, 1e300, "a positive number")
SPANS = {
    **dict.fromkeys(("alpha", "epsilon", "lam", "cutoff", "factor"), CHANCE),
    **dict.fromkeys(("bonus", "power", "delay", "start", "floor", "temperature"), NOT_NEGATIVE),
    **dict.fromkeys(("length", "patience"), POSITIVE),
    "value": Span(-1e300, 1e300, "a finite number"),
}


class Function:
    """A plain function of n as a schedule. It keeps the run interpreted."""

    def __init__(self, function: Callable[[int], float], name: str) -> None:
        self.function, self.name = function, name

    def at(self, n: int) -> float:
        return number(self.function(n), f"{self.name} at n = {n}", SPANS[self.name])

    def __repr__(self) -> str:
        return f"<function {getattr(self.function, '__name__', '')}>"


def checked_rule(rule: Any) -> Any:
    return _checked_part(rule, "rule", "update", "mk.QLearning()")


def checked_strategy(explore: Any) -> Any:
    return _checked_part(explore, "explore", "choose", "mk.EpsilonGreedy(0.1)")


def checked_schedule(value: Any, name: str) -> Any:
    """A number, a schedule or a function of n, for the setting called `name`."""
    if not hasattr(value, "at"):
        return Function(value, name) if callable(value) else number(value, name, SPANS[name])
    value = _checked_part(value, name, "at", "mk.Decay()")
    for n in (1, 2, 10, 1000):
        number(value.at(n), f"{name} at n = {n}", SPANS[name])
    return value


def number(value: Any, name: str, span: Span) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not span.low <= value <= span.high:  # type: ignore[operator]
        raise ModelError(f"{name} is {value!r}; it must be {span.words}")
    return float(value)


def _checked_part(part: Any, name: str, method: str, example: str) -> Any:
    if isinstance(part, type):
        raise ModelError(f"{name} is the class {part.__name__}; add brackets: {part.__name__}()")
    if isinstance(part, dict | set) or not hasattr(part, method):
        raise ModelError(f"{name} is {part!r}; it must be like {example}, with a method `{method}`")
    if type(part) not in PARTS.values():
        return part
    # One type for each field also means one compilation for each combination of parts.
    part = type(part)(*(_checked_field(field, value) for field, value in part._asdict().items()))
    if isinstance(part, Curious):
        number(part.floor, "floor", CHANCE)
    return part


def _checked_field(name: str, value: Any) -> Any:
    if name in ("epsilon", "temperature"):
        return checked_schedule(value, name)
    if name in ("planning", "tries"):
        return checked_count(value, name, least=0, most=1_000_000)
    if name in SPANS:
        return number(value, name, SPANS[name])
    if name == "model":
        if not isinstance(value, MDP):
            raise ModelError(f"GreedyTD was given {value!r}; it needs the model to look ahead in")
        return value
    if not isinstance(value, bool | np.bool_):
        raise ModelError(f"{name} is {value!r}; it must be True or False")
    return bool(value)
