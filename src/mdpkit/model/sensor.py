"""Make a POMDP from an MDP and a description of what can be observed."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import starts
from mdpkit.model.mdp import MDP
from mdpkit.model.pairs import Matrix, as_csr
from mdpkit.model.parsing import aligned, is_labelled, labels_of
from mdpkit.model.pomdp import POMDP
from mdpkit.model.spaces import Space
from mdpkit.model.validation import as_floats


def with_sensor(
    mdp: MDP,
    sensor: Callable[[Any, Any], object] | Mapping[Any, object] | Matrix | Sequence[Matrix],
    *,
    observations: Iterable[Hashable] | None = None,
) -> POMDP:
    """Hide an MDP's state behind a sensor, which reads the state arrived in after each action.

    A *reading* is a mapping from observations to probabilities, or one certain observation. `sensor` is

    - a function `sensor(action, state)` that returns a reading,
    - a mapping `{state: reading}` or `{action: {state: {observation: probability}}}`, or
    - a matrix `O[state, observation]` or one for each action, dense or sparse.

    `observations` names a matrix's columns, or fixes the order of the observations in readings.
    """
    if not isinstance(mdp, MDP):
        raise ModelError(f"with_sensor needs an MDP, such as from_arrays makes, not {type(mdp).__name__}")
    if is_labelled(sensor) and np.ndim(sensor) == 1:  # type: ignore[arg-type]
        sensor = dict(sensor)  # type: ignore[arg-type]
    if isinstance(sensor, Mapping):
        return _from_readings(mdp, _as_function(mdp, sensor), observations)
    if callable(sensor):
        return _from_readings(mdp, sensor, observations)
    frames: Any = sensor if isinstance(sensor, list | tuple) else [sensor]
    if any(map(is_labelled, frames)):
        if observations is None:
            observations = (
                dict.fromkeys(label for frame in frames for label in labels_of(frame, 1) or ()) or None
            )
        observations = None if observations is None else list(observations)
        columns = Space(
            range(np.shape(frames[0])[1]) if observations is None else observations, "observation"
        )
        arrays = [aligned(frame, "the sensor", mdp.states, columns, fill=0) for frame in frames]
        sensor = arrays if frames is sensor else arrays[0]
    return _from_matrices(mdp, sensor, observations)


def _as_function(mdp: MDP, table: Mapping[Any, Any]) -> Callable[[Any, Any], Any]:
    def by_state(readings: Any) -> dict[Any, Any]:
        if not isinstance(readings, Mapping):
            raise ModelError(f"the sensor must map each action to readings by state, not to {readings!r}")
        return {mdp.states[mdp.states.index(state)]: reading for state, reading in readings.items()}

    inner = (value for entry in table.values() if isinstance(entry, Mapping) for value in entry.values())
    if any(isinstance(value, Mapping) for value in inner):
        by_action = {mdp.actions[mdp.actions.index(action)]: by_state(table[action]) for action in table}
    else:
        by_action = dict.fromkeys(mdp.actions, by_state(table))
    return lambda action, state: by_action.get(action, {}).get(state, {})


def _from_readings(mdp: MDP, read: Callable[[Any, Any], Any], observations: Any) -> POMDP:
    given = None if observations is None else list(observations)
    known = None if given is None else Space.checked(given, len(given), "observation")
    found: dict[Hashable, int] = {}
    lengths, entries = [], []
    for action, state in product(mdp.actions, mdp.states):
        reading = read(action, state)
        if reading is None or not isinstance(reading, Mapping | Hashable):
            raise ModelError(
                f"action {action!r}, arriving in state {state!r}: the sensor gives {reading!r}; "
                "it must give an observation, or a mapping from observations to probabilities"
            )
        row = [
            (found.setdefault(name, len(found)) if known is None else known.index(name), probability)
            for name, probability in (reading.items() if isinstance(reading, Mapping) else [(reading, 1.0)])
        ]
        entries += sorted(row)
        lengths.append(len(row))
    if not entries:
        raise ModelError("the sensor never gives an observation")
    return POMDP(
        mdp=mdp,
        observations=Space(found, "observation") if known is None else known,
        first_observed=starts(np.array(lengths)),
        observed=np.array([observed_at for observed_at, _ in entries], np.uint32),
        observed_probabilities=as_floats(
            [probability for _, probability in entries], "the sensor's probabilities"
        ),
    )


def _from_matrices(mdp: MDP, sensor: Any, observations: Any) -> POMDP:
    from scipy import sparse

    states, actions = len(mdp.states), len(mdp.actions)
    if isinstance(sensor, list | tuple) and any(map(sparse.issparse, sensor)):
        matrices = [as_csr(matrix, "the sensor") for matrix in sensor]
    elif sparse.issparse(sensor) or (sensor := as_floats(sensor, "the sensor")).ndim != 3:
        matrices = [as_csr(sensor, "the sensor")] * actions
    else:
        matrices = [as_csr(matrix, "the sensor") for matrix in sensor]
    shapes = sorted({matrix.shape for matrix in matrices})
    if len(matrices) != actions or len(shapes) != 1 or shapes[0][0] != states:
        raise ModelError(
            f"the sensor has {len(matrices)} matrices of shape {' and '.join(map(str, shapes))}; it needs "
            f"one, or one for each of the {actions} actions, of shape ({states}, observations)"
        )
    stacked = sparse.vstack(matrices, format="csr")
    stacked.sum_duplicates()
    return POMDP(
        mdp=mdp,
        observations=Space.checked(observations, stacked.shape[1], "observation"),
        first_observed=stacked.indptr.astype(np.uint32),
        observed=stacked.indices.astype(np.uint32),
        observed_probabilities=as_floats(stacked.data, "the sensor").copy(),
    )
