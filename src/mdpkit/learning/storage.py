"""Grow a learner's arrays, and carry them into a `Run` and back."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpkit.errors import ModelError
from mdpkit.learning.agent import EPISODES, NEXT_PAIR, NONE, STATE, STEPS, Agent
from mdpkit.learning.environment import Environment
from mdpkit.learning.loop import EpisodeLog
from mdpkit.learning.model_based import LearntModel
from mdpkit.learning.monte_carlo import Episode
from mdpkit.learning.results import Run
from mdpkit.learning.rule import memory
from mdpkit.learning.traces import Traces
from mdpkit.model.arrays import Floats, read_only

FIRST_ROOM = 1024
MAX_EPISODES = 100_000_000  # 2 GB
MAX_PATH_STEPS = 125_000_000  # 2 GB
BY_EPISODE = ("starts", "returns", "lengths", "terminated")  # an episode log's arrays, as a run names them
BY_STEP = ("path_pairs", "path_rewards", "path_states")
TYPES = (np.uint32, np.float64, np.int64, np.bool_, np.uint32, np.float64, np.uint32)


class SnapshotArrays(NamedTuple):
    episodes: int
    steps: int
    values: Floats
    pair_values: Floats | None


def new_episode_log(paths: bool, episodes: int = FIRST_ROOM, steps: int = FIRST_ROOM) -> EpisodeLog:
    sizes = [episodes] * len(BY_EPISODE) + [steps if paths else 0] * len(BY_STEP)
    return EpisodeLog(*map(np.zeros, sizes, TYPES))


def with_room(episode_log: EpisodeLog, episodes: int, steps: int) -> EpisodeLog:
    """The episode log, or a larger one if it is full."""
    paths = len(episode_log.pairs) > 0
    if episodes < len(episode_log.returns) and not (paths and steps >= len(episode_log.pairs)):
        return episode_log
    if episodes > MAX_EPISODES or (paths and steps > MAX_PATH_STEPS):
        raise ModelError(
            f"a run holds at most {MAX_EPISODES:,} episodes, and {MAX_PATH_STEPS:,} steps of paths; "
            "start another with initial=run"
        )
    sizes = max(len(episode_log.returns), 2 * episodes), max(len(episode_log.pairs), 2 * steps)
    return moved(episode_log, new_episode_log(paths, *sizes))  # type: ignore[no-any-return]


def new_memory(rule: Any, q: Floats, values: Floats, room: int) -> Any:
    made = memory(rule, q, values, room)
    fits = hasattr(made, "_fields") and all(isinstance(a, np.ndarray) and a.ndim == 1 for a in made)
    if not (fits or made is None):
        raise ModelError(f"{type(rule).__name__}.memory must return a NamedTuple of one-dimensional arrays")
    return made


def moved(old: Any, larger: Any) -> Any:
    """A record of `old`'s type, with its contents at the front of `larger`'s arrays."""
    if old is None:
        return None
    for source, target in zip(old, larger, strict=True):
        target[: len(source)] = source
    return type(old)(*larger)


def episode_log_fields(episode_log: EpisodeLog, episodes: int, steps: int) -> dict[str, Any]:
    """Views will do, since what is finished is never written again."""
    arrays: tuple[Any, ...] = episode_log
    fields = dict(zip(BY_EPISODE + BY_STEP, map(read_only, arrays), strict=True))
    by_step = {name: fields[name][:steps] if len(episode_log.pairs) else None for name in BY_STEP}
    return {name: fields[name][:episodes] for name in BY_EPISODE} | by_step


def snapshot_fields(snapshots: list[SnapshotArrays], values: Floats, q: Floats | None) -> dict[str, Any]:
    def stacked(name: str, shape: tuple[int, ...], dtype: type) -> NDArray[Any]:
        return read_only(np.array([getattr(then, name) for then in snapshots], dtype).reshape(-1, *shape))

    return {
        "snapshot_episodes": stacked("episodes", (), np.int64),
        "snapshot_steps": stacked("steps", (), np.int64),
        "snapshot_values": stacked("values", values.shape, np.float64),
        "snapshot_pair_values": None if q is None else stacked("pair_values", q.shape, np.float64),
    }


def checkpoint(agent: Agent, world: Any, episode_log: EpisodeLog) -> NDArray[np.uint8]:
    """The bytes of everything that changes, but for what a run shows of the episode log."""
    episode = int(agent.clock[EPISODES])
    arrays = _changing(agent, world, with_room(episode_log, episode, 0), episode)
    if isinstance(world, Environment):
        arrays.append(np.array(world.taken if agent.clock[STATE] != NONE else [], np.int64))
    return read_only(np.concatenate([array.view(np.uint8) for array in arrays]))


def restore(run: Run, agent: Agent, world: Any) -> EpisodeLog:
    """Put a new agent and its world where the run left off."""
    kept = [getattr(run, name) for name in BY_EPISODE + BY_STEP]
    paths, episodes = run.path_pairs is not None, len(run.returns)
    larger = new_episode_log(paths, episodes + FIRST_ROOM, (len(kept[-1]) if paths else 0) + FIRST_ROOM)
    episode_log: EpisodeLog = moved(
        EpisodeLog._make(() if array is None else array for array in kept), larger
    )
    rest = run.checkpoint
    for array in _changing(agent, world, episode_log, episodes):
        if len(rest) < array.nbytes:
            raise ModelError("the run's checkpoint does not fit this rule")
        array.view(np.uint8)[:], rest = rest[: array.nbytes], rest[array.nbytes :]
    state = int(agent.clock[STATE])
    if not _is_sound(agent, episodes, len(kept[-1]) if paths else None) or (
        state != NONE and world.is_terminal(state)
    ):
        raise ModelError("the run's checkpoint is damaged; start from its values with initial=run")
    if isinstance(world, Environment):
        masks = world.available.reshape(-1, world.width)
        for masked in np.flatnonzero(~masks.all(axis=1)).tolist():
            world.offer(masked, masks[masked])
        taken = np.frombuffer(rest.tobytes(), np.int64).tolist()
        if state != NONE and world.return_to(episodes, taken) != state:
            raise ModelError("the environment does not repeat itself from a seed; use initial=run instead")
    return episode_log


def _is_sound(agent: Agent, episodes: int, steps: int | None) -> bool:
    """Whether every index is in range. Compiled code does not check, and these may come from a file."""
    clock, kept, states, pairs = agent.clock, agent.memory, len(agent.values), len(agent.q)
    spans: list[tuple[Any, ...]] = [  # numbers, their least, and what they must stay under
        (clock[EPISODES], episodes, episodes + 1),
        (clock[STEPS], *((0, 2**62) if steps is None else (steps, steps + 1))),
        (clock[STATE], NONE, states),
        (clock[NEXT_PAIR], NONE, pairs),
        (agent.visits, 0, 2**62),
    ]
    if isinstance(kept, Traces):
        size, count = len(kept.live), kept.live_count[0]
        live = np.array_equal(np.sort(kept.live[:count]), np.flatnonzero(kept.eligibility))
        spans += [(count, 0, size + 1), (kept.live, 0, size), (live, 1, 2)]
    elif isinstance(kept, Episode):
        spans += [(kept.length, 0, len(kept.states) + 1), (kept.states, 0, states)]
    elif isinstance(kept, LearntModel):
        outcomes, tried, turn = kept.counters.tolist()
        spans += [(outcomes, 0, len(kept.counts) + 1), (tried, 0, outcomes + 1), (turn, 0, tried + 1)]
        spans += [
            (kept.latest, NONE, outcomes),
            (kept.earlier[:outcomes], NONE, np.arange(len(kept.counts))[:outcomes]),
        ]
        spans += [(kept.next_states, 0, states), (kept.tried_states, 0, states), (kept.tried_pairs, 0, pairs)]
        spans += [(tried, min(outcomes, 1), pairs + 1)]
    if not all(np.all((low <= numbers) & (numbers < high)) for numbers, low, high in spans):
        return False
    state, pair = clock[[STATE, NEXT_PAIR]].tolist()
    return pair == NONE or (state != NONE and pair in agent.pairs(state))


def _changing(agent: Agent, world: Any, episode_log: EpisodeLog, episode: int) -> list[NDArray[Any]]:
    return [
        *(agent.clock, agent.q, agent.values, agent.visits, agent.familiarity),
        *(agent.rng.counter, agent.exploration_rng.counter, world.rng.counter),
        *(array[episode : episode + 1] for array in episode_log[: len(BY_EPISODE)]),
        *(agent.memory or ()),
        *([world.available] if isinstance(world, Environment) else []),
    ]
