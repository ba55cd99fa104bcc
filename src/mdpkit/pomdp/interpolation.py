"""Upper bounds at any belief, from upper bounds at a few.

V* is convex, so it lies below the plane through its values at the corners, where the state is known.
Suppose that at some points b_i it is known to lie `depth_i` below that plane. Then for any x >= 0
with sum of x_i b_i <= b in every state,

    V*(b) <= b . corners - sum of x_i depth_i

The best single point gives the *sawtooth* bound. The best mixture takes a linear program, and is far
tighter, so it is used for beliefs over few states.
"""

from typing import Any, NamedTuple

import numpy as np

from mdpkit.jit import inline
from mdpkit.model.arrays import Floats, Indices, Integers
from mdpkit.pomdp.beliefs import Beliefs, grown, mean, room_for_beliefs, size, with_room
from mdpkit.pomdp.simplex import Program, maximise, room_for_program

FEW_STATES = 10
MAX_MIXED = 300  # points offered to one linear program


class Points(NamedTuple):
    """Beliefs with their depths, from number 1 on. Those that are of use are listed under their most
    likely state, the latest to improve first, so that a look-up can stop at what it has seen before."""

    corners: Floats
    beliefs: Beliefs
    depths: Floats
    clock: Integers  # one number: how many improvements there have been
    times: Integers  # by point, the clock at its last
    latest: Indices  # by state; 0 ends a list
    earlier: Indices
    later: Indices
    # Work space.
    spread: Floats  # by state, zero between calls
    rows: Indices  # by state
    program: Program


def no_points(corners: Floats) -> Points:
    states = len(corners)
    return Points(
        corners,
        room_for_beliefs(1, 0),
        depths=np.zeros(0),
        clock=np.zeros(1, np.int64),
        times=np.zeros(0, np.int64),
        latest=np.zeros(states, np.uint32),
        earlier=np.zeros(0, np.uint32),
        later=np.zeros(0, np.uint32),
        spread=np.zeros(states),
        rows=np.zeros(states, np.uint32),
        program=room_for_program(FEW_STATES, MAX_MIXED),
    )


def with_room_for_a_point(points: Points, used: int) -> Points:
    by_point: dict[str, Any] = {
        name: grown(getattr(points, name), used + 1) for name in ("depths", "times", "earlier", "later")
    }
    return points._replace(beliefs=with_room(points.beliefs, used, len(points.corners)), **by_point)


@inline
def lead_with_likeliest(beliefs: Beliefs, index: int) -> None:
    """Move a point's most likely state to the front, where it is likely to rule the point out at once."""
    first = beliefs.first[index]
    for entry in range(first, beliefs.first[index + 1]):
        if beliefs.probabilities[entry] > beliefs.probabilities[first]:
            beliefs.probabilities[entry], beliefs.probabilities[first] = (
                beliefs.probabilities[first],
                beliefs.probabilities[entry],
            )
            beliefs.states[entry], beliefs.states[first] = beliefs.states[first], beliefs.states[entry]


@inline
def record(points: Points, point: int, value: float) -> None:
    """Take note of an upper bound at a point."""
    depth = mean(points.beliefs, point, points.corners, 0) - value
    if depth > points.depths[point]:
        state = points.beliefs.states[points.beliefs.first[point]]
        if points.latest[state] != point:
            if points.times[point]:
                points.earlier[points.later[point]] = points.earlier[point]
                points.later[points.earlier[point]] = points.later[point]
            points.earlier[point], points.later[points.latest[state]] = points.latest[state], point
            points.latest[state] = point
        points.clock[0] += 1
        points.depths[point], points.times[point] = depth, points.clock[0]


@inline
def interpolate(points: Points, beliefs: Beliefs, index: int, known: float, since: int) -> tuple[float, int]:
    """Improve on `known`, an upper bound at a belief found at time `since`. Also returns the work done."""
    begin, end, rows = beliefs.first[index], beliefs.first[index + 1], size(beliefs, index)
    news = False
    for entry in range(begin, end):
        state = beliefs.states[entry]
        points.spread[state], points.rows[state] = beliefs.probabilities[entry], entry - begin
        news |= points.times[points.latest[state]] > since
    plane, mixing = mean(beliefs, index, points.corners, 0), 1 < rows <= len(points.program.basis) and news
    depth, columns, work = plane - known, 0, 4 * rows
    for entry in range(begin, end):
        point = points.latest[beliefs.states[entry]]
        quota = columns + (len(points.program.gains) - columns) // (end + 0 - entry) if mixing else 0
        while point and (points.times[point] > since or columns < quota):
            share = _share(points, point, 0.0 if columns < quota else depth)
            depth = max(depth, share * points.depths[point])
            if share > 0 and columns < quota:
                _offer(points, point, share, rows, columns)
                columns += 1
                work += 4 * rows
            point = points.earlier[point]
            work += 10
    if columns > 1:
        pivots = maximise(points.program, rows, columns, 1e-12 * depth, 4 * rows)
        depth = max(depth, _mixed_depth(points.program, rows))
        work += pivots * (columns * (rows + 8) // 8 + rows * rows)
    for entry in range(begin, end):
        points.spread[beliefs.states[entry]] = 0.0
    return min(known, plane - depth), work


@inline
def _share(points: Points, point: int, to_beat: float) -> float:
    """How much of a point fits inside the belief in `spread`, or 0 once that cannot reach so deep."""
    share, beliefs = 1.0, points.beliefs
    for entry in range(beliefs.first[point], beliefs.first[point + 1]):
        room = points.spread[beliefs.states[entry]]
        if room * points.depths[point] <= to_beat * beliefs.probabilities[entry]:
            return 0.0
        if room < share * beliefs.probabilities[entry]:
            share = room / beliefs.probabilities[entry]
    return share


@inline
def _offer(points: Points, point: int, share: float, rows: int, column: int) -> None:
    """Make a column of the share of a point that fits, so that its loads are from 0 to 1."""
    program, beliefs = points.program, points.beliefs
    for row in range(rows):
        program.loads[row, column] = 0.0
    for entry in range(beliefs.first[point], beliefs.first[point + 1]):
        state = beliefs.states[entry]
        program.loads[points.rows[state], column] = (
            share * beliefs.probabilities[entry] / points.spread[state]
        )
    program.gains[column] = share * points.depths[point]


@inline
def _mixed_depth(program: Program, rows: int) -> float:
    """The depth that the program's mixture proves, once it is scaled to fit for certain."""
    depth, heaviest = 0.0, 1.0
    for row in range(rows):
        load = 0.0
        for part in range(rows):
            if program.basis[part] >= 0:
                load += program.amounts[part] * program.loads[row, program.basis[part]]
        heaviest = max(heaviest, load)
        if program.basis[row] >= 0:
            depth += program.amounts[row] * program.gains[program.basis[row]]
    return depth / heaviest
