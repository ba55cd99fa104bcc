"""A model from a Gymnasium environment that publishes its transition table."""

from collections.abc import Mapping
from inspect import getattr_static
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.learning.environment import refuse_vector_env
from mdpkit.model.arrays import Flags, Floats, Integers
from mdpkit.model.assembly import from_transitions
from mdpkit.model.graph import Graph, reachable
from mdpkit.model.mdp import MDP
from mdpkit.model.parsing import start_distribution
from mdpkit.model.spaces import Space
from mdpkit.model.validation import as_floats
from mdpkit.worlds.grid import Cell, Grid
from mdpkit.worlds.layout import Layout


def from_gymnasium(env: object, *, discount: float | None = None, **settings: object) -> MDP:
    """The model in an environment's transition table `P`, with its done flags and start distribution.

    A time limit is not part of the model: solve with `horizon=` to respect it.

    Parameters
    ----------
    env : gymnasium.Env, str or mapping
        An environment, its id, or the table itself, where `P[state][action]` lists tuples of
        (probability, next state, reward, done). A wrapper that may depart from the table is refused.
    discount : float, optional
    **settings
        For `gymnasium.make`, with an id.

    Examples
    --------
    >>> from_gymnasium("CliffWalking-v1", discount=0.99).available(47)  # the goal is terminal
    []
    """
    if isinstance(env, str):
        env = make_env(env, settings)
    elif settings:
        raise ModelError(f"{', '.join(settings)} can be given only with an env's id")
    if isinstance(env, Mapping | list | tuple):
        owner, (states, actions, rows) = None, _bare_table(env)
    else:
        owner = publisher(env)
        states, actions = _numbering(owner, "observation_space"), _numbering(owner, "action_space")
        rows = _transitions(owner.P, states, actions, dict.fromkeys(states, actions))
    state, action, probability, next_state, reward, done = rows.T
    state, action, next_state = (column.astype(np.int64) for column in (state, action, next_state))
    ends, published = done != 0, start_of(owner)
    start = None if published is None else start_distribution(np.asarray(published), states)

    # Most envs show a terminal state as one whose every action stays there, pays nothing and is done.
    kept = np.isin(state, state[(next_state != state) | ~ends | (reward != 0)])
    if start is not None and np.isin(next_state[ends], state[kept]).any():
        possible = probability > 0
        kept &= ~_only_ended_in(state[possible], next_state[possible], ends[possible], start)[state]
    limit = time_limit(env)
    return from_transitions(
        states,
        actions,
        state=state[kept],
        action=action[kept],
        next_state=next_state[kept],
        probability=probability[kept],
        reward=reward[kept],
        ends=ends[kept],
        start=None if published is None else np.asarray(published),
        discount=discount,
        layout=_lake(owner),
        notes=(f"the env cuts episodes at {limit} steps; horizon={limit} solves for that",) if limit else (),
    )


def _only_ended_in(state: Integers, next_state: Integers, ends: Flags, start: Floats) -> Flags:
    """The states in which an episode can end but never act, whatever their own rows of the table say."""
    from scipy import sparse

    moves = sparse.csr_array((np.ones((~ends).sum()), (state[~ends], next_state[~ends])), (len(start),) * 2)
    acts = reachable(Graph.of_matrix(moves), start)
    return np.isin(np.arange(len(start)), next_state[ends & acts[state]]) & ~acts


def make_env(name: str, settings: dict[str, Any]) -> Any:
    try:
        import gymnasium
    except ImportError:
        raise ModelError("this needs Gymnasium: pip install 'mdpkit[gymnasium]'") from None
    try:
        return gymnasium.make(name, **settings)
    except KeyError as error:
        raise ModelError(f"cannot make {name}: it does not know {error}") from None
    except (gymnasium.error.Error, TypeError) as error:
        raise ModelError(f"cannot make {name}: {error}") from None


def _lake(env: Any) -> Layout | None:
    """FrozenLake's map, for drawing. Its states are already in reading order."""
    if type(env).__name__ != "FrozenLakeEnv":
        return None
    rows = [b"".join(row).decode().replace("F", ".") for row in env.desc]
    ice = next(
        (moves[0] for moves in env.P.values() if len(moves[0]) == 3), None
    )  # sideways, ahead, sideways
    legend = {"H": Cell(name="hole", terminal=True)}
    grid = Grid(map="\n".join(rows), legend=legend, slip=0.0 if ice is None else 1 - ice[1][0])
    return Layout(grid, ("left", "down", "right", "up"))


def _numbering(env: Any, name: str) -> Space:
    space = getattr(env, name, None)
    if not hasattr(space, "n") or np.ndim(space.n):  # type: ignore[union-attr]
        raise ModelError(f"the env's {name} is {space}; it must be Discrete")
    first = int(getattr(space, "start", 0))
    kind = "action" if name == "action_space" else "state"
    return Space(range(first, first + int(space.n)), kind)  # type: ignore[union-attr]


def _bare_table(table: Any) -> tuple[Space, Space, Floats]:
    """With no spaces to go by, the table's keys are the states and their available actions."""
    available = {state: _keys(table[state]) for state in _keys(table)}
    states = _names(list(available), "state")
    actions = _names(list(dict.fromkeys(action for keys in available.values() for action in keys)), "action")
    if not actions:
        raise ModelError("the table has no actions; P[state][action] must list the outcomes of each")
    return states, actions, _transitions(table, states, actions, available)


def _keys(level: Any) -> list[Any]:
    if not isinstance(level, Mapping | list | tuple):
        raise ModelError(
            f"P[state] is a {type(level).__name__}; give a dict by action, or use mk.from_arrays"
        )
    return list(level if isinstance(level, Mapping) else range(len(level)))


def _names(keys: list[Any], kind: str) -> Space:
    """Numbers are put in order, as a space has them."""
    are_numbers = all(isinstance(key, int | np.integer) for key in keys)
    return Space(sorted(map(int, keys)) if are_numbers else keys, kind)


def _transitions(table: Any, states: Space, actions: Space, available: Mapping[Any, Any]) -> Floats:
    """A row of (state, action, probability, next state, reward, done) for each outcome, by position."""
    rows, positions = [], {state: position for position, state in enumerate(states)}
    for state in states:
        for action in available[state]:
            pair = positions[state], actions.index(action)
            try:
                outcomes = [(*pair, p, positions[to], pay, done) for p, to, pay, done in table[state][action]]
                if not outcomes:
                    raise ValueError
            except (LookupError, TypeError, ValueError):
                raise ModelError(
                    f"state {state!r}, action {action!r}: the table P must list (probability, next state, "
                    f"reward, done), with next states among {states}"
                ) from None
            rows += outcomes
    return as_floats(rows, "the entries of the table P")


PACKAGES = ("gymnasium", "gym")
# The classes whose `step` and `reset` pass on actions, observations, rewards and terminations unchanged.
TRANSPARENT = {
    *("Wrapper", "OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "Autoreset"),
    *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering"),
}


def publisher(env: Any) -> Any:
    """The env or wrapper whose table `P` says what `env` does. It is an error if there is none."""
    refuse_vector_env(env)
    layers = _layers(env)
    owners = [layer for layer in layers if getattr_static(layer, "P", None) is not None]
    if not owners:
        raise ModelError(
            f"{layers[-1]} has no transition table `P`; mk.learn can learn from its samples instead"
        )
    *_, owner = (layer for layer in owners if layer.P is owners[0].P)  # the others only pass it on
    for wrapper in layers[: layers.index(owner)]:
        if not (_is_transparent(wrapper.step) and _is_transparent(wrapper.reset)):
            inner = "env.unwrapped" if owner is layers[-1] else f"the {type(owner).__name__} inside it"
            raise ModelError(
                f"the wrapper {type(wrapper).__name__} may change what the transition table says; pass "
                f"{inner} for the model without it, give the wrapper a table `P` of its own, "
                "or learn from its samples with mk.learn(env)"
            )
    if owner is layers[-1]:
        _refuse_changed_env(owner)
    return owner


def start_of(env: Any) -> Any:
    """The published start distribution, unless a wrapper's `reset` hides it."""
    for layer in _layers(env):
        if hasattr(layer, "initial_state_distrib"):
            return layer.initial_state_distrib
        if not _is_transparent(getattr(layer, "reset", None)):
            break
    return None


def time_limit(env: Any) -> int | None:
    """The steps after which the first of the `TimeLimit` wrappers truncates an episode."""
    return min(filter(None, (getattr(each, "_max_episode_steps", 0) for each in _layers(env))), default=None)


def _layers(env: Any) -> list[Any]:
    """From the outermost wrapper to the env itself."""
    is_wrapper = hasattr(env, "env") and getattr(env, "unwrapped", env) is not env
    return [env, *_layers(env.env)] if is_wrapper else [env]


def _is_transparent(method: Any) -> bool:
    return _is_gymnasiums(method) and method.__qualname__.partition(".")[0] in TRANSPARENT


def _is_gymnasiums(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).partition(".")[0] in PACKAGES


def _refuse_changed_env(env: Any) -> None:
    if getattr(env, "fickle_passenger", False):
        raise ModelError("the transition table leaves out the fickle passenger; make the env without one")
    base = next(
        (cls for cls in type(env).__mro__ if _is_gymnasiums(cls) and ".envs." in cls.__module__), None
    )
    if base is not None and not (_is_gymnasiums(env.step) and _is_gymnasiums(env.reset)):
        raise ModelError(
            f"this env replaces the `step` or `reset` of {base.__name__}, which its transition table "
            "describes; if the table is still right, use mk.from_gymnasium(env.unwrapped.P).with_start(...), "
            "or else learn from its samples with mk.learn(env)"
        )
