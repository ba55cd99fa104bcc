"""A model described in a few lines, or in sentences for a report."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mdpkit.model.arrays import Flags, owners
from mdpkit.model.graph import model_graph, reachable
from mdpkit.model.mdp import MDP, NO_ACTION
from mdpkit.views.text import counted, some, table


def model_text(model: Any) -> str:
    """An MDP or a POMDP."""
    facts = {
        kind: _listed(names, len(names))
        for kind in ("states", "actions", "observations")
        if (names := getattr(model, kind, None)) is not None
    }
    facts["aim"] = "minimise cost" if model.minimize else "maximise reward"
    facts["discount"] = "not given" if model.discount is None else str(model.discount)
    if isinstance(model, MDP):
        facts |= _structure(model)
    notes = [("note", note) for note in getattr(model, "notes", ())]
    return table(["", ""], [*facts.items(), *notes], "<<")


def _structure(model: MDP) -> dict[str, str]:
    live = model.pair_actions != NO_ACTION
    choices = np.diff(model.first_pair)[~model.terminal]
    paid = model.rewards[live] if model.transition_rewards is None else model.transition_rewards
    paid = np.concatenate((paid, model.rewards[~live & (model.rewards != 0)]))
    facts = {
        "costs" if model.minimize else "rewards": _span(paid),
        "pairs": f"{live.sum():,}; actions a state: {_span(choices)}",
        "transitions": f"{len(model.next_states):,}; at most {model.longest_row:,} a pair",
        "start": "any state that is not terminal"
        if model.given_start is None
        else _named(model, model.start > 0),
        "terminal": _named(model, model.terminal) if model.has_terminals else "no states",
    }
    if model.ends is not None:
        facts["terminal"] += f"; {counted(int(model.ends.sum()), 'transition')}"
    if (absorbing := _absorbing(model)).any():
        facts["never left"] = _named(model, absorbing)
    if model.given_start is not None and not (reached := _reached(model)).all():
        facts["never reached"] = _named(model, ~reached)
    if model.layout is not None:
        facts["grid"] = f"{model.layout.shape[1]} wide, {model.layout.shape[0]} high"
    return facts


def _span(values: Any) -> str:
    low, high = values.min(), values.max()
    return f"{low:.7g}" if low == high else f"{low:.7g} to {high:.7g}"


def _named(model: MDP, chosen: Flags) -> str:
    positions = np.flatnonzero(chosen)
    return _listed((model.states[at] for at in positions), len(positions))


def _listed(names: Iterable[Any], count: int) -> str:
    return some(names, count) + (f"  ({count:,} in all)" if count > 1 else "")


def _origins(model: MDP) -> Any:
    """The state that each transition leaves."""
    return owners(model.first_transition[model.first_pair])


def _absorbing(model: MDP) -> Flags:
    origins = _origins(model)
    leaves = (model.next_states != origins) | (False if model.ends is None else model.ends)
    absorbing = ~model.terminal
    absorbing[origins[leaves & (model.probabilities > 0)]] = False
    return absorbing


def _reached(model: MDP) -> Flags:
    """The states that some policy can enter, from the start."""
    reached = reachable(model_graph(model.transitions), model.start)
    if model.ends is not None:
        reached[model.next_states[model.ends & reached[_origins(model)]]] = True
    return reached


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
            ways = [
                f"{way} {probability:.3g}"
                for way, probability in grid.outcomes(action).items()
                if probability
            ]
            said.append(
                f"{action.capitalize()} goes {', '.join(ways)}.".replace(f"goes {action} 1.", "is certain.")
            )
    elif grid.slip:
        count, others = (3, "other direction") if grid.slip_to == "any" else (2, "side")
        said.append(
            f"A move goes as intended with probability {1 - grid.slip:g}, "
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
