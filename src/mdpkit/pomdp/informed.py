"""Upper bounds that need no search, from problems in which the agent is told more than it can see.

    told the state at once      QMDP                      Q(s, a) of the underlying MDP
    told it one step late       the fast informed bound   Hauskrecht, 2000
    told it two steps late      the tighter informed bound   Krale and others, 2025

Each is iterated down from the one before, so every sweep gives a bound.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mdpkit.jit import kernel
from mdpkit.model.arrays import Floats, Integers, owners, spans
from mdpkit.model.pomdp_arrays import POMDPArrays
from mdpkit.pomdp.beliefs import Beliefs, Branches, branch, column_means, position_of_max, room_for_branches

LARGEST_TABLE = 8_000_000  # entries in one array of the tighter bound
LARGEST_SWEEP = 100_000_000  # multiplications


class Informed(NamedTuple):
    q: Floats  # [state, action]: Q*(b, a) is at most b . q[:, a]
    # [a, s, a' * observations + o]: P(o | s, a) times a bound on Q*(the belief after s, a and o; a').
    # It is empty until the tighter bound has been worked out.
    ahead: Floats


class Sweep(NamedTuple):
    informed: Informed
    fall: float  # the most by which any value fell
    work: int


def fast_sweeps(dynamics: POMDPArrays, q: Floats, can_end: bool) -> Iterator[Sweep]:
    """Q(s, a) = r(s, a) + discount * sum over o of max over a' of E[Q(s', a'), and o | s, a]."""
    states, branches = dynamics.states, room_for_branches(dynamics)
    corners = Beliefs(
        np.arange(states + 1, dtype=np.uint32), np.arange(states, dtype=np.uint32), np.ones(states)
    )
    work = _outcome_count(dynamics) * (dynamics.actions + 12) + q.size * (dynamics.observations + 30)
    while work <= 10 * LARGEST_SWEEP:
        swept = np.empty_like(q)
        _fast_sweep.sized(work // 10)(dynamics, corners, q, swept, branches, np.empty(dynamics.actions))
        q, fall = _lowered(q, swept, dynamics.discount, can_end)
        yield Sweep(Informed(q, np.zeros((0, 0, 0))), fall, work)


@kernel
def _fast_sweep(
    dynamics: POMDPArrays, corners: Beliefs, q: Floats, out: Floats, branches: Branches, sums: Floats
) -> None:
    for action in range(dynamics.actions):
        for state in range(dynamics.states):
            ahead = 0.0
            for child in range(branch(dynamics, corners, state, action, branches)):
                column_means(branches.beliefs, child, q, dynamics.actions, sums)
                ahead += branches.probabilities[child] * sums[position_of_max(sums, dynamics.actions)]
            out[state, action] = (
                dynamics.rewards[action * dynamics.states + state] + dynamics.discount * ahead
            )


def tighter_sweeps(dynamics: POMDPArrays, corner_q: Floats, can_end: bool) -> Iterator[Sweep]:
    """Q(b, a) = r(b, a) + discount * sum over o of max over a' of E[P(o | s, a) Q(b[s, a, o], a') | b].

    Here b ranges over the corners and the beliefs b[s, a, o] one step from them. A model for which
    these are too many gets no sweeps.
    """
    states, actions, observations = dynamics.states, dynamics.actions, dynamics.observations
    width = actions * actions * observations
    if max(states * width, _outcome_count(dynamics)) > LARGEST_TABLE:
        return
    beliefs, reached, probabilities = _one_step_beliefs(dynamics)
    work = (beliefs.nnz + 4 * (beliefs.shape[0] + states)) * width
    if work > LARGEST_SWEEP or beliefs.shape[0] * width > LARGEST_TABLE or beliefs.shape[0] == states:
        return
    rewards = beliefs @ dynamics.rewards.reshape(actions, states).T
    q = beliefs @ corner_q
    while True:
        ahead = q.T[:, reached] * probabilities  # [a', s, a, o]
        sums = (beliefs @ ahead[then].reshape(states, -1) for then in range(actions))
        best = next(sums)
        for other in sums:
            np.maximum(best, other, out=best)
        swept = rewards + dynamics.discount * np.einsum("bao->ba", best.reshape(-1, actions, observations))
        q, fall = _lowered(q, swept, dynamics.discount, can_end)
        by_action = np.ascontiguousarray(ahead.transpose(2, 1, 0, 3)).reshape(actions, states, -1)
        yield Sweep(Informed(q[:states].copy(), by_action), fall, work // 2)


def _lowered(q: Floats, swept: Floats, discount: float, can_end: bool) -> tuple[Floats, float]:
    """The bound after a sweep, and its fall. If all values fell, they will go on falling (MacQueen)."""
    least_fall = max(float((q - swept).min()), 0.0)
    further = 0.0 if can_end or discount == 1 else least_fall * discount / (1 - discount)
    lowered = np.minimum(q, swept - further * (1 - 1e-6))
    return lowered, float((q - lowered).max())


def _arrivals(dynamics: POMDPArrays) -> tuple[Integers, Integers]:
    """For each move, its row and the sensor's row that it leads to."""
    rows = owners(dynamics.first_move).astype(np.int64)
    return rows, rows - rows % dynamics.states + dynamics.next_states


def _outcome_count(dynamics: POMDPArrays) -> int:
    return int(np.diff(dynamics.first_observed)[_arrivals(dynamics)[1]].sum())


def _one_step_beliefs(dynamics: POMDPArrays) -> tuple[Any, Integers, Floats]:
    """The corners and the distinct b[s, a, o], as a sparse matrix; the row of each b[s, a, o]; its
    probability.
    """
    from scipy import sparse

    states, actions, observations = dynamics.states, dynamics.actions, dynamics.observations
    rows, arrivals = _arrivals(dynamics)
    lengths = np.diff(dynamics.first_observed)[arrivals]
    observed = spans(dynamics.first_observed[arrivals], lengths)
    keys = (
        np.repeat(rows % states * actions + rows // states, lengths) * observations
        + dynamics.observed[observed]
    )
    flows = np.repeat(dynamics.move_probabilities, lengths) * dynamics.observed_probabilities[observed]
    joint = sparse.csr_array(
        (flows, (keys, np.repeat(dynamics.next_states, lengths))),
        shape=(states * actions * observations, states),
    )
    joint.eliminate_zeros()
    probabilities = joint.sum(axis=1)
    joint.data /= np.repeat(probabilities, np.diff(joint.indptr))
    every = sparse.vstack([sparse.eye_array(states), joint[probabilities > 0]], format="csr")
    # Equal beliefs have equal random projections, once rounding in the last bits is hidden.
    rounded = sparse.csr_array((every.data.round(15), every.indices, every.indptr), shape=every.shape)
    projections = rounded @ np.random.default_rng(0).random((states, 2))
    _, firsts, same = np.unique(projections.view(complex).ravel(), return_index=True, return_inverse=True)
    distinct, places = np.unique(firsts[same], return_inverse=True)
    reached = np.zeros(len(probabilities), np.int64)
    reached[probabilities > 0] = places[states:]
    shape = (states, actions, observations)
    return every[distinct], reached.reshape(shape), probabilities.reshape(shape)
