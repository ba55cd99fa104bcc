"""A model's rules in sentences, for a report."""

import numpy as np

from mdpkit.model.mdp import MDP
from mdpkit.views.text import counted, some


def rules_text(model: MDP) -> list[str]:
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
