"""A model from a Gymnasium environment that publishes its transition table."""

from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.model.names import Names
from mdpkit.model.transitions import from_transitions
from mdpkit.model.validation import as_floats
from mdpkit.worlds.grid import Cell, Grid
from mdpkit.worlds.layout import Layout

CHANGING_WRAPPERS = {"ActionWrapper", "ObservationWrapper", "RewardWrapper", "NormalizeReward"}


def from_gymnasium(env: Any, *, discount: float | None = None, **settings: Any) -> MDP:
    """The model in `env.unwrapped.P`, with its done flags and start distribution.

    `env` may be an id, with `settings` for `gymnasium.make`. A time limit is not part of the model:
    solve with `horizon=` to respect it.
    """
    if isinstance(env, str):
        env = make_env(env, settings)
    elif settings:
        raise ModelError(f"{', '.join(settings)} can be given only with an env's id")
    inner = getattr(env, "unwrapped", env)
    if not hasattr(inner, "P"):
        raise ModelError(f"{inner} has no transition table `P`; mk.learn can learn from its samples instead")
    _refuse_hidden_changes(env, inner)
    states, actions = _numbering(inner, "observation_space"), _numbering(inner, "action_space")
    state, action, probability, next_state, reward, done = _transitions(inner.P, states, actions).T

    # An env shows a terminal state as one whose every action stays there, pays nothing and is done.
    state, action = state.astype(np.int64), action.astype(np.int64)
    stays = (next_state == state) & (done != 0) & (reward == 0)
    kept = np.isin(state, state[~stays])
    limit = getattr(getattr(env, "spec", None), "max_episode_steps", None)
    start = getattr(inner, "initial_state_distrib", None)
    return from_transitions(
        Names(states),
        Names(actions, "action"),
        state=state[kept] - states.start,
        action=action[kept] - actions.start,
        next_state=next_state[kept].astype(np.int64) - states.start,
        probability=probability[kept],
        reward=reward[kept],
        ends=done[kept] != 0,
        start=None if start is None else np.asarray(start),
        discount=discount,
        layout=_lake(inner),
        notes=(f"the env cuts episodes at {limit} steps; horizon={limit} solves for that",) if limit else (),
    )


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


def _refuse_hidden_changes(env: Any, inner: Any) -> None:
    while env is not inner and hasattr(env, "env"):
        if CHANGING_WRAPPERS & {kind.__name__ for kind in type(env).__mro__}:
            raise ModelError(
                f"the wrapper {type(env).__name__} changes what the transition table says; "
                "pass env.unwrapped for the model without it"
            )
        env = env.env
    if getattr(inner, "fickle_passenger", False):
        raise ModelError("the transition table leaves out the fickle passenger; make the env without one")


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


def _numbering(env: Any, name: str) -> range:
    space = getattr(env, name, None)
    if not hasattr(space, "n") or np.ndim(space.n):  # type: ignore[union-attr]
        raise ModelError(f"the env's {name} is {space}; it must be Discrete")
    first = int(getattr(space, "start", 0))
    return range(first, first + int(space.n))  # type: ignore[union-attr]


def _transitions(table: Any, states: range, actions: range) -> Any:
    """A row of (state, action, probability, next state, reward, done) for each outcome."""
    rows = []
    for state in states:
        for action in actions:
            try:
                outcomes = [
                    (state, action, p, to, reward, done) for p, to, reward, done in table[state][action]
                ]
                if not outcomes or not all(
                    int(row[3]) == row[3] and int(row[3]) in states for row in outcomes
                ):
                    raise ValueError
            except (LookupError, TypeError, ValueError):
                raise ModelError(
                    f"state {state}, action {action}: the env's P must list (probability, next state, "
                    f"reward, done), with next states from {states[0]} to {states[-1]}"
                ) from None
            rows += outcomes
    return as_floats(rows, "the entries of the env's P")
