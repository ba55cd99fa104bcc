"""Turn a grid's description into a model.

Which transitions a cell has depends only on its *pattern*: the sides on which it is blocked, or that
it is absorbing or terminal. So the probabilities are worked out once for each pattern, the model's arrays
are allocated at their final size, and one pass fills them.
"""

import math
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpkit.errors import ModelError
from mdpkit.jit import in_parallel, kernel
from mdpkit.model.arrays import Floats, Indices, Integers
from mdpkit.model.blocks import TransitionBlock
from mdpkit.model.mdp import MDP, NO_ACTION
from mdpkit.model.parsing import start_distribution
from mdpkit.model.spaces import Space
from mdpkit.worlds.grid import DIRECTIONS, OUTCOMES, Grid, check_keys, from_toml
from mdpkit.worlds.layout import GridSpace, Layout

ACTIONS = len(DIRECTIONS)
STAY, COLLIDE = ACTIONS, ACTIONS + 1  # the outcomes that follow the four directions
ABSORBING, TERMINAL = 2**ACTIONS, 2**ACTIONS + 1  # the patterns that follow the sets of blocked sides


class _Rules(NamedTuple):
    """Outcomes, in a row for each pattern and action, and rewards by kind of cell."""

    first_outcome: Integers
    outcomes: Integers
    probabilities: Floats
    offsets: Integers  # by outcome, how far it moves in the flattened image
    cell_rewards: Floats
    collision_rewards: Floats  # NaN where a collision is paid like any other move
    on_entry: bool


class _Places(NamedTuple):
    cells: Indices  # by state
    patterns: NDArray[np.uint8]  # by state
    states: Indices  # by cell
    kinds: Indices  # by cell


def gridworld(text: str | list[str] | Grid, **settings: Any) -> MDP:
    """A grid world from an ASCII map, from TOML text around one, or from a `Grid`.

    Keywords are the settings of `Grid`, and replace those in the text. States are called "x,y", with
    y pointing up, and the actions are up, down, right and left.
    """
    if isinstance(text, Grid):
        return build(text.changed(**settings) if settings else text)
    if isinstance(text, str) and "=" in text and re.search(r"^[ \t]*map[ \t]*=", text, re.MULTILINE):
        return build(from_toml(text, **settings))
    check_keys(settings, Grid)
    return build(Grid(**{"map": text, **settings}))


def build(grid: Grid) -> MDP:
    layout = Layout(grid)
    if not len(layout.cells):
        raise ModelError("the map is all wall")
    rules, places, names = _rules(layout), _places(layout), GridSpace(layout)

    lengths = np.diff(rules.first_outcome).reshape(-1, ACTIONS)
    first_pair = _running_total(np.maximum(np.count_nonzero(lengths, axis=1), 1), places.patterns)
    first_entry = _running_total(lengths.sum(axis=1), places.patterns)
    pairs, entries = int(first_pair[-1]), int(first_entry[-1])
    arrays = TransitionBlock(
        first_pair=first_pair,
        pair_actions=np.empty(pairs, np.int32),
        rewards=np.empty(pairs),
        first_transition=np.zeros(pairs + 1, np.uint32),
        next_states=np.empty(entries, np.uint32),
        probabilities=np.empty(entries),
        transition_rewards=np.zeros(entries if _rewards_may_vary(layout, rules) else 0),
    )
    in_parallel(_fill, len(names), entries, rules, places, first_entry, arrays)
    del places, first_entry  # before validation needs room

    stored = {name: array for name, array in arrays._asdict().items() if name != "transition_rewards"}
    return MDP(
        states=names,
        actions=Space(DIRECTIONS, "action"),
        transition_rewards=arrays.transition_rewards if len(arrays.transition_rewards) else None,
        discount=grid.discount,
        given_start=_start(layout, names),
        layout=layout,
        **stored,
    )


def _rules(layout: Layout) -> _Rules:
    grid = layout.grid
    moves = np.array([[grid.outcomes(action).get(name, 0.0) for name in OUTCOMES] for action in DIRECTIONS])
    probabilities = np.zeros((TERMINAL + 1, ACTIONS, COLLIDE + 1))
    for pattern in range(ABSORBING):
        blocked = [side for side in range(ACTIONS) if pattern >> side & 1]
        probabilities[pattern, :, :COLLIDE] = moves
        probabilities[pattern, :, COLLIDE] = moves[:, blocked].sum(axis=1)
        probabilities[pattern][:, blocked] = 0
        if grid.only_available_moves and len(blocked) < ACTIONS:  # a walled-in cell keeps its actions
            probabilities[pattern, blocked] = 0
    probabilities[ABSORBING, :, STAY] = 1
    rows = probabilities.reshape(-1, COLLIDE + 1)
    return _Rules(
        first_outcome=np.concatenate(([0], np.count_nonzero(rows, axis=1).cumsum())),
        outcomes=np.ascontiguousarray(rows.nonzero()[1]),
        probabilities=rows[rows > 0],
        offsets=np.array([x - y * layout.shape[1] for x, y in layout.directions] + [0, 0]),
        cell_rewards=np.array([_first(cell.reward, grid.step_reward) for cell in layout.legend]),
        collision_rewards=np.array(
            [_first(cell.collision_reward, grid.collision_reward, np.nan) for cell in layout.legend]
        ),
        on_entry=grid.reward_on == "entry",
    )


def _first(*numbers: float | None) -> float:
    return next(number for number in numbers if number is not None)


def _places(layout: Layout) -> _Places:
    rows, columns = layout.shape
    walls = np.pad(layout.walls, 1, constant_values=True).view(np.uint8)
    patterns = np.zeros(layout.shape, np.uint8)
    for side, (x, y) in enumerate(layout.directions):
        patterns |= walls[1 - y : 1 - y + rows, 1 + x : 1 + x + columns] << side
    patterns[np.array([cell.absorbing for cell in layout.legend])[layout.kinds]] = ABSORBING
    patterns[np.array([cell.terminal for cell in layout.legend])[layout.kinds]] = TERMINAL
    states = np.zeros(rows * columns, np.uint32)
    states[layout.cells] = np.arange(len(layout.cells), dtype=np.uint32)
    return _Places(layout.cells, patterns[~layout.walls], states, layout.kinds.astype(np.uint32).ravel())


def _running_total(by_pattern: Integers, patterns: NDArray[np.uint8]) -> Indices:
    total = np.zeros(len(patterns) + 1, np.uint32)
    np.cumsum(by_pattern.astype(np.uint32)[patterns], out=total[1:])
    return total


def _rewards_may_vary(layout: Layout, rules: _Rules) -> bool:
    """Whether a sample can pay something other than its pair's mean."""
    kinds = enumerate(layout.grid.kinds.items())
    used = [kind for kind, (symbol, cell) in kinds if not cell.wall and symbol in layout.grid.map]
    cells_differ = rules.on_entry and len(set(rules.cell_rewards[used])) > 1
    uncertain = np.diff(rules.first_outcome).max() > 1
    return bool(uncertain and (cells_differ or not np.isnan(rules.collision_rewards[used]).all()))


@kernel
def _fill(
    low: int, high: int, rules: _Rules, places: _Places, first_entry: Indices, out: TransitionBlock
) -> None:
    for state in range(low, high):
        cell, pattern = int(places.cells[state]), int(places.patterns[state])
        pair, entry = int(out.first_pair[state]), int(first_entry[state])
        kind = places.kinds[cell]
        if pattern == TERMINAL:
            out.pair_actions[pair] = NO_ACTION
            out.rewards[pair] = 0.0 if rules.on_entry else rules.cell_rewards[kind]
            out.first_transition[pair + 1] = entry
        for action in range(ACTIONS):
            row = pattern * ACTIONS + action
            begin, end = rules.first_outcome[row], rules.first_outcome[row + 1]
            if begin == end:
                continue
            mean, total, reward, agree = 0.0, 0.0, 0.0, True
            for item in range(begin, end):
                outcome, probability, previous = rules.outcomes[item], rules.probabilities[item], reward
                target = cell + rules.offsets[outcome]
                reward = rules.cell_rewards[places.kinds[target] if rules.on_entry else kind]
                if outcome == COLLIDE and not math.isnan(rules.collision_rewards[kind]):
                    reward = rules.collision_rewards[kind]
                out.next_states[entry], out.probabilities[entry] = places.states[target], probability
                if reward != 0 and len(out.transition_rewards):  # zeros never written take no memory
                    out.transition_rewards[entry] = reward
                mean, total, entry = mean + probability * reward, total + probability, entry + 1
                agree &= item == begin or reward == previous
            out.pair_actions[pair], out.rewards[pair] = action, reward if agree else mean / total
            out.first_transition[pair + 1] = entry
            pair += 1


def _start(layout: Layout, names: GridSpace) -> Floats | None:
    if layout.grid.start is not None:
        return None if layout.grid.start == "random" else start_distribution(layout.grid.start, names)
    marked = np.array([cell.start for cell in layout.legend])[layout.kinds[~layout.walls]]
    if not marked.any():
        return None
    probabilities = np.zeros(len(names))
    probabilities[marked] = 1 / np.count_nonzero(marked)
    return probabilities
