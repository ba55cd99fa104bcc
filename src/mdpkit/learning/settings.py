"""The built-in rules, strategies and schedules: the checks on their settings, and their form as text.

The text is the Python that makes the part, such as `SarsaLambda(lam=0.9)`. It is parsed, never run.
"""

import ast
import math
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mdpkit import registry
from mdpkit.errors import ModelError
from mdpkit.learning.exploration import Curious, Uniform
from mdpkit.learning.schedules import Decay, ExponentialDecay, LinearDecay
from mdpkit.learning.td import GreedyTD
from mdpkit.model.checks import checked_count
from mdpkit.model.mdp import MDP
from mdpkit.model.spaces import suggestion

RULES = tuple(entry.load() for entry in registry.RULES.values())
STRATEGIES = (*(entry.load() for entry in registry.STRATEGIES.values()), Uniform)
SCHEDULES = (Decay, ExponentialDecay, LinearDecay)
PARTS: dict[str, Any] = {cls.__name__: cls for cls in (*RULES, *STRATEGIES, *SCHEDULES)}


class Span(NamedTuple):
    low: float
    high: float
    words: str


PROBABILITY = Span(0, 1, "a number from 0 to 1")
NOT_NEGATIVE = Span(0, 1e300, "a number, 0 or more")
POSITIVE = Span(5e-324, 1e300, "a positive number")
SPANS = {
    **dict.fromkeys(("alpha", "epsilon", "lam", "cutoff", "factor"), PROBABILITY),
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
        number(part.floor, "floor", PROBABILITY)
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


MAX_TEXT = 1000


def as_text(part: Any, model: MDP | None = None) -> str:
    """What `from_text` reads, unless the part holds something of the user's own."""
    if isinstance(part, MDP):
        same = model is not None and part.probabilities is model.probabilities
        return "model" if same else "<another model>"
    if isinstance(part, int | float | Function):
        return repr(part)
    if type(part) in PARTS.values():
        fields = (f"{name}={as_text(value, model)}" for name, value in part._asdict().items())
        return f"{type(part).__name__}({', '.join(fields)})"
    return f"<{part!r}>" if isinstance(part, tuple) else f"<{type(part).__name__}>"


def from_text(text: str, name: str, model: MDP | None = None) -> Any:
    """A number or a part. Case, hyphens and empty brackets are optional: `q-learning` will do."""
    head, bracket, rest = text.strip().partition("(")
    if head[:1].isalpha():
        head = head.replace("-", "")
    try:
        if len(text) > MAX_TEXT:
            raise ValueError(f"it is over {MAX_TEXT} characters long")
        return _built(ast.parse(head + bracket + rest, mode="eval").body, model)
    except (SyntaxError, ValueError, TypeError) as error:
        reason = "it must be a number, or like Name(setting=0.5)" if type(error) is SyntaxError else error
        raise ModelError(f"{name} is {text[:MAX_TEXT]!r}: {reason}") from None


def _built(node: ast.expr, model: MDP | None) -> Any:
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    if not isinstance(call.func, ast.Name):
        try:
            return ast.literal_eval(node)
        except ValueError:
            raise SyntaxError from None
    word = registry.plain(call.func.id)
    if word in ("model", "inf"):
        return model if word == "model" else math.inf
    cls = next((cls for name, cls in PARTS.items() if name.casefold() == word), None)
    if cls is None:
        raise ValueError(f"there is no {call.func.id}{suggestion(word, PARTS)}")
    keywords = {str(keyword.arg): _built(keyword.value, model) for keyword in call.keywords}
    if cls is GreedyTD and not (call.args or keywords):
        return GreedyTD(model)
    return cls(*(_built(argument, model) for argument in call.args), **keywords)
