"""Sentences for a report that are worked out from a model or from results, and so stay true."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.model.validation import as_floats
from mdpkit.views.text import counted, some

CONFIDENCE = 0.95


def contrast(what: str, samples: Mapping[str, Any]) -> str:
    """A sentence on labelled samples, with a number for each seed.

    It calls one mean higher than another only if Welch's t-test finds them apart.
    """
    from scipy.special import stdtrit

    arrays = {label: as_floats(sample, f"sample {label!r}").ravel() for label, sample in samples.items()}
    if not arrays or not all(map(len, arrays.values())):
        raise ModelError("there is nothing to contrast; give a number for each seed, under each label")
    ranked = sorted(arrays, key=lambda label: arrays[label].mean())
    low, high = arrays[ranked[0]], arrays[ranked[-1]]
    listed = [f"{label} ({arrays[label].mean():.4g})" for label in ranked]
    everyone = " and ".join(filter(None, (", ".join(listed[:-1]), listed[-1])))
    if len(arrays) == 1:
        return f"{what} is {low.mean():.4g} with {ranked[0]}."
    if min(len(low), len(high)) < 2 or not np.isfinite([*low, *high]).all():
        return f"{what} cannot be ranked from these seeds for {everyone}."
    if np.isclose(low.mean(), high.mean(), rtol=1e-9, atol=0):
        return f"{what} is the same for {everyone}."
    sizes = np.array([len(low), len(high)])
    errors = np.array([low.var(ddof=1), high.var(ddof=1)]) / sizes
    freedom = errors.sum() ** 2 / (errors**2 / (sizes - 1)).sum() if (errors**2).any() else 1
    if high.mean() - low.mean() <= stdtrit(freedom, (1 + CONFIDENCE) / 2) * errors.sum() ** 0.5:
        return f"{what} differs by no more than the noise of the seeds for {everyone}."
    if len(arrays) == 2:
        return f"{what} is higher with {listed[-1]} than with {listed[0]}."
    return f"{what} is highest with {listed[-1]} and lowest with {listed[0]}."


def rules(model: MDP) -> list[str]:
    """A model's states, moves, rewards, start and discount."""
    starts = np.flatnonzero(model.start)
    names = some((model.states[state] for state in starts), len(starts))
    start = "in any state" + " that is not terminal" * model.has_terminals
    start = start if model.given_start is None else f"at {names}"
    discount = "" if model.discount is None else f" The discount is {model.discount:g}."
    ending = f"Episodes start {start}{'' if model.can_end else ', and never end'}.{discount}"
    if model.layout is not None:
        return [*_grid_rules(model), ending]
    states, actions = (
        f"{counted(len(n), n.kind)} ({some(n, len(n))})" for n in (model.states, model.actions)
    )
    aim = "Values are costs, to be minimised." if model.minimize else "Rewards are to be maximised."
    return [f"There are {states} and {actions}.", aim, ending]


def _grid_rules(model: MDP) -> list[str]:
    layout, grid = model.layout, model.layout.grid
    (rows, columns), origin = layout.shape, grid.origin
    said = [
        f"The grid is {columns} wide and {rows} high, with {counted(len(model.states), 'free cell')}.",
        f"A cell is called x,y, from {origin},{origin} at the bottom left; up is +y.",
    ]
    if grid.moves:
        for action in model.actions:
            ways = [f"{way} {chance:.3g}" for way, chance in grid.outcomes(action).items() if chance]
            said.append(
                f"{action.capitalize()} goes {', '.join(ways)}.".replace(f"goes {action} 1.", "is certain.")
            )
    elif grid.slip:
        count, others = (3, "other direction") if grid.slip_to == "any" else (2, "side")
        said.append(
            f"A move goes as intended with chance {1 - grid.slip:g}, "
            f"and to each {others} with {grid.slip / count:.3g}."
        )
    else:
        said.append("Moves are certain.")
    said.append("A move into a wall or the edge stays put.")
    if grid.only_available_moves:
        said.append("Only the moves that aim at a free cell are available.")
    on_entry = grid.reward_on == "entry"
    said.append(f"A move pays the reward of the cell that it {'ends in' if on_entry else 'leaves'}.")
    for symbol, cell in grid.kinds.items():
        if (cell.reward is not None or cell.terminal or cell.absorbing) and (cells := layout.marked(symbol)):
            reward = grid.step_reward if cell.reward is None else cell.reward
            fate = f"ends the episode, so its value is {0 if on_entry else reward:g}" if cell.terminal else ""
            fate = fate or ("is never left" if cell.absorbing else "can be left again")
            name = f"The {cell.name} cell" if cell.name else f"Cell {symbol}"
            said.append(f"{name} ({some(cells, len(cells), 4)}) has reward {reward:+g} and {fate}.")
            if cell.collision_reward is not None and not cell.terminal:
                said.append(f"A collision there pays {cell.collision_reward:+g}.")
    bump = "" if grid.collision_reward is None else f", but a collision pays {grid.collision_reward:g}"
    return [*said, f"Elsewhere the reward is {grid.step_reward:g}{bump}."]
