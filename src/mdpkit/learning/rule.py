"""What a learning rule is: a record with `update(agent, step)`, and any of the methods below."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeAlias

from mdpkit.jit import optional
from mdpkit.learning.agent import Agent, Experience
from mdpkit.learning.exploration import Curious, Uniform
from mdpkit.learning.schedules import Decay
from mdpkit.model.arrays import Floats


@optional
def learns_values(rule: Any) -> bool:
    """Whether the rule learns `agent.values` and not `agent.q`. Unless it can `look`, it only predicts."""
    return False


@optional
def is_on_policy(rule: Any) -> bool:
    """Whether the rule learns the value of its own behaviour, so that exploration should die away."""
    return False


@optional
def look(rule: Any, agent: Agent, state: int) -> None:
    """Fill in `agent.q` for a state, just before an action is chosen there."""


@optional
def finish(rule: Any, agent: Agent, step: Experience) -> None:
    """Called after the last `update` of an episode, whether it terminated or was cut short."""


@optional
def memory(rule: Any, q: Floats, values: Floats, room: int) -> Any:
    """A NamedTuple of new one-dimensional arrays, which the rule will find in `agent.memory`.

    Arrays whose need is not known ahead get `room` elements, and grow whenever the rule `is_full`.
    """
    return None


@optional
def is_full(rule: Any, agent: Agent) -> bool:
    """Whether the memory must grow before the next step."""
    return False


@optional
def default_alpha(rule: Any) -> Any:
    """The step size when the user gives none."""
    return Decay(power=0.8, delay=20.0)


@optional
def default_explore(rule: Any) -> Any:
    """The strategy when the user gives none."""
    if predicts(rule):
        return Uniform()
    return strategy_for([rule])


def strategy_for(rules: Iterable[Any]) -> Curious:
    """A strategy that suits all of these rules: its exploration dies away if any is on-policy."""
    return Curious(patience=100.0, floor=0.0) if any(map(is_on_policy, rules)) else Curious()


def predicts(rule: Any) -> bool:
    """Whether the rule estimates the values of a given policy, and cannot choose actions itself."""
    return learns_values(rule) and not hasattr(rule, "look")


class Rule(Protocol):
    """How estimates are updated."""

    def update(self, agent: Agent, step: Experience, /) -> None: ...


class Strategy(Protocol):
    """How actions are chosen."""

    def choose(self, agent: Agent, state: int, /) -> int: ...


class Schedule(Protocol):
    """A number that changes with a count."""

    def at(self, n: int, /) -> float: ...


StepSize: TypeAlias = float | Schedule | Callable[[int], float]
