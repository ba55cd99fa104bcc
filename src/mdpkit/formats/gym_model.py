"""A model from a Gymnasium environment that publishes its transition table."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.formats.gym_wrappers import publisher, start_of, time_limit
from mdpkit.model.mdp import MDP
from mdpkit.model.names import Names
from mdpkit.model.parsing import start_distribution
from mdpkit.model.transitions import from_transitions
from mdpkit.model.types import Flags, Floats, Integers
from mdpkit.model.validation import as_floats
from mdpkit.planning.evaluation import reachable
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
    acts = reachable(moves, start)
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


def _numbering(env: Any, name: str) -> Names:
    space = getattr(env, name, None)
    if not hasattr(space, "n") or np.ndim(space.n):  # type: ignore[union-attr]
        raise ModelError(f"the env's {name} is {space}; it must be Discrete")
    first = int(getattr(space, "start", 0))
    kind = "action" if name == "action_space" else "state"
    return Names(range(first, first + int(space.n)), kind)  # type: ignore[union-attr]


def _bare_table(table: Any) -> tuple[Names, Names, Floats]:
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


def _names(keys: list[Any], kind: str) -> Names:
    """Numbers are put in order, as a space has them."""
    are_numbers = all(isinstance(key, int | np.integer) for key in keys)
    return Names(sorted(map(int, keys)) if are_numbers else keys, kind)


def _transitions(table: Any, states: Names, actions: Names, available: Mapping[Any, Any]) -> Floats:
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
